package pg

import (
	"cmp"
	"math/big"
	"strings"

	pgq "github.com/pganalyze/pg_query_go/v6"

	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/lower"
)

// maxParts bounds the total size of a view's expressions and of their parts, and so the time to bind them.
const maxParts = 2_000_000

func (b *binder) expr(n *pgq.Node, sc *scope) *expr.Expr { return b.namedExpr(n, sc).Expr }

func (b *binder) exprs(nodes []*pgq.Node, sc *scope) []*expr.Expr {
	list := make([]*expr.Expr, len(nodes))
	for i, n := range nodes {
		list[i] = b.expr(n, sc)
	}
	return list
}

// namedExpr binds an expression, and gives it the column name that PostgreSQL would, if any.
func (b *binder) namedExpr(n *pgq.Node, sc *scope) lower.Output {
	at := b.at
	b.moveTo(n)
	name, e := b.bind(n, sc)
	if b.parts += e.Size; b.parts > maxParts {
		fault.TooComplex("the view has too many expressions once its subqueries are written out")
	}
	b.at = at // not deferred: a problem is placed where it was raised
	return lower.Output{Name: name, Expr: e}
}

func (b *binder) bind(node *pgq.Node, sc *scope) (string, *expr.Expr) {
	switch n := node.Node.(type) {
	case *pgq.Node_ColumnRef:
		c := b.column(n.ColumnRef, sc)
		return c.Name, c.Expr
	case *pgq.Node_AConst:
		return "", constant(n.AConst)
	case *pgq.Node_TypeCast:
		return b.cast(n.TypeCast, sc)
	case *pgq.Node_AExpr:
		if n.AExpr.Kind == pgq.A_Expr_Kind_AEXPR_NULLIF {
			return "nullif", expr.NullIf(b.expr(n.AExpr.Lexpr, sc), b.expr(n.AExpr.Rexpr, sc))
		}
		return "", b.operator(n.AExpr, sc)
	case *pgq.Node_BoolExpr:
		return "", b.connective(n.BoolExpr, sc)
	case *pgq.Node_NullTest:
		return "", b.nullTest(n.NullTest, sc)
	case *pgq.Node_BooleanTest:
		return "", booleanTest(n.BooleanTest.Booltesttype, expr.Predicate(b.expr(n.BooleanTest.Arg, sc)))
	case *pgq.Node_CaseExpr:
		return b.caseExpr(n.CaseExpr, sc)
	case *pgq.Node_CoalesceExpr:
		return "coalesce", expr.Coalesce(b.exprs(n.CoalesceExpr.Args, sc)...)
	case *pgq.Node_MinMaxExpr:
		if n.MinMaxExpr.Op == pgq.MinMaxOp_IS_GREATEST {
			return "greatest", expr.Extreme(true, b.exprs(n.MinMaxExpr.Args, sc))
		}
		return "least", expr.Extreme(false, b.exprs(n.MinMaxExpr.Args, sc))
	case *pgq.Node_FuncCall:
		return builtinName(n.FuncCall.Funcname), b.call(n.FuncCall, sc)
	case *pgq.Node_SubLink:
		return b.subLink(n.SubLink, sc)
	case *pgq.Node_AArrayExpr:
		return "array", expr.NewArray(b.exprs(n.AArrayExpr.Elements, sc))
	case *pgq.Node_AIndirection:
		return b.subscripts(n.AIndirection, sc)
	case *pgq.Node_CollateClause:
		if name := builtinName(n.CollateClause.Collname); name != "pg_c_utf8" && name != "C" && name != "POSIX" {
			unsupported("the collation "+name, "remove it: text is ordered by code point")
		}
		o := b.namedExpr(n.CollateClause.Arg, sc)
		return o.Name, o.Expr
	case *pgq.Node_SqlvalueFunction:
		token := b.tokens[b.tokenAt(b.at)]
		expr.RefuseChangeable(strings.ToUpper(b.source[token.Start:token.End]))
	case *pgq.Node_RowExpr:
		unsupported("a row constructor, other than with =, <> or a list after IN,", "compare or group by the columns one by one, or use json_build_object")
	case *pgq.Node_GroupingSet, *pgq.Node_GroupingFunc:
		unsupported("ROLLUP, CUBE or GROUPING SETS", "make a view for each grouping")
	case *pgq.Node_NamedArgExpr:
		unsupported("a named argument", "give the arguments in order; for an interval, write n * interval '1 day'")
	case *pgq.Node_ParamRef:
		unsupported("a parameter", "write the value")
	}
	unsupported("this kind of expression", "docs/sql.md lists what is")
	return "", nil
}

