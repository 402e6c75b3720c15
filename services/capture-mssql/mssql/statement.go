package mssql

import (
	"strconv"
	"strings"

	"braid/pkg/capture"
)

// statement is T-SQL with its parameters. Values reach the server only as
// parameters, and names only through quote.
type statement struct {
	strings.Builder
	args []any
}

func query(text string, args ...any) *statement {
	q := &statement{args: args}
	return q.add(text)
}

func (q *statement) add(parts ...string) *statement {
	for _, p := range parts {
		q.WriteString(p)
	}
	return q
}

// bind adds a parameter and returns its name.
func (q *statement) bind(v any) string {
	q.args = append(q.args, v)
	return "@p" + strconv.Itoa(len(q.args))
}

func quote(name string) string { return "[" + strings.ReplaceAll(name, "]", "]]") + "]" }

func quoteTable(n capture.TableName) string { return quote(n.Schema) + "." + quote(n.Name) }

// literal writes text into the SQL that a fix shows.
func literal(text string) string { return "N'" + strings.ReplaceAll(text, "'", "''") + "'" }

// mark is a place in one column of an index.
type mark struct {
	column     string
	value      string // an expression; empty for NULL, which sorts first
	descending bool
}

func (m mark) at() string {
	if m.value == "" {
		return m.column + " IS NULL"
	}
	return m.column + " = " + m.value
}

func (m mark) past() string {
	switch {
	case m.value == "":
		return m.column + " IS NOT NULL"
	case m.descending:
		return m.column + " < " + m.value
	}
	return m.column + " > " + m.value
}

// past is the condition that a row follows some marks in index order, and that
// its first column meets limit, if there is one. Every alternative is a single
// range of the index, so the server seeks even deep into a run of equal first columns.
func past(marks []mark, limit string) string {
	var alternatives, equal []string
	for i, m := range marks {
		terms := append(equal[:i:i], m.past())
		if i == 0 && limit != "" {
			terms = append(terms, limit)
		}
		alternatives, equal = append(alternatives, "("+strings.Join(terms, " AND ")+")"), append(equal, m.at())
	}
	return strings.Join(alternatives, " OR ")
}
