package capture_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/test/harness"
	"braid/test/stack"
)

func init() {
	sources["mongo"] = func(t *testing.T) database {
		db := harness.Mongo(t)
		return mongoDatabase(t, db.URL, db.DB)
	}
}

func mongoDatabase(t *testing.T, url string, db *mongo.Database) database {
	ctx := context.Background()
	return database{
		kind: "mongo", service: stack.CaptureMongo, schema: db.Name(), url: url, key: "_id",
		entry: func(table string) string {
			return fmt.Sprintf("name: %s.%s, columns: {_id: integer, n: integer, note: text}", db.Name(), table)
		},
		define: func(table string) error { return db.CreateCollection(ctx, table) },
		enable: func(string) {},
		edit: func(table string, edits ...edit) error {
			return inTransaction(db, func(ctx context.Context) (err error) {
				for i := 0; i < len(edits) && err == nil; i++ {
					err = editDocuments(ctx, db.Collection(table), edits[i])
				}
				return err
			})
		},
		rows: func(table string, columns []string) (rows []string) {
			cursor, err := db.Collection(table).Find(ctx, bson.D{})
			must(t, err)
			var documents []map[string]any
			must(t, cursor.All(ctx, &documents))
			for _, document := range documents {
				rows = append(rows, spell(document, columns))
			}
			return rows
		},
	}
}

func inTransaction(db *mongo.Database, f func(context.Context) error) error {
	return db.Client().UseSession(context.Background(), func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, f(ctx) })
		return err
	})
}

func editDocuments(ctx context.Context, c *mongo.Collection, e edit) (err error) {
	between := bson.M{"_id": bson.M{"$gte": e.first, "$lte": e.last}}
	switch e.op {
	case insertRows:
		var documents []bson.D
		for id := e.first; id <= e.last; id++ {
			documents = append(documents, bson.D{{Key: "_id", Value: id}, {Key: "n", Value: e.n}, {Key: "note", Value: fmt.Sprint("note ", id)}})
		}
		_, err = c.InsertMany(ctx, documents)
	case setN:
		_, err = c.UpdateMany(ctx, between, bson.M{"$set": bson.M{"n": e.n}})
	case addToN:
		_, err = c.UpdateMany(ctx, between, bson.M{"$inc": bson.M{"n": e.n}})
	case deleteRows:
		_, err = c.DeleteMany(ctx, between)
	case moveRow:
		var document bson.M
		if err = c.FindOneAndDelete(ctx, between).Decode(&document); errors.Is(err, mongo.ErrNoDocuments) {
			return nil
		} else if err == nil {
			document["_id"] = e.n
			_, err = c.InsertOne(ctx, document)
		}
	}
	return err
}

// mongoFixture speaks to its database in Extended JSON.
type mongoFixture struct {
	*fixture
	db *mongo.Database
}

// onMongo starts control, capture-mongo and any further services.
func onMongo(t *testing.T, servers *harness.Servers, services ...string) mongoFixture {
	db := servers.Mongo()
	d := servers.Deploy(harness.Only(append(services, stack.Control, stack.CaptureMongo)...))
	f := &fixture{database: mongoDatabase(t, db.URL, db.DB), Deployment: d, t: t, capture: d.Service(stack.CaptureMongo), format: "json"}
	return mongoFixture{f, db.DB}
}

func (f mongoFixture) parse(format string, args ...any) (document bson.Raw) {
	f.t.Helper()
	must(f.t, bson.UnmarshalExtJSON(fmt.Appendf(nil, format, args...), false, &document))
	return document
}

func (f mongoFixture) command(format string, args ...any) {
	f.t.Helper()
	must(f.t, f.db.RunCommand(f.t.Context(), f.parse(format, args...)).Err())
}

func (f mongoFixture) administer(format string, args ...any) {
	f.t.Helper()
	mongoFixture{f.fixture, f.db.Client().Database("admin")}.command(format, args...)
}

