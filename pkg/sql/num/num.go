// Package num is PostgreSQL's numeric arithmetic on row.Decimal values.
//
// Invariant: each result has the digits and the scale that PostgreSQL gives it.
// Values of up to 18 digits are added, multiplied and rounded without allocating.
package num

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// PostgreSQL's targets for an inexact result, in decimal digits.
const (
	maxDisplayScale = 1000
	significant     = 16
)

var (
	decimal = row.Of(row.Decimal)
	powers  = func() (p [19]int64) {
		p[0] = 1
		for i := 1; i < len(p); i++ {
			p[i] = p[i-1] * 10
		}
		return p
	}()
)

// Int returns n as a Decimal.
func Int(n int64) row.Value { return row.NewDecimal(n, 0) }

func parse(s string) row.Value {
	v, err := row.Parse(&decimal, s)
	if err != nil {
		fault.Range(row.Decimal)
	}
	return v
}

// Scale returns the number of digits after a finite value's point.
func Scale(v row.Value) int {
	if _, scale, small := v.Small(); small {
		return scale
	}
	_, fraction, _ := strings.Cut(v.Str(), ".")
	return len(fraction)
}

// Sign returns -1, 0 or 1. NaN counts as positive.
func Sign(v row.Value) int {
	if n, _, small := v.Small(); small {
		return cmp.Compare(n, 0)
	}
	if v.Str()[0] == '-' {
		return -1
	}
	return 1
}

// sketch stands in for v where the other operand is not finite: IEEE
// arithmetic on signs and special values gives PostgreSQL's answers.
func sketch(v row.Value) float64 {
	if v.IsFinite() {
		return float64(Sign(v))
	}
	return Float(v, row.Float64)
}

func pow10(n int) *big.Int {
	if n < len(powers) {
		return big.NewInt(powers[n])
	}
	return row.Pow10(n)
}

func fromBig(n *big.Int, scale int) row.Value {
	if n.IsInt64() && scale >= 0 {
		return row.NewDecimal(n.Int64(), scale)
	}
	v := row.NewBigDecimal(n, scale)
	if len(v.Str()) > row.MaxWholeDigits && exponent(v) >= row.MaxWholeDigits {
		fault.Range(row.Decimal)
	}
	return v
}

// smallProduct multiplies, if the result leaves room for one more addition.
func smallProduct(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b)))
	return a * b, high == 0 && low < 1<<62
}

// smallAt returns v's digits at a scale no less than its own.
func smallAt(v row.Value, scale int) (int64, bool) {
	n, own, small := v.Small()
	if !small || scale-own >= len(powers) {
		return 0, false
	}
	return smallProduct(n, powers[scale-own])
}

func bigAt(v row.Value, scale int) *big.Int {
	n, own, _ := v.Big()
	return n.Mul(n, pow10(scale-own))
}

// Add returns a + b.
func Add(a, b row.Value) row.Value {
	if !a.IsFinite() || !b.IsFinite() {
		return FromFloat(sketch(a)+sketch(b), row.Float64)
	}
	scale := max(Scale(a), Scale(b))
	if x, ok := smallAt(a, scale); ok {
		if y, ok := smallAt(b, scale); ok {
			return row.NewDecimal(x+y, scale)
		}
	}
	sum := bigAt(a, scale)
	return fromBig(sum.Add(sum, bigAt(b, scale)), scale)
}

// Compare is row.Compare, without allocating for small values of different scales.
func Compare(a, b row.Value) int {
	scale := max(Scale(a), Scale(b))
	if x, ok := smallAt(a, scale); ok {
		if y, ok := smallAt(b, scale); ok {
			return cmp.Compare(x, y)
		}
	}
	return row.Compare(a, b)
}

// Neg returns -v.
func Neg(v row.Value) row.Value { return Mul(v, Int(-1)) }

// Sub returns a - b.
func Sub(a, b row.Value) row.Value { return Add(a, Neg(b)) }

// Abs returns v without its sign.
func Abs(v row.Value) row.Value {
	if Sign(v) < 0 {
		return Neg(v)
	}
	return v
}

// Mul returns a × b.
func Mul(a, b row.Value) row.Value {
	if !a.IsFinite() || !b.IsFinite() {
		return FromFloat(sketch(a)*sketch(b), row.Float64)
	}
	scale := Scale(a) + Scale(b)
	x, _, smallA := a.Small()
	y, _, smallB := b.Small()
	if n, ok := smallProduct(x, y); ok && smallA && smallB && scale <= row.MaxScale {
		return row.NewDecimal(n, scale)
	}
	product := bigAt(a, Scale(a))
	return Round(fromBig(product.Mul(product, bigAt(b, Scale(b))), scale), min(scale, row.MaxScale), HalfUp)
}

// digits returns a finite value's significant digits.
func digits(v row.Value) string {
	return strings.TrimLeft(strings.Replace(v.String(), ".", "", 1), "-0")
}

// exponent returns the power of ten of a finite value's first digit.
func exponent(v row.Value) int { return len(digits(v)) - Scale(v) - 1 }

// leading returns the weight and value of v's first base-10000 digit, by which
// PostgreSQL chooses the scale of inexact results.
func leading(v row.Value) (weight, first int) {
	if Sign(v) == 0 {
		return 0, 0
	}
	e := exponent(v)
	first, _ = strconv.Atoi((digits(v) + "000")[:e&3+1])
	return e >> 2, first
}

