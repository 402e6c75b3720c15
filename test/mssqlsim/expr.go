package mssqlsim

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
	"github.com/sqlc-dev/teesql/ast"
)

// expr is a compiled scalar expression. It reads the current rows of its sources.
type expr struct {
	typ  sqlType
	eval func() any

	source *source // set, with slot, for a bare column
	slot   int
	latest int // id of the last source that it reads; 0 for none
}

// compiler binds one statement's names.
type compiler struct {
	*session
	scope      *scope
	ctes       map[string]*ast.CommonTableExpression
	lastSource int
	reads      []expr // each column bound so far, which tells what an expression depends on
}

// scope is the tables of one query.
type scope struct {
	parent     *scope
	sources    []*source
	aggregates *[]*aggregate // nil where aggregates are not allowed
	numbering  *numbering
	bare       []expr // columns read outside aggregates
}

func (se *session) compiler() *compiler { return &compiler{session: se, scope: &scope{}} }

func constant(t sqlType, v any) expr { return expr{typ: t, eval: func() any { return v }} }

// to converts e as CAST does.
func (e expr) to(t sqlType) expr {
	if e.typ == t {
		return e
	}
	return expr{typ: t, latest: e.latest, eval: func() any { return cast(e.eval(), e.typ, t) }}
}

func (c *compiler) exprs(nodes []ast.ScalarExpression) []expr {
	out := make([]expr, len(nodes))
	for i, n := range nodes {
		out[i] = c.expr(n)
	}
	return out
}

func (c *compiler) expr(node ast.ScalarExpression) expr {
	start := len(c.reads)
	e := c.scalar(node)
	for _, read := range c.reads[start:] {
		e.latest = max(e.latest, read.source.id)
	}
	return e
}

func (c *compiler) scalar(node ast.ScalarExpression) expr {
	switch n := node.(type) {
	case *ast.ColumnReferenceExpression:
		refuseIf(n.MultiPartIdentifier == nil, n.ColumnType+" column")
		return collate(c.column(n.MultiPartIdentifier.Identifiers), n.Collation)
	case *ast.VariableReference:
		v := c.variable(n.Name)
		return expr{typ: v.typ, eval: func() any { return v.value }}
	case *ast.GlobalVariableExpression:
		return c.call(n.Name, nil)
	case *ast.ParameterlessCall:
		return c.call(n.ParameterlessCallType, nil)
	case *ast.FunctionCall:
		return collate(c.function(n), n.Collation)
	case *ast.LeftFunctionCall:
		return c.call("left", c.exprs(n.Parameters))
	case *ast.RightFunctionCall:
		return c.call("right", c.exprs(n.Parameters))
	case *ast.ParenthesisExpression:
		return c.expr(n.Expression)
	case *ast.UnaryExpression:
		return unary(n.UnaryExpressionType, c.expr(n.Expression))
	case *ast.BinaryExpression:
		a, b := c.expr(n.FirstExpression), c.expr(n.SecondExpression)
		return arithmetic(n.BinaryExpressionType, operand(n.FirstExpression, a, b), operand(n.SecondExpression, b, a))
	case *ast.CastCall:
		return collate(c.convert(n.DataType, n.Parameter, nil), n.Collation)
	case *ast.ConvertCall:
		return collate(c.convert(n.DataType, n.Parameter, n.Style), n.Collation)
	case *ast.TryCastCall:
		return collate(orNull(c.convert(n.DataType, n.Parameter, nil)), n.Collation)
	case *ast.TryConvertCall:
		return collate(orNull(c.convert(n.DataType, n.Parameter, n.Style)), n.Collation)
	case *ast.ScalarSubquery:
		return collate(c.scalarSubquery(n.QueryExpression), n.Collation)
	case *ast.CoalesceExpression:
		return coalesce(unify(c.exprs(n.Expressions)))
	case *ast.NullIfExpression:
		a := c.expr(n.FirstExpression)
		return choose([]condition{comparison("Equals", a, c.expr(n.SecondExpression))}, []expr{constant(sqlType{}, nil), a})
	case *ast.IIfCall:
		return choose([]condition{c.condition(n.Predicate)}, []expr{c.expr(n.ThenExpression), c.expr(n.ElseExpression)})
	case *ast.SearchedCaseExpression:
		var tests []condition
		var results []expr
		for _, w := range n.WhenClauses {
			tests, results = append(tests, c.condition(w.WhenExpression)), append(results, c.expr(w.ThenExpression))
		}
		return collate(choose(tests, append(results, c.optional(n.ElseExpression))), n.Collation)
	case *ast.SimpleCaseExpression:
		var tests []condition
		var results []expr
		for _, w := range n.WhenClauses {
			tests = append(tests, comparison("Equals", c.expr(n.InputExpression), c.expr(w.WhenExpression)))
			results = append(results, c.expr(w.ThenExpression))
		}
		return collate(choose(tests, append(results, c.optional(n.ElseExpression))), n.Collation)
	}
	return literal(node)
}

