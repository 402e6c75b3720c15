package sqltest

import (
	"fmt"
	"slices"
	"strings"
)

// onlyInPostgres opens a comment that spells out an order which Braid promises
// and PostgreSQL does not. PostgreSQL is given its content.
const onlyInPostgres = " /* by default:"

// generator writes queries from the whole grammar.
type generator struct {
	dice
	relations []relation
	names     int
}

// rows is a FROM and WHERE.
type rows struct {
	from  string
	where []string
	scope scope
	// key is that of the first relation. identity orders all the rows.
	key      scope
	identity []string
	// plainKey says that identity is one table's key, and in code point order.
	plainKey bool
	stream   bool
}

func (r rows) String() string {
	if len(r.where) == 0 {
		return " FROM " + r.from
	}
	return " FROM " + r.from + " WHERE " + strings.Join(r.where, " AND ")
}

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

// use gives a relation an alias.
func (g *generator) use(rel relation) rows {
	alias := g.name("r")
	r := rows{from: rel.sql + " " + alias, plainKey: len(rel.key) > 0 && len(scope(rel.key).of(citext, char)) == 0}
	for _, c := range rel.columns {
		if r.scope = append(r.scope, column{alias + "." + c.sql, c.kind}); len(rel.key) == 0 && c.kind != document {
			r.identity = append(r.identity, alias+"."+c.sql+"::text")
		}
	}
	for _, c := range rel.key {
		r.key, r.identity = append(r.key, column{alias + "." + c.sql, c.kind}), append(r.identity, alias+"."+c.sql)
	}
	if len(rel.key) == 0 { // documents cannot be put in order, so lists must not show them
		r.scope = slices.DeleteFunc(r.scope, func(c column) bool { return c.kind == document })
	}
	return r
}

func (g *generator) source(depth int) rows {
	if depth > 0 && g.chance(15) {
		sub := g.query(g.source(depth-1), nil, depth-1)
		sub.sql = "(" + sub.sql + ")"
		return g.use(sub)
	}
	return g.use(pick(g.dice, g.relations...))
}

// tie returns equalities between two sides: on the whole key of one, or on any columns.
func (g *generator) tie(a, b rows) []string {
	columns := scope{pick(g.dice, a.scope.of(integer, numeric, text, char, citext)...)}
	switch choice := g.IntN(10); {
	case choice < 3 && len(a.key) > 0:
		columns = a.key
	case choice < 8 && len(b.key) > 0:
		columns, a, b = b.key, b, a
	case choice == 8:
		columns = append(columns, pick(g.dice, a.scope...))
	}
	return g.equate(columns, b.scope)
}

func (g *generator) equate(columns, others scope) (conditions []string) {
	for _, c := range columns {
		partners := others.joinable(c)
		if len(partners) == 0 {
			continue
		}
		sides := []string{c.sql, pick(g.dice, partners...).sql}
		if g.chance(8) && c.kind <= numeric {
			sides[g.IntN(2)] += " + 1"
		} else if g.chance(5) {
			sides = []string{sides[0] + "::text", sides[1] + "::text"}
		}
		first := g.IntN(2)
		conditions = append(conditions, sides[first]+" = "+sides[1-first])
	}
	return conditions
}

// join adds joins and filters.
func (g *generator) join(r rows, depth int) rows {
	for i, count := 0, pick(g.dice, 0, 0, 1, 1, 2)*min(depth+1, 1); i < count; i++ {
		next, lateral := g.source(depth), depth > 0 && g.chance(12)
		if lateral {
			next = g.lateral(r, depth-1)
		}
		on := []string{"true"}
		if !lateral {
			on = g.tie(r, next)
		}
		both := slices.Concat(r.scope, next.scope)
		if g.chance(20) {
			on = append(on, g.scalar(both, boolean, 1))
		}
		switch verb := pick(g.dice, " JOIN ", " LEFT JOIN ", " LEFT JOIN "); {
		case i == count-1 && g.chance(15):
			r.from, r.where = r.from+", "+next.from, append(r.where, on...)
		case i == 0 && len(r.key) > 0 && len(next.key) > 0 && g.chance(10):
			r.from += verb + next.from + " USING (" + pick(g.dice, "n", "m", "n, m") + ")"
		default:
			r.from += verb + next.from + " ON " + strings.Join(on, " AND ")
		}
		r.scope, r.identity, r.plainKey = both, append(r.identity, next.identity...), false
	}
	if g.chance(30) {
		r.where = append(r.where, g.scalar(r.scope, boolean, 2))
	}
	if depth > 0 && g.chance(15) {
		r.where = append(r.where, g.membership(r, depth-1))
	}
	return r
}

