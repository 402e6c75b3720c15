package mssqlsim

import (
	"fmt"
	"strings"
)

// sqlError is what a client receives in an ERROR token. The evaluator raises
// it by panic, and catch turns it back into a value at each statement's edge.
type sqlError struct {
	number   int
	severity byte
	message  string
	line     int
	raised   bool // by RAISERROR
}

func (e *sqlError) Error() string { return fmt.Sprintf("Msg %d: %s", e.number, e.message) }

// endsBatch reports whether the statements after the failed one are skipped.
func (e *sqlError) endsBatch() bool {
	switch e.number {
	case 220, 515, 547, 1222, 2601, 2627, 2628, 3701, 8115, 8134:
		return false
	}
	return !e.raised
}

// endsTransaction reports whether the open transaction is rolled back too.
func (e *sqlError) endsTransaction() bool {
	switch e.number {
	case 241, 245, 1205, 8114, 8169:
		return true
	}
	return false
}

func newError(number int, format string, args ...any) *sqlError {
	return &sqlError{number: number, severity: 16, message: fmt.Sprintf(format, args...)}
}

// unsupported refuses T-SQL that may be valid but is not simulated.
func unsupported(what any) *sqlError {
	name, ok := what.(string)
	if !ok {
		name = strings.TrimPrefix(fmt.Sprintf("%T", what), "*ast.")
	}
	return newError(40517, "Keyword or statement option '%s' is not supported by this SQL Server simulator.", name)
}

// refuseIf refuses a clause that would otherwise be silently ignored.
func refuseIf(present bool, what string) {
	if present {
		panic(unsupported(what))
	}
}

// as asserts the one kind of syntax node that is simulated in some place.
func as[T any](node any) T {
	t, ok := node.(T)
	if !ok {
		panic(unsupported(node))
	}
	return t
}

// catch runs f and returns the error that it raised. The parser accepts some
// incomplete statements, so any other panic fails the statement, not the server.
func catch(f func()) (err *sqlError) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *sqlError:
			err = r
		default:
			err = newError(102, "Incorrect syntax, or a fault in this SQL Server simulator: %v.", r)
		}
	}()
	f()
	return nil
}