func (f mongoFixture) add(collection string, documents ...string) {
	f.t.Helper()
	f.command(`{"insert": %q, "documents": [%s]}`, collection, strings.Join(documents, ","))
}

func (f mongoFixture) update(collection, filter, update string) {
	f.t.Helper()
	f.command(`{"update": %q, "updates": [{"q": %s, "u": %s, "multi": %t}]}`, collection, filter, update, filter == "{}")
}

func (f mongoFixture) remove(collection, filter string) {
	f.t.Helper()
	f.command(`{"delete": %q, "deletes": [{"q": %s, "limit": 0}]}`, collection, filter)
}

func (f mongoFixture) rename(from, to string) {
	f.t.Helper()
	f.administer(`{"renameCollection": "%s.%s", "to": "%[1]s.%[3]s", "dropTarget": true}`, f.schema, from, to)
}

// table returns an entry of tables. The settings follow a comma.
func (f mongoFixture) table(name, settings string) string {
	return fmt.Sprintf("{name: %s.%s%s}", f.schema, name, settings)
}

// state returns the topic's last word on each key, as the columns' values.
func (f mongoFixture) state(table string, columns ...string) []string {
	last := map[string]string{}
	for _, e := range f.events(table) {
		if last[e.Key] = spell(e.After, columns); e.After == nil {
			delete(last, e.Key)
		}
	}
	return slices.Sorted(maps.Values(last))
}

func (f mongoFixture) expectState(table string, columns []string, want ...string) {
	f.t.Helper()
	must(f.t, equal(f.state(table, columns...), slices.Sorted(slices.Values(want))...))
}

// expectLetters waits for the pipeline, and checks its dead letters, each as "key code".
func (f mongoFixture) expectLetters(want ...string) {
	f.t.Helper()
	f.Braid("wait", f.Name, "--timeout", harness.Patience.String()) // which fails if there are any
	var listed struct {
		Letters []struct {
			Key     string
			Problem struct{ Code string }
		}
	}
	must(f.t, json.Unmarshal([]byte(f.MustBraid("deadletters", f.Name, "--json")), &listed))
	var got []string
	for _, l := range listed.Letters {
		got = append(got, l.Key+" "+l.Problem.Code)
	}
	must(f.t, equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))...))
}

func TestMongoUpdatesGiveEachVersion(t *testing.T) {
	t.Parallel()
	f := onMongo(t, harness.Shared(t))
	f.add("a", `{"_id": 1, "n": 0, "list": [1, 2, 3]}`, `{"_id": 2, "n": 0}`, `{"_id": 3, "n": 0}`)
	f.start(f.table("a", ""))
	f.capture.Stop()
	for _, update := range []string{
		`{"$inc": {"n": 1}}`, `{"$inc": {"n": 1}}`, `{"$set": {"list.1": "x"}}`, `{"$inc": {"n": 1}}`, `{"$unset": {"list": 1}}`, `{"$set": {"new": {"a": 1}}}`, `{"b": 1}`,
	} {
		f.update("a", `{"_id": 1}`, update)
	}
	// A lookup of the present would find nothing for this update.
	f.update("a", `{"_id": 2}`, `{"$set": {"n": 5}}`)
	f.remove("a", `{"_id": 2}`)
	// Only what a transaction commits can be read, and one that aborts leaves nothing.
	f.change("a", edit{addToN, 3, 3, 1}, edit{addToN, 3, 3, 1}, edit{insertRows, 4, 4, 0}, edit{setN, 4, 4, 1}, edit{deleteRows, 4, 4, 0})
	if f.edit("a", edit{setN, 3, 3, 9}, edit{insertRows, 1, 1, 0}) == nil {
		t.Fatal("the transaction did not abort")
	}
	f.capture.Start()
	f.wait()
	versions := map[string][]string{}
	for _, e := range f.events("a") {
		versions[e.Key] = append(versions[e.Key], e.Op+spell(e.After, []string{"document"}))
	}
	must(t, equal(versions[`{"_id":"1"}`], `r{"_id":1,"n":0,"list":[1,2,3]}`, `u{"_id":1,"n":1,"list":[1,2,3]}`, `u{"_id":1,"n":2,"list":[1,2,3]}`,
		`u{"_id":1,"n":2,"list":[1,"x",3]}`, `u{"_id":1,"n":3,"list":[1,"x",3]}`, `u{"_id":1,"n":3}`, `u{"_id":1,"n":3,"new":{"a":1}}`, `u{"_id":1,"b":1}`))
	must(t, equal(versions[`{"_id":"2"}`], `r{"_id":2,"n":0}`, `u{"_id":2,"n":5}`, "d<nil>", "-<nil>"))
	must(t, equal(versions[`{"_id":"3"}`], `r{"_id":3,"n":0}`, `u{"_id":3,"n":2}`, `u{"_id":3,"n":2}`))
	must(t, equal(versions[`{"_id":"4"}`], `c{"_id":4,"n":0,"note":"note 4"}`, "d<nil>", "-<nil>"))
	var headers string
	for _, m := range f.Servers.ReadTopic(f.topic("a")) {
		headers += fmt.Sprint(m.Headers)
	}
	must(t, contains(headers, "traceparent"))
}

