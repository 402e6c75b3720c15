// Package ksql is the front end for ksqlDB's language. It parses statements,
// and lowers their queries to the same plans as views.
//
//	statements, err := ksql.Parse(script)
//	source, err := ksql.Declare(ctx, create, registry) // CREATE ... WITH
//	query, err := ksql.Plan(statement, sources)        // CREATE ... AS SELECT, or SELECT
//
// Invariant: a statement either has ksqlDB's meaning or is refused. Errors are
// problem.Errors with a fix, and a place in the script.
package ksql

import (
	"github.com/alecthomas/participle/v2/lexer"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/ksql/fn"
)

// The limits on a script.
const (
	MaxScript    = 4 << 20
	MaxStatement = 128 << 10
	// MaxDepth bounds nested brackets and CASEs plus chained operators.
	MaxDepth = 300
	// MaxTypeDepth bounds the nesting of arrays and structs.
	MaxTypeDepth = 32
	MaxColumns   = 1664
	MaxJoins     = 50
)

// TypeName spells a type as a statement would.
func TypeName(t row.Type) string { return fn.TypeName(t) }

// Quote returns a name in backticks.
func Quote(name string) string { return fn.Quote(name) }

// Functions returns the names of all functions and aggregates, in order.
func Functions() []string { return fn.Names() }

// AppendText appends a value as ksqlDB prints it.
func AppendText(dst []byte, t row.Type, v row.Value) []byte { return fn.AppendText(dst, t, v) }

func placeOf(p lexer.Position) problem.Place { return problem.Place{Line: p.Line, Column: p.Column} }

// refuse raises a problem.
func refuse(at problem.Place, code, fix, format string, args ...any) {
	fault.Raise(problem.New(code, format, args...).WithFix("%s", fix).At(at))
}

// attempt runs f. A problem that it raises without a place gets the one that at then holds.
func attempt(at *problem.Place, f func()) error {
	return fault.TryAt(func() problem.Place { return *at }, f)
}

func refuseWindow(at problem.Place, what string) {
	refuse(at, "sql.window", "group by a column that holds the period, or join the stream to a table", "%s needs windows, which are not supported", what)
}
