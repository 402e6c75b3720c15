package mongo

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/format"
	"braid/pkg/mongodb"
	"braid/pkg/row"
)

// mostSeconds is within the years of seven digits, past which a timestamp has no text form.
const mostSeconds = 9_990_000 * 31_556_952

var numericType = row.Of(row.Decimal)

// maker turns BSON into values. It serves one goroutine.
type maker struct {
	// text is the memory of the values made since it was last emptied. They share none with their documents.
	text []byte
	tops []mongodb.Value
}

// take returns what an append to text has added.
func (m *maker) take(longer []byte) string {
	added := longer[len(m.text):]
	m.text = longer
	return row.Borrow(added)
}

func (m *maker) keep(s string) string { return m.take(append(m.text, s...)) }

func isNull(v mongodb.Value) bool {
	return v.Type == 0 || v.Type == bson.TypeNull || v.Type == bson.TypeUndefined
}

// asGiven returns a value that its column cannot hold, for the dead letter.
func (m *maker) asGiven(v mongodb.Value) row.Value {
	if text, ok := m.json(row.Text, v); ok {
		return text
	}
	return row.NewString(row.Bytes, m.keep(row.Borrow(v.Data)))
}

func (m *maker) json(kind row.Kind, v mongodb.Value) (row.Value, bool) {
	longer, ok := mongodb.AppendJSON(m.text, v)
	return row.NewString(kind, m.take(longer)), ok
}

// convert gives v in type t, if nothing is lost by that.
func (m *maker) convert(t *row.Type, v mongodb.Value) (row.Value, bool) {
	switch {
	case isNull(v):
		return row.Value{}, true
	case t.Kind == row.JSON:
		return m.json(row.JSON, v)
	case t.Kind == row.Array:
		return m.array(t.Elem, v)
	}
	switch v.Type {
	case bson.TypeString, bson.TypeSymbol, bson.TypeJavaScript:
		if t.Kind == row.Bytes || !utf8.ValidString(v.Str()) {
			return row.Value{}, false
		}
		return format.Convert(t, row.NewString(row.Text, m.keep(v.Str())))
	case bson.TypeInt32, bson.TypeInt64, bson.TypeDouble, bson.TypeDecimal128:
		return m.number(t, v)
	case bson.TypeBoolean:
		return format.Convert(t, row.NewBool(v.Data[0] != 0))
	case bson.TypeDateTime:
		if t.Kind == row.Int64 {
			return row.NewInt(row.Int64, v.Int()), true
		}
		if seconds, ms := row.FloorDiv(v.Int(), 1000); max(seconds, -seconds) <= mostSeconds {
			return format.Convert(t, row.NewInstant(row.TimestampTZ, seconds, int32(ms*1e6)))
		}
	case bson.TypeObjectID:
		if t.Kind == row.Bytes {
			return row.NewString(row.Bytes, m.keep(row.Borrow(v.Data))), true
		}
		return row.NewString(row.Text, m.take(hex.AppendEncode(m.text, v.Data))), t.Kind == row.Text
	case bson.TypeBinary:
		if _, data := v.Binary(); t.Kind == row.Bytes {
			return row.NewString(row.Bytes, m.keep(row.Borrow(data))), true
		}
		if data, is := uuidOf(v); is {
			return format.Convert(t, row.NewString(row.UUID, m.keep(row.Borrow(data))))
		}
	}
	if t.Kind == row.Text {
		return m.json(row.Text, v)
	}
	return row.Value{}, false
}

func (m *maker) array(elem *row.Type, v mongodb.Value) (row.Value, bool) {
	if v.Type != bson.TypeArray {
		return row.Value{}, false
	}
	items, count := make([]byte, 0, len(v.Data)), 0
	for members := v.Members(); members.Next(); count++ {
		item, fits := m.convert(elem, members.Value)
		if !fits {
			return item, false
		}
		items = row.Append(items, item)
	}
	return row.Packed(row.Array, count, items), true
}

// number takes a double as its shortest digits, so 1.87 is the numeric 1.87, and the real 1.87.
func (m *maker) number(t *row.Type, v mongodb.Value) (row.Value, bool) {
	const exactInDouble = 1 << 53
	integer := v.Type == bson.TypeInt32 || v.Type == bson.TypeInt64
	switch {
	case t.Kind.IsInt():
		n, whole := v.Whole()
		out, fits := format.Convert(t, row.NewInt(row.Int64, n))
		return out, whole && fits
	case v.Type == bson.TypeDouble && t.Kind != row.Decimal:
		if out, fits := format.Convert(t, row.NewFloat(row.Float64, v.Float())); fits {
			return out, true
		}
	case integer && t.Kind == row.Float64 && v.Int() >= -exactInDouble && v.Int() <= exactInDouble:
		return row.NewFloat(row.Float64, float64(v.Int())), true
	}
	return format.Convert(t, widen(m.decimal(v), t.Scale))
}

// decimal returns any number as a numeric.
func (m *maker) decimal(v mongodb.Value) row.Value {
	const exponentShift, exponentMask = 49, 1<<14 - 1
	var text string
	switch v.Type {
	case bson.TypeDouble:
		text = m.take(strconv.AppendFloat(m.text, v.Float(), 'g', -1, 64))
	case bson.TypeDecimal128:
		low, high := binary.LittleEndian.Uint64(v.Data), binary.LittleEndian.Uint64(v.Data[8:])
		scale := -(int(high>>exponentShift&exponentMask) + bson.MinDecimal128Exp)
		if high&(1<<exponentShift-1) == 0 && low <= math.MaxInt64 && scale >= 0 {
			return row.NewDecimal(int64(low)*(1-2*int64(high>>63)), scale)
		}
		text = v.Decimal().String()
	default:
		return row.NewDecimal(v.Int(), 0)
	}
	d, _ := row.Parse(&numericType, text) // every double and decimal is within a numeric's limits
	return d
}

// widen adds zeros to a small numeric until it has a scale, which spares the usual case big arithmetic.
func widen(d row.Value, want int) row.Value {
	n, scale, small := d.Small()
	if !small {
		return d
	}
	for ; scale < want && max(n, -n) < 1e17; scale++ {
		n *= 10
	}
	return row.NewDecimal(n, scale)
}
