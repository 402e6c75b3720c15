package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// twoSizes calls run with a tenth of a size and then with the whole, each times -scale.
func twoSizes(large int, run func(name string, size int)) {
	small := max(1, int(float64(large)**scale/10))
	run("small", small)
	run("large", 10*small)
}

// BenchmarkWide gives Braid other kinds of input. It names its trials INPUT/small and INPUT/large.
// Its clock is the user's: from the command or the statement until `braid wait` returns.
func BenchmarkWide(b *testing.B) {
	// A broker that has just started is slow, which would flatter the growth of the first input.
	try(b, Result{Row: "operations", Contender: Braid}, "warm-up", func(t *trial) { t.rig(max(100, int(100_000**scale))).load(shop.Orders) })
	for round := 1; round <= *rounds; round++ {
		for _, input := range []struct {
			name string
			size int
			run  func(*trial, int)
		}{
			{"operations", 1_000_000, operations},
			{"100-columns", 50_000, hundredColumns},
			{"50kb-json", 3000, largeJSON},
			{"text-keys", 200_000, keyedBy("'key/' || md5(%s::text)")},
			{"uuid-keys", 200_000, keyedBy("md5(%s::text)::uuid")},
			{"hot-parent", 200_000, hotParent},
			{"nested", 300_000, nested},
			{"group-by", 300_000, grouped},
			{"one-group", 300_000, oneGroup},
			{"large-state", 50_000, largeState},
			{"one-row-transactions", 100_000, oneRowTransactions},
			{"tables", 200, manyTables},
			{"pipelines", 50, manyPipelines},
			{"mssql", 100_000, captureMSSQL},
		} {
			twoSizes(input.size, func(name string, size int) {
				try(b, Result{Row: input.name, Contender: Braid, Round: round, Size: size}, name, func(t *trial) { input.run(t, size) })
			})
		}
	}
}

// rig is a shop with one view.
type rig struct {
	*shop.Shop
	t     *trial
	query string
}

func (t *trial) rig(orders int) *rig {
	s := &shop.Shop{DB: t.servers.Postgres(), Target: t.servers.Mongo(), Orders: orders}
	shop.Seed(s.DB, orders)
	s.Deployment = t.deploy(pipelineServices...)
	return &rig{Shop: s, t: t}
}

func (r *rig) check() {
	r.t.must(r.t.documents(r.Target.DB.Collection(view)).equal(r.t.answer(r.DB, r.query)))
}

// settled measures a step of the trial until it has reached the sinks.
func (r *rig) settled(step string, work func()) Result {
	return r.t.timed(r.t.base.Row+": "+step, r.t.base.Size, func() {
		work()
		r.Wait(r.Name)
	})
}

// record checks the collection first.
func (r *rig) record(results ...Result) {
	r.check()
	for _, result := range results {
		r.t.record(result)
	}
}

func (r *rig) apply() { r.Apply(r.Pipeline(map[string]string{view: r.query})) }

func (r *rig) load(query string) Result {
	r.query = query
	return r.settled("load", r.apply)
}

// change leaves out the time that PostgreSQL takes to run the statement.
func (r *rig) change(step, statement string) Result {
	tx, err := r.DB.Pool.Begin(r.t.ctx())
	r.t.must(err)
	_, err = tx.Exec(r.t.ctx(), statement)
	r.t.must(err)
	return r.settled(step, func() { r.t.must(tx.Commit(r.t.ctx())) })
}

// arrival returns how long a statement takes to give the collection a matching document.
func (r *rig) arrival(statement string, filter bson.M) time.Duration {
	r.DB.Exec(statement)
	began, ctx := time.Now(), r.t.ctx()
	for ; r.Target.DB.Collection(view).FindOne(ctx, filter).Err() != nil; time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > harness.Patience {
			r.t.Fatalf("no document after %s", statement)
		}
	}
	return time.Since(began)
}

