package pg

import (
	"slices"

	pgq "github.com/pganalyze/pg_query_go/v6"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/ident"
	"braid/pkg/sql/lower"
)

// binder binds one view.
type binder struct {
	*text
	relations []plan.Relation
	// named holds the columns and sources that the text names.
	named []*expr.Expr
	// sourceCount counts what FROM clauses name, once for each use of a WITH query.
	sourceCount int
	// parts counts towards maxParts.
	parts int
}

// table is something in FROM, as expressions see it.
type table struct {
	// path is the alias, or else the relation's full name.
	path    []string
	columns []lower.Output
	// present is false where a LEFT JOIN found no row.
	present *expr.Expr
}

// item is what a part of FROM brings into view.
type item struct {
	tables []*table
	// columns are those that * and bare names find.
	columns []lower.Output
}

func (i item) plus(o item) item {
	return item{slices.Concat(i.tables, o.tables), slices.Concat(i.columns, o.columns)}
}

// scope is what names mean at one level of a query.
type scope struct {
	item
	outer *scope
	// definition is a WITH query, which sees the outer scope.
	definition *pgq.CommonTableExpr
	// aggregate is nil where aggregates are not allowed.
	aggregate func(agg.Call) *expr.Expr
}

func (s *scope) hasTables() bool { return s != nil && (len(s.tables) > 0 || s.outer.hasTables()) }

func unsupported(what, fix string) { fault.Unsupported(fix, "%s is not supported in a view", what) }

func duplicate(what, name string) {
	fault.Raise(problem.New("sql.duplicate_name", "the %s name %q is used twice", what, name).WithFix("give one of them another name with AS"))
}

func namesOf(columns []lower.Output) [][]string {
	names := make([][]string, len(columns))
	for i, c := range columns {
		names[i] = []string{c.Name}
	}
	return names
}

func match(what string, parts []ident.Name, candidates [][]string) int {
	i, p := ident.Match(what, parts, candidates)
	if p != nil {
		fault.Raise(p)
	}
	return i
}

// count returns how many columns name can stand for.
func count(columns []lower.Output, name ident.Name) (n int) {
	for _, c := range columns {
		if name.Matches(c.Name) {
			n++
		}
	}
	return n
}

// pick returns the column that name stands for.
func (b *binder) pick(columns []lower.Output, name ident.Name) (lower.Output, int) {
	i := match("column", []ident.Name{name}, namesOf(columns))
	c := columns[i]
	b.named = append(b.named, c.Expr)
	c.Expr = lower.At(c.Expr, b.place())
	return c, i
}

// findTable returns nil, and the names there are, if no table has this name.
func (s *scope) findTable(name []ident.Name) (*table, [][]string) {
	var all [][]string
	for ; s != nil; s = s.outer {
		var paths [][]string
		for _, t := range s.tables {
			paths = append(paths, t.path[max(len(t.path)-len(name), 0):])
		}
		if len(ident.Find(name, paths)) > 0 {
			return s.tables[match("table", name, paths)], nil
		}
		all = append(all, paths...)
	}
	return nil, all
}

func (s *scope) table(name []ident.Name) *table {
	t, choices := s.findTable(name)
	if t == nil {
		match("table", name, choices)
	}
	return t
}

func isStar(n *pgq.ColumnRef) bool {
	return n != nil && n.Fields[len(n.Fields)-1].GetAStar() != nil
}

// reference returns the column, or else the table, that a name stands for.
func (b *binder) reference(n *pgq.ColumnRef, sc *scope) (lower.Output, *table) {
	b.at = n.Location
	name := b.names(n.Location, stringsOf(n.Fields))
	last := len(name) - 1
	switch {
	case last < 0:
		unsupported("* in an expression", "name the table, as in t.*")
	case isStar(n):
		return lower.Output{}, sc.table(name)
	case last > 0:
		t := sc.table(name[:last])
		b.at = b.tokens[min(b.tokenAt(n.Location)+2*last, len(b.tokens)-1)].Start
		c, _ := b.pick(t.columns, name[last])
		b.at = n.Location
		return lower.Output{Name: c.Name, Expr: lower.At(c.Expr, b.place())}, nil
	}
	var visible []lower.Output
	for s := sc; s != nil; s = s.outer {
		if n := count(s.columns, name[0]); n > 0 {
			// Letter case chooses between the columns of one table, never between tables.
			if !slices.ContainsFunc(s.tables, func(t *table) bool { return count(t.columns, name[0]) >= n }) {
				fault.Raise(problem.New("sql.ambiguous_name", "more than one table has a column %s", name[0].Text).WithFix("put the table's name before it"))
			}
			c, _ := b.pick(s.columns, name[0])
			return c, nil
		}
		visible = append(visible, s.columns...)
	}
	t, _ := sc.findTable(name)
	if t == nil {
		b.pick(visible, name[0])
	}
	return lower.Output{}, t
}

// column returns a column or a whole row, with its name.
func (b *binder) column(n *pgq.ColumnRef, sc *scope) lower.Output {
	c, t := b.reference(n, sc)
	if t == nil {
		return c
	}
	var names []string
	var values []*expr.Expr
	for _, c := range t.columns {
		names, values = append(names, c.Name), append(values, lower.At(c.Expr, b.place()))
	}
	if len(names) == 0 {
		unsupported("a row with no columns", "select at least one")
	}
	return lower.Output{Name: t.path[len(t.path)-1], Expr: expr.When(t.present, expr.Object(names, values, ""))}
}
