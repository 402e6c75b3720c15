package bench

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	jsoniter "github.com/json-iterator/go"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// BenchmarkConnectors measures the other sources and sinks. It names its trials SERVICE/CONTENDER/small and large.
func BenchmarkConnectors(b *testing.B) {
	const rows = 500_000
	s := newShops(b)
	prepare(b, s, int(rows**scale))
	for round := 1; round <= *rounds; round++ {
		for _, c := range []struct {
			scenario
			size int
		}{
			{scenario{name: "capture-mysql", rivals: []string{Connect}, run: s.captureMySQL}, rows},
			{scenario{name: "capture-mongo", rivals: []string{Connect}, run: s.captureMongo}, 200_000},
			{scenario{name: "sql-sink-postgres", run: s.postgresSink}, rows},
			{scenario{name: "sql-sink-mysql", run: s.mysqlSink}, rows},
			{scenario{name: "file-sink-jsonl", run: s.fileSink("jsonl")}, rows},
			{scenario{name: "file-sink-parquet", run: s.fileSink("parquet")}, rows},
		} {
			twoSizes(c.size, func(name string, size int) {
				for _, contender := range c.contenders() {
					try(b, Result{Row: c.name, Contender: contender, Round: round, Size: size}, contender+"/"+name, c.run)
				}
			})
		}
	}
}

// raceCapture measures a snapshot of the orders, and then a backlog that changes each one's quantity.
func (t *trial) raceCapture(reference *harness.PostgresDB, out *topic, handOver, firstChange func(), hold func(after, last int) (commit func() error)) {
	rows := t.base.Size
	t.race(t.base.Row+": snapshot", rows, t.fromFirstRecord(handOver, out.name), out, t.sameAnswer(reference, "SELECT * FROM orders", rows))
	t.prime(out, firstChange)
	var commits []func() error
	for n := range transactions {
		commits = append(commits, hold(rows*n/transactions, rows*(n+1)/transactions))
	}
	t.race(t.base.Row+": log", rows, t.together(commits), out, t.sameAnswer(reference, "SELECT id, customerid, itemid, -id AS quantity FROM orders", rows))
}

// text returns a query's rows in the format that COPY and LOAD DATA both read.
func (t *trial) text(db *harness.PostgresDB, query string) []byte {
	conn, err := db.Pool.Acquire(t.ctx())
	t.must(err)
	defer conn.Release()
	var text bytes.Buffer
	_, err = conn.Conn().PgConn().CopyTo(t.ctx(), &text, "COPY ("+inPostgres(query)+") TO STDOUT")
	t.must(err)
	return text.Bytes()
}

func loadData(db *harness.MySQLDB, table string, text []byte) {
	mysql.RegisterReaderHandler(db.Name, func() io.Reader { return bytes.NewReader(text) })
	defer mysql.DeregisterReaderHandler(db.Name)
	db.Exec("LOAD DATA LOCAL INFILE 'Reader::" + db.Name + "' INTO TABLE " + table)
}

