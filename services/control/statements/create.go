package statements

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql/ksql"
	"braid/pkg/stage"
	"braid/services/control/pipefile"
	"braid/services/control/resolve"
	"braid/services/control/transition"
)

// writerPatience is how long a pipeline that was just made has to make its topic and register its schemas.
const writerPatience = 30 * time.Second

func (s *session) create(ctx context.Context, c *ksql.Create) error {
	name := c.Name.Text
	was := s.lookUp(name)
	if was != nil {
		exists := problem.New("sql.exists", "%s %s already exists", kind(was.Table), name).At(c.Name.Place)
		switch {
		case c.IfNotExists:
			return s.say("The %s %s already exists, and stays as it is.", kind(was.Table), name)
		case !c.OrReplace:
			return exists.WithFix("DROP it first, or write CREATE OR REPLACE or IF NOT EXISTS")
		case was.Table != c.Table || was.filled() != (c.Query != nil):
			return exists.WithFix("DROP it first: OR REPLACE cannot turn a stream into a table, or add or remove AS SELECT")
		}
	}
	file := &pipefile.File{Name: pipefile.Text{Value: relationPrefix + safeName(name), Place: c.Place}, Partitions: pipefile.DefaultPartitions}
	define := s.declare
	if c.Query != nil {
		define = s.derive
	}
	source, err := define(ctx, c, file, was)
	if err != nil {
		return err
	}
	verb := "Created"
	if was != nil {
		verb = "Replaced"
	}
	return s.say("%s %s %s in topic %s, as pipeline %s.", verb, kind(c.Table), name, source.Topic.Name, file.Name.Value)
}

// declare stores a stream or table over a topic.
func (s *session) declare(ctx context.Context, c *ksql.Create, file *pipefile.File, was *relation) (*ksql.Source, error) {
	topic, _ := resolve.TopicOf(c)
	if p := resolve.CheckTopicName(s.control.Cluster.Prefix, topic); p != nil {
		return nil, p
	}
	info, err := s.awaitTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	source, err := ksql.Declare(ctx, c, s.control.Registry)
	switch {
	case err != nil:
	case was != nil && !sameRecords(was.Topic, source.Topic):
		err = problem.New("sql.replace", "OR REPLACE cannot change the topic, the key or the formats of %s", was.Name).WithFix("DROP it first")
	case info.Partitions == 0 && source.Partitions == 0:
		err = s.missingTopic(ctx, topic, "add PARTITIONS=1 to the WITH clause to create it")
	case info.Partitions == 0 && source.Partitions > pipefile.MaxPartitions:
		err = problem.New("sql.partitions", "topic %s cannot be made with %d partitions", topic, source.Partitions).WithFix("use up to %d", pipefile.MaxPartitions)
	case info.Partitions == 0:
		_, err = s.control.Cluster.Ensure(ctx, bus.Topic{Name: topic, Partitions: source.Partitions, Expires: !source.Table})
	case source.Partitions > 0 && source.Partitions != info.Partitions:
		err = problem.New("sql.partitions", "topic %s exists with %d partitions, not %d", topic, info.Partitions, source.Partitions).WithFix("leave out PARTITIONS")
	}
	if err != nil {
		return nil, err
	}
	file.Origin = pipefile.Statement{SQL: c.SQL, Source: source}.Origin()
	return source, s.apply(ctx, file)
}

// sameRecords reports whether two declarations differ at most in their value columns.
func sameRecords(a, b format.Topic) bool {
	return a.Name == b.Name && a.Key == b.Key && a.Value == b.Value && slices.EqualFunc(a.Schema.Key, b.Schema.Key, row.Column.Equal)
}

// awaitTopic describes a topic, which has no partitions if it does not exist. If a pipeline is about to make it, that is waited for.
func (s *Service) awaitTopic(ctx context.Context, topic string) (bus.TopicInfo, error) {
	for deadline := time.Now().Add(writerPatience); ; {
		found, err := s.control.Cluster.Describe(ctx, topic)
		info, ready := found[topic]
		writer, written := s.control.Catalog.Writer(topic)
		if err == nil && ready && written.Value == format.Avro {
			var id int
			id, err = s.control.Registry.Latest(ctx, topic+"-value")
			ready = id != 0
		}
		switch late := time.Now().After(deadline); {
		case err != nil || ready || writer == nil || late && info.Partitions > 0:
			return info, err
		case late:
			return info, problem.New("topic.missing", "pipeline %s has not made topic %s yet", writer.Name, topic).
				WithFix("`braid status %s` shows what it is waiting for", writer.Name)
		}
		if err := bus.Sleep(ctx, 50*time.Millisecond); err != nil {
			return info, err
		}
	}
}

func (s *Service) missingTopic(ctx context.Context, topic, otherwise string) error {
	p := problem.New("topic.missing", "there is no topic %q in Kafka", topic)
	topics, _ := s.control.Cluster.ListTopics(ctx) // only for the suggestion
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	if suggestion := problem.SuggestOr(topic, names, ""); suggestion != "" {
		return p.WithFix("%s If not, %s", suggestion, otherwise)
	}
	return p.WithFix("check its name against SHOW TOPICS, or %s", otherwise)
}

