package sink

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/pkg/api"
	"braid/pkg/row"
	"braid/pkg/secret"
	"braid/pkg/sink"
	"braid/pkg/spec"
	mongosink "braid/services/mongo-sink/mongo"
	"braid/test/harness"
	"braid/test/stack"
)

const collection = `"Люди" 2.0`

// mongoStore is a collection as a store.
type mongoStore struct {
	*harness.MongoDB
	t testing.TB
}

func (s mongoStore) Sink() spec.Sink {
	return spec.Sink{Kind: spec.Mongo, Connection: secret.Connection{URL: s.URL}, Database: s.Name, Collection: collection}
}

func (s mongoStore) People() map[int]string {
	names := map[int]string{}
	for _, doc := range s.Docs(collection) {
		names[int(doc.Lookup("_id").AsInt64())] = doc.Lookup("name").StringValue()
	}
	return names
}

func (s mongoStore) Names() (names []string) {
	for _, doc := range s.Docs(collection) {
		names = append(names, doc.Lookup("name").StringValue())
	}
	return slices.Sorted(slices.Values(names))
}

func (s mongoStore) Plant(from, to int) {
	var docs []bson.M
	for id := from; id < to; id++ {
		docs = append(docs, bson.M{"_id": int64(id), "name": "planted"})
	}
	_, err := s.DB.Collection(collection).InsertMany(s.t.Context(), docs)
	must(s.t, err)
}

func (s mongoStore) Drop() { must(s.t, s.DB.Collection(collection).Drop(s.t.Context())) }

func (s mongoStore) Refuse(name string) {
	_ = s.DB.CreateCollection(s.t.Context(), collection) // it may exist with a validator
	schema := bson.M{"properties": bson.M{"name": bson.M{"not": bson.M{"enum": bson.A{name}}}}}
	must(s.t, s.DB.RunCommand(s.t.Context(), bson.D{{Key: "collMod", Value: collection}, {Key: "validator", Value: bson.M{"$jsonSchema": schema}}}).Err())
}

func (s mongoStore) RequireUniqueNames() {
	_, err := s.DB.Collection(collection).Indexes().CreateOne(s.t.Context(), mongo.IndexModel{Keys: bson.M{"name": 1}, Options: options.Index().SetUnique(true)})
	must(s.t, err)
}

func (s mongoStore) Leftovers() int {
	sweeps, err := s.DB.ListCollectionNames(s.t.Context(), bson.M{"name": bson.M{"$regex": "^_braid_sweep"}})
	must(s.t, err)
	return len(sweeps) + s.Count("_braid_checkpoints")
}

// fail has a private server meet so many of Braid's commands with a fault. met waits for the first.
func (s mongoStore) fail(times int, fault bson.M) (met func()) {
	fault["appName"] = "braid"
	admin := s.DB.Client().Database("admin")
	var before struct{ Count int64 }
	must(s.t, admin.RunCommand(s.t.Context(), bson.D{
		{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: bson.M{"times": times}}, {Key: "data", Value: fault},
	}).Decode(&before))
	return func() {
		must(s.t, admin.RunCommand(s.t.Context(), bson.D{
			{Key: "waitForFailPoint", Value: "failCommand"}, {Key: "timesEntered", Value: before.Count + 1}, {Key: "maxTimeMS", Value: harness.Patience.Milliseconds()},
		}).Err())
	}
}

// freeze plays the writer of the first partition, in a transaction that has moved the checkpoints of them all.
func (s mongoStore) freeze(partitions ...int) *mongo.Session {
	ctx, checkpoints := s.t.Context(), s.DB.Collection("_braid_checkpoints")
	session, err := s.DB.Client().StartSession()
	must(s.t, err)
	s.t.Cleanup(func() { session.EndSession(ctx) })
	_, err = checkpoints.UpdateOne(ctx, bson.M{"_id.partition": partitions[0]}, bson.M{"$set": bson.M{"session": session.ID()}})
	must(s.t, err)
	must(s.t, session.StartTransaction())
	_, err = checkpoints.UpdateMany(mongo.NewSessionContext(ctx, session), bson.M{"_id.partition": bson.M{"$in": partitions}}, bson.M{"$set": bson.M{"offset": 99}})
	must(s.t, err)
	return session
}

func mongoTrial(t testing.TB, servers *harness.Servers, schema row.Schema, settings ...string) (trial, mongoStore) {
	s := mongoStore{servers.Mongo(), t}
	return trial{newRig(t, servers, s.Sink(), schema, settings...), s}, s
}