// operand gives an integer literal beside a decimal only the precision of its digits.
func operand(node ast.ScalarExpression, e, other expr) expr {
	if n, ok := node.(*ast.IntegerLiteral); ok && (other.typ.kind == kDecimal || other.typ.kind == kNumeric) {
		return numericLiteral(n.Value)
	}
	return e
}

// optional compiles an expression whose absence means NULL.
func (c *compiler) optional(node ast.ScalarExpression) expr {
	if node == nil {
		return constant(sqlType{}, nil)
	}
	return c.expr(node)
}

func literal(node ast.ScalarExpression) expr {
	switch n := node.(type) {
	case *ast.NullLiteral:
		return constant(sqlType{}, nil)
	case *ast.IntegerLiteral:
		if v, err := strconv.ParseInt(n.Value, 10, 32); err == nil {
			return constant(tInt, v)
		}
		return numericLiteral(n.Value)
	case *ast.NumericLiteral:
		return numericLiteral(n.Value)
	case *ast.RealLiteral:
		return constant(tFloat, cast(n.Value, tString, tFloat))
	case *ast.MoneyLiteral:
		return constant(tMoney, cast(strings.TrimPrefix(n.Value, "$"), tString, tMoney))
	case *ast.BinaryLiteral:
		b := parseHex(n.Value)
		return constant(sizedType(kVarbinary, len(b)), b)
	case *ast.StringLiteral:
		t := sizedType(kVarchar, len([]rune(n.Value)))
		if n.IsNational {
			t = sizedType(kNVarchar, len(encodeText(n.Value, tString))/2)
		}
		return constant(t, cast(n.Value, t, t))
	case *ast.IdentifierLiteral:
		return constant(tSysname, n.Value)
	}
	panic(unsupported(node))
}

func numericLiteral(text string) expr {
	whole, fraction, _ := strings.Cut(text, ".")
	t := sqlType{kind: kNumeric, scale: len(fraction)}
	if t.precision = max(len(strings.TrimLeft(whole, "0"))+t.scale, 1); t.precision > 38 {
		panic(newError(1007, "The number '%s' is out of the range for numeric representation (maximum precision 38).", text))
	}
	return constant(t, decimal.RequireFromString(text))
}

func collate(e expr, name *ast.Identifier) expr {
	if name == nil {
		return e
	}
	if e.typ.class() != cText {
		panic(newError(447, "Expression type %s is invalid for COLLATE clause.", e.typ.name()))
	}
	t := e.typ
	t.collation = checkCollation(name.Value)
	return e.to(t)
}

func (c *compiler) convert(to ast.DataTypeReference, value, style ast.ScalarExpression) expr {
	e, t := c.expr(value), resolveType(to, 30)
	if t.class() == cText {
		t.collation = e.typ.collation
	}
	if style == nil {
		return expr{typ: t, eval: e.to(t).eval}
	}
	s := c.expr(style).to(tInt)
	return expr{typ: t, eval: func() any { return convertStyled(e.eval(), e.typ, t, s.eval().(int64)) }}
}

