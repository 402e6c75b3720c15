package harness

import (
	"context"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/test/stack"
)

// MongoDB is a fresh database on a replica set.
type MongoDB struct {
	// URL is the server's, and Name the database's.
	URL, Name string
	DB        *mongo.Database

	t testing.TB
}

// Mongo returns a fresh database on the shared server.
func Mongo(t testing.TB) *MongoDB {
	t.Helper()
	return Shared(t).Mongo()
}

// Mongo returns a fresh database, which is dropped when the test ends.
func (s *Servers) Mongo() *MongoDB {
	s.t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(s.MongoURL))
	must(s.t, err)
	s.t.Cleanup(func() { _ = client.Disconnect(background) })
	name := UniqueName()
	db := &MongoDB{URL: s.MongoURL, Name: name, DB: client.Database(name), t: s.t}
	s.removeLater(func(a stack.Addresses) string { return a.MongoURL }, db.drop)
	return db
}

// drop does not wait out a transaction that a killed sink left open. The server finishes the drop after it.
func (db *MongoDB) drop() error {
	ctx, cancel := context.WithCancel(background) // a deadline would be passed on to the server
	defer cancel()
	defer time.AfterFunc(2*time.Second, cancel).Stop()
	if err := db.DB.Drop(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// Docs returns a collection's documents in _id order.
func (db *MongoDB) Docs(collection string) []bson.Raw {
	db.t.Helper()
	cursor, err := db.DB.Collection(collection).Find(background, bson.D{}, options.Find().SetSort(bson.M{"_id": 1}))
	must(db.t, err)
	var docs []bson.Raw
	must(db.t, cursor.All(background, &docs))
	return docs
}

// JSON returns Docs as relaxed Extended JSON, such as {"_id":1,"name":"Ada"}.
// To compare BSON types too, use the String method of Docs.
func (db *MongoDB) JSON(collection string) []string {
	db.t.Helper()
	var texts []string
	for _, doc := range db.Docs(collection) {
		text, err := bson.MarshalExtJSON(doc, false, false)
		must(db.t, err)
		texts = append(texts, string(text))
	}
	return texts
}

// Count returns the number of documents in a collection.
func (db *MongoDB) Count(collection string) int {
	db.t.Helper()
	count, err := db.DB.Collection(collection).CountDocuments(background, bson.D{})
	must(db.t, err)
	return int(count)
}

// SmallMongo starts a stack.SmallMongo for this test alone, beside the other shared servers. dir has its files.
func SmallMongo(t testing.TB) (_ *Servers, server *Process, dir string) {
	t.Helper()
	s := Shared(t)
	s.private = newStack(t)
	small, err := s.private.StartSmallMongo(background)
	must(t, err)
	s.MongoURL = small.URL
	return s, &Process{t: t, process: small.Process}, small.Dir
}
