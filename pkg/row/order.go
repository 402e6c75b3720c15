package row

import (
	"bytes"
	"cmp"
	"math"
	"math/bits"
	"strings"
)

const (
	keyEnd   = 0x00
	keyValue = 0x01
	keyNull  = 0x02
)

// AppendKey adds bytes that sort as SQL sorts the values, NULL last, and are
// the same exactly when SQL takes the values as not distinct: 1.5 and 1.50, or
// the same number in two integer kinds. Text and JSON sort by code point. No
// key is a prefix of another with as many values. Keys cannot be decoded.
func AppendKey(dst []byte, values ...Value) []byte {
	for i := range values {
		dst = appendKey(dst, values[i])
	}
	return dst
}

// Compare orders two values of one kind, or two integers, as AppendKey does.
func Compare(a, b Value) int {
	switch {
	case a.kind.IsInt() && b.kind.IsInt(), a.kind == Decimal && b.kind == Decimal && a.x == b.x && a.s == "" && b.s == "":
		return cmp.Compare(a.n, b.n)
	case a.kind == Text && b.kind == Text:
		return strings.Compare(a.s, b.s)
	}
	return bytes.Compare(appendKey(nil, a), appendKey(nil, b))
}

func appendKey(dst []byte, v Value) []byte {
	if v.kind == Null {
		return append(dst, keyNull)
	}
	dst = append(dst, keyValue)
	switch v.kind {
	case Float32, Float64:
		n := int64(math.Float64bits(v.Float() + 0)) // adding zero makes -0 into 0
		if n < 0 {
			n ^= math.MaxInt64
		}
		return appendKeyInt(dst, n)
	case Decimal:
		return appendKeyDecimal(dst, v)
	case Text, Bytes, UUID, JSON:
		s := v.s
		for i := strings.IndexByte(s, 0); i >= 0; i = strings.IndexByte(s, 0) {
			dst, s = append(append(dst, s[:i]...), 0, 0xff), s[i+1:]
		}
		return append(append(dst, s...), 0, 1)
	case TimeTZ:
		return appendKeyInt(appendKeyInt(dst, v.n-int64(v.x)*1e9), -int64(v.x))
	case Timestamp, TimestampTZ:
		return appendKeyInt(appendKeyInt(dst, v.n), int64(v.x))
	case Interval:
		months, days, micros := v.Interval()
		whole, rest := FloorDiv(micros, secondsPerDay*1e6)
		return appendKeyInt(appendKeyInt(dst, int64(months)*30+int64(days)+whole), rest)
	case Array, Object:
		for _, item := range v.Items() {
			dst = appendKey(dst, item)
		}
		return appendKeyInt(append(dst, keyEnd), int64(v.x))
	default:
		return appendKeyInt(dst, v.n)
	}
}

// appendKeyInt writes a byte for the sign and length, then the significant bytes.
func appendKeyInt(dst []byte, n int64) []byte {
	size := (bits.Len64(uint64(n^n>>63)) + 7) / 8
	if n < 0 {
		dst = append(dst, byte(0x7f-size))
	} else {
		dst = append(dst, byte(0x80+size))
	}
	for size--; size >= 0; size-- {
		dst = append(dst, byte(n>>(8*size)))
	}
	return dst
}

// appendKeyDecimal writes a class, then the exponent and significant digits,
// which are inverted for a negative number.
func appendKeyDecimal(dst []byte, v Value) []byte {
	const negInfinity, negative, zero, positive, infinity, nan = 1, 2, 3, 4, 5, 6
	switch {
	case v.s == "-Infinity":
		return append(dst, negInfinity)
	case v.s == "Infinity":
		return append(dst, infinity)
	case v.s == "NaN":
		return append(dst, nan)
	case v.s == "" && v.n == 0:
		return append(dst, zero)
	}
	text, minus := strings.CutPrefix(Borrow(appendDecimal(nil, v)), "-")
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	class := len(dst)
	dst = appendKeyInt(append(dst, positive), int64(len(digits)-len(fraction)))
	dst = append(append(dst, strings.TrimRight(digits, "0")...), keyEnd)
	if minus {
		dst[class] = negative
		for i := class + 1; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

// FloorDiv divides rounding down, so the remainder is never negative. unit must be positive.
func FloorDiv(n, unit int64) (quotient, remainder int64) {
	quotient, remainder = n/unit, n%unit
	if remainder < 0 {
		return quotient - 1, remainder + unit
	}
	return quotient, remainder
}

// Distinguishable reports whether two values of type t can be equal in SQL
// and still not be identical, as 1.5 and 1.50 are.
func (t Type) Distinguishable() bool { return loose(t.Kind) }

func loose(k Kind) bool {
	return k == Float32 || k == Float64 || k == Decimal || k == TimestampTZ || k >= Interval
}

// AppendIdentity adds bytes that are the same only for identical values, and
// so stand for a record's key. They are AppendKey's bytes unless one of the
// values has a Distinguishable type.
func AppendIdentity(dst []byte, values ...Value) []byte {
	for i := range values {
		if dst = appendKey(dst, values[i]); loose(values[i].kind) {
			dst = Append(dst, values[i])
		}
	}
	return dst
}
