package sql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// relation takes columns as "name type". Those in the key start with *, or with ^ if they are only there.
func relation(name string, columns ...string) plan.Relation {
	r := plan.Relation{Name: strings.Split(name, "."), Topic: name}
	for _, spec := range columns {
		name, typeName, _ := strings.Cut(strings.TrimLeft(spec, "*^"), " ")
		t, err := sql.ParseType(typeName)
		if err != nil {
			panic(err)
		}
		c := row.Column{Name: name, Type: t, NotNull: spec[0] == '*'}
		if spec[0] == '*' || spec[0] == '^' {
			r.Schema.Key = append(r.Schema.Key, c)
		}
		if spec[0] != '^' {
			r.Schema.Columns = append(r.Schema.Columns, c)
		}
	}
	return r
}

func stream(r plan.Relation) plan.Relation {
	r.Stream = true
	return r
}

var relations = []plan.Relation{
	relation("crm.dbo.Customers", "*Id int", "Name text", "City text", "Boss int"),
	relation("shop.public.orders", "*id bigint", "customer int", "total numeric(10,2)", "at timestamptz", "note json"),
	relation("shop.public.lines", "*order_id bigint", "*n smallint", "product text", "quantity int"),
	relation("shop.public.products", "*sku text", "name text", "price numeric"),
	relation("shop.public.cases", "*id int", "Ab int", "aB int", "cd int", "CD int", "_braid_x int"),
	relation("bus.quotes", "^symbol text", "price float8"),
	relation("totals", "^hidden int", "total numeric"),
	stream(relation("bus.clicks", "customer int", "page text", "seconds numeric")),
}

func describeColumns(columns []row.Column) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = c.Name + " " + c.Type.String()
	}
	return strings.Join(parts, ", ")
}

func describe(p *plan.Plan) string {
	var out strings.Builder
	for i, s := range p.Stages {
		fmt.Fprintf(&out, "stage %d, %s\n", i+1, [...]string{"table", "stream", "fold"}[s.Mode])
		for _, in := range s.Inputs {
			from := in.Topic
			if in.From != nil {
				from = fmt.Sprint("stage ", slices.Index(p.Stages, in.From)+1)
			}
			fmt.Fprintf(&out, "  %s %s %v\n", [...]string{"root", "lookup", "members"}[in.Role], from, row.Names(in.Columns))
		}
		for _, line := range s.Describe {
			fmt.Fprintf(&out, "  | %s\n", line)
		}
	}
	s := p.Output()
	fmt.Fprintf(&out, "key (%s), root at %v\ncolumns (%s)\n", describeColumns(s.Schema.Key), s.RootKey, describeColumns(s.Schema.Columns))
	return out.String()
}

func describeProblem(err error) string {
	p := problem.As(err)
	return fmt.Sprintf("%s %s: %s\nfix: %s\n", p.Place, p.Code, p.What, p.Fix)
}

func TestFiles(t *testing.T) {
	datadriven.Walk(t, "testdata/plans", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "tables" {
				refs, err := sql.Tables(d.Input)
				if err != nil {
					return describeProblem(err)
				}
				var out string
				for _, r := range refs {
					out += fmt.Sprintln(r.Place, r.Parts)
				}
				return out
			}
			p, err := sql.Plan(d.Input, relations)
			if (err != nil) != (d.Cmd == "refuse") {
				t.Errorf("%s: %s gave error %v", d.Pos, d.Cmd, err)
			}
			if err != nil {
				return describeProblem(err)
			}
			return describe(p)
		})
	})
}

func fingerprint(t *testing.T, text string, relations []plan.Relation) string {
	t.Helper()
	p, err := sql.Plan(text, relations)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return p.Output().Fingerprint
}

func TestFingerprintFollowsMeaning(t *testing.T) {
	const base = `SELECT o.id, (SELECT sum(quantity) FROM shop.public.lines WHERE order_id = o.id AND n > 1) AS q
		FROM shop.public.orders o LEFT JOIN crm.dbo.customers c ON c.id = o.customer WHERE c.city LIKE 'A%'`
	want := fingerprint(t, base, relations)
	// Stored views are rebuilt when a release changes their fingerprints, so none may do that by accident.
	if want != "b66f74e7e283aa7c" {
		t.Errorf("the fingerprint is now %s", want)
	}
	respelled := strings.NewReplacer(" o ", " x /* alias */ ", " o.", " X.", "SELECT", "select\n").Replace(base)
	if fingerprint(t, respelled, relations) != want {
		t.Error("spelling changed the fingerprint")
	}
	wider := slices.Clone(relations)
	wider[0] = relation("crm.dbo.Customers", "Extra uuid", "City text", "*Id int")
	if fingerprint(t, base, wider) != want {
		t.Error("unused columns changed the fingerprint")
	}
	wider[0] = relation("crm.dbo.Customers", "*Id bigint", "City text")
	if fingerprint(t, base, wider) == want {
		t.Error("a column's type did not change the fingerprint")
	}
	seen := map[string]string{want: "nothing"}
	for _, edit := range [][2]string{
		{"n > 1", "n > 2"}, {"n > 1", "n >= 1"}, {"sum(", "max("}, {"sum(", "min("}, {"sum(", "sum(DISTINCT "}, {"AS q", "AS r"},
		{"LEFT ", ""}, {"LIKE", "ILIKE"}, {"A%", "B%"}, {"c.id =", "c.boss ="}, {"c.city", "c.name"},
	} {
		got := fingerprint(t, strings.Replace(base, edit[0], edit[1], 1), relations)
		if other, repeated := seen[got]; repeated {
			t.Errorf("changing to %q gives the same fingerprint as changing %s", edit[1], other)
		}
		seen[got] = edit[1]
	}
}

