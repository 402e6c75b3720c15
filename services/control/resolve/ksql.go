package resolve

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/sql/ksql"
	"braid/services/control/pipefile"
)

// script is the SQL of a ksql view.
type script struct {
	declarations []*ksql.Create
	query        ksql.Statement
	from         []ksql.Name
	// name is that of the stream or table that the query creates, and topic that of its topic.
	name, topic string
	// output is set once the view is planned.
	output *ksql.Source
}

// TopicOf returns the name of the topic that a statement declares or fills.
func TopicOf(c *ksql.Create) (name string, given bool) {
	for _, p := range c.With {
		if strings.EqualFold(p.Name, "KAFKA_TOPIC") {
			return p.Value, true
		}
	}
	return c.Name.Text, false
}

// readScript parses a ksql view. A refresh takes the stored script, in which every column is spelt out, so that none comes or goes.
func (s *resolution) readScript(v *view) error {
	if s.refreshing {
		v.SQL = pipefile.Text{Value: s.stored(v).SQL}
	}
	statements, err := ksql.Parse(v.SQL.Value)
	if err != nil {
		return err
	}
	misshapen := problem.New("view.script", "a ksql view is the CREATE statements that declare what it reads, and then one CREATE ... AS SELECT").
		WithFix("give each query a view of its own, and leave out other statements")
	v.script = &script{}
	for _, statement := range statements {
		create, creates := statement.(*ksql.Create)
		query, selects := statement.(*ksql.Select)
		switch {
		case v.script.query != nil || !creates && (!selects || !s.file.Statement().Transient()):
			return misshapen.At(statement.Written().Place)
		case selects:
			v.script.query, v.script.from = query, query.From
		case create.Query == nil:
			v.script.declarations = append(v.script.declarations, create)
		default:
			v.script.query, v.script.from, v.script.name = create, create.Query.From, create.Name.Text
			v.script.topic, _ = TopicOf(create)
		}
	}
	if v.script.query == nil {
		return misshapen
	}
	return nil
}

// bindScript finds the views that a ksql view reads: by their topics, or by the names that they create.
func (s *resolution) bindScript(v *view) {
	for _, other := range s.views {
		reads := slices.ContainsFunc(v.script.declarations, func(c *ksql.Create) bool {
			topic, _ := TopicOf(c)
			return topic == s.topicOf(other)
		})
		if reads || v.script.names(other) {
			v.views = append(v.views, other)
		}
	}
}

// names reports whether the query reads the stream or table that a view creates, without declaring it.
func (sc *script) names(v *view) bool {
	return v.script != nil && slices.ContainsFunc(sc.from, func(n ksql.Name) bool { return n.Text == v.script.name }) &&
		!slices.ContainsFunc(sc.declarations, func(c *ksql.Create) bool { return c.Name.Text == v.script.name })
}

// ownTopic returns a topic that the file writes. A captured table that is read so is published whole.
func (s *resolution) ownTopic(v *view, name string) (topic spec.Topic, found bool) {
	for _, read := range v.views {
		if read.planned.Topic().Name == name {
			return read.planned.Topic(), true
		}
	}
	for _, src := range s.sources {
		for _, t := range src.tables {
			if t.Topic.Name == name && src.Kind != spec.Kafka {
				if t.Whole = true; !t.ready && !s.refreshing {
					v.fault = errReported
				}
				return t.Topic, true
			}
		}
	}
	return topic, false
}

func (s *resolution) planScript(ctx context.Context, v *view) error {
	var sources []*ksql.Source
	for _, c := range v.script.declarations {
		var schemas format.Catalog = s.World
		name, _ := TopicOf(c)
		if own, found := s.ownTopic(v, name); v.fault != nil {
			return nil
		} else if found && !s.refreshing {
			coming := &comingSchemas{}
			if _, err := format.NewEncoder(ctx, own.Topic, coming); err != nil {
				return err
			}
			schemas = coming
		}
		source, err := ksql.Declare(ctx, c, schemas)
		if err != nil {
			return err
		}
		sources = append(sources, source)
	}
	for _, read := range v.views {
		if v.script.names(read) {
			sources = append(sources, read.script.output)
		}
	}
	query, err := ksql.Plan(v.script.query, sources)
	if err != nil {
		return err
	}
	v.planned = spec.View{Name: v.Name.Value, SQL: query.Script, Dialect: spec.KSQL, Start: v.Start}
	if s.refreshing {
		v.planned.Reads, v.planned.Keeps = s.stored(v).Reads, s.stored(v).Keeps
	} else {
		for _, input := range query.Inputs {
			if err := s.addInput(ctx, v, input); err != nil || v.fault != nil {
				return err
			}
		}
	}
	output := s.addStages(v, query.Plan)
	query.Output.Topic.Name, v.script.output = output.Name, query.Output
	output.Topic, output.Stream = query.Output.Topic, !query.Output.Table
	output.Foreign = false
	return s.setPartitions(v, output, query.Output.Partitions)
}

