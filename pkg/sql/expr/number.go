package expr

import (
	"cmp"
	"math"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

var integerKinds = takes(row.Int16, row.Int32, row.Int64)

func addInts(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) }
func subInts(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) }
func mulInts(a, b int64) (int64, bool) {
	return a * b, a == 0 || a*b/a == b && (a != -1 || b != math.MinInt64)
}

func divisor(n int64) int64 {
	if n == 0 {
		fault.DivisionByZero()
	}
	return n
}

// checkedFloat refuses an infinity or a zero that only overflow or underflow explains.
func checkedFloat(k row.Kind, f float64, mayBeInfinite, mayBeZero bool) row.Value {
	v := row.NewFloat(k, f)
	if math.IsInf(v.Float(), 0) && !mayBeInfinite || v.Float() == 0 && !mayBeZero {
		fault.Range(k)
	}
	return v
}

func anyInfinite(a row.Row) bool {
	return math.IsInf(a[0].Float(), 0) || math.IsInf(a[len(a)-1].Float(), 0)
}

func (l library) addArithmetic() {
	for names, f := range map[string]func(a, b int64) (int64, bool){
		"+": addInts, "-": subInts, "*": mulInts,
		"/":     func(a, b int64) (int64, bool) { return a / divisor(b), a != math.MinInt64 || b != -1 },
		"% mod": func(a, b int64) (int64, bool) { return a % divisor(b), true },
		"&":     func(a, b int64) (int64, bool) { return a & b, true },
		"|":     func(a, b int64) (int64, bool) { return a | b, true },
		"#":     func(a, b int64) (int64, bool) { return a ^ b, true },
	} {
		for _, k := range integerKinds {
			l.add(names, takes(k, k), k, func(a row.Row) row.Value {
				n, ok := f(a[0].Int(), a[1].Int())
				return checkedInt(k, n, ok)
			})
		}
	}
	for names, f := range map[string]func(a, b row.Value) row.Value{
		"+": num.Add, "-": num.Sub, "*": num.Mul, "/": num.Div, "% mod": num.Mod, "^ power pow": num.Power,
		"div": func(a, b row.Value) row.Value { return num.Quotient(a, b, 0, num.Truncate) },
	} {
		l.add(names, takes(row.Decimal, row.Decimal), row.Decimal, func(a row.Row) row.Value { return f(a[0], a[1]) })
	}
	for _, left := range takes(row.Float32, row.Float64) {
		for _, right := range takes(row.Float32, row.Float64) {
			l.addFloatArithmetic(takes(left, right), max(left, right))
		}
	}
	for k := row.Int16; k <= row.Decimal; k++ {
		l.add("+", takes(k), k, func(a row.Row) row.Value { return a[0] })
		l.add("-", takes(k), k, func(a row.Row) row.Value { return negate(a[0]) })
		l.add("abs @", takes(k), k, func(a row.Row) row.Value {
			if k == row.Decimal {
				return num.Abs(a[0])
			}
			if a[0].Int() < 0 { // a float's sign bit is in the same place
				return negate(a[0])
			}
			return a[0]
		})
	}
}

func negate(v row.Value) row.Value {
	switch k := v.Kind(); {
	case k.IsInt():
		return checkedInt(k, -v.Int(), v.Int() != math.MinInt64)
	case k.IsFloat():
		return row.NewFloat(k, -v.Float())
	}
	return num.Neg(v)
}

func (l library) addFloatArithmetic(params []row.Kind, k row.Kind) {
	l.add("+", params, k, func(a row.Row) row.Value { return checkedFloat(k, a[0].Float()+a[1].Float(), anyInfinite(a), true) })
	l.add("-", params, k, func(a row.Row) row.Value { return checkedFloat(k, a[0].Float()-a[1].Float(), anyInfinite(a), true) })
	l.add("*", params, k, func(a row.Row) row.Value {
		x, y := a[0].Float(), a[1].Float()
		return checkedFloat(k, x*y, anyInfinite(a), x == 0 || y == 0)
	})
	l.add("/", params, k, func(a row.Row) row.Value {
		x, y := a[0].Float(), a[1].Float()
		if y == 0 && !math.IsNaN(x) {
			fault.DivisionByZero()
		}
		return checkedFloat(k, x/y, math.IsInf(x, 0), x == 0 || math.IsInf(y, 0))
	})
}

func (l library) addMath() {
	both := func(names string, exact conversion, float func(float64) float64) {
		l.add(names, takes(row.Decimal), row.Decimal, func(a row.Row) row.Value { return exact(a[0]) })
		l.add(names, takes(row.Float64), row.Float64, func(a row.Row) row.Value { return double(float(a[0].Float())) })
	}
	rounder := func(mode num.Rounding) conversion {
		return func(v row.Value) row.Value { return num.Round(v, 0, mode) }
	}
	logarithm := func(log func(float64) float64) func(float64) float64 {
		return func(f float64) float64 {
			if f <= 0 {
				fault.Value("cannot take the logarithm of zero or a negative number")
			}
			return log(f)
		}
	}
	both("round", rounder(num.HalfUp), math.RoundToEven)
	both("trunc", rounder(num.Truncate), math.Trunc)
	both("floor", rounder(num.Floor), math.Floor)
	both("ceil ceiling", rounder(num.Ceiling), math.Ceil)
	both("ln", num.Ln, logarithm(math.Log))
	both("log log10", num.Log10, logarithm(log10))
	both("exp", num.Exp, func(f float64) float64 {
		return checkedFloat(row.Float64, math.Exp(f), math.IsInf(f, 0), math.IsInf(f, 0)).Float()
	})
	both("sqrt", num.Sqrt, func(f float64) float64 {
		if f < 0 {
			fault.Value("cannot take the square root of a negative number")
		}
		return math.Sqrt(f)
	})
	both("sign", func(v row.Value) row.Value {
		if v.Str() == "NaN" {
			return v
		}
		return num.Int(int64(num.Sign(v)))
	}, func(f float64) float64 {
		if math.IsNaN(f) {
			return 0
		}
		return float64(cmp.Compare(f, 0))
	})
	for name, mode := range map[string]num.Rounding{"round": num.HalfUp, "trunc": num.Truncate} {
		l.add(name, takes(row.Decimal, row.Int32), row.Decimal, func(a row.Row) row.Value { return num.Round(a[0], int(a[1].Int()), mode) })
	}
	l.add("^ power pow", takes(row.Float64, row.Float64), row.Float64, func(a row.Row) row.Value {
		return checkedFloat(row.Float64, num.FloatPower(a[0].Float(), a[1].Float()), anyInfinite(a), anyInfinite(a) || a[0].Float() == 0)
	})
	l.add("trim_scale", takes(row.Decimal), row.Decimal, func(a row.Row) row.Value { return num.Trim(a[0]) })
	l.add("pi", nil, row.Float64, func(row.Row) row.Value { return double(math.Pi) })
}

// log10 is exact at powers of ten, where math.Log10 can fall just short.
func log10(f float64) float64 {
	log := math.Log10(f)
	if whole := math.Round(log); math.Abs(whole) < 400 && math.Pow10(int(whole)) == f {
		return whole
	}
	return log
}
