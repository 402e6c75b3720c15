package expr

import (
	"slices"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/jsontext"
	"braid/pkg/sql/num"
)

// equalizer returns what makes row.Compare find values of type t equal when SQL
// does, or nil if it already does.
func equalizer(t row.Type) conversion {
	switch {
	case t.Kind == row.Array:
		return elementwise(equalizer(*t.Elem))
	case t.Flavor == row.Char:
		return trimPadding
	case t.Flavor == row.CIText:
		return func(v row.Value) row.Value { return text(strings.ToLower(v.Str())) }
	case t.Kind == row.JSON && t.Flavor == row.JSONB:
		return func(v row.Value) row.Value { return jsonText(jsontext.Canonical(v.Str())) }
	case t.Kind == row.JSON || t.Kind == row.Object || t.Flavor == row.XML:
		fault.Type("use jsonb, or compare a part of the value", "values of type %s cannot be compared", typeName(t))
	}
	return nil
}

// Equatable returns a form of e whose row.AppendKey is the same for equal values.
func Equatable(e *Expr) *Expr {
	e = flatten(Typed(e))
	if convert := equalizer(e.Type); convert != nil {
		return Map("comparable", e.Type, e, convert).markLossless()
	}
	return e
}

// Sortable returns a form of e whose row.AppendKey sorts as e does.
func Sortable(e *Expr) *Expr {
	t, rank := e.Type, intType
	if t.Kind == row.Array && !isShaped(t) {
		t, rank = *t.Elem, row.ArrayOf(intType)
	}
	if isJSON(t) || t.Flavor == row.Opaque {
		fault.Unsupported("cast it to text, or order by a part of it", "values of type %s cannot be put in order", typeName(t))
	}
	if isArray(e.Type) {
		e = Map("one_dimension", e.Type, e, func(v row.Value) row.Value {
			if Item(v, 0).Kind() == row.Array {
				fault.Value("ordering arrays of several dimensions is not supported")
			}
			return v
		})
	}
	if t.Flavor != row.Enum {
		return Equatable(e)
	}
	return Map("rank", rank, e, elementwise(func(v row.Value) row.Value {
		i := slices.Index(t.Labels, v.Str())
		if i < 0 {
			fault.Value("a value is not one of the enum's labels")
		}
		return integer(i)
	}))
}

// canonicalizer returns what makes equal values of type t identical, and whether
// the result can stand for any of them.
func canonicalizer(t row.Type) (convert conversion, faithful bool) {
	switch t.Kind {
	case row.Array:
		convert, faithful = canonicalizer(*t.Elem)
		return elementwise(convert), faithful
	case row.Decimal:
		if t.Precision > 0 {
			return func(v row.Value) row.Value { return num.Round(v, t.Scale, num.HalfUp) }, true
		}
		return num.Trim, false
	case row.Float32, row.Float64:
		return func(v row.Value) row.Value { return row.NewFloat(t.Kind, v.Float()+0) }, true // -0 + 0 is 0
	case row.TimestampTZ:
		return inUTC, true
	case row.Interval:
		return justify, false
	}
	convert = equalizer(t)
	return convert, convert == nil
}

// Canonical returns a form of e in which equal values are identical. faithful
// reports whether that form may be shown in e's place: 'ada' may not for 'Ada'.
func Canonical(e *Expr) (canonical *Expr, faithful bool) {
	e = flatten(Typed(e))
	convert, faithful := canonicalizer(e.Type)
	if convert == nil {
		return e, true
	}
	return Map("canonical", e.Type, e, convert), faithful
}

// comparands converts a and b to types that row.Compare can order together.
func comparands(op string, a, b *Expr) (*Expr, *Expr) {
	a, b = flatten(a), flatten(b)
	ka, kb := a.Type.Kind, b.Type.Kind
	switch {
	case ka.IsInt() && kb.IsInt():
		return a, b
	case ka != kb && ka.IsNumber() && kb.IsNumber() && (ka.IsFloat() || kb.IsFloat()):
		return As(a, row.Float64), As(b, row.Float64)
	}
	t, misfit := commonOf([]*Expr{a, b})
	if misfit != nil {
		fault.Type("cast one side to the other's type, as in x::text", "there is no operator %s %s %s", typeName(a.Type), op, typeName(b.Type))
	}
	convert := func(e *Expr) *Expr {
		if e.Type.Kind == t.Kind && t.Kind != row.Text && t.Kind != row.Array {
			return e
		}
		return Cast(e, t)
	}
	return convert(a), convert(b)
}

// outcomes says, for each comparison, whether it holds for less, equal and greater.
var outcomes = map[string][3]bool{
	"=": {false, true, false}, "<>": {true, false, true},
	"<": {true, false, false}, "<=": {true, true, false},
	">": {false, false, true}, ">=": {false, true, true},
}

