package sqltest

import (
	"os"
	"strings"
	"testing"

	"braid/pkg/join/jointest"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/sql"
)

// shopColumns gives each table's columns as name, type and values. A name with * is in the key.
var shopColumns = [][]string{
	{
		"customers", "*id:integer:1|2|3|4|5", "name:varchar(40):Ada Lovelace|  émile zola |Bo", "email:text:ada@example.com|Bo.B@mail.example.org|none",
		"country:char(2):GB|FR", "tags:text[]:{vip,new}|{new}|{}", "boss:bigint:1|2|9", "since:date:2023-12-31|2024-02-01", "active:boolean:t|f",
		`profile:jsonb:{"tier": "gold", "age": 36, "address": {"city": "Leeds", "zip": null}}|{"tier": "basic", "pets": [1, 2]}`,
	},
	{
		"orders", "*id:bigint:1|2|3|4|5|6|7|8", "customer_id:integer:1|2|3|9", "status:varchar(10):paid|open|void", "total:numeric(10,2):19.99|250.00|0.00",
		"placed_at:timestamptz:2024-01-31 23:30:00+00|2024-02-29 08:05:09.5+00|2023-11-05 12:00:00+00", "coupon:numeric:1|2.0|2.5",
	},
	{"lines", "*order_id:integer:1|2|3|4", "*n:smallint:1|2|3", "sku:varchar(8):A-1|B-22|Z-9", "quantity:integer:1|2|7", "price:numeric(8,2):9.99|0.50"},
	{"products", "*sku:text:A-1|B-22|C-3", "title:text:Red pen (2 pack)|ink_50%", "weight:double precision:0.25|12", "maker:uuid:" + uuids},
	{"makers", "*id:uuid:" + uuids, "name:text:Acme|Bolt", "code:text:1|2|x"},
}

const uuids = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|00000000-0000-0000-0000-000000000002"

func shopTables(database string) (tables []*table) {
	for _, spec := range shopColumns {
		t := &table{Relation: plan.Relation{Name: []string{database, "public", spec[0]}, Topic: spec[0]}}
		for _, c := range spec[1:] {
			parts := strings.SplitN(strings.TrimPrefix(c, "*"), ":", 3)
			t.add(parts[0], domain{name: parts[1], values: strings.Split(parts[2], "|")}, c[0] == '*')
		}
		tables = append(tables, t)
	}
	return tables
}

// TestEverydayViews runs the views in testdata/everyday.sql, with Windows line ends, over random histories.
func TestEverydayViews(t *testing.T) {
	t.Parallel()
	o := newOracle(t)
	tables := shopTables(o.database)
	var catalog []plan.Relation
	for _, table := range tables {
		o.must(table.definition())
		catalog = append(catalog, table.Relation)
	}
	file, err := os.ReadFile("testdata/everyday.sql")
	if err != nil {
		t.Fatal(err)
	}
	for seed, written := range strings.Split(string(file), "\n\n")[1:] {
		text := strings.NewReplacer("shop.", o.database+".public.", "\n", "\r\n").Replace(written)
		c := &testCase{oracle: o, generator: generator{dice: newDice(seed, 1)}, tables: tables, stats: &statistics{}}
		if _, reason, refused := strings.Cut(written, "-- refused: "); refused {
			_, err := sql.Plan(strings.Replace(text, "»", "", 1), catalog)
			if p := problem.As(err); p == nil || !strings.Contains(p.What, strings.TrimSpace(reason)) || p.Fix == "" || p.Place != placeOf(text, "»") {
				t.Errorf("%s\ngot %v", written, err)
			}
		} else if err := c.runWritten(seed, text, catalog); err != nil || c.stats.rows == 0 {
			t.Errorf("%s\nover %d rows: %v", written, c.stats.rows, err)
		}
	}
}

func placeOf(text, mark string) problem.Place {
	before, _, _ := strings.Cut(text, mark)
	lines := strings.Split(before, "\n")
	return problem.Place{Line: len(lines), Column: len(lines[len(lines)-1]) + 1}
}

func (c *testCase) runWritten(seed int, text string, catalog []plan.Relation) error {
	for _, t := range c.tables {
		t.rows = nil
	}
	c.world = jointest.New(uint64(seed), catalog...)
	defer c.world.Close()
	err := c.define("result", text, catalog)
	for round := 0; err == nil && (round < 3 || c.stats.rows < 5 && round < 20); round++ {
		if err = c.history(c.tables, 60); err == nil {
			err = c.check()
		}
	}
	return err
}
