package sqltest

import (
	"testing"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// Rows with and without a match come through separate topics, which must meet in one replica.
func TestLeftJoinsToChildrenAcrossReplicas(t *testing.T) {
	t.Parallel()
	const from = " FROM db.public.customers c LEFT JOIN db.public.orders o ON o.customerid = c.id AND o.quantity > 7"
	s := shop.New(t, harness.Shared(t), 300, harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink))
	s.AddReplica(stack.Joiner)
	s.ApplyViews(map[string]string{
		"flat":    "SELECT c.name, o.quantity" + from,
		"grouped": "SELECT c.id % 5 AS band, count(*) AS joined, sum(o.quantity) AS quantity" + from + " GROUP BY 1",
	})
	s.Settle()
	s.RequireRight()
	s.DB.Exec(`UPDATE orders SET customerid = 1 WHERE customerid < 10; UPDATE orders SET quantity = 9 WHERE customerid > 20;
		UPDATE customers SET name = 'renamed' WHERE id % 2 = 0; DELETE FROM customers WHERE id IN (3, 25)`)
	s.Settle()
	s.RequireRight()
}
