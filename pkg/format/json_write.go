package format

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"
	"unicode/utf8"

	"braid/pkg/row"
)

// jsonWriter is the syntax of Kafka Connect's JSON payloads.
type jsonWriter struct{ speller }

func appendMember(dst []byte, n *node, i int) []byte {
	if i > 0 {
		dst = append(dst, ',')
	}
	return append(dst, n.fields[i].jsonKey...)
}

func (w *jsonWriter) fields(dst []byte, n *node, r row.Row) ([]byte, int) {
	dst = append(dst, '{')
	for i := range n.fields {
		f, v, ok := &n.fields[i], &r[i], true
		dst = appendMember(dst, n, i)
		switch kind := v.Kind(); {
		case f.preset != "":
			dst = append(dst, f.preset...)
		case kind != f.direct || kind == row.Null:
			dst, ok = w.value(dst, f.node, v)
		case kind == row.Text:
			dst, ok = row.AppendJSONString(dst, v.Str()), utf8.ValidString(v.Str())
		default:
			dst, ok = strconv.AppendInt(dst, v.Int(), 10), kind.Fits(v.Int())
		}
		if !ok {
			return dst, i
		}
	}
	return append(dst, '}'), allFit
}

func (w *jsonWriter) event(dst []byte, n *node, c *change) ([]byte, int) {
	dst = append(dst, '{')
	for i, r := range c.records[:sourceAt] {
		if dst = appendMember(dst, n, i); r == nil {
			dst = append(dst, "null"...)
			continue
		}
		var misfit int
		if dst, misfit = w.fields(dst, n.fields[i].natural(), r); misfit != allFit {
			return dst, misfit
		}
	}
	if c.trailerOf == n {
		return append(dst, c.trailer...), allFit
	}
	start := len(dst)
	dst, _ = w.fields(appendMember(dst, n, sourceAt), n.fields[sourceAt].node, c.records[sourceAt])
	for i := range c.tail {
		at := len(c.records) + i
		dst, _ = w.value(appendMember(dst, n, at), n.fields[at].node, &c.tail[i])
	}
	dst = append(dst, '}')
	c.keepTrailer(n, dst[start:])
	return dst, allFit
}

// value appends v, or reports that n cannot hold it.
func (w *jsonWriter) value(dst []byte, n *node, v *row.Value) ([]byte, bool) {
	if v.IsNull() {
		return append(dst, "null"...), n.nullable()
	}
	if n.wire == wireUnion {
		if out, ok := w.value(dst, n.natural(), v); ok || n.textAt < 0 {
			return out, ok
		}
		n = n.branches[n.textAt]
	}
	if !holds(n.typ.Kind, *v) {
		return dst, false
	}
	switch n.wire {
	case wireBool:
		return strconv.AppendBool(dst, v.Bool()), true
	case wireInt, wireLong:
		i, ok := n.toLong(*v)
		return strconv.AppendInt(dst, i, 10), ok
	case wireFloat, wireDouble:
		out := row.AppendText(dst, *v)
		if n.point && !bytes.ContainsAny(out[len(dst):], ".e") {
			out = append(out, ".0"...)
		}
		return out, !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0)
	case wireNumber:
		return row.AppendText(dst, *v), v.IsFinite()
	case wireString:
		s, ok := w.toString(n, *v)
		return row.AppendJSONString(dst, s), ok
	case wireBytes:
		if n.typ.Kind == row.Bytes {
			return appendBase64(dst, []byte(v.Str())), true
		}
		digits, _, ok := w.toBytes(n, *v)
		return appendBase64(dst, digits), ok
	}
	if n.typ.Kind != row.Decimal {
		return w.list(dst, n, *v)
	}
	digits, scale, ok := w.toBytes(n, *v)
	dst = strconv.AppendInt(append(dst, `{"scale":`...), int64(scale), 10)
	return append(appendBase64(append(dst, `,"value":`...), digits), '}'), ok
}

func (w *jsonWriter) list(dst []byte, n *node, v row.Value) ([]byte, bool) {
	brackets, ok := "[]", v.Lower() == 1
	if n.wire == wireRecord {
		brackets, ok = "{}", v.Len() == len(n.fields)
	}
	dst = append(dst, brackets[0])
	for i, item := range v.Items() {
		if !ok {
			break
		}
		of := n.elem
		if n.wire == wireRecord {
			dst, of = appendMember(dst, n, i), n.fields[i].node
		} else if i > 0 {
			dst = append(dst, ',')
		}
		dst, ok = w.value(dst, of, &item)
	}
	return append(dst, brackets[1]), ok
}

func appendBase64(dst, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), b), '"')
}
