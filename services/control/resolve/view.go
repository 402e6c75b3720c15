package resolve

import (
	"context"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/sql"
	"braid/pkg/sql/ident"
	"braid/services/control/pipefile"
)

// view is a view of the file, with what it reads.
type view struct {
	pipefile.View
	tables []*table
	views  []*view
	// script is nil unless the view's dialect is ksql.
	script *script
	// fault is why it cannot be planned. Unless it is a refresh, the cause has been reported.
	fault *problem.Error
	// visiting is set while the views that it reads are planned.
	visiting, visited bool
	planned           spec.View
}

// errReported stands for a mistake that has been reported elsewhere.
var errReported = &problem.Error{Code: "file.reported"}

// candidate is something that a view or sink can name.
type candidate struct {
	source *source
	view   *view
}

// candidates returns the names that SQL can use, and what each belongs to.
func (s *resolution) candidates() (names [][]string, owners []candidate) {
	for _, v := range s.views {
		names, owners = append(names, []string{v.Name.Value}), append(owners, candidate{view: v})
	}
	for _, src := range s.sources {
		for _, name := range src.names {
			names, owners = append(names, append([]string{src.Name.Value}, name...)), append(owners, candidate{source: src})
		}
	}
	return names, owners
}

// sourceOf returns the source that a name of several parts starts with, or nil.
func (s *resolution) sourceOf(parts []sql.Name) *source {
	for _, src := range s.sources {
		if len(parts) > 1 && parts[0].Matches(src.Name.Value) {
			return src
		}
	}
	return nil
}

// mention lets a Kafka source know of a topic that it may not list, and returns its name as one part.
func (src *source) mention(parts []sql.Name) sql.Name {
	topic := sql.Name{Text: ident.Join(parts), Quoted: parts[0].Quoted}
	if !slices.ContainsFunc(src.names, func(name []string) bool { return topic.Matches(name[0]) }) {
		src.names = append(src.names, []string{topic.Text})
	}
	return topic
}

// bindViews finds what each view reads.
func (s *resolution) bindViews() {
	for _, written := range s.file.Views {
		v := &view{View: written}
		if s.views = append(s.views, v); v.SQL.Value == "" {
			v.fault = errReported
		} else if v.Dialect == spec.KSQL {
			s.refuse(v, s.readScript(v))
		}
	}
	for _, v := range s.views {
		if v.fault != nil {
			continue
		}
		if s.refuse(v, s.checkTopicName(v)); v.script != nil {
			s.bindScript(v)
			continue
		}
		refs, err := sql.Tables(v.SQL.Value)
		s.refuse(v, err)
		for _, ref := range refs {
			s.bind(v, ref)
		}
	}
}

func (s *resolution) bind(v *view, ref sql.Ref) {
	switch src := s.sourceOf(ref.Parts); {
	case s.refreshing || src == nil:
	case !src.usable():
		v.fault = errReported
		return
	case src.Kind == spec.Kafka:
		src.mention(ref.Parts[1:])
	}
	names, owners := s.candidates()
	i, err := sql.Match(ref.Parts, names)
	switch {
	case err != nil:
		s.refuse(v, problem.From(err, "sql.unknown_table").At(ref.Place))
	case owners[i].view != nil:
		v.views = append(v.views, owners[i].view)
	default:
		v.tables = append(v.tables, owners[i].source.table(names[i][1:], v.SQL.Locate(ref.Place)))
	}
}

// refuse records problems whose places are in a view's SQL.
func (s *resolution) refuse(v *view, err error) {
	for _, p := range problem.All(err, "sql.invalid") {
		at := v.SQL.Locate(p.Place)
		for _, t := range v.tables {
			for column, why := range t.hidden {
				if p.Code == "sql.unknown_column" && namesColumn(p, column) {
					p = why
				}
			}
		}
		if v.fault = p.At(at); !s.refreshing {
			s.Problems = append(s.Problems, v.fault)
		}
	}
}

