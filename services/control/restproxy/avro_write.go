package restproxy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/go-faster/jx"

	"braid/pkg/bus"
)

// mostFields is more than a body can spell out. Only defaults take a request past it, or past bus.MaxRecord bytes.
const mostFields = 4 << 20

var errSwollen = fmt.Errorf("with its defaults the request would have over %d bytes or %d fields: send smaller ones", bus.MaxRecord, mostFields)

// misfit is a value that its schema does not allow. It never quotes the value.
type misfit struct {
	path  string
	cause error
}

func (m *misfit) Error() string { return m.path + ": " + m.cause.Error() }
func (m *misfit) Unwrap() error { return m.cause }

func misfitf(format string, args ...any) error { return &misfit{cause: fmt.Errorf(format, args...)} }

// under adds a step to the path of a misfit, and frees it of the tokenizer's wrapping.
func under(step string, err error) error {
	if m, ok := errors.AsType[*misfit](err); ok {
		m.path = step + m.path
		return m
	}
	return err
}

// avroWriter turns Avro's JSON, which must be valid as JSON, into its binary. It serves one request.
type avroWriter struct {
	in           jx.Decoder
	out, scratch []byte
	// These count what the request may still take.
	bytesLeft, fieldsLeft int
}

func newAvroWriter() *avroWriter {
	return &avroWriter{bytesLeft: bus.MaxRecord, fieldsLeft: mostFields}
}

// framed returns a value's binary after a frame that has no schema id yet.
func (w *avroWriter) framed(root *shape, text []byte) (data []byte, err error) {
	w.in.ResetBytes(text)
	w.out = append(w.out[:0], make([]byte, frameSize)...)
	if root.kind == "bytes" { // Confluent writes these without a length
		data, err = w.bytes()
		w.out = append(w.out, data...)
	} else {
		err = w.value(root, 0)
	}
	if w.bytesLeft -= len(w.out); err == nil && w.bytesLeft < 0 {
		err = errSwollen
	}
	return slices.Clone(w.out), under("", err)
}

func (w *avroWriter) long(i int64) { w.out = binary.AppendVarint(w.out, i) }

func (w *avroWriter) sized(data []byte) {
	w.long(int64(len(data)))
	w.out = append(w.out, data...)
}

func (w *avroWriter) value(s *shape, depth int) error {
	if depth > mostDepth {
		return &misfit{cause: errTooDeep}
	}
	switch next := w.in.Next(); {
	case s.kind == "null" && next == jx.Null:
		return w.in.Null()
	case s.kind == "boolean" && next == jx.Bool:
		b, err := w.in.Bool()
		if w.out = append(w.out, 0); b {
			w.out[len(w.out)-1] = 1
		}
		return err
	case s.kind == "int" || s.kind == "long":
		return w.integer(s)
	case s.kind == "float" || s.kind == "double":
		return w.float(s)
	case s.kind == "string" && next == jx.String:
		text, err := w.in.StrBytes()
		w.sized(text)
		return err
	case s.kind == "bytes":
		data, err := w.bytes()
		w.sized(data)
		return err
	case s.kind == "fixed":
		data, err := w.bytes()
		if w.out = append(w.out, data...); err == nil && len(data) != s.size {
			return misfitf("it must have %d bytes", s.size)
		}
		return err
	case s.kind == "enum":
		symbol, err := w.in.StrBytes()
		i, known := s.at[string(symbol)]
		if w.long(int64(i)); err != nil || !known {
			return misfitf("it must be one of %s", s.names())
		}
		return nil
	case s.kind == "array" && next == jx.Array, s.kind == "map" && next == jx.Object:
		return w.items(s, depth+1)
	case s.kind == "record" && next == jx.Object:
		return w.record(s, depth+1)
	case s.kind == "union":
		return w.union(s, depth)
	default:
		return misfitf("it is a JSON %s, and the schema has %s", next, s.tag)
	}
}

// literal returns a value's own text.
func (w *avroWriter) literal() string {
	w.in.Next() // passes any space
	text, _ := w.in.Raw()
	return string(text)
}

func (w *avroWriter) integer(s *shape) error {
	bits := 64
	if s.kind == "int" {
		bits = 32
	}
	i, err := strconv.ParseInt(w.literal(), 10, bits)
	if w.long(i); err != nil {
		return misfitf("it must be a whole number of %d bits", bits)
	}
	return nil
}

