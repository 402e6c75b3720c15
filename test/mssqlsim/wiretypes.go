package mssqlsim

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/shopspring/decimal"
)

var le = binary.LittleEndian

// wireCollation is SQL_Latin1_General_CP1_CI_AS, whose code page is 1252.
var wireCollation = []byte{0x09, 0x04, 0xD0, 0x00, 0x34}

// nullableIDs are the TDS types of the classes whose TYPE_INFO is a size.
var nullableIDs = map[class]byte{cInt: 0x26, cFloat: 0x6D, cDecimal: 0x6E, cTime: 0x6F, cGUID: 0x24}

// wireType is the type under which a column's values are sent.
func wireType(t sqlType) sqlType {
	switch t.kind {
	case kNull:
		return tInt
	case kRowversion:
		return sqlType{kind: kBinary, length: 8}
	case kVariant, kHierarchyid:
		return tString
	case kGeometry, kGeography:
		return sqlType{kind: kVarbinary, length: maxLength}
	}
	return t
}

func appendTypeInfo(b []byte, t sqlType) []byte {
	id := byte(kinds[t.kind].id)
	switch {
	case t.sized():
		b = le.AppendUint16(append(b, id), uint16(t.byteLength()))
	case t.legacyLOB():
		b = le.AppendUint32(append(b, id), math.MaxInt32)
	case t.kind == kXML:
		return append(b, id, 0)
	case t.kind == kBit:
		return append(b, 0x68, 1)
	case t.kind == kDecimal, t.kind == kNumeric:
		return append(b, id, 17, byte(t.precision), byte(t.scale))
	case t.kind == kDate:
		return append(b, id)
	case t.kind == kTime, t.kind == kDatetime2, t.kind == kDatetimeoffset:
		return append(b, id, byte(t.scale))
	default:
		return append(b, nullableIDs[t.class()], byte(kinds[t.kind].size))
	}
	if t.class() == cText {
		b = append(b, wireCollation...)
	}
	if t.legacyLOB() {
		b = append(b, 1, 0, 0) // a table name of one empty part
	}
	return b
}

func appendValue(b []byte, t sqlType, v any) []byte {
	if t.class() == cText || t.class() == cBytes {
		data, _ := v.([]byte)
		if s, ok := v.(string); ok {
			data = encodeText(s, t)
		}
		return appendVariable(b, t, data, v == nil)
	}
	at := len(b)
	b = append(b, 0)
	switch v := v.(type) {
	case int64:
		b = appendUint(b, uint64(v), kinds[t.kind].size)
	case float64:
		if t.kind == kReal {
			b = le.AppendUint32(b, math.Float32bits(float32(v)))
		} else {
			b = le.AppendUint64(b, math.Float64bits(v))
		}
	case decimal.Decimal:
		b = appendDecimal(b, t, v.Round(int32(t.scale)).Coefficient())
	case time.Time:
		b = appendTime(b, t, v)
	case []byte:
		b = append(b, v...)
	}
	b[at] = byte(len(b) - at - 1)
	return b
}

func appendUint(b []byte, v uint64, size int) []byte { return le.AppendUint64(b, v)[:len(b)+size] }

func appendVariable(b []byte, t sqlType, data []byte, null bool) []byte {
	chunked := t.length == maxLength || t.kind == kXML
	switch {
	case chunked && null:
		return le.AppendUint64(b, math.MaxUint64)
	case chunked:
		b = le.AppendUint64(b, uint64(len(data)))
		for chunk := range slices.Chunk(data, 8000) {
			b = append(le.AppendUint32(b, uint32(len(chunk))), chunk...)
		}
		return le.AppendUint32(b, 0)
	case t.legacyLOB() && null:
		return append(b, 0)
	case t.legacyLOB():
		b = append(append(b, 16), make([]byte, 24)...) // text pointer and timestamp
		return append(le.AppendUint32(b, uint32(len(data))), data...)
	case null:
		return le.AppendUint16(b, math.MaxUint16)
	}
	return append(le.AppendUint16(b, uint16(len(data))), data...)
}

func appendDecimal(b []byte, t sqlType, units *big.Int) []byte {
	switch t.kind {
	case kMoney:
		return le.AppendUint32(le.AppendUint32(b, uint32(units.Int64()>>32)), uint32(units.Int64()))
	case kSmallmoney:
		return le.AppendUint32(b, uint32(units.Int64()))
	}
	magnitude := units.FillBytes(make([]byte, 16))
	slices.Reverse(magnitude)
	return append(append(b, byte(bit(units.Sign() >= 0))), magnitude...)
}

func clockSize(scale int) int { return [...]int{3, 3, 3, 4, 4, 5, 5, 5}[scale] }

