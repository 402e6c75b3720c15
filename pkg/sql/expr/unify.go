package expr

import (
	"slices"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/jsontext"
)

// widenings lists, for each kind, those that it converts to unasked.
var widenings = map[row.Kind][]row.Kind{
	row.Int16:     {row.Int32, row.Int64, row.Decimal, row.Float32, row.Float64},
	row.Int32:     {row.Int64, row.Decimal, row.Float32, row.Float64},
	row.Int64:     {row.Decimal, row.Float32, row.Float64},
	row.Decimal:   {row.Float32, row.Float64},
	row.Float32:   {row.Float64},
	row.Date:      {row.Timestamp, row.TimestampTZ},
	row.Timestamp: {row.TimestampTZ},
	row.Time:      {row.TimeTZ, row.Interval},
}

func widens(from, to row.Kind) bool { return slices.Contains(widenings[from], to) }

// isString reports whether t is text, char or citext.
func isString(t row.Type) bool {
	return t.Kind == row.Text && (t.Flavor == "" || t.Flavor == row.Char || t.Flavor == row.CIText)
}

// unbounded returns t without limits on its digits.
func unbounded(t row.Type) row.Type {
	switch t.Kind {
	case row.Decimal:
		return row.Of(row.Decimal)
	case row.Array:
		elem := unbounded(*t.Elem)
		t.Elem = &elem
	default:
		t.Precision = max(t.Precision, row.Of(t.Kind).Precision)
	}
	return t
}

// Typed gives a literal that nothing else has typed the type text.
func Typed(e *Expr) *Expr {
	if e.untyped() {
		return Cast(e, textType)
	}
	return e
}

// As converts e to a kind that it has or widens to, keeping every digit.
func As(e *Expr, k row.Kind) *Expr {
	to := row.Of(k)
	switch {
	case e.Type.Kind == k && (k != row.Text || e.Type.Flavor == ""):
		return e
	case e.untyped() || widens(e.Type.Kind, k) || k == row.Text && isString(e.Type):
		if to.Precision > 0 {
			to.Precision = max(to.Precision, e.Type.Precision)
		}
	default:
		fault.Type("add a cast, as in x::"+k.String(), "expected %s, not %s", k, typeName(e.Type))
	}
	return Cast(e, to)
}

// common returns the type that values of both types convert to unasked.
func common(a, b row.Type) (row.Type, bool) {
	switch {
	case a.Equal(b):
		return a, true
	case isJSON(a) || isJSON(b):
		return row.Type{Kind: row.JSON, Flavor: textFlavor(a.Flavor)}, isJSON(a) && isJSON(b) && textFlavor(a.Flavor) == textFlavor(b.Flavor)
	case a.Kind == row.Array && b.Kind == row.Array:
		elem, ok := common(*a.Elem, *b.Elem)
		return row.ArrayOf(elem), ok
	case isString(a) && isString(b):
		return textType, true
	case widens(a.Kind, b.Kind):
		a, b = b, a
	case a.Kind == b.Kind && a.Kind != row.Text && a.Kind != row.Object, widens(b.Kind, a.Kind):
	default:
		return a, false
	}
	t := unbounded(a)
	if t.Precision > 0 {
		t.Precision = max(t.Precision, b.Precision)
	}
	return t, true
}

// sameShape returns a type that holds the values of both as they are.
func sameShape(a, b row.Type) (row.Type, bool) {
	if a.Kind != b.Kind || a.Flavor != b.Flavor || len(a.Fields) != len(b.Fields) {
		return a, false
	}
	switch a.Kind {
	case row.Array:
		elem, ok := sameShape(*a.Elem, *b.Elem)
		a.Elem = &elem
		return a, ok
	case row.Object:
		a.Fields = slices.Clone(a.Fields)
		for i, f := range b.Fields {
			t, ok := sameShape(a.Fields[i].Type, f.Type)
			if !ok || f.Name != a.Fields[i].Name {
				return a, false
			}
			a.Fields[i].Type = t
		}
		return a, true
	}
	return common(a, b)
}

// unifyShapes keeps the member types of JSON values that all have one shape.
// NULL has every shape, and '[]' that of every array.
func unifyShapes(list []*Expr) ([]*Expr, bool) {
	first := slices.IndexFunc(list, func(e *Expr) bool { return isShaped(e.Type) })
	if first < 0 {
		return nil, false
	}
	shape := list[first].Type
	for _, e := range list {
		v, constant := e.Constant()
		if constant && (e.untyped() || e.Type.Kind == row.JSON) &&
			(v.IsNull() || shape.Kind == row.Array && jsontext.Valid(v.Str()) && jsontext.Normalize(v.Str()) == "[]") {
			continue
		}
		var ok bool
		if shape, ok = sameShape(shape, e.Type); !ok {
			return nil, false
		}
	}
	return each(list, func(e *Expr) *Expr {
		switch {
		case isShaped(e.Type):
			return relabel("widen", shape, e)
		case e.value.IsNull():
			return Const(shape, row.Value{})
		}
		return Const(shape, row.NewList(row.Array))
	}), true
}

func commonOf(list []*Expr) (t row.Type, misfit *Expr) {
	literal := false
	for _, e := range list {
		switch {
		case e.untyped():
			literal = literal || !e.value.IsNull()
		case t.Kind == row.Null:
			t = e.Type
		default:
			wider, ok := common(t, e.Type)
			if !ok {
				return t, e
			}
			t = wider
		}
	}
	switch {
	case t.Kind == row.Null:
		return textType, nil
	case literal:
		return unbounded(t), nil
	}
	return t, nil
}

// Unify converts the alternatives of a construct such as CASE to one type.
func Unify(construct string, list []*Expr) []*Expr {
	if unified, ok := unifyShapes(list); ok {
		return unified
	}
	list = each(list, flatten)
	t, misfit := commonOf(list)
	if misfit != nil {
		fault.Type("cast one to the other's type", "%s cannot match %s with %s", construct, typeName(t), typeName(misfit.Type))
	}
	// Text and char each convert to the other, so the first one decides.
	if first := slices.IndexFunc(list, func(e *Expr) bool { return !e.untyped() }); first >= 0 && list[first].Type.Flavor == row.Char {
		t = list[first].Type
	}
	return each(list, func(e *Expr) *Expr { return Cast(e, t) })
}
