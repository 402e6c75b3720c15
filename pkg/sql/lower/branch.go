package lower

import (
	"slices"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
)

// branch is some of a query's rows, and the way to join them.
type branch struct {
	route
	rows *Rows
}

// splitter divides a query's rows into branches that share no row.
type splitter struct {
	*lowering
	// keyed are the sources whose keys together identify a row.
	keyed   sources
	results []*expr.Expr
}

// join starts a stage for each branch of rows, from which results will be
// computed. In the first, every source is present. If there are several, each
// key ends in the branch's number, as a row may reach one before it leaves another.
func (l *lowering) join(rows *Rows, results []*expr.Expr) (builders []*builder) {
	written := l.route(rows, rows.From[0])
	if written.stuck != nil {
		l.refuseUntied(written.stuck)
	}
	s := splitter{l, sources{written.root}, results}
	mode, branches := plan.Stream, []branch{{written, rows}}
	if !l.isStream(written.root) {
		s.keyed = append(s.keyed, sources(rows.From).without(sources(rows.From).without(written.multiplying()))...)
		mode, branches = plan.Table, s.split(s.reroot(branches[0]))
	}
	for i, part := range branches {
		b := l.newBuilder()
		b.stage.Mode, b.root, b.absent = mode, part.root, part.rows.absent
		for _, source := range s.keyed {
			b.key = append(b.key, l.keyOf(source)...)
		}
		if len(branches) > 1 {
			b.key = append(b.key, expr.Of(row.NewInt(row.Int32, int64(i))))
		}
		b.start(part.route)
		builders = append(builders, b)
	}
	return builders
}

// fits reports whether a route gives each row once, under a key that holds its root's.
func (s splitter) fits(r route) bool {
	return r.stuck == nil && append(r.multiplying(), r.root).within(s.keyed)
}

// reroot starts from a child if that makes fewer joins one-to-many, so that a
// change to one child does not render all its siblings. It leaves alone a root
// that has lists, which would be read again for each child.
func (s splitter) reroot(written branch) branch {
	best := written
	if slices.ContainsFunc(append(written.rows.exprs(), s.results...), func(e *expr.Expr) bool {
		return hasSubquery(e, func(a aggregate) bool { return a.call.Func == agg.List && slices.Contains(a.outer, written.root) })
	}) {
		return best
	}
	for _, child := range written.links {
		if child.unique || child.left || s.isStream(child.source) {
			continue
		}
		if r := s.route(written.rows, child.source); s.fits(r) && len(r.multiplying()) < len(best.multiplying()) {
			best.route = r
		}
	}
	return best
}

// split makes two branches of each one-to-many LEFT JOIN: the inner join, which
// can start from the child, and the rows for which no child exists.
func (s splitter) split(whole branch) []branch {
	for _, k := range whole.links {
		if s.frugal || !k.left || k.unique {
			continue
		}
		children := (&Rows{From: sources{k.source}}).matching(k.source)
		exists := Subquery(children, agg.Any(), k.source.Place)
		with, ok := s.branch(whole.rows.matching(k.source))
		if !ok || len(with.multiplying()) >= len(whole.multiplying()) || s.tallyOf(children) == nil {
			continue
		}
		childless := whole.rows.lacking(k.source)
		childless.Where = append(childless.Where, expr.Not(exists))
		if without, ok := s.branch(childless); ok {
			return append(s.split(with), s.split(without)...)
		}
	}
	return []branch{whole}
}

func (s splitter) branch(rows *Rows) (branch, bool) {
	b := branch{s.route(rows, rows.From[0]), rows}
	if !s.fits(b.route) {
		return b, false
	}
	return s.reroot(b), true
}

func (r *Rows) clone() *Rows {
	return &Rows{From: slices.Clip(r.From), Where: slices.Clip(r.Where), Order: r.Order, inner: slices.Clip(r.inner), absent: slices.Clip(r.absent)}
}

func (r *Rows) isLeft(s *Source) bool { return s.Left && !slices.Contains(r.inner, s) }

// matching returns the rows as if s had an inner join.
func (r *Rows) matching(s *Source) *Rows {
	rows := r.clone()
	if r.isLeft(s) {
		rows.inner, rows.Where = append(rows.inner, s), slices.Concat(s.On, r.Where)
	}
	return rows
}

// lacking returns the rows as if s, and so all that is left joined to it, had no match.
func (r *Rows) lacking(s *Source) *Rows {
	rows := r.clone()
	rows.absent = append(rows.absent, s)
	for _, other := range r.From {
		if other != s && r.isLeft(other) && needsAny(other.On, rows.absent) {
			rows.absent = append(rows.absent, other)
		}
	}
	rows.From = sources(r.From).without(rows.absent)
	return rows
}

// needsAny reports whether the conditions have an equality on a column of one of the sources.
func needsAny(conditions []*expr.Expr, list sources) bool {
	return slices.ContainsFunc(conditions, func(c *expr.Expr) bool {
		a, b, ok := c.Equality()
		return ok && slices.ContainsFunc(list, func(s *Source) bool { return s.Has(a.Origin()) || s.Has(b.Origin()) })
	})
}

