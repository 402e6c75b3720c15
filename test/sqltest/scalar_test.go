package sqltest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var kindNames = map[string]kind{
	"int": integer, "num": numeric, "text": text, "char": char, "citext": citext, "float": float, "bool": boolean,
	"date": date, "instant": instant, "interval": interval, "mood": mood, "jsonb": jsonb, "doc": document,
}

// forms lists the ways to write each kind, none of which can raise an error. The first is a constant.
var forms = map[kind][]string{
	integer: {"2", "0", "($int + $int)", "($int::bigint * $int % 1000)", "($int / NULLIF($int, 0))", "length($text)", "COALESCE($int, $int)",
		"CASE WHEN $bool THEN $int ELSE $int END", "abs($int - 3)", "greatest($int, $int)", "($date - $date)", "CASE $int WHEN 1 THEN 5 WHEN 2 THEN $int END"},
	numeric: {"1.50", "($num + $int)", "($num * 0.5)", "($num / NULLIF($int, 0))", "round($num, 1)", "COALESCE($num, $int)", "extract(month FROM $date)"},
	text: {"'a'::text", "lower($text)", "($text || $int)", "COALESCE($text, $text)", "$citext::text", "$char::text", "substr($text, 1, 1)", "$num::text",
		"($jsonb ->> 'a')", "concat($text, $mood)", "NULLIF($text, 'a')", "to_char($instant, 'YYYY-MM')"},
	char:   {"'a'::char(2)"},
	citext: {"'A'::citext", "$text::citext"},
	float:  {"0.5::float8", "($float + 1)", "$int::float8"},
	boolean: {"true", "($int < $int)", "($num >= $int)", "($text = $text)", "($citext = 'a')", "($char <> 'a')", "($int IS NULL)", "($text IS NOT NULL)",
		"($bool AND $bool)", "($bool OR $bool)", "(NOT $bool)", "($int IN (0, 1, 3))", "($int NOT IN (2, $int))", "($num BETWEEN 1 AND $int)",
		"($text LIKE 'a%')", "($int IS DISTINCT FROM $num)", "($mood > 'sad')", "($date < $instant)", "($float > 0)"},
	date:     {"date '2024-02-01'", "($date + 1)", "$instant::date"},
	instant:  {"timestamptz '2024-02-01 00:00Z'", "date_trunc('month', $instant)", "($instant + $interval)"},
	interval: {"interval '1 day'", "($instant - $instant)"},
	mood:     {"NULL"},
	jsonb:    {`'{"a": 1}'::jsonb`, "($jsonb -> 'a')", "jsonb_build_object('a', $int)"},
	document: {"json_build_object('k', 1)", "json_build_object('a', $int, 'b', $text, 'c', $num, 'd', $doc)", "json_build_array($int, $instant)", "to_json($date)"},
}

var hole = regexp.MustCompile(`\$[a-z]+`)

// scope is the columns that an expression can use.
type scope []column

func (s scope) of(kinds ...kind) scope {
	return slices.DeleteFunc(slices.Clone(s), func(c column) bool { return !slices.Contains(kinds, c.kind) })
}

// joinable returns the columns that can be compared with c.
func (s scope) joinable(c column) scope {
	switch c.kind {
	case integer, numeric:
		return s.of(integer, numeric)
	case text, char, citext:
		return s.of(text, char, citext)
	case document:
		return nil
	}
	return s.of(c.kind)
}

// scalar returns an expression without subqueries.
func (g *generator) scalar(s scope, k kind, depth int) string {
	if columns := s.of(k); len(columns) > 0 && (depth <= 0 || g.chance(40)) {
		return pick(g.dice, columns...).sql
	}
	form := pick(g.dice, forms[k]...)
	if depth < 0 {
		form = forms[k][0]
	}
	if len(s.of(mood)) == 0 && strings.Contains(form, "$mood") {
		return g.scalar(s, k, depth)
	}
	return g.fill(form, s, depth-1)
}

func (g *generator) fill(form string, s scope, depth int) string {
	return hole.ReplaceAllStringFunc(form, func(name string) string { return g.scalar(s, kindNames[name[1:]], depth) })
}

