package table

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"braid/pkg/row"
)

// mostDepth bounds the nesting of JSON in a column that parses it.
const mostDepth = 1000

var errChanged = errors.New("the column would change the JSON")

// HoldParsedJSON sets up a column that keeps JSON's values and not its text. Its plain form has
// the members in the order, and with the spaces, that PostgreSQL and MySQL both print. number
// appends the plain form of a number, or refuses one that the column would round.
func (c *Column) HoldParsedJSON(number func(dst []byte, text string) ([]byte, bool)) {
	normalize := func(dst []byte, text string) ([]byte, bool) {
		d := jx.GetDecoder()
		defer jx.PutDecoder(d)
		d.ResetBytes([]byte(text))
		n := normalizer{out: dst, number: number, source: text}
		if err := n.value(d, 0); err != nil {
			return dst, false
		}
		return n.out, true
	}
	c.Type = row.Type{Kind: row.JSON, Flavor: row.JSONB}
	c.Write = func(dst []byte, v row.Value) ([]byte, bool) { return normalize(dst, v.Str()) }
	c.Read = func(dst, text []byte) []byte {
		if out, ok := normalize(dst, row.Borrow(text)); ok {
			return out
		}
		return append(dst, text...)
	}
}

type normalizer struct {
	out    []byte
	source string
	number func(dst []byte, text string) ([]byte, bool)
}

func (n *normalizer) value(d *jx.Decoder, depth int) error {
	if depth > mostDepth {
		return errChanged
	}
	switch d.Next() {
	case jx.Object:
		return n.object(d, depth)
	case jx.Array:
		n.out = append(n.out, '[')
		start := len(n.out)
		err := d.Arr(func(d *jx.Decoder) error {
			n.separate(start)
			return n.value(d, depth+1)
		})
		n.out = append(n.out, ']')
		return err
	case jx.String:
		text, err := d.StrBytes()
		return cmp.Or(err, n.text(text))
	case jx.Number:
		text, err := d.Num()
		var exact bool
		if n.out, exact = n.number(n.out, row.Borrow(text)); !exact {
			return errChanged
		}
		return err
	}
	word, err := d.Raw()
	n.out = append(n.out, bytes.TrimSpace(word)...)
	return err
}

func (n *normalizer) separate(start int) {
	if len(n.out) > start {
		n.out = append(n.out, ", "...)
	}
}

func (n *normalizer) text(text []byte) error {
	// The decoder gives this character for half a surrogate pair.
	if bytes.Contains(text, []byte("\ufffd")) && (strings.Contains(n.source, `\ud`) || strings.Contains(n.source, `\uD`)) {
		return errChanged
	}
	n.out = row.AppendJSONString(n.out, row.Borrow(text))
	return nil
}

// member is a name, and the place of it and its value in the output.
type member struct {
	name     []byte
	from, to int
}

func byName(a, b member) int {
	return cmp.Or(cmp.Compare(len(a.name), len(b.name)), bytes.Compare(a.name, b.name))
}

func (n *normalizer) object(d *jx.Decoder, depth int) error {
	n.out = append(n.out, '{')
	start := len(n.out)
	members := make([]member, 0, 8)
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) error {
		n.separate(start)
		from := len(n.out)
		if err := n.text(name); err != nil {
			return err
		}
		n.out = append(n.out, ": "...)
		err := n.value(d, depth+1)
		members = append(members, member{name, from - start, len(n.out) - start})
		return err
	})
	if err != nil {
		return err
	}
	if !slices.IsSortedFunc(members, byName) {
		slices.SortFunc(members, byName)
		written := bytes.Clone(n.out[start:])
		n.out = n.out[:start]
		for _, m := range members {
			n.separate(start)
			n.out = append(n.out, written[m.from:m.to]...)
		}
	}
	for i := 1; i < len(members); i++ {
		if byName(members[i-1], members[i]) == 0 {
			return errChanged
		}
	}
	n.out = append(n.out, '}')
	return nil
}