// resultScale gives a result of about 10^magnitude enough significant digits.
func resultScale(magnitude int, operands ...row.Value) int {
	scale := max(significant-magnitude, 0)
	for _, v := range operands {
		scale = max(scale, Scale(v))
	}
	return min(scale, maxDisplayScale)
}

// Div returns a ÷ b, to at least 16 significant digits.
func Div(a, b row.Value) row.Value {
	if !a.IsFinite() || !b.IsFinite() {
		return Quotient(a, b, 0, HalfUp)
	}
	weightA, firstA := leading(a)
	weightB, firstB := leading(b)
	weight := weightA - weightB
	if firstA <= firstB {
		weight--
	}
	return Quotient(a, b, resultScale(weight*4, a, b), HalfUp)
}

// Quotient returns a ÷ b at the given scale.
func Quotient(a, b row.Value, scale int, mode Rounding) row.Value {
	if Sign(b) == 0 && !math.IsNaN(sketch(a)) {
		fault.DivisionByZero()
	}
	if !a.IsFinite() || !b.IsFinite() {
		return FromFloat(sketch(a)/sketch(b), row.Float64)
	}
	common := max(Scale(a), Scale(b))
	return fromBig(divide(bigAt(a, common+scale), bigAt(b, common), mode), scale)
}

// Mod returns what is left of a after dividing by b.
func Mod(a, b row.Value) row.Value {
	if a.IsFinite() && math.IsInf(sketch(b), 0) {
		return a
	}
	return Sub(a, Mul(b, Quotient(a, b, 0, Truncate)))
}

// Rounding says where a value goes that lies between two results.
type Rounding int

// The roundings.
const (
	HalfUp Rounding = iota // halves go away from zero
	Truncate
	Floor
	Ceiling
)

// step returns what to add to a truncated quotient whose remainder has this sign.
func (r Rounding) step(sign int, halfOrMore bool) int64 {
	if r == HalfUp && halfOrMore || r == Floor && sign < 0 || r == Ceiling && sign > 0 {
		return int64(sign)
	}
	return 0
}

func divide(n, by *big.Int, mode Rounding) *big.Int {
	quotient, rest := n.QuoRem(n, by, new(big.Int))
	step := mode.step(rest.Sign()*by.Sign(), rest.Lsh(rest, 1).CmpAbs(by) >= 0)
	return quotient.Add(quotient, big.NewInt(step))
}

// Round returns v with exactly this scale. A negative scale rounds to tens, hundreds and so on.
func Round(v row.Value, scale int, mode Rounding) row.Value {
	scale = min(max(scale, -row.MaxWholeDigits-1), row.MaxScale)
	if !v.IsFinite() || Scale(v) == scale {
		return v
	}
	drop := Scale(v) - scale
	if drop < 0 {
		if n, ok := smallAt(v, scale); ok {
			return row.NewDecimal(n, scale)
		}
		return fromBig(bigAt(v, scale), scale)
	}
	if n, _, small := v.Small(); small && drop < len(powers) {
		rest := n % powers[drop]
		return row.NewDecimal(n/powers[drop]+mode.step(cmp.Compare(rest, 0), 2*max(rest, -rest) >= powers[drop]), scale)
	}
	return fromBig(divide(bigAt(v, Scale(v)), pow10(drop), mode), scale)
}

// Trim drops the zeros that end v's fraction, so that equal values become identical.
func Trim(v row.Value) row.Value {
	n, scale, small := v.Small()
	if !small {
		_, fraction, _ := strings.Cut(v.Str(), ".")
		return Round(v, len(strings.TrimRight(fraction, "0")), Truncate)
	}
	for scale > 0 && n%10 == 0 {
		n, scale = n/10, scale-1
	}
	return row.NewDecimal(n, scale)
}

// Fit casts v to numeric(precision, scale).
func Fit(v row.Value, precision, scale int) row.Value {
	v = Round(v, scale, HalfUp)
	if n, _, small := v.Small(); small && scale >= 0 && max(n, -n) < powers[min(precision, len(powers)-1)] {
		return v
	}
	if math.IsInf(sketch(v), 0) || v.IsFinite() && Sign(v) != 0 && exponent(v) >= precision-scale {
		fault.Range(row.Type{Kind: row.Decimal, Precision: precision, Scale: scale})
	}
	return v
}

// ToInt rounds v to a whole number, if 64 bits hold that.
func ToInt(v row.Value) (int64, bool) {
	v = Round(v, 0, HalfUp)
	if n, _, small := v.Small(); small {
		return n, true
	}
	n, err := strconv.ParseInt(v.Str(), 10, 64)
	return n, err == nil
}

// Float returns the Float32 or Float64 nearest to v.
func Float(v row.Value, k row.Kind) float64 {
	f, err := strconv.ParseFloat(v.String(), 32<<(k-row.Float32))
	if err != nil || f == 0 && Sign(v) != 0 {
		fault.Range(k)
	}
	return f
}

// FromFloat keeps the digits that a Float32 or Float64 is sure to hold, as a cast does.
func FromFloat(f float64, k row.Kind) row.Value {
	sure := 15
	if k == row.Float32 {
		sure = 6
	}
	return parse(strconv.FormatFloat(f, 'g', sure, 64))
}

// Exact returns f with every digit, so that floats can be added and taken away without drift.
func Exact(f float64) row.Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return FromFloat(f, row.Float64)
	}
	fraction, e := math.Frexp(f)
	places := 53 - e - bits.TrailingZeros64(uint64(int64(fraction*(1<<53))))
	return parse(strconv.FormatFloat(f, 'f', max(places, 0), 64))
}
