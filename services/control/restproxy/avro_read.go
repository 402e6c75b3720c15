package restproxy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"braid/pkg/bus"
	"braid/pkg/row"
)

// mostTextBytes bounds an answer, since values that take no bytes in binary do take some in JSON.
const mostTextBytes = 2 * bus.MaxRecord

var (
	errDamaged = errors.New("its bytes do not follow its schema")
	errTooLong = fmt.Errorf("its JSON would have over %d bytes", mostTextBytes)
)

// avroReader turns Avro's binary into its JSON. After a failure it goes on harmlessly.
type avroReader struct {
	in, out []byte
	err     error
}

// appendAvroAsJSON appends the JSON of the data that follows a frame.
func appendAvroAsJSON(dst []byte, root *shape, data []byte) ([]byte, error) {
	r := avroReader{in: data, out: dst}
	if root.kind == "bytes" { // Confluent writes these without a length
		r.bytes(r.take(int64(len(data))))
	} else {
		r.value(root, 0)
	}
	r.require(len(r.in) == 0, errDamaged)
	r.require(len(r.out) <= mostTextBytes, errTooLong)
	return r.out, r.err
}

// require reports whether all is still well.
func (r *avroReader) require(ok bool, otherwise error) bool {
	if !ok && r.err == nil {
		r.err = otherwise
	}
	return r.err == nil
}

func (r *avroReader) long() int64 {
	i, size := binary.Varint(r.in)
	if !r.require(size > 0, errDamaged) {
		return 0
	}
	r.in = r.in[size:]
	return i
}

func (r *avroReader) take(size int64) (data []byte) {
	if r.require(size >= 0 && size <= int64(len(r.in)), errDamaged) {
		data, r.in = r.in[:size], r.in[size:]
	}
	return data
}

// choice reads the number of a branch or a symbol, and returns nil if there is no such.
func (r *avroReader) choice(s *shape) *part {
	if i := r.long(); r.require(i >= 0 && i < int64(len(s.parts)), errDamaged) {
		return &s.parts[i]
	}
	return nil
}

func (r *avroReader) value(s *shape, depth int) {
	if !r.require(depth <= mostDepth, errTooDeep) || !r.require(len(r.out) <= mostTextBytes, errTooLong) {
		return
	}
	switch s.kind {
	case "null":
		r.out = append(r.out, "null"...)
	case "boolean":
		if b := r.take(1); r.require(len(b) == 1 && b[0] <= 1, errDamaged) {
			r.out = strconv.AppendBool(r.out, b[0] == 1)
		}
	case "int", "long":
		i := r.long()
		r.require(s.kind == "long" || i == int64(int32(i)), errDamaged)
		r.out = strconv.AppendInt(r.out, i, 10)
	case "float":
		if b := r.take(4); r.err == nil {
			r.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), row.Float32)
		}
	case "double":
		if b := r.take(8); r.err == nil {
			r.float(math.Float64frombits(binary.LittleEndian.Uint64(b)), row.Float64)
		}
	case "string":
		r.string()
	case "bytes":
		r.bytes(r.take(r.long()))
	case "fixed":
		r.bytes(r.take(int64(s.size)))
	case "enum":
		if symbol := r.choice(s); symbol != nil {
			r.out = row.AppendJSONString(r.out, symbol.name)
		}
	case "union":
		if branch := r.choice(s); branch != nil && branch.kind == "null" {
			r.value(branch.shape, depth)
		} else if branch != nil {
			r.out = append(r.out, '{')
			r.member(branch, depth)
			r.out = append(r.out, '}')
		}
	case "record":
		r.out = append(r.out, '{')
		for i := 0; i < len(s.parts) && r.err == nil; i++ {
			r.separate()
			r.member(&s.parts[i], depth+1)
		}
		r.out = append(r.out, '}')
	default:
		r.items(s, depth+1)
	}
}

// separate adds a comma, unless an array or object has just been opened.
func (r *avroReader) separate() {
	if last := r.out[len(r.out)-1]; last != '[' && last != '{' {
		r.out = append(r.out, ',')
	}
}

func (r *avroReader) member(p *part, depth int) {
	r.out = append(row.AppendJSONString(r.out, p.name), ':')
	r.value(p.shape, depth)
}

func (r *avroReader) float(f float64, kind row.Kind) {
	if v := row.NewFloat(kind, f); math.IsNaN(f) || math.IsInf(f, 0) {
		r.out = row.AppendJSONString(r.out, v.String())
	} else {
		r.out = row.AppendText(r.out, v)
	}
}

func (r *avroReader) string() {
	if text := r.take(r.long()); r.require(utf8.Valid(text), errDamaged) {
		r.out = row.AppendJSONString(r.out, row.Borrow(text))
	}
}

// bytes writes a string with one character for each byte.
func (r *avroReader) bytes(data []byte) {
	text := make([]byte, 0, len(data))
	for _, b := range data {
		text = utf8.AppendRune(text, rune(b))
	}
	r.out = row.AppendJSONString(r.out, row.Borrow(text))
}

// items reads the blocks of an array or a map.
func (r *avroReader) items(s *shape, depth int) {
	brackets := "[]"
	if s.kind == "map" {
		brackets = "{}"
	}
	r.out = append(r.out, brackets[0])
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.require(r.long() >= 0 && count > 0, errDamaged) // the block's size in bytes
		}
		for ; count > 0 && r.err == nil; count-- {
			if r.separate(); s.kind == "map" {
				r.string()
				r.out = append(r.out, ':')
			}
			r.value(s.elem, depth)
		}
	}
	r.out = append(r.out, brackets[1])
}
