package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

func TestStreamIsCarriedOnceAcrossCrashes(t *testing.T) {
	t.Parallel()
	target := harness.Mongo(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.Joiner, stack.MongoSink))
	clicks, people := d.Name+"-clicks", d.Name+"-people"
	d.Servers.MakeTopic(clicks, 3, "delete")
	d.Servers.MakeTopic(people, 2, "compact")
	d.Servers.Produce(people, `{"id":0}`, `{"id":0,"name":"Ada"}`, `{"id":1}`, `{"id":1,"name":"Emmy"}`)
	sent := 0
	click := func(n int) {
		var records []string
		for end := sent + n; sent < end; sent++ {
			records = append(records, fmt.Sprint(sent), fmt.Sprintf(`{"n":%d,"person":%d,"page":"p%d"}`, sent, sent%2, sent%5))
		}
		d.Servers.Produce(clicks, records...)
	}
	click(1000)
	d.Apply(fmt.Sprintf(`
name: %[1]s
sources:
  bus:
    kafka: {}
    tables:
      - {name: %[2]s, columns: {n: bigint, person: int, page: text}}
      - {name: %[3]s, key: [id], columns: {id: int, name: text}}
views:
  named:
    sql: SELECT c.n, p.name FROM bus."%[2]s" c JOIN bus."%[3]s" p ON p.id = c.person WHERE c.page <> 'p0' WINDOW key AS (PARTITION BY p.name)
    key_format: plain
    value_format: json
  totals: SELECT person, count(*) AS clicks, count(DISTINCT page) AS pages, max(n) AS last FROM bus."%[2]s" GROUP BY person
  people: SELECT p.id, p.name, t.clicks FROM bus."%[3]s" p LEFT JOIN totals t ON t.person = p.id
sinks:
  named: {from: named, mongo: {url: %[4]q, database: %[5]s, collection: named}}
  totals: {from: totals, mongo: {url: %[4]q, database: %[5]s, collection: totals}}
  people: {from: people, mongo: {url: %[4]q, database: %[5]s, collection: people}}
`, d.Name, clicks, people, target.URL, target.Name))
	d.Wait(d.Name)

	// A later change to the table repairs nothing in the stream, and applies to what comes after it.
	d.Servers.Produce(people, `{"id":0}`, `{"id":0,"name":"Countess"}`)
	joiner := d.Service(stack.Joiner)
	for _, wipe := range []bool{false, true, false} {
		click(3000)
		if joiner.Kill(); wipe {
			joiner.WipeData()
		}
		joiner.Start()
	}
	d.AddReplica(stack.Joiner)
	click(10)
	d.Wait(d.Name)

	keys := map[string]int{}
	for _, m := range d.Servers.ReadTopic(d.Name + ".named") {
		keys[string(m.Key)]++
	}
	assert.Equal(t, map[string]int{"Ada": 400, "Countess": 3604, "Emmy": 4004}, keys)
	assert.Equal(t, 8008, target.Count("named"))
	assert.Equal(t, []string{
		`{"_id":0,"person":0,"clicks":5005,"pages":5,"last":10008}`,
		`{"_id":1,"person":1,"clicks":5005,"pages":5,"last":10009}`,
	}, target.JSON("totals"))
	assert.Equal(t, []string{`{"_id":0,"id":0,"name":"Countess","clicks":5005}`, `{"_id":1,"id":1,"name":"Emmy","clicks":5005}`}, target.JSON("people"))

	// Records that cannot be read are parked, and the rest flow on.
	d.Servers.Produce(clicks, "a", "not JSON", "b", `{"n":-1,"person":1,"page":"p1"}`)
	d.Servers.Produce(people, `{"id":1}`, `{"id":1,"name":`, "no key", "{}")
	require.NotZero(t, d.Braid("wait", d.Name).Code)
	assert.NoError(t, target.DB.Collection("named").FindOne(t.Context(), bson.M{"n": -1}).Err())
	assert.Contains(t, d.MustBraid("deadletters", d.Name), people)
	d.Servers.Produce(people, `{"id":1}`, "", "no key", "")
	require.NotZero(t, d.Braid("wait", d.Name).Code)
	letters := d.MustBraid("deadletters", d.Name)
	assert.NotContains(t, letters, people)
	assert.Contains(t, letters, clicks)
	assert.Equal(t, 1, target.Count("people"))

	// A table's topic that is made again is not taken for an empty table.
	d.Servers.DeleteTopic(people)
	harness.Eventually(t, func() error {
		if len(d.Servers.Topics(people)) > 0 {
			return errors.New("the topic is still there")
		}
		return nil
	})
	d.Servers.MakeTopic(people, 2, "compact")
	require.Contains(t, d.Braid("wait", d.Name).Output(), "view.topic_replaced")
	assert.Equal(t, 1, target.Count("people"))
	d.Servers.Produce(people, `{"id":7}`, `{"id":7,"name":"Grace"}`)
	d.MustBraid("resume", "--accept", d.Name)
	assert.NotContains(t, d.Braid("wait", d.Name).Output(), "view.topic_replaced")
	assert.Equal(t, []string{`{"_id":7,"id":7,"name":"Grace","clicks":null}`}, target.JSON("people"))
}

