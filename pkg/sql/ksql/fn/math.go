package fn

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/num"
)

func (l library) addMath() {
	for _, k := range numbers {
		l.add("ABS", takes(k), gives(same, func(a row.Row) row.Value {
			if k == row.Decimal {
				return num.Abs(a[0])
			}
			if a[0].Int() < 0 { // a double's sign bit is in the same place
				return negate(a[0])
			}
			return a[0]
		}))
		l.add("CEIL", takes(k), whole(math.Ceil, num.Ceiling))
		l.add("FLOOR", takes(k), whole(math.Floor, num.Floor))
	}
	for name, f := range map[string]func(float64) float64{
		"SQRT": math.Sqrt, "CBRT": math.Cbrt, "EXP": math.Exp, "LN": math.Log, "LOG": math.Log,
		"SIN": math.Sin, "COS": math.Cos, "TAN": math.Tan, "ASIN": math.Asin, "ACOS": math.Acos, "ATAN": math.Atan,
		"SINH": math.Sinh, "COSH": math.Cosh, "TANH": math.Tanh,
		"COT":     func(f float64) float64 { return 1 / math.Tan(f) },
		"DEGREES": func(f float64) float64 { return f * (180 / math.Pi) }, "RADIANS": func(f float64) float64 { return f * (math.Pi / 180) },
	} {
		l.add(name, takes(row.Float64), gives(Double, func(a row.Row) row.Value { return double(f(a[0].Float())) }))
	}
	for name, f := range map[string]func(a, b float64) float64{
		"POWER": math.Pow, "ATAN2": math.Atan2, "LOG": func(base, f float64) float64 { return math.Log(f) / math.Log(base) },
	} {
		l.add(name, takes(row.Float64, row.Float64), gives(Double, func(a row.Row) row.Value { return double(f(a[0].Float(), a[1].Float())) }))
	}
	l.add("PI", nil, gives(Double, func(row.Row) row.Value { return double(math.Pi) }))
	l.add("SIGN", takes(row.Float64), gives(Int, func(a row.Row) row.Value { return integer(row.Int32, int64(cmp.Compare(a[0].Float(), 0))) }))
	for name, greatest := range map[string]bool{"GREATEST": true, "LEAST": false} {
		l.addVariadic(name, takes(anything), func(name string, args []*expr.Expr) *expr.Expr {
			if args = unify(name, args); args[0].Type.Kind >= row.Array {
				noForm(name, args, name+" with numbers, text or times")
			}
			return expr.Extreme(greatest, args)
		})
	}
	l.addRound()
	l.addTrunc()
	const degrees = row.Float64
	l.add("GEO_DISTANCE", takes(degrees, degrees, degrees, degrees), gives(Double, func(a row.Row) row.Value { return geoDistance(a, "KM") }))
	l.add("GEO_DISTANCE", takes(degrees, degrees, degrees, degrees, row.Text), gives(Double, func(a row.Row) row.Value { return geoDistance(a, a[4].Str()) }))
}

var earthRadius = map[string]float64{
	"KM": 6371, "KILOMETER": 6371, "KILOMETERS": 6371, "KILOMETRE": 6371, "KILOMETRES": 6371, "MI": 3959, "MILE": 3959, "MILES": 3959,
}

// geoDistance is the haversine formula, for a latitude and longitude and then another.
func geoDistance(a row.Row, unit string) row.Value {
	const radians = math.Pi / 180
	lat1, lon1, lat2, lon2 := a[0].Float(), a[1].Float(), a[2].Float(), a[3].Float()
	radius := earthRadius[strings.ToUpper(unit)]
	if radius == 0 || max(math.Abs(lat1), math.Abs(lat2)) > 90 || max(math.Abs(lon1), math.Abs(lon2)) > 180 {
		return row.Value{}
	}
	north, east := math.Sin((lat2-lat1)*radians/2), math.Sin((lon2-lon1)*radians/2)
	h := north*north + east*east*math.Cos(lat1*radians)*math.Cos(lat2*radians)
	return double(2 * math.Asin(math.Sqrt(min(h, 1))) * radius)
}

