package fn

import (
	"math"
	"slices"
	"unicode/utf8"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

// arithmetic is one operator for each kind of number.
type arithmetic struct {
	ints    func(a, b int64) int64
	doubles func(a, b float64) float64
	// decimals gives the result at its type's scale or one that is less.
	decimals func(a, b row.Value, scale int) row.Value
	// digits gives the precision and scale of a DECIMAL result.
	digits func(a, b row.Type) (precision, scale int)
}

func wholeDigits(t row.Type) int { return t.Precision - t.Scale }

func sumDigits(a, b row.Type) (precision, scale int) {
	scale = max(a.Scale, b.Scale)
	return max(wholeDigits(a), wholeDigits(b)) + scale + 1, scale
}

func exactly(f func(a, b row.Value) row.Value) func(a, b row.Value, _ int) row.Value {
	return func(a, b row.Value, _ int) row.Value { return f(a, b) }
}

var arithmetics = map[string]arithmetic{
	"+": {func(a, b int64) int64 { return a + b }, func(a, b float64) float64 { return a + b }, exactly(num.Add), sumDigits},
	"-": {func(a, b int64) int64 { return a - b }, func(a, b float64) float64 { return a - b }, exactly(num.Sub), sumDigits},
	"*": {
		func(a, b int64) int64 { return a * b }, func(a, b float64) float64 { return a * b }, exactly(num.Mul),
		func(a, b row.Type) (int, int) { return a.Precision + b.Precision + 1, a.Scale + b.Scale },
	},
	"/": {
		func(a, b int64) int64 { return a / b }, func(a, b float64) float64 { return a / b },
		func(a, b row.Value, scale int) row.Value { return num.Quotient(a, b, scale, num.HalfUp) },
		func(a, b row.Type) (int, int) {
			scale := max(6, a.Scale+b.Precision+1)
			return wholeDigits(a) + b.Scale + scale, scale
		},
	},
	"%": {
		func(a, b int64) int64 { return a % b }, math.Mod, exactly(num.Mod),
		func(a, b row.Type) (int, int) {
			scale := max(a.Scale, b.Scale)
			return min(wholeDigits(a), wholeDigits(b)) + scale, scale
		},
	},
}

func noOperator(op string, a, b *expr.Expr) {
	fix := "cast one side to the other's type, as in CAST(x AS STRING)"
	if a.Type.Kind == row.Null || b.Type.Kind == row.Null {
		fix = "use IS NULL or IS NOT NULL, or give the NULL a type with CAST"
	}
	fault.Type(fix, "there is no operator %s %s %s", TypeName(a.Type), op, TypeName(b.Type))
}

// Arithmetic returns a op b, where op is one of + - * / % ||.
func Arithmetic(op string, a, b *expr.Expr) *expr.Expr {
	switch {
	case op == "||":
		return Call("CONCAT", Caught(a), Caught(b))
	case op == "+" && a.Type.Kind == row.Text && b.Type.Kind == row.Text:
		return Call("CONCAT", expr.Coalesce(a, Text("null")), expr.Coalesce(b, Text("null"))) // it is Java's +
	case !isNumber(a.Type.Kind) || !isNumber(b.Type.Kind):
		noOperator(op, a, b)
	}
	return required(calculate(op, a, b))
}

func calculate(op string, a, b *expr.Expr) *expr.Expr {
	f := arithmetics[op]
	switch t, _ := common(a.Type, b.Type); t.Kind {
	case row.Float64:
		return expr.Lenient(op, t, func(v row.Row) row.Value { return double(f.doubles(v[0].Float(), v[1].Float())) }, as(a, t), as(b, t))
	case row.Decimal:
		a, b = as(a, asDecimal(a.Type)), as(b, asDecimal(b.Type))
		t = Decimal(f.digits(a.Type, b.Type))
		return expr.Lenient(op, t, func(v row.Row) row.Value { return num.Fit(f.decimals(v[0], v[1], t.Scale), t.Precision, t.Scale) }, a, b)
	default:
		divides := op == "/" || op == "%"
		return expr.Lenient(op, t, func(v row.Row) row.Value {
			if divides && v[1].Int() == 0 {
				return row.Value{}
			}
			return integer(t.Kind, f.ints(v[0].Int(), v[1].Int()))
		}, a, b)
	}
}

// Sign returns +e or -e.
func Sign(op string, e *expr.Expr) *expr.Expr {
	if !isNumber(e.Type.Kind) {
		fault.Type("cast it to a number", "there is no operator %s %s", op, TypeName(e.Type))
	}
	if op == "+" {
		return required(e)
	}
	return required(expr.Map("NEGATE", e.Type, e, negate))
}

func negate(v row.Value) row.Value {
	switch v.Kind() {
	case row.Decimal:
		return num.Neg(v)
	case row.Float64:
		return double(-v.Float())
	}
	return integer(v.Kind(), -v.Int())
}

// comparableForm returns a form of e that package expr can test for equality.
func comparableForm(e *expr.Expr) *expr.Expr {
	if e.Type.Kind < row.Array {
		return e
	}
	return expr.Map("CONTENTS", Bytes, e, func(v row.Value) row.Value { return row.NewString(row.Bytes, contents(v)) })
}

func comparands(op string, a, b *expr.Expr) (*expr.Expr, *expr.Expr) {
	switch {
	case isTemporal(a.Type.Kind) && b.Type.Kind == row.Text:
		b = as(toward(a.Type, b), a.Type)
	case isTemporal(b.Type.Kind) && a.Type.Kind == row.Text:
		a = as(toward(b.Type, a), b.Type)
	}
	t, ok := common(a.Type, b.Type)
	if unordered := t.Kind == row.Bool || t.Kind >= row.Array; !ok || a.Type.Kind == row.Null || b.Type.Kind == row.Null || unordered && op != "=" && op != "<>" {
		noOperator(op, a, b)
	}
	return comparableForm(as(a, t)), comparableForm(as(b, t))
}

// Compare returns a op b, where op is one of = <> < <= > >=. It is false if either side is NULL.
func Compare(op string, a, b *expr.Expr) *expr.Expr {
	a, b = comparands(op, a, b)
	return expr.Coalesce(expr.Compare(op, a, b), expr.Bool(false))
}

// IsDistinct returns a IS DISTINCT FROM b.
func IsDistinct(a, b *expr.Expr) *expr.Expr {
	if a.Type.Kind == row.Null || b.Type.Kind == row.Null {
		return expr.Not(expr.And(expr.IsNull(a), expr.IsNull(b)))
	}
	return expr.IsDistinct(comparands("=", a, b))
}

// In returns e IN (list), which is false if e is NULL.
func In(e *expr.Expr, list []*expr.Expr) *expr.Expr {
	if e.Type.Kind == row.Null {
		return expr.Bool(false)
	}
	all := unifyLiterals("IN", slices.Concat([]*expr.Expr{e}, list))
	for i := range all {
		all[i] = comparableForm(all[i])
	}
	return expr.Coalesce(expr.In(all[0], all[1:]), expr.Bool(false))
}

// Like returns e LIKE pattern. Without an escape, every character but % and _ stands for itself.
func Like(e, pattern *expr.Expr, escape string) *expr.Expr {
	if e.Type.Kind != row.Text || pattern.Type.Kind != row.Text {
		noOperator("LIKE", e, pattern)
	}
	if utf8.RuneCountInString(escape) > 1 {
		fault.Type("give one character, as in ESCAPE '!'", "an ESCAPE must be one character")
	}
	return required(shared("LIKE", "~~", e, expr.Call("like_escape", pattern, Text(escape))))
}

// Condition returns e, which must be a BOOLEAN and throws if it is NULL. where names the place that it has.
func Condition(where string, e *expr.Expr) *expr.Expr {
	if e.Type.Kind != row.Bool && e.Type.Kind != row.Null {
		fault.Type("compare it with something", "%s needs a BOOLEAN, not %s", where, TypeName(e.Type))
	}
	return required(as(e, Boolean))
}

// Case returns the result for the first true condition. The last result is that of ELSE.
func Case(conditions, results []*expr.Expr) *expr.Expr {
	return expr.Case(conditions, unify("CASE", results))
}

// Array returns ARRAY[items].
func Array(items []*expr.Expr) *expr.Expr {
	items = unifyLiterals("ARRAY", items)
	return expr.Pack(row.ArrayOf(items[0].Type), items)
}

// Struct returns STRUCT(name := value, ...).
func Struct(names []string, values []*expr.Expr) *expr.Expr {
	for i, v := range values {
		if v.Type.Kind == row.Null {
			fault.Type("cast it, as in CAST(NULL AS STRING)", "the field %s is NULL, and so has no type", names[i])
		}
	}
	return expr.Object(names, values, "")
}

// Subscript returns array[index], which counts from 1, or back from the end if it is negative.
func Subscript(array, index *expr.Expr) *expr.Expr {
	if array.Type.Kind != row.Array || !index.Type.Kind.IsInt() {
		fault.Type("write array[1], or struct->field; MAP is not supported, but EXTRACTJSONFIELD reads one that is a STRING", "there is no operator %s[%s]", TypeName(array.Type), TypeName(index.Type))
	}
	if !neverNull(index) {
		index = expr.When(expr.Not(expr.IsNull(array)), required(index))
	}
	return expr.Lenient("ITEM", *array.Type.Elem, func(a row.Row) row.Value {
		if i := int(a[1].Int()); i < 0 {
			return expr.Item(a[0], a[0].Len()+i)
		}
		return expr.Item(a[0], int(a[1].Int())-1)
	}, array, index)
}

// Field returns the field at a place in a struct.
func Field(e *expr.Expr, place int) *expr.Expr {
	f := e.Type.Fields[place]
	return expr.Map("FIELD "+f.Name, f.Type, e, func(v row.Value) row.Value { return expr.Item(v, place) })
}
