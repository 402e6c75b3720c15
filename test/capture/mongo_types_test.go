package capture_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/stack"
)

// everyID has _ids of each type that one can have, with their keys.
var everyID = [][2]string{
	{`{"$minKey":1}`, `{"$minKey":1}`}, {`null`, `null`}, {`"null"`, `"null"`}, {`true`, `true`}, {`"true"`, `"true"`},
	{`7`, `7`}, {`"7"`, `"7"`}, {`"\"7\""`, `"\"7\""`}, {`"07"`, `07`}, {`{"$numberLong":"8"}`, `8`}, {`9.0`, `9`}, {`{"$numberDecimal":"10.00"}`, `10`},
	{`9007199254740993`, `9007199254740993`}, {`9007199254740992.0`, `9007199254740992`}, {`0.1`, `{"$numberDouble":"0.1"}`},
	{`{"$numberDecimal":"0.1"}`, `{"$numberDecimal":"0.1"}`}, {`{"$numberDouble":"NaN"}`, `{"$numberDouble":"NaN"}`},
	{`""`, ``}, {`"a b.c 日本"`, `a b.c 日本`}, {`{"$symbol":"s"}`, `{"$symbol":"s"}`},
	{`{"$oid":"65e07a400000000000000001"}`, `65e07a400000000000000001`}, {`"65e07a400000000000000001"`, `"65e07a400000000000000001"`},
	{`{"a":1,"b":2}`, `{"a":1,"b":2}`}, {`{"b":2,"a":{"$numberLong":"1"}}`, `{"b":2,"a":1}`}, {`"{\"a\":1,\"b\":2}"`, `"{\"a\":1,\"b\":2}"`}, {`{}`, `{}`},
	{`{"$binary":{"base64":"AQ==","subType":"00"}}`, `{"$binary":{"base64":"AQ==","subType":"00"}}`},
	{`{"$binary":{"base64":"AQ==","subType":"80"}}`, `{"$binary":{"base64":"AQ==","subType":"80"}}`},
	{`{"$date":"2024-02-29T12:00:00.5Z"}`, `{"$date":"2024-02-29T12:00:00.5Z"}`}, {`{"$timestamp":{"t":1,"i":2}}`, `{"$timestamp":{"t":1,"i":2}}`},
	{`{"$code":"f"}`, `{"$code":"f"}`}, {`{"$maxKey":1}`, `{"$maxKey":1}`},
}

// everyType is the members of a document, as both MongoDB's driver and Braid spell them.
const everyType = `"double":1.0,"tiny":5e-324,"zero":-0.0,"inf":{"$numberDouble":"-Infinity"},"string":"a\u0000\"é😀","object":{"a.b":{"$c":[]}},` +
	`"array":[1,[null],{}],"binary":{"$binary":{"base64":"AQI=","subType":"02"}},"undefined":{"$undefined":true},"oid":{"$oid":"65e07a400000000000000001"},` +
	`"bool":false,"date":{"$date":"2024-02-29T12:00:00.001Z"},"early":{"$date":{"$numberLong":"-1"}},"far":{"$date":{"$numberLong":"9223372036854775807"}},` +
	`"null":null,"regex":{"$regularExpression":{"pattern":"^a\\d","options":"im"}},"pointer":{"$dbPointer":{"$ref":"a.b","$id":{"$oid":"65e07a400000000000000001"}}},` +
	`"code":{"$code":"f()"},"symbol":{"$symbol":"s"},"scoped":{"$code":"g()","$scope":{"x":1}},"int":-2147483648,"timestamp":{"$timestamp":{"t":4294967295,"i":1}},` +
	`"long":9223372036854775807,"decimal":{"$numberDecimal":"1.50E+6000"},"min":{"$minKey":1},"max":{"$maxKey":1}`

func TestMongoEveryTypeReachesTopicAndSink(t *testing.T) {
	t.Parallel()
	f := onMongo(t, harness.Shared(t), stack.MongoSink)
	target := harness.Mongo(t)
	fill := func(collection string) {
		for _, id := range everyID {
			f.add(collection, `{"_id":`+id[0]+`,"short":{"$numberLong":"1"},`+everyType+`}`)
		}
	}
	// The first chunk of a copy ends among these, and the next must go on with the other types.
	fill("copied")
	f.create("streamed", 0)
	sink := fmt.Sprintf("  %%s: {from: db.%s.%%[1]s, mongo: {url: %q, database: %s, collection: %%[1]s}}\n", f.schema, target.URL, target.Name)
	f.Apply(f.file("tables: []") + "sinks:\n" + fmt.Sprintf(sink, "copied") + fmt.Sprintf(sink, "streamed"))
	f.wait()
	fill("streamed")
	check := func(ids [][2]string, end string) {
		t.Helper()
		f.wait()
		var keys []string
		for _, id := range ids {
			keys = append(keys, id[1])
		}
		for _, name := range []string{"copied", "streamed"} {
			f.expectState(name, []string{"_id"}, keys...)
			for _, document := range f.state(name, "document") {
				must(t, contains(document, `"short":1,`+everyType+end))
			}
			cursor, err := f.db.Collection(name).Aggregate(t.Context(), []bson.M{{"$sort": bson.M{"_id": 1}}})
			must(t, err)
			var want []bson.Raw
			must(t, cursor.All(t.Context(), &want))
			for i, got := range target.Docs(name) {
				if i >= len(want) || !bytes.Equal(got, want[i]) {
					t.Fatalf("%s has %.200s", name, got)
				}
			}
			must(t, equal([]string{fmt.Sprint(target.Count(name))}, fmt.Sprint(len(want))))
		}
	}
	check(everyID, "}")
	f.expectHistories("copied", map[string]int{"r": len(everyID)})
	for _, name := range []string{"copied", "streamed"} {
		f.update(name, "{}", `{"$set": {"more": 1}}`)
	}
	check(everyID, `,"more":1}`)

	// A repair finds each document by its key.
	f.MustBraid("verify", f.Name)
	_, err := target.DB.Collection("copied").UpdateMany(t.Context(), bson.D{}, bson.M{"$set": bson.M{"more": 2}})
	must(t, err)
	f.MustBraid("verify", f.Name, "--repair")
	check(everyID, `,"more":1}`)

	for _, name := range []string{"copied", "streamed"} {
		f.remove(name, "{}")
	}
	check(nil, "")
}