func TestLimits(t *testing.T) {
	const from = " FROM shop.public.orders o"
	doubling, reusing := "WITH t0 AS (SELECT id"+from+")", "WITH t0 AS (SELECT id"+from+")"
	stars, chain, children := doubling, "SELECT 1 FROM shop.public.orders o0", "SELECT 1 FROM shop.public.orders o0"
	for i := range 190 {
		chain += fmt.Sprintf(" JOIN shop.public.orders o%d ON o%[1]d.id = o%d.customer", i+1, i)
		children += fmt.Sprintf(" JOIN shop.public.orders o%d ON o%[1]d.customer = o%d.customer", i+1, i)
	}
	fingerprint(t, chain, relations)
	for i := range 40 {
		stars += fmt.Sprintf(", t%d AS (SELECT *, * FROM t%d)", i+1, i)
		doubling += fmt.Sprintf(", t%d AS (SELECT id + id AS id FROM t%d)", i+1, i)
		reusing += fmt.Sprintf(", t%d AS (SELECT a.id FROM t%[2]d a JOIN t%[2]d b USING (id))", i+1, i)
	}
	for name, c := range map[string]struct{ text, code string }{
		"long":        {"SELECT 1" + strings.Repeat(" ", 200000), "sql.too_long"},
		"parentheses": {"SELECT " + strings.Repeat("(", 20000) + "1" + strings.Repeat(")", 20000), "sql.too_complex"},
		"operators":   {"SELECT 1" + strings.Repeat("+1", 50000), "sql.too_complex"},
		"casts":       {"SELECT 1" + strings.Repeat("::int", 20000), "sql.too_complex"},
		"nots":        {"SELECT " + strings.Repeat("NOT ", 20000) + "true", "sql.too_complex"},
		"cases":       {"SELECT " + strings.Repeat("CASE WHEN ", 5000) + "true" + strings.Repeat(" THEN true END", 5000), "sql.too_complex"},
		"unions":      {"SELECT 1, 2" + strings.Repeat(" UNION SELECT 1, 2", 5000), "sql.too_complex"},
		"doubling":    {doubling + " SELECT id FROM t40", "sql.too_complex"},
		"stars":       {stars + " SELECT 1 FROM t40", "sql.too_complex"},
		"children":    {children, "sql.too_complex"},
		"wide":        {doubling + " SELECT 1 FROM t13 WHERE true" + strings.Repeat(" AND id > 0", 2000), "sql.too_complex"},
		"reusing":     {reusing + " SELECT id FROM t40", "sql.too_complex"},
		"stages":      {"SELECT 1" + from + " WHERE true" + strings.Repeat(" AND EXISTS (SELECT FROM shop.public.lines WHERE order_id = o.id)", 70), "sql.too_complex"},
		"bytes":       {"SELECT '\xff'", "sql.syntax"},
		"zero":        {"SELECT 1" + from + "\x00 WHERE false", "sql.syntax"},
	} {
		if _, err := sql.Plan(c.text, relations); problem.As(err) == nil || problem.As(err).Code != c.code {
			t.Errorf("%s: got %v, want %s", name, err, c.code)
		}
	}
	fingerprint(t, "SELECT id"+from+" WHERE id IN (0"+strings.Repeat(", 1", 10000)+")"+strings.Repeat(" OR id BETWEEN 1 AND 2", 1000), relations)
}

func TestParseType(t *testing.T) {
	for name, want := range map[string]string{
		"numeric(10,2)": "numeric(10,2)", "text[]": "text[]", "INTEGER ARRAY": "integer[]", "double precision": "double precision",
		"timestamp(3) with time zone": "timestamptz(3)", "varchar(20)": "text", "jsonb": "jsonb",
		"": "", "txet": "", "int, 2": "", "int FROM t": "", "int; SELECT 1": "", "int + 1": "", "int x": "", "numeric(2,5)": "",
		"int::text": "", "int UNION SELECT 1": "",
	} {
		if got, err := sql.ParseType(name); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v; want %q", name, got, err, want)
		}
	}
}
