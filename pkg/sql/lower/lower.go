package lower

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// MaxStages bounds a plan's stages, each of which is a topic.
const MaxStages = 64

// maxWork bounds the expression nodes that lowering looks at, and so its time.
const maxWork = 1_000_000

// revision changes when the same expressions come to give other records or state.
const revision = 1

// lowering is the making of one plan.
type lowering struct {
	stages  []*builder
	derived map[*Source]*plan.Stage
	// constants holds the source that computes each subquery that reads no outer row.
	constants map[uint64]*Source
	keys      map[*Source][]*expr.Expr
	tallies   map[*Rows]*tally
	work      int
	// frugal gives up branches and tallies, which take stages, so that a large view fits the limits.
	frugal bool
}

func (l *lowering) spend(list ...*expr.Expr) {
	for _, e := range list {
		l.work += e.Size
	}
	if l.work > maxWork {
		fault.TooComplex("the view has too many joins and expressions to plan")
	}
}

// Plan lowers a view's query. named holds every column and source that the
// query's text names: each stays among the plan's inputs, used or not, so that
// the text can be planned again from just what the plan reads.
func Plan(q *Query, named []*expr.Expr) *plan.Plan {
	l := newLowering(false)
	if err := problem.As(fault.Try(func() { l.query(q) })); err != nil {
		if err.Code != "sql.too_complex" {
			fault.Raise(err)
		}
		l = newLowering(true)
		l.query(q)
	}
	for _, e := range named {
		if c, ok := e.Ref.(column); ok && c.source.Relation != nil {
			l.keep(c)
		}
	}
	p := &plan.Plan{}
	for _, b := range l.stages {
		b.fingerprint(p.Stages)
		p.Stages = append(p.Stages, b.stage)
	}
	return p
}

func newLowering(frugal bool) *lowering {
	return &lowering{
		derived: map[*Source]*plan.Stage{}, constants: map[uint64]*Source{},
		keys: map[*Source][]*expr.Expr{}, tallies: map[*Rows]*tally{}, frugal: frugal,
	}
}

func (l *lowering) keep(c column) {
	var first *plan.Input
	for _, b := range l.stages {
		for i := range b.stage.Inputs {
			in := &b.stage.Inputs[i]
			if in.From != nil || in.Topic != c.source.Relation.Topic {
				continue
			}
			if c.presence || row.Index(in.Key, c.name) >= 0 || row.Index(in.Columns, c.name) >= 0 {
				return
			}
			if first == nil {
				first = in
			}
		}
	}
	if first == nil {
		refuse(c.source.Place, "remove the subquery that names it", "nothing that the view selects depends on %s", c.source.Name)
	}
	columns := c.source.Relation.Schema.Columns
	first.Columns = append(first.Columns, columns[row.Index(columns, c.name)])
}

func (b *builder) fingerprint(earlier []*plan.Stage) {
	s := b.stage
	facts := []any{revision, b.logic, s.Mode, s.Schema, s.RootKey}
	for _, in := range s.Inputs {
		facts = append(facts, in.Role, origin(in), in.Key, in.Columns, in.GroupWidth, in.Continues)
	}
	if b.parent != nil {
		facts = append(facts, origin(*b.parent))
	}
	for s.Fingerprint == "" || slices.ContainsFunc(earlier, func(e *plan.Stage) bool { return e.Fingerprint == s.Fingerprint }) {
		text, _ := json.Marshal(append(facts, s.Fingerprint)) // plain data
		sum := sha256.Sum256(text)
		s.Fingerprint = hex.EncodeToString(sum[:8])
	}
}

func origin(in plan.Input) string {
	if in.From != nil {
		return in.From.Fingerprint
	}
	return in.Topic
}

// query adds the stages for q, and returns the last.
func (l *lowering) query(q *Query) *plan.Stage {
	if len(q.From) == 0 || q.isLeft(q.From[0]) {
		refuse(q.Place, "start FROM with the table whose rows become the view's rows", "this query has no table to take its rows from")
	}
	if len(q.PartitionBy) > 0 && (q.Grouped || !l.isStream(q.From[0])) {
		refuse(q.Place, "remove the WINDOW clause, or use GROUP BY", "only a stream that is not aggregated can be given a new key")
	}
	if q.Grouped {
		if s := l.perParent(q); s != nil {
			return s
		}
		return l.grouped(q)
	}
	branches := l.join(&q.Rows, q.Results())
	if len(branches) > 1 {
		return l.union(q, branches)
	}
	b := branches[0]
	key := b.key
	if len(q.PartitionBy) > 0 || q.KeyNames != nil && b.stage.Mode == plan.Stream {
		key = distinct(q.PartitionBy)
	}
	if b.stage.Mode == plan.Table {
		b.setRootKey(0)
	}
	resolved := b.resolveAll(key)
	if q.KeepNulls {
		b.keepNulls(resolved)
	}
	return b.finishView(q, key, resolved, b.resolveAll(q.Results()))
}

