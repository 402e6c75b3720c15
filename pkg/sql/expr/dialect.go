package expr

import (
	"strconv"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// This file is what another dialect builds its own operations from. Each op,
// with the types of its result and arguments, must tell its function from every other.

// Func returns an operation whose closure build makes from those of its arguments.
func Func(op string, t row.Type, build func(args []Eval) Eval, args ...*Expr) *Expr {
	return node(op, t, args, build)
}

// Lenient returns f of the arguments. It is NULL when any of them is, and where f raises a problem.
func Lenient(op string, t row.Type, f func(a row.Row) row.Value, args ...*Expr) *Expr {
	return strict(op, t, func(a row.Row) (v row.Value) {
		var dropped error
		defer fault.Catch(&dropped)
		return f(a)
	}, args...)
}

// OrNull returns what build makes of the arguments, but NULL wherever that raises a problem.
func OrNull(op string, build func(args []*Expr) *Expr, args ...*Expr) *Expr {
	leaves := make([]*Expr, len(args))
	for i, a := range args {
		leaves[i] = Leaf(row.Column{Type: a.Type}, strconv.Itoa(i), 0, i)
	}
	inner := build(leaves)
	return node(op, inner.Type, args, func(evals []Eval) Eval {
		eval := inner.Compile(func(leaf *Expr) Eval { return evals[leaf.Ref.(int)] })
		return func() (v row.Value) {
			var dropped error
			defer fault.Catch(&dropped)
			return eval()
		}
	})
}

// Volatile returns an operation that may give another value each time. Only
// a stream may use it, since only there is each row rendered just once.
func Volatile(op string, t row.Type, build func() Eval) *Expr {
	return Expr{Op: op, Type: t, build: func([]Eval) Eval { return build() }}.seal(nil)
}

// Characters returns s from one character up to another, counting from 0.
func Characters(s string, from, to int64) string { return s[offset(s, from):offset(s, to)] }

// Pack returns an array or object of type t that holds the items.
func Pack(t row.Type, items []*Expr) *Expr { return pack("pack", t, items) }
