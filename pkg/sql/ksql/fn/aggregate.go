package fn

import (
	"time"

	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// Aggregate is a call of an aggregate.
type Aggregate struct {
	Name string
	// Args is empty for COUNT(*).
	Args []*expr.Expr
	// OfStream says that the rows are a stream's.
	OfStream bool
	// Leaf returns the expression that stands for a primitive's result.
	Leaf func(agg.Call) *expr.Expr
}

var aggregates = map[string]func(Aggregate) *expr.Expr{
	"COUNT": Aggregate.count, "COUNT_DISTINCT": Aggregate.count, "SUM": Aggregate.sum, "AVG": Aggregate.avg,
	"MIN": Aggregate.extreme, "MAX": Aggregate.extreme, "COLLECT_LIST": Aggregate.collect, "COLLECT_SET": Aggregate.collect,
	"EARLIEST_BY_OFFSET": Aggregate.byOffset, "LATEST_BY_OFFSET": Aggregate.byOffset,
}

// IsAggregate reports whether a function is an aggregate.
func IsAggregate(name string) bool { return aggregates[name] != nil }

// Build returns the aggregate's result.
func (a Aggregate) Build() *expr.Expr { return aggregates[a.Name](a) }

// shared returns the aggregate that PostgreSQL's dialect has under this name.
func (a Aggregate) shared(name string, distinct bool, args ...*expr.Expr) *expr.Expr {
	return agg.Use{Name: name, Args: args, Distinct: distinct, Filter: expr.Bool(true), Leaf: a.Leaf}.Build()
}

// only returns the one argument, whose kind must pass the test. what describes those that do.
func (a Aggregate) only(what string, test func(row.Kind) bool) *expr.Expr {
	if len(a.Args) != 1 || !test(a.Args[0].Type.Kind) {
		noForm(a.Name, a.Args, a.Name+" with "+what)
	}
	return a.Args[0]
}

func isTyped(k row.Kind) bool  { return k != row.Null }
func isSimple(k row.Kind) bool { return k != row.Null && k < row.Array }

func (a Aggregate) count() *expr.Expr {
	if a.Name == "COUNT" && len(a.Args) == 0 {
		return a.shared("count", false)
	}
	e := a.only("one value", func(row.Kind) bool { return true })
	if a.Name == "COUNT" {
		return a.shared("count", false, e)
	}
	return a.shared("count", true, comparableForm(e))
}

// total returns the sum, as a DOUBLE or else as a decimal of any size. It is NULL if there is nothing to add.
func (a Aggregate) total() *expr.Expr {
	e := a.only("one number", isNumber)
	if e.Type.Kind != row.Float64 {
		return a.shared("sum", false, expr.As(e, row.Decimal))
	}
	return Cast(a.Leaf(agg.Call{Func: agg.Sum, Type: row.Of(row.Decimal), Value: e, Filter: expr.Bool(true)}), Double)
}

// sum has its argument's type, and is 0 if there is nothing to add.
func (a Aggregate) sum() *expr.Expr {
	total := a.total()
	t := a.Args[0].Type
	return expr.Case([]*expr.Expr{expr.IsNull(total)}, []*expr.Expr{as(Number("0"), t), as(total, t)})
}

// avg is a DOUBLE, and is 0 if there is nothing to average.
func (a Aggregate) avg() *expr.Expr {
	mean := func(v row.Row) row.Value { return double(v[0].Float() / float64(v[1].Int())) }
	return expr.Coalesce(expr.Lenient(a.Name, Double, mean, as(a.total(), Double), a.shared("count", false, a.Args[0])), expr.Of(double(0)))
}

func (a Aggregate) extreme() *expr.Expr {
	name := "min"
	if a.Name == "MAX" {
		name = "max"
	}
	return a.shared(name, false, a.only("one value that is no array or struct", isSimple))
}

func (a Aggregate) collect() *expr.Expr {
	if a.Name == "COLLECT_LIST" && a.OfStream {
		fault.Unsupported("use COLLECT_SET, or collect the rows of a table", "COLLECT_LIST of a stream would grow without end")
	}
	list := a.shared("array_agg", a.Name == "COLLECT_SET", a.only("one value that is no array or struct", isSimple))
	return expr.Coalesce(list, expr.Const(list.Type, row.NewList(row.Array)))
}

// byOffset takes the first or the last value to arrive. A second argument of FALSE lets that be NULL.
func (a Aggregate) byOffset() *expr.Expr {
	skipNulls := true
	if len(a.Args) == 2 {
		if v, constant := a.Args[1].Constant(); constant && v.Kind() == row.Bool {
			skipNulls, a.Args = v.Bool(), a.Args[:1]
		}
	}
	e := a.only("one value, and perhaps TRUE or FALSE for whether to skip NULLs", isTyped)
	if !a.OfStream {
		fault.Unsupported("declare the topic as a stream, or use MIN or MAX", "%s needs a stream, since a table's rows have no order", a.Name)
	}
	call := agg.Call{Func: agg.First, Type: e.Type, Value: e, Filter: expr.Bool(true), Arrival: agg.Earliest}
	if a.Name == "LATEST_BY_OFFSET" {
		call.Arrival = agg.Latest
	}
	if call.Order = []expr.Order{{By: arrival(), Descending: call.Arrival == agg.Latest}}; skipNulls {
		call.Filter = expr.Not(expr.IsNull(e))
	}
	return a.Leaf(call)
}

// arrival is when a record is rendered. That decides between partitions, as the order of repartitioning does in ksqlDB.
func arrival() *expr.Expr {
	return expr.Volatile("ARRIVAL", BigInt, func() expr.Eval {
		var last int64
		return func() row.Value {
			last = max(last+1, time.Now().UnixNano())
			return row.NewInt(row.Int64, last)
		}
	})
}