func TestMongoPipeline(t *testing.T) {
	t.Parallel()
	f := onMongo(t, harness.Shared(t))
	f.create("a", 5000) // the pipeline keeps none of these, which fill a whole read
	quotes := func(first int) {
		for i, rest := range []string{`"open", "cents": "150"`, `"open", "cents": "a secret"`, `"shut", "cents": "1"`} {
			f.add("a", fmt.Sprintf(`{"_id": %d, "card": "a secret", "state": %s}`, first+i, rest))
		}
	}
	quotes(6001)
	apply := func(stages string) harness.Result {
		return f.Braid("apply", "-f", f.File(f.file("tables: ["+f.table("a", ", pipeline: "+stages)+"]")))
	}
	must(t, contains(apply(`[{$set: {a: {$nothing: 1}}}]`).Output(), "mongo.pipeline", "$nothing"))
	must(t, contains(apply(`[{$match: {a: {$oid: short}}}]`).Output(), "mongo.pipeline", "not Extended JSON"))
	must(t, equal([]string{apply(`[{$match: {state: open}}, {$project: {cents: {$toInt: $cents}}}]`).Stderr}, ""))
	f.expectLetters("6002 mongo.pipeline_failed")
	quotes(7001)
	f.expectLetters("6002 mongo.pipeline_failed", "7002 mongo.pipeline_failed")
	f.expectState("a", []string{"document"}, `{"_id":6001,"cents":150}`, `{"_id":7001,"cents":150}`)
	for _, m := range f.Servers.ReadTopic(f.Prefix + "." + f.Name + ".deadletters") {
		if strings.Contains(string(m.Value), "a secret") {
			t.Errorf("a letter has what the pipeline leaves out: %s", m.Value)
		}
	}

	f.update("a", `{"_id": 6001}`, `{"$set": {"state": "shut"}}`)
	f.update("a", `{"_id": 6002}`, `{"$set": {"cents": "2"}}`)
	f.update("a", `{"_id": 6003}`, `{"$set": {"state": "open"}}`)
	f.update("a", `{"_id": 7002}`, `{"state": "shut"}`)
	f.expectLetters()
	f.expectState("a", []string{"document"}, `{"_id":6002,"cents":2}`, `{"_id":6003,"cents":1}`, `{"_id":7001,"cents":150}`)
	f.MustBraid("verify", f.Name)

	must(t, contains(apply(`'[{"$match": {"state": "open", "_id": {"$lt": 7000}}}, {"$project": {"state": 1}}]'`).Stdout, "again"))
	f.wait()
	f.expectState("a", []string{"document"}, `{"_id":6002,"state":"open"}`, `{"_id":6003,"state":"open"}`)
}

