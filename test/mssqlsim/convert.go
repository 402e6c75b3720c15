package mssqlsim

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"golang.org/x/text/encoding/charmap"
)

// cast converts as CAST does: text and bytes that are too long are cut.
func cast(v any, from, to sqlType) any {
	v, _ = fit(reclass(v, from, to), to)
	return v
}

// checkImplicit refuses the conversions that SQL Server makes only on request.
func checkImplicit(from, to sqlType) {
	f, t := from.class(), to.class()
	switch {
	case from.kind == kNull || f == t || to.kind == kVariant:
	case f == cText && t == cBytes, f == cTime && t != cText:
		panic(newError(257, "Implicit conversion from data type %s to %s is not allowed. Use the CONVERT function to run this query.", from.name(), to.name()))
	}
}

// reclass changes how v is held, without rounding it to the target's size.
func reclass(v any, from, to sqlType) any {
	if v == nil || from.class() == to.class() {
		return v
	}
	var out any
	switch to.class() {
	case cText:
		out = toText(v, from, to)
	case cBytes:
		out = toBytes(v, from, to)
	case cInt, cDecimal, cFloat:
		out = toNumber(v, from, to)
	case cGUID:
		out = toGUID(v)
	case cTime:
		if s, ok := v.(string); ok {
			out = parseTime(s, to)
		} else if n, ok := v.(int64); ok && (to.kind == kDatetime || to.kind == kSmalldatetime) {
			out = epoch1900.AddDate(0, 0, int(n))
		}
	}
	if out == nil {
		panic(newError(206, "Operand type clash: %s is incompatible with %s", from.name(), to.name()))
	}
	return out
}

func toText(v any, from, to sqlType) string {
	switch v := v.(type) {
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return strconv.FormatFloat(v, 'g', 6, 64)
	case decimal.Decimal:
		if from.kind <= kMoney {
			return v.StringFixed(2)
		}
		return v.StringFixed(int32(from.scale))
	case time.Time:
		return formatTime(v, from, 0)
	case []byte:
		if from.kind == kGUID {
			return strings.ToUpper(uuid.UUID(swapGUID(v)).String())
		}
		return decodeText(v, to)
	}
	return v.(string)
}

func toBytes(v any, from, to sqlType) any {
	switch v := v.(type) {
	case []byte:
		return v
	case string:
		refuseIf(to.kind >= kGeometry || from.kind >= kXML, "conversion of "+from.name()+" to "+to.name())
		return encodeText(v, from)
	case int64:
		size := kinds[from.kind].size
		if to.kind == kBinary || to.length > 0 && to.length < size {
			size = to.length
		}
		wide := binary.BigEndian.AppendUint64(make([]byte, size), uint64(v))
		return wide[8:]
	}
	return nil
}

func toGUID(v any) any {
	switch v := v.(type) {
	case []byte:
		return slices.Concat(v, make([]byte, 16))[:16]
	case string:
		id, err := uuid.Parse(v)
		if err != nil || len(v) < 36 {
			panic(newError(8169, "Conversion failed when converting from a character string to uniqueidentifier."))
		}
		return swapGUID(id[:])
	}
	return nil
}

// swapGUID converts between text order and wire order.
func swapGUID(b []byte) []byte {
	return append([]byte{b[3], b[2], b[1], b[0], b[5], b[4], b[7], b[6]}, b[8:]...)
}

func toNumber(v any, from, to sqlType) any {
	var d decimal.Decimal
	switch v := v.(type) {
	case int64:
		d = decimal.NewFromInt(v)
	case float64:
		d = decimal.NewFromFloat(v)
	case decimal.Decimal:
		d = v
	case string:
		d = parseNumber(v, from, to)
	case []byte:
		if from.kind == kGUID || to.class() != cInt {
			return nil
		}
		return int64(binary.BigEndian.Uint64(append(make([]byte, 8), v...)[len(v):]))
	default:
		return nil
	}
	switch {
	case to.class() == cDecimal:
		return d
	case to.class() == cFloat:
		return d.InexactFloat64()
	case to.kind == kBit:
		return bit(!d.IsZero())
	case from.kind == kMoney || from.kind == kSmallmoney:
		d = d.Round(0)
	}
	if !d.BigInt().IsInt64() {
		panic(overflow(to))
	}
	return d.IntPart()
}

func parseNumber(s string, from, to sqlType) decimal.Decimal {
	text := fold(strings.TrimSpace(s))
	if to.kind == kBit && (text == "true" || text == "false") {
		return decimal.NewFromInt(bit(text == "true"))
	}
	if text == "" && to.class() != cDecimal {
		return decimal.Zero
	}
	d, err := decimal.NewFromString(text)
	if to.class() == cInt && (err != nil || strings.ContainsAny(text, ".e")) {
		panic(newError(245, "Conversion failed when converting the %s value '%s' to data type %s.", from.name(), s, to.name()))
	}
	if err != nil || to.class() == cDecimal && strings.Contains(text, "e") || d.Exponent() > 400 || d.Exponent() < -400 {
		panic(newError(8114, "Error converting data type %s to %s.", from.name(), to.name()))
	}
	return d
}

