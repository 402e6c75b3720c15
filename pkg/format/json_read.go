package format

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"braid/pkg/row"
)

// The tokenizer's own errors quote the input, which may hold row values.
var (
	errNotJSON   = errors.New("it is not valid JSON")
	errNotObject = errors.New("it is not a JSON object")
	errBase64    = errors.New("a decimal is not a number; if it is base64, have its producer use decimal.format=NUMERIC or write schemas")
)

// How well a member's name matched a field's.
const (
	absent byte = iota
	folded
	exact
)

// jsonReader reads JSON into the types of nodes, taking whichever form of a
// value it finds if that converts exactly.
type jsonReader struct {
	jx.Decoder
	// data is all of the input.
	data []byte
	// foreign matches names in any case, and fits decimals to their declared scale.
	foreign bool
	// nestedJSON says that a json column holds any value as it is, not its text in a string.
	nestedJSON bool
	// ksql takes the nearest double for any number, and drops a number's fraction for an integer.
	ksql bool
	// matches is a stack with one entry for each field of the objects being read.
	matches []byte
	// members is a stack of the values of nested objects.
	members row.Row
}

func (r *jsonReader) reset(data []byte) {
	r.ResetBytes(data)
	r.data, r.matches, r.members = data, r.matches[:0], r.members[:0]
}

// object calls read with the name of each member, whose value read must consume.
func (r *jsonReader) object(read func(name []byte) error) error {
	if r.Next() != jx.Object {
		return errNotObject
	}
	var cause error
	err := r.ObjBytes(func(_ *jx.Decoder, name []byte) error {
		cause = read(name)
		return cause
	})
	if cause != nil {
		return cause
	}
	return syntaxError(err)
}

func syntaxError(err error) error {
	if err != nil {
		return errNotJSON
	}
	return nil
}

func (r *jsonReader) skip() error { return syntaxError(r.Skip()) }

func (r *jsonReader) raw() ([]byte, error) {
	text, err := r.Raw()
	return bytes.TrimSpace(text), syntaxError(err)
}

// fields appends one value for each of n's fields, NULL for those that the
// object lacks, and pushes how each matched.
func (r *jsonReader) fields(dst row.Row, n *node) (row.Row, error) {
	first, base, next := len(dst), len(r.matches), 0
	for range n.fields {
		dst, r.matches = append(dst, row.Value{}), append(r.matches, absent)
	}
	err := r.object(func(name []byte) (err error) {
		i, match := r.find(n, row.Borrow(name), next)
		if match == absent || match < r.matches[base+i] {
			return r.skip()
		}
		if r.matches[base+i], next = match, i+1; n.fields[i].unused {
			return r.skip()
		}
		if dst[first+i], err = r.value(n.fields[i].node); err != nil {
			return inColumn(n.fields[i].name, err)
		}
		return nil
	})
	return dst, err
}

func (r *jsonReader) find(n *node, name string, likely int) (int, byte) {
	if likely < len(n.fields) && n.fields[likely].name == name {
		return likely, exact
	}
	if i, ok := n.byName[name]; ok {
		return i, exact
	}
	for i := 0; r.foreign && i < len(n.fields); i++ {
		if strings.EqualFold(n.fields[i].name, name) {
			return i, folded
		}
	}
	return 0, absent
}

func (r *jsonReader) value(n *node) (v row.Value, err error) {
	n = n.natural()
	switch token := r.Next(); {
	case token == jx.Null:
		return v, syntaxError(r.Null())
	case n.typ.Kind == row.JSON && (token != jx.String || r.nestedJSON), n.typ.Kind == row.Text && token != jx.String:
		text, err := r.raw()
		if err != nil {
			return v, err
		}
		return fromString(&n.typ, row.Borrow(text))
	case token == jx.String:
		text, err := r.StrBytes()
		if err != nil {
			return v, errNotJSON
		}
		return r.fromText(n, text)
	case token == jx.Number || token == jx.Bool:
		text, err := r.raw()
		if err != nil {
			return v, err
		}
		return r.fromLiteral(n, row.Borrow(text), token)
	case token == jx.Array && n.wire == wireArray:
		return r.array(n)
	case token == jx.Object && n.isObject():
		return r.nested(n, func(members row.Row) (row.Value, bool) { return row.NewList(row.Object, members...), true })
	case token == jx.Object && n.typ.Kind == row.Decimal:
		if v, err = r.nested(variableDecimal, variableFrom); err != nil {
			return v, err
		}
		return r.fitted(n, v)
	case token == jx.Invalid:
		return v, errNotJSON
	}
	return v, notA(&n.typ)
}