func constant(c *pgq.A_Const) *expr.Expr {
	switch v := c.Val.(type) {
	case *pgq.A_Const_Ival:
		return expr.Of(row.NewInt(row.Int32, int64(v.Ival.Ival)))
	case *pgq.A_Const_Fval:
		return number(strings.ReplaceAll(v.Fval.Fval, "_", ""))
	case *pgq.A_Const_Boolval:
		return expr.Bool(v.Boolval.Boolval)
	case *pgq.A_Const_Sval:
		return expr.Literal(v.Sval.Sval)
	case *pgq.A_Const_Bsval:
		unsupported("a bit string", "use an integer or bytea")
	}
	return expr.Null()
}

// number gives a numeral the first of integer, bigint and numeric that holds it.
func number(numeral string) *expr.Expr {
	base := 10
	if strings.ContainsAny(numeral, "xXoObB") {
		base = 0
	}
	n, whole := new(big.Int).SetString(numeral, base)
	switch {
	case !whole:
		return expr.Cast(expr.Literal(numeral), row.Of(row.Decimal))
	case !n.IsInt64():
		return expr.Of(row.NewBigDecimal(n, 0))
	case row.Int32.Fits(n.Int64()):
		return expr.Of(row.NewInt(row.Int32, n.Int64()))
	}
	return expr.Of(row.NewInt(row.Int64, n.Int64()))
}

func negatedIf(negate bool, e *expr.Expr) *expr.Expr {
	if negate {
		return expr.Not(e)
	}
	return e
}

func (b *binder) operator(n *pgq.A_Expr, sc *scope) *expr.Expr {
	op := builtinName(n.Name)
	if n.Lexpr == nil {
		return expr.Call(op, b.expr(n.Rexpr, sc))
	}
	if left := n.Lexpr.GetRowExpr(); left != nil && (op == "=" || op == "<>") {
		switch n.Kind {
		case pgq.A_Expr_Kind_AEXPR_OP:
			return negatedIf(op == "<>", b.rowIn(left, []*pgq.Node{n.Rexpr}, sc))
		case pgq.A_Expr_Kind_AEXPR_IN:
			return negatedIf(op == "<>", b.rowIn(left, n.Rexpr.GetList().Items, sc))
		}
	}
	left := b.expr(n.Lexpr, sc)
	switch n.Kind {
	case pgq.A_Expr_Kind_AEXPR_OP, pgq.A_Expr_Kind_AEXPR_LIKE, pgq.A_Expr_Kind_AEXPR_ILIKE:
		return expr.Call(op, left, b.expr(n.Rexpr, sc))
	case pgq.A_Expr_Kind_AEXPR_OP_ANY, pgq.A_Expr_Kind_AEXPR_OP_ALL:
		return expr.Quantified(op, n.Kind == pgq.A_Expr_Kind_AEXPR_OP_ALL, left, b.expr(n.Rexpr, sc))
	case pgq.A_Expr_Kind_AEXPR_DISTINCT, pgq.A_Expr_Kind_AEXPR_NOT_DISTINCT:
		return negatedIf(n.Kind == pgq.A_Expr_Kind_AEXPR_NOT_DISTINCT, expr.IsDistinct(left, b.expr(n.Rexpr, sc)))
	case pgq.A_Expr_Kind_AEXPR_IN:
		return negatedIf(op == "<>", expr.In(left, b.exprs(n.Rexpr.GetList().Items, sc)))
	case pgq.A_Expr_Kind_AEXPR_SIMILAR:
		unsupported("SIMILAR TO", "use LIKE or ~")
	}
	bounds := b.exprs(n.Rexpr.GetList().Items, sc)
	between := func(low, high *expr.Expr) *expr.Expr {
		return expr.And(expr.Compare(">=", left, low), expr.Compare("<=", left, high))
	}
	e := between(bounds[0], bounds[1])
	if strings.HasSuffix(op, "SYMMETRIC") {
		e = expr.Or(e, between(bounds[1], bounds[0]))
	}
	return negatedIf(strings.HasPrefix(op, "NOT"), e)
}

// rowIn tells whether a row such as (a, b) equals one of some others.
func (b *binder) rowIn(left *pgq.RowExpr, others []*pgq.Node, sc *scope) *expr.Expr {
	values := b.exprs(left.Args, sc)
	var choices []*expr.Expr
	for _, n := range others {
		if b.moveTo(n); len(values) == 0 || len(n.GetRowExpr().GetArgs()) != len(values) {
			fault.Type("write both sides as in (a, b) = (1, 2)", "a row of %d values can be compared only with another such row", len(values))
		}
		equalities := b.exprs(n.GetRowExpr().Args, sc)
		for i, e := range equalities {
			equalities[i] = expr.Compare("=", values[i], e)
		}
		choices = append(choices, expr.And(equalities...))
	}
	return expr.Or(choices...)
}

