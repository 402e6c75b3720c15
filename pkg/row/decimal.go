package row

import (
	"math/big"
	"strconv"
	"strings"
)

// A Decimal of up to 18 digits is held as an integer and a scale. Any other
// is held as its text.
const smallLimit = 1e18

// PostgreSQL's limits on the digits before and after a Decimal's point.
const (
	MaxWholeDigits = 131072
	MaxScale       = 16383
)

// NewDecimal returns unscaled × 10^-scale.
func NewDecimal(unscaled int64, scale int) Value {
	if scale >= 0 && unscaled < smallLimit && unscaled > -smallLimit {
		return Value{tag: tag{kind: Decimal, x: int32(scale)}, n: unscaled}
	}
	return NewBigDecimal(big.NewInt(unscaled), scale)
}

// NewBigDecimal is NewDecimal for any size.
func NewBigDecimal(unscaled *big.Int, scale int) Value {
	return decimalOf(unscaled.Sign() < 0, strings.TrimPrefix(unscaled.String(), "-"), scale)
}

// Pow10 returns 10^n, which the caller may change.
func Pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// Small returns a Decimal as unscaled × 10^-scale if it has at most 18 digits.
func (v Value) Small() (unscaled int64, scale int, ok bool) { return v.n, int(v.x), v.s == "" }

// IsFinite reports whether a Decimal is neither NaN nor an infinity.
func (v Value) IsFinite() bool { return v.s == "" || v.s[len(v.s)-1] <= '9' }

// Big returns any Decimal as unscaled × 10^-scale, except NaN and the infinities.
func (v Value) Big() (unscaled *big.Int, scale int, ok bool) {
	if v.s == "" {
		return big.NewInt(v.n), int(v.x), true
	}
	whole, fraction, _ := strings.Cut(v.s, ".")
	unscaled, ok = new(big.Int).SetString(whole+fraction, 10)
	return unscaled, len(fraction), ok
}

func decimalOf(negative bool, digits string, scale int) Value {
	digits = strings.TrimLeft(digits, "0")
	if scale < 0 {
		if digits != "" {
			digits += strings.Repeat("0", -scale)
		}
		scale = 0
	}
	if len(digits) > 18 {
		return Value{tag: tag{kind: Decimal}, s: Borrow(appendDigits(nil, negative, digits, scale))}
	}
	var n int64
	for i := range len(digits) {
		n = n*10 + int64(digits[i]-'0')
	}
	if negative {
		n = -n
	}
	return Value{tag: tag{kind: Decimal, x: int32(scale)}, n: n}
}

func appendDecimal(dst []byte, v Value) []byte {
	if v.s != "" {
		return append(dst, v.s...)
	}
	var buf [20]byte
	return appendDigits(dst, v.n < 0, Borrow(strconv.AppendInt(buf[:0], max(v.n, -v.n), 10)), int(v.x))
}

func appendDigits(dst []byte, negative bool, digits string, scale int) []byte {
	if negative {
		dst = append(dst, '-')
	}
	whole := len(digits) - scale
	if whole > 0 {
		dst, digits = append(dst, digits[:whole]...), digits[whole:]
	} else {
		dst = append(dst, '0')
	}
	if scale == 0 {
		return dst
	}
	dst = append(dst, '.')
	for ; whole < 0; whole++ {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

func parseDecimal(s string) (Value, bool) {
	negative := strings.HasPrefix(s, "-")
	if negative || strings.HasPrefix(s, "+") {
		s = s[1:]
	}
	switch {
	case strings.EqualFold(s, "nan") && !negative:
		return Value{tag: tag{kind: Decimal}, s: "NaN"}, true
	case strings.EqualFold(s, "infinity") || strings.EqualFold(s, "inf"):
		if negative {
			return Value{tag: tag{kind: Decimal}, s: "-Infinity"}, true
		}
		return Value{tag: tag{kind: Decimal}, s: "Infinity"}, true
	}
	var exponent int64
	if i := strings.IndexAny(s, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(s[i+1:], 10, 32); err != nil {
			return Value{}, false
		}
		s = s[:i]
	}
	whole, fraction, _ := strings.Cut(s, ".")
	var buf [40]byte
	digits := Borrow(append(append(buf[:0], whole...), fraction...))
	scale := len(fraction) - int(exponent)
	if digits == "" || leadingDigits(digits) != len(digits) || scale > MaxScale || len(digits)-scale > MaxWholeDigits {
		return Value{}, false
	}
	return decimalOf(negative, digits, scale), true
}

func leadingDigits(s string) int {
	i := 0
	for i < len(s) && s[i] >= '0' && s[i] <= '9' {
		i++
	}
	return i
}
