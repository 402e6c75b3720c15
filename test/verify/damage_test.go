package verify

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

func TestDocumentsChangedByHand(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1000, map[string]string{
		"flat": shop.Orders, "nested": shop.Nested, "grouped": shop.Grouped,
		"top":   "SELECT count(*) AS brands, max(revenue) AS best FROM grouped WHERE orders > 1",
		"pairs": "SELECT p.id, o.id AS orderid FROM db.public.products p LEFT JOIN db.public.orders o ON o.itemid = p.id",
	})
	rows := map[string]int64{}
	for _, c := range verify(t, s.Deployment, "equal").Comparisons {
		rows[c.Copy] = c.Rows
	}
	assert.Equal(t, map[string]int64{"sink flat": 1000, "sink nested": 100, "sink grouped": 10, "sink top": 1, "sink pairs": 1000}, rows)

	byHand(t, s.Target,
		`{"update": "flat", "updates": [
			{"q": {"_id": 1}, "u": {"$set": {"name": "planted value", "added": 1}, "$unset": {"brand": 1}}},
			{"q": {"_id": 2}, "u": [{"$set": {"quantity": {"$toLong": "$quantity"}}}]}]}`,
		`{"delete": "flat", "deletes": [{"q": {"_id": {"$in": [3, 4]}}, "limit": 0}]}`,
		`{"insert": "flat", "documents": [{"_id": 4.0}, {"_id": 5000}, {"_id": "stranger"}]}`,
		`{"update": "nested", "updates": [{"q": {"_id": 7}, "u": {"$pop": {"orders": 1}}}]}`,
		`{"update": "grouped", "updates": [{"q": {"_id": "brand 3"}, "u": {"$inc": {"revenue": 1}}}]}`)
	want := []string{
		"sink flat: differing 1 added brand name", "sink flat: differing 2 quantity", "sink flat: missing 3", "sink flat: missing 4",
		"sink flat: extra 4.0", "sink flat: extra 5000", `sink flat: extra "stranger"`,
		"sink nested: differing 7 orders", `sink grouped: differing "brand 3" revenue`,
	}
	plain := s.Braid("verify", s.Name, "--limit", "5")
	assert.Equal(t, 1, plain.Code)
	for _, line := range []string{"sink flat: 1000 rows; 2 missing, 3 extra, 2 differing", "and 2 more", "differing 7: orders", "sink top: 1 rows, all equal", "--repair"} {
		assert.Contains(t, plain.Stdout, line)
	}
	assert.NotContains(t, plain.Output(), "planted value")

	before := written(t, s.Deployment)
	assert.ElementsMatch(t, want, differences(verify(t, s.Deployment, "equal", "--repair").BeforeRepair))
	assert.EqualValues(t, len(want), written(t, s.Deployment)-before)
	s.RequireRight()
}

func TestDamagedChangeTopic(t *testing.T) {
	t.Parallel()
	s := newShop(t, 300, map[string]string{
		"flat":    "SELECT o.id, o.quantity, c.name FROM db.public.orders o LEFT JOIN db.public.customers c ON c.id = o.id",
		"grouped": "SELECT quantity, count(*) AS n FROM db.public.orders GROUP BY quantity",
	})
	topic := s.Name + ".db.public.orders"
	orders := recordsOf(s.Deployment, topic)
	s.DB.Exec("DELETE FROM orders WHERE id = 103; UPDATE orders SET quantity = 50 WHERE id IN (101, 104)")
	s.Settle()
	forge(t, s.Deployment, orders[101], orders[101].Value, 0)
	forge(t, s.Deployment, orders[102], nil, 0)
	forge(t, s.Deployment, orders[103], orders[103].Value, 0)
	forge(t, s.Deployment, orders[104], orders[104].Value, 1)
	// A change that the publication hides never reaches the topic.
	publication := s.DB.Strings("SELECT pubname FROM pg_publication_tables WHERE tablename = 'customers'")[0]
	s.DB.AdminExec(fmt.Sprintf(`ALTER PUBLICATION %[1]s SET (publish = 'insert');
		UPDATE customers SET name = 'hidden' WHERE id = 5;
		ALTER PUBLICATION %[1]s SET (publish = 'insert, update, delete, truncate')`, publication))
	s.Settle()

	before, records := written(t, s.Deployment), len(s.Servers.ReadTopic(topic))
	found := differences(verify(t, s.Deployment, "equal", "--repair").BeforeRepair)
	assert.Subset(t, found, []string{
		"sink flat: differing 5 name", "sink flat: differing 101 quantity", "sink flat: missing 102", "sink flat: extra 103",
		"sink flat: differing 104 quantity", "sink grouped: differing 4 n",
	})
	s.RequireRight()
	assert.Len(t, s.Servers.ReadTopic(topic), records+6, "a row each for 101, 102 and 104, the delete and tombstone of 103, and the stray's tombstone")
	assert.Less(t, written(t, s.Deployment)-before, int64(20))
}

