package bench

import (
	"bytes"
	"database/sql"
	"io"
	"testing"

	"github.com/go-sql-driver/mysql"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/test/harness"
)

// BenchmarkConnectors measures the other sources and sinks. It names its trials SERVICE/CONTENDER/small and large.
func BenchmarkConnectors(b *testing.B) {
	const rows, sinkRows = 500_000, 2_000_000
	type sized struct {
		scenario
		size int
	}
	s := newShops(b)
	prepare(b, s, int(rows**scale))
	f := &feeds{shops: s, bySize: map[int]*feed{}}
	// The sinks come last, since the services that make their input stay up.
	for _, group := range [][]sized{{
		{scenario{name: "capture-mysql", rivals: []string{Connect}, run: s.captureMySQL}, rows},
		{scenario{name: "capture-mongo", rivals: []string{Connect}, run: s.captureMongo}, 200_000},
	}, {
		{scenario{name: "sql-sink-postgres", run: f.postgresSink(fromView)}, sinkRows},
		{scenario{name: "sql-sink-postgres-json", run: f.postgresSink(fromJSON)}, sinkRows},
		{scenario{name: "sql-sink-mysql", run: f.mysqlSink}, sinkRows},
		{scenario{name: "file-sink-jsonl", run: f.fileSink("jsonl")}, sinkRows},
		{scenario{name: "file-sink-parquet", run: f.fileSink("parquet")}, sinkRows},
	}} {
		for round := 1; round <= *rounds; round++ {
			for _, c := range group {
				twoSizes(c.size, func(name string, size int) {
					for _, contender := range c.contenders() {
						try(b, Result{Row: c.name, Contender: contender, Round: round, Size: size}, contender+"/"+name, c.run)
					}
				})
			}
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
