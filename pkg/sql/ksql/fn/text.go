package fn

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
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
}

// addPlaces adds the functions that go between a thing and its number.
func (l library) addPlaces() {
	const str, number = row.Text, row.Int32
	l.add("INSTR", takes(str, str, number), func(name string, args []*expr.Expr) *expr.Expr { return Call(name, append(args, Number("1"))...) })
	l.add("INSTR", takes(str, str, number, number), givesAlways(Int, func(a row.Row) row.Value {
		switch {
		case a[2].IsNull() || a[3].IsNull():
			return row.Value{}
		case a[0].IsNull() || a[1].IsNull():
			return integer(number, 0)
		}
		return integer(number, int64(position(a[0].Str(), a[1].Str(), int(a[2].Int()), int(a[3].Int()))))
	}))
	l.addVariadic("ELT", takes(number, str), givesAlways(String, func(a row.Row) row.Value {
		if n := int(a[0].Int()); n >= 1 && n < len(a) {
			return a[n]
		}
		return row.Value{}
	}))
	l.addVariadic("FIELD", takes(str, str), givesAlways(Int, func(a row.Row) row.Value {
		return integer(number, int64(1+slices.IndexFunc(a[1:], func(v row.Value) bool { return !v.IsNull() && row.Compare(v, a[0]) == 0 })))
	}))
	l.add("CHR", takes(number), gives(String, func(a row.Row) row.Value {
		if r := rune(a[0].Int()); utf8.ValidRune(r) {
			return text(string(r))
		}
		return row.Value{}
	}))
}

// position returns where in s the nth part begins, or 0. It searches from the character at start, and backward if that is negative.
func position(s, part string, start, nth int) int {
	size := utf8.RuneCountInString(s)
	switch {
	case start == 0 || nth < 1 || max(start, -start) > size:
		return 0
	case start < 0:
		if found := position(reversed(s), reversed(part), -start, nth); found > 0 {
			return size - found - utf8.RuneCountInString(part) + 2
		}
		return 0
	}
	for at := len(expr.Characters(s, 0, int64(start-1))); at < len(s); {
		i := strings.Index(s[at:], part)
		if i < 0 {
			break
		}
		if nth--; nth == 0 {
			return utf8.RuneCountInString(s[:at+i]) + 1
		}
		_, width := utf8.DecodeRuneInString(s[at+i:])
		at += i + width
	}
	return 0
}

func reversed(s string) string {
	chars := []rune(s)
	slices.Reverse(chars)
	return string(chars)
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
