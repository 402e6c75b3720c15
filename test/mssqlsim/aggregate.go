package mssqlsim

import (
	"slices"

	"github.com/sqlc-dev/teesql/ast"
)

// aggregate is one call of an aggregate function.
type aggregate struct {
	name     string
	arg      expr
	distinct bool
	step     func(total, v any) any
	state    *accumulator // of the group that is being looked at
}

type accumulator struct {
	count int64
	total any
	seen  map[string]bool
}

func isAggregate(name string) bool {
	return slices.Contains([]string{"count", "count_big", "sum", "avg", "min", "max"}, name)
}

func (c *compiler) aggregate(name string, n *ast.FunctionCall) expr {
	sc := c.scope
	list, bare := sc.aggregates, len(sc.bare)
	if list == nil || len(n.Parameters) != 1 {
		panic(newError(147, "The aggregate %s takes one argument and may appear only in a select list, HAVING or ORDER BY.", name))
	}
	a := &aggregate{name: name, arg: constant(tInt, int64(1)), distinct: n.UniqueRowFilter == "Distinct"}
	if star, ok := n.Parameters[0].(*ast.ColumnReferenceExpression); !ok || star.ColumnType != "Wildcard" {
		sc.aggregates = nil
		a.arg = c.expr(n.Parameters[0])
	}
	*list = append(*list, a)
	sc.aggregates, sc.bare = list, sc.bare[:bare]

	count := expr{typ: tInt, eval: func() any { return a.state.count }}
	total := expr{typ: a.arg.typ, eval: func() any { return a.state.total }}
	switch name {
	case "count":
		return count
	case "count_big":
		return count.to(tBigint)
	case "min", "max":
		order := a.arg.typ.ordering()
		a.step = func(best, v any) any {
			if (order.compare(v, best) > 0) == (name == "max") {
				return v
			}
			return best
		}
		return total
	}
	if total.typ = commonType(total.typ, tInt); total.typ.kind == kDecimal || total.typ.kind == kNumeric {
		total.typ.precision = 38
	}
	a.arg = a.arg.to(total.typ)
	var x, y any
	add := arithmetic("Add", expr{typ: total.typ, eval: func() any { return x }}, expr{typ: total.typ, eval: func() any { return y }})
	a.step = func(sum, v any) any {
		x, y = sum, v
		return add.eval()
	}
	if name == "avg" {
		return arithmetic("Divide", total, count)
	}
	return total
}

func (a *aggregate) accumulate(into *accumulator) {
	v := a.arg.eval()
	if v == nil {
		return
	}
	if a.distinct {
		key := a.arg.typ.ordering().hashKey(v)
		if into.seen[key] {
			return
		}
		into.seen[key] = true
	}
	if into.count++; into.count == 1 {
		into.total = v
	} else if a.step != nil {
		into.total = a.step(into.total, v)
	}
}

// grouping is a query's GROUP BY, aggregates and HAVING.
type grouping struct {
	keys       []expr
	keyFields  []field
	keyColumns []expr
	aggregates []*aggregate
	having     condition
	firstOnly  bool // a lone MIN or MAX, which the first row in index order answers
}

// groupBy compiles the keys, and allows aggregates in what is compiled next.
func (c *compiler) groupBy(clause *ast.GroupByClause) *grouping {
	g := &grouping{having: always}
	c.scope.bare = nil
	if clause != nil {
		for i, spec := range clause.GroupingSpecifications {
			e := c.expr(as[*ast.ExpressionGroupingSpecification](spec).Expression)
			g.keys, g.keyFields = append(g.keys, e), append(g.keyFields, field{typ: e.typ, slot: i})
		}
	}
	g.keyColumns, c.scope.bare, c.scope.aggregates = c.scope.bare, nil, &g.aggregates
	return g
}

// finish checks the compiled query, and reports whether it groups at all.
func (g *grouping) finish(sc *scope) bool {
	if len(g.keys) == 0 && len(g.aggregates) == 0 {
		return false
	}
	for _, e := range sc.bare {
		if !slices.ContainsFunc(g.keyColumns, func(k expr) bool { return k.source == e.source && k.slot == e.slot }) {
			panic(newError(8120, "A column is invalid in the select list because it is not contained in either an aggregate function or the GROUP BY clause."))
		}
	}
	if len(g.keys) == 0 && len(g.aggregates) == 1 && len(sc.sources) == 1 {
		a := g.aggregates[0]
		g.firstOnly = (a.name == "min" || a.name == "max") && sc.sources[0].readInOrder([]expr{a.arg}, []sortKey{{descending: a.name == "max"}})
	}
	return true
}

// run calls emit once for each group, with its first rows current and its totals in place.
func (g *grouping) run(se *session, sources []*source, where condition, emit func() bool) {
	type group struct {
		rows   []record
		totals []accumulator
	}
	var groups []*group
	byKey := map[string]*group{}
	find := func() *group {
		key := rowKey(evalAll(g.keys), g.keyFields)
		if byKey[key] == nil {
			fresh := &group{}
			for _, s := range sources {
				fresh.rows = append(fresh.rows, s.current)
			}
			for range g.aggregates {
				fresh.totals = append(fresh.totals, accumulator{seen: map[string]bool{}})
			}
			byKey[key], groups = fresh, append(groups, fresh)
		}
		return byKey[key]
	}
	if len(g.keys) == 0 {
		find()
	}
	se.scan(sources, where, func() bool {
		totals := find().totals
		for i, a := range g.aggregates {
			a.accumulate(&totals[i])
		}
		return !g.firstOnly || totals[0].count == 0
	})
	for _, each := range groups {
		for i, s := range sources {
			s.current = each.rows[i]
		}
		for i, a := range g.aggregates {
			a.state = &each.totals[i]
		}
		if g.having.eval() == yes && !emit() {
			return
		}
	}
}
