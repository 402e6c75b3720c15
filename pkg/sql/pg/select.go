package pg

import (
	"cmp"
	"slices"
	"strings"

	pgq "github.com/pganalyze/pg_query_go/v6"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/lower"
)

// reservedPrefix starts the names of the fields that sinks add.
const reservedPrefix = "_braid"

// maxColumns is PostgreSQL's own limit on a select list.
const maxColumns = 1664

// Plan plans the view that source defines.
func Plan(source string, relations []plan.Relation) (p *plan.Plan, err error) {
	err = run(source, func(t *text, s *pgq.SelectStmt) {
		b := &binder{text: t, relations: relations}
		start := t.at
		q := b.query(s, nil, true)
		t.at = start
		p = lower.Plan(q, b.named)
	})
	return p, err
}

// checkClauses refuses the clauses that are never translated, and those that only a view's own SELECT, or only a subquery, can have.
func (b *binder) checkClauses(s *pgq.SelectStmt, top bool) {
	switch {
	case s.Op != pgq.SetOperation_SETOP_NONE:
		b.seek(pgq.Token_UNION, pgq.Token_INTERSECT, pgq.Token_EXCEPT)
		unsupported("UNION, INTERSECT or EXCEPT", "use OR, EXISTS or NOT EXISTS, or a view for each part")
	case len(s.ValuesLists) > 0:
		unsupported("VALUES", "use IN or CASE, or put the rows in a table")
	case s.IntoClause != nil || len(s.LockingClause) > 0:
		b.seek(pgq.Token_INTO, pgq.Token_FOR)
		unsupported("INTO or a locking clause", "remove it: a view only reads")
	case len(s.DistinctClause) > 0 && s.DistinctClause[0].Node != nil:
		b.moveTo(s.DistinctClause[0])
		unsupported("DISTINCT ON", "use GROUP BY, or a correlated subquery with ORDER BY and LIMIT 1")
	case s.LimitOffset != nil:
		b.moveTo(s.LimitOffset)
		unsupported("OFFSET", "skip rows when reading the view")
	case s.LimitCount != nil && (top || s.LimitCount.GetAConst().GetIval().GetIval() != 1 || s.LimitOption != pgq.LimitOption_LIMIT_OPTION_COUNT):
		b.moveTo(s.LimitCount)
		unsupported("LIMIT, other than LIMIT 1 in a subquery,", "limit the rows when reading the view")
	}
}

// query binds one SELECT, without its LIMIT.
func (b *binder) query(s *pgq.SelectStmt, outer *scope, top bool) *lower.Query {
	q := &lower.Query{Place: b.place()}
	b.checkClauses(s, top)
	for _, c := range b.definitions(s) {
		outer = &scope{outer: outer, definition: c}
	}
	sc := &scope{outer: outer}
	for _, n := range s.FromClause {
		sc.item = combine(sc.item, b.from(n, &q.Rows, sc.item, outer))
	}
	q.Where = append(q.Where, b.conditions(s.WhereClause, sc)...)

	// A subquery that aggregates all its rows is one row of expressions, which
	// is free to refer to the outer query.
	rows, inline := q.Rows, len(s.GroupClause) == 0 && outer.hasTables()
	q.Grouped = len(s.GroupClause) > 0 || s.HavingClause != nil
	results := &scope{item: sc.item, outer: outer, aggregate: func(c agg.Call) *expr.Expr {
		if rows.ReadsOnlyOuter(c.Exprs()...) {
			unsupported("an aggregate of only an outer query's columns", "compute it in the outer query")
		}
		if q.Grouped = true; inline {
			return lower.Subquery(&rows, c, b.place())
		}
		return lower.Aggregate(c, b.place())
	}}
	for _, n := range s.TargetList {
		b.target(n.GetResTarget(), q, results, top)
	}
	if top && len(q.Select) == 0 {
		unsupported("an empty select list", "select at least one column")
	}
	for _, n := range s.GroupClause {
		q.GroupBy = append(q.GroupBy, b.groupTerm(n, q, sc))
	}
	q.Having = b.conditions(s.HavingClause, results)
	order := b.order(s.SortClause, func(n *pgq.Node) *expr.Expr { return b.term(n, q, results, true) })
	if top { // a view's rows have no order
		order = nil
	}
	b.partition(s, q, sc, top)

	switch {
	case q.Grouped && inline:
		for _, e := range append(q.Results(), q.Having...) {
			rows.CheckAggregated(e)
		}
		return &lower.Query{Rows: lower.Rows{Where: q.Having}, Select: q.Select, Place: q.Place}
	case q.Grouped && len(order) > 0:
		// Order goes to the query's aggregates, so the groups are sorted one level up.
		q = sortGroups(q, order)
	case len(order) > 0:
		q.Order = order
	}
	if len(s.DistinctClause) > 0 && len(q.From) > 0 {
		return distinct(q, order)
	}
	return q
}

// sortGroups returns the groups of q as plain rows in an order.
func sortGroups(q *lower.Query, order []expr.Order) *lower.Query {
	width := len(q.Select)
	for _, term := range order {
		q.Select = append(q.Select, lower.Output{Name: "order", Expr: term.By})
	}
	q = lower.Derive("groups", q)
	for i, term := range order {
		term.By = q.Select[width+i].Expr
		q.Order = append(q.Order, term)
	}
	q.Select = q.Select[:width]
	return q
}

func distinct(q *lower.Query, order []expr.Order) *lower.Query {
	if q.Grouped {
		q = lower.Derive("groups", q)
	}
	q.Grouped, q.GroupBy = true, q.Results()
	if len(order) > 0 {
		return sortGroups(q, q.Order)
	}
	return q
}

