package control_test

import (
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"braid/pkg/api"
	"braid/test/stack"
)

func TestCheckAndMistakesChangeNothing(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	s.expect(0, s.with("check", viewed("SELECT name FROM db.public.people")),
		"copy    table db.public.people", "with columns id, name\n", "create  view v", "create  sink out")

	if _, err := s.mongo.DB.Collection("full").InsertOne(t.Context(), struct{ Theirs int }{1}); err != nil {
		t.Fatal(err)
	}
	wrong := viewed("SELECT nam FROM db.public.people") + "  full:\n    from: db.public.people\n    mongo: {TARGET, collection: full}\non_eror: stop\n"
	for _, command := range []string{"check", "apply"} {
		s.expect(1, s.with(command, wrong), "pipeline.yaml:7:13: ", `did you mean "name"?`, "pipeline.yaml:12:3: sink.full", "adopt", "pipeline.yaml:15:1: ")
	}
	var failure api.Failure
	if result := s.Braid(append(s.with("apply", wrong), "--json")...); protojson.Unmarshal([]byte(result.Stdout), &failure) != nil || len(failure.Problems) != 3 {
		t.Errorf("want three problems as JSON, got %s", result.Output())
	}
	s.expect(1, s.with("apply", strings.Replace(copied, "PG", `"${BRAID_SECRET_UNSET}"`, 1)), "pipeline.yaml:4:3: ", "BRAID_SECRET_UNSET is not set")
	s.expect(1, s.with("apply", strings.Replace(copied, "postgres:", "mssql:", 1)), "no capture-mssql service is running")
	s.expect(1, s.with("apply", source), "nothing to do")
	s.expect(1, s.on("wait"), "there is no pipeline")
	s.expect(2, []string{"wait"}, "usage: braid wait NAME")
	s.leftNoTrace()
}

func TestPasswordIsNeverShownOrStored(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	address, err := url.Parse(s.pg.URL)
	password, _ := address.User.Password()
	if err != nil || password == "" {
		t.Fatalf("the database has no password to plant: %v", err)
	}
	seen := s.expect(1, s.with("apply", strings.Replace(copied, "PG", `"`+strings.Replace(s.pg.URL, password, password+"x", 1)+`"`, 1)))
	seen += s.Apply(s.file(copied))
	s.Wait(s.Name)
	seen += s.MustBraid("status", "--json") + s.Service(stack.Control).Log()
	for _, record := range s.Servers.ReadTopic(s.Prefix + ".catalog") {
		seen += string(record.Value)
	}
	if strings.Contains(seen, password) {
		t.Errorf("the password shows in %s", seen)
	}
}

func TestChangingARunningPipeline(t *testing.T) {
	s := newShop(t, stack.CapturePostgres, stack.Joiner)
	first := viewed("SELECT name FROM db.public.people")
	s.start(first)
	s.holds("out", `{"_id":1,"name":"Ada"}`, `{"_id":2,"name":"Bo"}`)
	s.expect(0, s.with("apply", "# a comment\n"+first), s.Name+": unchanged")
	s.expect(0, s.with("check", first), "nothing would change")
	s.expect(1, s.with("apply", strings.Replace(first, "partitions: 2", "partitions: 3", 1)), "pipeline.yaml:2:13: ", "cannot change to 3")

	s.start(viewed("SELECT name, age FROM db.public.people WHERE age > 10"))
	s.holds("out", `{"_id":1,"name":"Ada","age":36}`)

	rekeyed := viewed("SELECT name, count(*) AS n FROM db.public.people GROUP BY name")
	s.expect(1, s.with("apply", rekeyed), "key changes from (id integer) to (name text)", "--allow-destructive")
	s.start(rekeyed, "--allow-destructive")
	s.holds("out", `{"_id":"Ada","name":"Ada","n":1}`, `{"_id":"Bo","name":"Bo","n":1}`)
	s.expect(0, s.on("explain"), "key: name text", "stage 2 of 2, view.v,")

	// The sink moves to another collection, and the view goes.
	moved := strings.Replace(copied, "collection: out", "collection: second", 1)
	s.expect(1, s.with("apply", moved), "remove view v")
	s.start(moved, "--allow-destructive")
	s.holds("second", ada, bo)
	if left := s.traces(); slices.ContainsFunc(left, func(trace string) bool {
		return strings.Contains(trace, ".view.") || strings.HasSuffix(trace, ".v") || strings.Contains(trace, `"collection":"out"`)
	}) {
		t.Errorf("the view or the old checkpoints are among %v", left)
	}

	// A renamed sink is a new one, which must be told to take over its predecessor's documents.
	renamed := strings.Replace(moved, "  out:", "  renamed:", 1)
	s.expect(1, append(s.with("apply", renamed), "--allow-destructive"), "adopt")
	s.pg.Exec("DELETE FROM people WHERE id = 2")
	s.start(renamed+"    adopt: true\n", "--allow-destructive")
	s.holds("second", ada)
}

