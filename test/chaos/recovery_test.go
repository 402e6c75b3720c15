package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

var (
	postgresOnly = harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink)
	shopViews    = map[string]string{"flat": shop.Orders, "nested": shop.Nested, "grouped": shop.Grouped}
)

func awaitStatus(t *testing.T, s *shop.Shop, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if status := s.Braid("status", s.Name).Output(); !strings.Contains(status, text) {
			return fmt.Errorf("status does not say %q:\n%s", text, status)
		}
		return nil
	})
}

// awaitRight requires that status tells of a recovery, and that the sinks are right as soon as `braid wait` returns.
func awaitRight(t *testing.T, s *shop.Shop, notice string) {
	t.Helper()
	awaitStatus(t, s, notice)
	s.Settle()
	s.RequireRight()
}

func TestLossesEndInACorrectSink(t *testing.T) {
	t.Parallel()
	s := shop.New(t, harness.Shared(t), 1000, postgresOnly)
	s.ApplyViews(shopViews)
	s.Settle()
	orders, joiner, sink := s.Name+".db.public.orders", s.Service(stack.Joiner), s.Service(stack.MongoSink)

	t.Log("TRUNCATE")
	s.DB.Exec("TRUNCATE orders; INSERT INTO orders SELECT i, 1 + i % 100, 1 + i % 10, 3 FROM generate_series(901, 1200) i")
	awaitRight(t, s, "orders was truncated")

	t.Log("a change topic is deleted, with deletes that the joiner has not read")
	joiner.Freeze()
	s.DB.Exec("DELETE FROM orders WHERE id % 10 = 0")
	awaitTombstones(t, s, orders, 900+30)
	s.Servers.DeleteTopic(orders)
	joiner.Thaw()
	awaitRight(t, s, "was deleted: copying")

	t.Log("a view's topic is deleted, with deletes that the sink has not read")
	sink.Stop()
	s.DB.Exec("DELETE FROM orders WHERE id % 10 = 1")
	awaitTombstones(t, s, s.Name+".flat", 900+30+30)
	s.Servers.DeleteTopic(s.Name + ".flat")
	sink.Start()
	awaitRight(t, s, "deleted 30 documents")

	t.Log("the joiner is away while the broker removes tombstones")
	joiner.Stop()
	s.DB.Exec("DELETE FROM orders WHERE id % 10 = 2")
	awaitTombstones(t, s, orders, 30+30)
	s.Servers.ConfigureTopic(orders, map[string]string{"delete.retention.ms": "3000", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"})
	harness.Eventually(t, func() error {
		s.DB.Exec("UPDATE orders SET quantity = quantity + 1 WHERE id % 10 = 3") // only a closed segment is compacted
		if n := tombstones(s, orders); n > 0 {
			return fmt.Errorf("%d tombstones are left", n)
		}
		return nil
	})
	joiner.Start()
	awaitRight(t, s, "older than tombstones live")
}

func tombstones(s *shop.Shop, topic string) (n int) {
	for _, record := range s.Servers.ReadTopic(topic) {
		if record.Value == nil {
			n++
		}
	}
	return n
}

func awaitTombstones(t *testing.T, s *shop.Shop, topic string, least int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if n := tombstones(s, topic); n < least {
			return fmt.Errorf("%s has %d tombstones of %d", topic, n, least)
		}
		return nil
	})
}

// failover is a shop whose database has a standby, and an address that can be moved to that.
type failover struct {
	*shop.Shop
	t             *testing.T
	address       *harness.Proxy
	standby       *harness.PostgresDB
	standbyServer *harness.Process
}

func newFailover(t *testing.T, standbySettings ...string) *failover {
	t.Parallel()
	f := &failover{Shop: shop.New(t, harness.Private(t, stack.Postgres), 300, postgresOnly), t: t}
	f.standbyServer, f.standby = f.Servers.Standby(f.DB, standbySettings...)
	f.address, f.DB.URL = f.Servers.Proxied(f.DB.URL)
	f.ApplyViews(map[string]string{"flat": shop.Orders})
	f.Settle()
	return f
}

// awaitStandby returns once a condition holds there.
func (f *failover) awaitStandby(condition string) {
	harness.Eventually(f.t, func() error {
		if f.standby.Strings("SELECT (" + condition + ")::text")[0] != "true" {
			return fmt.Errorf("the standby does not have %s", condition)
		}
		return nil
	})
}

func (f *failover) awaitReplay() {
	f.awaitStandby("pg_last_wal_replay_lsn() >= '" + f.DB.Strings("SELECT pg_current_wal_flush_lsn()::text")[0] + "'")
}

// writeUnseen stops capture, and makes changes that it can learn of only from the standby.
func (f *failover) writeUnseen() {
	f.Service(stack.CapturePostgres).Kill()
	f.DB.Exec("DELETE FROM orders WHERE id <= 30; UPDATE customers SET name = 'unseen'")
	f.awaitReplay()
}

func (f *failover) promote() {
	f.Servers.Server(stack.Postgres).Kill()
	f.standbyServer.Start()
	f.standby.AdminExec("SELECT pg_promote()")
	f.DB = f.standby
	f.DB.Exec("UPDATE orders SET quantity = 77 WHERE id > 290")
	f.address.Point(harness.Host(f.t, f.DB.URL))
	f.Service(stack.CapturePostgres).Start()
}

func TestPromotionWithAFailoverSlotCopiesNothing(t *testing.T) {
	f := newFailover(t, "hot_standby_feedback=on", "sync_replication_slots=on")
	harness.Eventually(t, func() error {
		// A synchronized slot lasts only once the primary's has passed a checkpoint that the standby has too.
		f.DB.AdminExec("SELECT pg_log_standby_snapshot()")
		if slots := f.standby.Strings("SELECT slot_name::text FROM pg_replication_slots WHERE synced AND NOT temporary"); len(slots) != 1 {
			return fmt.Errorf("the standby has the slots %q", slots)
		}
		return nil
	})
	f.writeUnseen()
	f.promote()
	f.Settle()
	f.RequireRight()
	assert.Len(t, f.Servers.ReadTopic(f.Name+".db.public.orders"), 300+2*30+10, "each row and each change once")
	assert.NotContains(t, f.MustBraid("status", f.Name), "again")
}

func TestPromotionWithoutTheSlotCopiesAgain(t *testing.T) {
	f := newFailover(t)
	f.writeUnseen()
	f.promote()
	awaitRight(t, f.Shop, "is gone: copying the tables again")
}

func TestPromotionThatLostCommitsStopsUntilAccepted(t *testing.T) {
	f := newFailover(t)
	f.awaitReplay()
	f.standbyServer.Stop()
	f.standby.Pool.Reset()
	f.standby.Admin.Reset()
	f.DB.Exec("INSERT INTO orders SELECT i, 1, 1, 1 FROM generate_series(301, 320) i")
	f.Settle()
	f.promote()
	awaitStatus(t, f.Shop, "source.rewound")
	assert.NotZero(t, f.Braid("wait", f.Name).Code)
	assert.Equal(t, 320, f.Target.Count("flat"))
	f.MustBraid("resume", f.Name, "--accept")
	f.Settle()
	f.RequireRight()
}