// derive stores a stream or table that a query fills, and so starts the query.
func (s *session) derive(ctx context.Context, c *ksql.Create, file *pipefile.File, was *relation) (*ksql.Source, error) {
	query, err := s.plan(c, c.Query.From)
	if err != nil {
		return nil, err
	}
	output := query.Output
	if output.Topic.Name = s.properties.outputTopic(c); was != nil && was.Topic.Name != output.Topic.Name {
		return nil, problem.New("sql.replace", "OR REPLACE cannot move %s from topic %s to %s", was.Name, was.Topic.Name, output.Topic.Name).WithFix("DROP it first")
	}
	if p := resolve.CheckTopicName(s.control.Cluster.Prefix, output.Topic.Name); p != nil {
		return nil, p
	}
	statement := pipefile.Statement{SQL: c.SQL, Source: output}
	for _, input := range query.Inputs {
		if s.followsFrom(input.Topic.Name, output.Topic.Name, map[string]bool{}) {
			return nil, problem.New("sql.circle", "the query would write topic %s, and read its own records back through %s", output.Topic.Name, input.Name).
				WithFix("fill a stream or table of another name and topic").At(c.Name.Place)
		}
		statement.Reads = append(statement.Reads, input.Name)
	}
	// Unlike ksqlDB's, a lasting query leaves out no record unless it is told to.
	view, err := s.viewOf(ctx, query, c.Place, cmp.Or(s.properties[offsetReset], earliest))
	if err != nil {
		return nil, err
	}
	view.Name.Value, view.Topic.Value = safeName(output.Name), output.Topic.Name
	var undo func() error
	if was != nil {
		view.Start = was.record.File.Views[0].Start
	} else if statement.TakesOver, undo, err = s.takeOver(ctx, query); err != nil {
		return nil, err
	}
	file.Views, file.Origin = []pipefile.View{view}, statement.Origin()
	if err := s.apply(ctx, file); err != nil {
		if undo != nil {
			err = errors.Join(err, undo())
		}
		return nil, err
	}
	if was != nil && was.record.Wanted == spec.Paused {
		if _, err := s.control.Resume(ctx, &api.ResumeRequest{Name: was.pipeline()}); err != nil {
			return nil, err
		}
	}
	// The joiner would make the topic too, but the next command may be quicker.
	if writer, written := s.control.Catalog.Writer(output.Topic.Name); writer != nil {
		_, err = s.control.Cluster.Ensure(ctx, stage.TopicOf(written))
	}
	return output, err
}

// followsFrom reports whether a topic is origin, or is filled from it through any number of queries.
func (s *Service) followsFrom(topic, origin string, seen map[string]bool) bool {
	writer, _ := s.control.Catalog.Writer(topic)
	if topic == origin || writer == nil || seen[topic] {
		return topic == origin
	}
	seen[topic] = true
	return slices.ContainsFunc(writer.Views, func(v spec.View) bool {
		return v.Topic().Name == topic && slices.ContainsFunc(v.Reads, func(read spec.Topic) bool { return s.followsFrom(read.Name, origin, seen) })
	})
}

// viewOf returns the view that runs a query, less its names. reset says where it starts in a stream.
func (s *Service) viewOf(ctx context.Context, query *ksql.Query, at problem.Place, reset string) (pipefile.View, error) {
	view := pipefile.View{Name: pipefile.Text{Place: at}, SQL: pipefile.Text{Value: query.Script, Place: at}, Dialect: spec.KSQL}
	for _, input := range query.Inputs {
		if input.Table || reset != latest {
			continue
		}
		info, err := s.awaitTopic(ctx, input.Topic.Name)
		if err != nil || info.Partitions == 0 {
			return view, err // applying the view reports a missing topic
		}
		ends, err := s.control.Cluster.Ends(ctx, info.Whole()...)
		if err != nil {
			return view, err
		}
		if view.Start == nil {
			view.Start = map[string]map[int32]int64{}
		}
		view.Start[info.ID] = map[int32]int64{}
		for p, end := range ends {
			view.Start[info.ID][p.ID] = end
		}
	}
	return view, nil
}

// takeOver lets a query go on in the topic that a dropped one left, which the load that is
// still recorded tells from a topic of someone else's. It returns the topic's id, if it is such a one.
func (s *session) takeOver(ctx context.Context, query *ksql.Query) (id string, undo func() error, err error) {
	topic, catalog := query.Output.Topic.Name, s.control.Catalog
	found, err := s.control.Cluster.Describe(ctx, topic)
	info, exists := found[topic]
	load := catalog.LastLoad(topic, 0)
	if writer, _ := catalog.Writer(topic); err != nil || !exists || writer != nil || load.TopicID != info.ID {
		return "", nil, err
	}
	if !query.Output.Table && s.properties[offsetReset] == "" {
		return "", nil, problem.New("sql.topic_kept", "topic %s still holds the records of a stream that was dropped, and the query would repeat them", topic).
			WithFix("delete the topic or choose another KAFKA_TOPIC; or SET '%s' to '%s' to add only new records, or to '%s' to add all again", offsetReset, latest, earliest)
	}
	// The new query would take that load for its own, and its position for lost.
	return info.ID, func() error { return catalog.MarkLoaded(context.WithoutCancel(ctx), load) }, catalog.ForgetLoads(ctx, topic)
}

// apply stores a statement's pipeline, and words the outcome for someone who wrote no file.
func (s *session) apply(ctx context.Context, file *pipefile.File) error {
	response, err := s.control.ApplyFile(ctx, file, false)
	for _, change := range response.GetChanges() {
		if change.Action == transition.Note {
			s.note("%s", change.What)
		}
	}
	return reword(err, func(p *problem.Error) {
		switch p.Code {
		case "apply.destructive":
			p.What, p.Fix = strings.Replace(p.What, "applying the file", "replacing the query", 1), "if that is meant, DROP it with DELETE TOPIC and create it again"
		case "topic.foreign", "pipeline.second_writer":
			p.Fix = strings.ReplaceAll(p.Fix, "name or topic_prefix", "KAFKA_TOPIC")
		}
	})
}
