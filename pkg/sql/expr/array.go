package expr

import (
	"iter"
	"slices"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// elements ranges over the items of an array of any dimensions.
func elements(array row.Value) iter.Seq[row.Value] {
	return func(yield func(row.Value) bool) { visitElements(array, yield) }
}

func visitElements(v row.Value, yield func(row.Value) bool) bool {
	if v.Kind() != row.Array {
		return yield(v)
	}
	for _, item := range v.Items() {
		if !visitElements(item, yield) {
			return false
		}
	}
	return true
}

func elementType(array *Expr) row.Type {
	if !isArray(array.Type) {
		fault.Type("use an array, such as ARRAY[1, 2]", "expected an array, not %s", typeName(array.Type))
	}
	return *array.Type.Elem
}

// Element prepares e to be an item of a SQL array.
func Element(e *Expr) *Expr {
	if e = Typed(e); isArray(e.Type) {
		fault.Unsupported("use json_agg or json_build_array", "building an array of arrays is not supported")
	}
	if e.Type.Kind == row.Array { // or its items would pass for a second dimension
		return flatten(e)
	}
	return e
}

// NewArray returns ARRAY[items].
func NewArray(items []*Expr) *Expr {
	if len(items) == 0 {
		fault.Type("cast it, as in ARRAY[]::integer[]", "an empty array has no type")
	}
	items = each(Unify("ARRAY", items), Element)
	return pack("array", row.ArrayOf(items[0].Type), items)
}

// Item returns one item of an array or object, counting from 0, or NULL if there is none.
func Item(list row.Value, place int) row.Value {
	for i, v := range list.Items() {
		if i == place {
			return v
		}
	}
	return row.Value{}
}

// Subscript returns array[index], or jsonb[key].
func Subscript(e, index *Expr) *Expr {
	if e.Type.Flavor == row.JSONB {
		return Call("#>", e, NewArray([]*Expr{Cast(index, textType)}))
	}
	return strict("subscript", elementType(e), func(a row.Row) row.Value {
		if v := Item(a[0], int(a[1].Int())-a[0].Lower()); v.Kind() != row.Array {
			return v
		}
		return row.Value{}
	}, e, Cast(index, intType))
}

func (l library) addArrays() {
	l.addSpecial("cardinality", 1, func(name string, args []*Expr) *Expr {
		elementType(args[0])
		return Map(name, intType, args[0], func(v row.Value) row.Value { return integer(len(slices.Collect(elements(v)))) })
	})
	l.addSpecial("array_length", 2, func(name string, args []*Expr) *Expr {
		elementType(args[0])
		return strict(name, intType, func(a row.Row) row.Value {
			v, dimension := a[0], a[1].Int()
			for ; dimension > 1 && v.Kind() == row.Array; dimension-- {
				v = Item(v, 0)
			}
			if dimension != 1 || v.Kind() != row.Array || v.Len() == 0 {
				return row.Value{}
			}
			return integer(v.Len())
		}, args[0], As(args[1], row.Int32))
	})
	l.addSpecial("array_to_string", 2, func(name string, args []*Expr) *Expr {
		write := printer(elementType(args[0]))
		if write == nil {
			return nil
		}
		return strict(name, textType, func(a row.Row) row.Value {
			var parts []string
			for v := range elements(a[0]) {
				if !v.IsNull() {
					parts = append(parts, write(v).Str())
				}
			}
			return text(strings.Join(parts, a[1].Str()))
		}, args[0], As(args[1], row.Text))
	})
	l.addSpecial("string_to_array", 2, stringToArray)
	l.addSpecial("array_cat array_append array_prepend ||", 2, concatArrays)
	l.addSpecial("array_remove", 2, arrayRemove)
	l.addSpecial("@> <@ &&", 2, compareSets)
}

func stringToArray(name string, args []*Expr) *Expr {
	args = each(args, func(e *Expr) *Expr { return As(e, row.Text) })
	return node(name, row.ArrayOf(textType), args, func(evals []Eval) Eval {
		return func() row.Value {
			s, separator := evals[0](), evals[1]()
			if s.IsNull() {
				return s
			}
			var parts []string
			if separator.IsNull() || s.Str() == "" {
				parts = strings.Split(s.Str(), "")
			} else {
				parts = split(s.Str(), separator.Str())
			}
			var items []byte
			for _, part := range parts {
				items = row.Append(items, text(part))
			}
			return row.Packed(row.Array, len(parts), items)
		}
	})
}

// compareSets is containment (@> and <@) and overlap (&&) of arrays.
func compareSets(name string, args []*Expr) *Expr {
	if !isArray(args[0].Type) && !isArray(args[1].Type) {
		return nil
	}
	outer, inner := comparands(name, args[0], args[1])
	if name == "<@" {
		name, outer, inner = "@>", inner, outer
	}
	all := name == "@>"
	return strict(name, boolType, func(a row.Row) row.Value {
		have := slices.Collect(elements(a[0]))
		for v := range elements(a[1]) {
			found := !v.IsNull() && slices.ContainsFunc(have, func(h row.Value) bool { return row.Compare(h, v) == 0 })
			if found != all {
				return row.NewBool(found)
			}
		}
		return row.NewBool(all)
	}, Equatable(outer), Equatable(inner))
}

// itemsOf returns the items of a plain list. NULL has none.
func itemsOf(array row.Value) row.Row {
	if array.IsNull() {
		return nil
	}
	if array.Len() > 0 && (array.Lower() != 1 || Item(array, 0).Kind() == row.Array) {
		fault.Value("changing an array that has several dimensions, or does not start at 1, is not supported")
	}
	return slices.Collect(elements(array))
}

func arrayOf(items row.Row) row.Value { return row.NewList(row.Array, items...) }

// editArrays gives two arrays one type, and combines them even if one is NULL.
func editArrays(name string, a, b *Expr, edit func(t row.Type) func(a, b row.Value) row.Value) *Expr {
	args := Unify(name, []*Expr{a, b})
	f := edit(elementType(args[0]))
	return node(name, args[0].Type, args, func(evals []Eval) Eval {
		return func() row.Value { return f(evals[0](), evals[1]()) }
	})
}

// singleton returns an array of e, to go with another.
func singleton(e, array *Expr) *Expr {
	if t := elementType(array); e.untyped() {
		e = Cast(e, t)
	}
	return NewArray([]*Expr{e})
}

// concatArrays is array_cat, array_append, array_prepend and ||.
func concatArrays(name string, args []*Expr) *Expr {
	a, b := args[0], args[1]
	switch {
	case !isArray(a.Type) && !isArray(b.Type):
		return nil
	case name == "array_append" || name == "||" && !b.untyped() && !isArray(b.Type):
		b = singleton(b, a)
	case name == "array_prepend" || name == "||" && !a.untyped() && !isArray(a.Type):
		a = singleton(a, b)
	}
	return editArrays("array_cat", a, b, func(row.Type) func(a, b row.Value) row.Value {
		return func(a, b row.Value) row.Value {
			if a.IsNull() && b.IsNull() {
				return a
			}
			return arrayOf(append(itemsOf(a), itemsOf(b)...))
		}
	})
}

func arrayRemove(name string, args []*Expr) *Expr {
	return editArrays(name, args[0], singleton(args[1], args[0]), func(t row.Type) func(a, b row.Value) row.Value {
		convert := equalizer(t)
		comparand := func(v row.Value) row.Value {
			if convert == nil || v.IsNull() {
				return v
			}
			return convert(v)
		}
		return func(array, single row.Value) row.Value {
			if array.IsNull() {
				return array
			}
			unwanted := comparand(Item(single, 0))
			return arrayOf(slices.DeleteFunc(itemsOf(array), func(v row.Value) bool { return row.Compare(comparand(v), unwanted) == 0 }))
		}
	})
}
