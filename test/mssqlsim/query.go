package mssqlsim

import (
	"math"
	"slices"
	"strings"

	"github.com/sqlc-dev/teesql/ast"
)

// query is a compiled query. Its rows may carry sort keys after the fields.
type query struct {
	fields []field
	run    func() []record
}

// sortKey orders result rows by one of their slots.
type sortKey struct {
	slot       int
	order      ordering
	descending bool
}

func (c *compiler) query(node ast.QueryExpression) *query {
	switch n := node.(type) {
	case *ast.QueryParenthesisExpression:
		return c.query(n.QueryExpression)
	case *ast.BinaryQueryExpression:
		return c.union(n)
	}
	c.scope = &scope{parent: c.scope}
	defer func() { c.scope = c.scope.parent }()
	return c.selection(as[*ast.QuerySpecification](node))
}

func (c *compiler) selection(n *ast.QuerySpecification) *query {
	refuseIf(n.ForClause != nil || n.WindowClause != nil, "FOR and WINDOW clauses")
	c.from(n.FromClause)
	sources, where := c.scope.sources, c.where(n.WhereClause)
	g := c.groupBy(n.GroupByClause)
	fields, outputs := c.selectList(n.SelectElements)
	if n.HavingClause != nil {
		g.having = c.condition(n.HavingClause.SearchCondition)
	}
	keys := orderBy(n.OrderByClause, fields, func(e ast.ScalarExpression) (int, sqlType) {
		outputs = append(outputs, c.expr(e))
		return len(outputs) - 1, outputs[len(outputs)-1].typ
	})
	grouped := g.finish(c.scope)
	distinct := n.UniqueRowFilter == "Distinct"
	numbered := c.scope.numbering
	refuseIf(grouped && numbered != nil, "ROW_NUMBER with aggregates")
	if !grouped && numbered == nil && len(keys) > 0 && len(sources) > 0 && sources[0].readInOrder(outputs, keys) {
		keys = nil
	}
	skip, end := c.window(n.TopRowFilter, n.OffsetClause)
	return &query{fields: fields, run: func() (rows []record) {
		emit := func() bool {
			rows = append(rows, evalAll(outputs))
			return len(keys) > 0 || distinct || len(rows) < end
		}
		switch {
		case grouped:
			g.run(c.session, sources, where, emit)
		case numbered != nil:
			numbered.run(c.session, sources, where, emit)
		default:
			c.scan(sources, where, emit)
		}
		if distinct {
			rows = dropDuplicates(rows, fields)
		}
		sortRows(rows, keys)
		return rows[min(skip, len(rows)):min(end, len(rows))]
	}}
}

func evalAll(es []expr) record {
	r := make(record, len(es))
	for i, e := range es {
		r[i] = e.eval()
	}
	return r
}

func (c *compiler) selectList(elements []ast.SelectElement) (fields []field, outputs []expr) {
	read := len(c.reads)
	add := func(name string, e expr) {
		fields, outputs = append(fields, field{name, e.typ, len(fields)}), append(outputs, c.mask(e, c.reads[read:]))
		read = len(c.reads)
	}
	for _, element := range elements {
		switch n := element.(type) {
		case *ast.SelectStarExpression:
			before := len(fields)
			for _, s := range c.scope.sources {
				if n.Qualifier == nil || strings.EqualFold(lastPart(n.Qualifier), s.alias) {
					for _, f := range s.fields {
						add(f.name, c.read(c.scope, s, f))
					}
				}
			}
			if len(fields) == before {
				panic(newError(263, "Must specify table to select from."))
			}
		case *ast.SelectSetVariable:
			refuseIf(n.AssignmentKind != "" && n.AssignmentKind != "Equals", n.AssignmentKind)
			add(n.Variable.Name, c.expr(n.Expression).to(c.variable(n.Variable.Name).typ))
		default:
			item := as[*ast.SelectScalarExpression](element)
			name := ""
			if alias := item.ColumnName; alias != nil {
				name = alias.Value
			} else if ref, ok := item.Expression.(*ast.ColumnReferenceExpression); ok && ref.MultiPartIdentifier != nil {
				name = lastPart(ref.MultiPartIdentifier)
			}
			add(name, c.expr(item.Expression))
		}
	}
	if len(fields) == 0 {
		panic(newError(102, "Incorrect syntax near 'SELECT'."))
	}
	return fields, outputs
}

func lastPart(name *ast.MultiPartIdentifier) string {
	return name.Identifiers[len(name.Identifiers)-1].Value
}

// bareName is the name in an expression that is one unqualified identifier.
func bareName(node ast.ScalarExpression) string {
	if ref, ok := node.(*ast.ColumnReferenceExpression); ok && ref.Collation == nil && ref.MultiPartIdentifier != nil && len(ref.MultiPartIdentifier.Identifiers) == 1 {
		return lastPart(ref.MultiPartIdentifier)
	}
	return ""
}