// whole builds CEIL or FLOOR, which keep their argument's type. A DECIMAL gains a digit, for 9.5 going to 10.0.
func whole(float func(float64) float64, mode num.Rounding) builder {
	return func(name string, args []*expr.Expr) *expr.Expr {
		t := withCarry(args[0].Type)
		return expr.Lenient(name, t, func(a row.Row) row.Value {
			switch t.Kind {
			case row.Float64:
				return double(float(a[0].Float()))
			case row.Decimal:
				return num.Round(num.Round(a[0], 0, mode), t.Scale, mode)
			}
			return a[0]
		}, args...)
	}
}

func withCarry(t row.Type) row.Type {
	if t.Kind == row.Decimal {
		return Decimal(t.Precision+1, t.Scale)
	}
	return t
}

// round takes halves upward, so that -1.5 becomes -1.
func round(v row.Value, places int64) row.Value {
	places = min(max(places, -MaxPrecision), MaxPrecision)
	return num.Round(num.Add(v, row.NewDecimal(5, int(places)+1)), int(places), num.Floor)
}

func (l library) addRound() {
	l.add("ROUND", takes(row.Int64), gives(BigInt, func(a row.Row) row.Value { return a[0] }))
	l.add("ROUND", takes(row.Decimal), func(name string, args []*expr.Expr) *expr.Expr {
		return gives(Decimal(wholeDigits(args[0].Type)+1, 0), func(a row.Row) row.Value { return round(a[0], 0) })(name, args)
	})
	l.add("ROUND", takes(row.Float64), gives(BigInt, func(a row.Row) row.Value {
		f := math.Floor(a[0].Float())
		if a[0].Float()-f >= 0.5 {
			f++
		}
		return saturated(row.Int64, f)
	}))
	l.add("ROUND", takes(row.Decimal, row.Int32), func(name string, args []*expr.Expr) *expr.Expr {
		t := withCarry(args[0].Type)
		return gives(t, func(a row.Row) row.Value { return num.Fit(round(a[0], a[1].Int()), t.Precision, t.Scale) })(name, args)
	})
	l.add("ROUND", takes(row.Float64, row.Int32), byDigits(round))
}

// byDigits builds a function that rounds a DOUBLE as its decimal digits suggest.
func byDigits(round func(v row.Value, places int64) row.Value) builder {
	return gives(Double, func(a row.Row) row.Value {
		digits := parseDecimal(row.Of(row.Decimal), strconv.FormatFloat(a[0].Float(), 'e', -1, 64))
		if digits.IsNull() {
			return digits
		}
		return toNumber(Double, round(digits, a[1].Int()))
	})
}

func truncate(v row.Value, places int64) row.Value {
	return num.Round(v, int(min(max(places, -MaxPrecision), MaxPrecision)), num.Truncate)
}

func (l library) addTrunc() {
	l.add("TRUNC", takes(row.Int64), gives(BigInt, func(a row.Row) row.Value { return a[0] }))
	l.add("TRUNC", takes(row.Decimal), func(name string, args []*expr.Expr) *expr.Expr {
		return gives(Decimal(max(wholeDigits(args[0].Type), 1), 0), func(a row.Row) row.Value { return truncate(a[0], 0) })(name, args)
	})
	l.add("TRUNC", takes(row.Float64), gives(BigInt, func(a row.Row) row.Value { return saturated(row.Int64, a[0].Float()) }))
	l.add("TRUNC", takes(row.Decimal, row.Int32), func(name string, args []*expr.Expr) *expr.Expr {
		t := args[0].Type
		return gives(t, func(a row.Row) row.Value { return num.Fit(truncate(a[0], a[1].Int()), t.Precision, t.Scale) })(name, args)
	})
	l.add("TRUNC", takes(row.Float64, row.Int32), byDigits(truncate))
}
