package resolve

import (
	"context"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

// Refresh brings a stored pipeline up to date with its databases. It never
// adds or removes a table, view or sink, and never changes a key: a table that
// cannot go on is Stopped, and a view that cannot is Broken. A database that
// does not answer stays as it was.
func (r Resolver) Refresh(ctx context.Context, file *pipefile.File, stored Resolved) Result {
	s := r.begin(file, stored)
	s.refreshing, s.Pipeline.Sinks = true, stored.Pipeline.Sinks
	for _, was := range stored.Pipeline.Sources {
		src := &source{Source: pipefile.Source{
			Name: pipefile.Text{Value: was.Name}, Kind: was.Kind, Connection: was.Connection, Publication: was.Publication, Slot: was.Slot,
		}}
		for _, t := range was.Tables {
			src.tables = append(src.tables, &table{Table: t, source: src, used: map[string]bool{}, hidden: map[string]*problem.Error{}})
		}
		s.sources = append(s.sources, src)
	}
	s.eachSource(func(src *source) {
		if src.list(ctx, r.World); src.err == nil {
			src.describe(ctx, r.World)
		}
	})
	for _, src := range s.sources {
		src.names = nil
		for _, t := range src.tables {
			s.reshape(t)
			src.names = append(src.names, t.sqlName()[1:])
		}
	}
	s.bindViews()
	s.planViews(ctx)
	s.addSources()
	return s.Result
}

func (s *resolution) reshape(t *table) {
	// What is captured stays so, lest a view that is mended later need a new copy.
	for _, c := range t.Topic.Schema.Columns {
		t.used[c.Name] = true
	}
	if t.fault = s.previous.Stopped[t.Topic.Name]; t.source.Kind != spec.Kafka && t.source.err == nil {
		t.fault = s.redescribe(t)
	}
	t.ready = t.fault == nil
}

// redescribe gives a table its present columns, unless its key has changed.
func (s *resolution) redescribe(t *table) *problem.Error {
	schema, _, err := t.description()
	if err != nil {
		return problem.From(err, "source.describe")
	}
	if t.NamedKey {
		schema.Key = nil
		for _, c := range t.Topic.Schema.Key {
			if i := row.Index(schema.Columns, c.Name); i >= 0 {
				schema.Key = append(schema.Key, schema.Columns[i])
			}
		}
	}
	now := t.Topic
	if now.Schema = schema; !SameKey(t.Topic, now) {
		return keyChanged(t.title(), t.Topic, now)
	}
	t.setSchema(schema)
	return nil
}

// stored returns a view as it was before a refresh.
func (s *resolution) stored(v *view) spec.View {
	views := s.previous.Pipeline.Views
	return views[slices.IndexFunc(views, func(stored spec.View) bool { return stored.Name == v.Name.Value })]
}

// keepIfBroken gives a view that cannot go on its stored stages, and the reason.
func (s *resolution) keepIfBroken(v *view) {
	was := s.stored(v)
	if v.fault == nil && !SameKey(was.Topic(), v.planned.Topic()) {
		v.fault = keyChanged("the view", was.Topic(), v.planned.Topic())
	}
	if v.fault == nil && Rereads(&s.previous.Pipeline, was, v.planned.Stages) {
		v.fault = problem.New("view.rereads_stream", "its plan has changed, and would start again from the oldest record of its stream that Kafka still holds").
			WithFix("undo the change to the table, or apply the pipeline file with --allow-destructive")
	}
	if v.fault == nil {
		return
	}
	broken := *v.fault
	if strings.HasPrefix(broken.Code, "sql.") {
		broken.What = "its SQL no longer fits the tables: " + broken.What
		broken.Fix = "undo the change to the table, or change the query and apply the pipeline file (" + broken.Fix + ")"
	}
	broken.What = "view " + v.Name.Value + " stands still: " + broken.What
	v.planned, v.planned.Broken = was, &broken
}