// orNull turns a failed conversion into NULL.
func orNull(e expr) expr {
	return expr{typ: e.typ, eval: func() (v any) {
		err := catch(func() { v = e.eval() })
		if err != nil && !slices.Contains([]int{241, 242, 245, 8114, 8115, 8169}, err.number) {
			panic(err)
		}
		return v
	}}
}

func (se *session) variable(name string) *variable {
	v := se.variables[fold(name)]
	if v == nil {
		panic(newError(137, "Must declare the scalar variable \"%s\".", name))
	}
	return v
}

func (c *compiler) column(parts []*ast.Identifier) expr {
	name, qualifier := parts[len(parts)-1].Value, ""
	if len(parts) > 1 {
		qualifier = parts[len(parts)-2].Value
	}
	for sc := c.scope; sc != nil; sc = sc.parent {
		var found []expr
		for _, s := range sc.sources {
			i := slices.IndexFunc(s.fields, func(f field) bool { return strings.EqualFold(f.name, name) })
			if i >= 0 && (qualifier == "" || strings.EqualFold(qualifier, s.alias)) {
				found = append(found, c.read(sc, s, s.fields[i]))
			}
		}
		if len(found) > 1 {
			panic(newError(209, "Ambiguous column name '%s'.", name))
		}
		if len(found) == 1 {
			return found[0]
		}
	}
	panic(newError(207, "Invalid column name '%s'.", name))
}

func (c *compiler) read(sc *scope, s *source, f field) expr {
	e := expr{typ: f.typ, source: s, slot: f.slot, latest: s.id, eval: func() any {
		if s.current == nil {
			return nil
		}
		return s.current[f.slot]
	}}
	c.reads, sc.bare = append(c.reads, e), append(sc.bare, e)
	return e
}

// unify converts expressions to their common type.
func unify(es []expr) []expr {
	var t sqlType
	for _, e := range es {
		t = commonType(t, e.typ)
	}
	if t.kind == kChar || t.kind == kNChar {
		t.kind++ // the varying kind, so that shorter values are not padded
	}
	out := make([]expr, len(es))
	for i, e := range es {
		out[i] = e.to(t)
	}
	return out
}

func coalesce(es []expr) expr {
	return expr{typ: es[0].typ, eval: func() any {
		for _, e := range es {
			if v := e.eval(); v != nil {
				return v
			}
		}
		return nil
	}}
}

// choose is CASE. The last of results is the ELSE.
func choose(tests []condition, results []expr) expr {
	results = unify(results)
	return expr{typ: results[0].typ, eval: func() any {
		for i, t := range tests {
			if t.eval() == yes {
				return results[i].eval()
			}
		}
		return results[len(tests)].eval()
	}}
}

// subquery compiles a nested query. One that reads no outer column runs once.
func (c *compiler) subquery(node ast.QueryExpression) *query {
	start, outer := len(c.reads), c.lastSource
	q := c.query(node)
	correlated := slices.DeleteFunc(c.reads[start:], func(e expr) bool { return e.source.id > outer })
	if c.reads = c.reads[:start+len(correlated)]; len(correlated) > 0 {
		return q
	}
	var rows []record
	done := false
	return &query{fields: q.fields, run: func() []record {
		if !done {
			rows, done = q.run(), true
		}
		return rows
	}}
}

func (c *compiler) oneColumn(node ast.QueryExpression) *query {
	q := c.subquery(node)
	if len(q.fields) != 1 {
		panic(newError(116, "Only one expression can be specified in the select list when the subquery is not introduced with EXISTS."))
	}
	return q
}

func (c *compiler) scalarSubquery(node ast.QueryExpression) expr {
	q := c.oneColumn(node)
	return expr{typ: q.fields[0].typ, eval: func() any {
		switch rows := q.run(); len(rows) {
		case 0:
			return nil
		case 1:
			return rows[0][0]
		}
		panic(newError(512, "Subquery returned more than 1 value. This is not permitted when the subquery is used as an expression."))
	}}
}
