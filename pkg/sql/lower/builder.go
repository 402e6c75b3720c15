package lower

import (
	"fmt"
	"slices"
	"strings"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// builder makes one stage. It resolves expressions: their leaves come to
// stand for places in the stage's inputs, and the inputs come to list them.
type builder struct {
	*lowering
	stage *plan.Stage
	// root is nil, and group set, in a stage that renders groups.
	root  *Source
	group *group
	// key identifies each joined row.
	key  []*expr.Expr
	loop loop
	// absent are the sources that have no match in any of this stage's rows.
	absent sources
	// parent is the root of the stage that takes this one's records as children. It decides their partitions.
	parent *plan.Input

	// A renderer has one cell for the current row of each source. The root's is the first.
	cells    int
	bindings map[*Source]binding
	children []*children
	// indexes holds, for each input, what each index computes.
	indexes map[int][]string
	// logic is what the fingerprint covers, besides the stage's own fields.
	logic []string
}

// binding is where a source's current row is.
type binding struct{ input, cell int }

// field is the Ref of a resolved column. An index of -1 is the row's presence.
type field struct {
	cell, index int
	optional    bool
}

func (l *lowering) newBuilder() *builder {
	return &builder{lowering: l, stage: &plan.Stage{}, cells: 1, bindings: map[*Source]binding{}, indexes: map[int][]string{}}
}

func (b *builder) describe(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if !slices.Contains(b.stage.Describe, line) {
		b.stage.Describe = append(b.stage.Describe, line)
	}
}

func (s *Source) String() string {
	if s.Relation == nil {
		return "subquery " + s.Name
	}
	if name := s.Relation.Name; name[len(name)-1] != s.Name {
		return strings.Join(name, ".") + " " + s.Name
	}
	return strings.Join(s.Relation.Name, ".")
}

// start makes the route's root that of the stage.
func (b *builder) start(r route) {
	b.bindings[b.root] = binding{input: b.input(plan.Root, b.root)}
	b.describe("for each row of %s", b.root)
	b.loop = b.follow(r)
}

// setRootKey notes that the output's key has b.key at this offset.
func (b *builder) setRootKey(offset int) {
	for _, e := range b.keyOf(b.root) {
		b.stage.RootKey = append(b.stage.RootKey, offset+indexOf(b.key, e))
	}
}

// input returns the place of the input that reads s in this role.
func (b *builder) input(role plan.Role, s *Source) int {
	in := plan.Input{Role: role, Key: b.schema(s).Key}
	if s.Relation != nil {
		in.Topic = s.Relation.Topic
	} else {
		in.From = b.stageOf(s)
	}
	i := slices.IndexFunc(b.stage.Inputs, func(o plan.Input) bool { return o.Role == role && o.Topic == in.Topic && o.From == in.From })
	if i < 0 {
		i, b.stage.Inputs = len(b.stage.Inputs), append(b.stage.Inputs, in)
	}
	return i
}

func (b *builder) resolveAll(list []*expr.Expr) []*expr.Expr {
	out := make([]*expr.Expr, len(list))
	for i, e := range list {
		out[i] = b.resolve(e)
	}
	return out
}

func (b *builder) resolve(e *expr.Expr) *expr.Expr {
	b.spend(e)
	return e.Rewrite(func(part *expr.Expr) *expr.Expr {
		if _, constant := part.Constant(); constant {
			return part
		}
		if b.group != nil {
			if resolved := b.resolveGrouped(part); resolved != nil {
				return resolved
			}
		}
		switch ref := part.Ref.(type) {
		case column:
			if slices.Contains(b.absent, ref.source) {
				return unmatched(part, ref)
			}
			return b.column(part, ref, b.bindings[ref.source], ref.source.Left)
		case aggregate:
			return b.subquery(part, ref)
		}
		return nil
	})
}

func unmatched(e *expr.Expr, c column) *expr.Expr {
	if c.presence {
		return expr.Bool(false)
	}
	return expr.Const(e.Type, row.Value{})
}

// column finds a column in its input's rows, and adds it to them if need be.
func (b *builder) column(e *expr.Expr, c column, at binding, optional bool) *expr.Expr {
	f, found := field{cell: at.cell, index: -1, optional: optional}, row.Column{Type: e.Type}
	if !c.presence {
		in, columns := &b.stage.Inputs[at.input], b.schema(c.source).Columns
		// A stream's key need not repeat the value's column of that name.
		if f.index = row.Index(in.Key, c.name); f.index < 0 || b.isStream(c.source) && row.Index(columns, c.name) >= 0 {
			if row.Index(in.Columns, c.name) < 0 {
				in.Columns = append(in.Columns, columns[row.Index(columns, c.name)])
			}
			f.index = len(in.Key) + row.Index(in.Columns, c.name)
		}
		found = slices.Concat(in.Key, in.Columns)[f.index]
	}
	return f.leaf(row.Column{Name: e.Op, Type: e.Type, NotNull: found.NotNull && !optional})
}

func (f field) leaf(c row.Column) *expr.Expr { return expr.Leaf(c, fmt.Sprint(f), 0, f) }

// follow resolves a route.
func (b *builder) follow(r route) loop {
	l := loop{filters: b.where(r.filters)}
	for _, k := range r.links {
		b.refuseStream(k.source)
		at := binding{input: b.input(plan.Lookup, k.source), cell: b.cells}
		b.bindings[k.source] = at
		b.cells++
		s := step{binding: at, left: k.left, unique: k.unique, guards: b.resolveAll(k.guards)}
		k = b.chooseIndex(&s, k)
		s.residue = b.resolveAll(k.residue)
		verb, count := "join", "many rows"
		if s.left {
			verb = "left join"
		}
		if s.unique {
			count = "one row"
		}
		index := "its key"
		if s.index != plan.Primary {
			index = "an index on " + b.stage.Inputs[at.input].Indexes[s.index].Describe
		}
		b.describe("%s %s: %s, by %s = %s%s", verb, k.source, count, index, expr.List(s.probe), clause(" and ", slices.Concat(s.guards, s.residue)))
		s.filters = b.where(k.filters)
		l.steps = append(l.steps, s)
	}
	return l
}

func clause(word string, conditions []*expr.Expr) (text string) {
	for _, c := range conditions {
		text, word = text+word+c.String(), " and "
	}
	return text
}

func (b *builder) where(conditions []*expr.Expr) []*expr.Expr {
	resolved := b.resolveAll(conditions)
	if len(resolved) > 0 {
		b.describe("%s", clause("where ", resolved))
	}
	return resolved
}

// chooseIndex sets how a step finds its rows. Ties that the index does not serve join the link's residue.
func (b *builder) chooseIndex(s *step, k link) link {
	var primary []tie
	key := b.keyOf(k.source)
	for _, part := range key {
		if i := slices.IndexFunc(k.ties, func(t tie) bool { return t.own.ID == part.ID }); i >= 0 && !part.Type.Distinguishable() {
			primary = append(primary, k.ties[i])
		}
	}
	served := k.ties
	if len(primary) == len(key) {
		served, s.index = primary, plan.Primary
	} else {
		s.index = b.index(s.input, served)
	}
	for _, t := range served {
		s.probe = append(s.probe, b.resolve(t.other))
		if t.own.Origin().Ref == nil {
			s.recheck = append(s.recheck, b.resolve(t.condition))
		}
	}
	for _, t := range k.ties {
		if !slices.Contains(served, t) {
			k.residue = append(k.residue, t.condition)
		}
	}
	return k
}

// index returns the place of the input's index on the ties' own sides.
func (b *builder) index(input int, ties []tie) int {
	parts := make([]*expr.Expr, len(ties))
	for i, t := range ties {
		parts[i] = t.own.Rewrite(func(e *expr.Expr) *expr.Expr {
			if c, ok := e.Ref.(column); ok {
				return b.column(e, c, binding{input: input}, false)
			}
			return nil
		})
	}
	identity := fmt.Sprint("index ", input, ids(parts...))
	if i := slices.Index(b.indexes[input], identity); i >= 0 {
		return i
	}
	in := &b.stage.Inputs[input]
	in.Indexes = append(in.Indexes, plan.Index{Describe: expr.List(parts), Key: indexKey(parts)})
	b.indexes[input], b.logic = append(b.indexes[input], identity), append(b.logic, identity)
	return len(in.Indexes) - 1
}

// finish adds the stage to the plan. Everything that it computes has been resolved.
func (b *builder) finish(schema row.Schema, key, values []*expr.Expr) *plan.Stage {
	if b.group != nil {
		b.finishGroup()
	}
	for _, c := range b.children {
		b.finishChildren(c)
	}
	if len(key) > 0 && b.stage.Mode != plan.Fold {
		b.describe("key %s", expr.List(distinct(key)))
	}
	b.logic = append(b.logic, b.loop.identity(), fmt.Sprint(ids(key...), ids(values...)))
	b.stage.Schema = schema
	b.stage.NewRenderer = func() plan.Renderer { return newRenderer(b.cells, b.loop, key, values) }
	return b.add()
}

func (b *builder) add() *plan.Stage {
	if b.stages = append(b.stages, b); len(b.stages) > MaxStages {
		fault.TooComplex("the view needs more than %d stages", MaxStages)
	}
	return b.stage
}
