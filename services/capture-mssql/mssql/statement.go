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