func TestStreamStopsWhereItsPositionIsGone(t *testing.T) {
	t.Parallel()
	d := harness.Deploy(t, harness.Only(stack.Control, stack.Joiner))
	clicks := d.Name + "-clicks"
	d.Servers.MakeTopic(clicks, 1, "delete")
	d.Apply(fmt.Sprintf(`
name: %[1]s
sources:
  bus: {kafka: {}, tables: [{name: %[2]s, columns: {n: bigint}}]}
views:
  copied: SELECT n FROM bus."%[2]s"
`, d.Name, clicks))
	d.Wait(d.Name)
	stopsUntilAccepted := func(cause string, records int) {
		t.Helper()
		d.MustBraid("resume", d.Name)
		require.Contains(t, d.Braid("wait", d.Name).Output(), cause)
		d.MustBraid("resume", "--accept", d.Name)
		d.Wait(d.Name)
		require.Len(t, d.Servers.ReadTopic(d.Name+".copied"), records)
	}

	d.MustBraid("pause", d.Name)
	d.Servers.Produce(clicks, "", `{"n":1}`, "", `{"n":2}`)
	d.Servers.ExpireRecords(clicks, 1)
	d.Servers.Produce(clicks, "", `{"n":3}`)
	stopsUntilAccepted("up to 2 records", 1)

	d.MustBraid("pause", d.Name)
	d.Servers.ExpireGroup(d.Prefix + "." + d.Name + ".view.copied")
	stopsUntilAccepted("view.position_lost", 2)
}

func TestAppendOnlyTableJoinsAndAggregates(t *testing.T) {
	t.Parallel()
	s := shop.New(t, harness.Shared(t), 1000, postgresOnly)
	s.DB.Exec("CREATE TABLE visits (customerid int, seconds numeric)")
	const visit = "INSERT INTO visits SELECT 1 + i % 7, i % 3 * 1.5 FROM generate_series(1, 500) i"
	s.DB.Exec(visit)
	s.Views = map[string]string{
		"visitors": "SELECT c.name, v.seconds FROM db.public.visits v JOIN db.public.customers c ON c.id = v.customerid WHERE v.seconds > 0",
		"stays":    "SELECT customerid, count(*) AS n, avg(seconds) AS mean, min(seconds) AS least FROM db.public.visits GROUP BY customerid",
	}
	s.Apply(strings.Replace(s.Pipeline(s.Views), "db: {", "db: {tables: [{name: public.visits, append_only: true}], ", 1))
	s.DB.Exec(visit)
	s.Settle()
	s.RequireRight()
	s.DB.Exec(visit)
	crash(s, stack.CapturePostgres)
	crash(s, stack.Joiner)
	s.Settle()
	s.RequireRight()
}
