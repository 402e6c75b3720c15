package mssqlsim

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/shopspring/decimal"
)

const defaultCollation = "SQL_Latin1_General_CP1_CI_AS"

// checkCollation accepts the Latin1_General family only.
func checkCollation(name string) string {
	if fold(name) == "database_default" {
		return ""
	}
	if !strings.HasPrefix(strings.TrimPrefix(fold(name), "sql_"), "latin1_general_") {
		panic(newError(448, "Invalid collation '%s'.", name))
	}
	return name
}

func (t sqlType) collationName() string { return cmp.Or(t.collation, defaultCollation) }

func (t sqlType) utf8() bool {
	return t.collation != "" && !t.unicode() && strings.HasSuffix(fold(t.collation), "_utf8")
}

// ordering is how the values of a type sort. Types with equal orderings can share an index seek.
type ordering struct {
	class         class
	binary        bool
	caseSensitive bool
	wordSort      bool // hyphens and apostrophes only break ties
}

func (t sqlType) ordering() ordering {
	o := ordering{class: t.class()}
	if o.class == cText {
		name := fold(t.collationName())
		o.binary = strings.Contains(name, "_bin")
		o.caseSensitive = o.binary || strings.Contains(name, "_cs")
		o.wordSort = !o.binary && (t.unicode() || !strings.HasPrefix(name, "sql_"))
	}
	return o
}

// guidOrder lists a uniqueidentifier's wire bytes, most significant first.
var guidOrder = [16]int{10, 11, 12, 13, 14, 15, 8, 9, 6, 7, 4, 5, 0, 1, 2, 3}

// compare orders two values, NULL first.
func (o ordering) compare(a, b any) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return -1
	case b == nil:
		return 1
	}
	switch o.class {
	case cInt:
		return cmp.Compare(a.(int64), b.(int64))
	case cDecimal:
		return a.(decimal.Decimal).Cmp(b.(decimal.Decimal))
	case cFloat:
		return cmp.Compare(a.(float64), b.(float64))
	case cTime:
		return a.(time.Time).Compare(b.(time.Time))
	case cBytes:
		return bytes.Compare(bytes.TrimRight(a.([]byte), "\x00"), bytes.TrimRight(b.([]byte), "\x00"))
	case cGUID:
		x, y := a.([]byte), b.([]byte)
		for _, i := range guidOrder {
			if x[i] != y[i] {
				return cmp.Compare(x[i], y[i])
			}
		}
		return 0
	}
	return o.compareText(strings.TrimRight(a.(string), " "), strings.TrimRight(b.(string), " "))
}

func (o ordering) compareText(a, b string) int {
	if o.binary {
		return strings.Compare(a, b)
	}
	if o.wordSort {
		if c := compareFolded(a, b, "-'"); c != 0 {
			return c
		}
	}
	if c := compareFolded(a, b, ""); c != 0 || !o.caseSensitive {
		return c
	}
	return strings.Compare(b, a) // lower case first
}

func compareFolded(a, b, ignored string) int {
	for {
		a, b = strings.TrimLeft(a, ignored), strings.TrimLeft(b, ignored)
		if a == "" || b == "" {
			return cmp.Compare(len(a), len(b))
		}
		x, n := utf8.DecodeRuneInString(a)
		y, m := utf8.DecodeRuneInString(b)
		if c := cmp.Compare(unicode.ToLower(x), unicode.ToLower(y)); c != 0 {
			return c
		}
		a, b = a[n:], b[m:]
	}
}

// hashKey is equal for values that compare equal.
func (o ordering) hashKey(v any) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case string:
		if !o.caseSensitive {
			v = fold(v)
		}
		return fmt.Sprintf("%q", strings.TrimRight(v, " "))
	case time.Time:
		return v.UTC().String()
	}
	return fmt.Sprint(v)
}

// identical reports whether two values of one column have the same stored bytes.
func identical(a, b any) bool {
	switch x := a.(type) {
	case []byte:
		y, ok := b.([]byte)
		return ok && bytes.Equal(x, y)
	case decimal.Decimal:
		y, ok := b.(decimal.Decimal)
		return ok && x.Equal(y)
	case time.Time:
		y, ok := b.(time.Time)
		return ok && x.Format(time.RFC3339Nano) == y.Format(time.RFC3339Nano)
	}
	return a == b
}
