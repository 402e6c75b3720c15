package format

import (
	"encoding/binary"
	"fmt"
	"math"

	"braid/pkg/row"
)

// plainSizes has the kinds that Kafka's serializers write as big-endian numbers.
var plainSizes = [row.Object + 1]int{row.Bool: 1, row.Int16: 2, row.Int32: 4, row.Int64: 8, row.Float32: 4, row.Float64: 8}

// hasPlainKey reports whether the topic's keys are Plain or Text, and can be: objects have no text to parse.
func (t *Topic) hasPlainKey() bool {
	if t.Key != Plain && t.Key != Text || len(t.Schema.Key) != 1 {
		return false
	}
	of := &t.Schema.Key[0].Type
	return of.Kind < row.Array || of.Kind == row.Array && of.Elem.Kind < row.Array
}

// plainWriter is the syntax of Plain and Text keys. It has no form for NULL.
type plainWriter struct{ text bool }

func (w plainWriter) fields(dst []byte, n *node, r row.Row) ([]byte, int) {
	t, v := &n.typ.Fields[0].Type, r[0]
	if v.IsNull() || !conforms(t, v, 0) || t.Kind.IsInt() && !t.Kind.Fits(v.Int()) {
		return dst, 0
	}
	if w.text {
		return row.AppendText(dst, v), allFit
	}
	bits := uint64(v.Int())
	switch t.Kind {
	case row.Bool, row.Int16, row.Int32, row.Int64:
	case row.Float32:
		bits = uint64(math.Float32bits(float32(v.Float())))
	case row.Float64:
		bits = math.Float64bits(v.Float())
	case row.Bytes:
		return append(dst, v.Str()...), allFit
	default:
		return row.AppendText(dst, v), allFit
	}
	for shift := 8 * (plainSizes[t.Kind] - 1); shift >= 0; shift -= 8 {
		dst = append(dst, byte(bits>>shift))
	}
	return dst, allFit
}

func readPlain(t *row.Type, key []byte) (row.Value, error) {
	if size := plainSizes[t.Kind]; size > 0 && len(key) != size {
		return row.Value{}, fmt.Errorf("it has %d bytes where a %s has %d; a key of digits must be declared as text or numeric", len(key), t, size)
	}
	switch t.Kind {
	case row.Bool:
		return row.NewBool(key[0] != 0), nil
	case row.Int16:
		return row.NewInt(t.Kind, int64(int16(binary.BigEndian.Uint16(key)))), nil
	case row.Int32:
		return row.NewInt(t.Kind, int64(int32(binary.BigEndian.Uint32(key)))), nil
	case row.Int64:
		return row.NewInt(t.Kind, int64(binary.BigEndian.Uint64(key))), nil
	case row.Float32:
		return row.NewFloat(t.Kind, float64(math.Float32frombits(binary.BigEndian.Uint32(key)))), nil
	case row.Float64:
		return row.NewFloat(t.Kind, math.Float64frombits(binary.BigEndian.Uint64(key))), nil
	case row.Bytes:
		return row.NewString(t.Kind, row.Borrow(key)), nil
	}
	return fromString(t, row.Borrow(key))
}