var variableDecimal = leafOf(row.Of(row.Decimal))

func variableFrom(members row.Row) (row.Value, bool) {
	v, ok := decimalFrom([]byte(members[1].Str()), members[0].Int())
	return v, ok && !members[0].IsNull()
}

// nested reads an object's members and makes one value of them.
func (r *jsonReader) nested(n *node, join func(row.Row) (row.Value, bool)) (row.Value, error) {
	// The members get room of their own, since objects among them grow the stack.
	base, matches := len(r.members), len(r.matches)
	r.members = append(r.members, make(row.Row, len(n.fields))...)
	members, err := r.fields(r.members[base:base], n)
	if r.members, r.matches = r.members[:base], r.matches[:matches]; err != nil {
		return row.Value{}, err
	}
	v, ok := join(members)
	if !ok {
		return v, notA(&n.typ)
	}
	return v, nil
}

func (r *jsonReader) array(n *node) (row.Value, error) {
	var items []byte
	var cause error
	count := 0
	err := r.Arr(func(*jx.Decoder) error {
		var item row.Value
		item, cause = r.value(n.elem)
		items, count = row.Append(items, item), count+1
		return cause
	})
	if cause == nil {
		cause = syntaxError(err)
	}
	return row.Packed(row.Array, count, items), cause
}

func (r *jsonReader) fromText(n *node, text []byte) (row.Value, error) {
	switch k := n.typ.Kind; {
	case n.wire == wireBytes:
		b, err := base64.StdEncoding.AppendDecode(nil, text)
		if v, ok := n.fromBytes(b); ok && err == nil {
			return v, nil
		}
		return row.Value{}, fmt.Errorf("the value is not a %s in base64", n.typ)
	case k == row.Text || k == row.JSON && !r.foreign:
		return fromString(&n.typ, row.Borrow(text))
	case string(text) == unavailable:
		return row.Value{}, errUnavailable
	case k == row.Decimal:
		v, err := fromString(&n.typ, row.Borrow(text))
		if err != nil {
			return v, errBase64
		}
		return r.fitted(n, v)
	}
	return parseExactly(&n.typ, row.Borrow(text))
}

func (r *jsonReader) fromLiteral(n *node, text string, token jx.Type) (row.Value, error) {
	switch k := n.typ.Kind; {
	case k == row.Bool && token == jx.Bool:
		return fromString(&n.typ, text)
	case token == jx.Bool:
	case k == row.Decimal:
		v, err := fromString(&n.typ, text)
		if err != nil {
			return v, err
		}
		return r.fitted(n, v)
	case k >= row.Int16 && k <= row.Float64:
		v, err := parseExactly(&n.typ, text)
		if err != nil && r.ksql {
			return parseNearly(&n.typ, text)
		}
		return v, err
	case k == row.Date || k == row.Time || k == row.Timestamp || k == row.TimestampTZ || k == row.Interval:
		i, err := strconv.ParseInt(text, 10, 64)
		if v, ok := n.fromLong(i); ok && err == nil {
			return v, nil
		}
	}
	return row.Value{}, notA(&n.typ)
}

// fitted gives another producer's decimal the scale that was declared for it.
func (r *jsonReader) fitted(n *node, v row.Value) (row.Value, error) {
	if !r.foreign {
		return v, nil
	}
	v, ok := fitDecimal(&n.typ, v)
	if !ok {
		return v, notA(&n.typ)
	}
	return v, nil
}
