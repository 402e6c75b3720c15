package bench

import (
	"bytes"
	"database/sql"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// orderColumns are those of shop.Orders.
const orderColumns = "orderid, username, name, surname, quantity, customerid, productname, brand, price"

// feed is the joined orders in each form that a sink or a loader is given: another program's
// JSON topic, the topic that the joiner writes for a view of that, and text in key order.
type feed struct {
	*harness.Deployment
	user *borrower
	json string
	text []byte
	want digest
}

func fromView(*feed) string   { return view }
func fromJSON(f *feed) string { return "bus." + f.json }

// borrower gives the faults of something that outlives its trial to the trial that is using it.
type borrower struct{ lasting }

func (b *borrower) TempDir() string { return b.parent.TempDir() }

// feeds makes each size once.
type feeds struct {
	*shops
	bySize map[int]*feed
}

func (fs *feeds) feed(t *trial) *feed {
	f := fs.bySize[t.base.Size]
	if f != nil {
		f.user.trial = t
		return f
	}
	source := fs.copy(t, t.base.Size)
	f = &feed{user: &borrower{lasting{t, fs.b}}, text: t.text(source, shop.Orders+" ORDER BY orderid")}
	f.Deployment = harness.Shared(f.user).Deploy(harness.Only(stack.Control, stack.Joiner))
	f.json, f.want = f.Name+"-orders", sumOfLines(f.text)
	t.makeTopics(f.json)
	t.produce(f.json, source, `SELECT format('{"orderid":%s}', orderid), to_json(o)::text FROM (`+shop.Orders+") o ORDER BY orderid")()
	f.Apply(f.pipeline(""))
	f.Wait(f.Name)
	fs.bySize[t.base.Size] = f
	return f
}

func (f *feed) pipeline(sinks string) string {
	return fmt.Sprintf(`
name: %s
sources:
  bus:
    kafka: {}
    tables:
      - name: %s
        key: [orderid]
        columns: {orderid: int, username: text, name: text, surname: text, quantity: int, customerid: int,
          productname: text, brand: text, price: "numeric(10,2)"}
views:
  %s: SELECT %s FROM bus."%[2]s"
sinks: {%[5]s}`, f.Name, f.json, view, orderColumns, sinks)
}

// sink starts a new process, and returns the start of a race that adds a sink to the pipeline. end takes both away.
func (f *feed) sink(t *trial, service, from, target string) (start func() time.Time, end func()) {
	replica := f.AddReplica(service, "BRAID_PROFILE_DIR="+os.Getenv("BRAID_PROFILE_DIR"), "BRAID_FILE_ROOT="+t.files)
	t.own[stack.Control], t.own[service] = f.Service(stack.Control).Pid, replica.Pid
	start = t.fromFirstFetch(func() { f.Apply(f.pipeline(fmt.Sprintf("%s: {from: %s, %s}", harness.UniqueName(), from, target))) })
	return start, func() {
		defer replica.Stop() // which finishes its profile
		clear(t.own)
		f.Apply(f.pipeline(""), "--allow-destructive")
	}
}

// sumOfLines is a digest that PostgreSQL and MySQL can take of a table themselves.
func sumOfLines(text []byte) (d digest) {
	for line := range bytes.Lines(text) {
		d.add(uint64(crc32.ChecksumIEEE(line[:len(line)-1])))
	}
	return d
}

// sqlTable is an output that is watched by its checkpoints, which commit with its rows.
type sqlTable struct {
	t  *trial
	db *sql.DB
	// line is SQL for a row's bytes, as COPY writes them, and offset for that of a checkpoint.
	line, offset string

	offsets int64
	moved   time.Time
}

func (o *sqlTable) lastWrite() time.Time {
	time.Sleep(10 * time.Millisecond)
	var offsets int64
	// The query fails until the sink has made its tables.
	if o.db.QueryRow("SELECT sum("+o.offset+") FROM _braid_checkpoints WHERE part >= 0").Scan(&offsets) == nil && offsets != o.offsets {
		o.offsets, o.moved = offsets, time.Now()
	}
	return o.moved
}

func (o *sqlTable) read() (digest, time.Time) { return o.digest("documents"), o.moved }

func (o *sqlTable) digest(table string) (d digest) {
	o.t.must(o.db.QueryRow("SELECT count(*), coalesce(sum(crc32("+o.line+")), 0) FROM "+table).Scan(&d.rows, &d.sum))
	return d
}

// fill measures a sink that makes and fills the table "documents".
func (f *feed) fill(t *trial, from, kind, url string, out *sqlTable) {
	start, end := f.sink(t, stack.SQLSink, from, fmt.Sprintf("%s: {url: %q, table: documents}", kind, url))
	defer end()
	t.race(t.base.Row, t.base.Size, start, out, func() digest { return f.want })
}

// loadAlone measures a bulk loader that fills the table "alone".
func (f *feed) loadAlone(t *trial, out *sqlTable, load func()) {
	r := t.timed(t.base.Row, t.base.Size, load)
	r.Contender = Alone
	t.must(out.digest("alone").equal(f.want))
	t.record(r)
}

func (fs *feeds) postgresSink(from func(*feed) string) func(*trial) {
	return func(t *trial) {
		f, db := fs.feed(t), t.servers.Postgres()
		out := &sqlTable{
			t: t, db: stdlib.OpenDBFromPool(db.Pool),
			line: `convert_to(concat_ws(E'\t', ` + orderColumns + "), 'UTF8')", offset: "(state::json->>'offset')::bigint",
		}
		defer out.db.Close()
		t.checkpoint()
		f.fill(t, from(f), "postgres", db.URL, out)
		// The sink's table goes, so that writing and vacuuming it does not slow the loader.
		db.Exec("CREATE TABLE alone (LIKE documents INCLUDING ALL); DROP TABLE documents")
		t.checkpoint()
		conn, err := db.Pool.Acquire(t.ctx())
		t.must(err)
		defer conn.Release()
		f.loadAlone(t, out, func() {
			_, err := conn.Conn().PgConn().CopyFrom(t.ctx(), bytes.NewReader(f.text), "COPY alone FROM STDIN")
			t.must(err)
		})
	}
}

// checkpoint has PostgreSQL write what earlier work has left in its memory.
func (t *trial) checkpoint() {
	admin, err := pgx.Connect(t.ctx(), t.servers.PostgresURL)
	t.must(err)
	defer admin.Close(t.ctx())
	_, err = admin.Exec(t.ctx(), "CHECKPOINT")
	t.must(err)
}

func (fs *feeds) mysqlSink(t *trial) {
	f, db := fs.feed(t), t.servers.MySQL()
	out := &sqlTable{t: t, db: db.Pool, line: `concat_ws('\t', ` + orderColumns + ")", offset: "json_value(state, '$.offset' RETURNING SIGNED)"}
	f.fill(t, view, "mysql", db.URL, out)
	db.Exec("CREATE TABLE alone LIKE documents")
	db.Exec("DROP TABLE documents")
	f.loadAlone(t, out, func() { loadData(db, "alone", f.text) })
}

// fileSink runs until `braid wait` returns, as that is what closes the last files. DuckDB reads them.
func (fs *feeds) fileSink(format string) func(*trial) {
	const script = `rows = f"SELECT ` + orderColumns + `::decimal(10,2) FROM '{sys.argv[1]}'"
db.sql(f"COPY ({rows}) TO '/dev/stdout' (FORMAT csv, DELIMITER '\t', HEADER false)")`
	return func(t *trial) {
		f := fs.feed(t)
		start, end := f.sink(t, stack.FileSink, view, "file: {path: out, folders: none, format: "+format+"}")
		defer end()
		m := t.meter()
		began := start()
		f.Wait(f.Name)
		r := m.result(t.base.Row, t.base.Size, time.Since(began))
		text := harness.DuckDB(t.ctx(), t, script, filepath.Join(t.files, "out", "*."+format))
		t.must(sumOfLines(text).equal(f.want))
		t.record(r)
	}
}
