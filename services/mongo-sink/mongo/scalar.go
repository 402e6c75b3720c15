package mongo

import (
	"encoding/binary"
	"math"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/row"
)

// Decimal128's limits, and where its high word keeps the exponent.
const (
	decimalDigits = 34
	decimalScale  = -bson.MinDecimal128Exp
	exponentShift = 49
)

// appendScalar adds a value in its natural BSON type or, where there is none that holds it, as its text.
func appendScalar(dst []byte, v row.Value) ([]byte, bsoncore.Type) {
	switch v.Kind() {
	case row.Null:
		return dst, bsoncore.TypeNull
	case row.Bool:
		return bsoncore.AppendBoolean(dst, v.Bool()), bsoncore.TypeBoolean
	case row.Int16, row.Int32:
		return bsoncore.AppendInt32(dst, int32(v.Int())), bsoncore.TypeInt32
	case row.Int64:
		return bsoncore.AppendInt64(dst, v.Int()), bsoncore.TypeInt64
	case row.Float32, row.Float64:
		return bsoncore.AppendDouble(dst, v.Float()), bsoncore.TypeDouble
	case row.Text:
		return bsoncore.AppendString(dst, v.Str()), bsoncore.TypeString
	case row.Bytes:
		return appendBinary(dst, bson.TypeBinaryGeneric, v.Str()), bsoncore.TypeBinary
	case row.UUID:
		return appendBinary(dst, bson.TypeBinaryUUID, v.Str()), bsoncore.TypeBinary
	case row.Decimal:
		if high, low, ok := decimal128(v); ok {
			return bsoncore.AppendDecimal128(dst, high, low), bsoncore.TypeDecimal128
		}
	case row.Date, row.Timestamp, row.TimestampTZ:
		if ms, ok := milliseconds(v); ok {
			return bsoncore.AppendDateTime(dst, ms), bsoncore.TypeDateTime
		}
	}
	return appendText(dst, v)
}

func appendText(dst []byte, v row.Value) ([]byte, bsoncore.Type) {
	start, dst := bsoncore.ReserveLength(dst)
	dst = append(row.AppendText(dst, v), 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start-4), bsoncore.TypeString
}

func appendBinary(dst []byte, subtype byte, data string) []byte {
	return append(append(binary.LittleEndian.AppendUint32(dst, uint32(len(data))), subtype), data...)
}

// milliseconds returns a date or timestamp since 1970, rounded down, if a BSON date can hold it.
func milliseconds(v row.Value) (ms int64, ok bool) {
	n, nanos := v.Instant()
	unit := int64(1000)
	if v.Kind() == row.Date {
		unit *= 24 * 3600
	}
	return n*unit + int64(nanos/1e6), n > math.MinInt64/unit && n < math.MaxInt64/unit
}

// decimal128 converts a decimal, if that keeps all its digits and its scale.
func decimal128(v row.Value) (high, low uint64, ok bool) {
	if n, scale, small := v.Small(); small {
		return uint64(n)&(1<<63) | uint64(decimalScale-scale)<<exponentShift, uint64(max(n, -n)), scale <= decimalScale
	}
	text := v.String()
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if len(strings.TrimLeft(whole+fraction, "0")) > decimalDigits || len(fraction) > decimalScale {
		return 0, 0, false
	}
	d, err := bson.ParseDecimal128(text)
	high, low = d.GetBytes()
	return high, low, err == nil
}

// ID appends the _id element: the key's one value, or a document of its several.
func (c *codec) ID(dst []byte, key row.Row) []byte {
	if len(key) == 1 && !c.nestedID {
		return c.keyElement(dst, "_id", &c.key[0].Type, key[0])
	}
	start, dst := bsoncore.AppendDocumentElementStart(dst, "_id")
	for i, v := range key {
		dst = c.keyElement(dst, c.key[i].Name, &c.key[i].Type, v)
	}
	return endDocument(dst, start)
}

func (c *codec) keyElement(dst []byte, name string, t *row.Type, v row.Value) []byte {
	write := appendScalar
	if ambiguous(t, v) {
		write = appendText
	} else if c.json.extended && v.Kind() == row.JSON {
		write = func(dst []byte, v row.Value) ([]byte, bsoncore.Type) { return c.json.append(dst, v.Str(), 2) }
	}
	head := len(dst)
	dst, written := write(bsoncore.AppendHeader(dst, 0, name), v)
	dst[head] = byte(written)
	return dst
}

// ambiguous reports whether MongoDB would take v's natural form as equal to that of another value of type t.
func ambiguous(t *row.Type, v row.Value) bool {
	switch v.Kind() {
	case row.Float32, row.Float64:
		return v.Float() == 0 && math.Signbit(v.Float())
	case row.Timestamp, row.TimestampTZ:
		return hasFine(v)
	case row.Decimal:
		// Of the ways to write a number, one keeps the natural form: the column's scale, or else the shortest.
		_, scale, small := v.Small()
		if small && t.Precision > 0 {
			return scale != max(0, t.Scale)
		}
		_, fraction, _ := strings.Cut(v.String(), ".")
		if t.Precision > 0 {
			return len(fraction) != max(0, t.Scale)
		}
		return strings.HasSuffix(fraction, "0")
	}
	return false
}
