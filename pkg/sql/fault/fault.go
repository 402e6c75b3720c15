// Package fault carries a problem out of deeply nested SQL code.
//
// Expressions run once per row and nest freely, so they raise problems instead
// of returning them. Invariant: every function that package sql hands to its
// callers defers Catch, so a raised problem is only ever seen as an error.
package fault

import "braid/pkg/problem"

type raised struct{ *problem.Error }

// Raise abandons the work in hand.
func Raise(p *problem.Error) { panic(raised{p}) }

// Catch stores a raised problem in err, and must be deferred. Other panics go on.
func Catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case raised:
		*err = r.Error
	default:
		panic(r)
	}
}

// Try runs f and returns the problem that it raised, if any.
func Try(f func()) (err error) {
	defer Catch(&err)
	f()
	return nil
}

// TryAt is Try, and gives a problem without a place the one that at returns once f has stopped.
func TryAt(at func() problem.Place, f func()) error {
	err := Try(f)
	if p := problem.As(err); p != nil && p.Place.Line == 0 {
		return p.At(at())
	}
	return err
}

// Value raises a problem with the values of one row, which it must not quote.
func Value(format string, args ...any) {
	Raise(problem.New("sql.bad_value", format, args...).
		WithFix("correct the row at its source, or guard the expression with CASE or NULLIF"))
}

// Range raises the problem of a result that its type cannot hold.
func Range(typeName any) {
	Raise(problem.New("sql.out_of_range", "%s out of range", typeName).
		WithFix("cast to a wider type, or guard the expression with CASE"))
}

// DivisionByZero raises that problem.
func DivisionByZero() {
	Raise(problem.New("sql.division_by_zero", "division by zero").WithFix("write the divisor as NULLIF(divisor, 0)"))
}

// Type raises the problem of an expression whose types do not fit.
func Type(fix, format string, args ...any) {
	Raise(problem.New("sql.type_mismatch", format, args...).WithFix("%s", fix))
}

// Unsupported raises the problem of valid SQL that a view cannot use.
func Unsupported(fix, format string, args ...any) {
	Raise(problem.New("sql.unsupported", format, args...).WithFix("%s", fix))
}

// TooComplex raises the problem of a view that is past one of the limits on its size.
func TooComplex(format string, args ...any) {
	Raise(problem.New("sql.too_complex", format, args...).WithFix("move part of it into a view of its own"))
}