// setPartitions gives a ksql view's topic as many partitions as it has, or asks for, or its first input has.
func (s *resolution) setPartitions(v *view, output *spec.Topic, asked int) error {
	was, _ := s.previousTopic(output.Name)
	switch output.Partitions = cmp.Or(was.Partitions, asked, v.planned.Reads[0].Partitions); {
	case s.file.Statement().Transient():
		output.Partitions = 1
	case asked > pipefile.MaxPartitions:
		return problem.New("view.partitions", "topic %s cannot have %d partitions", output.Name, asked).WithFix("use up to %d", pipefile.MaxPartitions)
	case asked > 0 && asked != output.Partitions:
		return problem.New("pipeline.partitions", "topic %s has %d partitions, which cannot change to %d: every key would move", output.Name, output.Partitions, asked).
			WithFix("leave PARTITIONS as it was, or use another topic")
	}
	return nil
}

// addInput makes sure that a ksql view can read a topic as it declares it.
func (s *resolution) addInput(ctx context.Context, v *view, input *ksql.Source) error {
	read := spec.Topic{Topic: input.Topic, Stream: !input.Table}
	if p := CheckTopicName(s.Prefix, read.Name); p != nil {
		return p
	}
	if other, twice := v.planned.Declared(read.Name); twice {
		if other.Stream == read.Stream && other.Key == read.Key && other.Value == read.Value && other.Schema.Equal(read.Schema) {
			return nil
		}
		return problem.New("view.declared_twice", "the query reads topic %s under two declarations that differ", read.Name).
			WithFix("copy one of them to a topic of its own with CREATE ... AS SELECT, and read that")
	}
	written, braids := s.ownTopic(v, read.Name)
	if !braids && s.Written != nil {
		if was, found := s.previousTopic(read.Name); found && !was.Foreign {
			return problem.New(codeNoTopic, "the file no longer writes topic %s, which %s is declared over", read.Name, input.Name).
				WithFix("put back the table or view that wrote it, or remove this view too")
		}
		written, braids = s.Written(read.Name)
	}
	read.Partitions = written.Partitions
	expires, lasting := written.Stream, !s.file.Statement().Transient()
	if !braids {
		partitions, policy, err := s.describeTopic(ctx, read.Name)
		switch read.Partitions, expires = partitions, policy != compact; {
		case err != nil:
			return err
		case partitions == 0 && slices.ContainsFunc(s.sources, func(src *source) bool { return !src.usable() }):
			v.fault = errReported // it may be a table of that source
		case partitions == 0:
			return problem.New(codeNoTopic, "there is no topic %q, which %s is declared over", read.Name, input.Name).
				WithFix("check its name, create it first, or list the table that it should hold under its source's tables")
		case input.Table && expires && lasting:
			return problem.New("topic.not_compact", "table %s is read from topic %s, whose cleanup.policy is %q: its rows would be lost as they expire", input.Name, read.Name, policy).
				WithFix("run `kafka-configs.sh --bootstrap-server BROKER --alter --topic %s --add-config cleanup.policy=compact`", read.Name)
		}
	}
	if input.Table && expires && lasting {
		v.planned.Keeps = append(v.planned.Keeps, read.Name)
		s.Notes = append(s.Notes, "topic "+read.Name+" is read as a table, so its records will no longer expire")
	}
	v.planned.Reads = append(v.planned.Reads, read)
	return nil
}

// comingSchemas is a registry of the schemas that a topic's writer will register once it runs. Ids count from 1.
type comingSchemas struct{ subjects, schemas []string }

func (c *comingSchemas) Register(_ context.Context, subject, schema string) (int, error) {
	c.subjects, c.schemas = append(c.subjects, subject), append(c.schemas, schema)
	return len(c.schemas), nil
}

func (c *comingSchemas) Latest(_ context.Context, subject string) (int, error) {
	return slices.Index(c.subjects, subject) + 1, nil
}

func (c *comingSchemas) Schema(_ context.Context, id int) (string, error) {
	if id < 1 || id > len(c.schemas) {
		return "", problem.New("format.no_schema", "schema %d is not one of a topic that this file writes", id).WithFix("leave out the schema's id, or declare the columns")
	}
	return c.schemas[id-1], nil
}
