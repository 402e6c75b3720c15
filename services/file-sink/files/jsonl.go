package files

import (
	"encoding/base64"
	"slices"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

// compileJSON writes each row as one line, with values as PostgreSQL's to_json gives them, but for respell.
func compileJSON(columns []row.Column) sink.Encode {
	names, respelt, raw := make([][]byte, len(columns)), make([]bool, len(columns)), false
	for i, c := range columns {
		if i > 0 {
			names[i] = []byte{','}
		}
		names[i] = append(row.AppendJSONString(names[i], c.Name), ':')
		respelt[i], raw = has(&c.Type, row.Bytes) || has(&c.Type, row.Array), raw || has(&c.Type, row.JSON)
	}
	return func(dst, _ []byte, r row.Row) ([]byte, *problem.Error) {
		start := len(dst)
		dst = append(dst, '{')
		for i, v := range r {
			if respelt[i] {
				v, _ = respell(v)
			}
			dst = row.AppendJSON(append(dst, names[i]...), &columns[i].Type, v)
		}
		// In JSON text a line break can only be white space.
		for i := start; raw && i < len(dst); i++ {
			if dst[i] == '\n' || dst[i] == '\r' {
				dst[i] = ' '
			}
		}
		return append(dst, '}', '\n'), nil
	}
}

// has reports whether a type is of a kind, or holds one.
func has(t *row.Type, kind row.Kind) bool {
	return t.Kind == kind || t.Elem != nil && has(t.Elem, kind) || slices.ContainsFunc(t.Fields, func(c row.Column) bool { return has(&c.Type, kind) })
}

// respell turns bytes into base64, and an array that does not start at 1 into its text, at any depth.
func respell(v row.Value) (_ row.Value, changed bool) {
	switch kind := v.Kind(); {
	case kind == row.Bytes:
		return row.NewString(row.Text, base64.StdEncoding.EncodeToString([]byte(v.Str()))), true
	case kind == row.Array && shifted(v):
		return row.NewString(row.Text, v.String()), true
	case kind == row.Array, kind == row.Object:
		items := make([]row.Value, 0, 8)
		for _, item := range v.Items() {
			item, differs := respell(item)
			items, changed = append(items, item), changed || differs
		}
		if changed {
			return row.NewList(kind, items...), true
		}
	}
	return v, false
}

// shifted reports whether any dimension of an array does not start at 1.
func shifted(v row.Value) bool {
	if v.Lower() != 1 {
		return true
	}
	for _, first := range v.Items() {
		return first.Kind() == row.Array && shifted(first)
	}
	return false
}