func TestSecondWritersAreRefused(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	// Two pipelines race for one collection, each through its own replica of control.
	addresses := []string{s.Addr, s.AddReplica(stack.Control).Addr}
	var racing sync.WaitGroup
	outputs := make([]string, 2)
	for i, suffix := range []string{"a", "b"} {
		apply := s.Command(t.Context(), "apply", "-f", "-", "--addr", addresses[i])
		apply.Stdin = strings.NewReader(s.file(strings.Replace(copied, "NAME", "NAME"+suffix, 1)))
		racing.Go(func() {
			out, _ := apply.CombinedOutput() // one of them must fail
			outputs[i] = string(out)
		})
	}
	racing.Wait()
	var status api.GetStatusResponse
	if s.decode(&status, "status"); len(status.Pipelines) != 1 || !strings.Contains(outputs[0]+outputs[1], "belongs to sink.out of pipeline") {
		t.Fatalf("want one pipeline and one refusal, got %v and %q", status.Pipelines, outputs)
	}
	winner := status.Pipelines[0].Name

	listed := func(prefix string) string {
		return source + "    tables: [public.people]\n    topic_prefix: " + prefix + "\n"
	}
	s.expect(1, s.with("apply", listed(winner+"_db")), "pipeline "+winner+" writes topic "+winner+".db.public.people")
	s.Servers.MakeTopic(s.Name+".theirs.public.people", 2, "compact")
	s.Servers.Produce(s.Name+".theirs.public.people", `1`, `{}`)
	s.expect(1, s.with("apply", listed("NAME.theirs")), "pipeline.yaml:6:14: ", "Braid did not make it")
	s.expect(1, s.with("apply", listed("NAME_theirs")), "collides")

	// An empty topic with the right settings is one that an administrator made for Braid.
	s.Servers.MakeTopic(s.Name+".wrong.public.people", 2, "delete")
	s.expect(1, s.with("apply", listed("NAME.wrong")), "cleanup.policy=compact")
	s.Servers.MakeTopic(s.Name+".ready.public.people", 2, "compact")
	s.expect(0, s.with("apply", listed("NAME.ready")), "exists and is empty")
	s.Wait(s.Name)
}

func TestTopicOfOthersAndDeadLetters(t *testing.T) {
	s := newShop(t, stack.Joiner)
	topic, wide := s.Name+".theirs", s.Name+".wide"
	s.Servers.MakeTopic(wide, 3, "compact")
	s.Servers.MakeTopic(topic, 1, "compact")
	s.Servers.Produce(topic, `{"id":1}`, `{"id":1,"n":5}`, `{"id":2}`, `{not json`, `{"id":3}`, `{"id":3,"n":"many"}`)
	s.Apply(s.file(`name: NAME
sources:
  k:
    kafka: {}
    tables:
      - {name: NAME.theirs, key: [id], columns: {id: int, n: int}}
      - {name: NAME.wide, key: [id], columns: {id: int}}
views:
  v: SELECT id FROM k."NAME.wide"
sinks:
  out: {from: NAME.theirs, mongo: {TARGET, collection: out}}
`))
	s.expect(1, s.on("wait"), "sink.out parked key", "dead letters in pipeline "+s.Name+": 2")
	s.holds("out", `{"_id":1,"id":1,"n":5}`)
	s.reaches("DEGRADED", "parked key", "fix: ")
	s.expect(0, s.on("tail", topic, "--no-follow"), `{"op":"upsert","key":{"id":1},"row":{"id":1,"n":5},"partition":0,"offset":0}`, `{"op":"undecodable"`)

	var listed api.ListDeadLettersResponse
	s.decode(&listed, s.on("deadletters")...)
	i := slices.IndexFunc(listed.Letters, func(l *api.DeadLetter) bool { return l.Offset == 1 })
	if i < 0 || len(listed.Letters) != 2 {
		t.Fatalf("want two letters, one from offset 1, got %v", listed.Letters)
	}
	s.expect(0, s.on("deadletters", listed.Letters[i].Id), `value: "{not json"`)
	s.expect(0, s.on("deadletters", listed.Letters[i].Id, "--discard"), "discarded: 1")
	s.expect(1, s.on("deadletters", "--retry"), "dead letters in pipeline "+s.Name+": 1")
	s.expect(0, s.on("deadletters", "--discard"), "discarded: 1")
	s.Wait(s.Name)
	s.reaches("RUNNING")

	s.MustBraid(s.on("delete")...)
	if left := s.traces(); !slices.Equal(left, []string{topic, wide}) {
		t.Errorf("want only the topics of others left, got %v", left)
	}
}
