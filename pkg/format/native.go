package format

import (
	"errors"
	"runtime"
	"unicode/utf8"

	"braid/pkg/row"
)

var errNative = errors.New("it does not match the topic's columns")

// nativeWriter is the syntax of row.Append. An event is its op, and whether
// it has a row before and a row after, then its source block and those rows.
type nativeWriter struct{}

const nativeHead = 3

func (nativeWriter) fields(dst []byte, n *node, r row.Row) ([]byte, int) {
	return row.Append(dst, r...), misfitOf(n.typ.Fields, r)
}

func (w nativeWriter) event(dst []byte, n *node, c *change) (_ []byte, misfit int) {
	before, after, source := c.records[0], c.records[1], c.records[2][:sourceWidth]
	dst = row.Append(row.Append(dst, c.tail[1], row.NewBool(before != nil), row.NewBool(after != nil)), source...)
	if dst, misfit = w.fields(dst, n, before); misfit != allFit {
		return dst, misfit
	}
	return w.fields(dst, n, after)
}

// readNative appends the values in data, which must be one for each column.
func readNative(dst row.Row, columns []row.Column, data []byte) (out row.Row, err error) {
	defer catchDamage(&err)
	out = row.Decode(dst, data)
	if values := out[len(dst):]; len(values) != len(columns) || misfitOf(columns, values) != allFit {
		return dst, errNative
	}
	return out, nil
}

// readNativeEvent fills in e, appending to its rows.
func readNativeEvent(e *Event, t *Topic, source *node, data []byte) (hasAfter bool, err error) {
	defer catchDamage(&err)
	values := row.Decode(nil, data)
	width, sourceEnd := len(t.Schema.Columns), nativeHead+sourceWidth
	if len(values) < sourceEnd || len(values[0].Str()) != 1 {
		return false, errNative
	}
	e.Op = Op(values[0].Str()[0])
	e.Source = sourceFrom(source, values[nativeHead:sourceEnd])
	rest := values[sourceEnd:]
	for i, image := range []*row.Row{&e.Before, &e.After} {
		if !values[1+i].Bool() {
			continue
		}
		if len(rest) < width || misfitOf(t.Schema.Columns, rest[:width]) != allFit {
			return false, errNative
		}
		*image, rest = append(*image, rest[:width]...), rest[width:]
	}
	if len(rest) > 0 {
		return false, errTrailing
	}
	return values[2].Bool(), nil
}

// catchDamage turns a read past the end into an error. The row package trusts
// its input, so that local state is read without checks.
func catchDamage(err *error) {
	if r := recover(); r != nil {
		if _, outOfRange := r.(runtime.Error); !outOfRange {
			panic(r)
		}
		*err = errShort
	}
}

func misfitOf(columns []row.Column, r row.Row) int {
	for i := range r {
		if !conforms(&columns[i].Type, r[i], 0) {
			return i
		}
	}
	return allFit
}

// conforms reports whether v is a sound value of type t.
func conforms(t *row.Type, v row.Value, depth int) bool {
	if v.IsNull() || !holds(t.Kind, v) {
		return v.IsNull()
	}
	switch t.Kind {
	case row.Bool:
		return v == row.NewBool(v.Bool())
	case row.Text, row.JSON:
		return utf8.ValidString(v.Str())
	case row.UUID:
		return len(v.Str()) == 16
	case row.Interval:
		return len(v.Str()) == 0 || len(v.Str()) == 4
	case row.Decimal:
		if _, scale, small := v.Small(); small {
			return scale >= 0 && scale <= row.MaxScale
		}
		same, err := row.Parse(t, v.Str())
		return err == nil && same == v
	case row.Array, row.Object:
		return depth < maxDepth && itemsConform(t, v, depth+1)
	}
	return true
}

func itemsConform(t *row.Type, v row.Value, depth int) bool {
	count := 0
	for i, item := range v.Items() {
		of := t.Elem
		switch {
		case t.Kind == row.Object && i >= len(t.Fields):
			return false
		case t.Kind == row.Object:
			of = &t.Fields[i].Type
		case item.Kind() == row.Array && of.Kind != row.Array: // a further dimension
			of = t
		}
		if count++; !conforms(of, item, depth) {
			return false
		}
	}
	return count == v.Len() && (t.Kind == row.Array || count == len(t.Fields))
}
