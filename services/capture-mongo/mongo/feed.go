package mongo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/capture"
	"braid/pkg/mongodb"
)

const (
	batchEvents = 4000
	// idleWait is how long the server waits for an event, and so about how long a fence takes.
	idleWait = 100 * time.Millisecond
)

// operation is what an event tells.
type operation uint8

const (
	inserted operation = iota + 1
	updated
	deleted
	// vanished says that the collection was dropped or renamed, or that another took its name.
	vanished
)

var operations = map[string]operation{"insert": inserted, "update": updated, "replace": updated, "delete": deleted, "drop": vanished, "rename": vanished}

// event is a change to one captured collection. It shares the memory of the server's reply.
type event struct {
	operation operation
	table     int
	token     string
	at        moment
	// millis is the time of the change, or 0.
	millis int64
	id     mongodb.Value
	// delta is an update's description, if the event has it.
	delta mongodb.Value
	version
}

// batch is events, and the place in the stream after them.
type batch struct {
	events  []event
	token   string
	drained bool
	err     error
}

// feed reads the change stream. It asks for nothing that costs the server a lookup.
type feed struct {
	source *source
	tables map[capture.TableName]int
	cursor *cursor
	// token is the last that has been passed on.
	token string
	// invalidated is the token that ended the last cursor, if one did.
	invalidated string
	// lean is set from an event that is too large until the next batch.
	lean bool
}

func newFeed(s *source, token string) *feed {
	f := &feed{source: s, tables: map[capture.TableName]int{}, token: token}
	for i, c := range s.collections {
		f.tables[c.name] = i
	}
	return f
}

// onlyDatabase returns the database of all the collections, or "" if they have several.
func (s *source) onlyDatabase() string {
	if len(s.collections) == 0 || slices.ContainsFunc(s.collections, func(c *collection) bool { return c.name.Schema != s.collections[0].name.Schema }) {
		return ""
	}
	return s.collections[0].name.Schema
}

func startAt(at moment) bson.E { return bson.E{Key: "startAtOperationTime", Value: at.timestamp()} }

// watch opens the narrowest stream that covers the collections, on a server that has
// committed a moment. A lean one leaves out documents, so its events are never too large.
func (s *source) watch(ctx context.Context, start bson.E, committed moment, lean bool) (*cursor, error) {
	database, settings := s.onlyDatabase(), bson.D{start}
	what := "watch database " + database
	if database == "" {
		what, settings = "watch collections of several databases", append(settings, bson.E{Key: "allChangesForCluster", Value: true})
	}
	stages, target := []bson.M{{"$changeStream": settings}}, any(1)
	if len(s.collections) == 1 {
		target = s.collections[0].name.Name
	} else {
		names := bson.A{}
		for _, c := range s.collections {
			names = append(names, bson.D{{Key: "db", Value: c.name.Schema}, {Key: "coll", Value: c.name.Name}})
		}
		named := bson.M{"$in": names}
		stages = append(stages, bson.M{"$match": bson.M{"$or": []bson.M{{"ns": named}, {"to": named}, {"operationType": "invalidate"}}}})
	}
	if lean {
		stages = append(stages, bson.M{"$project": bson.M{"operationType": 1, "ns": 1, "to": 1, "documentKey": 1, "wallTime": 1}})
	}
	command := append(aggregate(target, stages, 0), bson.E{Key: "readConcern", Value: committedAfter(committed)})
	changes, err := s.query(ctx, cmp.Or(database, "admin"), command)
	return changes, s.explain(err, what, database)
}

func (f *feed) open(ctx context.Context) error {
	at, err := momentOf(f.token)
	if err != nil {
		return err
	}
	start := startAt(at)
	if f.invalidated != "" {
		start = bson.E{Key: "startAfter", Value: bson.M{"_data": f.invalidated}}
		f.invalidated = ""
	}
	f.cursor, err = f.source.watch(ctx, start, at, f.lean)
	return err
}

func (f *feed) close() {
	if f.cursor != nil {
		f.cursor.close()
		f.cursor = nil
	}
}

// next returns the server's next answer, which may have no events.
func (f *feed) next(ctx context.Context) (b batch) {
	if f.cursor == nil {
		b.err = f.open(ctx)
	}
	if b.err == nil {
		b.err = f.source.explain(f.cursor.more(ctx, batchEvents, idleWait), "follow the change stream", f.source.onlyDatabase())
	}
	switch tooLarge := mongodb.HasCode(b.err, codeTooLarge); {
	case mongodb.HasCode(b.err, codeHistoryLost):
		return batch{err: fmt.Errorf("%w: the oplog no longer reaches back to it", capture.ErrLost)}
	case tooLarge && f.lean:
		return batch{err: fmt.Errorf("%w: the change stream cannot pass a document whose _id has several megabytes", capture.ErrLost)}
	case tooLarge:
		f.close()
		f.lean = true
		return batch{token: f.token}
	case b.err != nil:
		return b
	}
	before := f.token
	b.drained = true
	for m := f.cursor.batch.Members(); m.Next() && b.err == nil; b.drained = false {
		b.events, b.err = f.decode(b.events, m.Value)
	}
	// The copy lets go of the reply.
	f.token = strings.Clone(max(f.token, f.cursor.token))
	if b.token = f.token; f.cursor.id == 0 || f.lean && f.token != before {
		f.close()
		f.lean, b.drained = false, false
	}
	return b
}

// decode appends an event, unless it has been passed on or concerns no captured collection.
func (f *feed) decode(events []event, raw mongodb.Value) (_ []event, err error) {
	var e event
	var kind string
	var from, to mongodb.Value
	for m := raw.Members(); m.Next(); {
		switch m.Name {
		case "_id":
			e.token = m.Get("_data").Str()
		case "operationType":
			kind = m.Str()
		case "wallTime":
			e.millis = m.Int()
		case "ns":
			from = m.Value
		case "to":
			to = m.Value
		case "documentKey":
			e.id = m.Get("_id")
		case "fullDocument":
			e.document = m.Value
		case "updateDescription":
			e.delta = m.Value
		}
	}
	if e.at, err = momentOf(e.token); err != nil {
		return nil, err
	}
	if kind == "invalidate" {
		f.invalidated = strings.Clone(e.token)
	}
	if e.token <= f.token {
		return events, nil
	}
	if f.token, e.operation = e.token, operations[kind]; e.operation == 0 {
		return events, nil
	}
	for _, name := range [...]mongodb.Value{from, to} {
		var captured bool
		if e.table, captured = f.tables[capture.TableName{Schema: name.Get("db").Str(), Name: name.Get("coll").Str()}]; captured {
			events = append(events, e)
		}
	}
	return events, nil
}