// A stream of one collection, one of a database and one of the whole server each end at different events.
func TestMongoDropsAndRenames(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"collection", "database", "server"} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			f := onMongo(t, harness.Shared(t))
			tables := f.listed("items")
			if scope != "collection" {
				beside := f
				if scope == "server" {
					beside.db = harness.Mongo(t).DB
				}
				beside.add("beside", "{}")
				tables += ", " + beside.db.Name() + ".beside"
			}
			f.create("items", 10)
			f.start(tables)
			unseen := func(changes func()) {
				f.capture.Stop()
				changes()
				f.capture.Start()
				f.expectEqual("items")
			}
			unseen(func() { // it keeps its UUID, and the stream has none of the changes
				f.rename("items", "away")
				f.change("away", edit{deleteRows, 1, 1, 0}, edit{setN, 2, 2, 1})
				f.rename("away", "items")
			})
			f.expectNotice("dropped, renamed or replaced")
			f.create("next", 8)
			f.rename("next", "items")
			f.change("items", edit{setN, 3, 3, 1})
			f.expectEqual("items")
			unseen(func() {
				f.change("items", edit{insertRows, 50, 50, 0})
				must(t, f.db.Drop(t.Context()))
				f.create("items", 7)
				f.add("beside", "{}")
			})
			f.change("items", edit{setN, 4, 4, 1})
			f.expectEqual("items")
			if scope != "database" {
				return
			}

			// The topic keeps its rows while the collection is gone.
			f.command(`{"drop": "items"}`)
			harness.Eventually(t, func() error { return contains(f.Braid("status", f.Name).Output(), "dropped or renamed") })
			must(t, equal(f.state("items", "_id"), "1", "2", "3", "4", "5", "6", "7"))
			f.create("next", 6)
			f.rename("next", "items")
			harness.Eventually(t, func() error { return equal(f.state("items", "_id"), "1", "2", "3", "4", "5", "6") })
		})
	}
}

func TestMongoEventsOver16MB(t *testing.T) {
	t.Parallel()
	f := onMongo(t, harness.Shared(t))
	f.create("a", 1)
	f.start(f.table("a", ", columns: {n: integer}"))
	f.capture.Stop()
	// An event has the _id four times over, and an update's has the whole path of each field.
	id, path := strings.Repeat("k", 20_000), strings.Repeat("p", 100_000)
	wide := func(n int) (fields bson.D) {
		for i := range 200 {
			fields = append(fields, bson.E{Key: fmt.Sprint("f", i), Value: n}, bson.E{Key: fmt.Sprint("same", i), Value: "stays as it was"})
		}
		return fields
	}
	c, ctx := f.db.Collection("a"), t.Context()
	_, err := c.InsertMany(ctx, []bson.M{{"_id": id, "n": 1, "large": strings.Repeat("x", 16<<20-20_100)}, {"_id": "wide", "n": 1, path: wide(1)}})
	must(t, err)
	_, err = c.UpdateByID(ctx, "wide", []bson.M{{"$set": bson.D{{Key: "n", Value: 2}, {Key: path, Value: bson.M{"$literal": wide(2)}}}}})
	must(t, err)
	f.capture.Start()
	f.wait()
	f.update("a", `{"_id": 1}`, `{"$set": {"n": 3}}`)
	f.wait()
	f.expectState("a", []string{"_id", "n"}, id+"|1", "wide|2", `{"$numberLong":"1"}|3`)
	f.expectHistories("a", map[string]int{"c": 1, "cu": 1, "ru": 1})
}

func TestMongoRefusesViews(t *testing.T) {
	t.Parallel()
	f := onMongo(t, harness.Shared(t))
	f.create("a", 1)
	f.command(`{"create": "seen", "viewOn": "a", "pipeline": []}`)
	f.command(`{"create": "series", "timeseries": {"timeField": "at"}}`)
	result := f.Braid("check", "-f", f.File(f.file(fmt.Sprintf("tables: [%s.a, %[1]s.seen, %[1]s.series]", f.schema))))
	must(t, contains(result.Output(), "seen is of type view", "series is of type timeseries"))
}
