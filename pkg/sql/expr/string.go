package expr

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// maxText bounds the bytes of text that a function builds.
const maxText = 16 << 20

// CheckLength raises a problem if text of so many bytes is more than a function may build.
func CheckLength(bytes int64) {
	if bytes > maxText {
		fault.Value("the text would be longer than %d MiB", maxText>>20)
	}
}

// offset returns where s's first n characters end.
func offset(s string, n int64) int {
	for i := range s {
		if n--; n < 0 {
			return i
		}
	}
	return len(s)
}

func length(s string) int64 { return int64(utf8.RuneCountInString(s)) }

func (l library) addStrings() {
	const str, number = row.Text, row.Int32
	for names, f := range map[string]func(string) string{
		"lower": strings.ToLower, "upper": strings.ToUpper, "initcap": initcap,
		"reverse": func(s string) string {
			runes := []rune(s)
			slices.Reverse(runes)
			return string(runes)
		},
	} {
		l.add(names, takes(str), str, func(a row.Row) row.Value { return text(f(a[0].Str())) })
	}
	for name, trim := range map[string]func(s, set string) string{"btrim": strings.Trim, "ltrim": strings.TrimLeft, "rtrim": strings.TrimRight} {
		l.add(name, takes(str), str, func(a row.Row) row.Value { return text(trim(a[0].Str(), " ")) })
		l.add(name, takes(str, str), str, func(a row.Row) row.Value { return text(trim(a[0].Str(), a[1].Str())) })
	}
	for name, left := range map[string]bool{"lpad": true, "rpad": false} {
		l.add(name, takes(str, number), str, func(a row.Row) row.Value { return pad(a[0].Str(), a[1].Int(), " ", left) })
		l.add(name, takes(str, number, str), str, func(a row.Row) row.Value { return pad(a[0].Str(), a[1].Int(), a[2].Str(), left) })
	}
	for _, k := range takes(str, row.Bytes) {
		l.add("octet_length", takes(k), number, func(a row.Row) row.Value { return integer(len(a[0].Str())) })
		l.add("md5", takes(k), str, func(a row.Row) row.Value {
			sum := md5.Sum([]byte(a[0].Str()))
			return text(hex.EncodeToString(sum[:]))
		})
		l.add("||", takes(k, k), k, func(a row.Row) row.Value { return row.NewString(k, a[0].Str()+a[1].Str()) })
	}
	l.add("sha256", takes(row.Bytes), row.Bytes, func(a row.Row) row.Value {
		sum := sha256.Sum256([]byte(a[0].Str()))
		return row.NewString(row.Bytes, string(sum[:]))
	})
	l.add("length char_length character_length", takes(str), number, func(a row.Row) row.Value { return row.NewInt(number, length(a[0].Str())) })
	l.add("length", takes(row.Bytes), number, func(a row.Row) row.Value { return integer(len(a[0].Str())) })
	l.add("substr substring", takes(str, number), str, func(a row.Row) row.Value { return substring(a[0].Str(), a[1].Int(), 2*math.MaxInt32) })
	l.add("substr substring", takes(str, number, number), str, func(a row.Row) row.Value { return substring(a[0].Str(), a[1].Int(), a[2].Int()) })
	l.add("left", takes(str, number), str, func(a row.Row) row.Value {
		s, n := a[0].Str(), a[1].Int()
		if n < 0 {
			n += length(s)
		}
		return text(s[:offset(s, n)])
	})
	l.add("right", takes(str, number), str, func(a row.Row) row.Value {
		s, skip := a[0].Str(), -a[1].Int()
		if skip <= 0 {
			skip += length(s)
		}
		return text(s[offset(s, skip):])
	})
	l.add("strpos position", takes(str, str), number, func(a row.Row) row.Value {
		before, _, found := strings.Cut(a[0].Str(), a[1].Str())
		if !found {
			return integer(0)
		}
		return row.NewInt(number, length(before)+1)
	})
	l.add("starts_with ^@", takes(str, str), row.Bool, func(a row.Row) row.Value { return row.NewBool(strings.HasPrefix(a[0].Str(), a[1].Str())) })
	l.add("replace", takes(str, str, str), str, replace)
	l.add("translate", takes(str, str, str), str, translate)
	l.add("split_part", takes(str, str, number), str, splitPart)
	l.add("repeat", takes(str, number), str, func(a row.Row) row.Value {
		CheckLength(int64(len(a[0].Str())) * a[1].Int())
		return text(strings.Repeat(a[0].Str(), int(max(a[1].Int(), 0))))
	})
	l.add("ascii", takes(str), number, func(a row.Row) row.Value {
		for _, r := range a[0].Str() {
			return integer(int(r))
		}
		return integer(0)
	})
	l.add("chr", takes(number), str, func(a row.Row) row.Value {
		r := rune(a[0].Int())
		if r == 0 || !utf8.ValidRune(r) {
			fault.Value("chr was given a number that is no character")
		}
		return text(string(r))
	})
	l.addSpecial("encode", 2, encode)
	l.addSpecial("concat concat_ws", -1, concat)
	l.addSpecial("format", -1, formatText)
	l.addSpecial("||", 2, concatenate)
	l.addSpecial("octet_length", 1, func(name string, args []*Expr) *Expr {
		if args[0].Type.Flavor != row.Char {
			return nil
		}
		return Call(name, padded(args[0]))
	})
	l.addSpecial("strpos replace translate split_part regexp_replace", -1, func(name string, args []*Expr) *Expr {
		if len(args) > 0 && args[0].Type.Flavor == row.CIText {
			refuseCIText(name)
		}
		return nil
	})
}

