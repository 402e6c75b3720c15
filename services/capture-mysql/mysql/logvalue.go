package mysql

import (
	"math"
	"strconv"
	"unicode/utf8"

	"braid/pkg/row"
)

// fromLog decodes a value as the log has it. The value may share raw's memory. If it is not ok, it is Text or Bytes.
func (t *sqlType) fromLog(raw []byte, m *memory) (v row.Value, ok bool) {
	switch t.code {
	case typeTiny, typeShort, typeMedium, typeInt, typeBig:
		return t.integer(raw), true
	case typeYear:
		if raw[0] == 0 {
			return row.NewInt(t.kind, 0), true
		}
		return row.NewInt(t.kind, 1900+int64(raw[0])), true
	case typeFloat:
		return float32Of(raw), true
	case typeDouble:
		return row.NewFloat(t.kind, math.Float64frombits(littleEndian(raw))), true
	case typeDecimal:
		return decimalOf(raw, t.size, t.scale)
	case typeDate:
		n := int(littleEndian(raw))
		return civil{year: n >> 9, month: n >> 5 & 15, day: n & 31}.value(t.kind)
	case typeDatetime:
		return unpackCivil(int64(bigEndian(raw[:5]))&(1<<39-1), fraction(bigEndian(raw[5:]), len(raw)-5)).value(t.kind)
	case typeTimestamp:
		if seconds := bigEndian(raw[:4]); seconds != 0 {
			return row.NewInstant(t.kind, int64(seconds), int32(fraction(bigEndian(raw[4:]), len(raw)-4)*1000)), true
		}
		return civil{}.value(t.kind)
	case typeTime:
		n, bits := int64(bigEndian(raw))-1<<(8*len(raw)-1), 8*(len(raw)-3)
		size := max(n, -n)
		return row.NewInterval(0, 0, unpackClock(n < 0, size>>bits, fraction(uint64(size)&(1<<bits-1), bits/8))), true
	case typeEnum, typeSet:
		return t.labelled(littleEndian(raw), m)
	case typeJSON:
		if text, ok := appendJSON(m.start(), raw); ok {
			return row.NewString(row.JSON, m.keep(text)), true
		}
		return bytesOf(raw), false
	case typeChar:
		if t.kind == row.Bytes && len(raw) < t.size { // the log leaves out the padding
			return row.NewString(row.Bytes, m.keep(append(append(m.start(), raw...), make([]byte, t.size-len(raw))...))), true
		}
	}
	return t.fromBytes(raw, m)
}

// fromBytes decodes the values that a query gives in the same form as the log.
func (t *sqlType) fromBytes(raw []byte, m *memory) (v row.Value, ok bool) {
	switch t.kind {
	case row.Text:
		return t.charset.decode(raw, m)
	case row.Bool:
		return row.NewBool(bigEndian(raw) != 0), true
	case row.Array:
		var items []byte
		for rest := raw; len(rest) >= 4; rest = rest[4:] {
			items = row.Append(items, float32Of(rest[:4]))
		}
		return row.Packed(row.Array, len(raw)/4, items), true
	}
	return bytesOf(raw), true
}

func bytesOf(raw []byte) row.Value { return row.NewString(row.Bytes, row.Borrow(raw)) }

func float32Of(raw []byte) row.Value {
	return row.NewFloat(row.Float32, float64(math.Float32frombits(uint32(littleEndian(raw)))))
}

func (t *sqlType) integer(raw []byte) row.Value {
	n, unused := littleEndian(raw), 64-8*len(raw)
	switch {
	case !t.unsigned:
		return row.NewInt(t.kind, int64(n<<unused)>>unused)
	case t.kind != row.Decimal:
		return row.NewInt(t.kind, int64(n))
	case n <= math.MaxInt64:
		return row.NewDecimal(int64(n), 0)
	}
	v, _ := parseDecimal([]byte(strconv.FormatUint(n, 10)))
	return v
}

// labelled returns an enum's label, counted from 1 with 0 for a value that was refused, or the labels of a set's bits.
func (t *sqlType) labelled(n uint64, m *memory) (v row.Value, ok bool) {
	var text string
	known := n <= uint64(len(t.labels))
	if t.code == typeSet {
		list := m.start()
		for i, label := range t.labels {
			if n>>i&1 != 0 && len(list) > 0 {
				list = append(list, ',')
			}
			if n>>i&1 != 0 {
				list = append(list, label...)
			}
		}
		text, known = m.keep(list), n>>len(t.labels) == 0
	} else if known && n > 0 {
		text = t.labels[n-1]
	}
	if !known || !utf8.ValidString(text) {
		return row.NewString(row.Bytes, text), false
	}
	return row.NewString(row.Text, text), true
}

// fraction returns the microseconds of a fraction of a second, which has two digits for each of its bytes.
func fraction(n uint64, bytes int) int { return int(n) * [...]int{0, 10_000, 100, 1}[bytes] % 1e6 }

func unpackCivil(n int64, micros int) civil {
	months := int(n >> 22)
	return civil{months / 13, months % 13, int(n >> 17 & 31), int(n >> 12 & 31), int(n >> 6 & 63), int(n & 63), micros}
}

func unpackClock(negative bool, n int64, micros int) int64 {
	clock := civil{hour: int(n >> 12 & 1023), minute: int(n >> 6 & 63), second: int(n & 63), micros: micros}.clock()
	if negative {
		return -clock
	}
	return clock
}

// A decimal is stored in groups of nine digits, with a shorter one at each end.
var (
	groupBytes = [...]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}
	powers     = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
)

// decimalBytes returns the size of a decimal, or 0 if there is no such type.
func decimalBytes(precision, scale int) int {
	whole := precision - scale
	if whole < 0 {
		return 0
	}
	return whole/9*4 + groupBytes[whole%9] + scale/9*4 + groupBytes[scale%9]
}

// decimalOf reads decimalBytes bytes. The first bit is set for a positive number, and a negative one has every bit inverted.
func decimalOf(raw []byte, precision, scale int) (v row.Value, ok bool) {
	negative, small := raw[0]&0x80 == 0, precision <= 18
	var unscaled int64
	var text []byte
	for rest, left := raw, precision; left > 0; {
		digits := min(left, 9)
		if left > scale {
			digits = (left-scale-1)%9 + 1
		}
		size := groupBytes[digits]
		group := bigEndian(rest[:size])
		if left == precision {
			group ^= 0x80 << (8 * (size - 1))
		}
		if negative {
			group ^= 1<<(8*size) - 1
		}
		switch {
		case group >= powers[digits]:
			return bytesOf(raw), false
		case small:
			unscaled = unscaled*int64(powers[digits]) + int64(group)
		default:
			text = append(text, strconv.FormatUint(powers[digits]+group, 10)[1:]...)
		}
		rest, left = rest[size:], left-digits
	}
	if negative {
		unscaled = -unscaled
	}
	if small {
		return row.NewDecimal(unscaled, scale), true
	}
	if negative {
		text = append([]byte{'-'}, text...)
	}
	return parseDecimal(strconv.AppendInt(append(text, 'e'), int64(-scale), 10))
}

func parseDecimal(text []byte) (v row.Value, ok bool) {
	v, err := row.Parse(&anyDecimal, row.Borrow(text))
	if err != nil {
		return bytesOf(text), false
	}
	return v, true
}

var anyDecimal = row.Of(row.Decimal)
