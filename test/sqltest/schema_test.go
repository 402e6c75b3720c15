package sqltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"braid/pkg/plan"
	"braid/pkg/row"
)

// kind is what the generator knows of a type.
type kind int

const (
	integer kind = iota
	numeric
	text
	char
	citext
	float
	boolean
	date
	instant
	interval
	mood
	jsonb
	// document is anything that can be selected but not compared.
	document
)

// domain is a type and its values. They are few, so that rows often match, and
// include values that are equal without being identical.
type domain struct {
	kind   kind
	name   string
	values []string
}

var (
	numberDomains = []domain{
		{integer, "integer", []string{"0", "1", "2", "3", "4", "5"}},
		{integer, "smallint", []string{"0", "1", "2", "3", "-1"}},
		{integer, "bigint", []string{"0", "1", "2", "3", "70000"}},
		{numeric, "numeric", []string{"0", "1", "1.0", "2.00", "2", "3", "1.5", "1.50"}},
		{numeric, "numeric(6,2)", []string{"0.00", "1.00", "2.00", "3.00", "1.50"}},
	}
	textDomains = []domain{
		{text, "text", []string{"a", "A", "b", "é", ""}},
		{text, "text", []string{"a", "b", "ab", "a ", "1"}},
		{char, "char(2)", []string{"a ", "A ", "b ", "ab"}},
		{citext, "citext", []string{"a", "A", "b", "B", "ab"}},
	}
	otherDomains = []domain{
		{numeric, "numeric", []string{"0.001", "-7.25", "123456789012345678901.5", "10", "NaN", "Infinity", "-Infinity"}},
		// Sums of these are exact in any order, as PostgreSQL's must be to compare.
		{float, "double precision", []string{"0", "0.5", "-2.25", "1", "1024.125", "NaN", "Infinity"}},
		{boolean, "boolean", []string{"t", "f"}},
		{date, "date", []string{"2024-01-31", "2024-02-29", "2024-02-01", "1999-12-31"}},
		{instant, "timestamptz", []string{"2024-01-31 00:00:00+00", "2024-01-31 23:59:59.5+00", "2024-02-29 12:00:00+00"}},
		{interval, "interval", []string{"1 day", "24:00:00", "1 mon", "30 days", "-00:00:01.5"}},
		{mood, "mood", moods},
		{jsonb, "jsonb", []string{`{"a": 1}`, `{"a": 1.0}`, `{"a": "b", "b": [1]}`, `[]`, `null`}},
	}
)

// column is an expression that a query can use.
type column struct {
	sql  string
	kind kind
}

// relation is something that FROM can name.
type relation struct {
	sql     string
	columns []column
	// key is empty for a view or subquery.
	key []column
}

// table is a generated table and its current rows, as SQL literals. Its first columns are its key.
type table struct {
	relation
	plan.Relation
	domains []domain
	rows    [][]string
}

type dice struct{ *rand.Rand }

func newDice(seed, stream int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), uint64(stream)))} }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// newSchema returns some tables, and last a stream. Each has a number n and a text s.
func newSchema(d dice, database string) (tables []*table) {
	count := 2 + d.IntN(3)
	for i := range count + 1 {
		name := fmt.Sprint("t", i)
		t := &table{Relation: plan.Relation{Name: []string{database, "public", name}, Topic: name, Stream: i == count}}
		t.sql = strings.Join(t.Name, ".")
		for _, k := range []string{"id", "id2"}[:pick(d, 1, 1, 1, 2)] {
			if !t.Stream || d.chance(50) {
				t.add(k, pick(d, pick(d, numberDomains[:3]...), pick(d, numberDomains...), pick(d, numberDomains...), pick(d, textDomains...)), true)
			}
		}
		t.add("n", pick(d, numberDomains...), false)
		t.add("s", pick(d, textDomains...), false)
		t.add("m", pick(d, numberDomains[:3]...), false)
		for _, name := range []string{"x", "y", "z"} {
			t.add(name, pick(d, otherDomains...), false)
		}
		tables = append(tables, t)
	}
	return tables
}

func (t *table) add(name string, of domain, isKey bool) {
	c := row.Column{Name: name, Type: mustType(of.name), NotNull: isKey}
	t.Schema.Columns, t.columns, t.domains = append(t.Schema.Columns, c), append(t.columns, column{name, of.kind}), append(t.domains, of)
	if isKey {
		t.Schema.Key = append(t.Schema.Key, c)
	}
	if isKey && !t.Stream {
		t.key = append(t.key, column{name, of.kind})
	}
}

func (t *table) definition() string {
	var parts []string
	for i, c := range t.columns {
		parts = append(parts, c.sql+" "+t.domains[i].name)
	}
	if !t.Stream {
		parts = append(parts, "PRIMARY KEY ("+list(t.key)+")")
	}
	return fmt.Sprintf("CREATE TABLE %s (%s);\n", t.Topic, strings.Join(parts, ", "))
}

// load returns the statements that give PostgreSQL the current rows.
func (t *table) load() string {
	statements := "DELETE FROM " + t.Topic + ";"
	for _, r := range t.rows {
		statements += "INSERT INTO " + t.Topic + " VALUES (" + strings.Join(r, ", ") + ");"
	}
	return statements
}

func (t *table) literal(d dice, column int) string {
	if column >= len(t.Schema.Key) && d.chance(15) {
		return "NULL"
	}
	return "'" + pick(d, t.domains[column].values...) + "'"
}

func (t *table) values(literals []string) row.Row {
	values := make(row.Row, len(literals))
	for i, literal := range literals {
		if literal != "NULL" {
			var err error
			if values[i], err = row.Parse(&t.Schema.Columns[i].Type, strings.Trim(literal, "'")); err != nil {
				panic(err)
			}
		}
	}
	return values
}

// clashes reports whether the primary key refuses r, in place of the row at skip.
func (t *table) clashes(r []string, skip int) bool {
	same := func(a, b []string) bool {
		x, y := t.values(a), t.values(b)
		for i, c := range t.key {
			if row.Compare(x[i], y[i]) != 0 && (c.kind != citext || !strings.EqualFold(a[i], b[i])) {
				return false
			}
		}
		return true
	}
	i := slices.IndexFunc(t.rows, func(other []string) bool { return same(r, other) })
	return !t.Stream && i >= 0 && i != skip
}

// change inserts, updates or deletes a row. An update may change the key. Either result may be nil.
func (t *table) change(d dice) (before, after []string) {
	i := -1
	if !t.Stream && d.chance(min(20*len(t.rows), 60)) {
		i = d.IntN(len(t.rows))
		if before = t.rows[i]; d.chance(20) {
			t.rows = slices.Delete(t.rows, i, i+1)
			return before, nil
		}
	}
	for c := range t.columns {
		if before == nil || d.chance(25) {
			after = append(after, t.literal(d, c))
		} else {
			after = append(after, before[c])
		}
	}
	switch {
	case t.clashes(after, i):
		return nil, nil
	case i < 0:
		t.rows = append(t.rows, after)
	default:
		t.rows[i] = after
	}
	return before, after
}

func list(columns []column) string {
	texts := make([]string, len(columns))
	for i, c := range columns {
		texts[i] = c.sql
	}
	return strings.Join(texts, ", ")
}
