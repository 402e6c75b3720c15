package format

import (
	"strings"

	"github.com/go-faster/jx"

	"braid/pkg/row"
)

// endsPlainText has the bytes that end a string, or that need the tokenizer.
var endsPlainText = func() (set [256]bool) {
	for c := range set {
		set[c] = c < ' ' || c == '"' || c == '\\'
	}
	return set
}()

// simpleRecord is fields for the commonest input, without the tokenizer: one object with
// all of n's members in order, each a scalar with no escape or exponent. It refuses
// any other, even a sound one, and leaves the reader where it was.
func (r *jsonReader) simpleRecord(dst row.Row, n *node) (_ row.Row, ok bool) {
	rest, out, before := row.Borrow(r.data), dst, byte('{')
	for i := range n.fields {
		f := &n.fields[i]
		if rest == "" || rest[0] != before {
			return dst, false
		}
		if rest, ok = strings.CutPrefix(afterSpace(rest[1:]), f.jsonKey); !ok {
			return dst, false
		}
		rest = afterSpace(rest)
		v, size := r.simpleValue(f.natural(), r.data[len(r.data)-len(rest):])
		if size == 0 {
			return dst, false
		} else if f.unused {
			v = row.Value{}
		}
		out, rest, before = append(out, v), rest[size:], ','
	}
	if rest != "}" || before != ',' {
		return dst, false
	}
	return out, true
}

func afterSpace(s string) string {
	if s != "" && s[0] == ' ' {
		return s[1:]
	}
	return s
}

// simpleValue reads the scalar that starts data, and counts its bytes. It refuses one with a size of 0.
func (r *jsonReader) simpleValue(n *node, data []byte) (v row.Value, size int) {
	var err error
	switch text, k := row.Borrow(data), n.typ.Kind; {
	case strings.HasPrefix(text, "null"):
		return v, len("null")
	case text == "" || k == row.JSON:
	case text[0] == '"':
		end := 1
		for end < len(text) && !endsPlainText[text[end]] {
			end++
		}
		if end < len(text) && text[end] == '"' {
			v, err = r.fromText(n, data[1:end])
			size = end + 1
		}
	case k == row.Bool && strings.HasPrefix(text, "true"):
		return row.NewBool(true), len("true")
	case k == row.Bool && strings.HasPrefix(text, "false"):
		return row.NewBool(false), len("false")
	case k != row.Text:
		var unscaled int64
		var scale int
		switch unscaled, scale, size = simpleNumber(text); {
		case size == 0:
		case k.IsInt() && scale == 0 && k.Fits(unscaled):
			v = row.NewInt(k, unscaled)
		case k == row.Decimal:
			v, err = r.fitted(n, row.NewDecimal(unscaled, scale))
		default:
			v, err = r.fromLiteral(n, text[:size], jx.Number)
		}
	}
	if err != nil {
		return v, 0
	}
	return v, size
}

// simpleNumber reads a JSON number of up to 18 digits, as far as any exponent. The size is 0 if text starts with none.
func simpleNumber(text string) (unscaled int64, scale, size int) {
	const mostDigits = 18
	if text[0] == '-' {
		size++
	}
	first, point := size, 0
	for ; size < len(text); size++ {
		if digit := text[size] - '0'; digit <= 9 {
			unscaled = unscaled*10 + int64(digit)
		} else if text[size] == '.' && point == 0 && size > first {
			point = size
		} else {
			break
		}
	}
	whole := size - first
	if point > 0 {
		whole, scale = point-first, size-point-1
	}
	if whole == 0 || whole > 1 && text[first] == '0' || point > 0 && scale == 0 || whole+scale > mostDigits {
		return 0, 0, 0
	}
	if first > 0 {
		unscaled = -unscaled
	}
	return unscaled, scale, size
}