func (w *avroWriter) float(s *shape) (err error) {
	var f float64
	text := w.literal()
	if text == `"NaN"` || text == `"Infinity"` || text == `"-Infinity"` {
		text = text[1 : len(text)-1]
	}
	if s.kind == "float" {
		f, err = strconv.ParseFloat(text, 32)
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(f)))
	} else {
		f, err = strconv.ParseFloat(text, 64)
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(f))
	}
	if err != nil {
		return misfitf("it must be a number that a %s holds", s.kind)
	}
	return nil
}

// bytes reads a string in which each character stands for one byte.
func (w *avroWriter) bytes() ([]byte, error) {
	text, err := w.in.Str()
	w.scratch = w.scratch[:0]
	for _, c := range text {
		if w.scratch = append(w.scratch, byte(c)); c > math.MaxUint8 {
			err = strconv.ErrRange
		}
	}
	if err != nil {
		return nil, misfitf(`it must be a string with a character from \u0000 to \u00ff for each byte`)
	}
	return w.scratch, nil
}

// items writes an array or a map as one block, as Java does.
func (w *avroWriter) items(s *shape, depth int) (err error) {
	start, count := len(w.out), 0
	item := func(*jx.Decoder) error {
		if err := w.value(s.elem, depth); err != nil {
			return under(fmt.Sprintf("[%d]", count), err)
		}
		count++
		return nil
	}
	if s.kind == "array" {
		err = w.in.Arr(item)
	} else {
		err = w.in.ObjBytes(func(d *jx.Decoder, key []byte) error {
			w.sized(key)
			return item(d)
		})
	}
	if count > 0 {
		w.out = slices.Insert(w.out, start, binary.AppendVarint(nil, int64(count))...)
	}
	w.long(0)
	return err
}

// record writes the members as they come, and then puts them in the schema's order.
func (w *avroWriter) record(s *shape, depth int) error {
	if w.fieldsLeft -= len(s.parts); w.fieldsLeft < 0 {
		return &misfit{cause: errSwollen}
	}
	type span struct {
		from, to int
		given    bool
	}
	start, spans := len(w.out), make([]span, len(s.parts))
	err := w.in.ObjBytes(func(_ *jx.Decoder, name []byte) error {
		i, known := s.at[string(name)]
		if !known {
			return misfitf("%s has no field %.64q, only %s", s.tag, name, s.names())
		} else if spans[i].given {
			return misfitf("it has the field %s twice", s.parts[i].name)
		}
		from := len(w.out)
		if err := w.value(s.parts[i].shape, depth); err != nil {
			return under("."+s.parts[i].name, err)
		}
		spans[i] = span{from - start, len(w.out) - start, true}
		return nil
	})
	if err != nil {
		return err
	}
	w.scratch, w.out = append(w.scratch[:0], w.out[start:]...), w.out[:start]
	for i, span := range spans {
		p, data := &s.parts[i], w.scratch[span.from:span.to]
		if !span.given {
			if !p.field.HasDefault {
				return misfitf("it lacks the field %s, which has no default", p.name)
			}
			if data, err = p.defaultValue(); err != nil {
				return misfitf("the default of its field %s: %w", p.name, err)
			}
		}
		if w.out = append(w.out, data...); len(w.out) > w.bytesLeft {
			return &misfit{cause: errSwollen}
		}
	}
	return nil
}

// union reads null, or an object whose one member is named after a branch.
func (w *avroWriter) union(s *shape, depth int) error {
	if i, nullable := s.at["null"]; nullable && w.in.Next() == jx.Null {
		w.long(int64(i))
		return w.in.Null()
	}
	members := 0
	var cause error
	err := w.in.ObjBytes(func(_ *jx.Decoder, tag []byte) error {
		i, known := s.at[string(tag)]
		if members++; !known || members > 1 {
			return errors.ErrUnsupported
		}
		w.long(int64(i))
		cause = w.value(s.parts[i].shape, depth)
		return cause
	})
	if cause == nil && (err != nil || members != 1) {
		return misfitf(`a union's value is written as {"TYPE": value}, or as null, and this one's types are %s`, s.names())
	}
	return cause
}