func (s *shops) captureMySQL(t *trial) {
	reference, db := s.copy(t, t.base.Size), t.servers.MySQL()
	db.Exec("CREATE TABLE orders (id int PRIMARY KEY, customerid int, itemid int, quantity int NOT NULL)")
	loadData(db, "orders", t.text(reference, "SELECT * FROM orders"))
	db.Exec("ANALYZE TABLE orders")
	name, handOver := t.contender().captureMySQL(db)
	out := t.topic(name+".db."+db.Name+".orders", afterOf)
	t.raceCapture(reference, out, handOver, func() { db.Exec(firstChange) }, func(after, last int) func() error {
		tx, err := db.Pool.BeginTx(t.ctx(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		t.must(err)
		_, err = tx.Exec("UPDATE orders SET quantity = -id WHERE id > ? AND id <= ?", after, last)
		t.must(err)
		return tx.Commit
	})
}

func (s *shops) captureMongo(t *trial) {
	reference, db := s.copy(t, t.base.Size), t.servers.Mongo()
	orders := db.DB.Collection("orders")
	t.insert(orders, t.bsonOf(reference, "SELECT '', to_json(q)::text FROM (SELECT id AS _id, * FROM orders) q"))
	name, handOver := t.contender().captureMongo(db)
	rowOf := afterOf
	if t.base.Contender == Connect {
		rowOf = hashJSON
	}
	first := func() {
		_, err := orders.UpdateByID(t.ctx(), 1, bson.M{"$set": bson.M{"quantity": 99}})
		t.must(err)
	}
	t.raceCapture(reference, t.topic(name+".db."+db.Name+".orders", rowOf), handOver, first, func(after, last int) func() error {
		session, err := db.DB.Client().StartSession()
		t.must(err)
		ctx := mongo.NewSessionContext(t.ctx(), session)
		t.Cleanup(func() { session.EndSession(ctx) })
		t.must(session.StartTransaction())
		_, err = orders.UpdateMany(ctx, bson.M{"_id": bson.M{"$gt": after, "$lte": last}},
			bson.A{bson.M{"$set": bson.M{"quantity": bson.M{"$subtract": bson.A{0, "$id"}}}}})
		t.must(err)
		return func() error { return session.CommitTransaction(ctx) }
	})
}

// fill measures a sink of each order's document, until `braid wait` returns, and checks what read finds.
func (t *trial) fill(source *harness.PostgresDB, service, target string, read func() digest) {
	d, handOver := braid{t}.sinkOf(service, t.documentTopic(source), target)
	m := t.meter()
	began := t.fromFirstFetch(handOver)()
	d.Wait(d.Name)
	r := m.result(t.base.Row, t.base.Size, time.Since(began))
	t.must(read().equal(t.sameAnswer(source, shop.Orders, t.base.Size)()))
	t.record(r)
}

// loadAlone measures a bulk loader, given the same rows in key order.
func (t *trial) loadAlone(source *harness.PostgresDB, load func(text []byte), read func() digest) {
	text := t.text(source, "SELECT orderid AS _id, * FROM ("+shop.Orders+") o ORDER BY orderid")
	r := t.timed(t.base.Row, t.base.Size, func() { load(text) })
	r.Contender, r.Own = Alone, nil
	t.must(read().equal(t.sameAnswer(source, shop.Orders, t.base.Size)()))
	t.record(r)
}

func (s *shops) postgresSink(t *trial) {
	source, db := s.copy(t, t.base.Size), t.servers.Postgres()
	read := func(table string) func() digest { return func() digest { return t.answer(db, "SELECT * FROM "+table) } }
	t.fill(source, stack.SQLSink, fmt.Sprintf("postgres: {url: %q, table: documents}", db.URL), read("documents"))
	db.Exec("CREATE TABLE alone (LIKE documents INCLUDING ALL)")
	conn, err := db.Pool.Acquire(t.ctx())
	t.must(err)
	defer conn.Release()
	t.loadAlone(source, func(text []byte) {
		_, err := conn.Conn().PgConn().CopyFrom(t.ctx(), bytes.NewReader(text), "COPY alone FROM STDIN")
		t.must(err)
	}, read("alone"))
}

func (s *shops) mysqlSink(t *trial) {
	source, db := s.copy(t, t.base.Size), t.servers.MySQL()
	read := func(table string) func() digest {
		return func() (d digest) {
			in := jsoniter.NewIterator(jsoniter.ConfigDefault)
			for _, row := range db.Strings(`SELECT json_object('orderid', orderid, 'username', username, 'name', name, 'surname', surname,
				'quantity', quantity, 'customerid', customerid, 'productname', productname, 'brand', brand, 'price', price) FROM ` + table) {
				d.add(hashJSON(in.ResetBytes([]byte(row))))
			}
			return d
		}
	}
	t.fill(source, stack.SQLSink, fmt.Sprintf("mysql: {url: %q, table: documents}", db.URL), read("documents"))
	db.Exec("CREATE TABLE alone LIKE documents")
	t.loadAlone(source, func(text []byte) { loadData(db, "alone", text) }, read("alone"))
}

// fileSink has DuckDB read the files.
func (s *shops) fileSink(format string) func(*trial) {
	const script = `import duckdb, sys
duckdb.sql(f"COPY (SELECT * EXCLUDE (_braid_deleted, _braid_offset) FROM '{sys.argv[1]}') TO '/dev/stdout' (FORMAT json)")`
	return func(t *trial) {
		t.fill(s.copy(t, t.base.Size), stack.FileSink, "file: {path: out, folders: none, format: "+format+"}", func() (d digest) {
			var problems bytes.Buffer
			duckdb := exec.CommandContext(t.ctx(), harness.Tool(t, "python"), "-c", script, filepath.Join(t.files, "out", "*."+format))
			duckdb.Stderr = &problems
			rows, err := duckdb.Output()
			if err != nil {
				t.Fatalf("DuckDB: %v: %s", err, &problems)
			}
			in := jsoniter.NewIterator(jsoniter.ConfigDefault)
			for row := range bytes.Lines(rows) {
				d.add(hashJSON(in.ResetBytes(row)))
			}
			return d
		})
	}
}
