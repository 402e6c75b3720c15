package fn

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

func (l library) addText() {
	const str, number = row.Text, row.Int32
	for name, theirs := range map[string]string{"UCASE": "upper", "LCASE": "lower", "MD5": "md5"} {
		l.add(name, takes(str), sharedWith(theirs))
	}
	l.add("REPLACE", takes(str, str, str), sharedWith("replace"))
	l.add("INITCAP", takes(str), gives(String, func(a row.Row) row.Value { return text(initcap(a[0].Str())) }))
	l.add("TRIM", takes(str), gives(String, func(a row.Row) row.Value {
		return text(strings.TrimFunc(a[0].Str(), func(r rune) bool { return r <= ' ' }))
	}))
	l.add("INSTR", takes(str, str), func(name string, args []*expr.Expr) *expr.Expr {
		return expr.Coalesce(shared(name, "strpos", args...), Number("0"))
	})
	l.add("LPAD RPAD", takes(str, number, str), func(name string, args []*expr.Expr) *expr.Expr {
		valid := expr.And(Compare(">=", args[1], Number("0")), Compare("<>", args[2], Text("")))
		return expr.When(valid, shared(name, strings.ToLower(name), args...))
	})
	l.add("SPLIT", takes(str, str), gives(row.ArrayOf(String), func(a row.Row) row.Value { return texts(strings.Split(a[0].Str(), a[1].Str())) }))
	for _, k := range takes(str, row.Bytes) {
		l.add("LEN", takes(k), sharedWith("length"))
		l.add("SUBSTRING", takes(k, number), gives(same, func(a row.Row) row.Value { return substring(a[0], a[1].Int(), math.MaxInt32) }))
		l.add("SUBSTRING", takes(k, number, number), gives(same, func(a row.Row) row.Value { return substring(a[0], a[1].Int(), a[2].Int()) }))
		l.addVariadic("CONCAT", takes(k), concat)
		l.addVariadic("CONCAT_WS", takes(k, k), concat)
	}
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
}

func texts(parts []string) row.Value {
	var items []byte
	for _, part := range parts {
		items = row.Append(items, text(part))
	}
	return row.Packed(row.Array, len(parts), items)
}

// initcap takes only spaces to end a word.
func initcap(s string) string {
	inWord := false
	return strings.Map(func(r rune) rune {
		was := inWord
		if inWord = !unicode.IsSpace(r); was {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, s)
}

// substring counts from 1, or back from the end if start is negative.
func substring(v row.Value, start, count int64) row.Value {
	s, size := v.Str(), int64(len(v.Str()))
	if v.Kind() == row.Text {
		size = int64(utf8.RuneCountInString(s))
	}
	if start < 0 {
		start += size + 1
	}
	from := min(max(start-1, 0), size)
	to := max(min(from+count, size), from)
	if v.Kind() == row.Text {
		return text(expr.Characters(s, from, to))
	}
	return row.NewString(row.Bytes, s[from:to])
}

// concat leaves out NULLs. Bytes are joined as if they were text.
func concat(name string, args []*expr.Expr) *expr.Expr {
	relabel := func(t row.Type, e *expr.Expr) *expr.Expr {
		if e.Type.Kind == t.Kind {
			return e
		}
		return expr.Map("RELABEL", t, e, func(v row.Value) row.Value { return row.NewString(t.Kind, v.Str()) })
	}
	t := args[0].Type
	for i, a := range args {
		args[i] = relabel(String, a)
	}
	return relabel(t, expr.Call(strings.ToLower(name), args...))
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
	"hex":    {func(b []byte) string { return strings.ToUpper(hex.EncodeToString(b)) }, hex.DecodeString},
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

var (
	jsonPath = regexp.MustCompile(`^\$(?:\.[^.\[\]]+|\[\d+\])*$`)
	jsonStep = regexp.MustCompile(`[^.\[\]]+`)
	groupRef = regexp.MustCompile(`\\.|\$\d+`)
)

func (l library) addPatterns() {
	const str = row.Text
	extract := func(name string, args []*expr.Expr) *expr.Expr {
		re := patternOf(args[0])
		return expr.Lenient(name+" "+re.String(), String, func(a row.Row) row.Value {
			if match, i := re.FindStringSubmatchIndex(a[0].Str()), 2*int(a[1].Int()); i >= 0 && i < len(match) && match[i] >= 0 {
				return text(a[0].Str()[match[i]:match[i+1]])
			}
			return row.Value{}
		}, args[1], append(args, Number("0"))[2])
	}
	l.add("REGEXP_EXTRACT", takes(str, str), extract)
	l.add("REGEXP_EXTRACT", takes(str, str, row.Int32), extract)
	l.add("REGEXP_SPLIT_TO_ARRAY", takes(str, str), func(name string, args []*expr.Expr) *expr.Expr {
		re := patternOf(args[1])
		return expr.Map(name+" "+re.String(), row.ArrayOf(String), args[0], func(v row.Value) row.Value { return texts(re.Split(v.Str(), -1)) })
	})
	l.add("REGEXP_REPLACE", takes(str, str, str), func(name string, args []*expr.Expr) *expr.Expr {
		re := patternOf(args[1])
		return expr.Lenient(name+" "+re.String(), String, func(a row.Row) row.Value {
			s, done := a[0].Str(), 0
			var out []byte
			for _, match := range re.FindAllStringSubmatchIndex(s, -1) {
				out, done = re.ExpandString(append(out, s[done:match[0]]...), a[1].Str(), s, match), match[1]
				expr.CheckLength(len(out))
			}
			return text(row.Borrow(append(out, s[done:]...)))
		}, args[0], expr.Map("TEMPLATE", String, args[2], template))
	})
	l.add("EXTRACTJSONFIELD", takes(str, str), func(name string, args []*expr.Expr) *expr.Expr {
		path := expr.ConstantText(args[1], "a JSON path")
		if !jsonPath.MatchString(path) {
			badLiteral(path, "JSON path", "write it like '$.order.lines[0].sku'")
		}
		steps := expr.Const(row.ArrayOf(String), texts(jsonStep.FindAllString(path[1:], -1)))
		return expr.OrNull(name, func(a []*expr.Expr) *expr.Expr { return expr.Call("#>>", expr.Cast(a[0], row.Of(row.JSON)), a[1]) }, args[0], steps)
	})
}

// template turns Java's replacement text, with $1 and backslashes, into Go's.
func template(v row.Value) row.Value {
	return text(groupRef.ReplaceAllStringFunc(v.Str(), func(part string) string {
		if part[0] == '$' {
			return "${" + part[1:] + "}"
		}
		return strings.ReplaceAll(part[1:], "$", "$$")
	}))
}

func patternOf(e *expr.Expr) *regexp.Regexp {
	re, err := regexp.Compile(expr.ConstantText(e, "a regular expression"))
	if err != nil {
		fault.Unsupported("correct the pattern, and do without look-around and back-references", "%v", err)
	}
	return re
}