func (g *generator) lateral(outer rows, depth int) rows {
	sub := g.query(g.source(0), &outer, depth)
	sub.sql = "LATERAL (" + sub.sql + ")"
	return g.use(sub)
}

// correlated returns rows for a subquery, which are nearly always tied to the outer query.
func (g *generator) correlated(outer rows, depth int) rows {
	first := g.source(depth)
	r := g.join(first, depth)
	if g.chance(92) {
		r.where = append(r.where, g.tie(first, outer)...)
		if g.chance(10) {
			r.where = append(r.where, g.scalar(slices.Concat(r.scope, outer.scope), boolean, 1))
		}
	}
	return r
}

func (g *generator) membership(outer rows, depth int) string {
	not := pick(g.dice, "", "NOT ")
	if g.chance(50) {
		return not + "EXISTS (SELECT 1" + g.correlated(outer, depth).String() + ")"
	}
	r := g.join(g.source(depth), 0)
	if g.chance(30) {
		r = g.correlated(outer, depth)
	}
	c := pick(g.dice, outer.scope.of(integer, numeric, text, char, citext)...)
	return "(" + c.sql + " " + not + "IN (SELECT " + pick(g.dice, r.scope.joinable(c)...).sql + r.String() + "))"
}

// value returns something to select for each row.
func (g *generator) value(r rows, depth int) column {
	switch choice := g.IntN(10); {
	case choice < 3:
		return pick(g.dice, r.scope...)
	case choice < 6 || depth <= 0:
		k := pick(g.dice, integer, numeric, text, boolean, float, date, instant, interval, jsonb, document)
		return column{g.scalar(r.scope, k, 2), k}
	}
	return g.subquery(r, depth-1)
}

func (g *generator) subquery(outer rows, depth int) column {
	r := g.correlated(outer, depth)
	switch choice := g.IntN(12); {
	case choice == 0:
		return column{g.membership(outer, depth), boolean}
	case choice == 1:
		c := g.value(r, depth)
		return column{"(SELECT " + c.sql + r.String() + g.order(r) + " LIMIT 1)", c.kind}
	case choice == 2:
		return column{"ARRAY(SELECT " + g.comparable(r.scope).sql + r.String() + g.order(r) + ")", document}
	case choice == 3:
		alias := g.name("r")
		return column{fmt.Sprintf("(SELECT json_agg(%s) FROM (SELECT %s AS p, %s AS q%s%s) %[1]s)", alias, g.value(r, depth).sql, g.value(r, depth).sql, r, g.order(r)), document}
	case choice == 4 && len(r.key) > 0:
		r = g.use(g.relations[0])
		for _, k := range r.key { // compared in the key's own type, so that at most one row matches
			other := g.scalar(outer.scope, map[bool]kind{true: integer, false: k.kind}[k.kind == numeric], 0)
			r.where = append(r.where, k.sql+" = "+other)
		}
		c := pick(g.dice, g.value(r, depth), column{"row_to_json(" + strings.Fields(r.from)[1] + ")", document})
		return column{"(SELECT " + c.sql + r.String() + ")", c.kind}
	}
	c := g.aggregate(r, func() column { return g.value(r, depth) })
	return column{"(SELECT " + c.sql + r.String() + ")", c.kind}
}

// query returns a SELECT that starts from first, with at least one number and one text.
func (g *generator) query(first rows, outer *rows, depth int) relation {
	r := g.join(first, depth)
	if outer != nil {
		r.where = append(r.where, g.tie(first, *outer)...)
	}
	selected := scope{pick(g.dice, r.scope.of(integer, numeric)...), pick(g.dice, r.scope.of(text, char, citext)...)}
	verb, tail := "SELECT ", ""
	switch shape := g.IntN(10); {
	case shape < 3:
		selected, tail = g.grouped(r, depth)
	case shape == 3:
		verb, selected = "SELECT DISTINCT ", append(selected, g.comparable(r.scope))
		for i, c := range selected {
			selected[i] = settled(c)
		}
	default:
		for range g.IntN(4) {
			selected = append(selected, g.value(r, depth))
		}
		if outer != nil && g.chance(30) {
			tail = g.order(r) + " LIMIT 1"
		}
		if r.stream && g.chance(50) {
			tail = " WINDOW key AS (PARTITION BY " + g.comparable(r.scope).sql + ")"
		}
	}
	return selecting(verb, selected, r.String()+tail)
}

