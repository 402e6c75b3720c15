package resolve

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql"
	"braid/services/control/pipefile"
)

// feed is what a sink reads: a view, a table, or neither if a mistake was reported.
type feed struct {
	view  *view
	table *table
}

// bindSinks finds what each sink reads.
func (s *resolution) bindSinks(ctx context.Context) []feed {
	feeds := make([]feed, len(s.file.Sinks))
	for i, sink := range s.file.Sinks {
		if sink.From.Value == "" {
			continue
		}
		var err error
		feeds[i], err = s.findFeed(ctx, &s.file.Sinks[i])
		if s.report(sink.From.Place, err); feeds[i].table != nil {
			feeds[i].table.Whole = true
			feeds[i].table.copied = feeds[i].table.copied || sink.Kind == spec.Mongo
		}
	}
	return feeds
}

func (s *resolution) findFeed(ctx context.Context, sink *pipefile.Sink) (feed, error) {
	from := sink.From
	parts, err := splitName(from.Value)
	if err != nil {
		return feed{}, err
	}
	if src := s.sourceOf(parts); src != nil && !src.usable() {
		return feed{}, nil
	} else if src != nil && src.Kind == spec.Kafka {
		parts = []sql.Name{parts[0], src.mention(parts[1:])}
	}
	names, owners := s.candidates()
	i := slices.IndexFunc(owners, func(c candidate) bool { return c.view != nil && strings.EqualFold(c.view.Name.Value, from.Value) })
	if i < 0 {
		i, err = pick("view, table or topic", from, parts, names)
	}
	for j := 0; err != nil && j < len(names); j++ {
		if s.topicName(names[j], owners[j]) == from.Value {
			i, err = j, nil
		}
	}
	switch {
	case err != nil:
		return s.foreignFeed(ctx, sink, err)
	case owners[i].view != nil:
		return feed{view: owners[i].view}, nil
	}
	return feed{table: owners[i].source.table(names[i][1:], from.Place)}, nil
}

// topicName returns the usual name of a candidate's topic.
func (s *resolution) topicName(name []string, owner candidate) string {
	switch {
	case owner.view != nil:
		return s.topicOf(owner.view)
	case owner.source.Kind == spec.Kafka:
		return name[1]
	}
	return owner.source.TopicOf(s.prefixOf(owner.source), name[1], name[2])
}

// foreignFeed takes a sink's from as a topic that the file does not mention, and returns unknown if there is none.
func (s *resolution) foreignFeed(ctx context.Context, sink *pipefile.Sink, unknown error) (feed, error) {
	from := sink.From
	if sink.Shared {
		unknown = missingTopic(from.Value)
	}
	partitions, _, err := s.describeTopic(ctx, from.Value)
	if was, found := s.previousTopic(from.Value); err != nil || partitions == 0 || found && !was.Foreign {
		return feed{}, cmp.Or(err, unknown)
	}
	if len(s.sources) == 0 || s.sources[len(s.sources)-1].Name.Value != Topics {
		s.sources = append(s.sources, &source{Source: pipefile.Source{Name: pipefile.Text{Value: Topics}, Kind: spec.Kafka}})
	}
	t := s.sources[len(s.sources)-1].table([]string{from.Value}, from.Place)
	if sink.Shared && t.sharer == nil {
		t.sharer = sink
	}
	return feed{table: t}, nil
}

func (s *resolution) addSinks(feeds []feed) {
	for i, written := range s.file.Sinks {
		sink := spec.Sink{
			Name: written.Name.Value, Kind: written.Kind, Connection: written.Connection, Database: written.Database,
			Collection: written.Collection, Adopt: written.Adopt, DropSubMilliseconds: written.DropSubMilliseconds,
			Table: written.Table, Append: written.Mode == pipefile.Append, Files: written.Files,
		}
		var from spec.Topic
		if f := feeds[i]; f.view != nil && f.view.fault == nil {
			from = f.view.planned.Topic()
		} else if f.table != nil && f.table.ready {
			from, sink.Verbatim = f.table.Topic, sink.Kind == spec.Mongo && f.table.verbatim()
		}
		sink.From, s.Places[sink.Unit().Name] = from.Name, written.Name.Place
		if sink.From != "" && s.fitSink(&sink, written, from) && !written.Unusable {
			s.Pipeline.Sinks = append(s.Pipeline.Sinks, sink)
		}
	}
}

// fitSink looks up a sink's columns, and reports whether its settings suit its topic.
func (s *resolution) fitSink(sink *spec.Sink, written pipefile.Sink, from spec.Topic) bool {
	before := len(s.Problems)
	if written.Shared {
		s.share(sink, written, from)
	}
	if from = sink.Input(from); len(s.Problems) == before && written.Mode == pipefile.Upsert && !from.Keyed() {
		s.report(written.From.Place, problem.New("sink.no_key", "sink %s cannot upsert %s, which is a stream", sink.Name, from.Name).
			WithFix("leave out `mode` to append it, or give it a key: `key` on its table, or GROUP BY in a view"))
	}
	for _, own := range []string{spec.DeletedColumn, spec.OffsetColumn} {
		if sink.Append && from.Keyed() && row.Index(slices.Concat(from.Schema.Key, from.Schema.Columns), own) >= 0 {
			s.report(written.From.Place, problem.New("sink.reserved_column", "%s has a column %s, which sink %s adds to each change", from.Name, own, sink.Name).
				WithFix("rename it in a view"))
		}
	}
	offered := row.Names(sink.Offered(from))
	for _, name := range written.Columns {
		matches := []string{name.Value}
		if !slices.Contains(offered, name.Value) {
			matches = slices.DeleteFunc(slices.Clone(offered), func(c string) bool { return !strings.EqualFold(c, name.Value) })
		}
		if len(matches) != 1 {
			s.report(name.Place, problem.New("file.unknown_column", "%s has no column %s", from.Name, name.Quoted()).
				WithFix("%s", problem.Suggest(name.Value, offered)))
		} else if !slices.Contains(sink.Columns, matches[0]) {
			sink.Columns = append(sink.Columns, matches[0])
		}
	}
	if sink.Append && from.Keyed() && len(sink.Columns) > 0 && !slices.Contains(sink.Columns, spec.DeletedColumn) {
		s.Notes = append(s.Notes, "sink "+sink.Name+" appends no deletes, as its columns do not include "+spec.DeletedColumn)
	}
	return len(s.Problems) == before
}

// Idle is the problem of a file that resolves to nothing to run.
func Idle(file *pipefile.File) *problem.Error {
	return problem.New("file.idle", "the pipeline has nothing to do").
		WithFix("add a source and list its tables, or add a view or a sink").At(file.Name.Place)
}