const changeATenth = "UPDATE orders SET quantity = quantity + 10 WHERE hashint4(id) % 10 = 0"

func nested(t *trial, orders int) {
	r := t.rig(orders)
	r.DB.Exec("CREATE INDEX ON orders (customerid)")
	r.record(r.load(shop.Nested), r.verify(r.Customers()), r.change("change a tenth", changeATenth))
}

func grouped(t *trial, orders int) {
	r := t.rig(orders)
	r.record(r.load(shop.Grouped), r.verify(min(50, r.Products())), r.change("change a tenth", changeATenth))
}

func hundredColumns(t *trial, orders int) {
	r := t.rig(orders)
	var columns []string
	for n := range 96 {
		columns = append(columns, fmt.Sprintf([]string{"id + %d AS c%[1]d", "'text ' || id %% 1000 + %d AS c%[1]d", "(id / 100.0 + %d)::numeric(10,2) AS c%[1]d"}[n%3], n))
	}
	r.DB.Exec("CREATE TABLE wide AS SELECT *, " + strings.Join(columns, ", ") + " FROM orders; ALTER TABLE wide ADD PRIMARY KEY (id)")
	r.record(r.load("SELECT w.*, c.name FROM db.public.wide w LEFT JOIN db.public.customers c ON c.id = w.customerid"),
		r.change("change a tenth", strings.Replace(changeATenth, "orders", "wide", 1)))
}

func largeJSON(t *trial, orders int) {
	r := t.rig(orders)
	r.DB.Exec(`ALTER TABLE orders ADD body jsonb; ALTER TABLE orders ALTER body SET STORAGE EXTERNAL;
		WITH lines AS MATERIALIZED (SELECT v, jsonb_agg(jsonb_build_object('n', n, 'code', md5((v * n)::text), 'text', repeat(md5((v + n)::text), 4))) AS items
			FROM generate_series(1, 50) v, generate_series(1, 260) n GROUP BY v)
		UPDATE orders SET body = jsonb_build_object('order', id, 'items', items) FROM lines WHERE v = 1 + id % 50`)
	r.record(r.load("SELECT o.id, o.quantity, o.body, c.name FROM db.public.orders o LEFT JOIN db.public.customers c ON c.id = o.customerid"),
		r.change("change a tenth", changeATenth))
}

// keyedBy replaces every key and foreign key with an expression of it.
func keyedBy(expression string) func(*trial, int) {
	return func(t *trial, orders int) {
		r := t.rig(orders)
		kind := r.DB.Strings("SELECT pg_typeof(" + fmt.Sprintf(expression, "1") + ")::text")[0]
		alter := func(column string) string {
			return fmt.Sprintf("ALTER %s TYPE %s USING "+expression, column, kind, column)
		}
		r.DB.Exec(fmt.Sprintf("ALTER TABLE customers %s; ALTER TABLE products %[1]s; ALTER TABLE orders %[1]s, %s, %s; ANALYZE customers, products, orders",
			alter("id"), alter("customerid"), alter("itemid")))
		r.record(r.load(shop.Orders), r.change("change a tenth", "UPDATE orders SET quantity = quantity + 10 WHERE hashtext(id::text) % 10 = 0"))
	}
}

// hotParent renames the customer of all orders but one, and meanwhile times changes to that one.
func hotParent(t *trial, orders int) {
	r := t.rig(orders)
	r.DB.Exec("ALTER TABLE orders ALTER customerid TYPE int USING CASE WHEN id = 1 THEN 2 ELSE 1 END")
	load := r.load(shop.Orders)
	m := t.meter()
	r.DB.Exec("UPDATE customers SET name = 'renamed' WHERE id = 1")
	wait, done := r.Command(t.ctx(), "wait", r.Name), make(chan Result, 1)
	go func() {
		if out, err := wait.CombinedOutput(); err != nil {
			t.Errorf("braid wait: %v: %s", err, out)
		}
		done <- m.result("hot-parent: rename, with other changes' latency", orders, time.Since(m.began))
	}()
	var samples []time.Duration
	for n := 100; len(samples) == 0 || len(done) == 0; n++ {
		samples = append(samples, r.arrival(fmt.Sprintf("UPDATE orders SET quantity = %d WHERE id = 1", n), bson.M{"_id": 1, "quantity": n}))
		time.Sleep(100 * time.Millisecond)
	}
	if rename := <-done; !t.Failed() {
		percentiles(rename, samples)
		r.record(load, rename)
	}
}

