package row

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	maxDimensions = 6 // PostgreSQL's limit
	arraySpace    = " \t\n\r\v\f"
)

// appendBounds writes "[0:1][1:3]=" if any dimension does not start at 1.
func appendBounds(dst []byte, v Value) []byte {
	var dimensions []Value
	shifted := false
	for v.kind == Array && v.s != "" {
		dimensions, shifted = append(dimensions, v), shifted || v.x != 0
		v, _ = next(v.s)
	}
	if !shifted {
		return dst
	}
	for _, d := range dimensions {
		dst = fmt.Appendf(dst, "[%d:%d]", d.Lower(), d.Lower()+d.Len()-1)
	}
	return append(dst, '=')
}

func appendList(dst []byte, v Value) []byte {
	brackets := "{}"
	if v.kind == Object {
		brackets = "()"
	}
	dst = append(dst, brackets[0])
	for i, item := range v.Items() {
		if i > 0 {
			dst = append(dst, ',')
		}
		if item.kind == Array {
			dst = appendList(dst, item)
			continue
		}
		text := item.String()
		if item.IsNull() || text != "" && !strings.EqualFold(text, "null") && !strings.ContainsAny(text, `{},"\`+arraySpace) {
			dst = append(dst, text...)
			continue
		}
		dst = append(dst, '"')
		for _, c := range []byte(text) {
			if c == '"' || c == '\\' {
				dst = append(dst, '\\')
			}
			dst = append(dst, c)
		}
		dst = append(dst, '"')
	}
	return append(dst, brackets[1])
}

type arrayParser struct {
	scanner
	elem   *Type
	lowers []int
}

func parseArray(elem *Type, s string) (Value, bool) {
	for elem.Kind == Array {
		elem = elem.Elem
	}
	p := arrayParser{scanner: scanner{rest: s}, elem: elem}
	for p.eat('[') {
		bounds, rest, _ := strings.Cut(p.rest, "]")
		first, _, _ := strings.Cut(bounds, ":")
		lower, err := strconv.ParseInt(first, 10, 32)
		if err != nil {
			return Value{}, false
		}
		p.lowers, p.rest = append(p.lowers, int(lower)), strings.TrimPrefix(rest, "=")
	}
	v := p.list(0)
	return v, p.done()
}

func (p *arrayParser) list(depth int) Value {
	p.need(depth < maxDimensions && p.eat('{'))
	var items []byte
	count := 0
	for p.skipSpace(); !p.failed && !p.eat('}'); p.skipSpace() {
		p.need(count == 0 || p.eat(','))
		if p.skipSpace(); strings.HasPrefix(p.rest, "{") {
			items = Append(items, p.list(depth+1))
		} else {
			items = Append(items, p.element())
		}
		count++
	}
	v := Packed(Array, count, items)
	if depth < len(p.lowers) {
		return v.From(p.lowers[depth])
	}
	return v
}

func (p *arrayParser) element() Value {
	quoted, stops := p.eat('"'), `\,}`
	if quoted {
		stops = `\"`
	}
	var text []byte
	for {
		i := strings.IndexAny(p.rest, stops)
		if !p.need(i >= 0) {
			return Value{}
		}
		text, p.rest = append(text, p.rest[:i]...), p.rest[i:]
		if !p.eat('\\') || p.rest == "" {
			break
		}
		text, p.rest = append(text, p.rest[0]), p.rest[1:]
	}
	s := Borrow(text)
	if quoted {
		p.need(p.eat('"'))
	} else if s = strings.TrimRight(s, arraySpace); !p.need(s != "") || strings.EqualFold(s, "null") {
		return Value{}
	}
	v, ok := parse(p.elem, s)
	p.need(ok)
	return v
}
