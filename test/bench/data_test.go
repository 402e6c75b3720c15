package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"braid/test/harness"
	"braid/test/shop"
)

// view names the view, and the collection that it fills.
const view = "v"

// tables are the shop's, parents first, so that a peer's snapshot has them before the orders.
var tables = []string{"customers", "products", "orders"}

func prefixed(prefix string) (names []string) {
	for _, table := range tables {
		names = append(names, prefix+table)
	}
	return names
}

// shops seeds each size once, and copies it for each trial.
type shops struct {
	b         *testing.B
	templates map[int]*harness.PostgresDB
}

func newShops(b *testing.B) *shops { return &shops{b, map[int]*harness.PostgresDB{}} }

// outliving returns servers whose databases and topics last until the benchmark ends, and whose faults fail only the trial.
func (s *shops) outliving(t *trial) *harness.Servers { return harness.Shared(lasting{t, s.b}) }

type lasting struct {
	*trial
	parent *testing.B
}

func (l lasting) Cleanup(f func()) { l.parent.Cleanup(f) }

func (s *shops) copy(t *trial, orders int) *harness.PostgresDB {
	template := s.templates[orders]
	if template == nil {
		template = s.outliving(t).Postgres()
		shop.Seed(template, orders)
		template.Exec("VACUUM FREEZE customers, products, orders")
		template.Pool.Reset()
		s.templates[orders] = template
	}
	db := t.servers.Postgres()
	admin, err := pgx.Connect(t.ctx(), t.servers.PostgresURL)
	t.must(err)
	defer admin.Close(t.ctx())
	for _, statement := range []string{
		"DROP DATABASE " + db.Name,
		fmt.Sprintf("CREATE DATABASE %[1]s OWNER %[1]s TEMPLATE %s STRATEGY FILE_COPY", db.Name, template.Name),
		fmt.Sprintf("GRANT %s TO %s", template.Name, db.Name),
		// A backlog's open transactions would otherwise spill to disk.
		"ALTER DATABASE " + db.Name + " SET logical_decoding_work_mem = '1GB'",
	} {
		_, err := admin.Exec(t.ctx(), statement)
		t.must(err)
	}
	for _, table := range tables {
		db.Exec("ALTER TABLE " + table + " SET (autovacuum_enabled = off)")
	}
	return db
}

// shuffler is a prime larger than any size, so its multiples visit every order once.
const shuffler = 2654435761

// scattered is SQL for the i-th order of a shuffle of them all.
func scattered(orders int) string {
	return fmt.Sprintf("(1 + i::bigint * %d %% %d)::int", shuffler, orders)
}

// transactions is how many a backlog has.
const transactions = 10

// hold makes changes in open transactions, and returns what commits them all. A
// contender so meets its whole backlog at once, warm, and with no writer beside it.
func (t *trial) hold(db *harness.PostgresDB, statements func(transaction int) string) (commit func() time.Time) {
	var commits []func() error
	for n := range transactions {
		tx, err := db.Pool.Begin(t.ctx())
		t.must(err)
		// The planner would otherwise visit the rows in the table's order.
		_, err = tx.Exec(t.ctx(), "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;"+statements(n))
		t.must(err)
		ctx := t.ctx()
		commits = append(commits, func() error { return tx.Commit(ctx) })
	}
	return t.together(commits)
}

// together returns a start for race that commits open transactions.
func (t *trial) together(commits []func() error) func() time.Time {
	t.awaitCalm()
	return func() time.Time {
		var all errgroup.Group
		now := time.Now()
		for _, commit := range commits {
			all.Go(commit)
		}
		t.must(all.Wait())
		return now
	}
}

// holdBacklog holds changes to different orders: six in ten change a quantity, two a customer, one inserts and one deletes.
func (t *trial) holdBacklog(db *harness.PostgresDB, orders, changes int) func() time.Time {
	each := changes / transactions
	return t.hold(db, func(n int) string {
		return fmt.Sprintf(`
			UPDATE orders SET quantity = quantity + 10, customerid = CASE WHEN i %% 10 < 2 THEN 1 + customerid %% (%[4]d / 10) ELSE customerid END
				FROM generate_series(%[1]d, %[2]d) i WHERE i %% 10 < 8 AND id = %[3]s;
			INSERT INTO orders SELECT %[4]d + i, 1 + i %% (%[4]d / 10), 1 + i %% (%[4]d / 100), 1 FROM generate_series(%[1]d, %[2]d) i WHERE i %% 10 = 8;
			DELETE FROM orders USING generate_series(%[1]d, %[2]d) i WHERE i %% 10 = 9 AND id = %[3]s`,
			n*each, (n+1)*each-1, scattered(orders), orders)
	})
}

// events is a query for a table's snapshot as Debezium writes it.
func events(table string) string {
	return fmt.Sprintf(`SELECT format('{"id":%%s}', id), format('{"before":null,"after":%%s,"source":{"version":"3.7.1.Final","connector":"postgresql",'
		'"name":"shop","ts_ms":1798761600000,"snapshot":"true","db":"shop","sequence":"[null,\"24023128\"]","ts_us":1798761600000000,'
		'"ts_ns":1798761600000000000,"schema":"public","table":"%[1]s","txId":556,"lsn":24023128,"xmin":null},"transaction":null,"op":"r",'
		'"ts_ms":%%s,"ts_us":%%s,"ts_ns":%%3$s123}', replace(to_json(t)::text, ',"note":null', ''), 1798761600000 + id / 100, 1798761600000000 + id * 10)
		FROM %[1]s t ORDER BY id`, table)
}

// records is a query for the records from which a sink makes the documents of a query of orders.
func records(query string) string {
	return `SELECT format('{"_id":%s}', orderid), to_json(d)::text FROM (SELECT orderid AS _id, * FROM (` + query + ") q) d"
}
