// Package sql turns a view's SQL, which is PostgreSQL's in syntax and in
// meaning, into a plan for the joiner.
//
//	refs, err := sql.Tables(text)       // which relations to ask the sources about
//	p, err := sql.Plan(text, relations) // the stages; their Inputs list the columns used
//
// Invariant: a query either gives PostgreSQL's answer or is refused. Errors are
// problem.Errors whose line and column are within the text.
//
// Package pg binds the text to typed expressions (expr, agg) and a query, which
// package lower turns into stages. Package ksql does the same as pg for
// ksqlDB's language. Only those two know any syntax.
package sql

import (
	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/ident"
	"braid/pkg/sql/pg"
)

type (
	// Ref is one mention of a relation: its name's parts and its place.
	Ref = pg.Ref
	// Name is one part of a name, and whether it was quoted.
	Name = ident.Name
)

// Tables returns each mention of a relation, in the order of the text.
func Tables(text string) ([]Ref, error) { return pg.Tables(text) }

// Match returns the place of the one candidate that parts names, as Plan would
// find it. Its error suggests a name, and has no place.
func Match(parts []Name, candidates [][]string) (int, error) {
	i, p := ident.Match("table", parts, candidates)
	if p != nil {
		return -1, p
	}
	return i, nil
}

// Plan plans a view. Planning it again with each table cut down to its key and
// the columns in the stages' Inputs gives the same fingerprints.
func Plan(text string, relations []plan.Relation) (*plan.Plan, error) {
	return pg.Plan(text, relations)
}

// ParseType reads a PostgreSQL type's name, such as numeric(10,2) or text[].
func ParseType(name string) (row.Type, error) { return pg.ParseType(name) }
