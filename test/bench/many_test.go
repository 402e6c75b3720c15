package bench

import (
	"fmt"
	"strings"

	"braid/test/stack"
)

// smallTables makes the tables t0, t1... of 100 rows each.
func (r *rig) smallTables(count int) {
	var statements strings.Builder
	for n := range count {
		fmt.Fprintf(&statements, "CREATE TABLE t%d (id int PRIMARY KEY, n int, name text); INSERT INTO t%[1]d SELECT i, %[1]d, 'row ' || i FROM generate_series(1, 100) i;", n)
	}
	r.DB.Exec(statements.String())
}

// changeSmallTables changes a row in each.
func (r *rig) changeSmallTables(count int) {
	var statements strings.Builder
	for n := range count {
		fmt.Fprintf(&statements, "UPDATE t%d SET name = 'changed' WHERE id = 1;", n)
	}
	r.DB.Exec(statements.String())
}

func (r *rig) recordSmallTables(count int, results ...Result) {
	for n := range count {
		name := fmt.Sprint("t", n)
		r.t.must(r.t.documents(r.Target.DB.Collection(name)).equal(r.t.answer(r.DB, "SELECT * FROM "+name)))
	}
	for _, result := range results {
		r.t.record(result)
	}
}

func (r *rig) source(pipeline string) string {
	return fmt.Sprintf("name: %s\nsources:\n  db: {postgres: {url: %q}}\n", pipeline, r.DB.URL)
}

func (r *rig) sink(n int, from string) string {
	return fmt.Sprintf("  t%d: {from: %s, mongo: {url: %q, database: %s, collection: t%[1]d}}\n", n, from, r.Target.URL, r.Target.Name)
}

// manyTables copies each table of one pipeline to a collection of its own.
func manyTables(t *trial, count int) {
	r := t.rig(100)
	r.smallTables(count)
	file := r.source(r.Name) + "sinks:\n"
	for n := range count {
		file += r.sink(n, fmt.Sprint("db.public.t", n))
	}
	r.recordSmallTables(count,
		t.timed("tables: apply", count, func() { r.Apply(file) }),
		r.settled("load", func() {}),
		r.settled("change a row of each", func() { r.changeSmallTables(count) }),
		r.status(),
		r.verify(100))
	t.idle("tables: idle", count)
}

// manyPipelines gives each table a pipeline of its own, with a view.
func manyPipelines(t *trial, count int) {
	r := t.rig(100)
	r.smallTables(count)
	name := func(n int) string { return fmt.Sprint(r.Name, "-", n) }
	waitForAll := func() {
		for n := range count {
			r.Wait(name(n))
		}
	}
	r.recordSmallTables(count,
		t.timed("pipelines: apply", count, func() {
			for n := range count {
				r.Apply(r.source(name(n)) + fmt.Sprintf("views:\n  v: SELECT * FROM db.public.t%d WHERE id > 0\nsinks:\n", n) + r.sink(n, view))
			}
		}),
		t.timed("pipelines: load", count, waitForAll),
		t.timed("pipelines: change a row of each", count, func() { r.changeSmallTables(count); waitForAll() }),
		r.status())
	t.idle("pipelines: idle", count)
}

// captureMSSQL is for the service's own CPU: the time is mostly the simulator's.
func captureMSSQL(t *trial, rows int) {
	const query = "SELECT i AS id, i %% 1000 AS customerid, 'order ' || i AS name, %d AS quantity FROM generate_series(1, %d) i"
	db, reference := t.servers.MSSQL(), t.servers.Postgres()
	db.Exec("CREATE TABLE dbo.orders (id int PRIMARY KEY, customerid int, name nvarchar(40), quantity int)")
	for first := 1; first <= rows; first += 1000 {
		var values []string
		for i := first; i <= min(rows, first+999); i++ {
			values = append(values, fmt.Sprintf("(%d, %d, N'order %[1]d', 1)", i, i%1000))
		}
		db.Exec("INSERT INTO dbo.orders VALUES " + strings.Join(values, ", "))
	}
	db.EnableCDC("dbo", "orders")
	d := t.deploy(stack.CaptureMSSQL)
	out := t.topic(d.Name+".db.dbo.orders", afterOf)
	measure := func(row string, quantity int, work func()) {
		r := t.timed(row, rows, func() { work(); d.Wait(d.Name) })
		r.Figures["own-µs-a-row"] = 1e6 * r.Own[stack.CaptureMSSQL].CPU / float64(rows)
		got, _ := out.read()
		t.must(got.equal(t.answer(reference, fmt.Sprintf(query, quantity, rows))))
		t.record(r)
	}
	measure("mssql: snapshot", 1, func() {
		d.Apply(fmt.Sprintf("name: %s\nsources:\n  db: {mssql: {url: %q}, tables: [dbo.orders], value_format: json}", d.Name, db.URL))
	})
	measure("mssql: log", 2, func() { db.Exec("UPDATE dbo.orders SET quantity = 2") })
}
