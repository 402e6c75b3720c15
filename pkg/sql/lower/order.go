package lower

import (
	"slices"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
)

// link is how one source is joined to the rows so far.
type link struct {
	source *Source
	left   bool
	ties   []tie
	// guards must hold before a row is looked for, and residue for it to match.
	guards, residue []*expr.Expr
	// filters apply after the join, whether or not a row matched.
	filters []*expr.Expr
	// unique is set when the ties cover the source's key.
	unique bool
}

// route is an order in which to join some rows.
type route struct {
	root    *Source
	filters []*expr.Expr
	links   []link
	// stuck is a source that no equality leads to, if there is one.
	stuck *Source
}

// route joins the sources to root, or if that is nil to an outer query's row.
// It takes many-to-one joins first, and tests each condition as early as it can.
func (l *lowering) route(rows *Rows, root *Source) route {
	r := route{root: root}
	pending := sources(rows.From).without(sources{root})
	l.spend(rows.exprs()...)
	left, where := leftJoins(rows)
	var waiting []condition
	r.filters, waiting = ready(conditionsOf(where), pending)
	for len(pending) > 0 {
		var next link
		for _, s := range pending {
			if candidate, ok := l.link(s, slices.Contains(left, s), waiting, pending); ok && (next.source == nil || candidate.unique) {
				if next = candidate; next.unique {
					break
				}
			}
		}
		if next.source == nil {
			r.stuck = pending[0]
			break
		}
		pending = pending.without(sources{next.source})
		if next.filters, waiting = ready(waiting, pending); !next.left {
			next.filters = nil // they are its ties and residue
		}
		r.links = append(r.links, next)
	}
	return r
}

// leftJoins returns the LEFT JOINs that matter, and the conditions on the rows.
// An equality on one of a source's columns drops the rows where it has no match,
// which makes its join an inner one that can be taken in either direction.
func leftJoins(rows *Rows) (left sources, conditions []*expr.Expr) {
	conditions = rows.Where
	for _, s := range slices.Backward(rows.From) {
		if !rows.isLeft(s) {
			continue
		}
		if needsAny(conditions, sources{s}) {
			conditions = slices.Concat(s.On, conditions)
		} else {
			left = append(left, s)
		}
	}
	return left, conditions
}

// condition is an expression with the sources that it reads.
type condition struct {
	*expr.Expr
	reads sources
}

func conditionsOf(list []*expr.Expr) []condition {
	conditions := make([]condition, len(list))
	for i, e := range list {
		conditions[i] = condition{e, sourcesOf(e)}
	}
	return conditions
}

// ready splits off the conditions that read none of the pending sources.
func ready(conditions []condition, pending sources) (now []*expr.Expr, later []condition) {
	for _, c := range conditions {
		if c.reads.avoid(pending) {
			now = append(now, c.Expr)
		} else {
			later = append(later, c)
		}
	}
	return now, later
}

// link reports whether s can be joined next, and how.
func (l *lowering) link(s *Source, left bool, waiting []condition, pending sources) (link, bool) {
	if left {
		waiting = conditionsOf(s.On)
	} else {
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(c condition) bool { return !slices.Contains(c.reads, s) })
	}
	conditions, later := ready(waiting, pending.without(sources{s}))
	if l.work += 1 + len(waiting); left && len(later) > 0 {
		return link{}, false
	}
	l.spend(conditions...)
	k := link{source: s, left: left, unique: !l.isStream(s)}
	if s.query != nil && s.query.Grouped && len(s.query.GroupBy) == 0 {
		conditions = append(conditions, expr.Compare("=", l.keyOf(s)[0], soleKey()))
	}
	tied := false
	for _, c := range conditions {
		switch t, ok := tieOf(c, sources{s}, pending); {
		case ok && !hasSubquery(t.own, func(aggregate) bool { return true }):
			k.ties, tied = append(k.ties, t), tied || len(sourcesOf(t.other)) > 0
		case sourcesOf(c).avoid(sources{s}):
			k.guards = append(k.guards, c)
		default:
			k.residue = append(k.residue, c)
		}
	}
	for _, key := range l.keyOf(s) {
		k.unique = k.unique && slices.ContainsFunc(k.ties, func(t tie) bool { return t.own.Origin().ID == key.ID })
	}
	return k, tied || k.unique
}

// soleKey is the key of a query that aggregates all its rows into one.
func soleKey() *expr.Expr { return expr.Of(row.NewInt(row.Int32, 1)) }

// hasSubquery reports whether e has a subquery that passes the test.
func hasSubquery(e *expr.Expr, test func(aggregate) bool) (found bool) {
	e.Leaves(func(leaf *expr.Expr) {
		a, ok := leaf.Ref.(aggregate)
		found = found || ok && test(a)
	})
	return found
}

// multiplying returns the sources of which one root row can join several rows.
func (r route) multiplying() (many sources) {
	for _, k := range r.links {
		if !k.unique {
			many = append(many, k.source)
		}
	}
	return many
}

func (l *lowering) refuseUntied(s *Source) {
	l.refuseStream(s)
	refuse(s.Place, "add an equality between its columns and another table's, as in b.id = a.b_id",
		"%s is not joined by an equality, so every change would have to be tried against every row", s.Name)
}

func (l *lowering) refuseStream(s *Source) {
	if l.isStream(s) {
		refuse(s.Place, "put it first in the view's FROM, or aggregate it in a view and join to that",
			"%s is a stream, whose past records cannot be looked up", s.Name)
	}
}
