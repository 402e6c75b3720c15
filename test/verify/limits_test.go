package verify

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

func TestParkedKeysShowTheirCause(t *testing.T) {
	t.Parallel()
	s := newShop(t, 100, map[string]string{"v": "SELECT id, 100 / quantity AS share FROM db.public.orders"})
	byHand(t, s.Target, `{"collMod": "v", "validator": {"share": {"$gt": 0}}}`, `{"delete": "v", "deletes": [{"q": {"_id": 9}, "limit": 1}]}`)
	s.DB.Exec("UPDATE orders SET quantity = 0 WHERE id = 42; UPDATE orders SET quantity = -1 WHERE id = 43; INSERT INTO orders VALUES (200, 1, 1, 0)")
	before := s.Target.Count("v")

	report := verify(t, s.Deployment, "different", "--repair")
	assert.Equal(t, []string{"sink v: parked 42 sql.division_by_zero", "sink v: parked 43 mongo.validator"}, differences(report.Comparisons))
	require.Len(t, report.ParkedKeys, 1, "a row that was never written differs in no document")
	assert.Equal(t, "200 of "+s.Name+".v", report.ParkedKeys[0].Key)
	assert.Equal(t, before+1, s.Target.Count("v"), "the repair brings back 9, and leaves the parked keys' documents")

	s.MustBraid("deadletters", s.Name, "--discard")
	assert.Len(t, verify(t, s.Deployment, "different").ParkedKeys, 1, "discarding a letter does not make the copy right")
}

func TestKafkaTablesAndStreams(t *testing.T) {
	t.Parallel()
	target := harness.Mongo(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.Joiner, stack.MongoSink))
	users, clicks := d.Name+"_users", d.Name+"_clicks"
	d.Servers.MakeTopic(users, 3, "compact")
	d.Servers.MakeTopic(clicks, 1, "delete")
	d.Servers.Produce(users, `{"id":1}`, `{"id":1,"name":"Ada"}`, `{"id":2}`, `{"id":2,"name":"Bo"}`, `{"id":3}`, `{"id":3}`, `{"id":2}`, "")
	d.Servers.Produce(clicks, "", `{"who":1}`)
	sink := func(name, from string) string {
		return fmt.Sprintf("  %s: {from: %s, mongo: {url: %q, database: %s, collection: %[1]s}}\n", name, from, target.URL, target.Name)
	}
	streams := fmt.Sprintf(`
name: %s
sources:
  k:
    kafka: {}
    tables:
      - {name: %s, key: [id], columns: {id: int, name: text}}
      - {name: %s, append_only: true, columns: {who: int}}
sinks:
`, d.Name, users, clicks) + sink("clicks", "k."+clicks)
	d.Apply(streams)
	verify(t, d, "equal")

	d.Apply(streams + sink("users", "k."+users) + sink("counts", "counts") + fmt.Sprintf(`
views:
  counts: SELECT who, count(*) AS n FROM k.%s GROUP BY who
  unread: SELECT id, upper(name) AS name FROM k.%s
`, clicks, users))
	d.Wait(d.Name)
	right := target.JSON("users")
	byHand(t, target, `{"delete": "users", "deletes": [{"q": {"_id": 1}, "limit": 1}]}`)
	forge(t, d, recordsOf(d, d.Name+".unread")[3], nil, 0)
	report := verify(t, d, "partly_verified", "--repair")
	assert.Equal(t, []string{"sink users: missing 1", "topic " + d.Name + ".unread: missing 3"}, differences(report.BeforeRepair))
	assert.Equal(t, right, target.JSON("users"))
	require.Len(t, report.Unverified, 1)
	assert.Equal(t, "sink counts", report.Unverified[0].Copy)
	require.Len(t, report.Notes, 2)
	assert.Contains(t, report.Notes[0], "is its topic")

	assert.Contains(t, d.Braid("verify", "nothing").Stderr, "pipeline.unknown")
	d.MustBraid("pause", d.Name)
	assert.Contains(t, d.Braid("verify", d.Name).Stderr, "pipeline.paused")
}
