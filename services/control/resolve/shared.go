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
	"braid/services/control/pipefile"
)

const (
	codeNoTopic   = "topic.missing"
	codeNoSubject = "format.no_subject"
	codeNoRecord  = "topic.no_record"
	codeNoMatch   = "source.no_match"
)

// Awaited reports whether a problem is only that a table, a topic or its first record has yet to come.
func Awaited(p *problem.Error) bool {
	return slices.Contains([]string{codeNoTopic, codeNoSubject, codeNoRecord, codeNoMatch}, p.Code)
}

// shapeShared fills in a topic that a shared sink names. It is a stream, whatever its cleanup
// policy, since such a sink does not take a record's absence for a delete.
func (s *resolution) shapeShared(ctx context.Context, t *table) (err error) {
	sink, topic := t.sharer, &t.Topic
	topic.Name, topic.Foreign, topic.Stream, t.Whole = t.Name, true, true, true
	if topic.Partitions, _, err = s.describeTopic(ctx, t.Name); err != nil {
		return err
	}
	topic.Key, topic.Value = cmp.Or(sink.Formats.Key, format.Avro), cmp.Or(sink.Formats.Value, format.Avro)
	// A reader that took its records for plain JSON goes on so, or its documents would get other _ids.
	was, known := s.previousTopic(t.Name)
	topic.Extended = sink.Extended && (!known || was.Extended || was.Value != topic.Value)
	if err := s.checkDocuments(topic); err != nil {
		return err
	}
	keyed := sink.Mode == pipefile.Upsert && len(sink.Key) == 0
	if topic.Value == format.Avro {
		topic.Topic, err = format.Infer(ctx, topic.Topic, s.World)
	} else if keyed && topic.Key == format.Avro {
		topic.Topic, err = format.InferKey(ctx, topic.Topic, s.World)
	}
	if err == nil {
		err = s.sample(ctx, topic, keyed && (topic.Key == format.JSON || topic.Key == format.JSONSchema))
	}
	if err != nil {
		return err
	}
	if topic.Loose = topic.Value == format.JSON; sink.Formats.Envelope != nil {
		topic.Envelope = *sink.Formats.Envelope && !topic.Loose
	}
	if !keyed {
		topic.Schema.Key = nil
		return nil
	}
	return nameRecordKey(topic, sink.RecordKey)
}

// checkDocuments refuses a reader that would take each of a MongoDB connector's strings for a row of one column.
func (s *resolution) checkDocuments(t *spec.Topic) error {
	if s.Written == nil {
		return nil
	}
	if written, _ := s.Written(t.Name); written.HoldsDocuments() && (written.Value != format.Text || t.Value != format.JSON) {
		return problem.New("topic.strings", "the values of topic %s are strings of JSON, and not rows", t.Name).
			WithFix("use StringConverter in its source and in a MongoDB sink, or output.format.value=schema in its source")
	}
	return nil
}

// sample learns the columns of a topic's JSON values, and its key if asked, from its records. It adds to what was learnt before.
func (s *resolution) sample(ctx context.Context, t *spec.Topic, learnsKey bool) error {
	learnsValue := t.Value != format.Avro
	if !learnsKey && !learnsValue {
		return nil
	}
	if was, found := s.previousTopic(t.Name); found && was.Key == t.Key && was.Value == t.Value && was.Extended == t.Extended {
		if learnsValue {
			t.Schema.Columns, t.Envelope = slices.Clone(was.Schema.Columns), was.Envelope
		}
		if learnsKey {
			t.Schema.Key = was.Schema.Key
		}
	}
	known := func() bool { return len(t.Schema.Columns) > 0 && (!learnsKey || len(t.Schema.Key) > 0) }
	seen := false
	err := s.Peek(ctx, t.Name, func(key, value []byte) bool {
		if seen = true; learnsValue && value != nil {
			t.LearnValue(value)
		}
		if learnsKey && key != nil && len(t.Schema.Key) == 0 {
			t.LearnKey(key)
		}
		return known()
	})
	switch {
	case err != nil || known():
		return err
	case !seen:
		return problem.New(codeNoRecord, "topic %s has no record yet to take its columns from", t.Name).WithFix("produce one")
	case len(t.Schema.Columns) == 0:
		return problem.New(codeNoRecord, "no value in topic %s can be read as a row in the format %s", t.Name, t.Value).
			WithFix(`produce one, or correct the format: json_schema is {"schema": ..., "payload": ...}, and json is a bare object`)
	}
	return problem.New(codeNoRecord, "no key in topic %s can be read in the format %s", t.Name, t.Key).WithFix("produce one, or correct the format")
}

// nameRecordKey gives a topic's key the columns that a sink declares, or checks them against those that it has.
func nameRecordKey(t *spec.Topic, declared []pipefile.Column) error {
	key := t.Schema.Key
	switch plain := t.Key == format.Plain || t.Key == format.Text; {
	case plain && (len(declared) != 1 || declared[0].Type.Value == ""):
		return problem.New("topic.key", "the keys of topic %s are %s, and do not say what they are", t.Name, t.Key).WithFix("add record_key: {id: integer}")
	case plain:
		typ, err := sql.ParseType(declared[0].Type.Value)
		t.Schema.Key = []row.Column{{Name: declared[0].Name.Value, Type: typ, NotNull: true}}
		return err
	case len(key) == 0:
		return problem.New(codeNoSubject, "topic %s: the schema registry has no subject %[1]s-key", t.Name).WithFix("produce a record that has a key, or correct the key's format")
	case len(key) == 1 && key[0].Name == "key" && len(declared) == 1: // one bare value has no name of its own
		t.Schema.Key = []row.Column{{Name: declared[0].Name.Value, Type: key[0].Type, NotNull: true}}
	case len(declared) > 0 && (len(declared) != len(key) || slices.ContainsFunc(declared, func(c pipefile.Column) bool { return row.Index(key, c.Name.Value) < 0 })):
		return problem.New("topic.key", "the records of topic %s have the key %s", t.Name, KeyText(spec.Topic{Topic: t.Topic})).
			WithFix("name just those columns, or take the key from the records' values")
	}
	return nil
}

// share gives a shared sink its key.
func (s *resolution) share(sink *spec.Sink, written pipefile.Sink, from spec.Topic) {
	sink.Sharing = spec.Sharing{Shared: true, KeepDeleted: written.KeepDeleted, NestedID: written.NestedID, Extended: from.Extended}
	names, columns := written.Key, from.Schema.Columns
	if sink.Kind == spec.Mongo && len(names) == 0 && written.Mode == "" && !from.Keyed() && row.Index(columns, idField) >= 0 {
		names = []pipefile.Text{{Value: idField}}
	}
	for _, wanted := range names {
		name, err := pickColumn("topic "+from.Name, wanted, row.Names(columns))
		if s.report(wanted.Place, err); err == nil && row.Index(sink.ValueKey, name) < 0 {
			sink.ValueKey = append(sink.ValueKey, row.Column{Name: name, Type: columns[row.Index(columns, name)].Type, NotNull: true})
		}
	}
	if sink.Upserts = written.Mode == pipefile.Upsert || len(names) > 0; sink.Upserts && sink.Append {
		s.report(written.Name.Place, problem.New("file.value", "sink %s appends, so it has no key", sink.Name).WithFix("leave out mode or key"))
	}
}
