package capture_test

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
)

// userURL makes a user with the roles, and returns its URL.
func (f mongoFixture) userURL(roles string) string {
	name := harness.UniqueName()
	f.administer(`{"createUser": %q, "pwd": "for this test", "roles": [%s], "mechanisms": ["SCRAM-SHA-1"]}`, name, roles)
	address, err := url.Parse(f.Servers.MongoURL)
	must(f.t, err)
	address.User = url.UserPassword(name, "for this test")
	return address.String()
}

func (f mongoFixture) readerURL() string {
	return f.userURL(fmt.Sprintf(`{"role": "read", "db": %q}`, f.schema))
}

// rollOplog writes to another collection until the oplog no longer has what it has now, calling between after each write.
func (f mongoFixture) rollOplog(between func()) {
	oldest := func(filter bson.M) bson.Timestamp {
		var entry struct{ TS bson.Timestamp }
		must(f.t, f.db.Client().Database("local").Collection("oplog.rs").FindOne(f.t.Context(), filter).Decode(&entry))
		return entry.TS
	}
	mark := harness.UniqueName()
	f.add("noise", fmt.Sprintf(`{"_id": %q}`, mark))
	marked := oldest(bson.M{"o._id": mark})
	harness.Eventually(f.t, func() error {
		f.add("noise", fmt.Sprintf(`{"text": %q}`, strings.Repeat("x", 400_000)))
		between()
		if !oldest(bson.M{}).After(marked) {
			return errors.New("the oplog has not rolled")
		}
		return nil
	})
}

func TestMongoWithUsersAndAShortOplog(t *testing.T) {
	t.Parallel()
	servers, _, _ := harness.SmallMongo(t)
	on := func(t *testing.T) mongoFixture {
		f := onMongo(t, harness.On(t, servers.Addresses))
		f.url = f.readerURL()
		return f
	}
	t.Run("lost history", func(t *testing.T) {
		f := on(t)
		f.lose = func(string) { f.rollOplog(func() {}) }
		lostPosition(f.fixture)
	})
	t.Run("an idle position moves, and a past that is gone is made up for", func(t *testing.T) {
		f := on(t)
		f.create("items", 3)
		f.start(f.listed("items"))
		f.change("items", edit{setN, 1, 1, 1})
		f.rollOplog(f.wait)
		f.capture.Stop()
		f.change("items", edit{setN, 2, 3, 1})
		f.change("items", edit{setN, 2, 2, 2}, edit{deleteRows, 3, 3, 0})
		f.change("items", edit{insertRows, 4, 4, 0})
		f.capture.Start()
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"ru": 1, "ruu": 1, "rd-": 1, "c": 1})
	})
	t.Run("prerequisites", func(t *testing.T) {
		f := on(t)
		other := f
		other.db = f.db.Client().Database(harness.UniqueName())
		f.create("items", 1)
		other.add("more", "{}")
		check := func(url, tables string, texts ...string) {
			t.Helper()
			f.url = url
			result := f.Braid("check", "-f", f.File(f.file("tables: ["+tables+"]")))
			must(t, contains(fmt.Sprint("exit ", result.Code, result.Output()), texts...))
		}
		reader, both := f.url, f.listed("items")+", "+other.db.Name()+".more"
		check(strings.Replace(reader, "test@", "guess@", 1), f.listed("items"), "mongo.login")
		check("mongodb://"+harness.Host(t, reader), f.listed("items"), "mongo.permission", "put a user in the URL")
		check(reader, both, "there is no table", "the role read")
		check(f.userURL(fmt.Sprintf(`{"role": "read", "db": %q}, {"role": "read", "db": %q}`, f.schema, other.db.Name())), both,
			"mongo.permission", "readAnyDatabase", "one source for each database")
		check(f.userURL(`"readAnyDatabase"`), both, "exit 0")
		f.command(`{"createRole": "finder", "roles": [], "privileges": [{"resource": {"db": %q, "collection": ""}, "actions": ["find", "listCollections"]}]}`, f.schema)
		check(f.userURL(fmt.Sprintf(`{"role": "finder", "db": %q}`, f.schema)), f.listed("items"), "watch database", `role: "read"`)
	})
	t.Run("another server", func(t *testing.T) {
		f := onMongo(t, harness.Shared(t))
		client := harness.On(t, servers.Addresses).Mongo().DB.Client()
		anotherDatabase(f.fixture, mongoDatabase(t, servers.MongoURL, client.Database(f.schema)))
	})
}

// A restored server has its old identity, and its clock is soon past the position.
func TestMongoRestoreStopsThePipeline(t *testing.T) {
	t.Parallel()
	servers, server, dir := harness.SmallMongo(t)
	reader, administrator := onMongo(t, servers), onMongo(t, servers)
	reader.url = reader.readerURL()
	for _, f := range []mongoFixture{reader, administrator} {
		f.create("items", 10)
	}
	reader.start(reader.listed("items"))
	backup := filepath.Join(t.TempDir(), "backup")
	reader.administer(`{"fsync": 1}`)
	server.Freeze()
	must(t, os.CopyFS(backup, os.DirFS(dir)))
	server.Thaw()
	for _, f := range []mongoFixture{reader, administrator} {
		f.change("items", edit{setN, 1, 5, 1})
	}
	reader.wait()
	// This one has seen no event, and only the oplog itself can tell it.
	administrator.start(administrator.listed("items"))
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) // a cluster time counts seconds

	server.Kill()
	must(t, errors.Join(os.RemoveAll(dir), os.Rename(backup, dir)))
	server.Start()
	for _, f := range []mongoFixture{reader, administrator} {
		f.awaitProblem("source.rewound", "--accept")
		f.MustBraid("resume", f.Name, "--accept")
		f.expectEqual("items")
	}
}
