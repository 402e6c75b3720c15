package fn

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

func (l library) addBytes() {
	const str = row.Text
	l.add("TO_BYTES", takes(str, str), func(name string, args []*expr.Expr) *expr.Expr {
		name, codec := codecOf(name, args[1])
		return expr.Map(name, Bytes, args[0], func(v row.Value) row.Value {
			if b, err := codec.decode(v.Str()); err == nil {
				return row.NewString(row.Bytes, row.Borrow(b))
			}
			return row.Value{}
		})
	})
	l.add("FROM_BYTES", takes(row.Bytes, str), func(name string, args []*expr.Expr) *expr.Expr {
		name, codec := codecOf(name, args[1])
		return expr.Map(name, String, args[0], func(v row.Value) row.Value { return text(codec.encode([]byte(v.Str()))) })
	})
	l.add("ENCODE", takes(str, str, str), func(_ string, args []*expr.Expr) *expr.Expr {
		encoded := Call("FROM_BYTES", Call("TO_BYTES", args[0], args[1]), args[2])
		if to, _ := args[2].Constant(); strings.EqualFold(to.Str(), "hex") {
			return Call("LCASE", encoded)
		}
		return encoded
	})
	for name, t := range map[string]row.Type{"INT_FROM_BYTES": Int, "BIGINT_FROM_BYTES": BigInt, "DOUBLE_FROM_BYTES": Double} {
		l.add(name, takes(row.Bytes), gives(t, func(a row.Row) row.Value { return numberIn(t.Kind, a[0].Str(), "BIG_ENDIAN") }))
		l.add(name, takes(row.Bytes, str), gives(t, func(a row.Row) row.Value { return numberIn(t.Kind, a[0].Str(), a[1].Str()) }))
	}
}

// numberIn gives NULL unless there are just as many bytes as the kind has.
func numberIn(k row.Kind, data, order string) row.Value {
	size, little := 8, strings.EqualFold(order, "LITTLE_ENDIAN")
	if k == row.Int32 {
		size = 4
	}
	if len(data) != size || !little && !strings.EqualFold(order, "BIG_ENDIAN") {
		return row.Value{}
	}
	var bits uint64
	for i := range size {
		if little {
			i = size - 1 - i
		}
		bits = bits<<8 | uint64(data[i])
	}
	if k == row.Float64 {
		return double(math.Float64frombits(bits))
	}
	return integer(k, int64(bits))
}

// fromHex also takes the forms 0x0A and X'0A'.
func fromHex(s string) ([]byte, error) {
	if digits, prefixed := strings.CutPrefix(s, "0x"); prefixed {
		s = strings.Repeat("0", len(digits)%2) + digits
	} else if len(s) > 2 && strings.EqualFold(s[:2], "x'") && s[len(s)-1] == '\'' {
		s = s[2 : len(s)-1]
	}
	return hex.DecodeString(s)
}

// codec writes bytes as text, and reads them back.
type codec struct {
	encode func([]byte) string
	decode func(string) ([]byte, error)
}

func ascii(s string, other rune) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return other
		}
		return r
	}, s)
}

var codecs = map[string]codec{
	"base64": {base64.StdEncoding.EncodeToString, base64.StdEncoding.DecodeString},
	"hex":    {func(b []byte) string { return strings.ToUpper(hex.EncodeToString(b)) }, fromHex},
	"utf8": {
		func(b []byte) string { return strings.ToValidUTF8(string(b), "\uFFFD") },
		func(s string) ([]byte, error) { return []byte(s), nil },
	},
	"ascii": {
		func(b []byte) string { return ascii(string(b), utf8.RuneError) },
		func(s string) ([]byte, error) { return []byte(ascii(s, '?')), nil },
	},
}

func codecOf(function string, e *expr.Expr) (op string, c codec) {
	name := strings.ToLower(expr.ConstantText(e, "the encoding of "+function))
	if c = codecs[name]; c.encode == nil {
		fault.Type("use 'hex', 'utf8', 'ascii' or 'base64'", "there is no encoding %q", name)
	}
	return function + " " + name, c
}