// oneGroup moves the maximum of a group that holds every order.
func oneGroup(t *trial, orders int) {
	r := t.rig(orders)
	load := r.load(`SELECT quantity > 0 AS positive, count(*) AS n, sum(quantity) AS total, min(quantity) AS least,
		max(quantity) AS most, count(DISTINCT customerid) AS customers FROM db.public.orders GROUP BY quantity > 0`)
	var samples []time.Duration
	moves := r.settled("move the maximum 50 times", func() {
		for n := 100; n > 50; n-- {
			samples = append(samples, r.arrival(fmt.Sprintf("UPDATE orders SET quantity = %d WHERE id = 1", n), bson.M{"most": n}))
		}
	})
	percentiles(moves, samples)
	r.record(load, moves)
}

// largeState joins each order to 100 KB of text, which for 50,000 orders is half a gigabyte of state.
func largeState(t *trial, orders int) {
	r := t.rig(orders)
	r.DB.Exec("UPDATE customers SET note = repeat(md5(id::text), 3200)")
	r.record(r.load("SELECT o.id, substr(c.note, o.quantity, 8) AS excerpt FROM db.public.orders o JOIN db.public.customers c ON c.id = o.customerid"),
		r.change("change a tenth", changeATenth))
}

func oneRowTransactions(t *trial, orders int) {
	r := t.rig(orders)
	r.load(shop.Orders)
	r.MustBraid("pause", r.Name)
	r.DB.Exec(fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP
		SET LOCAL synchronous_commit = off; UPDATE orders SET quantity = quantity + 10 WHERE id = %s; COMMIT; END LOOP; END $$`, orders, scattered(orders)))
	r.record(r.settled("backlog", func() { r.MustBraid("resume", r.Name) }))
}

// operations measures what is done to a loaded pipeline.
func operations(t *trial, orders int) {
	r := t.rig(orders)
	r.record(r.load(shop.Orders), r.status(), t.timed("operations: apply, unchanged", orders, r.apply))
	t.record(r.verify(orders))
	unused := r.change("change an unused column of every customer", "UPDATE customers SET note = 'called'")
	joiner := r.Service(stack.Joiner)
	joiner.Stop()
	joiner.WipeData()
	r.DB.Exec("UPDATE products SET price = price + 1 WHERE id = 1")
	r.record(unused, r.settled("joiner recovers from a wiped disk", joiner.Start))
}

// verify measures `braid verify`, which must find a sink of so many rows, and all right.
func (r *rig) verify(rows int) Result {
	return r.t.timed(r.t.base.Row+": verify", r.t.base.Size, func() {
		if out := r.MustBraid("verify", r.Name); !strings.Contains(out, fmt.Sprintf(" %d rows, all equal", rows)) || !strings.Contains(out, "equal to its sources") {
			r.t.Fatalf("verify printed %s", out)
		}
	})
}

// status returns the median of five runs of `braid status`.
func (r *rig) status() Result {
	var samples []time.Duration
	result := r.t.timed(r.t.base.Row+": status", r.t.base.Size, func() {
		for range 5 {
			began := time.Now()
			r.MustBraid("status")
			samples = append(samples, time.Since(began))
		}
	})
	percentiles(result, samples)
	result.Seconds, result.Figures = result.Figures["p50-ms"]/1000, nil
	return result
}