func comparisonForm(op string) func(*Expr) *Expr {
	if op == "=" || op == "<>" {
		return Equatable
	}
	return Sortable
}

// Compare returns a op b, where op is one of = <> < <= > >=.
func Compare(op string, a, b *Expr) *Expr {
	a, b = comparands(op, a, b)
	holds, compare := outcomes[op], row.Compare
	if a.Type.Kind == row.Decimal {
		compare = num.Compare
	}
	return node(op, boolType, each([]*Expr{a, b}, comparisonForm(op)), func(evals []Eval) Eval {
		left, right := evals[0], evals[1]
		return func() row.Value {
			x, y := left(), right()
			if x.IsNull() || y.IsNull() {
				return row.Value{}
			}
			return row.NewBool(holds[compare(x, y)+1])
		}
	})
}

// Equality returns the sides of a = b. They have the same row.AppendKey exactly when they are equal.
func (e *Expr) Equality() (a, b *Expr, ok bool) {
	if e.Op != "=" || len(e.Args) != 2 {
		return nil, nil, false
	}
	return e.Args[0], e.Args[1], true
}

// IsDistinct returns a IS DISTINCT FROM b.
func IsDistinct(a, b *Expr) *Expr {
	a, b = comparands("=", a, b)
	return node("is_distinct", boolType, each([]*Expr{a, b}, Equatable), func(evals []Eval) Eval {
		return func() row.Value { return row.NewBool(row.Compare(evals[0](), evals[1]()) != 0) }
	})
}

// In returns e IN (list).
func In(e *Expr, list []*Expr) *Expr {
	constants := []*Expr{e}
	var tests []*Expr
	for _, item := range list {
		if _, constant := item.Constant(); constant {
			constants = append(constants, item)
		} else {
			tests = append(tests, Compare("=", e, item))
		}
	}
	if _, misfit := commonOf(constants); misfit == nil && len(constants) > 2 {
		return Or(append(tests, inSet(each(Unify("IN", constants), Equatable)))...)
	}
	for _, item := range constants[1:] {
		tests = append(tests, Compare("=", e, item))
	}
	return Or(tests...)
}

// inSet looks for the first argument among the others, which are constants.
func inSet(args []*Expr) *Expr {
	return node("in", boolType, args, func(evals []Eval) Eval {
		set, absent := map[string]bool{}, row.NewBool(false)
		for _, eval := range evals[1:] {
			if v := eval(); v.IsNull() {
				absent = v
			} else {
				set[string(row.AppendKey(nil, v))] = true
			}
		}
		var key []byte
		return func() row.Value {
			v := evals[0]()
			if v.IsNull() {
				return v
			}
			if key = row.AppendKey(key[:0], v); set[string(key)] {
				return row.NewBool(true)
			}
			return absent
		}
	})
}

// Quantified returns e op ANY (array), or e op ALL (array).
func Quantified(op string, all bool, e, array *Expr) *Expr {
	if array.untyped() {
		array = Cast(array, row.ArrayOf(unbounded(Typed(e).Type)))
	}
	name := "any " + op
	if all {
		name = "all " + op
	}
	// The test is compiled apart, with leaves for the two values that it compares.
	item := Leaf(row.Column{Type: elementType(array)}, "item", 0, 1)
	if e.untyped() {
		e = Cast(e, unbounded(item.Type))
	}
	test := Predicate(Call(op, Leaf(row.Column{Type: e.Type}, "value", 0, 0), item))
	return node(name, boolType, []*Expr{e, array}, func(evals []Eval) Eval {
		var pair [2]row.Value
		holds := test.Compile(func(leaf *Expr) Eval {
			v := &pair[leaf.Ref.(int)]
			return func() row.Value { return *v }
		})
		return func() row.Value {
			pair[0] = evals[0]()
			items, result := evals[1](), row.NewBool(all)
			if items.IsNull() {
				return items
			}
			for pair[1] = range elements(items) {
				if v := holds(); v.IsNull() {
					result = v
				} else if v.Bool() != all {
					return v
				}
			}
			return result
		}
	})
}

// Extreme returns GREATEST or LEAST of the arguments that are not NULL.
func Extreme(greatest bool, args []*Expr) *Expr {
	name, better := "least", -1
	if greatest {
		name, better = "greatest", 1
	}
	args = Unify(strings.ToUpper(name), args)
	return node(name, args[0].Type, slices.Concat(args, each(args, Sortable)), func(evals []Eval) Eval {
		values, ranks := evals[:len(args)], evals[len(args):]
		return func() row.Value {
			var best row.Value
			winner := 0
			for i, rank := range ranks {
				if v := rank(); !v.IsNull() && (best.IsNull() || row.Compare(v, best) == better) {
					best, winner = v, i
				}
			}
			return values[winner]()
		}
	})
}
