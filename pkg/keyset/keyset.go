// Package keyset pages through a SQL table in the order of its key, for
// databases that seek only on conditions that are spelled out column by column.
//
// Invariant: only the database compares keys, so its collations decide the order.
package keyset

import (
	"cmp"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/row"
)

// Range is the keys that follow a key, or a prefix of one, up to a value of the first column.
type Range struct {
	After   row.Row   // empty: from the start
	Through row.Value // NULL: to the end
}

// Encode returns the stored form.
func (r Range) Encode() capture.Range { return row.Append(row.Append(nil, r.Through), r.After...) }

// Decode is the inverse of Encode.
func Decode(b capture.Range) Range {
	values := row.Decode(nil, b)
	return Range{After: values[1:], Through: values[0]}
}

// Even cuts all keys into at most n ranges, at even distances between the least and the greatest integer in the first column.
func Even(kind row.Kind, low, high int64, n int) (ranges []capture.Range) {
	var next Range
	step := uint64(max(high, low)-low) / uint64(max(n, 1))
	for i := 1; i < n && step > 0; i++ {
		next.Through = row.NewInt(kind, low+int64(step*uint64(i)))
		ranges, next = append(ranges, next.Encode()), Range{After: row.Row{next.Through}}
	}
	return append(ranges, next.Encode())
}

// Mark is a place in one column of an index, as the conditions that a row is at it, and past it.
type Mark struct{ At, Past string }

// MarkOf returns the place of a value, which is an expression, or empty for a NULL that sorts first.
func MarkOf(column, value string, descending bool) Mark {
	switch {
	case value == "":
		return Mark{column + " IS NULL", column + " IS NOT NULL"}
	case descending:
		return Mark{column + " = " + value, column + " < " + value}
	}
	return Mark{column + " = " + value, column + " > " + value}
}

// Past is the condition that a row follows some marks in index order, and that
// its first column meets limit, if there is one. Every alternative is a single
// range of the index, so the server seeks even deep into a run of equal first columns.
func Past(marks []Mark, limit string) string {
	var alternatives, equal []string
	for i, m := range marks {
		terms := append(equal[:i:i], m.Past)
		if i == 0 && limit != "" {
			terms = append(terms, limit)
		}
		alternatives, equal = append(alternatives, "("+strings.Join(terms, " AND ")+")"), append(equal, m.At)
	}
	return cmp.Or(strings.Join(alternatives, " OR "), limit, "1 = 1")
}

// AnyOf is the condition that a row has one of the keys, each of which has the width that mark's column counts up to.
func AnyOf(keys []row.Row, width int, mark func(key row.Row, column int) Mark) string {
	alternatives, terms := make([]string, len(keys)), make([]string, width)
	for i, key := range keys {
		for column := range terms {
			terms[column] = mark(key, column).At
		}
		alternatives[i] = "(" + strings.Join(terms, " AND ") + ")"
	}
	return strings.Join(alternatives, " OR ")
}
