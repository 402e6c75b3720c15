package lower

import (
	"fmt"
	"slices"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
)

// subquery resolves an aggregate over rows of its own, in the first way that fits:
// as children of the root, as a tally, by looking the rows up, or once for all root rows.
func (b *builder) subquery(e *expr.Expr, a aggregate) *expr.Expr {
	if needsAny(a.rows.Where, b.absent.without(a.rows.From)) {
		return ofNoRows(a.call)
	}
	if c := b.childrenFor(a); c != nil {
		return c.result(a.call)
	}
	r := b.route(a.rows, nil)
	if r.stuck == nil {
		// A stream meets the tables themselves, which a tally would trail.
		if b.stage.Mode == plan.Table && len(r.multiplying()) > 0 && tallied(e) {
			if t := b.tallyOf(a.rows); t != nil {
				return b.resolve(t.result(e))
			}
		}
		return b.scan(a, r)
	}
	if len(a.outer) > 0 {
		b.refuseUntied(r.stuck)
	}
	result := row.Column{Name: "result", Type: e.Type}
	if b.constants[e.ID] == nil {
		q := &Query{Rows: *a.rows, Grouped: true, Select: []Output{{result.Name, Aggregate(a.call, a.place)}}, Place: a.place}
		b.constants[e.ID] = &Source{Name: a.call.Func.String(), Place: a.place, query: q}
	}
	s := b.constants[e.ID]
	return b.resolve(Subquery(&Rows{From: sources{s}}, agg.OfRows(agg.Only, s.Column(result)), a.place))
}

// scan is the Ref of an aggregate that each rendering computes afresh.
type scan struct {
	loop        loop
	call        agg.Call
	sort, value *expr.Expr
}

func (b *builder) scan(a aggregate, r route) *expr.Expr {
	lines := b.stage.Describe
	b.stage.Describe = nil
	var key []*expr.Expr
	for _, source := range a.rows.From {
		key = append(key, b.keyOf(source)...)
	}
	s := &scan{loop: b.follow(r), call: a.call}
	sort, value := a.call.Inputs(a.rows.Order, key)
	if s.value = b.resolve(value); sort != nil && a.call.Func != agg.Only {
		s.sort = b.resolve(sort)
	}
	if len(a.rows.From) > 0 {
		lines = append(lines, "compute "+describeCall(a.call)+" over")
	}
	for _, line := range b.stage.Describe {
		lines = append(lines, "  "+line)
	}
	b.stage.Describe = lines
	result := row.Column{Name: describeCall(a.call), Type: a.call.Type, NotNull: a.call.Func <= agg.Exists}
	return expr.Leaf(result, s.loop.identity()+signature(a.call, s.sort, s.value), 0, s)
}

// children are a subquery's rows, re-keyed by the root row that each belongs to.
type children struct {
	members
	rows *Rows
}

// childrenFor returns nil unless the only tie between the aggregate and this
// stage is that its rows hold the root's whole key.
func (b *builder) childrenFor(a aggregate) *children {
	own := sources(a.rows.From)
	if b.root == nil || b.stage.Mode != plan.Table || !slices.Equal(a.outer, sources{b.root}) || !sourcesOf(a.call.Exprs()...).within(own) {
		return nil
	}
	if i := slices.IndexFunc(b.children, func(c *children) bool { return c.rows == a.rows }); i >= 0 {
		return b.children[i]
	}
	rows, parent := b.childRows(a.rows, b.root)
	if rows == nil {
		return nil
	}
	c := &children{rows: a.rows, members: b.newMembers(rows, a.call.Exprs(), parent)}
	b.children = append(b.children, c)
	b.describe("gather its rows of %s", own[0])
	return c
}

// childRows returns the rows without their ties to the root, and what gives the
// root's key from each. It returns nil unless they are tied by that key alone.
func (l *lowering) childRows(tied *Rows, root *Source) (rows *Rows, parent []*expr.Expr) {
	if len(tied.From) == 0 || tied.isLeft(tied.From[0]) || l.isStream(tied.From[0]) {
		return nil, nil
	}
	rows = tied.clone()
	for _, key := range l.keyOf(root) {
		part := takeParent(rows, key)
		if part == nil {
			return nil, nil
		}
		parent, rows.Where = append(parent, part), append(rows.Where, expr.Not(expr.IsNull(part)))
	}
	if !sourcesOf(rows.exprs()...).within(rows.From) || l.route(rows, rows.From[0]).stuck != nil {
		return nil, nil
	}
	return rows, parent
}

// takeParent removes the condition that ties the rows to one column of the
// root's key, and returns the rows' side of it in that column's type.
func takeParent(rows *Rows, key *expr.Expr) *expr.Expr {
	for i, condition := range rows.Where {
		t, ok := tieOf(condition, rows.From, rows.From)
		if !ok || t.other.ID != key.ID || key.Type.Distinguishable() || !key.Type.Kind.IsInt() && !t.own.Type.Equal(key.Type) {
			continue
		}
		rows.Where = slices.Concat(rows.Where[:i], rows.Where[i+1:])
		if t.own.Type.Equal(key.Type) {
			return t.own
		}
		k := key.Type.Kind
		return expr.Map(fmt.Sprint("as ", k), key.Type, t.own, func(v row.Value) row.Value {
			if !k.Fits(v.Int()) {
				return row.Value{} // no parent can have this key
			}
			return row.NewInt(k, v.Int())
		})
	}
	return nil
}

func (b *builder) finishChildren(c *children) {
	root := b.stage.Inputs[0]
	for i, f := range c.feeders {
		f.parent = &root
		b.stage.Inputs[c.input+i] = f.feed(root.Key, i > 0)
	}
	b.logic = append(b.logic, c.identity())
}
