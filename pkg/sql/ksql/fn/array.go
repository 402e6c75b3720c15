package fn

import (
	"slices"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
)

// mostInSeries bounds the items of a GENERATE_SERIES.
const mostInSeries = 100_000

func itemsOf(array row.Value) row.Row {
	items := make(row.Row, 0, array.Len())
	for _, item := range array.Items() {
		items = append(items, item)
	}
	return items
}

func arrayOf(items row.Row) row.Value { return row.NewList(row.Array, items...) }

// valueSet holds values by their contents. NULL is one like any other.
type valueSet map[string]bool

func setOf(items row.Row) valueSet {
	set := valueSet{}
	for _, item := range items {
		set[contents(item)] = true
	}
	return set
}

func contents(v row.Value) string { return row.Borrow(row.AppendKey(nil, v)) }

// distinct returns an array of the first of each of the items that keep accepts.
func distinct(items row.Row, keep func(contents string) bool) row.Value {
	seen := valueSet{}
	return arrayOf(slices.DeleteFunc(items, func(item row.Value) bool {
		key := contents(item)
		repeated := seen[key]
		seen[key] = true
		return repeated || !keep(key)
	}))
}

func everything(string) bool { return true }

// ofOneType converts the arguments to a common type first.
func ofOneType(build builder) builder {
	return func(name string, args []*expr.Expr) *expr.Expr { return build(name, unify(name, args)) }
}

// withItem gives an array's items and the value after it a common type first.
func withItem(build builder) builder {
	return func(name string, args []*expr.Expr) *expr.Expr {
		t, ok := common(*args[0].Type.Elem, args[1].Type)
		if !ok {
			noForm(name, args, name+" with a value of the items' type")
		}
		return build(name, []*expr.Expr{as(args[0], row.ArrayOf(t)), as(args[1], t)})
	}
}

// ordered refuses an array whose items have no order.
func ordered(build builder) builder {
	return func(name string, args []*expr.Expr) *expr.Expr {
		if !isSimple(args[0].Type.Elem.Kind) {
			noForm(name, args, name+" with an array of numbers, text or times")
		}
		return build(name, args)
	}
}

func (l library) addArrays() {
	const array = row.Array
	l.add("ARRAY_LENGTH", takes(array), gives(Int, func(a row.Row) row.Value { return integer(row.Int32, int64(a[0].Len())) }))
	l.add("ARRAY_CONTAINS", takes(array, anything), withItem(givesAlways(Boolean, func(a row.Row) row.Value {
		for _, item := range a[0].Items() {
			if row.Compare(item, a[1]) == 0 {
				return row.NewBool(true)
			}
		}
		return row.NewBool(false)
	})))
	l.add("ARRAY_REMOVE", takes(array, anything), withItem(givesAlways(same, func(a row.Row) row.Value {
		if a[0].IsNull() {
			return a[0]
		}
		return arrayOf(slices.DeleteFunc(itemsOf(a[0]), func(item row.Value) bool { return row.Compare(item, a[1]) == 0 }))
	})))
	l.add("ARRAY_CONCAT", takes(array, array), ofOneType(givesAlways(same, func(a row.Row) row.Value {
		if a[0].IsNull() && a[1].IsNull() {
			return a[0]
		}
		return arrayOf(append(itemsOf(a[0]), itemsOf(a[1])...))
	})))
	l.add("ARRAY_DISTINCT", takes(array), gives(same, func(a row.Row) row.Value { return distinct(itemsOf(a[0]), everything) }))
	l.add("ARRAY_UNION", takes(array, array), ofOneType(gives(same, func(a row.Row) row.Value {
		return distinct(append(itemsOf(a[0]), itemsOf(a[1])...), everything)
	})))
	for name, inBoth := range map[string]bool{"ARRAY_INTERSECT": true, "ARRAY_EXCEPT": false} {
		l.add(name, takes(array, array), ofOneType(gives(same, func(a row.Row) row.Value {
			other := setOf(itemsOf(a[1]))
			return distinct(itemsOf(a[0]), func(key string) bool { return other[key] == inBoth })
		})))
	}
	for name, direction := range map[string]string{"ARRAY_MIN": "ASC", "ARRAY_MAX": "DESC"} {
		l.add(name, takes(array), ordered(func(name string, args []*expr.Expr) *expr.Expr {
			return gives(*args[0].Type.Elem, func(a row.Row) row.Value { return expr.Item(sorted(a[0], direction), 0) })(name, args)
		}))
	}
	l.add("ARRAY_SORT", takes(array), ordered(gives(same, func(a row.Row) row.Value { return sorted(a[0], "ASC") })))
	l.add("ARRAY_SORT", takes(array, row.Text), ordered(gives(same, func(a row.Row) row.Value { return sorted(a[0], a[1].Str()) })))
	l.add("ARRAY_JOIN", takes(array), joinItems)
	l.add("ARRAY_JOIN", takes(array, row.Text), joinItems)
	l.add("SLICE", takes(array, row.Int32, row.Int32), givesAlways(same, slice))
	for _, t := range []row.Type{Int, BigInt} {
		l.add("GENERATE_SERIES", takes(t.Kind, t.Kind), gives(row.ArrayOf(t), series))
		l.add("GENERATE_SERIES", takes(t.Kind, t.Kind, row.Int32), gives(row.ArrayOf(t), series))
	}
}

