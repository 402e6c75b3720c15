// Package agg computes aggregates that stay right as rows come and go.
//
// SQL's aggregates are expressions over a few primitives (Func), which keep
// their state in a plan.Group. Invariant: that state depends only on which
// members the group has now, never on the order in which they came and went,
// and one member's change touches a bounded number of entries.
package agg

import (
	"slices"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

// Func is a primitive aggregate.
type Func int

// The primitives. Those after Sum keep their values in order.
const (
	Count  Func = iota // the total of bigint weights
	Exists             // whether Count is above zero
	Sum                // the exact total of numerics or doubles; one partition of a stream adds its doubles in order
	First              // the first value
	Only               // the value of the one row; more rows are an error
	List               // an array of the values
)

func (f Func) String() string {
	return [...]string{"count", "exists", "sum", "first", "only", "list"}[f]
}

// Call is a primitive applied to some rows.
type Call struct {
	Func  Func
	Type  row.Type
	Value *expr.Expr
	// Filter holds for the rows that count.
	Filter *expr.Expr
	Order  []expr.Order
	// Distinct counts one of the values that Order does not tell apart.
	Distinct bool
	// PerRow breaks ties by the rows' own order. Otherwise they go by value.
	PerRow bool
	// Arrival decides between the rows of one partition of a stream, in a First. Order then only decides between partitions.
	Arrival Arrival
}

// Arrival says which of a stream's rows wins.
type Arrival int

// The arrivals.
const (
	ByOrder Arrival = iota
	Earliest
	Latest
)

// Exprs returns the expressions that c reads from each row.
func (c Call) Exprs() []*expr.Expr {
	list := []*expr.Expr{c.Value, c.Filter}
	for _, term := range c.Order {
		list = append(list, term.By)
	}
	return list
}

// Inputs returns what each row contributes: a sort key, which is nil if c needs
// none, and a value. Both are NULL for a row that does not count. The rows are
// in the given order, and key identifies each.
func (c Call) Inputs(order []expr.Order, key []*expr.Expr) (sort, value *expr.Expr) {
	value = expr.When(c.Filter, c.Value)
	if c.Func <= Sum && !c.Distinct {
		return nil, value
	}
	terms := slices.Clone(c.Order)
	if c.PerRow {
		terms = append(terms, order...)
		for _, k := range key {
			if terms = append(terms, expr.Order{By: k}); k.Type.Distinguishable() {
				terms = append(terms, expr.Order{By: expr.Map("identity", row.Of(row.Bytes), k, identity)})
			}
		}
	}
	return expr.When(c.Filter, expr.SortKey(terms)), value
}

func identity(v row.Value) row.Value { return row.NewString(row.Bytes, row.Borrow(row.Append(nil, v))) }

var (
	bigint  = row.Of(row.Int64)
	numeric = row.Of(row.Decimal)
)

func one() *expr.Expr { return expr.Of(row.NewInt(row.Int64, 1)) }

func present(e *expr.Expr) *expr.Expr { return expr.Not(expr.IsNull(e)) }

// Any returns the call that tells whether there are any rows.
func Any() Call {
	return Call{Func: Exists, Type: row.Of(row.Bool), Value: one(), Filter: expr.Bool(true)}
}

// OfRows returns First, Only or List of e, in the rows' own order. For List, e is an expr.Element.
func OfRows(f Func, e *expr.Expr) Call {
	c := Call{Func: f, Type: e.Type, Value: e, Filter: expr.Bool(true), PerRow: true}
	if f == List {
		c.Type = row.ArrayOf(e.Type)
	}
	return c
}

// Representative returns the call that picks one of e's values, always the same one.
func Representative(e *expr.Expr) Call {
	return Call{Func: First, Type: e.Type, Value: e, Filter: expr.Bool(true)}
}

// Use is an aggregate as SQL calls it.
type Use struct {
	Name string
	// Args is empty for count(*).
	Args     []*expr.Expr
	Distinct bool
	Order    []expr.Order
	Filter   *expr.Expr
	// Leaf returns the expression that stands for a primitive's result.
	Leaf func(Call) *expr.Expr
}

var aggregates = map[string]struct {
	arity int
	build func(Use) *expr.Expr
}{
	"count": {1, Use.count}, "sum": {1, Use.sum}, "avg": {1, Use.avg},
	"min": {1, Use.extreme}, "max": {1, Use.extreme},
	"bool_and": {1, Use.extreme}, "every": {1, Use.extreme}, "bool_or": {1, Use.extreme},
	"array_agg": {1, Use.arrayAgg}, "string_agg": {2, Use.stringAgg},
	"json_agg": {1, Use.jsonAgg}, "jsonb_agg": {1, Use.jsonAgg},
	"json_object_agg": {2, Use.objectAgg}, "jsonb_object_agg": {2, Use.objectAgg},
}

// Is reports whether a function is an aggregate.
func Is(name string) bool { return aggregates[name].build != nil }

// Build returns the aggregate's result.
func (u Use) Build() *expr.Expr {
	if u.Name == "count" && len(u.Args) == 0 {
		u.Args = []*expr.Expr{one()}
	}
	a := aggregates[u.Name]
	if len(u.Args) != a.arity {
		fault.Type("check the arguments", "%s takes %d, not %d arguments", u.Name, a.arity, len(u.Args))
	}
	u.Args[0] = expr.Typed(u.Args[0])
	return a.build(u)
}

// total is Count or Sum over the rows whose argument is not NULL.
func (u Use) total(f Func, t row.Type, value *expr.Expr) *expr.Expr {
	c := Call{Func: f, Type: t, Value: value, Filter: u.Filter, Distinct: u.Distinct}
	if f == Count || u.Distinct {
		c.Filter = u.skippingNulls()
	}
	if u.Distinct {
		c.Order = []expr.Order{{By: expr.Equatable(u.Args[0])}}
	}
	return u.Leaf(c)
}

func (u Use) skippingNulls() *expr.Expr {
	return expr.And(append(u.Filter.Conjuncts(), present(u.Args[0]))...)
}

func (u Use) count() *expr.Expr { return u.total(Count, bigint, one()) }

// exactSum adds integers, numerics or floats without rounding.
func (u Use) exactSum(e *expr.Expr) *expr.Expr {
	switch k := e.Type.Kind; {
	case k == row.Float32 || k == row.Float64:
		e = expr.Map("exact", numeric, e, func(v row.Value) row.Value { return num.Exact(v.Float()) })
	case !k.IsInt() && k != row.Decimal:
		fault.Type("cast it to a number, as in x::numeric", "there is no function %s(%s)", u.Name, e.Type)
	}
	return u.total(Sum, numeric, expr.As(e, row.Decimal))
}

func (u Use) sum() *expr.Expr {
	switch e := u.Args[0]; e.Type.Kind {
	case row.Int16, row.Int32:
		return expr.Cast(u.exactSum(e), bigint)
	case row.Float32, row.Float64:
		return expr.Cast(u.exactSum(e), e.Type)
	case row.Interval:
		parts := expr.IntervalParts(e)
		for i, part := range parts {
			parts[i] = expr.Cast(u.exactSum(part), bigint)
		}
		return expr.IntervalOf(parts)
	default:
		return u.exactSum(e)
	}
}

func (u Use) avg() *expr.Expr {
	switch e := u.Args[0]; e.Type.Kind {
	case row.Float32, row.Float64:
		return expr.Call("/", expr.As(u.exactSum(e), row.Float64), u.count())
	case row.Interval:
		return expr.Call("/", u.sum(), u.count())
	default:
		return expr.Call("/", u.exactSum(e), u.count())
	}
}

func (u Use) extreme() *expr.Expr {
	e := u.Args[0]
	if u.Name != "min" && u.Name != "max" {
		e = expr.Predicate(e)
	}
	order := expr.Order{By: expr.Sortable(e), Descending: u.Name == "max" || u.Name == "bool_or"}
	return u.Leaf(Call{Func: First, Type: e.Type, Value: e, Filter: u.skippingNulls(), Order: []expr.Order{order}})
}

func (u Use) list(item *expr.Expr, flavor row.Flavor) *expr.Expr {
	c := Call{Func: List, Type: row.ArrayOf(item.Type), Value: item, Filter: u.Filter, Order: u.Order, Distinct: u.Distinct, PerRow: !u.Distinct}
	c.Type.Flavor = flavor
	if u.Distinct {
		var by *expr.Expr
		if fault.Try(func() { by = expr.Sortable(u.Args[0]) }) != nil {
			by = expr.Equatable(u.Args[0]) // jsonb goes by its text
		}
		if len(u.Order) == 0 {
			c.Order = []expr.Order{{By: by}}
		}
		if slices.ContainsFunc(c.Order, func(term expr.Order) bool { return term.By.ID != by.ID }) {
			fault.Type("order by the argument, or drop DISTINCT", "with DISTINCT, %s can be ordered only by its argument", u.Name)
		}
	}
	return u.Leaf(c)
}

func (u Use) arrayAgg() *expr.Expr { return u.list(expr.Element(u.Args[0]), "") }

func (u Use) jsonAgg() *expr.Expr {
	flavor := expr.FlavorOf(u.Name)
	return u.list(expr.Member(u.Args[0], flavor), flavor)
}

func (u Use) objectAgg() *expr.Expr {
	if u.Distinct {
		fault.Unsupported("select the distinct rows in a subquery", "DISTINCT in %s is not supported", u.Name)
	}
	return expr.ObjectOfPairs(u.list(expr.Object([]string{"key", "value"}, u.Args, ""), ""), expr.FlavorOf(u.Name))
}

func (u Use) stringAgg() *expr.Expr {
	v, constant := expr.As(u.Args[1], row.Text).Constant()
	if !constant {
		fault.Unsupported("write it as quoted text", "string_agg's separator must be a constant")
	}
	u.Args[0], u.Filter = expr.As(u.Args[0], row.Text), u.skippingNulls()
	return expr.Map("join "+v.Str(), row.Of(row.Text), u.list(u.Args[0], ""), func(list row.Value) row.Value {
		var joined strings.Builder
		for i, item := range list.Items() {
			if i > 0 {
				joined.WriteString(v.Str())
			}
			joined.WriteString(item.Str())
		}
		return row.NewString(row.Text, joined.String())
	})
}