func overflow(to sqlType) *sqlError {
	return newError(8115, "Arithmetic overflow error converting expression to data type %s.", to.name())
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// fit rounds, pads and range-checks a value of t's class, and reports whether it cut any text or bytes.
func fit(v any, t sqlType) (out any, cut bool) {
	switch x := v.(type) {
	case int64:
		shift := 64 - 8*kinds[t.kind].size
		switch {
		case t.kind == kBit:
			return bit(x != 0), false
		case t.kind == kTinyint && x>>8 != 0, t.kind != kTinyint && x<<shift>>shift != x:
			panic(overflow(t))
		}
	case float64:
		if t.kind == kReal {
			x = float64(float32(x))
		}
		if math.IsInf(x, 0) {
			panic(overflow(t))
		}
		return x, false
	case decimal.Decimal:
		x = x.Round(int32(t.scale))
		units := x.Coefficient()
		if t.kind == kMoney && !units.IsInt64() || t.kind == kSmallmoney && units.Int64() != int64(int32(units.Int64())) ||
			x.Abs().Cmp(decimal.New(1, int32(t.precision-t.scale))) >= 0 {
			panic(overflow(t))
		}
		return x, false
	case time.Time:
		return fitTime(x, t), false
	case string:
		return fitText(x, t)
	case []byte:
		if t.sized() && t.length != maxLength && len(x) > t.length {
			return x[:t.length], true
		}
		if t.kind == kBinary && len(x) < t.length {
			return slices.Concat(x, make([]byte, t.length-len(x))), false
		}
	}
	return v, false
}

func fitText(s string, t sqlType) (string, bool) {
	if !t.unicode() && !t.utf8() {
		s = strings.Map(func(r rune) rune {
			if _, ok := charmap.Windows1252.EncodeRune(r); !ok {
				return '?'
			}
			return r
		}, s)
	}
	if !t.sized() || t.length == maxLength {
		return s, false
	}
	used, bytewise := 0, t.utf8()
	for i, r := range s {
		width := utf16.RuneLen(r)
		if bytewise {
			width = len(string(r))
		}
		if used+width > t.length {
			return s[:i], strings.TrimRight(s[i:], " ") != ""
		}
		used += width
	}
	if t.kind == kChar || t.kind == kNChar {
		s += strings.Repeat(" ", t.length-used)
	}
	return s, false
}

// encodeText gives the bytes that a column of type t stores and sends.
func encodeText(s string, t sqlType) []byte {
	switch {
	case t.unicode():
		return appendUTF16(make([]byte, 0, 2*len(s)), s)
	case t.utf8():
		return []byte(s)
	}
	out := make([]byte, 0, len(s))
	for _, r := range s {
		b, _ := charmap.Windows1252.EncodeRune(r)
		out = append(out, b)
	}
	return out
}

func decodeText(b []byte, t sqlType) string {
	if t.unicode() {
		units := make([]uint16, len(b)/2)
		for i := range units {
			units[i] = le.Uint16(b[2*i:])
		}
		return string(utf16.Decode(units))
	}
	runes := make([]rune, len(b))
	for i, c := range b {
		runes[i] = charmap.Windows1252.DecodeByte(c)
	}
	return string(runes)
}

func appendUTF16(b []byte, s string) []byte {
	for _, r := range s {
		if r > 0xFFFF {
			high, low := utf16.EncodeRune(r)
			b, r = le.AppendUint16(b, uint16(high)), low
		}
		b = le.AppendUint16(b, uint16(r))
	}
	return b
}

// parseHex reads the digits of a binary literal.
func parseHex(digits string) []byte {
	digits = strings.TrimPrefix(fold(digits), "0x")
	if len(digits)%2 == 1 {
		digits = "0" + digits
	}
	b, err := hex.DecodeString(digits)
	if err != nil {
		panic(newError(8114, "Error converting data type varchar to varbinary."))
	}
	return b
}

// convertStyled is CONVERT with a style argument.
func convertStyled(v any, from, to sqlType, style int64) any {
	f, t := from.class(), to.class()
	switch {
	case v == nil || style == 0 || f == t:
		return cast(v, from, to)
	case f == cTime && t == cText:
		v = formatTime(v.(time.Time), from, style)
	case f == cText && t == cTime:
		timeLayout(from, style)
		v = parseTime(v.(string), to)
	case f == cBytes && t == cText && style <= 2:
		v = "0x"[:4-2*style] + strings.ToUpper(hex.EncodeToString(v.([]byte)))
	case f == cText && t == cBytes && style <= 2:
		v = parseHex(v.(string))
	case f == cDecimal && t == cText && style == 2:
		v = v.(decimal.Decimal).StringFixed(int32(from.scale))
	default:
		panic(unsupported("this CONVERT style"))
	}
	return cast(v, to, to)
}
