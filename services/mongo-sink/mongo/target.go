// Package mongo is the MongoDB target of package sink.
//
// Invariant: a partition's documents change only in a majority transaction that has
// first updated its checkpoint, which still has the writer's revision and epoch.
package mongo

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"braid/pkg/mongodb"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

const (
	// reserved starts the name of every field and collection that is Braid's own.
	reserved        = "_braid"
	checkpointsName = reserved + "_checkpoints"
	// answerWithin bounds one request or transaction.
	answerWithin = 30 * time.Second
	// sweepBatch is how many documents one transaction sweeps.
	sweepBatch = 2000
)

// Driver is MongoDB as a kind of sink.
var Driver = sink.Driver{Kind: spec.Mongo, Noun: "collection", Rows: "documents", Open: open, Batch: sink.BatchSize{Changes: 4000, Bytes: 2 << 20, Span: 8}}

// target is one collection.
type target struct {
	sink        spec.Sink
	shared      *mongodb.Shared
	client      *mongo.Client
	db, admin   *mongo.Database
	documents   *mongo.Collection
	checkpoints *mongo.Collection
	turns       turns
	sharing     sharing
	// replica is in each checkpoint that this has claimed.
	replica bson.ObjectID
}

var clients = mongodb.Clients{Insist: func(o *options.ClientOptions) {
	o.SetWriteConcern(writeconcern.Majority()).SetReadConcern(readconcern.Local()).SetBSONOptions(&options.BSONOptions{UseJSONStructTags: true})
}}

func open(url string, s spec.Sink, _ sink.Input) (sink.Target, error) {
	shared, err := clients.Take(url, s.Connection.URL)
	if err != nil {
		return nil, err
	}
	client := shared.Client
	db := client.Database(s.Database)
	return &target{
		sink: s, shared: shared, client: client, db: db, admin: client.Database("admin"),
		documents: db.Collection(s.Collection), checkpoints: db.Collection(checkpointsName), replica: bson.NewObjectID(),
	}, nil
}

func (t *target) Name() string { return t.sink.Database + "." + t.sink.Collection }

func (t *target) Close() { t.shared.Release() }

func (t *target) NewCodec(key []row.Column) sink.Codec {
	if t.sink.Verbatim {
		return verbatim{}
	}
	return &codec{key: key, dropFine: t.sink.DropSubMilliseconds, nestedID: t.sink.NestedID, json: jsonWriter{extended: t.sink.Extended}}
}

// ask bounds some requests in time, and explains their error.
func (t *target) ask(ctx context.Context, what string, requests func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return t.explain(what, requests(ctx))
}

// Constrained looks for a unique index. That of _id is not listed as one.
func (t *target) Constrained(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, mongodb.ConnectWithin)
	defer cancel()
	indexes, err := t.documents.Indexes().ListSpecifications(ctx)
	return err != nil || slices.ContainsFunc(indexes, func(index mongo.IndexSpecification) bool { return index.Unique != nil && *index.Unique })
}

func (t *target) Prepare(ctx context.Context) error {
	return t.ask(ctx, "create the collection", func(ctx context.Context) error {
		return errors.Join(t.create(ctx, t.sink.Collection), t.create(ctx, checkpointsName))
	})
}

func (t *target) create(ctx context.Context, name string) error {
	if existing, err := t.describe(ctx, name); existing != nil || err != nil {
		return err
	}
	if err := t.db.CreateCollection(ctx, name); !mongodb.HasCode(err, codeNamespaceExists) {
		return err
	}
	return nil
}

// describe returns nil for a collection that does not exist.
func (t *target) describe(ctx context.Context, name string) (*mongo.CollectionSpecification, error) {
	found, err := t.db.ListCollectionSpecifications(ctx, bson.D{{Key: "name", Value: name}})
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], err
}

var idOnly = bson.D{{Key: "_id", Value: 1}}

func (t *target) Empty(ctx context.Context) (empty bool, err error) {
	err = t.ask(ctx, "look for documents", func(ctx context.Context) error {
		err := t.documents.FindOne(ctx, bson.D{}, options.FindOne().SetProjection(idOnly)).Err()
		if empty = errors.Is(err, mongo.ErrNoDocuments); empty {
			return nil
		}
		return err
	})
	return empty, err
}

func (t *target) Count(ctx context.Context) (int64, error) {
	n, err := t.documents.CountDocuments(ctx, bson.D{})
	return n, t.explain("count documents", err)
}

// marksName is that of the collection that holds the _id of each document that a round has written.
func marksName(round string) string { return reserved + "_sweep_" + round }

func (t *target) Unmarked(ctx context.Context, round string, each func(ids [][]byte) error) error {
	const what = "look for documents to sweep"
	cursor, err := t.documents.Aggregate(ctx, []bson.M{
		{"$project": idOnly},
		{"$lookup": bson.M{"from": marksName(round), "localField": "_id", "foreignField": "_id", "as": "marks"}},
		{"$match": bson.M{"marks": bson.M{"$size": 0}}},
	}, options.Aggregate().SetBatchSize(sweepBatch))
	if err != nil {
		return t.explain(what, err)
	}
	defer mongodb.Tidy(cursor.Close)
	var ids [][]byte
	for cursor.Next(ctx) {
		if ids = append(ids, idOf(cursor.Current)); cursor.RemainingBatchLength() == 0 {
			if err := each(ids); err != nil {
				return err
			}
			ids = nil
		}
	}
	return t.explain(what, cursor.Err())
}

// idOf returns a document's _id as the codec would: a whole element.
func idOf(document bson.Raw) []byte {
	return mongodb.AppendID(nil, mongodb.Document(document).Get("_id"))
}