func TestMongoRangesCoverEveryType(t *testing.T) {
	t.Parallel()
	f := onMongo(t, harness.Shared(t))
	// Under this collation the index is not in the order of the bytes.
	f.command(`{"create": "a", "collation": {"locale": "en", "strength": 2}}`)
	f.command(`{"create": "clustered", "clusteredIndex": {"key": {"_id": 1}, "unique": true}}`)
	f.command(`{"create": "capped", "capped": true, "size": 10000000}`)
	documents := []bson.M{{"_id": bson.MinKey{}}, {"_id": bson.MaxKey{}}}
	for i := range 2100 {
		for _, id := range []any{i, fmt.Sprint("aB"[i%2:][:1], i), bson.M{"k": i}, bson.NewObjectID(), bson.DateTime(i)} {
			documents = append(documents, bson.M{"_id": id})
		}
	}
	sizes := map[string]int{"a": len(documents), "clustered": 100, "capped": 100}
	for name, n := range sizes {
		_, err := f.db.Collection(name).InsertMany(t.Context(), documents[:n])
		must(t, err)
	}
	f.start(f.table("a", "") + "," + f.table("clustered", "") + "," + f.table("capped", ""))
	for name := range sizes {
		f.update(name, `{"_id": "a2"}`, `{"$set": {"n": 1}}`)
	}
	f.wait()
	for name, n := range sizes {
		f.expectHistories(name, map[string]int{"r": n - 1, "ru": 1})
	}
}

func TestMongoDeclaredColumns(t *testing.T) {
	t.Parallel()
	f := onMongo(t, harness.Shared(t), stack.Joiner)
	fill := func(first int) (letters []string) {
		for i, members := range []string{
			`"price": 1.87, "at": {"$date": {"$numberLong": "253402300800001"}}, "address": {"city": "Åre"}, "tags": ["a", null], "a.b": true, "owner": {"$oid": "65e07a400000000000000001"}`,
			`"price": {"$numberDecimal": "2.5"}, "address": null`,
			`"price": "n/a"`, `"price": 1.875`, `"at": 1651475252`, `"address": "Åre"`, `"address": [{"city": "Åre"}]`, `"tags": "a"`,
		} {
			if f.add("a", fmt.Sprintf(`{"_id": {"$numberLong": "%d"}, %s}`, first+i, members)); i > 1 {
				letters = append(letters, fmt.Sprint(first+i, " mongo.type"))
			}
		}
		f.add("a", fmt.Sprintf(`{"_id": "%d"}`, first))
		return append(letters, fmt.Sprint(first, " mongo.type"))
	}
	letters := fill(10)
	f.add("people", `{"_id": {"$oid": "65e07a400000000000000001"}, "name": "Ada"}`)
	f.Apply(f.file("tables: ["+f.table("a", `, columns: {id: {path: _id, type: bigint}, price: "numeric(9,2)", at: timestamptz, `+
		`city: {path: address.city, type: text}, tags: "text[]", dotted: {path: '"a.b"', type: boolean}, owner: text}`)+"]") +
		fmt.Sprintf("views:\n  v: {value_format: json, sql: \"SELECT a.id, p.document->>'name' AS name FROM db.%s.a JOIN db.%[1]s.people p ON p._id = a.owner\"}\n", f.schema))
	f.expectLetters(letters...)
	letters = append(letters, fill(20)...)
	f.expectLetters(letters...)
	columns := strings.Fields("id price at city tags dotted")
	const full, bare = "|1.87|10000-01-01 00:00:00.001+00|Åre|[a <nil>]|true", "|2.50|<nil>|<nil>|<nil>|<nil>"
	f.expectState("a", columns, "10"+full, "11"+bare, "20"+full, "21"+bare)

	// The delete of the string "10" is not that of the number.
	f.remove("a", `{"$or": [{"_id": {"$type": "string"}}, {"_id": {"$nin": [10, 11, 12, 20]}}]}`)
	f.update("a", `{"_id": 12}`, `{"$set": {"price": "2.5"}}`)
	f.expectLetters()
	f.expectState("a", columns, "10"+full, "11"+bare, "12"+bare, "20"+full)
	var joined string
	for _, m := range f.Servers.ReadTopic(f.Name + ".v") {
		joined += string(m.Value)
	}
	must(t, contains(joined, `{"id":10,"name":"Ada"}`, `{"id":20,"name":"Ada"}`))
	f.MustBraid("verify", f.Name)
}