// comparable returns a column, or an expression that is not constant, of a kind that has equality.
func (g *generator) comparable(s scope) column {
	for {
		c := pick(g.dice, s...)
		if g.chance(25) {
			c.kind = pick(g.dice, integer, numeric, text, boolean, instant)
			c.sql = g.scalar(s, c.kind, 1)
		}
		if c.kind != document && slices.ContainsFunc(s, func(used column) bool { return strings.Contains(c.sql, used.sql) }) {
			return c
		}
	}
}

// settled returns a form of c that is the same for equal values, for where either database may pick any of them.
func settled(c column) column {
	switch c.kind {
	case numeric:
		return column{"trim_scale(" + c.sql + ")", numeric}
	case citext:
		return column{"lower((" + c.sql + ")::text)", text}
	case interval:
		return column{"justify_interval(" + c.sql + ")", interval}
	case jsonb:
		return column{"jsonb_typeof(" + c.sql + ")", text}
	}
	return c
}

// order returns an ORDER BY under which only identical rows tie.
func (g *generator) order(r rows) string {
	var terms []string
	for range g.IntN(3) {
		if c := g.comparable(r.scope); c.kind != jsonb {
			terms = append(terms, c.sql+pick(g.dice, "", " DESC")+pick(g.dice, "", "", " NULLS FIRST", " NULLS LAST"))
		}
	}
	return " ORDER BY " + strings.Join(append(terms, r.identity...), ", ")
}

// aggregate returns an aggregate of the rows. item, if not nil, makes the members of lists.
func (g *generator) aggregate(r rows, item func() column) column {
	filter, distinct := "", pick(g.dice, "", "", "DISTINCT ")
	if g.chance(20) {
		filter = " FILTER (WHERE " + g.scalar(r.scope, boolean, 1) + ")"
	}
	call := func(name, args string, k kind) column { return column{name + "(" + args + ")" + filter, k} }
	c, choices := g.comparable(r.scope), 12
	if item == nil {
		choices = 8
	}
	switch choice := g.IntN(choices); {
	case choice == 0:
		return call("count", distinct+c.sql, integer)
	case choice <= 2:
		k := pick(g.dice, integer, numeric, numeric, float, interval)
		name := pick(g.dice, "sum", "avg")
		total := call(name, distinct+g.scalar(r.scope, k, 0), k)
		switch {
		case k == integer:
			total = column{total.sql + "::numeric", numeric}
		case k == float && name == "avg":
			total = column{total.sql + "::text", text} // its sums would not be exact
		case distinct != "" && k != float: // the scale or parts depend on which of equal values count
			total = call(name, distinct+settled(column{g.scalar(r.scope, k, 0), k}).sql, k)
		}
		return total
	case choice <= 4 && c.kind != jsonb && c.kind != boolean:
		return settled(call(pick(g.dice, "min", "max"), c.sql, c.kind))
	case choice == 5:
		return call(pick(g.dice, "bool_and", "bool_or"), g.scalar(r.scope, boolean, 1), boolean)
	case choice == 6:
		c = settled(c)
		return column{"to_json(" + call("array_agg", "DISTINCT "+c.sql+" ORDER BY "+c.sql+pick(g.dice, "", " DESC"), document).sql + ")", document}
	case choice == 8:
		return call("string_agg", g.scalar(r.scope, text, 1)+", ','"+g.order(r), text)
	case choice == 9:
		return call("array_agg", c.sql+g.order(r), document)
	case choice >= 10:
		order := g.order(r)
		if r.plainKey && g.chance(30) {
			order = onlyInPostgres + " ORDER BY " + strings.Join(r.identity, ", ") + " */"
		}
		members := fmt.Sprintf("%s_build_object('p', %s, 'q', %s)", pick(g.dice, "json", "jsonb"), item().sql, item().sql)
		list := call(pick(g.dice, "json_agg", "jsonb_agg"), pick(g.dice, members, members, c.sql)+order, document)
		return column{fmt.Sprintf(pick(g.dice, "%s", "COALESCE(%s, '[]')"), list.sql), document}
	}
	return call("count", "*", integer)
}