// union ends the branches of a query without groups, and adds the stage that
// brings their rows together. Each row is a group, with the branches as members.
func (l *lowering) union(q *Query, branches []*builder) *plan.Stage {
	u, width := l.newBuilder(), len(branches[0].key)-1
	for i, b := range branches {
		b.setRootKey(0)
		key, values := b.resolveAll(b.key), b.resolveAll(q.Results())
		if i == 0 {
			u.stage.Schema = viewSchema(q, b.key, key[:width], values)
		}
		from := b.finish(row.Schema{Key: numbered("k", key), Columns: numbered("v", values)}, key, values)
		u.stage.Inputs = append(u.stage.Inputs, membersOf(from, width, i > 0, func(g plan.Group, branch []byte, member row.Row) error {
			if member == nil {
				g.Delete(branch)
			} else {
				g.Set(branch, row.Append(nil, member[width+1:]...))
			}
			return nil
		}))
	}
	for i := range width {
		u.stage.RootKey = append(u.stage.RootKey, i)
	}
	u.describe("bring together the rows with and without a match")
	u.describe("key %s", expr.List(distinct(branches[0].key[:width])))
	u.logic = append(u.logic, "union")
	u.stage.NewRenderer = func() plan.Renderer { return &unionRenderer{} }
	return u.add()
}

// Keys returns a source with a row for each key that any of the tables has, and
// that key. An outer join that keeps the rows of several tables starts from it.
// The tables' keys must be one column each, of one type.
func Keys(tables []*Source) (*Source, *expr.Expr) {
	first := tables[0]
	s := &Source{Name: "keys", Place: first.Place, Relation: first.Relation}
	if len(tables) > 1 {
		s.Relation, s.keysOf = nil, tables
	}
	return s, s.Column(first.Relation.Schema.Key[0])
}

func (l *lowering) allKeys(s *Source) *plan.Stage {
	var branches []*builder
	for i, table := range s.keysOf {
		root := &Source{Name: table.Name, Place: table.Place, Relation: table.Relation}
		b := l.join(&Rows{From: sources{root}}, nil)[0]
		b.key = append(b.key, expr.Of(row.NewInt(row.Int32, int64(i))))
		branches = append(branches, b)
	}
	name := s.keysOf[0].Relation.Schema.Key[0].Name
	return l.union(&Query{KeyNames: []string{name}, Select: []Output{{name + " exists", expr.Bool(true)}}}, branches)
}

type unionRenderer struct{ values row.Row }

// Render implements plan.Renderer.
func (u *unionRenderer) Render(key row.Row, reader plan.Reader, emit func(key, value row.Row)) error {
	for _, encoded := range reader.Group(0).Scan(nil) {
		u.values = row.Decode(u.values[:0], encoded)
		emit(key, u.values)
		break
	}
	return nil
}

// perParent lowers a query that groups by its first table's key as that table's
// rows, each with aggregates of its children. A change to the parent then leaves
// the children alone. It returns nil if the query is not of that kind.
func (l *lowering) perParent(q *Query) *plan.Stage {
	root, rest, by := q.From[0], sources(q.From[1:]), distinct(q.GroupBy)
	ofRoot := func(e *expr.Expr) bool { return sourcesOf(e).within(sources{root}) }
	if len(rest) == 0 || q.KeepGroups || l.isStream(root) || !l.groupsByKey(by, root) || slices.ContainsFunc(by, func(e *expr.Expr) bool {
		canonical, _ := expr.Canonical(e)
		return !ofRoot(e) || canonical.ID != e.ID
	}) {
		return nil
	}
	parents, joined := &Rows{From: sources{root}, inner: q.inner}, q.clone()
	joined.From, joined.Where = rest, nil
	for _, c := range q.Where {
		if ofRoot(c) {
			parents.Where = append(parents.Where, c)
		} else {
			joined.Where = append(joined.Where, c)
		}
	}
	children, childless := joined.matching(rest[0]), joined.lacking(rest[0])
	exists, optional := Subquery(children, agg.Any(), q.Place), q.isLeft(rest[0])
	if rows, _ := l.childRows(children, root); rows == nil || optional && len(childless.From)+len(childless.Where) > 0 {
		return nil
	}
	if optional {
		parents.absent = rest
	} else {
		parents.Where = append(parents.Where, exists)
	}
	fits := true
	results := slices.Concat(q.Results(), q.Having)
	for i, e := range results {
		results[i] = e.Rewrite(func(part *expr.Expr) *expr.Expr {
			a, ok := part.Ref.(aggregate)
			if !ok || a.rows != nil {
				fits = fits && (part.Ref == nil || ofRoot(part))
				return nil
			}
			fits = fits && sourcesOf(a.call.Exprs()...).within(rest)
			result := Subquery(children, a.call, a.place)
			if optional { // a parent with no children still has one row, of NULLs
				result = expr.Case([]*expr.Expr{exists}, []*expr.Expr{result, Subquery(childless, a.call, a.place)})
			}
			return asResult(result, a.call)
		})
	}
	if !fits {
		return nil
	}
	parents.Where = append(parents.Where, results[len(q.Select):]...)
	b := l.join(parents, nil)[0]
	b.key = by
	b.setRootKey(0)
	return b.finishView(q, by, b.resolveAll(by), b.resolveAll(results[:len(q.Select)]))
}

func (l *lowering) groupsByKey(by []*expr.Expr, s *Source) bool {
	return !slices.ContainsFunc(l.keyOf(s), func(k *expr.Expr) bool { return indexOf(by, k) < 0 })
}