// keepNulls gives a record without a value the parts of the key that follow from its own key, and NULL for the others.
func (b *builder) keepNulls(key []*expr.Expr) {
	known := slices.Clone(key)
	for i, e := range key {
		e.Leaves(func(leaf *expr.Expr) {
			if leaf.Ref.(field).index >= len(b.stage.Inputs[0].Key) {
				known[i] = expr.Const(e.Type, row.Value{})
			}
		})
	}
	b.logic = append(b.logic, "keep nulls")
	b.stage.NewNullRenderer = func() plan.Renderer { return newRenderer(1, loop{}, known, nil) }
}

// stageOf returns the stage that computes a derived source.
func (l *lowering) stageOf(s *Source) *plan.Stage {
	switch {
	case l.derived[s] != nil:
	case s.keysOf != nil:
		l.derived[s] = l.allKeys(s)
	default:
		l.derived[s] = l.query(s.query)
	}
	return l.derived[s]
}

func (l *lowering) schema(s *Source) row.Schema {
	if s.Relation != nil {
		return s.Relation.Schema
	}
	return l.stageOf(s).Schema
}

func (l *lowering) isStream(s *Source) bool {
	if s.Relation != nil {
		return s.Relation.Stream
	}
	return l.stageOf(s).Mode == plan.Stream
}

// keyOf returns the columns of a source's key.
func (l *lowering) keyOf(s *Source) (key []*expr.Expr) {
	if known, ok := l.keys[s]; ok {
		return known
	}
	schema := l.schema(s)
	for _, c := range schema.Key {
		if i := row.Index(schema.Columns, c.Name); i >= 0 && l.isStream(s) {
			c = schema.Columns[i]
		}
		key = append(key, s.Column(c))
	}
	if len(key) == 0 && !l.isStream(s) {
		fault.Raise(problem.New("sql.no_key", "%s has no key", s.Name).
			WithFix("declare its key, or declare it append_only").At(s.Place))
	}
	l.keys[s] = slices.Clip(key)
	return l.keys[s]
}

// finishView ends a stage whose columns are q's.
func (b *builder) finishView(q *Query, written, key, values []*expr.Expr) *plan.Stage {
	return b.finish(viewSchema(q, written, key, values), key, values)
}

// viewSchema names q's resolved key and values. A key column has the name of a
// selected column only if that carries it, so readers can go by name alone.
func viewSchema(q *Query, written, key, values []*expr.Expr) (schema row.Schema) {
	if q.KeyNames != nil {
		for i, name := range q.KeyNames {
			schema.Key = append(schema.Key, row.Column{Name: name, Type: key[i].Type})
		}
		for i, o := range q.Select {
			schema.Columns = append(schema.Columns, row.Column{Name: o.Name, Type: values[i].Type})
		}
		return schema
	}
	taken := names{}
	for i, o := range q.Select {
		schema.Columns = append(schema.Columns, columnOf(o.Name, values[i]))
		taken.claim(o.Name)
	}
	for i, e := range key {
		if carrier := indexOf(values, e); carrier >= 0 {
			schema.Key = append(schema.Key, schema.Columns[carrier])
			continue
		}
		choices := []string{"key"}
		if shown := indexOf(q.Results(), written[i]); shown >= 0 {
			choices = []string{q.Select[shown].Name + "_key"}
		} else if c, ok := written[i].Ref.(column); ok {
			choices = []string{c.name, c.source.Name + "_" + c.name}
		}
		schema.Key = append(schema.Key, columnOf(taken.claim(choices...), e))
	}
	return schema
}

func columnOf(name string, e *expr.Expr) row.Column {
	return row.Column{Name: name, Type: e.Type, NotNull: e.NotNull}
}

// numbered returns the columns of an internal topic.
func numbered(prefix string, list []*expr.Expr) []row.Column {
	columns := make([]row.Column, len(list))
	for i, e := range list {
		columns[i] = columnOf(fmt.Sprint(prefix, i+1), e)
	}
	return columns
}