// orderBy binds each sort key to a result field, by position or name, or else to the slot that extra adds.
func orderBy(clause *ast.OrderByClause, fields []field, extra func(ast.ScalarExpression) (int, sqlType)) (keys []sortKey) {
	if clause == nil {
		return nil
	}
	for _, element := range clause.OrderByElements {
		name := bareName(element.Expression)
		slot := slices.IndexFunc(fields, func(f field) bool { return name != "" && strings.EqualFold(f.name, name) })
		if position, ok := element.Expression.(*ast.IntegerLiteral); ok {
			if slot = int(literal(position).eval().(int64)) - 1; slot < 0 || slot >= len(fields) {
				panic(newError(108, "The ORDER BY position number %d is out of range of the number of items in the select list.", slot+1))
			}
		}
		var t sqlType
		if slot >= 0 {
			t = fields[slot].typ
		} else {
			slot, t = extra(element.Expression)
		}
		keys = append(keys, sortKey{slot, t.ordering(), element.SortOrder == "Descending"})
	}
	return keys
}

// readInOrder makes s follow an index that already has the wanted order, if there is one.
func (s *source) readInOrder(outputs []expr, keys []sortKey) bool {
	if s.table == nil {
		return false
	}
	var slots []int
	for _, k := range keys {
		if e := outputs[k.slot]; e.source != s || k.descending != keys[0].descending {
			return false
		}
		slots = append(slots, outputs[k.slot].slot)
	}
	for _, x := range s.table.indexes {
		if len(x.columns) >= len(slots) && slices.Equal(x.slots[:len(slots)], slots) {
			s.orderedBy, s.backward = x, keys[0].descending
			return true
		}
	}
	return false
}

func sortRows(rows []record, keys []sortKey) {
	if len(keys) == 0 {
		return
	}
	slices.SortStableFunc(rows, func(a, b record) int {
		for _, k := range keys {
			if c := k.order.compare(a[k.slot], b[k.slot]); c != 0 {
				return c * int(truthOf(!k.descending))
			}
		}
		return 0
	})
}

// window gives the range of result rows that TOP or OFFSET keeps.
func (c *compiler) window(top *ast.TopRowFilter, offset *ast.OffsetClause) (skip, end int) {
	count := func(node ast.ScalarExpression) int {
		n, ok := c.expr(node).to(tBigint).eval().(int64)
		if !ok || n < 0 {
			panic(newError(1014, "A TOP or FETCH clause contains an invalid value."))
		}
		return int(n)
	}
	end = math.MaxInt
	if top != nil {
		refuseIf(top.Percent || top.WithTies, "PERCENT and WITH TIES")
		end = count(top.Expression)
	}
	if offset != nil {
		if skip = count(offset.OffsetExpression); offset.FetchExpression != nil {
			end = skip + count(offset.FetchExpression)
		}
	}
	return skip, end
}

func rowKey(r record, fields []field) string {
	var key strings.Builder
	for _, f := range fields {
		key.WriteString(f.typ.ordering().hashKey(r[f.slot]))
		key.WriteByte(0)
	}
	return key.String()
}

func dropDuplicates(rows []record, fields []field) []record {
	seen := map[string]bool{}
	return slices.DeleteFunc(rows, func(r record) bool {
		key := rowKey(r, fields)
		duplicate := seen[key]
		seen[key] = true
		return duplicate
	})
}

func (c *compiler) union(n *ast.BinaryQueryExpression) *query {
	refuseIf(n.BinaryQueryExpressionType != "Union", n.BinaryQueryExpressionType)
	sides := []*query{c.query(n.FirstQueryExpression), c.query(n.SecondQueryExpression)}
	fields := slices.Clone(sides[0].fields)
	if len(fields) != len(sides[1].fields) {
		panic(newError(205, "All queries combined using a UNION operator must have an equal number of expressions in their target lists."))
	}
	for i := range fields {
		fields[i].typ = commonType(fields[i].typ, sides[1].fields[i].typ)
	}
	keys := orderBy(n.OrderByClause, fields, func(ast.ScalarExpression) (int, sqlType) {
		panic(newError(104, "ORDER BY items must appear in the select list if the statement contains a UNION operator."))
	})
	return &query{fields: fields, run: func() (rows []record) {
		for _, side := range sides {
			for _, r := range side.run() {
				out := make(record, len(fields))
				for i, f := range fields {
					out[i] = cast(r[i], side.fields[i].typ, f.typ)
				}
				rows = append(rows, out)
			}
		}
		if !n.All {
			rows = dropDuplicates(rows, fields)
		}
		sortRows(rows, keys)
		return rows
	}}
}
