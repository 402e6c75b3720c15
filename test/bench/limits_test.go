package bench

import (
	"cmp"
	"context"
	"io"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	"braid/test/harness"
	"braid/test/shop"
)

// limits measures what MongoDB and PostgreSQL do with no pipeline.
func (w *table) limits(t *trial) {
	w.mongoAlone(t)

	db, ctx := w.copy(t, w.stage), t.ctx()
	conn, err := db.Pool.Acquire(ctx)
	t.must(err)
	defer conn.Release()
	t.record(t.timed("postgres-copy", w.stage, func() {
		_, err := conn.Conn().PgConn().CopyTo(ctx, io.Discard, "COPY orders TO STDOUT (FORMAT binary)")
		t.must(err)
	}))
	db.Exec("CREATE PUBLICATION alone FOR TABLE orders")
	db.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", db.Name)
	t.holdBacklog(db, w.stage, w.backlog)()
	t.record(t.timed("postgres-decode", w.backlog, func() {
		db.Exec("SELECT count(*) FROM pg_logical_slot_peek_binary_changes($1, NULL, NULL, 'proto_version', '1', 'publication_names', 'alone')", db.Name)
	}))
}

// bsonOf returns the documents of a query that records made.
func (t *trial) bsonOf(db *harness.PostgresDB, query string) (docs []bson.Raw) {
	var err error
	t.each(db, query, func(columns [][]byte) {
		var doc bson.Raw
		err = cmp.Or(err, bson.UnmarshalExtJSON(columns[1], false, &doc))
		docs = append(docs, doc)
	})
	t.must(err)
	return docs
}

// inBatches gives four writers 4,000 documents at a time.
func (t *trial) inBatches(docs []bson.Raw, write func(context.Context, []bson.Raw) error) {
	var writers errgroup.Group
	writers.SetLimit(partitions)
	ctx := t.ctx()
	for batch := range slices.Chunk(docs, 4000) {
		writers.Go(func() error { return write(ctx, batch) })
	}
	t.must(writers.Wait())
}

func (t *trial) insert(into *mongo.Collection, docs []bson.Raw) {
	t.inBatches(docs, func(ctx context.Context, batch []bson.Raw) error {
		return into.Database().RunCommand(ctx, bson.D{
			{Key: "insert", Value: into.Name()}, {Key: "documents", Value: batch}, {Key: "writeConcern", Value: bson.M{"w": "majority"}},
		}).Err()
	})
}

// mongoAlone writes in the quickest ways known: inserts with no transaction, and replaces in key order in transactions.
func (w *table) mongoAlone(t *trial) {
	db, target := w.copy(t, w.stage), t.servers.Mongo().DB.Collection(view)
	docs := t.bsonOf(db, records(shop.Orders)+" ORDER BY orderid")
	inserts := t.timed("mongo-inserts", len(docs), func() { t.insert(target, docs) })
	docs = t.bsonOf(db, changeOrders(db, w.stage, w.backlog))
	id := func(doc bson.Raw) int32 { return doc.Index(0).Value().Int32() }
	replaces := t.timed("mongo-replaces", len(docs), func() {
		t.inBatches(docs, func(ctx context.Context, batch []bson.Raw) error {
			slices.SortFunc(batch, func(a, b bson.Raw) int { return cmp.Compare(id(a), id(b)) })
			var models []mongo.WriteModel
			for _, doc := range batch {
				models = append(models, mongo.NewReplaceOneModel().SetFilter(bson.D{{Key: "_id", Value: id(doc)}}).SetReplacement(doc))
			}
			return target.Database().Client().UseSession(ctx, func(ctx context.Context) error {
				_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
					return target.BulkWrite(ctx, models)
				}, options.Transaction().SetWriteConcern(writeconcern.Majority()))
				return err
			})
		})
	})
	t.must(t.documents(target).equal(t.sameAnswer(db, shop.Orders, w.stage, w.backlog, "sink")()))
	t.record(inserts)
	t.record(replaces)
}
