// Package jsontext reads and rewrites JSON text as PostgreSQL's json and jsonb do.
//
// Invariant: numbers keep every digit. Only Valid checks its input; the other
// functions give some answer, and never panic, for text that is not JSON.
package jsontext

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

const space = " \t\r\n"

// maxDepth bounds the nesting that is rewritten, since each level scans its text again.
const maxDepth = 200

// Valid reports whether s is JSON.
func Valid(s string) bool { return json.Valid([]byte(s)) }

// TypeOf returns what json_typeof does.
func TypeOf(s string) string {
	switch s = strings.TrimLeft(s, space); s[:min(len(s), 1)] {
	case "{":
		return "object"
	case "[":
		return "array"
	case `"`:
		return "string"
	case "t", "f":
		return "boolean"
	case "n", "":
		return "null"
	}
	return "number"
}

// cut splits off the value that s starts with, and drops the punctuation after it.
func cut(s string) (value, rest string) {
	depth, quoted := 0, false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			return strings.Trim(s[:i], space), s[i+1:]
		}
	}
	return strings.Trim(s, space), ""
}

// Members ranges over an object's keys and values, or an array's values.
func Members(s string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		kind := TypeOf(s)
		if kind != "object" && kind != "array" {
			return
		}
		for rest := strings.TrimLeft(s, space)[1:]; ; {
			var key, value string
			if kind == "object" {
				key, rest = cut(rest)
			}
			if value, rest = cut(rest); value == "" || !yield(Unquote(key), value) {
				return
			}
		}
	}
}

// Unquote returns a string's content, and any other value as it is written.
func Unquote(s string) string {
	if len(s) < 2 || s[0] != '"' {
		return s
	}
	if !strings.Contains(s, `\`) {
		return s[1 : len(s)-1]
	}
	var text string
	if json.Unmarshal([]byte(s), &text) != nil || strings.Contains(text, "\x00") {
		fault.Value("a JSON string has an escape that text cannot hold")
	}
	return text
}

// Field returns the last value that an object has for key.
func Field(s, key string) (value string, found bool) {
	if TypeOf(s) == "object" {
		for k, v := range Members(s) {
			if k == key {
				value, found = v, true
			}
		}
	}
	return value, found
}

// Len counts an array's or object's members.
func Len(s string) (n int) {
	for range Members(s) {
		n++
	}
	return n
}

// Element returns an array's item, counting from 0, or from the end if i is negative.
func Element(s string, i int) (string, bool) {
	if TypeOf(s) != "array" {
		return "", false
	}
	if i < 0 {
		i += Len(s)
	}
	for _, v := range Members(s) {
		if i--; i == -1 {
			return v, true
		}
	}
	return "", false
}

// Normalize returns s as jsonb prints it.
func Normalize(s string) string { return row.Borrow(rewrite(nil, s, false, 0)) }

// Canonical is Normalize with numbers trimmed, so that equal values have the same text.
func Canonical(s string) string { return row.Borrow(rewrite(nil, s, true, 0)) }

func checkDepth(depth int) {
	if depth > maxDepth {
		fault.Value("a JSON value is nested more than %d deep", maxDepth)
	}
}

func rewrite(dst []byte, s string, trim bool, depth int) []byte {
	checkDepth(depth)
	s = strings.Trim(s, space)
	kind := TypeOf(s)
	switch kind {
	case "string":
		return row.AppendJSONString(dst, Unquote(s))
	case "number":
		v, err := row.Parse(&row.Type{Kind: row.Decimal}, s)
		if err != nil {
			fault.Range(row.Decimal)
		}
		if trim {
			v = num.Trim(v)
		}
		return row.AppendText(dst, v)
	case "boolean", "null":
		return append(dst, s...)
	}
	type member struct{ key, value string }
	var members []member
	for key, value := range Members(s) {
		members = append(members, member{key, value})
	}
	brackets := "[]"
	if kind == "object" {
		brackets = "{}"
		slices.Reverse(members) // of two values for one key, the last stays
		slices.SortStableFunc(members, func(a, b member) int { return cmp.Or(len(a.key)-len(b.key), cmp.Compare(a.key, b.key)) })
		members = slices.CompactFunc(members, func(a, b member) bool { return a.key == b.key })
	}
	dst = append(dst, brackets[0])
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if kind == "object" {
			dst = append(row.AppendJSONString(dst, m.key), ": "...)
		}
		dst = rewrite(dst, m.value, trim, depth+1)
	}
	return append(dst, brackets[1])
}

// Contains is jsonb's @>, for Canonical texts.
func Contains(outer, inner string) bool {
	if kind := TypeOf(inner); TypeOf(outer) == "array" && kind != "array" && kind != "object" {
		inner = "[" + inner + "]"
	}
	return contains(outer, inner)
}

func contains(outer, inner string) bool {
	kind := TypeOf(inner)
	if kind != TypeOf(outer) || kind != "array" && kind != "object" {
		return outer == inner
	}
wanted:
	for key, value := range Members(inner) {
		for k, v := range Members(outer) {
			if k == key && contains(v, value) {
				continue wanted
			}
		}
		return false
	}
	return true
}

// Has is jsonb's ?: whether key is a key of the object, or a string in the array.
func Has(s, key string) bool {
	_, found := Field(s, key)
	return found || Contains(Canonical(s), string(row.AppendJSONString(nil, key)))
}

// Concat is jsonb's ||.
func Concat(a, b string) string {
	brackets := "[]"
	if TypeOf(a) == "object" && TypeOf(b) == "object" {
		brackets = "{}"
	}
	var parts []string
	for _, s := range []string{a, b} {
		if s = Normalize(s); strings.HasPrefix(s, brackets[:1]) {
			s = s[1 : len(s)-1]
		}
		if s != "" {
			parts = append(parts, s)
		}
	}
	return Normalize(brackets[:1] + strings.Join(parts, ",") + brackets[1:])
}

// Without is jsonb's -: it removes a key from an object, or a string from an array.
func Without(s, key string) string {
	kind := TypeOf(s)
	if kind != "object" && kind != "array" {
		fault.Value("cannot delete from a JSON %s", kind)
	}
	return Normalize(string(prune(nil, s, 0, func(depth int, inObject bool, k, v string) bool {
		return depth == 0 && (inObject && k == key || !inObject && TypeOf(v) == "string" && Unquote(v) == key)
	})))
}

// StripNulls removes the objects' null members, at any depth.
func StripNulls(s string) []byte {
	return prune(nil, s, 0, func(_ int, inObject bool, _, v string) bool { return inObject && v == "null" })
}

// prune appends s without spaces, and without the members that drop picks.
func prune(dst []byte, s string, depth int, drop func(depth int, inObject bool, key, value string) bool) []byte {
	checkDepth(depth)
	s = strings.Trim(s, space)
	kind := TypeOf(s)
	if kind != "object" && kind != "array" {
		return append(dst, s...)
	}
	dst = append(dst, s[0])
	start := len(dst)
	for key, value := range Members(s) {
		if drop(depth, kind == "object", key, value) {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if kind == "object" {
			dst = append(row.AppendJSONString(dst, key), ':')
		}
		dst = prune(dst, value, depth+1, drop)
	}
	return append(dst, s[len(s)-1])
}
