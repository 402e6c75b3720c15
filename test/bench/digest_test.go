package bench

import (
	"fmt"
	"hash/maphash"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"
	jsoniter "github.com/json-iterator/go"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/test/harness"
)

// digest stands for a set of rows, whatever their order and their members' order.
// Numbers count by value, and _id is left out. It takes no memory and a few seconds for a million rows.
type digest struct {
	rows int
	sum  uint64
}

func (d *digest) add(row uint64) { d.rows, d.sum = d.rows+1, d.sum+row }

func (d digest) equal(want digest) error {
	if d != want {
		return fmt.Errorf("the output's %d rows are not the %d that it should have", d.rows, want.rows)
	}
	return nil
}

var seed = maphash.MakeSeed()

func pair(a, b uint64) uint64     { return maphash.Comparable(seed, [2]uint64{a, b}) }
func hashText(s string) uint64    { return maphash.String(seed, s) }
func hashNumber(n float64) uint64 { return pair(0, math.Float64bits(n)) }
func hashLiteral(v any) uint64    { return pair(1, hashText(fmt.Sprint(v))) }

func hashJSON(in *jsoniter.Iterator) (sum uint64) {
	switch in.WhatIsNext() {
	case jsoniter.ObjectValue:
		in.ReadObjectCB(func(in *jsoniter.Iterator, name string) bool {
			if value := hashJSON(in); name != "_id" {
				sum += pair(hashText(name), value)
			}
			return true
		})
		return pair(2, sum)
	case jsoniter.ArrayValue:
		in.ReadArrayCB(func(in *jsoniter.Iterator) bool {
			sum = pair(sum, hashJSON(in))
			return true
		})
		return pair(3, sum)
	case jsoniter.NumberValue:
		return hashNumber(in.ReadFloat64())
	case jsoniter.StringValue:
		return hashText(in.ReadString())
	default:
		return hashLiteral(in.Read())
	}
}

func hashBSON(v bsoncore.Value) (sum uint64) {
	switch value := (bson.RawValue{Type: bson.Type(v.Type), Value: v.Data}); value.Type {
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		for rest := v.Data[4:]; len(rest) > 1; {
			var member bsoncore.Element
			member, rest, _ = bsoncore.ReadElement(rest)
			if value.Type == bson.TypeArray {
				sum = pair(sum, hashBSON(member.Value()))
			} else if name := member.KeyBytes(); string(name) != "_id" {
				sum += pair(maphash.Bytes(seed, name), hashBSON(member.Value()))
			}
		}
		if value.Type == bson.TypeArray {
			return pair(3, sum)
		}
		return pair(2, sum)
	case bson.TypeInt32, bson.TypeInt64, bson.TypeDouble:
		return hashNumber(value.AsFloat64())
	case bson.TypeDecimal128:
		n, _ := strconv.ParseFloat(value.Decimal128().String(), 64)
		return hashNumber(n)
	case bson.TypeString:
		return maphash.Bytes(seed, v.Data[4:len(v.Data)-1])
	case bson.TypeBinary:
		_, data := value.Binary()
		id, _ := uuid.FromBytes(data)
		return hashText(id.String())
	case bson.TypeBoolean:
		return hashLiteral(value.Boolean())
	case bson.TypeNull:
		return hashLiteral(nil)
	default:
		return hashLiteral(value)
	}
}

// inPostgres returns a view's query as its source would run it.
func inPostgres(query string) string { return strings.ReplaceAll(query, "db.public.", "public.") }

// each calls visit with each row of a query whose columns are text.
func (t *trial) each(db *harness.PostgresDB, query string, visit func(columns [][]byte)) {
	rows, err := db.Pool.Query(t.ctx(), inPostgres(query))
	t.must(err)
	for rows.Next() {
		visit(rows.RawValues())
	}
	t.must(rows.Err())
}

// answer returns the digest of PostgreSQL's answer to a query.
func (t *trial) answer(db *harness.PostgresDB, query string) (d digest) {
	in := jsoniter.NewIterator(jsoniter.ConfigDefault)
	t.each(db, "SELECT to_json(q)::text FROM ("+query+") q", func(columns [][]byte) { d.add(hashJSON(in.ResetBytes(columns[0]))) })
	return d
}

var answers = map[string]digest{}

// sameAnswer is answer for data that is the same in every trial at this step, so it asks once.
func (t *trial) sameAnswer(db *harness.PostgresDB, query string, step ...any) func() digest {
	return func() digest {
		key := fmt.Sprint(query, step)
		if _, ok := answers[key]; !ok {
			answers[key] = t.answer(db, query)
		}
		return answers[key]
	}
}

func (t *trial) documents(collection *mongo.Collection) (d digest) {
	ctx := t.ctx()
	cursor, err := collection.Find(ctx, bson.D{})
	t.must(err)
	for cursor.Next(ctx) {
		d.add(hashBSON(bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: cursor.Current}))
	}
	t.must(cursor.Err())
	return d
}
