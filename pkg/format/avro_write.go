package format

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"braid/pkg/row"
)

// avroWriter is the syntax of Avro's binary encoding.
type avroWriter struct{ speller }

func (w *avroWriter) fields(dst []byte, n *node, r row.Row) ([]byte, int) {
	for i := range n.fields {
		f, v, ok := &n.fields[i], &r[i], true
		switch kind := v.Kind(); {
		case f.preset != "":
			dst = append(dst, f.preset...)
		case kind != f.direct || kind == row.Null:
			dst, ok = w.value(dst, f.node, v)
		case kind == row.Text:
			dst, ok = appendSized(append(dst, f.branch...), v.Str()), utf8.ValidString(v.Str())
		default:
			dst, ok = binary.AppendVarint(append(dst, f.branch...), v.Int()), kind.Fits(v.Int())
		}
		if !ok {
			return dst, i
		}
	}
	return dst, allFit
}

func (w *avroWriter) event(dst []byte, n *node, c *change) ([]byte, int) {
	for i, r := range c.records[:sourceAt] {
		image := n.fields[i].node
		if r == nil {
			dst = binary.AppendVarint(dst, int64(image.nullAt))
			continue
		}
		var misfit int
		if dst, misfit = w.fields(binary.AppendVarint(dst, int64(image.valueAt)), image.natural(), r); misfit != allFit {
			return dst, misfit
		}
	}
	if c.trailerOf == n {
		return append(dst, c.trailer...), allFit
	}
	start := len(dst)
	dst, _ = w.fields(dst, n.fields[sourceAt].node, c.records[sourceAt])
	for i := range c.tail {
		dst, _ = w.value(dst, n.fields[len(c.records)+i].node, &c.tail[i])
	}
	c.keepTrailer(n, dst[start:])
	return dst, allFit
}

// value appends v, or reports that n cannot hold it.
func (w *avroWriter) value(dst []byte, n *node, v *row.Value) ([]byte, bool) {
	if n.wire == wireUnion {
		switch {
		case v.IsNull():
			return binary.AppendVarint(dst, int64(n.nullAt)), n.nullAt >= 0
		case n.valueAt < 0:
			return dst, false
		case n.textAt >= 0:
			if out, ok := w.value(binary.AppendVarint(dst, int64(n.valueAt)), n.branches[n.valueAt], v); ok {
				return out, true
			}
			dst, n = binary.AppendVarint(dst, int64(n.textAt)), n.branches[n.textAt]
		default:
			dst, n = binary.AppendVarint(dst, int64(n.valueAt)), n.branches[n.valueAt]
		}
	}
	if !holds(n.typ.Kind, *v) {
		return dst, false
	}
	switch n.wire {
	case wireBool:
		return append(dst, byte(v.Int())), true
	case wireInt, wireLong:
		i, ok := n.toLong(*v)
		return binary.AppendVarint(dst, i), ok
	case wireFloat:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.Float()))), true
	case wireDouble:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Float())), true
	case wireString:
		s, ok := w.toString(n, *v)
		return appendSized(dst, s), ok
	case wireBytes, wireRecord:
		switch n.typ.Kind {
		case row.Bytes:
			return appendSized(dst, v.Str()), true
		case row.Object:
			return w.object(dst, n, *v)
		}
		digits, scale, ok := w.toBytes(n, *v)
		if n.wire == wireRecord {
			dst = binary.AppendVarint(dst, int64(scale))
		}
		return appendSized(dst, row.Borrow(digits)), ok
	case wireArray:
		return w.array(dst, n, *v)
	}
	return dst, false
}

func (w *avroWriter) object(dst []byte, n *node, v row.Value) (_ []byte, ok bool) {
	ok = v.Len() == len(n.fields)
	for i, item := range v.Items() {
		if !ok {
			break
		}
		dst, ok = w.value(dst, n.fields[i].node, &item)
	}
	return dst, ok
}

func (w *avroWriter) array(dst []byte, n *node, v row.Value) (_ []byte, ok bool) {
	if ok = v.Lower() == 1; v.Len() > 0 {
		dst = binary.AppendVarint(dst, int64(v.Len()))
	}
	for _, item := range v.Items() {
		if !ok {
			break
		}
		dst, ok = w.value(dst, n.elem, &item)
	}
	return append(dst, 0), ok
}

func appendSized(dst []byte, s string) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}
