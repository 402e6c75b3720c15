package row

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
)

// String gives the text form, or "NULL".
func (v Value) String() string { return Borrow(AppendText(nil, v)) }

// String gives one value's text, or several in parentheses. Messages name keys with it.
func (r Row) String() string {
	if len(r) == 1 {
		return r[0].String()
	}
	return NewList(Object, r...).String()
}

// AppendText adds the text that PostgreSQL prints for v, with DateStyle ISO,
// IntervalStyle postgres and TimeZone UTC.
func AppendText(dst []byte, v Value) []byte {
	switch v.kind {
	case Null:
		return append(dst, "NULL"...)
	case Bool:
		return append(dst, "ft"[v.n])
	case Int16, Int32, Int64:
		return strconv.AppendInt(dst, v.n, 10)
	case Float32:
		return appendFloat(dst, float64(float32(v.Float())), 32, 1e6) // a damaged record may hold a wider value
	case Float64:
		return appendFloat(dst, v.Float(), 64, 1e15)
	case Decimal:
		return appendDecimal(dst, v)
	case Bytes:
		return hex.AppendEncode(append(dst, `\x`...), []byte(v.s))
	case UUID:
		return append(dst, uuid.UUID([]byte(v.s)).String()...)
	case Date, Time, TimeTZ, Timestamp, TimestampTZ:
		return appendTemporal(dst, v, false)
	case Interval:
		return appendInterval(dst, v)
	case Array, Object:
		return appendList(appendBounds(dst, v), v)
	default:
		return append(dst, v.s...)
	}
}

// appendFloat writes the shortest exact digits, with an exponent from plainBelow up.
func appendFloat(dst []byte, f float64, size int, plainBelow float64) []byte {
	switch abs := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case abs >= plainBelow || abs != 0 && abs < 1e-4 && (size == 64 || float32(abs) < 1e-4):
		out := strconv.AppendFloat(dst, f, 'e', -1, size)
		for digits := 0; halfway(abs, Borrow(out[len(dst):]), size); digits++ {
			longer := strconv.FormatFloat(f, 'e', digits, size)
			if back, _ := strconv.ParseFloat(longer, size); back == f {
				out = append(dst, longer...)
			}
		}
		return out
	}
	return strconv.AppendFloat(dst, f, 'f', -1, size)
}

// halfway reports whether text lies just between the float of magnitude abs and
// the next. Go prints such digits, as 1e+23, where PostgreSQL prints more.
func halfway(abs float64, text string, size int) bool {
	precision := uint(53)
	if size == 32 {
		precision = 24
	}
	if abs < float64(uint64(1)<<precision) {
		return false
	}
	exact, _ := new(big.Rat).SetString(text)
	return exact.IsInt() && new(big.Float).SetInt(exact.Num()).MinPrec() == precision+1
}

// Parse reads a value of type t from its text form, or from the other common
// spellings that PostgreSQL accepts. It neither rounds to t's precision nor
// validates JSON. Its error does not repeat the text. The value may share s's memory.
func Parse(t *Type, s string) (Value, error) {
	v, ok := parse(t, s)
	if !ok {
		return Value{}, fmt.Errorf("the value is not a valid %s", t)
	}
	return v, nil
}

func parse(t *Type, s string) (Value, bool) {
	switch t.Kind {
	case Int32, Int64:
		if n, plain := parseShortInt(s); plain {
			return NewInt(t.Kind, n), true
		}
	case Text, JSON:
		return NewString(t.Kind, s), utf8.ValidString(s)
	case Bytes:
		digits, isHex := strings.CutPrefix(s, `\x`)
		if !isHex {
			return NewString(Bytes, s), !strings.Contains(s, `\`)
		}
		b, err := hex.DecodeString(digits)
		return NewString(Bytes, Borrow(b)), err == nil
	}
	s = strings.TrimSpace(s)
	switch t.Kind {
	case Bool:
		return parseBool(strings.ToLower(s))
	case Int16, Int32, Int64:
		n, err := strconv.ParseInt(s, 10, 16<<(t.Kind-Int16))
		return NewInt(t.Kind, n), err == nil
	case Float32, Float64:
		f, err := strconv.ParseFloat(s, 32<<(t.Kind-Float32))
		return NewFloat(t.Kind, f), err == nil
	case Decimal:
		return parseDecimal(s)
	case UUID:
		id, err := uuid.Parse(s)
		return NewString(UUID, string(id[:])), err == nil
	case Date, Time, TimeTZ, Timestamp, TimestampTZ:
		return parseTemporal(t.Kind, s)
	case Interval:
		return parseInterval(s)
	case Array:
		return parseArray(t.Elem, s)
	default:
		return Value{}, false
	}
}

// parseShortInt reads the commonest integers: one to nine digits and nothing else.
func parseShortInt(s string) (n int64, ok bool) {
	if len(s) > 9 {
		return 0, false
	}
	for i := range len(s) {
		digit := s[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = n*10 + int64(digit)
	}
	return n, s != ""
}

func parseBool(s string) (Value, bool) {
	abbreviates := func(word string) bool { return s != "" && strings.HasPrefix(word, s) }
	if abbreviates("true") || abbreviates("yes") || s == "on" || s == "1" {
		return NewBool(true), true
	}
	return NewBool(false), abbreviates("false") || abbreviates("no") || s == "of" || s == "off" || s == "0"
}
