package e2e

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// writes counts the inserts, replacements and deletes that a database's collection has had since a time.
func writes(t *testing.T, db *harness.MongoDB, collection string, since time.Time) (n int) {
	t.Helper()
	oplog := db.DB.Client().Database("local").Collection("oplog.rs")
	ns := db.Name + "." + collection
	cursor, err := oplog.Aggregate(t.Context(), bson.A{
		bson.M{"$match": bson.M{"ts": bson.M{"$gte": bson.Timestamp{T: uint32(since.Unix())}}, "o.applyOps.ns": ns}},
		bson.M{"$project": bson.M{"n": bson.M{"$size": bson.M{"$filter": bson.M{"input": "$o.applyOps", "cond": bson.M{"$eq": bson.A{"$$this.ns", ns}}}}}}},
	})
	require.NoError(t, err)
	for cursor.Next(t.Context()) {
		n += int(cursor.Current.Lookup("n").AsInt64())
	}
	require.NoError(t, cursor.Err())
	return n
}

// crashing is one source of each kind: orders and customers in SQL Server, and products in PostgreSQL.
// A shop's PostgreSQL tables mirror the former, so that it can give the right answer.
func crashing(t *testing.T, orders int) (*shop.Shop, *harness.MSSQLDB) {
	t.Helper()
	crm := harness.MSSQL(t)
	s := shop.New(t, harness.Shared(t), orders)
	s.DB.Exec("UPDATE orders SET customerid = 1 + id % $1, itemid = 1 + id % $2", s.Customers(), s.Products())
	crm.Exec(`CREATE TABLE dbo.Customers (id int PRIMARY KEY, name nvarchar(50), surname nvarchar(50), username nvarchar(50));
		CREATE TABLE dbo.Orders (id int PRIMARY KEY, customerid int, itemid int, quantity int)`)
	crm.Exec(fmt.Sprintf(`
		INSERT INTO dbo.Customers SELECT value, CONCAT('name ', value), CONCAT('surname ', value), CONCAT('user', value) FROM GENERATE_SERIES(1, %[2]d);
		INSERT INTO dbo.Orders SELECT value, 1 + value %% %[2]d, 1 + value %% %[3]d, 1 + value %% 9 FROM GENERATE_SERIES(1, %[1]d)`,
		orders, s.Customers(), s.Products()))
	crm.EnableCDC("dbo", "Customers")
	crm.EnableCDC("dbo", "Orders")
	s.Views = map[string]string{"complete": shop.Orders}
	s.Apply(fmt.Sprintf(`
name: %s
sources:
  crm: {mssql: {url: %q}}
  store: {postgres: {url: %q}}
views:
  complete: |
    SELECT o.id AS orderid, c.username, c.name, c.surname, o.quantity, o.customerid, p.name AS productname, p.brand, p.price
    FROM crm.dbo.Orders o
    LEFT JOIN crm.dbo.Customers c ON c.id = o.customerid
    LEFT JOIN store.public.products p ON p.id = o.itemid
sinks:
  complete: {from: complete, mongo: {url: %q, database: %s, collection: complete}}
`, s.Name, crm.URL, s.DB.URL, s.Target.URL, s.Target.Name))
	return s, crm
}

func crash(s *shop.Shop, service string) {
	s.Service(service).Kill()
	s.Service(service).Start()
}

func TestKilledServicesLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	const orders = 60_000
	began := time.Now()
	s, crm := crashing(t, orders)
	topics := map[string]int{".crm.dbo.Orders": orders, ".crm.dbo.Customers": s.Customers(), ".store.public.products": s.Products()}

	// During the first load: each service once before any document exists, and once while they arrive.
	for _, service := range stack.Basic {
		crash(s, service)
	}
	harness.Eventually(t, func() error {
		if s.Target.Count("complete") == 0 {
			return errors.New("no document yet")
		}
		return nil
	})
	for _, service := range stack.Basic {
		crash(s, service)
	}
	s.Settle()
	s.RequireRight()
	assert.Len(t, s.Servers.ReadTopic(s.Name+".complete"), orders, "records of the view")
	assert.Equal(t, orders, writes(t, s.Target, "complete", began), "writes to the collection")

	// Under writes, which go to both databases so that PostgreSQL still knows the answer.
	stop, done := make(chan struct{}), make(chan struct{})
	stopWriting := sync.OnceFunc(func() {
		close(stop)
		<-done
	})
	defer stopWriting()
	go func() {
		defer close(done)
		for n := 1; ; n++ {
			select {
			case <-stop:
				return
			default:
			}
			for _, statement := range []string{
				fmt.Sprintf("UPDATE Customers SET name = 'renamed %d' WHERE id = %d", n, 1+n%50),
				fmt.Sprintf("UPDATE Orders SET quantity = %d WHERE id = %d", 100+n, 1+n%50),
				fmt.Sprintf("DELETE FROM Orders WHERE id = %d", 100+n),
			} {
				crm.Exec(statement)
				s.DB.Exec(statement)
			}
			s.DB.Exec(fmt.Sprintf("UPDATE products SET price = %d WHERE id = %d; SELECT pg_sleep(0.01)", 1000+n, 1+n%50))
			topics[".crm.dbo.Customers"]++
			topics[".crm.dbo.Orders"] += 3 // a delete is followed by a tombstone
			topics[".store.public.products"]++
		}
	}()
	for _, service := range stack.Basic {
		crash(s, service)
		s.Settle()
	}
	stopWriting()
	s.Settle()
	s.RequireRight()
	for topic, want := range topics {
		assert.Equal(t, want, len(s.Servers.ReadTopic(s.Name+topic)), "records in %s", topic)
	}
}
