package mssqlsim

import (
	"regexp"
	"strings"

	"github.com/sqlc-dev/teesql/ast"
)

// truth is SQL's three-valued logic: AND is min, OR is max and NOT is negation.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth { return truth(2*bit(b) - 1) }

// condition is a compiled search condition.
type condition struct {
	eval    func() truth
	confine boxer
}

var always = condition{func() truth { return yes }, unconfined}

func (a condition) and(b condition) condition {
	return condition{confine: bothOf(a.confine, b.confine), eval: func() truth {
		if t := a.eval(); t != no {
			return min(t, b.eval())
		}
		return no
	}}
}

func (a condition) negated(negate bool) condition {
	if !negate {
		return a
	}
	return condition{func() truth { return -a.eval() }, unconfined}
}

func disjunction(parts ...condition) condition {
	boxers := make([]boxer, len(parts))
	for i, p := range parts {
		boxers[i] = p.confine
	}
	return condition{confine: anyOf(boxers...), eval: func() truth {
		t := no
		for i := 0; i < len(parts) && t != yes; i++ {
			t = max(t, parts[i].eval())
		}
		return t
	}}
}

func (c *compiler) where(clause *ast.WhereClause) condition {
	if clause == nil {
		return always
	}
	return c.condition(clause.SearchCondition)
}

func (c *compiler) condition(node ast.BooleanExpression) condition {
	switch n := node.(type) {
	case *ast.BooleanParenthesisExpression:
		return c.condition(n.Expression)
	case *ast.BooleanNotExpression:
		return c.condition(n.Expression).negated(true)
	case *ast.BooleanBinaryExpression:
		a, b := c.condition(n.FirstExpression), c.condition(n.SecondExpression)
		if n.BinaryExpressionType == "And" {
			return a.and(b)
		}
		return disjunction(a, b)
	case *ast.BooleanComparisonExpression:
		return comparison(n.ComparisonType, c.expr(n.FirstExpression), c.expr(n.SecondExpression))
	case *ast.BooleanTernaryExpression:
		e := c.expr(n.FirstExpression)
		low, high := comparison("GreaterThanOrEqualTo", e, c.expr(n.SecondExpression)), comparison("LessThanOrEqualTo", e, c.expr(n.ThirdExpression))
		return low.and(high).negated(n.TernaryExpressionType == "NotBetween")
	case *ast.BooleanIsNullExpression:
		e := c.expr(n.Expression)
		return condition{func() truth { return truthOf((e.eval() == nil) != n.IsNot) }, unconfined}
	case *ast.BooleanInExpression:
		return c.in(n).negated(n.NotDefined)
	case *ast.BooleanLikeExpression:
		refuseIf(n.EscapeExpression != nil, "ESCAPE")
		return like(c.expr(n.FirstExpression), c.expr(n.SecondExpression)).negated(n.NotDefined)
	case *ast.ExistsPredicate:
		q := c.subquery(n.Subquery)
		return condition{func() truth { return truthOf(len(q.run()) > 0) }, unconfined}
	case *ast.BooleanScalarPlaceholder:
		panic(newError(4145, "An expression of non-boolean type specified in a context where a condition is expected."))
	}
	panic(unsupported(node))
}

// outcomes are the results of comparing that satisfy an operator.
type outcomes struct{ less, equal, greater bool }

var operators = map[string]outcomes{
	"Equals": {equal: true}, "LessThan": {less: true}, "GreaterThan": {greater: true},
	"LessThanOrEqualTo": {less: true, equal: true}, "GreaterThanOrEqualTo": {greater: true, equal: true},
	"NotEqualToBrackets": {less: true, greater: true}, "NotEqualToExclamation": {less: true, greater: true},
}

// comparable converts e for comparison under type t, keeping all its digits.
func (e expr) comparable(t sqlType) expr {
	if e.typ.class() == t.class() {
		return e
	}
	return expr{typ: t, latest: e.latest, eval: func() any {
		if t.class() == cTime || t.kind == kReal {
			return cast(e.eval(), e.typ, t)
		}
		return reclass(e.eval(), e.typ, t)
	}}
}

func comparison(op string, a, b expr) condition {
	accepts, ok := operators[op]
	refuseIf(!ok, op)
	t := commonType(a.typ, b.typ)
	if t.legacyLOB() || t.kind == kXML {
		panic(newError(402, "The data types %s and %s are incompatible in a comparison.", a.typ.name(), b.typ.name()))
	}
	order := t.ordering()
	a, b = a.comparable(t), b.comparable(t)
	mirrored := outcomes{accepts.greater, accepts.equal, accepts.less}
	return condition{
		confine: bothOf(comparisonBoxer(a, b, order, accepts), comparisonBoxer(b, a, order, mirrored)),
		eval: func() truth {
			x, y := a.eval(), b.eval()
			if x == nil || y == nil {
				return unknown
			}
			c := order.compare(x, y)
			return truthOf(c < 0 && accepts.less || c == 0 && accepts.equal || c > 0 && accepts.greater)
		},
	}
}

func (c *compiler) in(n *ast.BooleanInExpression) condition {
	e := c.expr(n.Expression)
	if n.Subquery == nil {
		var parts []condition
		for _, v := range c.exprs(n.Values) {
			parts = append(parts, comparison("Equals", e, v))
		}
		return disjunction(parts...)
	}
	q := c.oneColumn(n.Subquery)
	var candidate any
	equal := comparison("Equals", e, expr{typ: q.fields[0].typ, eval: func() any { return candidate }})
	return condition{confine: unconfined, eval: func() truth {
		t := no
		for _, r := range q.run() {
			candidate = r[0]
			if t = max(t, equal.eval()); t == yes {
				break
			}
		}
		return t
	}}
}

var likeToRegexp = strings.NewReplacer("%", ".*", "_", ".")

// likeParts splits a pattern into character classes and the text between them.
var likeParts = regexp.MustCompile(`\[[^\]]+\]|\[|[^\[]+`)

func like(value, pattern expr) condition {
	flags := "(?is)"
	if value.typ.ordering().caseSensitive {
		flags = "(?s)"
	}
	value, pattern = value.to(tMaxText), pattern.to(tMaxText)
	compiled := map[string]*regexp.Regexp{}
	return condition{confine: unconfined, eval: func() truth {
		s, sOK := value.eval().(string)
		p, pOK := pattern.eval().(string)
		if !sOK || !pOK {
			return unknown
		}
		if compiled[p] == nil {
			compiled[p] = regexp.MustCompile(flags + "^" + likeParts.ReplaceAllStringFunc(p, func(part string) string {
				if len(part) > 1 && part[0] == '[' {
					return strings.ReplaceAll(part, `\`, `\\`)
				}
				return likeToRegexp.Replace(regexp.QuoteMeta(part))
			}) + " *$")
		}
		return truthOf(compiled[p].MatchString(s))
	}}
}