func appendTime(b []byte, t sqlType, v time.Time) []byte {
	_, offset := v.Zone()
	v = v.UTC()
	clock := sinceMidnight(v)
	switch t.kind {
	case kDatetime:
		return le.AppendUint32(le.AppendUint32(b, uint32(daysSince(epoch1900, v))), uint32(ticks(clock)))
	case kSmalldatetime:
		return le.AppendUint16(le.AppendUint16(b, uint16(daysSince(epoch1900, v))), uint16(clock/time.Minute))
	}
	if t.kind != kDate {
		b = appendUint(b, uint64(clock/scaleUnit(t.scale)), clockSize(t.scale))
	}
	if t.kind != kTime {
		b = appendUint(b, uint64(daysSince(epoch1, v)), 3)
	}
	if t.kind == kDatetimeoffset {
		b = le.AppendUint16(b, uint16(offset/60))
	}
	return b
}

// cursor reads a request. Reading past its end panics, which fails the request.
type cursor []byte

func (c *cursor) take(n int) []byte {
	b := (*c)[:n:len(*c)]
	*c = (*c)[n:]
	return b[:n:n]
}

func (c *cursor) uint(size int) int {
	var wide [8]byte
	copy(wide[:], c.take(size))
	return int(le.Uint64(wide[:]))
}

// text reads UTF-16 after a count of characters that takes size bytes.
func (c *cursor) text(size int) string { return decodeText(c.take(2*c.uint(size)), tString) }

// parameter reads an RPC parameter's TYPE_INFO and value.
func (c *cursor) parameter() (sqlType, any) {
	id := c.uint(1)
	var t sqlType
	for k := kBinary; k <= kXML; k++ {
		if kinds[k].id == id {
			t.kind = k
		}
	}
	switch {
	case id == 0x1F:
		return t, nil
	case t.sized():
		return c.variableParameter(t)
	case t.kind == kDecimal, t.kind == kNumeric:
		c.take(1)
		t.precision, t.scale = c.uint(1), c.uint(1)
	case t.kind == kTime, t.kind == kDatetime2, t.kind == kDatetimeoffset:
		t.scale = c.uint(1)
	case t.kind != kDate:
		t = nullableType(id, c.uint(1))
	}
	data := cursor(c.take(c.uint(1)))
	if len(data) == 0 {
		return t, nil
	}
	return t, data.fixedValue(t)
}

func nullableType(id, size int) sqlType {
	if id == 0x68 {
		return tBit
	}
	for _, k := range []kind{kTinyint, kSmallint, kInt, kBigint, kReal, kFloat, kSmallmoney, kMoney, kSmalldatetime, kDatetime, kGUID} {
		if int(nullableIDs[kinds[k].class]) == id && kinds[k].size == size {
			return sqlType{kind: k}
		}
	}
	panic(unsupported("this parameter type"))
}

func (c *cursor) variableParameter(t sqlType) (sqlType, any) {
	chunked := c.uint(2) == math.MaxUint16
	t.length = maxLength
	if t.class() == cText {
		c.take(len(wireCollation))
	}
	data := []byte{}
	if chunked {
		if c.uint(8) == -1 {
			return t, nil
		}
		for n := c.uint(4); n > 0; n = c.uint(4) {
			data = append(data, c.take(n)...)
		}
	} else {
		n := c.uint(2)
		if n == math.MaxUint16 {
			return t, nil
		}
		data = append(data, c.take(n)...)
	}
	if t.class() == cText {
		return t, decodeText(data, t)
	}
	return t, data
}

func (c *cursor) fixedValue(t sqlType) any {
	switch t.kind {
	case kBit, kTinyint:
		return int64(c.uint(1))
	case kSmallint, kInt, kBigint:
		shift := 64 - 8*len(*c)
		return int64(c.uint(len(*c))) << shift >> shift
	case kReal:
		return float64(math.Float32frombits(uint32(c.uint(4))))
	case kFloat:
		return math.Float64frombits(uint64(c.uint(8)))
	case kSmallmoney:
		return decimal.New(int64(int32(c.uint(4))), -4)
	case kMoney:
		return decimal.New(int64(c.uint(4)<<32|c.uint(4)), -4)
	case kDecimal, kNumeric:
		negative, magnitude := c.uint(1) == 0, slices.Clone(*c)
		slices.Reverse(magnitude)
		units := new(big.Int).SetBytes(magnitude)
		if negative {
			units.Neg(units)
		}
		return decimal.NewFromBigInt(units, int32(-t.scale))
	case kGUID:
		return slices.Clone(c.take(16))
	case kSmalldatetime:
		return epoch1900.AddDate(0, 0, c.uint(2)).Add(time.Duration(c.uint(2)) * time.Minute)
	case kDatetime:
		return epoch1900.AddDate(0, 0, int(int32(c.uint(4)))).Add(fromTicks(int64(c.uint(4))))
	case kDate:
		return epoch1.AddDate(0, 0, c.uint(3))
	}
	clock := time.Duration(c.uint(clockSize(t.scale))) * scaleUnit(t.scale)
	if t.kind == kTime {
		return epoch1900.Add(clock)
	}
	v := epoch1.AddDate(0, 0, c.uint(3)).Add(clock)
	if t.kind == kDatetimeoffset {
		return v.In(time.FixedZone("", 60*int(int16(c.uint(2)))))
	}
	return v
}
