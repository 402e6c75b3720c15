package expr

import (
	"slices"
	"strconv"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// Predicate returns e, which must be boolean.
func Predicate(e *Expr) *Expr {
	if !e.untyped() && e.Type.Kind != row.Bool {
		fault.Type("compare it with something", "a condition must be boolean, not %s", typeName(e.Type))
	}
	return As(e, row.Bool)
}

// And is true of no conditions.
func And(conditions ...*Expr) *Expr { return connect("and", false, conditions) }

// Or is false of no conditions.
func Or(conditions ...*Expr) *Expr { return connect("or", true, conditions) }

// connect evaluates from left to right, and stops at the deciding value.
func connect(op string, deciding bool, conditions []*Expr) *Expr {
	if conditions = each(conditions, Predicate); len(conditions) == 1 {
		return conditions[0]
	}
	return node(op, boolType, conditions, func(evals []Eval) Eval {
		return func() row.Value {
			result := row.NewBool(!deciding)
			for _, eval := range evals {
				if v := eval(); v.IsNull() {
					result = v
				} else if v.Bool() == deciding {
					return v
				}
			}
			return result
		}
	})
}

// Conjuncts returns conditions that are all true exactly when e is.
func (e *Expr) Conjuncts() []*Expr {
	if v, constant := e.Constant(); constant && v.Bool() {
		return nil
	}
	if e.Op == opUncertain && e.Ref == nil {
		return e.Args[0].Args[:1:1]
	}
	if e.Op != "and" || e.Ref != nil {
		return []*Expr{e}
	}
	var all []*Expr
	for _, a := range e.Args {
		all = append(all, a.Conjuncts()...)
	}
	return all
}

// Not returns NOT e.
func Not(e *Expr) *Expr {
	return Map("not", boolType, Predicate(e), func(v row.Value) row.Value { return row.NewBool(!v.Bool()) })
}

// IsNull returns e IS NULL.
func IsNull(e *Expr) *Expr {
	return node("is_null", boolType, []*Expr{e}, func(evals []Eval) Eval {
		return func() row.Value { return row.NewBool(evals[0]().IsNull()) }
	})
}

// Case returns the result for the first true condition. The last result is that of ELSE.
func Case(conditions, results []*Expr) *Expr {
	last := len(conditions)
	results = Unify("CASE", slices.Concat(results[last:], results[:last])) // ELSE has the first say in the type
	return node("case", results[0].Type, slices.Concat(each(conditions, Predicate), results[1:], results[:1]), func(evals []Eval) Eval {
		tests, values := evals[:last], evals[last:]
		return func() row.Value {
			for i, test := range tests {
				if test().Bool() {
					return values[i]()
				}
			}
			return values[last]()
		}
	})
}

// When returns e where the condition is true, and NULL elsewhere.
func When(condition, e *Expr) *Expr {
	if len(condition.Conjuncts()) == 0 {
		return e
	}
	return Case([]*Expr{condition}, []*Expr{e, Null()})
}

// Coalesce returns the first argument that is not NULL.
func Coalesce(args ...*Expr) *Expr {
	args = Unify("COALESCE", args)
	return node("coalesce", args[0].Type, args, func(evals []Eval) Eval {
		return func() (v row.Value) {
			for _, eval := range evals {
				if v = eval(); !v.IsNull() {
					break
				}
			}
			return v
		}
	})
}

// NullIf returns a, or NULL where it equals b.
func NullIf(a, b *Expr) *Expr {
	equal := Compare("=", a, b)
	// The result has the type that the comparison takes a in, and there are
	// comparisons between the two floats, and between dates and timestamps.
	if !a.Type.Kind.IsFloat() && !a.Type.Kind.IsInstant() {
		a, _ = comparands("=", a, b)
	}
	return Case([]*Expr{equal}, []*Expr{Null(), a})
}

const opUncertain = "uncertain"

// Uncertain is true where sure is, and otherwise NULL where doubt is true. As a
// conjunct it is just sure, which spares computing doubt.
func Uncertain(sure, doubt *Expr) *Expr {
	return relabel(opUncertain, boolType, Or(sure, And(doubt, Null())))
}

// AllNull reports whether every column of a whole row is NULL, or if negated that none is.
func AllNull(record *Expr, negated bool) *Expr {
	return Coalesce(Map("all_null "+strconv.FormatBool(negated), boolType, record, func(v row.Value) row.Value {
		for _, item := range v.Items() {
			if item.IsNull() == negated {
				return row.NewBool(false)
			}
		}
		return row.NewBool(true)
	}), Bool(!negated))
}
