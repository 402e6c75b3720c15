package mssqlsim

import "github.com/sqlc-dev/teesql/ast"

// numbering is a query's one ROW_NUMBER() OVER (ORDER BY ...).
type numbering struct {
	by      []expr
	keys    []sortKey
	current int64
}

func (c *compiler) rowNumber(over *ast.OverClause) expr {
	sc, n := c.scope, &numbering{}
	refuseIf(sc.aggregates == nil || sc.numbering != nil || len(over.Partitions) > 0 || over.OrderByClause == nil, "this use of ROW_NUMBER")
	n.keys = orderBy(over.OrderByClause, nil, func(e ast.ScalarExpression) (int, sqlType) {
		n.by = append(n.by, c.expr(e))
		return len(n.by) - 1, n.by[len(n.by)-1].typ
	})
	sc.numbering = n
	return expr{typ: tBigint, eval: func() any { return n.current }}
}

// run calls emit for each joined row, in the numbering's order.
func (n *numbering) run(se *session, sources []*source, where condition, emit func() bool) {
	var rows []record // the sort keys, then each source's row
	se.scan(sources, where, func() bool {
		r := evalAll(n.by)
		for _, s := range sources {
			r = append(r, s.current)
		}
		rows = append(rows, r)
		return true
	})
	sortRows(rows, n.keys)
	for i, r := range rows {
		for j, s := range sources {
			s.current = r[len(n.by)+j].(record)
		}
		if n.current = int64(i + 1); !emit() {
			return
		}
	}
}
