package mongodb

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/row"
)

// Value is a BSON value whose Data has the length that its Type needs. The zero Value is a
// missing one. It shares its document's memory, and an accessor serves only the types that it names.
type Value struct {
	Type bson.Type
	Data []byte
}

// Document returns a whole document as a Value.
func Document(raw []byte) Value { return Value{bson.TypeEmbeddedDocument, raw} }

// Members goes through a document or array without allocating, which the driver's readers do for each name.
type Members struct {
	Name string
	Value
	rest []byte
}

// Members returns a document's or array's members, before the first. Any other value has none.
func (v Value) Members() Members {
	if v.Type != bson.TypeEmbeddedDocument && v.Type != bson.TypeArray || len(v.Data) < 5 {
		return Members{}
	}
	return Members{rest: v.Data[4 : len(v.Data)-1]}
}

// Next moves to the next member, if there is one and it is well formed.
func (m *Members) Next() bool {
	if len(m.rest) == 0 {
		return false
	}
	end := 1 + bytes.IndexByte(m.rest[1:], 0)
	t, data := bson.Type(m.rest[0]), m.rest[end+1:]
	size := sizeOf(t, data)
	if end == 0 || size < 0 || size > len(data) {
		return false
	}
	m.Name, m.Value, m.rest = row.Borrow(m.rest[1:end]), Value{t, data[:size]}, data[size:]
	return true
}

// Ended reports whether Next has got to the document's end.
func (m *Members) Ended() bool { return len(m.rest) == 0 }

// sizeOf returns the length of the value that data starts with, or -1.
func sizeOf(t bson.Type, data []byte) int {
	prefixed := func(least, more int) int {
		if len(data) < 4 || int(int32(binary.LittleEndian.Uint32(data))) < least {
			return -1
		}
		return int(binary.LittleEndian.Uint32(data)) + more
	}
	switch t {
	case bson.TypeNull, bson.TypeUndefined, bson.TypeMinKey, bson.TypeMaxKey:
		return 0
	case bson.TypeBoolean:
		return 1
	case bson.TypeInt32:
		return 4
	case bson.TypeInt64, bson.TypeDouble, bson.TypeDateTime, bson.TypeTimestamp:
		return 8
	case bson.TypeObjectID:
		return 12
	case bson.TypeDecimal128:
		return 16
	case bson.TypeString, bson.TypeSymbol, bson.TypeJavaScript:
		return prefixed(1, 4)
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		return prefixed(5, 0)
	case bson.TypeBinary:
		return prefixed(0, 5)
	case bson.TypeDBPointer:
		return prefixed(1, 16)
	case bson.TypeCodeWithScope:
		return prefixed(14, 0)
	case bson.TypeRegex:
		pattern := bytes.IndexByte(data, 0) + 1
		if flags := bytes.IndexByte(data[pattern:], 0) + 1; flags > 0 {
			return pattern + flags
		}
	}
	return -1
}

// Get follows names down from a document. Of two members with one name it takes the first, as MongoDB's queries do.
func (v Value) Get(path ...string) Value {
	for _, name := range path {
		m := v.Members()
		for v = (Value{}); v.Type == 0 && m.Next(); {
			if m.Name == name {
				v = m.Value
			}
		}
	}
	return v
}

// Str returns a string, symbol or piece of JavaScript, which need not be UTF-8. Any other value gives "".
func (v Value) Str() string {
	if v.Type != bson.TypeString && v.Type != bson.TypeSymbol && v.Type != bson.TypeJavaScript {
		return ""
	}
	return row.Borrow(v.Data[4 : len(v.Data)-1])
}

// Int returns an int, a long, a date's milliseconds or a timestamp's bits. A value of another length gives 0.
func (v Value) Int() int64 {
	switch len(v.Data) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(v.Data)))
	case 8:
		return int64(binary.LittleEndian.Uint64(v.Data))
	}
	return 0
}

// Float returns a double.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.Int())) }

// Decimal returns a decimal.
func (v Value) Decimal() bson.Decimal128 {
	return bson.NewDecimal128(binary.LittleEndian.Uint64(v.Data[8:]), binary.LittleEndian.Uint64(v.Data))
}

// Binary returns binary data, less the second length that the old subtype has.
func (v Value) Binary() (subtype byte, data []byte) {
	subtype, data = v.Data[4], v.Data[5:]
	if subtype == bson.TypeBinaryBinaryOld && len(data) >= 4 && int(binary.LittleEndian.Uint32(data)) == len(data)-4 {
		data = data[4:]
	}
	return subtype, data
}

// Whole returns a number of any type, if it is one that a long holds.
func (v Value) Whole() (n int64, ok bool) {
	switch v.Type {
	case bson.TypeInt32, bson.TypeInt64:
		return v.Int(), true
	case bson.TypeDouble:
		f := v.Float()
		return int64(f), f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64
	case bson.TypeDecimal128:
		if d, err := row.Parse(&row.Type{Kind: row.Decimal}, v.Decimal().String()); err == nil {
			whole, fraction, _ := strings.Cut(d.String(), ".")
			n, err := strconv.ParseInt(whole, 10, 64)
			return n, err == nil && strings.Trim(fraction, "0") == ""
		}
	}
	return 0, false
}

// Raw returns the value as the driver writes it into a command.
func (v Value) Raw() bson.RawValue { return bson.RawValue{Type: v.Type, Value: v.Data} }
