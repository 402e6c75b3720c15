package mongo

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/mongodb"
	"braid/pkg/problem"
	"braid/pkg/sink"
)

var _ sink.Readable = (*target)(nil)

func (t *target) Scan(ctx context.Context, each func(id, row []byte) error) error {
	return t.find(ctx, bson.D{}, each)
}

func (t *target) Fetch(ctx context.Context, ids [][]byte, each func(id, row []byte) error) error {
	values := make(bson.A, len(ids))
	for i, id := range ids {
		if bson.RawElement(id).Validate() != nil {
			return problem.New("api.request", "id %d is not a BSON element", i)
		}
		values[i] = bson.RawElement(id).Value()
	}
	return t.find(ctx, bson.M{"_id": bson.M{"$in": values}}, each)
}

func (t *target) find(ctx context.Context, filter any, each func(id, row []byte) error) error {
	const what = "read documents back"
	// An election, or a server under heavy load, can outlast one search for a primary.
	const searches = 4
	var cursor *mongo.Cursor
	var err error
	for range searches {
		if cursor, err = t.documents.Find(ctx, filter, options.Find().SetBatchSize(10_000)); !mongo.IsTimeout(err) || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return t.explain(what, err)
	}
	defer mongodb.Tidy(cursor.Close)
	for cursor.Next(ctx) {
		id := idOf(cursor.Current)
		if t.sink.Verbatim {
			id = verbatimID(cursor.Current)
		}
		if err := each(id, cursor.Current); err != nil {
			return err
		}
	}
	return t.explain(what, cursor.Err())
}

// Differences tells types apart, as 1 from 1.0, but not the order of the top-level fields.
func (t *target) Differences(want, have []byte) []string {
	if bytes.Equal(want, have) {
		return nil
	}
	a, b := fieldsOf(want), fieldsOf(have)
	for name, element := range a {
		if bytes.Equal(element, b[name]) {
			delete(b, name)
		} else {
			b[name] = nil
		}
	}
	return slices.Sorted(maps.Keys(b))
}

// fieldsOf returns a document's elements by name. Those that share a name are joined.
func fieldsOf(document bsoncore.Document) map[string][]byte {
	elements, _ := document.Elements() // the codec or the server made it
	fields := make(map[string][]byte, len(elements))
	for _, e := range elements {
		name := strings.ToValidUTF8(e.Key(), "\ufffd")
		fields[name] = append(fields[name], e...)
	}
	return fields
}

func (t *target) Describe(id []byte) string {
	text, err := bson.MarshalExtJSON(bson.Raw(bsoncore.BuildDocument(nil, id)), false, false)
	if err != nil {
		return fmt.Sprintf("%x", id)
	}
	return strings.ToValidUTF8(strings.TrimSuffix(strings.TrimPrefix(string(text), `{"_id":`), "}"), "\ufffd")
}
