package pg

import (
	"slices"

	pgq "github.com/pganalyze/pg_query_go/v6"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/ident"
	"braid/pkg/sql/lower"
)

// MaxSources bounds the tables and subqueries in a view's FROM clauses.
const MaxSources = 200

// from adds one part of FROM to rows. A LATERAL subquery sees before.
func (b *binder) from(n *pgq.Node, rows *lower.Rows, before item, outer *scope) item {
	if j := n.GetJoinExpr(); j != nil {
		return b.join(j, rows, before, outer)
	}
	q, path := b.fromItem(n, before, outer)
	merge(rows, q.Rows)
	return newItem(path, q.Select, expr.Bool(true))
}

func merge(rows *lower.Rows, more lower.Rows) {
	rows.From, rows.Where, rows.Order = append(rows.From, more.From...), append(rows.Where, more.Where...), append(rows.Order, more.Order...)
}

func newItem(path []string, columns []lower.Output, present *expr.Expr) item {
	return item{[]*table{{path, columns, present}}, columns}
}

// fromItem returns a table or subquery as a query without groups, and its name.
func (b *binder) fromItem(n *pgq.Node, before item, outer *scope) (*lower.Query, []string) {
	b.moveTo(n)
	if b.sourceCount++; b.sourceCount > MaxSources {
		fault.TooComplex("the view has more than %d tables and subqueries", MaxSources)
	}
	if sub := n.GetRangeSubselect(); sub != nil {
		if sub.Lateral {
			outer = &scope{item: before, outer: outer}
		}
		return b.aliased(b.subquery(sub.Subquery.GetSelectStmt(), outer, sub.Alias.GetAliasname()), []string{""}, sub.Alias)
	}
	v := n.GetRangeVar()
	if v == nil {
		unsupported("a function or sample in FROM", "select from tables, views and subqueries")
	}
	for s := outer; s != nil && v.Schemaname == ""; s = s.outer {
		if c := s.definition; c != nil && c.Ctename == v.Relname {
			q := b.subquery(c.Ctequery.GetSelectStmt(), s.outer, c.Ctename)
			b.at = c.Location
			b.rename(q, c.Aliascolnames)
			return b.aliased(q, []string{c.Ctename}, v.Alias)
		}
	}
	return b.relation(v)
}

func (b *binder) relation(v *pgq.RangeVar) (*lower.Query, []string) {
	ref := b.ref(v)
	if !v.Inh {
		unsupported("ONLY", "name the table or partition itself")
	}
	if len(v.Alias.GetColnames()) > 0 {
		unsupported("renaming a table's columns by position", "rename them in the select list")
	}
	names := make([][]string, len(b.relations))
	for i, r := range b.relations {
		names[i] = r.Name
	}
	r := &b.relations[match("table", ref.Parts, names)]
	path := r.Name
	if v.Alias != nil {
		path = []string{v.Alias.Aliasname}
	} else if len(ref.Parts) != len(path) {
		path = []string{ref.Parts[len(ref.Parts)-1].Folded()}
	}
	s := &lower.Source{Name: path[len(path)-1], Place: ref.Place, Relation: r}
	b.named = append(b.named, s.Present())
	q := &lower.Query{Rows: lower.Rows{From: []*lower.Source{s}}, Place: ref.Place}
	for _, c := range r.Schema.Key {
		if isView := len(r.Name) == 1; !isView && row.Index(r.Schema.Columns, c.Name) < 0 {
			q.Select = append(q.Select, lower.Output{Name: c.Name, Expr: s.Column(c)})
		}
	}
	for _, c := range r.Schema.Columns {
		q.Select = append(q.Select, lower.Output{Name: c.Name, Expr: s.Column(c)})
	}
	return q, path
}

func (b *binder) aliased(q *lower.Query, path []string, alias *pgq.Alias) (*lower.Query, []string) {
	if alias == nil {
		return q, path
	}
	b.rename(q, alias.Colnames)
	return q, []string{alias.Aliasname}
}

func (b *binder) rename(q *lower.Query, names []*pgq.Node) {
	if len(names) > len(q.Select) {
		fault.Type("remove the extra names", "%d names are given to %d columns", len(names), len(q.Select))
	}
	for i, name := range stringsOf(names) {
		q.Select[i].Name, b.named = name, append(b.named, q.Select[i].Expr)
	}
}

