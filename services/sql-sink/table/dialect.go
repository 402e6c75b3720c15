// Package table is a SQL table as a target of package sink. A Dialect supplies
// what is particular to a database.
//
// Invariant: rows change only in a transaction that first updates a checkpoint
// which still has the writer's revision and epoch, and that commits only if the
// table still has the definition that the rows were encoded for. A value is
// encoded only if its column will give it back unchanged.
package table

import (
	"context"
	"errors"
	"fmt"

	"braid/pkg/problem"
	"braid/pkg/row"
)

// Dialect is a database, and the way to speak to it. It is safe for concurrent use.
type Dialect interface {
	Connect(ctx context.Context) (Conn, error)
	Syntax() *Syntax
	// TypeOf spells, as the catalog does, the type of a new column that holds values of type t.
	// keys counts the key's columns if this is one of them, and is otherwise 0.
	TypeOf(t row.Type, keys int) string
	// Redefine returns the clauses of ALTER TABLE that give a column this type and nullability.
	Redefine(c *Column, sqlType string, notNull bool) string
	// DropKey returns the clause of ALTER TABLE that drops a key.
	DropKey(u Unique) string
	// Misnamed says why a table or a column cannot have a name, or nothing if it can.
	Misnamed(name string, column bool) string
}

// Syntax is the fixed words of a Dialect.
type Syntax struct {
	// Server names the database for people.
	Server string
	Quote  func(parts ...string) string
	// OpenString starts a string in which a backslash escapes.
	OpenString string
	// FoldsColumns says that two columns cannot differ in letter case alone.
	FoldsColumns bool
	// Begin starts a transaction in which each statement meets its own constraints.
	Begin string
	// Impatience makes a session give up on locks, and makes the server end it if its client stalls.
	Impatience string
	// SkipDuplicates ends an INSERT into a table with a column named target.
	SkipDuplicates string
	// ShortText and LongText are types of text that is compared by its bytes. TableOptions end CREATE TABLE.
	ShortText, LongText, TableOptions string
}

// Conn is one session. An error that the server sent is a *Fault. After any other, the session is closed.
type Conn interface {
	// Exec counts the rows that a statement matched.
	Exec(ctx context.Context, sql string) (int64, error)
	// Query passes each row as text, with nil for NULL. The fields are good only during the call.
	Query(ctx context.Context, sql string, each func(fields [][]byte) error) error
	// Write stores rows that have different keys.
	Write(ctx context.Context, l *Layout, rows [][]byte, mode Mode) error

	// Locate fills in a name's schema, and names the server so that any URL gives the same.
	Locate(ctx context.Context, name Name) (full Name, server string, err error)
	// Sign returns the zero Signature for a table that does not exist.
	Sign(ctx context.Context, name Name) (Signature, error)
	// Describe reads a table that exists.
	Describe(ctx context.Context, name Name) (*Table, error)
	// Lacks returns a problem for each grant that the user needs to have these rights
	// on a table: SELECT, INSERT, UPDATE, DELETE, ALTER, and CREATE if it does not exist.
	Lacks(ctx context.Context, name Name, rights []string) (problem.List, error)

	// Lock waits for a name that one session can hold, and holds it until Close.
	Lock(ctx context.Context, name string) error
	// Tag names this session, and Evict ends the session of the same user that has a tag, if there is one.
	Tag(ctx context.Context, tag string) error
	Evict(ctx context.Context, tag string) error
	Close()
}

// Mode is how rows are written.
type Mode struct {
	// Upsert replaces the row with exactly the same key. Without it, that row is a Duplicate.
	Upsert bool
	// Bulk allows the database's loader, once in a transaction. Its Fault need not be exact.
	Bulk bool
}

// Name is a table's, in its schema or database.
type Name struct{ Schema, Table string }

// Signature tells whether a table is as it was.
type Signature struct {
	// Stamp changes when the table is made again, and if Drifts is set, also when it is altered.
	Stamp  string `json:"stamp"`
	Drifts bool   `json:"-"`
	// Definition changes with the columns.
	Definition string `json:"definition"`
}

// Table is what the catalog says of a table.
type Table struct {
	Columns []*Column
	// Uniques are the indexes of whole columns that an upsert can rely on.
	Uniques []Unique
	// MostRowBytes bounds an encoded row.
	MostRowBytes int
	// Unfit says why the sink cannot write the table.
	Unfit problem.List
}

// Unique is a primary key or a unique index.
type Unique struct {
	Name    string
	Primary bool
	Columns []string
}

// AddUnique adds the next column of an index.
func (t *Table) AddUnique(index string, primary bool, column string) {
	if len(t.Uniques) == 0 || t.Uniques[len(t.Uniques)-1].Name != index {
		t.Uniques = append(t.Uniques, Unique{Name: index, Primary: primary})
	}
	last := &t.Uniques[len(t.Uniques)-1]
	last.Columns = append(last.Columns, column)
}

// Cause is the kind of a Fault.
type Cause uint8

// The causes. From Duplicate on, a row is to blame.
const (
	Other Cause = iota
	// Contention is a deadlock, or too long a wait for a lock.
	Contention
	NoTable
	Denied
	Duplicate
	Reference
	Constraint
	BadValue
)

// Fault is an error that the server sent, less any row's values.
type Fault struct {
	Cause Cause
	// Code is the server's.
	Code string
	// Detail names the column, index or constraint if a row is to blame, and is otherwise the server's message.
	Detail string
}

func (f *Fault) Error() string {
	if f.Detail == "" {
		return "error " + f.Code
	}
	return fmt.Sprintf("error %s (%s)", f.Code, f.Detail)
}

func causeOf(err error) Cause {
	if f, ok := errors.AsType[*Fault](err); ok {
		return f.Cause
	}
	return Other
}

// refused reports whether a row is to blame for err.
func refused(err error) bool { return causeOf(err) >= Duplicate }

// Strings returns all the rows of a query, with "" for NULL.
func Strings(ctx context.Context, c Conn, sql string) (rows [][]string, err error) {
	err = c.Query(ctx, sql, func(fields [][]byte) error {
		texts := make([]string, len(fields))
		for i, f := range fields {
			texts[i] = string(f)
		}
		rows = append(rows, texts)
		return nil
	})
	return rows, err
}

// The codes of the problems that dialects report too.
const (
	CodePrivilege = "sql.privilege"
	CodeTable     = "sql.table"
)