func (b *binder) connective(n *pgq.BoolExpr, sc *scope) *expr.Expr {
	switch args := b.exprs(n.Args, sc); n.Boolop {
	case pgq.BoolExprType_AND_EXPR:
		return expr.And(args...)
	case pgq.BoolExprType_OR_EXPR:
		return expr.Or(args...)
	default:
		return expr.Not(args[0])
	}
}

// nullTest of a whole row is true when it holds for every column.
func (b *binder) nullTest(n *pgq.NullTest, sc *scope) *expr.Expr {
	negate, e := n.Nulltesttype == pgq.NullTestType_IS_NOT_NULL, b.expr(n.Arg, sc)
	if e.Type.Kind != row.Object || e.Type.Flavor != "" {
		return negatedIf(negate, expr.IsNull(e))
	}
	return expr.AllNull(e, negate)
}

func booleanTest(test pgq.BoolTestType, e *expr.Expr) *expr.Expr {
	switch test {
	case pgq.BoolTestType_IS_TRUE, pgq.BoolTestType_IS_NOT_TRUE:
		return negatedIf(test == pgq.BoolTestType_IS_TRUE, expr.IsDistinct(e, expr.Bool(true)))
	case pgq.BoolTestType_IS_FALSE, pgq.BoolTestType_IS_NOT_FALSE:
		return negatedIf(test == pgq.BoolTestType_IS_FALSE, expr.IsDistinct(e, expr.Bool(false)))
	default:
		return negatedIf(test == pgq.BoolTestType_IS_NOT_UNKNOWN, expr.IsNull(e))
	}
}

func (b *binder) caseExpr(n *pgq.CaseExpr, sc *scope) (string, *expr.Expr) {
	var subject *expr.Expr
	if n.Arg != nil {
		subject = expr.Typed(b.expr(n.Arg, sc))
	}
	var conditions, results []*expr.Expr
	for _, arm := range n.Args {
		test := b.expr(arm.GetCaseWhen().Expr, sc)
		if subject != nil {
			test = expr.Compare("=", subject, test)
		}
		conditions, results = append(conditions, test), append(results, b.expr(arm.GetCaseWhen().Result, sc))
	}
	otherwise := lower.Output{Expr: expr.Null()}
	if n.Defresult != nil {
		otherwise = b.namedExpr(n.Defresult, sc)
	}
	return cmp.Or(strongName(n.Defresult, otherwise.Name), "case"), expr.Case(conditions, append(results, otherwise.Expr))
}

// strongName drops a name that came only from a type or the word CASE, which an enclosing cast or CASE overrides.
func strongName(n *pgq.Node, name string) string {
	if n.GetTypeCast() != nil && name == builtinName(n.GetTypeCast().TypeName.Names) || n.GetCaseExpr() != nil && name == "case" {
		return ""
	}
	return name
}

func (b *binder) subscripts(n *pgq.A_Indirection, sc *scope) (string, *expr.Expr) {
	o := b.namedExpr(n.Arg, sc)
	for i, step := range n.Indirection {
		index := step.GetAIndices()
		if index == nil || index.IsSlice || i > 0 && o.Expr.Type.Flavor != row.JSONB {
			unsupported("a field, slice or second subscript", "use one subscript, or -> for JSON")
		}
		o.Expr = expr.Subscript(o.Expr, b.expr(index.Uidx, sc))
	}
	return o.Name, o.Expr
}

func (b *binder) call(n *pgq.FuncCall, sc *scope) *expr.Expr {
	name := builtinName(n.Funcname)
	switch {
	case n.Over != nil:
		unsupported("a window function", "use GROUP BY or a correlated subquery")
	case n.AggWithinGroup || n.FuncVariadic:
		unsupported("WITHIN GROUP or VARIADIC", "docs/sql.md lists the functions")
	case n.AggStar != (name == "count" && len(n.Args) == 0):
		fault.Type("use count(*), or name the argument", "only count takes *, and it needs * or an argument")
	case !agg.Is(name):
		e := expr.Call(name, b.exprs(n.Args, sc)...)
		if n.AggDistinct || n.AggFilter != nil || len(n.AggOrder) > 0 {
			fault.Type("remove DISTINCT, ORDER BY and FILTER", "%s is not an aggregate", name)
		}
		return e
	case sc.aggregate == nil:
		fault.Type("use it in the select list or HAVING, and not inside another aggregate", "the aggregate %s is not allowed here", name)
	}
	inner := &scope{item: sc.item, outer: sc.outer}
	use := agg.Use{Name: name, Args: b.exprs(n.Args, inner), Distinct: n.AggDistinct, Leaf: sc.aggregate}
	use.Filter = expr.And(b.conditions(n.AggFilter, inner)...)
	use.Order = b.order(n.AggOrder, func(term *pgq.Node) *expr.Expr { return b.expr(term, inner) })
	b.at = n.Location
	return use.Build()
}