// mongoTarget drives a target without the service.
type mongoTarget struct {
	sink.Target
	t      *testing.T
	ledger sink.Ledger
}

// replica opens the collection as another process would.
func (s mongoStore) replica() sink.Target {
	target, err := mongosink.Driver.Open(s.URL, s.Sink(), sink.Input{})
	must(s.t, err)
	s.t.Cleanup(target.Close)
	return target
}

// open returns a target with its first ledger stored.
func (s mongoStore) open(t *testing.T, partitions int, sweeping bool) mongoTarget {
	target := s.replica()
	must(t, target.Prepare(t.Context()))
	ledger := sink.Ledger{Version: 1, Revision: "a", Round: "r", Sweeping: sweeping, Basis: sink.Basis{Partitions: partitions}}
	must(t, target.Store(t.Context(), nil, ledger))
	return mongoTarget{target, t, ledger}
}

// rival returns another replica's target, under the same ledger.
func (m mongoTarget) rival(s mongoStore) mongoTarget { return mongoTarget{s.replica(), m.t, m.ledger} }

func (m mongoTarget) claim(c sink.Checkpoint) (sink.Writer, sink.Checkpoint) {
	w, c, err := m.Claim(m.t.Context(), m.ledger, c)
	must(m.t, err)
	m.t.Cleanup(w.Close)
	return w, c
}

func (m mongoTarget) put(id int, name string) []*sink.Change {
	codec := m.NewCodec(people.Key)
	c := &sink.Change{ID: codec.ID(nil, idKey(id))}
	c.Row, _ = codec.Compile(people.Columns)(nil, c.ID, row.Row{text(name)})
	return []*sink.Change{c}
}

func TestMongoAcceptance(t *testing.T) {
	t.Parallel()
	runAcceptance(t, fixture{OnlyStreams: true, New: func(t *testing.T, _ bool) store { return mongoStore{harness.Mongo(t), t} }})
}

// The races that whole processes only sometimes lose, played step by step.
func TestMongoFencing(t *testing.T) {
	t.Parallel()
	s, ctx := mongoStore{harness.Mongo(t), t}, t.Context()
	target := s.open(t, 2, true)
	ledger, claim, put := target.ledger, target.claim, target.put
	s.Plant(0, 3)
	fenced := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, sink.ErrFenced) {
			t.Fatalf("%s: got %v, want it fenced", what, err)
		}
	}
	fenced("a second first ledger", target.Store(ctx, nil, ledger))

	zombie, old := claim(sink.Checkpoint{})
	heir, current := claim(old)
	_, _, err := target.Claim(ctx, ledger, old)
	fenced("a claim of an epoch that has passed", err)
	_, err = zombie.Apply(ctx, put(7, "stale"), old)
	fenced("a zombie's batch", err)
	var candidates [][]byte
	must(t, target.Unmarked(ctx, ledger.Round, func(ids [][]byte) error {
		candidates = append(candidates, ids...)
		return nil
	}))
	_, err = zombie.Sweep(ctx, candidates, old)
	fenced("a zombie's sweep", err)

	// Another partition stores a candidate, unchanged, after the sweeper has found it.
	other, its := claim(sink.Checkpoint{Partition: 1})
	_, err = other.Apply(ctx, put(1, "planted"), its)
	must(t, err)
	deleted, err := heir.Sweep(ctx, candidates, current)
	if got := s.People(); err != nil || deleted != 2 || len(got) != 1 || got[1] != "planted" {
		t.Fatalf("the sweep deleted %d and left %v: %v", deleted, got, err)
	}

	// A writer that froze inside its transaction holds nobody up.
	session := s.freeze(0)
	if _, c := claim(current); c.Offset != 0 || session.CommitTransaction(ctx) == nil {
		t.Fatalf("the frozen transaction survived a claim, which found offset %d", c.Offset)
	}

	next := ledger
	next.Revision, next.Sweeping = "b", false
	must(t, target.Store(ctx, &ledger, next))
	_, err = other.Apply(ctx, put(7, "stale"), its)
	fenced("a batch under an old ledger", err)
}

