package mssqlsim

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sqlc-dev/teesql/ast"
)

// field is a column of a source or of a result.
type field struct {
	name string
	typ  sqlType
	slot int
}

// source is one table of a FROM clause, with the row that is being looked at.
type source struct {
	id      int // rises in the order in which sources are read
	alias   string
	fields  []field
	current record

	table *table          // a stored table, or
	rows  func() []record // anything else
	mode  readMode
	// visible is the table's filter predicate, if it has one.
	visible func(record) bool

	on    condition
	outer bool // the right side of a LEFT JOIN

	orderedBy *index // set when the query relies on this index's order
	backward  bool
}

func (c *compiler) add(s *source) *source {
	c.lastSource++
	s.id, s.on = c.lastSource, always
	c.scope.sources = append(c.scope.sources, s)
	return s
}

func tableSource(t *table, alias string) *source {
	s := &source{alias: alias, table: t}
	for _, col := range t.columns {
		s.fields = append(s.fields, field{col.name, col.typ, col.slot})
	}
	return s
}

// derived presents a query as a source.
func derived(q *query, alias string, names []*ast.Identifier) *source {
	s := &source{alias: alias, fields: slices.Clone(q.fields), rows: q.run}
	if len(names) > 0 && len(names) != len(s.fields) {
		panic(newError(8158, "'%s' has a different number of columns than were specified in the column list.", alias))
	}
	for i, name := range names {
		s.fields[i].name = name.Value
	}
	return s
}

func (c *compiler) from(clause *ast.FromClause) {
	if clause == nil {
		return
	}
	if len(clause.TableReferences) == 0 {
		panic(newError(102, "Incorrect syntax near 'FROM'."))
	}
	for _, ref := range clause.TableReferences {
		c.join(ref)
	}
}

func (c *compiler) join(ref ast.TableReference) {
	switch n := ref.(type) {
	case *ast.QualifiedJoin:
		refuseIf(n.QualifiedJoinType != "Inner" && n.QualifiedJoinType != "LeftOuter", n.QualifiedJoinType+" join")
		c.join(n.FirstTableReference)
		s := c.add(c.source(n.SecondTableReference))
		s.on, s.outer = c.condition(n.SearchCondition), n.QualifiedJoinType == "LeftOuter"
	case *ast.UnqualifiedJoin:
		c.join(n.FirstTableReference)
		c.add(c.source(n.SecondTableReference)).outer = n.UnqualifiedJoinType == "OuterApply"
	default:
		c.add(c.source(ref))
	}
}

func (c *compiler) source(ref ast.TableReference) *source {
	switch n := ref.(type) {
	case *ast.NamedTableReference:
		return c.namedSource(n)
	case *ast.QueryDerivedTable:
		return derived(c.subquery(n.QueryExpression), identifier(n.Alias), n.Columns)
	case *ast.InlineDerivedTable:
		return derived(c.values(n.RowValues), identifier(n.Alias), n.Columns)
	case *ast.GlobalFunctionTableReference:
		refuseIf(fold(n.Name.Value) != "generate_series" || len(n.Parameters) != 2, n.Name.Value)
		return derived(series(unify(c.exprs(n.Parameters))), identifier(n.Alias), n.Columns)
	case *ast.SchemaObjectFunctionTableReference:
		return derived(c.allChanges(nameOf(n.SchemaObject), c.exprs(n.Parameters)), identifier(n.Alias), n.Columns)
	}
	panic(unsupported(ref))
}

func (c *compiler) namedSource(n *ast.NamedTableReference) *source {
	refuseIf(n.TableSampleClause != nil || n.TemporalClause != nil, "TABLESAMPLE and FOR SYSTEM_TIME")
	name := nameOf(n.SchemaObject)
	alias := cmp.Or(identifier(n.Alias), name.base)
	if cte := c.ctes[fold(name.String())]; cte != nil {
		all := c.ctes
		c.ctes = maps.Clone(all)
		delete(c.ctes, fold(name.base)) // recursion finds no such table
		defer func() { c.ctes = all }()
		return derived(c.subquery(cte.QueryExpression), alias, cte.Columns)
	}
	if q := c.catalogView(name); q != nil {
		return derived(q, alias, nil)
	}
	t := c.table(name)
	c.require("select", t)
	var hints []string
	for _, h := range n.TableHints {
		hints = append(hints, as[*ast.TableHint](h).HintKind)
	}
	s := tableSource(t, alias)
	s.mode, s.visible = c.readMode(t.db, hints), c.filterOf(t)
	return s
}

func (c *compiler) with(clause *ast.WithCtesAndXmlNamespaces) *compiler {
	if clause != nil {
		c.ctes = map[string]*ast.CommonTableExpression{}
		for _, cte := range clause.CommonTableExpressions {
			c.ctes[fold(cte.ExpressionName.Value)] = cte
		}
	}
	return c
}

func (c *compiler) values(rows []*ast.RowValue) *query {
	columns := make([][]expr, len(rows[0].ColumnValues))
	for _, r := range rows {
		if len(r.ColumnValues) != len(columns) {
			panic(newError(10709, "The number of columns for each row in a table value constructor must be the same."))
		}
		for i, e := range c.exprs(r.ColumnValues) {
			columns[i] = append(columns[i], e)
		}
	}
	q := &query{run: func() []record {
		out := make([]record, len(rows))
		for i := range out {
			for _, column := range columns {
				out[i] = append(out[i], column[i].eval())
			}
		}
		return out
	}}
	for i := range columns {
		columns[i] = unify(columns[i])
		q.fields = append(q.fields, field{typ: columns[i][0].typ, slot: i})
	}
	return q
}

func series(bounds []expr) *query {
	refuseIf(bounds[0].typ.class() != cInt, "GENERATE_SERIES over "+bounds[0].typ.name())
	return &query{fields: []field{{name: "value", typ: bounds[0].typ}}, run: func() (rows []record) {
		first, last := bounds[0].eval().(int64), bounds[1].eval().(int64)
		refuseIf(max(first, last)-min(first, last) > 1e7, "GENERATE_SERIES of over ten million rows")
		step := int64(truthOf(first <= last))
		for v := first; v != last+step; v += step {
			rows = append(rows, record{v})
		}
		return rows
	}}
}

// scan joins the sources by nested loops, and calls visit with their current
// rows set to each combination that satisfies where, until it returns false.
func (se *session) scan(sources []*source, where condition, visit func() bool) bool {
	if len(sources) == 0 {
		return where.eval() != yes || visit()
	}
	s, matched := sources[0], false
	try := func(r record) bool {
		if s.current = r; s.visible != nil && !s.visible(r) || s.on.eval() != yes {
			return true
		}
		matched = true
		return se.scan(sources[1:], where, visit)
	}
	if se.ctx.Err() != nil {
		panic(errCancelled)
	}
	if s.table == nil {
		if slices.ContainsFunc(s.rows(), func(r record) bool { return !try(r) }) {
			return false
		}
	} else {
		confine := s.on.confine
		if !s.outer {
			confine = bothOf(confine, where.confine)
		}
		if !s.seek(se.tx, confine, try) {
			return false
		}
	}
	s.current = nil
	return matched || !s.outer || se.scan(sources[1:], where, visit)
}
