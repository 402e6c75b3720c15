package num

import (
	"math"

	"github.com/cockroachdb/apd/v3"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// guardDigits are computed beyond those kept, so that rounding twice does no harm.
const guardDigits = 24

// maxInexactDigits bounds the digits of operands and results, and so the time taken.
const maxInexactDigits = 2700

func toAPD(v row.Value) *apd.Decimal {
	n, scale, _ := v.Big()
	if len(v.Str()) > maxInexactDigits || scale > maxInexactDigits {
		fault.Range(row.Decimal)
	}
	return apd.NewWithBigInt(new(apd.BigInt).SetMathBigInt(n), int32(-scale))
}

// inexact computes a result of about 10^magnitude to the given scale.
func inexact(magnitude, scale int, f func(c *apd.Context, result *apd.Decimal) (apd.Condition, error)) row.Value {
	if magnitude < -scale-guardDigits {
		return row.NewDecimal(0, scale)
	}
	if magnitude > maxInexactDigits {
		fault.Range(row.Decimal)
	}
	var result apd.Decimal
	if _, err := f(apd.BaseContext.WithPrecision(uint32(max(magnitude, 0)+scale+guardDigits)), &result); err != nil {
		fault.Range(row.Decimal)
	}
	return Round(parse(result.Text('f')), scale, HalfUp)
}

// log10 estimates the logarithm of a finite value other than zero.
func log10(v row.Value) float64 {
	d := digits(v)
	return math.Log10(Float(parse(d[:1]+"."+d[1:min(len(d), 17)]), row.Float64)) + float64(exponent(v))
}

// truncated converts an estimate that may be far out of range.
func truncated(f float64) int { return int(min(max(f, -1e6), 1e6)) }

// Sqrt returns the square root of v.
func Sqrt(v row.Value) row.Value {
	if Sign(v) < 0 {
		fault.Value("cannot take the square root of a negative number")
	}
	if !v.IsFinite() {
		return v
	}
	weight, _ := leading(v)
	return inexact(weight*2+1, resultScale(weight*2+1, v), func(c *apd.Context, d *apd.Decimal) (apd.Condition, error) {
		return c.Sqrt(d, toAPD(v))
	})
}

// Exp returns e to the power of v.
func Exp(v row.Value) row.Value {
	if !v.IsFinite() {
		return FromFloat(math.Exp(sketch(v)), row.Float64)
	}
	magnitude := truncated(Float(Round(v, significant, HalfUp), row.Float64) * math.Log10E)
	return inexact(magnitude, resultScale(magnitude, v), func(c *apd.Context, d *apd.Decimal) (apd.Condition, error) {
		return c.Exp(d, toAPD(v))
	})
}

// lnMagnitude estimates the power of ten of ln v.
func lnMagnitude(v row.Value) int {
	distance := Sub(v, Int(1))
	switch {
	case Sign(distance) == 0:
		return 0
	case row.Compare(Abs(distance), row.NewDecimal(1, 1)) <= 0:
		return exponent(distance)
	}
	return int(math.Log10(math.Abs(log10(v) * math.Ln10)))
}

// Ln returns the natural logarithm of v.
func Ln(v row.Value) row.Value { return logarithm(v, (*apd.Context).Ln) }

// Log10 returns the common logarithm of v.
func Log10(v row.Value) row.Value { return logarithm(v, (*apd.Context).Log10) }

func logarithm(v row.Value, log func(c *apd.Context, result, of *apd.Decimal) (apd.Condition, error)) row.Value {
	if Sign(v) <= 0 {
		fault.Value("cannot take the logarithm of zero or a negative number")
	}
	if !v.IsFinite() {
		return v
	}
	magnitude := lnMagnitude(v)
	return inexact(magnitude, resultScale(magnitude, v), func(c *apd.Context, d *apd.Decimal) (apd.Condition, error) {
		return log(c, d, toAPD(v))
	})
}

// Power returns base to the power of n.
func Power(base, n row.Value) row.Value {
	if !base.IsFinite() || !n.IsFinite() {
		return FromFloat(FloatPower(Float(base, row.Float64), Float(n, row.Float64)), row.Float64)
	}
	whole := Scale(Trim(n)) == 0
	checkPower(Sign(base), Sign(n), whole)
	magnitude := 0
	if Sign(base) != 0 {
		magnitude = truncated(log10(base) * Float(n, row.Float64))
	}
	scale := resultScale(magnitude, base, n)
	switch {
	case Sign(n) == 0:
		return Round(Int(1), scale, HalfUp)
	case Sign(base) == 0 && !whole:
		return row.NewDecimal(0, significant)
	}
	return inexact(magnitude, scale, func(c *apd.Context, d *apd.Decimal) (apd.Condition, error) {
		return c.Pow(d, toAPD(base), toAPD(n))
	})
}

func checkPower[T int | float64](base, n T, whole bool) {
	if base == 0 && n < 0 || base < 0 && !whole {
		fault.Value("the power has no real value")
	}
}

// FloatPower is Power for floats.
func FloatPower(base, n float64) float64 {
	checkPower(base, n, math.Floor(n) == n || math.IsNaN(n))
	return math.Pow(base, n)
}
