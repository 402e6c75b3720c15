package pg

import (
	"slices"

	pgq "github.com/pganalyze/pg_query_go/v6"

	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/lower"
)

// subLink binds a subquery in an expression.
func (b *binder) subLink(n *pgq.SubLink, sc *scope) (string, *expr.Expr) {
	s := n.Subselect.GetSelectStmt()
	switch n.SubLinkType {
	case pgq.SubLinkType_EXISTS_SUBLINK:
		return "exists", b.exists(b.ungrouped(s, sc, ""))
	case pgq.SubLinkType_EXPR_SUBLINK:
		q := b.ungrouped(s, sc, "")
		o, f := sole(q), agg.Only
		if len(q.From) == 0 {
			return o.Name, expr.When(expr.And(q.Where...), o.Expr)
		}
		if s.LimitCount != nil {
			f = agg.First
		}
		return o.Name, lower.Subquery(&q.Rows, agg.OfRows(f, o.Expr), b.place())
	case pgq.SubLinkType_ARRAY_SUBLINK:
		q := b.subquery(s, sc, "")
		list := lower.Subquery(&q.Rows, agg.OfRows(agg.List, expr.Element(sole(q).Expr)), b.place())
		return "array", expr.Coalesce(list, expr.Cast(expr.Literal("{}"), list.Type))
	}
	op, all := builtinName(n.OperName), n.SubLinkType == pgq.SubLinkType_ALL_SUBLINK
	if all && op != "<>" || !all && op != "" && op != "=" {
		unsupported("ANY or ALL of a subquery, other than = ANY and <> ALL,", "compare with its min() or max(), or use EXISTS")
	}
	return "", negatedIf(all, b.in(b.expr(n.Testexpr, sc), b.subquery(s, sc, "")))
}

func sole(q *lower.Query) lower.Output {
	if len(q.Select) != 1 {
		fault.Type("select one value, or gather several with json_build_object", "this subquery must select one column, not %d", len(q.Select))
	}
	return q.Select[0]
}

// exists tells whether q has a row that meets some more conditions.
func (b *binder) exists(q *lower.Query, more ...*expr.Expr) *expr.Expr {
	return lower.Subquery(&lower.Rows{From: q.From, Where: slices.Concat(q.Where, more)}, agg.Any(), b.place())
}

// in is true if a row equals e; failing that, it is NULL if a NULL leaves room for doubt.
func (b *binder) in(e *expr.Expr, q *lower.Query) *expr.Expr {
	item := sole(q).Expr
	found := b.exists(q, expr.Compare("=", item, e))
	doubt := expr.Or(expr.And(expr.IsNull(e), b.exists(q)), b.exists(q, expr.IsNull(item)))
	return expr.Uncertain(found, doubt)
}
