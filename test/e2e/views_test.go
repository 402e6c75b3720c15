package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

var postgresOnly = harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink)

func TestReplicasComeAndGoUnderLoad(t *testing.T) {
	t.Parallel()
	s := shop.New(t, harness.Shared(t), 5000, postgresOnly)
	s.ApplyViews(map[string]string{
		"flat": shop.Orders, "nested": shop.Nested, "grouped": shop.Grouped,
		"top": "SELECT count(*) AS brands, max(revenue) AS best FROM grouped WHERE orders > 1",
	})
	s.Settle()
	stop := s.Write(1)
	second, third := s.AddReplica(stack.Joiner), s.AddReplica(stack.Joiner)
	sink := s.AddReplica(stack.MongoSink)
	harness.Eventually(t, func() error {
		status := s.MustBraid("status", s.Name, "--json")
		for _, r := range []*harness.Replica{second, third, sink} {
			if !strings.Contains(status, r.Addr) {
				return fmt.Errorf("%s has no work yet", r.Addr)
			}
		}
		return nil
	})
	s.Settle()
	second.Kill()
	second.WipeData()
	second.Start()
	s.Settle()
	s.Service(stack.Joiner).Stop()
	s.Service(stack.MongoSink).Stop()
	s.Settle()
	assert.Positive(t, stop())
	s.Settle()
	s.RequireRight()
}

func TestChangedQueryRewritesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	s := shop.New(t, harness.Shared(t), 3000, postgresOnly)
	apply := func(query string, flags ...string) (written int) {
		began := time.Now()
		before := writes(t, s.Target, "v", began)
		s.ApplyViews(map[string]string{"v": query}, flags...)
		s.Settle()
		s.RequireRight()
		return writes(t, s.Target, "v", began) - before
	}
	const plain = "SELECT o.id, o.quantity, 'none' AS brand FROM db.public.orders o"
	require.Equal(t, 3000, apply(plain))

	// A new table, and a new column of an old one. Ten documents change and five go.
	const joined = `SELECT o.id, o.quantity, CASE WHEN o.id <= 10 THEN p.brand ELSE 'none' END AS brand
		FROM db.public.orders o JOIN db.public.products p ON p.id = o.itemid WHERE o.id <= 2995`
	check := s.MustBraid("check", "-f", s.File(s.Pipeline(map[string]string{"v": joined})))
	assert.Contains(t, check, "public.products")
	assert.Contains(t, check, "view v")
	assert.Equal(t, 15, apply(joined))
	assert.Equal(t, 15, apply(plain))
	assert.Len(t, s.Servers.ReadTopic(s.Name+".v"), 3030)

	// A wiped disk, and a change to a column that the view does not use, write nothing.
	joiner := s.Service(stack.Joiner)
	joiner.Kill()
	joiner.WipeData()
	joiner.Start()
	s.DB.Exec("UPDATE orders SET customerid = 1")
	s.Settle()
	assert.Len(t, s.Servers.ReadTopic(s.Name+".v"), 3030)

	apply("SELECT quantity, count(*) AS n FROM db.public.orders GROUP BY quantity", "--allow-destructive")
	assert.Equal(t, 9, s.Target.Count("v"))
}

func TestParentOfManyIsRewrittenAcrossACrash(t *testing.T) {
	t.Parallel()
	s := shop.New(t, harness.Shared(t), 30_000, postgresOnly)
	s.DB.Exec("UPDATE orders SET customerid = 1 WHERE id > 100")
	s.ApplyViews(map[string]string{"flat": shop.Orders})
	s.Settle()
	s.DB.Exec("UPDATE customers SET name = 'first' WHERE id = 1")
	harness.Eventually(t, func() error {
		return s.Target.DB.Collection("flat").FindOne(t.Context(), map[string]string{"name": "first"}).Err()
	})
	s.DB.Exec("UPDATE customers SET name = 'second' WHERE id = 1; DELETE FROM orders WHERE id % 1000 = 0")
	crash(s, stack.Joiner)
	s.Settle()
	s.RequireRight()
}

// Each statement changes more rows than the joiner renders at once, so that it postpones them if they come fast enough.
func TestBurstsOfChangesArriveAcrossACrash(t *testing.T) {
	t.Parallel()
	s := shop.New(t, harness.Shared(t), 40_000, postgresOnly)
	s.ApplyViews(map[string]string{"flat": shop.Orders})
	s.Settle()
	s.DB.Exec("UPDATE orders SET quantity = 100 WHERE id % 10 > 0; DELETE FROM orders WHERE id % 10 = 0")
	s.Settle()
	s.RequireRight()
	s.DB.Exec("UPDATE orders SET quantity = 200, customerid = 1 + id % 7; INSERT INTO orders SELECT -id, customerid, itemid, 1 FROM orders WHERE id < 5000")
	harness.Eventually(t, func() error {
		return s.Target.DB.Collection("flat").FindOne(t.Context(), map[string]int{"quantity": 200}).Err()
	})
	crash(s, stack.Joiner)
	s.Settle()
	s.RequireRight()
}

func TestFailingExpressionIsParkedOrStops(t *testing.T) {
	t.Parallel()
	s := shop.New(t, harness.Shared(t), 100, postgresOnly)
	s.ApplyViews(map[string]string{"v": "SELECT id, 100 / quantity AS share FROM db.public.orders"})
	s.Settle()
	for _, mode := range []struct{ setting, state string }{{"", "DEGRADED"}, {"on_error: stop\n", "FAILED"}} {
		s.Apply(mode.setting + s.Pipeline(s.Views))
		s.Settle()
		s.DB.Exec("UPDATE orders SET quantity = 0 WHERE id = 42")
		require.NotZero(t, s.Braid("wait", s.Name).Code)
		status := s.MustBraid("status", s.Name)
		for _, want := range []string{mode.state, "42", "division by zero"} {
			assert.Contains(t, status, want)
		}
		crash(s, stack.Joiner)
		require.NotZero(t, s.Braid("wait", s.Name).Code, "the fault outlives a restart")
		s.DB.Exec("UPDATE orders SET quantity = 7 WHERE id = 42")
		s.Settle()
		s.RequireRight()
	}
}
