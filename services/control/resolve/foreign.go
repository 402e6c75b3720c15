package resolve

import (
	"cmp"
	"context"
	"slices"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql"
)

// Topics is the source that holds the topics which sinks name directly. No file can have a source of this name.
const Topics = "_topics"

const compact = "compact"

// shapeForeign fills in a topic that others write.
func (s *resolution) shapeForeign(ctx context.Context, t *table) {
	t.Topic.Name, t.Topic.Foreign, t.Whole = t.Name, true, true
	partitions, policy, err := s.describeTopic(ctx, t.Name)
	if err == nil && partitions == 0 {
		err = missingTopic(t.Name)
	}
	if err == nil {
		err = s.foreignColumns(ctx, t)
	}
	if err != nil {
		s.report(t.at, err)
		return
	}
	registered := t.Topic.Schema.Key
	t.Topic.Partitions, t.Topic.Stream, t.Topic.Schema.Key = partitions, true, nil
	switch {
	case t.source.Name.Value == Topics && policy == compact && len(registered) > 0:
		t.Topic.Schema.Key, t.Topic.Stream = registered, false
	case len(t.listed.Key) > 0:
		t.Topic.Schema.Key, t.Topic.Stream = s.foreignKey(t, registered), t.listed.AppendOnly
	}
	if !t.Topic.Stream && policy != compact {
		s.report(t.at, problem.New("topic.not_compact", "topic %s is read as a table, and its cleanup.policy is %q: expiry would look like deletion", t.Name, policy).
			WithFix("set cleanup.policy=compact on it, or leave out key to read it as a stream"))
	}
	for _, written := range t.listed.Exclude {
		name, err := pickColumn(t.title(), written, row.Names(t.Topic.Schema.Columns))
		s.report(written.Place, err)
		t.Exclude = append(t.Exclude, name)
	}
	t.setSchema(t.Topic.Schema)
	found := t.listed.Formats.Or(t.source.Formats)
	found.Key, found.Value = cmp.Or(t.Topic.Key, format.JSON), t.Topic.Value
	s.report(t.at, setFormats(&t.Topic, found, t.Topic.Envelope))
}

func missingTopic(name string) error {
	return problem.New(codeNoTopic, "there is no topic %q in Kafka", name).WithFix("check its name, or create it first: Braid does not make a topic that others write")
}

func (s *resolution) describeTopic(ctx context.Context, name string) (partitions int, policy string, err error) {
	if !format.IsTopicName(name) {
		return 0, "", nil
	}
	return s.World.DescribeTopic(ctx, name)
}

// foreignColumns takes a topic's columns from the file, or else from the
// registry. Where the file gives no format, a topic is Avro if it is registered.
func (s *resolution) foreignColumns(ctx context.Context, t *table) error {
	formats := t.listed.Formats.Or(t.source.Formats)
	t.Topic.Key, t.Topic.Value = formats.Key, cmp.Or(formats.Value, format.JSON)
	if formats.Value == "" || formats.Value == format.Avro {
		inferred, err := format.Infer(ctx, t.Topic.Topic, s.World)
		if p := problem.As(err); err == nil {
			t.Topic.Topic = inferred
		} else if p == nil || p.Code != codeNoSubject || len(t.listed.Columns) == 0 {
			return err
		}
	}
	if len(t.listed.Columns) > 0 {
		t.Topic.Schema.Columns = nil
	}
	for _, c := range t.listed.Columns {
		typ, err := sql.ParseType(c.Type.Value)
		s.report(c.Type.Place, err)
		t.Topic.Schema.Columns = append(t.Topic.Schema.Columns, row.Column{Name: c.Name.Value, Type: typ})
	}
	if len(t.Topic.Schema.Columns) == 0 {
		return problem.New("topic.no_columns", "topic %s is not Avro, so its columns must be declared", t.Name).
			WithFix("list it under its source's tables as {name: %s, columns: {id: bigint, name: text}}", t.Name)
	}
	return nil
}

// foreignKey returns the key that the file gives a topic, which must be all of a registered key.
func (s *resolution) foreignKey(t *table, registered []row.Column) []row.Column {
	columns := slices.Clone(registered)
	for _, c := range t.Topic.Schema.Columns {
		if row.Index(columns, c.Name) < 0 {
			columns = append(columns, c)
		}
	}
	key := s.keyColumns(t, columns)
	whole := !slices.ContainsFunc(registered, func(c row.Column) bool { return row.Index(key, c.Name) < 0 })
	// A key that is one bare value has no name of its own.
	bare := len(registered) == 1 && registered[0].Name == "key" && len(key) == 1
	if len(registered) > 0 && len(key) == len(t.listed.Key) && !bare && (!whole || len(key) != len(registered)) {
		s.report(t.listed.Key[0].Place, problem.New("topic.key", "the records of topic %s have the key %s", t.Name, KeyText(spec.Topic{Topic: format.Topic{Schema: row.Schema{Key: registered}}})).
			WithFix("name just those columns in key"))
	}
	return key
}
