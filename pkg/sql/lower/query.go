// Package lower turns a typed query, from any SQL front end, into a plan.
//
// A query is tables joined from left to right, a filter, and expressions. Every
// kind of subquery in an expression is an aggregate over such rows (Subquery).
//
// Invariant: a stage's fingerprint covers every expression that it compiles,
// and nothing that depends on how the query was spelled.
package lower

import (
	"fmt"
	"slices"
	"strings"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// Query is one SELECT.
type Query struct {
	Rows
	Select []Output
	// Grouped with no GroupBy makes one group of all the rows.
	Grouped bool
	GroupBy []*expr.Expr
	Having  []*expr.Expr
	// PartitionBy is a stream's new key.
	PartitionBy []*expr.Expr
	// KeyNames, unless nil, names the key's columns, which are then apart from those
	// in Select. Every column allows NULL, and a stream's key is PartitionBy even if that is empty.
	KeyNames []string
	// KeepNulls passes on a stream's records that have no value. The query must have no joins and no Where.
	KeepNulls bool
	// KeepGroups goes on showing a group that has lost its rows.
	KeepGroups bool
	Place      problem.Place
}

// Output is a named result.
type Output struct {
	Name string
	Expr *expr.Expr
}

// Rows are the joined rows of some sources for which all of Where is true.
// With no sources there is one row.
type Rows struct {
	From  []*Source
	Where []*expr.Expr
	// Order is how lists are sorted, after their own ORDER BY and before the rows' keys.
	Order []expr.Order

	// inner are sources whose Left and On do not count here.
	inner sources
	// absent are sources that are no longer in From, and whose columns are NULL.
	absent sources
	// aggregates are the results that Subquery has made of these rows.
	aggregates []*expr.Expr
}

// Source is one use of a relation, or of a query made by Derive.
type Source struct {
	Name     string
	Place    problem.Place
	Relation *plan.Relation
	// Left makes this a LEFT JOIN on the conditions in On. An inner join's go in Rows.Where.
	Left bool
	On   []*expr.Expr

	query *Query
	// keysOf is set by Keys.
	keysOf []*Source
}

// column is the Ref of a source's column, or with presence of whether its row matched.
type column struct {
	source   *Source
	name     string
	presence bool
	place    problem.Place
}

// aggregate is the Ref of a primitive's result, over rows or else over the query's own group.
type aggregate struct {
	call  agg.Call
	rows  *Rows
	outer sources
	place problem.Place
}

// Column returns one of the source's columns.
func (s *Source) Column(c row.Column) *expr.Expr {
	return expr.Leaf(row.Column{Name: s.Name + "." + c.Name, Type: c.Type}, fmt.Sprintf("%p.%s", s, c.Name), 0, column{source: s, name: c.Name, place: s.Place})
}

// Present is false where a LEFT JOIN found no row of the source.
func (s *Source) Present() *expr.Expr {
	return expr.Leaf(row.Column{Name: s.Name, Type: row.Of(row.Bool)}, fmt.Sprintf("%p", s), 0, column{source: s, presence: true, place: s.Place})
}

// Has reports whether e is just one of the source's columns.
func (s *Source) Has(e *expr.Expr) bool {
	c, ok := e.Ref.(column)
	return ok && c.source == s && !c.presence
}

// At returns e, which if it is a column remembers where it was written.
func At(e *expr.Expr, place problem.Place) *expr.Expr {
	c, ok := e.Ref.(column)
	if !ok {
		return e
	}
	placed := *e
	c.place = place
	placed.Ref = c
	return &placed
}

// Aggregate returns a primitive's result for each of a query's groups.
func Aggregate(call agg.Call, place problem.Place) *expr.Expr {
	return aggregate{call: call, outer: sources{ownGroup}, place: place}.leaf(call.Exprs())
}

// Subquery returns a primitive's result over rows, which may refer to those of
// outer queries. The rows must not change afterwards.
func Subquery(rows *Rows, call agg.Call, place problem.Place) *expr.Expr {
	parts := append(rows.exprs(), call.Exprs()...)
	e := aggregate{call: call, rows: rows, outer: sourcesOf(parts...).without(rows.From), place: place}.leaf(parts)
	rows.aggregates = append(rows.aggregates, e)
	return e
}

func (a aggregate) leaf(parts []*expr.Expr) *expr.Expr {
	size := 0
	for _, e := range parts {
		size += e.Size
	}
	sort, value := a.call.Inputs(nil, nil)
	identity := fmt.Sprintf("%p %s", a.rows, signature(a.call, sort, value))
	return expr.Leaf(row.Column{Name: a.call.Func.String() + "(…)", Type: a.call.Type}, identity, size, a)
}

// signature tells apart the calls that compute different things from these inputs.
func signature(c agg.Call, sort, value *expr.Expr) string {
	if sort == nil {
		return fmt.Sprint(c.Func, ids(value))
	}
	return fmt.Sprint(c.Func, c.Distinct, c.PerRow, ids(sort, value))
}

func ids(list ...*expr.Expr) []uint64 {
	out := make([]uint64, len(list))
	for i, e := range list {
		out[i] = e.ID
	}
	return out
}

func indexOf(list []*expr.Expr, e *expr.Expr) int {
	return slices.IndexFunc(list, func(other *expr.Expr) bool { return other.ID == e.ID })
}

func distinct(list []*expr.Expr) (unique []*expr.Expr) {
	for _, e := range list {
		if indexOf(unique, e) < 0 {
			unique = append(unique, e)
		}
	}
	return unique
}

func (r *Rows) exprs() []*expr.Expr {
	list := slices.Clone(r.Where)
	for _, s := range r.From {
		if r.isLeft(s) {
			list = append(list, s.On...)
		}
	}
	for _, term := range r.Order {
		list = append(list, term.By)
	}
	return list
}

// Results returns the expressions in Select.
func (q *Query) Results() []*expr.Expr {
	list := make([]*expr.Expr, len(q.Select))
	for i, o := range q.Select {
		list[i] = o.Expr
	}
	return list
}

// sources is a set.
type sources []*Source

// ownGroup stands, among the sources that an expression reads, for its query's group.
var ownGroup = &Source{}

func sourcesOf(list ...*expr.Expr) (found sources) {
	for _, e := range list {
		e.Leaves(func(leaf *expr.Expr) {
			switch ref := leaf.Ref.(type) {
			case column:
				found = append(found, sources{ref.source}.without(found)...)
			case aggregate:
				found = append(found, ref.outer.without(found)...)
			}
		})
	}
	return found
}

func (s sources) without(others sources) (rest sources) {
	for _, source := range s {
		if !slices.Contains(others, source) {
			rest = append(rest, source)
		}
	}
	return rest
}

func (s sources) within(others sources) bool { return len(s.without(others)) == 0 }

func (s sources) avoid(others sources) bool {
	return !slices.ContainsFunc(s, func(source *Source) bool { return slices.Contains(others, source) })
}

// ReadsOnlyOuter reports whether the expressions read something, but nothing of r.
func (r *Rows) ReadsOnlyOuter(list ...*expr.Expr) bool {
	read := sourcesOf(list...)
	return len(read) > 0 && read.avoid(r.From)
}

// HasAggregate reports whether e has an aggregate of its own query's group.
func HasAggregate(e *expr.Expr) bool { return slices.Contains(sourcesOf(e), ownGroup) }

// CheckAggregated raises a problem if e reads r other than through an aggregate.
func (r *Rows) CheckAggregated(e *expr.Expr) {
	e.Leaves(func(leaf *expr.Expr) {
		if !sourcesOf(leaf).avoid(r.From) {
			raiseUngrouped(leaf)
		}
	})
}

func raiseUngrouped(leaf *expr.Expr) {
	p := problem.New("sql.not_grouped", "%s must appear in GROUP BY or be used in an aggregate", leaf).
		WithFix("add it to GROUP BY, or wrap it in an aggregate such as min()")
	if c, ok := leaf.Ref.(column); ok {
		p = p.At(c.place)
	}
	fault.Raise(p)
}

func refuse(place problem.Place, fix, format string, args ...any) {
	fault.Raise(problem.New("sql.unsupported", format, args...).WithFix("%s", fix).At(place))
}

// tie is a condition own = other, where own reads just the sources being joined.
type tie struct{ own, other, condition *expr.Expr }

// tieOf splits an equality between something of own and something that avoids excluded.
func tieOf(condition *expr.Expr, own, excluded sources) (tie, bool) {
	a, b, ok := condition.Equality()
	for i := 0; ok && i < 2; i++ {
		if read := sourcesOf(a); len(read) > 0 && read.within(own) && sourcesOf(b).avoid(excluded) {
			return tie{a, b, condition}, true
		}
		a, b = b, a
	}
	return tie{}, false
}

// Derive makes q a source that a stage of its own computes, and returns the
// query that selects the same from that source. Equalities that tie q to an
// outer query move out into the result's Where.
func Derive(name string, q *Query) *Query {
	inner := *q
	inner.Select, inner.Where = nil, nil
	source := &Source{Name: name, Place: q.Place, query: &inner}
	taken := names{}
	export := func(name string, e *expr.Expr) *expr.Expr {
		o := Output{taken.claim(name), expr.Typed(e)}
		inner.Select = append(inner.Select, o)
		return source.Column(row.Column{Name: o.Name, Type: o.Expr.Type})
	}
	outer := &Query{Rows: Rows{From: sources{source}}, Place: q.Place}
	for _, o := range q.Select {
		outer.Select = append(outer.Select, Output{o.Name, export(o.Name, o.Expr)})
	}
	if !q.Grouped {
		for _, term := range q.Order {
			term.By = export("order", term.By)
			outer.Order = append(outer.Order, term)
		}
	}
	for _, condition := range q.Where {
		t, ok := tieOf(condition, q.From, q.From)
		if !ok || len(sourcesOf(t.other)) == 0 || q.Grouped && len(q.GroupBy) == 0 {
			inner.Where = append(inner.Where, condition)
			continue
		}
		if q.Grouped {
			inner.GroupBy = append(slices.Clip(inner.GroupBy), t.own)
		}
		outer.Where = append(outer.Where, expr.Compare("=", export("tie", t.own), t.other))
	}
	results := slices.Concat(inner.Results(), inner.Having)
	for _, e := range results {
		e.Leaves(func(leaf *expr.Expr) {
			if a, ok := leaf.Ref.(aggregate); ok && a.rows == nil {
				results = append(results, a.call.Exprs()...)
			}
		})
	}
	if !sourcesOf(slices.Concat(inner.exprs(), inner.GroupBy)...).within(q.From) || !sourcesOf(results...).without(q.From).within(sources{ownGroup}) {
		refuse(q.Place, "tie it to the outer query only by equalities in its WHERE", "this subquery refers to the outer query in a way that cannot be kept current")
	}
	return outer
}

// names hands out column names that differ in more than letter case.
type names map[string]bool

// claim returns the first choice that is free, or else the last with a number added.
func (n names) claim(choices ...string) string {
	name := choices[0]
	for i := 1; n[strings.ToLower(name)]; i++ {
		if i < len(choices) {
			name = choices[i]
		} else {
			name = fmt.Sprintf("%s_%d", choices[len(choices)-1], i-len(choices)+2)
		}
	}
	n[strings.ToLower(name)] = true
	return name
}
