package mongo

import (
	"context"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/sink"
)

// commandBytes bounds a write command, unless it has one document alone.
const commandBytes = 4 << 20

// verb is a write command, built as raw BSON: the driver's models cost more than all the rest of the sink.
type verb struct {
	name, list string
	statement  func(dst []byte, c *sink.Change) []byte
}

var (
	insert    = verb{"insert", "documents", func(dst []byte, c *sink.Change) []byte { return append(dst, c.Row...) }}
	replace   = verb{"update", "updates", func(dst []byte, c *sink.Change) []byte { return appendUpsert(dst, c.ID, c.Row) }}
	overwrite = verb{"update", "updates", func(dst []byte, c *sink.Change) []byte {
		start, dst := beginStatement(dst, c.ID)
		return endDocument(bsoncore.AppendDocumentElement(dst, "u", c.Row), start)
	}}
	mark   = verb{"update", "updates", func(dst []byte, c *sink.Change) []byte { return appendUpsert(dst, c.ID, emptyDocument) }}
	remove = verb{"delete", "deletes", func(dst []byte, c *sink.Change) []byte {
		start, dst := beginStatement(dst, c.ID)
		return endDocument(bsoncore.AppendInt32Element(dst, "limit", 1), start)
	}}

	emptyDocument = bsoncore.BuildDocument(nil)
)

func beginStatement(dst, id []byte) (start int32, _ []byte) {
	start, dst = bsoncore.ReserveLength(dst)
	return start, bsoncore.BuildDocumentElement(dst, "q", id)
}

func appendUpsert(dst, id, document []byte) []byte {
	start, dst := beginStatement(dst, id)
	return endDocument(bsoncore.AppendBooleanElement(bsoncore.AppendDocumentElement(dst, "u", document), "upsert", true), start)
}

func endDocument(dst []byte, start int32) []byte {
	dst = append(dst, 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start)
}

// appendIndex adds the name of an array's item.
func appendIndex(dst []byte, i int) []byte { return append(strconv.AppendInt(dst, int64(i), 10), 0) }

// build returns the command for as many of the changes as fit, and their count.
func (v verb) build(dst []byte, collection string, changes []*sink.Change) (_ []byte, n int) {
	start, dst := bsoncore.ReserveLength(dst)
	list, dst := bsoncore.AppendArrayElementStart(bsoncore.AppendStringElement(dst, v.name, collection), v.list)
	for ; n < len(changes) && (n == 0 || len(dst)+len(changes[n].ID)+len(changes[n].Row) < commandBytes); n++ {
		dst = v.statement(appendIndex(append(dst, byte(bsoncore.TypeEmbeddedDocument)), n), changes[n])
	}
	return endDocument(endDocument(dst, list), start), n
}

// outcome counts the changes that found or made their document, and has the positions of those that an upsert added.
type outcome struct {
	matched int
	added   []int
}

// send applies a verb to the changes.
func (w *writer) send(ctx context.Context, collection string, v verb, changes []*sink.Change) (result outcome, err error) {
	for done := 0; done < len(changes); {
		command, n := v.build(w.command[:0], collection, changes[done:])
		if cap(command) <= commandBytes/2 {
			w.command = command
		}
		reply, err := w.db.RunCommand(ctx, bson.Raw(command)).Raw()
		if err != nil {
			return result, blame(err, changes[done:done+n])
		}
		result.matched += int(reply.Lookup("n").AsInt64())
		if list, ok := reply.Lookup("upserted").ArrayOK(); ok {
			upserts, err := bsoncore.Array(list).Values()
			if err != nil {
				return result, err
			}
			for _, upsert := range upserts {
				result.added = append(result.added, done+int(upsert.Document().Lookup("index").AsInt64()))
			}
		}
		done += n
	}
	return result, nil
}
