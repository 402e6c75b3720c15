package lower

import (
	"fmt"
	"slices"

	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
)

// tally is a correlated subquery turned into a GROUP BY of its side of the ties.
// One of its rows then changes one group, and an outer row looks up one result.
type tally struct {
	// found is the group that belongs to the outer row.
	found *Rows
	// columns holds the group's column for each aggregate, by the aggregate's ID.
	columns map[uint64]*expr.Expr
}

// tallied reports whether a primitive gains from a tally. A list is read whole
// anyway, and Only would fail for groups that no outer row asks about.
func tallied(e *expr.Expr) bool { return e.Ref.(aggregate).call.Func <= agg.First }

// tallyOf returns nil if the rows depend on the outer query in a way that no group can stand for.
func (l *lowering) tallyOf(rows *Rows) *tally {
	t, known := l.tallies[rows]
	if !known && !l.frugal {
		t = l.newTally(rows)
		l.tallies[rows] = t
	}
	return t
}

func (l *lowering) newTally(rows *Rows) *tally {
	own := sources(rows.From)
	if rows.isLeft(own[0]) || slices.ContainsFunc(own, l.isStream) {
		return nil
	}
	q := &Query{Rows: *rows.clone(), Grouped: true, Place: own[0].Place}
	source := &Source{Name: own[0].Name, Place: q.Place, query: q}
	export := func(name string, e *expr.Expr) *expr.Expr {
		name = fmt.Sprint(name, len(q.Select)+1)
		q.Select = append(q.Select, Output{name, e})
		return source.Column(row.Column{Name: name, Type: e.Type})
	}
	t := &tally{found: &Rows{From: sources{source}}, columns: map[uint64]*expr.Expr{}}
	var ties, read []*expr.Expr
	q.Where = nil
	for _, c := range rows.Where {
		if k, ok := tieOf(c, own, own); ok && len(sourcesOf(k.other)) > 0 {
			ties, q.GroupBy = append(ties, c), append(q.GroupBy, k.own)
			t.found.Where = append(t.found.Where, expr.Compare("=", export("tie", k.own), k.other))
			q.Where = append(q.Where, expr.Not(expr.IsNull(k.own)))
		} else if rows.ReadsOnlyOuter(c) {
			t.found.Where = append(t.found.Where, c)
		} else {
			q.Where = append(q.Where, c)
		}
	}
	for _, e := range distinct(rows.aggregates) {
		if a := e.Ref.(aggregate); tallied(e) {
			t.columns[e.ID], read = export(a.call.Func.String(), Aggregate(a.call, a.place)), append(read, a.call.Exprs()...)
		}
	}
	// An outer row that the ties identify can be joined again inside.
	outer := sourcesOf(append(read, q.exprs()...)...).without(own)
	if len(ties) == 0 || slices.Contains(outer, ownGroup) || slices.ContainsFunc(outer, l.isStream) {
		return nil
	}
	q.From, q.inner = append(q.From, outer...), append(q.inner, outer...)
	for _, c := range ties {
		if sourcesOf(c).within(q.From) {
			q.Where = append(q.Where, c)
		}
	}
	for _, s := range outer {
		if k, _ := l.link(s, false, conditionsOf(ties), sourcesOf(ties...).without(own)); !k.unique {
			return nil
		}
	}
	if l.route(&q.Rows, own[0]).stuck != nil {
		return nil
	}
	return t
}

func (t *tally) result(e *expr.Expr) *expr.Expr {
	a := e.Ref.(aggregate)
	result := Subquery(t.found, agg.OfRows(agg.Only, t.columns[e.ID]), a.place)
	if a.call.Func <= agg.Exists {
		result = expr.Coalesce(result, ofNoRows(a.call))
	}
	return asResult(result, a.call)
}

func ofNoRows(call agg.Call) *expr.Expr {
	return expr.Const(call.Type, agg.NewState(call, 0).Result(agg.NewMemory()))
}

// asResult returns e, which computes the call, with all that is known of the call's result.
func asResult(e *expr.Expr, call agg.Call) *expr.Expr {
	result := *e
	result.Type, result.NotNull = call.Type, call.Func <= agg.Exists
	return &result
}