// The writer guesses from its last batch whether documents are new.
func TestMongoWrongGuessesLoseNothing(t *testing.T) {
	t.Parallel()
	s, ctx := mongoStore{harness.Mongo(t), t}, t.Context()
	target, want := s.open(t, 1, false), map[int]string{}
	writer, checkpoint := target.claim(sink.Checkpoint{})
	for batch, first := range []int{0, 0, 0, 1, 1, 100, 200, 199} {
		var changes []*sink.Change
		for id := first; id < first+40; id++ {
			want[id] = fmt.Sprint("batch ", batch)
			changes = append(changes, target.put(id, want[id])...)
		}
		if rejects, err := writer.Apply(ctx, changes, checkpoint); err != nil || len(rejects) > 0 || !maps.Equal(s.People(), want) {
			t.Fatalf("batch %d left %v, with %d rejects: %v", batch, s.People(), len(rejects), err)
		}
	}
}

// A new session knows no highest key, so it takes old documents for new ones, and then new ones among them for old.
func TestMongoGuessesAboutHigherKeysLoseNothing(t *testing.T) {
	t.Parallel()
	c, _ := mongoTrial(t, harness.Shared(t), people)
	ids := c.start().idsIn(0, 3000)
	for round, batch := range [][]int{ids[500:1000], ids[900:1600], ids[400:2400], ids} {
		if round%2 == 0 {
			c.pause()
			c.resume()
		}
		for _, id := range batch {
			c.put(id, fmt.Sprint("round ", round))
		}
		c.converged(0)
	}
}

func TestMongoOutage(t *testing.T) {
	t.Parallel()
	servers := harness.Private(t, stack.Mongo)
	c, s := mongoTrial(t, servers, people)
	c.start().putRange(0, 100, "before")
	c.converged(0)

	for i, fault := range []bson.M{
		{"failCommands": bson.A{"commitTransaction"}, "closeConnection": true},
		{"failCommands": bson.A{"commitTransaction"}, "writeConcernError": bson.M{"code": 64, "errmsg": "waiting for replication timed out"}},
		{"failCommands": bson.A{"update"}, "errorCode": 112},
		{"failCommands": bson.A{"insert", "update"}, "errorCode": 10107},
	} {
		s.fail(5, fault)
		c.putRange(50*i, 50*i+200, fmt.Sprint("fault", i))
		c.converged(0)
	}

	server, replica := servers.Server(stack.Mongo), c.replicas[0]
	server.Freeze()
	noise := make([]byte, 37_500)
	for id := range 4000 {
		_, _ = rand.Read(noise) // it never fails
		c.put(id%100, base64.StdEncoding.EncodeToString(noise))
		if id%500 == 0 {
			c.commit()
		}
	}
	c.commit()
	c.awaitStatus(replica, func(s *api.UnitStatus) bool { return s.LagRecords > 0 })
	server.Kill()
	c.awaitStatus(replica, func(s *api.UnitStatus) bool { return s.State == api.UnitState_UNIT_STATE_RETRYING })
	server.Start()
	c.converged(0)
	if peak := replica.PeakRSS(); peak > 150<<20 {
		t.Fatalf("the sink took %d MB for a backlog of 200 MB", peak>>20)
	}
	t.Logf("peak RSS %d MB", replica.PeakRSS()>>20)
}