// subquery binds a SELECT inside another, to a query without groups or LIMIT.
func (b *binder) subquery(s *pgq.SelectStmt, outer *scope, name string) *lower.Query {
	q := b.ungrouped(s, outer, name)
	if s.LimitCount == nil || len(q.From) == 0 {
		return q
	}
	first := &lower.Query{Rows: lower.Rows{Where: []*expr.Expr{lower.Subquery(&q.Rows, agg.Any(), q.Place)}}, Place: q.Place}
	for _, o := range q.Select {
		first.Select = append(first.Select, lower.Output{Name: o.Name, Expr: lower.Subquery(&q.Rows, agg.OfRows(agg.First, o.Expr), q.Place)})
	}
	return first
}

func (b *binder) ungrouped(s *pgq.SelectStmt, outer *scope, name string) *lower.Query {
	at := b.at
	q := b.query(s, outer, false)
	if b.at = at; q.Grouped {
		return lower.Derive(cmp.Or(name, "subquery"), q)
	}
	return q
}

func (b *binder) conditions(n *pgq.Node, sc *scope) []*expr.Expr {
	if n == nil {
		return nil
	}
	b.moveTo(n)
	return expr.Predicate(b.expr(n, sc)).Conjuncts()
}

func (b *binder) target(t *pgq.ResTarget, q *lower.Query, sc *scope, top bool) {
	b.at = t.Location
	var outputs []lower.Output
	switch ref := t.Val.GetColumnRef(); {
	case !isStar(ref):
		o := b.namedExpr(t.Val, sc)
		outputs = []lower.Output{{Name: cmp.Or(t.Name, o.Name, "?column?"), Expr: expr.Typed(o.Expr)}}
	case len(ref.Fields) == 1:
		outputs = sc.columns
	default:
		_, table := b.reference(ref, sc)
		outputs = table.columns
	}
	b.at = t.Location
	if len(q.Select)+len(outputs) > maxColumns {
		fault.TooComplex("the select list has more than %d columns", maxColumns)
	}
	place := b.place()
	for _, o := range outputs {
		if top && strings.HasPrefix(o.Name, reservedPrefix) {
			fault.Raise(problem.New("sql.reserved_name", "the column name %q starts with %s, which Braid keeps for its own fields", o.Name, reservedPrefix).
				WithFix("give it another name with AS"))
		}
		if top && slices.ContainsFunc(q.Select, func(other lower.Output) bool { return other.Name == o.Name }) {
			duplicate("column", o.Name)
		}
		q.Select = append(q.Select, lower.Output{Name: o.Name, Expr: lower.At(o.Expr, place)})
	}
}

// term binds a part of GROUP BY or ORDER BY, which may be a selected column's name or number.
func (b *binder) term(n *pgq.Node, q *lower.Query, sc *scope, selectedFirst bool) *expr.Expr {
	b.moveTo(n)
	if constant := n.GetAConst(); constant != nil {
		i := int(constant.GetIval().GetIval())
		if i < 1 || i > len(q.Select) {
			fault.Type("use a column's name", "a constant here must be the position of a selected column, from 1 to %d", len(q.Select))
		}
		b.named = append(b.named, q.Results()[:i]...)
		return q.Select[i-1].Expr
	}
	if ref := n.GetColumnRef(); ref != nil && len(ref.Fields) == 1 && !isStar(ref) {
		name := b.names(ref.Location, stringsOf(ref.Fields))[0]
		if count(q.Select, name) > 0 && (selectedFirst || count(sc.columns, name) == 0) {
			c, _ := b.pick(q.Select, name)
			return c.Expr
		}
	}
	return expr.Typed(b.expr(n, sc))
}

func (b *binder) groupTerm(n *pgq.Node, q *lower.Query, sc *scope) *expr.Expr {
	e := b.term(n, q, sc, false)
	if lower.HasAggregate(e) {
		fault.Type("group by the columns that are not aggregated", "an aggregate is not allowed in GROUP BY")
	}
	expr.Canonical(e) // refuses, at this place, a type with no equality
	return e
}

func (b *binder) order(terms []*pgq.Node, bind func(*pgq.Node) *expr.Expr) (order []expr.Order) {
	for _, n := range terms {
		by := n.GetSortBy()
		if b.moveTo(by.Node); len(by.UseOp) > 0 {
			unsupported("ORDER BY … USING", "use ASC or DESC")
		}
		term := expr.Order{By: expr.Sortable(bind(by.Node)), Descending: by.SortbyDir == pgq.SortByDir_SORTBY_DESC}
		term.NullsFirst = by.SortbyNulls == pgq.SortByNulls_SORTBY_NULLS_FIRST || term.Descending && by.SortbyNulls != pgq.SortByNulls_SORTBY_NULLS_LAST
		order = append(order, term)
	}
	return order
}

// partition binds WINDOW key AS (PARTITION BY …), which gives a stream a new key.
func (b *binder) partition(s *pgq.SelectStmt, q *lower.Query, sc *scope, top bool) {
	const explicitFrame = 1 // FRAMEOPTION_NONDEFAULT
	for i, n := range s.WindowClause {
		w := n.GetWindowDef()
		b.at = w.Location
		if !top || i > 0 || w.Name != "key" || len(w.PartitionClause) == 0 || len(w.OrderClause) > 0 || w.Refname != "" || w.FrameOptions&explicitFrame != 0 {
			unsupported("a window", "to give a stream a new key, end the view with WINDOW key AS (PARTITION BY columns)")
		}
		q.Place = b.place()
		for _, part := range w.PartitionClause {
			q.PartitionBy = append(q.PartitionBy, b.groupTerm(part, q, sc))
		}
	}
}
