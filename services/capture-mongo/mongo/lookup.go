package mongo

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/mongodb"
	"braid/pkg/problem"
	"braid/pkg/row"
)

const (
	// A lookup asks for as many documents as should have lookupBytes, and is given up at mostLookupBytes.
	lookupBytes     = 2 << 20
	mostLookupBytes = 8 << 20
	firstStep       = 64
	mostStep        = 4000
)

var errTooMuch = errors.New("the documents are too large to look up together")

// notThePipelines are errors that any query could have met: a missing privilege, time limits,
// a primary that steps down, a lost cursor, a dropped collection, a past that is gone, overload.
var notThePipelines = []int{
	mongodb.CodeUnauthorized, 6, 7, 24, 26, 43, 50, codeInvalidOptions, 89, 91, 112, 134, 175, 189, 237, codeSnapshotTooOld, codeSnapshotUnavailable,
	262, 388, 391, 433, 449, 462, 8000, 9001, 10107, 11600, 11601, 11602, 13435, 13436,
}

// image is a document as its collection's pipeline leaves it.
type image struct {
	document mongodb.Value
	// failure says that the pipeline fails on the document, which then has only its _id: the pipeline may be there to keep fields out of Kafka.
	failure *problem.Error
}

func (i image) absent() bool { return i.document.Type == 0 }

func (i image) fill(c *collection, m *maker, r row.Row) *problem.Error {
	if i.failure == nil {
		return c.fill(m, r, i.document)
	}
	clear(r)
	r[c.keyAt], _ = c.key(m, i.document.Get("_id"))
	return i.failure
}

// identity is the same for two _ids that have the same key.
type identity struct {
	kind   bson.Type
	number int64
	text   string
}

func identityOf(id mongodb.Value) identity {
	if n, whole := id.Whole(); whole {
		return identity{number: n}
	}
	if id.Type == bson.TypeEmbeddedDocument || id.Type == bson.TypeDouble {
		return identity{kind: id.Type, text: row.Borrow(mongodb.Keys{}.Append(nil, id))}
	}
	return identity{kind: id.Type, text: row.Borrow(id.Data)}
}

// present is the read concern for committed data that is no older than the stream.
func (s *source) present() bson.D { return committedAfter(moment(s.streamed.Load())) }

func committedAfter(at moment) bson.D {
	concern := bson.D{{Key: "level", Value: "majority"}}
	if at != 0 {
		concern = append(concern, bson.E{Key: "afterClusterTime", Value: at.timestamp()})
	}
	return concern
}

// asOf is the read concern for the data of one moment, which a server keeps for five minutes by default.
func asOf(at moment) bson.D {
	return bson.D{{Key: "level", Value: "snapshot"}, {Key: "atClusterTime", Value: at.timestamp()}}
}

// lookUp passes the image of each _id to f, in order, until that returns false.
func (s *source) lookUp(ctx context.Context, c *collection, ids []mongodb.Value, concern bson.D, f func(i int, found image) bool) error {
	for done, step := 0, int(c.step.Load()); done < len(ids); {
		asked := firstOf(ids[done:], step)
		found, size, err := s.fetch(ctx, c, asked, concern)
		var failure *problem.Error
		switch blamed := c.blames(err); {
		case (blamed || errors.Is(err, errTooMuch)) && len(asked) > 1:
			step = len(asked) / 2
			continue
		case blamed:
			if err := s.checkReading(ctx, c); err != nil {
				return err
			}
			failure = c.failure(err)
			found = map[identity]mongodb.Value{identityOf(asked[0]): mongodb.Document(bsoncore.BuildDocument(nil, mongodb.AppendID(nil, asked[0])))}
		case err != nil:
			return err
		default:
			step = max(1, min(2*step, mostStep, len(asked)*lookupBytes/max(1, size)))
			c.step.Store(int64(step))
		}
		for _, id := range asked {
			if !f(done, image{found[identityOf(id)], failure}) {
				return nil
			}
			done++
		}
	}
	return nil
}

// firstOf returns up to n of the _ids, and fewer if they are long.
func firstOf(ids []mongodb.Value, n int) []mongodb.Value {
	size := 0
	for i, id := range ids {
		if i == n || size > lookupBytes {
			return ids[:i]
		}
		size += len(id.Data)
	}
	return ids
}

// fetch is one query for some documents. A collation may find others too, which have other identities.
func (s *source) fetch(ctx context.Context, c *collection, ids []mongodb.Value, concern bson.D) (found map[identity]mongodb.Value, size int, err error) {
	start, list := bsoncore.AppendArrayStart(nil)
	for i, id := range ids {
		list = append(append(strconv.AppendInt(append(list, byte(id.Type)), int64(i), 10), 0), id.Data...)
	}
	list, _ = bsoncore.AppendArrayEnd(list, start) // fails only for a wrong start
	stages := bson.A{bson.M{"$match": bson.M{"_id": bson.M{"$in": bson.RawValue{Type: bson.TypeArray, Value: list}}}}}
	for _, stage := range c.stages {
		stages = append(stages, stage)
	}
	if c.projection != nil {
		stages = append(stages, bson.M{"$project": c.projection})
	}
	command := aggregate(c.name.Name, stages, len(ids)+1)
	if concern != nil {
		command = append(command, bson.E{Key: "readConcern", Value: concern})
	}
	found = make(map[identity]mongodb.Value, len(ids))
	var tooMuch error
	err = s.scan(ctx, c.name.Schema, command, func(document mongodb.Value) bool {
		found[identityOf(document.Get("_id"))] = document
		if size += len(document.Data); size > mostLookupBytes && len(found) < len(ids) {
			tooMuch = errTooMuch
		}
		return tooMuch == nil
	})
	return found, size, cmp.Or(s.explain(err, "read "+c.name.String(), c.name.Schema), tooMuch)
}

// blames reports whether an error comes from the collection's pipeline, or from what that makes of a document.
func (c *collection) blames(err error) bool {
	refusal, _ := errors.AsType[mongo.CommandError](err)
	return len(c.stages) > 0 && refusal.Code != 0 && !slices.Contains(notThePipelines, int(refusal.Code))
}

// failure leaves out the server's message, which quotes values.
func (c *collection) failure(err error) *problem.Error {
	refusal, _ := errors.AsType[mongo.CommandError](err)
	return problem.New("mongo.pipeline_failed", "the pipeline of %s fails on this document with error %d (%s)", c.name, refusal.Code, refusal.Name).
		WithFix("correct the document, or have the pipeline allow for it, as with $convert's onError")
}