func refuseCIText(function string) {
	fault.Unsupported("cast it to text, and use lower() to ignore case", "%s of a citext value is not supported", function)
}

// padded returns a char(n) as text with its padding, which a cast would drop.
func padded(e *Expr) *Expr {
	if e.Type.Flavor == row.Char {
		return relabel("padded", textType, e)
	}
	return e
}

func initcap(s string) string {
	inWord := false
	return strings.Map(func(r rune) rune {
		was := inWord
		if inWord = unicode.IsLetter(r) || r >= '0' && r <= '9'; was {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, s)
}

func substring(s string, start, count int64) row.Value {
	if count < 0 {
		fault.Value("a substring's length cannot be negative")
	}
	return text(s[offset(s, start-1):offset(s, start-1+count)])
}

func pad(s string, width int64, fill string, left bool) row.Value {
	s = s[:offset(s, width)]
	missing := width - length(s)
	if missing <= 0 || fill == "" {
		return text(s)
	}
	CheckLength(missing)
	fill = strings.Repeat(fill, int(missing/length(fill))+1)
	if fill = fill[:offset(fill, missing)]; left {
		return text(fill + s)
	}
	return text(s + fill)
}

func replace(a row.Row) row.Value {
	s, from, to := a[0].Str(), a[1].Str(), a[2].Str()
	if from == "" {
		return a[0]
	}
	CheckLength(int64(strings.Count(s, from)) * int64(len(to)-len(from)))
	return text(strings.ReplaceAll(s, from, to))
}

func translate(a row.Row) row.Value {
	from, to := []rune(a[1].Str()), []rune(a[2].Str())
	return text(strings.Map(func(r rune) rune {
		switch i := slices.Index(from, r); {
		case i < 0:
			return r
		case i < len(to):
			return to[i]
		}
		return -1
	}, a[0].Str()))
}

func split(s, separator string) []string {
	if separator == "" {
		return []string{s}
	}
	return strings.Split(s, separator)
}

func splitPart(a row.Row) row.Value {
	parts, n := split(a[0].Str(), a[1].Str()), int(a[2].Int())
	if n == 0 {
		fault.Value("split_part counts fields from 1")
	}
	if n < 0 {
		n += len(parts) + 1
	}
	if n < 1 || n > len(parts) {
		return text("")
	}
	return text(parts[n-1])
}

func encode(_ string, args []*Expr) *Expr {
	const base64Line = 76
	format := strings.ToLower(ConstantText(args[1], "encode's format"))
	if format != "hex" && format != "base64" {
		fault.Unsupported("use 'hex' or 'base64'", "the encoding %q is not supported", format)
	}
	return Map("encode_"+format, textType, As(args[0], row.Bytes), func(v row.Value) row.Value {
		if format == "hex" {
			return text(hex.EncodeToString([]byte(v.Str())))
		}
		var out []byte
		for line := range slices.Chunk([]byte(v.Str()), base64Line/4*3) {
			if out = base64.StdEncoding.AppendEncode(out, line); len(line) == base64Line/4*3 {
				out = append(out, '\n')
			}
		}
		return text(row.Borrow(out))
	})
}

// concatenate is || between text and a value of another type, which is cast.
func concatenate(name string, args []*Expr) *Expr {
	textual := func(e *Expr) bool { return isString(e.Type) || e.untyped() }
	for i, e := range args {
		other := args[1-i]
		ownOperator := other.untyped() && (e.Type.Kind == row.Bytes || e.Type.Flavor == row.JSONB)
		if !textual(e) && textual(other) && !ownOperator && !isArray(e.Type) {
			return Call(name, Cast(args[0], textType), Cast(args[1], textType))
		}
	}
	return nil
}

// printed returns the text that PostgreSQL would send for e.
func printed(e *Expr) *Expr {
	e = flatten(Typed(e))
	convert := printer(e.Type)
	if convert == nil {
		fault.Unsupported("use to_json", "a value of type %s cannot be written as text", typeName(e.Type))
	}
	return Map("print", textType, e, convert)
}

// concat joins the arguments that are not NULL.
func concat(name string, args []*Expr) *Expr {
	if name == "concat" {
		args = append([]*Expr{Literal("")}, args...)
	}
	if len(args) < 2 {
		return nil
	}
	return node("concat_ws", textType, append([]*Expr{As(args[0], row.Text)}, each(args[1:], printed)...), func(evals []Eval) Eval {
		var out []byte
		return func() row.Value {
			separator, next := evals[0](), ""
			if separator.IsNull() {
				return separator
			}
			out = out[:0]
			for _, eval := range evals[1:] {
				if v := eval(); !v.IsNull() {
					out, next = append(append(out, next...), v.Str()...), separator.Str()
				}
			}
			return text(row.Borrow(out))
		}
	})
}

// formatText is format() with %s and %%.
func formatText(_ string, args []*Expr) *Expr {
	if len(args) == 0 {
		return nil
	}
	rest, args := ConstantText(args[0], "the format"), args[1:]
	var parts []*Expr
	for {
		plain, after, more := strings.Cut(rest, "%")
		switch parts = append(parts, Literal(plain)); {
		case !more:
			return concat("concat", parts)
		case strings.HasPrefix(after, "%"):
			parts = append(parts, Literal("%"))
		case !strings.HasPrefix(after, "s"):
			fault.Unsupported("use %s, with lpad or rpad for a width", "format supports only %%s and %%%%")
		case len(args) == 0:
			fault.Type("give an argument for each %s", "format has too few arguments")
		default:
			parts, args = append(parts, args[0]), args[1:]
		}
		rest = after[1:]
	}
}