func TestMongoCheck(t *testing.T) {
	t.Parallel()
	c, s := mongoTrial(t, harness.Shared(t), people)
	if response := c.check(); len(response.Problems) > 0 || len(response.Changes) != 1 || !strings.HasPrefix(response.Changes[0], "create") {
		t.Fatalf("check says %v", response)
	}
	if names, err := s.DB.ListCollectionNames(c.ctx, bson.M{}); err != nil || len(names) > 0 {
		t.Fatalf("check made %v: %v", names, err)
	}
	claim := c.check().Claims[0]
	c.sink.Connection.URL = strings.Split(s.URL, "?")[0] + "?appName=other"
	if other := c.check().Claims[0]; other != claim {
		t.Fatalf("one collection has the claims %q and %q", claim, other)
	}

	for name, option := range map[string]*options.CreateCollectionOptionsBuilder{
		"capped":     options.CreateCollection().SetCapped(true).SetSizeInBytes(4096),
		"timeseries": options.CreateCollection().SetTimeSeriesOptions(options.TimeSeries().SetTimeField("at")),
		"collation":  options.CreateCollection().SetCollation(&options.Collation{Locale: "en", Strength: 2}),
	} {
		must(t, s.DB.CreateCollection(c.ctx, name, option))
		c.sink.Collection = name
		c.expectProblems("mongo.collection")
	}
	must(t, s.DB.CreateView(c.ctx, "view", "capped", bson.A{}))
	c.sink.Collection = "view"
	c.expectProblems("mongo.collection")
	for _, c.sink.Collection = range []string{"", "a$b", "system.x", "_braid_checkpoints"} {
		c.expectProblems("mongo.name")
	}
	c.sink.Collection = collection
	c.topic.Schema.Columns = []row.Column{column("_id", row.Text), column("$a", row.Text), column("_braid", row.Text), column("a.b$", row.Text)}
	c.expectProblems("mongo.field_name", "mongo.field_name", "mongo.field_name")
	c.topic.Schema = people

	const password = "sesame-4-braid"
	connect := func(format string, port int) {
		var err error
		c.sink.Connection, err = secret.Key(c.deploy.Key).Seal(fmt.Sprintf(format, password, port))
		must(t, err)
	}
	expect := func(mention string, codes ...string) {
		t.Helper()
		if said := fmt.Sprint(c.expectProblems(codes...)); strings.Contains(said, "sesame") || !strings.Contains(said, mention) {
			t.Fatalf("check should mention %q and no password: %s", mention, said)
		}
	}
	port := harness.FreePort(t)
	connect("mongodb://u:%s@127.0.0.1:%d/?serverSelectionTimeoutMS=200", port)
	expect("connect", "sink.unchecked")
	connect("mongodb://u:%s%%zz@127.0.0.1:%d/", port)
	expect("percent-encoded", "mongo.url")

	standalone := exec.Command(harness.Tool(t, "mongod"), "--dbpath", t.TempDir(), "--bind_ip", "127.0.0.1", "--port", fmt.Sprint(port), "--nounixsocket", "--auth")
	must(t, standalone.Start())
	defer func() {
		_ = standalone.Process.Kill()
		_ = standalone.Wait()
	}()
	client, err := mongo.Connect(options.Client().SetHosts([]string{stack.Loopback(port)}).SetServerSelectionTimeout(harness.Patience))
	must(t, err)
	defer func() { _ = client.Disconnect(c.ctx) }()
	roles := bson.A{"userAdminAnyDatabase", "readAnyDatabase"}
	must(t, client.Database("admin").RunCommand(c.ctx, bson.D{{Key: "createUser", Value: "u"}, {Key: "pwd", Value: password}, {Key: "roles", Value: roles}}).Err())
	connect("mongodb://u:%s-not@127.0.0.1:%d/", port)
	expect("authSource", "mongo.login")
	connect("mongodb://u:%s@127.0.0.1:%d/", port)
	expect("insert, update, remove", "mongo.standalone", "mongo.permission")
	admin, err := mongo.Connect(options.Client().SetHosts([]string{stack.Loopback(port)}).SetAuth(options.Credential{Username: "u", Password: password}))
	must(t, err)
	defer func() { _ = admin.Disconnect(c.ctx) }()
	roles = bson.A{bson.M{"role": "readWrite", "db": s.Name}}
	must(t, admin.Database("admin").RunCommand(c.ctx, bson.D{{Key: "grantRolesToUser", Value: "u"}, {Key: "roles", Value: roles}}).Err())
	expect("--replSet", "mongo.standalone")
	c.sink.Connection = secret.Connection{URL: "mongodb://" + stack.Loopback(port)}
	expect("grantRolesToUser", "mongo.standalone", "mongo.permission")
}

func TestMongoIdleCheckpointStaysFresh(t *testing.T) {
	t.Parallel()
	c, s := mongoTrial(t, harness.Shared(t), people)
	c.makeTopic()
	c.keepTombstonesFor(4 * time.Second)
	c.start().putRange(0, 20, "row")
	c.converged(0)
	idleSince := time.Now()
	harness.Eventually(t, func() error {
		n, err := s.DB.Collection("_braid_checkpoints").CountDocuments(c.ctx, bson.M{"current": bson.M{"$gt": idleSince}})
		if err == nil && n < 4 {
			return fmt.Errorf("%d checkpoints are fresh", n)
		}
		return err
	})
}

func TestMongoTrace(t *testing.T) {
	t.Parallel()
	c, s := mongoTrial(t, harness.Shared(t), people)
	trace := fmt.Sprintf("%032x", time.Now().UnixNano())
	record := c.start().record(idKey(4711), row.Row{text("traced")})
	record.Trace = "00-" + trace + "-00000000000000aa-01"
	c.write(record)
	c.flush(0)
	harness.Eventually(t, func() error {
		response, err := http.Get(c.deploy.Servers.JaegerURL + "/api/traces/" + trace)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		for _, want := range []string{"braid.collection", s.Name, `"4711"`, stack.MongoSink} {
			if !strings.Contains(string(body), want) {
				return fmt.Errorf("no %s in %s", want, body)
			}
		}
		return err
	})
}