// namesColumn reports whether a problem about an unknown column is about this one.
func namesColumn(p *problem.Error, column string) bool {
	what, column := strings.ToLower(p.What), strings.ToLower(column)
	return strings.HasSuffix(what, " "+column) || strings.HasSuffix(what, "."+column)
}

// planViews adds the views to the spec, each after those that it reads.
func (s *resolution) planViews(ctx context.Context) {
	for _, v := range s.views {
		s.visit(ctx, v, nil)
	}
}

func (s *resolution) visit(ctx context.Context, v *view, path []string) {
	path = append(path, v.Name.Value)
	if v.visiting {
		s.refuse(v, problem.New("view.cycle", "views read each other in a circle: %s", strings.Join(path[slices.Index(path, v.Name.Value):], " reads ")).
			WithFix("make one of them read tables instead; a table is named source.schema.table"))
	}
	if v.visited {
		return
	}
	v.visited, v.visiting = true, true
	for _, read := range v.views {
		if s.visit(ctx, read, path); read.fault != nil && v.fault == nil {
			v.fault = problem.New("view.input_broken", "it reads view %s, which stands still", read.Name.Value).WithFix("mend that view")
		}
	}
	v.visiting = false
	for _, t := range v.tables {
		if t.fault != nil {
			v.fault = t.fault
		} else if !t.ready {
			v.fault = errReported
		}
	}
	if v.fault == nil && v.script != nil {
		s.refuse(v, s.planScript(ctx, v))
	} else if v.fault == nil {
		s.plan(v)
	}
	if s.refreshing {
		s.keepIfBroken(v)
	}
	if v.fault == nil || s.refreshing {
		s.Pipeline.Views = append(s.Pipeline.Views, v.planned)
	}
}

// relations returns what a view reads.
func (v *view) relations() (relations []plan.Relation) {
	add := func(name []string, topic spec.Topic) {
		if !slices.ContainsFunc(relations, func(r plan.Relation) bool { return slices.Equal(r.Name, name) }) {
			relations = append(relations, plan.Relation{Name: name, Topic: topic.Name, Schema: topic.Schema, Stream: topic.Stream})
		}
	}
	for _, t := range v.tables {
		add(t.sqlName(), t.Topic)
	}
	for _, read := range v.views {
		add([]string{read.Name.Value}, read.planned.Topic())
	}
	return relations
}

// use notes the columns that a stage reads of one of the view's tables.
func (v *view) use(in plan.Input) {
	for _, t := range v.tables {
		for _, c := range in.Columns {
			t.used[c.Name] = t.used[c.Name] || t.Topic.Name == in.Topic
		}
	}
}

func (s *resolution) plan(v *view) {
	p, err := sql.Plan(v.SQL.Value, v.relations())
	if err != nil {
		s.refuse(v, err)
		return
	}
	v.planned = spec.View{Name: v.Name.Value, SQL: v.SQL.Value}
	s.refuse(v, setFormats(s.addStages(v, p), v.Formats, false))
}

// addStages gives a planned view the stages of its plan, and returns the last one's topic, which has yet to get its formats.
func (s *resolution) addStages(v *view, p *plan.Plan) *spec.Topic {
	v.planned.Stages = make([]spec.Stage, len(p.Stages))
	for i, stage := range p.Stages {
		stored := &v.planned.Stages[i]
		for _, in := range stage.Inputs {
			if v.use(in); in.From != nil {
				in.Topic = v.planned.Stages[slices.Index(p.Stages, in.From)].Output.Name
			}
			stored.Inputs = append(stored.Inputs, in.Topic)
		}
		stored.Output = spec.Topic{
			Topic:      format.Topic{Schema: stage.Schema, Key: format.Native, Value: format.Native},
			Partitions: s.file.Partitions, Stream: stage.Mode == plan.Stream, Generation: stage.Fingerprint,
		}
		if stored.Output.Name = s.Pipeline.Group(s.Prefix, v.planned.Unit(i)); stage == p.Output() {
			stored.Output.Name = s.topicOf(v)
		}
		s.Places[stored.Output.Name] = v.Name.Place
	}
	return &v.planned.Stages[len(p.Stages)-1].Output
}