// sorted puts NULLs last in either direction.
func sorted(array row.Value, direction string) row.Value {
	sign := 1
	switch strings.ToUpper(direction) {
	case "ASC", "ASCENDING":
	case "DESC", "DESCENDING":
		sign = -1
	default:
		return row.Value{}
	}
	items := slices.DeleteFunc(itemsOf(array), row.Value.IsNull)
	slices.SortStableFunc(items, func(a, b row.Value) int { return sign * row.Compare(a, b) })
	return arrayOf(append(items, make(row.Row, array.Len()-len(items))...))
}

func joinItems(name string, args []*expr.Expr) *expr.Expr {
	elem := *args[0].Type.Elem
	return expr.Lenient(name, String, func(a row.Row) row.Value {
		var out []byte
		for i, item := range a[0].Items() {
			if i > 0 {
				out = append(out, a[1].Str()...)
			}
			out = AppendText(out, elem, item)
			expr.CheckLength(int64(len(out)))
		}
		return text(row.Borrow(out))
	}, args[0], expr.Coalesce(append(args, Text(","))[1], Text("")))
}

// slice takes a NULL bound for the array's own, and gives NULL for one outside it.
func slice(a row.Row) row.Value {
	from, to := 1, a[0].Len()
	if !a[1].IsNull() {
		from = int(a[1].Int())
	}
	if !a[2].IsNull() {
		to = int(a[2].Int())
	}
	if a[0].IsNull() || from < 1 || to > a[0].Len() || to < from-1 {
		return row.Value{}
	}
	return arrayOf(itemsOf(a[0])[from-1 : to])
}

// series is NULL if its step leads away from its end.
func series(a row.Row) row.Value {
	from, to := a[0].Int(), a[1].Int()
	// Unsigned, since the distance between two BIGINTs may not be one.
	distance, sign, stride := uint64(to-from), int64(1), int64(1)
	if to < from {
		distance, sign = -distance, -1
	}
	if len(a) > 2 {
		stride = sign * a[2].Int()
	}
	if distance == 0 {
		stride = max(stride, -stride)
	}
	if stride <= 0 || distance/uint64(stride) >= mostInSeries {
		return row.Value{}
	}
	items := make(row.Row, distance/uint64(stride)+1)
	for i := range items {
		items[i] = row.NewInt(a[0].Kind(), from+sign*stride*int64(i))
	}
	return arrayOf(items)
}