func (b *binder) join(j *pgq.JoinExpr, rows *lower.Rows, before item, outer *scope) item {
	first, second := j.Larg, j.Rarg
	if j.Jointype == pgq.JoinType_JOIN_RIGHT {
		first, second = second, first
	}
	left := b.from(first, rows, before, outer)
	b.moveTo(j.Rarg)
	switch {
	case j.Jointype == pgq.JoinType_JOIN_FULL:
		unsupported("a FULL join", "put the table whose rows all count first, and use LEFT JOIN")
	case j.IsNatural:
		unsupported("NATURAL JOIN", "name the columns with USING")
	case j.Alias != nil || j.JoinUsingAlias != nil:
		unsupported("an alias for a join", "use a subquery")
	case j.Jointype == pgq.JoinType_JOIN_INNER:
		both, on := b.condition(j, left, b.from(j.Rarg, rows, before.plus(left), outer), outer)
		rows.Where = append(rows.Where, on...)
		return both
	case second.GetJoinExpr() != nil:
		unsupported("a join of several tables on the optional side of an outer join", "make it a subquery, or start from the table whose rows all count")
	}
	if j.Jointype == pgq.JoinType_JOIN_LEFT {
		before = before.plus(left)
	}
	q, path := b.fromItem(second, before, outer)
	if len(q.From) == 0 {
		return b.optionalRow(j, left, q, path, outer)
	}
	// Only a table's own columns turn to NULL when it has no matching row.
	if len(q.From) > 1 || q.From[0].Left || slices.ContainsFunc(q.Results(), func(e *expr.Expr) bool { return !q.From[0].Has(e) }) {
		q = lower.Derive(path[0], q)
	}
	s := q.From[0]
	both, on := b.condition(j, left, newItem(path, q.Select, s.Present()), outer)
	s.Left, s.On = true, append(q.Where, on...)
	merge(rows, lower.Rows{From: q.From, Order: q.Order})
	return both
}

// optionalRow is a LEFT JOIN to a subquery that has one row if its Where holds.
func (b *binder) optionalRow(j *pgq.JoinExpr, left item, q *lower.Query, path []string, outer *scope) item {
	_, on := b.condition(j, left, newItem(path, q.Select, expr.Bool(true)), outer)
	present := expr.And(append(q.Where, on...)...)
	columns := slices.Clone(q.Select)
	for i, c := range columns {
		columns[i].Expr = expr.When(present, c.Expr)
	}
	both, _ := b.condition(j, left, newItem(path, columns, present), outer)
	return both
}

// combine puts two parts of FROM side by side.
func combine(left, right item) item {
	for _, t := range right.tables {
		if t.path[0] != "" && slices.ContainsFunc(left.tables, func(o *table) bool { return slices.Equal(o.path, t.path) }) {
			duplicate("table", t.path[len(t.path)-1])
		}
	}
	return left.plus(right)
}

// condition returns what a join brings into view, and its ON or USING.
func (b *binder) condition(j *pgq.JoinExpr, left, right item, outer *scope) (both item, on []*expr.Expr) {
	b.moveTo(j.Rarg)
	kept := 0
	if j.Jointype == pgq.JoinType_JOIN_RIGHT { // it was bound as a LEFT JOIN with its sides swapped
		left, right, kept = right, left, 1
	}
	both = combine(left, right)
	if j.Quals != nil {
		return both, b.conditions(j.Quals, &scope{item: both, outer: outer})
	}
	var shared []lower.Output
	for i, parsed := range stringsOf(j.UsingClause) {
		if i == 0 {
			b.seek(pgq.Token_USING)
		}
		b.at = b.tokens[min(b.tokenAt(b.at)+2, len(b.tokens)-1)].Start
		name := b.names(b.at, []string{parsed})[0]
		l, r := b.take(&left, name), b.take(&right, name)
		on = append(on, expr.Compare("=", l.Expr, r.Expr))
		shared = append(shared, lower.Output{Name: l.Name, Expr: expr.Unify("USING", []*expr.Expr{l.Expr, r.Expr})[kept]})
	}
	both.columns = slices.Concat(shared, left.columns, right.columns)
	return both, on
}

// take removes a column from those that bare names find.
func (b *binder) take(from *item, name ident.Name) lower.Output {
	c, i := b.pick(from.columns, name)
	from.columns = slices.Concat(from.columns[:i], from.columns[i+1:])
	return c
}
