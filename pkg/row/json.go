package row

import (
	"fmt"
	"strconv"
	"strings"
)

// AppendJSON adds v, of type t, as PostgreSQL's to_json writes it. Only
// objects, at any depth, need their type: for other values t may be nil.
func AppendJSON(dst []byte, t *Type, v Value) []byte {
	switch v.kind {
	case Null:
		return append(dst, "null"...)
	case Bool:
		return strconv.AppendBool(dst, v.Bool())
	case Int16, Int32, Int64, JSON:
		return AppendText(dst, v)
	case Float32, Float64, Decimal:
		if out := AppendText(dst, v); leadingDigits(Borrow(out[len(out)-1:])) == 1 {
			return out
		}
	case Date, Timestamp, TimestampTZ:
		return append(appendTemporal(append(dst, '"'), v, true), '"')
	case Text:
		return AppendJSONString(dst, v.s)
	case Array, Object:
		return appendJSONList(dst, t, v)
	}
	return AppendJSONString(dst, v.String())
}

// AppendObject adds a row as a JSON object with a member for each column.
func AppendObject(dst []byte, columns []Column, r Row) []byte {
	return AppendJSON(dst, &Type{Kind: Object, Fields: columns}, NewList(Object, r...))
}

func appendJSONList(dst []byte, t *Type, v Value) []byte {
	brackets := "[]"
	if v.kind == Object {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, item := range v.Items() {
		if i > 0 {
			dst = append(dst, ',')
		}
		itemType := t
		if v.kind == Object {
			dst, itemType = append(AppendJSONString(dst, t.Fields[i].Name), ':'), &t.Fields[i].Type
		} else if t != nil && t.Elem != nil {
			itemType = t.Elem
		}
		dst = AppendJSON(dst, itemType, item)
	}
	return append(dst, brackets[1])
}

var escaped = func() (set [256]bool) {
	for c := range set {
		set[c] = c < ' ' || c == '"' || c == '\\'
	}
	return set
}()

// AppendJSONString adds s in quotes, escaping what PostgreSQL escapes and no more.
func AppendJSONString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	plain := 0
	for i := range len(s) {
		c := s[i]
		if !escaped[c] {
			continue
		}
		dst, plain = append(dst, s[plain:i]...), i+1
		if c >= ' ' {
			dst = append(dst, '\\', c)
		} else if short := strings.IndexByte("\b\f\n\r\t", c); short >= 0 {
			dst = append(dst, '\\', "bfnrt"[short])
		} else {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(append(dst, s[plain:]...), '"')
}