func selecting(verb string, selected scope, rest string) (result relation) {
	for i, c := range selected {
		name := fmt.Sprint("c", i+1)
		result.columns, selected[i].sql = append(result.columns, column{name, c.kind}), c.sql+" AS "+name
	}
	result.sql = verb + list(selected) + rest
	return result
}

func (g *generator) grouped(r rows, depth int) (selected scope, tail string) {
	item := func() column { return g.value(r, depth) }
	if r.stream {
		item = nil
	}
	var by scope
	for range pick(g.dice, 0, 1, 1, 1, 2) {
		by = append(by, g.comparable(r.scope))
	}
	if len(r.key) > 0 && g.chance(15) { // the key fixes the table's other columns
		by, selected = slices.Clone(r.key), scope{r.scope[len(r.key)]}
	}
	for _, c := range by {
		if g.chance(85) {
			selected = append(selected, settled(c))
		}
	}
	selected = append(selected, column{"count(*)", integer}, column{"min(" + pick(g.dice, r.scope.of(text, char, citext)...).sql + "::text)", text})
	if g.chance(30) { // so that a change can leave the count alone
		selected[len(selected)-2].sql = "1"
	}
	for range g.IntN(4) {
		selected = append(selected, g.aggregate(r, item))
	}
	if len(by) > 0 {
		tail = " GROUP BY " + list(by)
	}
	if plain := by.of(integer); len(plain) > 0 && isColumn(plain[0]) && depth > 0 && g.chance(40) {
		child := g.use(g.relations[0])
		child.where = g.equate(plain[:1], child.scope)
		c := g.aggregate(child, nil)
		selected = append(selected, column{"(SELECT " + c.sql + child.String() + ")", c.kind})
	}
	if g.chance(25) {
		tail += " HAVING " + pick(g.dice, "count(*) > 1", "count(*) < 3", "("+g.aggregate(r, nil).sql+") IS NOT NULL")
	}
	return selected, tail
}

// family returns a parent grouped by its key, with aggregates of its children alone.
func (g *generator) family(depth int) relation {
	parent, child := g.use(g.relations[0]), g.source(depth)
	on := append([]string{"true"}, g.equate(parent.key, child.scope)...)
	if g.chance(20) {
		on = append(on, g.scalar(child.scope, boolean, 1))
	}
	child.from = parent.from + pick(g.dice, " JOIN ", " LEFT JOIN ", " LEFT JOIN ") + child.from + " ON " + strings.Join(on, " AND ")
	child.key, child.plainKey = nil, false
	r := g.join(child, 1)
	selected := scope{parent.scope[len(parent.key)], parent.scope[len(parent.key)+1], {"count(*)", integer}}
	for range 1 + g.IntN(3) {
		selected = append(selected, g.aggregate(r, func() column { return g.value(r, depth) }))
	}
	return selecting("SELECT ", selected, r.String()+" GROUP BY "+list(parent.key)+pick(g.dice, "", "", " HAVING count(*) < 3"))
}

func isColumn(c column) bool { return !strings.ContainsAny(c.sql, "( ") }

// view returns a whole view, which may have WITH, or start from the stream.
func (g *generator) view(stream *relation) relation {
	const depth = 2
	if stream == nil && g.chance(10) {
		return g.family(1)
	}
	with, known := "", len(g.relations)
	if g.chance(12) {
		definition := g.query(g.source(0), nil, 1)
		name := g.name("w")
		with, definition.sql = "WITH "+name+" AS ("+definition.sql+") ", name
		g.relations = append(g.relations, definition, definition)
	}
	first := g.source(depth)
	if stream != nil {
		first = g.use(*stream)
		first.stream = true
	}
	v := g.query(first, nil, depth)
	v.sql, g.relations = with+v.sql, g.relations[:known]
	return v
}