func TestDamagedViewTopic(t *testing.T) {
	t.Parallel()
	s := newShop(t, 300, map[string]string{"nested": shop.Nested, "named": "SELECT id, name FROM nested"})
	s.AddReplica(stack.Joiner)
	s.AddReplica(stack.MongoSink)
	// A joiner that took up its partitions later would mend the damage by itself.
	harness.Eventually(t, func() error {
		for _, u := range units(t, s.Deployment) {
			if u.Unit != "source.db" && (len(u.Replicas) != 2 || u.State != "RUNNING") {
				return fmt.Errorf("%s is %s on %v", u.Unit, u.State, u.Replicas)
			}
		}
		return nil
	})
	topic := s.Name + ".nested"
	nested := recordsOf(s.Deployment, topic)
	s.DB.Exec("DELETE FROM customers WHERE id = 3; UPDATE customers SET name = 'new' WHERE id = 1")
	s.Settle()
	forge(t, s.Deployment, nested[1], nested[1].Value, 0)
	forge(t, s.Deployment, nested[2], nil, 0)
	forge(t, s.Deployment, nested[3], nested[3].Value, 0)
	s.Settle()

	records := len(s.Servers.ReadTopic(topic))
	assert.ElementsMatch(t, []string{
		"sink nested: differing 1 name", "sink nested: missing 2", "sink nested: extra 3",
		"sink named: differing 1 name", "sink named: missing 2", "sink named: extra 3",
	}, differences(verify(t, s.Deployment, "equal", "--repair").BeforeRepair))
	s.RequireRight()
	assert.Len(t, s.Servers.ReadTopic(topic), records+3)
}

func TestUndecodableRecordsAreReplaced(t *testing.T) {
	t.Parallel()
	s := newShop(t, 100, map[string]string{"v": "SELECT id, quantity FROM db.public.orders"})
	forge(t, s.Deployment, recordsOf(s.Deployment, s.Name+".db.public.orders")[1], []byte("garbage"), 0)
	forge(t, s.Deployment, recordsOf(s.Deployment, s.Name+".v")[2], []byte("garbage"), 0)
	assert.EqualValues(t, 2, verify(t, s.Deployment, "different").Parked)
	verify(t, s.Deployment, "equal", "--repair")
	s.Settle()
	s.RequireRight()
}

func TestSQLServerTableAndItsOwnSink(t *testing.T) {
	t.Parallel()
	source, target := harness.MSSQL(t), harness.Mongo(t)
	source.Exec(`CREATE TABLE dbo.T (id int PRIMARY KEY, name nvarchar(20), price decimal(9,2), seen datetime2(7));
		CREATE TABLE dbo.Pair (a int, b nvarchar(9), n int, PRIMARY KEY (a, b));
		INSERT dbo.T SELECT value, N'naïve', value / 4.0, '2024-02-29 10:11:12.1234567' FROM GENERATE_SERIES(1, 500);
		INSERT dbo.Pair VALUES (1, 'x', 1), (1, 'y', 2)`)
	source.EnableCDC("dbo", "T")
	source.EnableCDC("dbo", "Pair")
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CaptureMSSQL, stack.MongoSink))
	d.Apply(fmt.Sprintf(`
name: %s
sources:
  crm: {mssql: {url: %q}}
sinks:
  t: {from: crm.dbo.T, mongo: {url: %[3]q, database: %[4]s, collection: t}}
  pair: {from: crm.dbo.Pair, mongo: {url: %[3]q, database: %[4]s, collection: pair}}
`, d.Name, source.URL, target.URL, target.Name))
	verify(t, d, "equal")
	right := target.JSON("t")

	records := recordsOf(d, d.Name+".crm.dbo.T")
	forge(t, d, records[1], nil, 0)
	forge(t, d, records[2], records[3].Value, 0)
	byHand(t, target, `{"update": "pair", "updates": [{"q": {"n": 2}, "u": {"$set": {"n": 3}}}]}`)
	d.Wait(d.Name)
	before := written(t, d)
	assert.ElementsMatch(t, []string{"sink t: missing 1", "sink t: differing 2 id price", `sink pair: differing {"a":1,"b":"y"} n`},
		differences(verify(t, d, "equal", "--repair").BeforeRepair))
	assert.EqualValues(t, 3, written(t, d)-before)
	require.Equal(t, right, target.JSON("t"))
}
