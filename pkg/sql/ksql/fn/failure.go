package fn

import (
	"cmp"
	"slices"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
)

// ksqlDB runs an expression as Java, where a NULL operand throws. That abandons all that is around
// it up to a catch, which gives NULL. While an expression is built, marks say where it throws
// and catches. Settle then turns them into conditions, so that nothing is thrown for a row.
const (
	opRequired = "REQUIRED"
	opCaught   = "CAUGHT"
)

// failure is the Ref of what always throws. As a constant it would be folded into what is around it.
type failure struct{}

func mark(op string, e *expr.Expr) *expr.Expr {
	return expr.Func(op, e.Type, func(evals []expr.Eval) expr.Eval { return evals[0] }, e)
}

// required returns e, which throws where it would be NULL.
func required(e *expr.Expr) *expr.Expr {
	if v, constant := e.Constant(); constant && v.IsNull() {
		return expr.Leaf(row.Column{Type: e.Type}, opRequired, 0, failure{})
	}
	if neverNull(e) {
		return e
	}
	return mark(opRequired, e)
}

// neverNull knows the commonest conditions, which then need no mark. Their operands have their own.
func neverNull(e *expr.Expr) bool {
	if e.Ref == nil && e.Op == "coalesce" {
		return e.Args[len(e.Args)-1].NotNull
	}
	return e.NotNull || e.Ref == nil && slices.Contains([]string{"and", "or", "not", "is_null", opRequired}, e.Op)
}

// Caught returns e, which is NULL where it throws.
func Caught(e *expr.Expr) *expr.Expr {
	if len(e.Args) == 0 && e.Ref != (failure{}) {
		return e
	}
	return mark(opCaught, e)
}

// Settled holds the results of Settle that a group already has, by the ID of what was settled.
type Settled map[uint64]*expr.Expr

// Settle finishes a whole expression, which is NULL where it throws. Only such a result may go in a plan.
func (s Settled) Settle(e *expr.Expr) *expr.Expr {
	value, throws := s.value(e), s.throws(e, true)
	if throws == nil {
		return value
	}
	return expr.Func("NULL_IF_FAILED", value.Type, func(evals []expr.Eval) expr.Eval {
		return func() row.Value {
			if evals[0]().Bool() {
				return row.Value{}
			}
			return evals[1]()
		}
	}, throws, value)
}

// value returns what e gives where it does not throw.
func (s Settled) value(e *expr.Expr) *expr.Expr {
	return e.Rewrite(func(part *expr.Expr) *expr.Expr {
		switch {
		case s[part.ID] != nil && part.Ref == nil:
			return s[part.ID]
		case part.Ref == failure{}:
			return expr.Const(part.Type, row.Value{})
		case part.Ref == nil && part.Op == opRequired:
			return s.value(part.Args[0])
		case part.Ref == nil && part.Op == opCaught:
			return s.Settle(part.Args[0])
		}
		return nil
	})
}

// nullWithOperand lists operations that are NULL when an operand is.
var nullWithOperand = []string{"+", "-", "*", "/", "%", "NEGATE", "CAST", "not"}

// throws returns the condition under which e does, or nil if there is none. With
// nullSuffices it may leave out the cases in which e's value is NULL anyway.
func (s Settled) throws(e *expr.Expr, nullSuffices bool) *expr.Expr {
	var conditions []*expr.Expr
	switch {
	case e.Ref == failure{} && !nullSuffices:
		return expr.Bool(true)
	case e.Ref != nil || s[e.ID] != nil || e.Op == opCaught:
		return nil
	case e.Op == "and" || e.Op == "or" || e.Op == "case":
		return s.throwsInTurn(e, nullSuffices)
	case e.Op == opRequired:
		if !nullSuffices {
			conditions = append(conditions, expr.IsNull(s.value(e)))
		}
		nullSuffices = true
	case !slices.Contains(nullWithOperand, e.Op):
		nullSuffices = false
	}
	for _, a := range e.Args {
		if c := s.throws(a, nullSuffices); c != nil {
			conditions = append(conditions, c)
		}
	}
	if conditions == nil {
		return nil
	}
	return expr.Or(conditions...)
}

// throwsInTurn is throws for AND, OR and CASE, which evaluate nothing after the test that decides.
func (s Settled) throwsInTurn(e *expr.Expr, nullSuffices bool) *expr.Expr {
	tests := e.Args
	if e.Op == "case" {
		tests = e.Args[:len(e.Args)/2]
	}
	// These are for each test, then for what it chooses, and last for what none does.
	parts := make([]*expr.Expr, 2*len(tests)+1)
	for i, test := range tests {
		parts[2*i] = s.throws(test, false)
	}
	for i, result := range e.Args[len(tests):] {
		parts[min(2*i+1, len(parts)-1)] = s.throws(result, nullSuffices)
	}
	for len(parts) > 0 && parts[len(parts)-1] == nil {
		parts = parts[:len(parts)-1]
	}
	if len(parts) == 0 {
		return nil
	}
	var conditions, results []*expr.Expr
	for i, part := range parts {
		switch {
		case i%2 == 0 && part != nil:
			conditions, results = append(conditions, part), append(results, expr.Bool(true))
		case i%2 == 1:
			decides := s.value(tests[i/2])
			if e.Op == "and" {
				decides = expr.Not(decides)
			}
			conditions, results = append(conditions, decides), append(results, cmp.Or(part, expr.Bool(false)))
		}
	}
	return expr.Case(conditions, append(results, expr.Bool(false)))
}
