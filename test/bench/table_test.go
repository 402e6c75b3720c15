package bench

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/peers"
	"braid/test/shop"
)

// scenario is work that Braid and its rivals each do in a trial.
type scenario struct {
	name   string
	rivals []string
	// rows are those that decide whether one peer is outclassed by the other.
	rows []string
	run  func(*trial)
}

// outclassed reports whether, in the first round, a peer was far behind the other on every row.
// Its figures could not then be the better ones, so it is not run again.
func (s scenario) outclassed(peer string) bool {
	const farBehind = 1.3
	other, ok := map[string]string{Streams: Flink, Flink: Streams}[peer]
	first := func(row, contender string) float64 {
		if i := slices.IndexFunc(recorded, func(r Result) bool {
			return r.Row == row && r.Contender == contender && r.Round == 1 && r.Error == ""
		}); i >= 0 {
			return cmp.Or(recorded[i].Figures["p50-ms"], recorded[i].Seconds)
		}
		return 0
	}
	return ok && !slices.ContainsFunc(s.rows, func(row string) bool {
		return first(row, other) == 0 || first(row, peer) < farBehind*first(row, other)
	})
}

func (s scenario) contenders() []string {
	all := append([]string{Braid}, s.rivals...)
	return slices.DeleteFunc(all, func(c string) bool { return c != Braid && c != Alone && (!*withPeers || s.outclassed(c)) })
}

// prepare installs the peers, and has the broker's JIT compile its busy paths before any contender meets it.
func prepare(b *testing.B, s *shops, orders int) {
	if *withPeers {
		_, err := peers.Install()
		require.NoError(b, err, "install the peers")
		try(b, Result{Row: "warm-up", Contender: Braid}, Braid, func(t *trial) { s.firstLoad(t, orders) })
	}
}

// table is the work on which Braid is compared with its peers.
type table struct {
	*shops
	orders, backlog, stage int
	// joinInput starts the names of the topics that every joiner reads.
	joinInput string
}

// BenchmarkTable names its trials SCENARIO/CONTENDER/ROUND.
func BenchmarkTable(b *testing.B) {
	w := &table{shops: newShops(b), orders: *orders, backlog: cmp.Or(*backlog, *orders/10), stage: cmp.Or(*stageRows, *orders*4/10)}
	prepare(b, w.shops, w.stage)
	joiners := []string{Streams, Flink}
	for round := 1; round <= *rounds; round++ {
		for _, s := range []scenario{
			{"pipeline", joiners, []string{"first-load", "backlog", "parents"}, w.pipeline},
			{"latency", joiners, []string{"latency"}, w.latency},
			{"capture", []string{Connect}, nil, w.capture},
			{"joiner", joiners, []string{"joiner"}, w.joiner},
			{"sink", []string{Connect}, nil, w.sink},
		} {
			for _, contender := range s.contenders() {
				try(b, Result{Row: s.name, Contender: contender, Round: round}, fmt.Sprint(contender, "/", round), s.run)
			}
		}
		try(b, Result{Row: "limits", Contender: Alone, Round: round}, fmt.Sprint(Alone, "/", round), w.limits)
	}
}

const firstChange = "UPDATE orders SET quantity = 99 WHERE id = 1"

func (s *shops) firstLoad(t *trial, orders int) (*harness.PostgresDB, *collection) {
	db, target := s.copy(t, orders), t.servers.Mongo()
	name, handOver := t.contender().pipeline(db, target)
	captured, out := prefixed(tableTopics(name)), t.collection(target)
	t.makeTopics(append(captured, viewTopic(name))...)
	row := "first-load"
	if t.base.Row == "latency" {
		row = "load-before-latency"
	}
	t.race(row, orders, t.fromFirstRecord(handOver, captured...), out, t.sameAnswer(db, shop.Orders, orders))
	t.prime(out, func() { db.Exec(firstChange) })
	return db, out
}

func (w *table) pipeline(t *trial) {
	db, out := w.firstLoad(t, w.orders)
	t.race("backlog", w.backlog, t.holdBacklog(db, w.orders, w.backlog), out, t.sameAnswer(db, shop.Orders, w.orders, w.backlog))
	reprice := t.hold(db, func(n int) string {
		return fmt.Sprintf("UPDATE products SET price = price + 1 WHERE id %% 10 < 3 AND id / 10 %% %d = %d", transactions, n)
	})
	t.race("parents", w.orders*3/10, reprice, out, t.sameAnswer(db, shop.Orders, w.orders, w.backlog, "parents"))
	if t.base.Contender == Braid {
		t.idle("idle", w.orders)
	}
}

func (w *table) capture(t *trial) {
	const query = "SELECT * FROM orders"
	db := w.copy(t, w.orders)
	name, handOver := t.contender().capture(db)
	out := t.topic(tableTopics(name)+"orders", afterOf)
	t.race("capture-snapshot", w.orders, t.fromFirstRecord(handOver, out.name), out, t.sameAnswer(db, query, w.orders))
	t.prime(out, func() { db.Exec(firstChange) })
	t.race("capture-log", w.stage, t.holdBacklog(db, w.orders, w.stage), out, t.sameAnswer(db, query, w.orders, w.stage))
}

func (w *table) joiner(t *trial) {
	db := w.copy(t, w.stage)
	if w.joinInput == "" {
		prefix := w.outliving(t).TopicPrefix() + "-"
		t.makeTopics(prefixed(prefix)...)
		for _, table := range tables {
			t.produce(prefix+table, db, events(table))()
		}
		w.joinInput = prefix
	}
	name, handOver := t.contender().join(w.joinInput)
	out := t.topic(viewTopic(name), hashJSON)
	t.race("joiner", w.stage, t.fromFirstFetch(handOver), out, t.sameAnswer(db, shop.Orders, w.stage))
}

// documentTopic returns a topic with each order's document.
func (t *trial) documentTopic(db *harness.PostgresDB) string {
	topic := t.servers.TopicPrefix() + "-documents"
	t.makeTopics(topic)
	t.produce(topic, db, records(shop.Orders)+" ORDER BY orderid")()
	return topic
}

// changeOrders changes scattered orders, and returns a query for their documents in that order.
func changeOrders(db *harness.PostgresDB, orders, changes int) string {
	chosen := fmt.Sprintf("(SELECT i, %s AS chosen FROM generate_series(1, %d) i) c", scattered(orders), changes)
	db.Exec("UPDATE orders SET quantity = quantity + 10 FROM " + chosen + " WHERE id = chosen")
	return records(shop.Orders) + " JOIN " + chosen + " ON orderid = chosen ORDER BY i"
}

func (w *table) sink(t *trial) {
	db, target := w.copy(t, w.stage), t.servers.Mongo()
	topic, out := t.documentTopic(db), t.collection(target)
	t.race("sink-empty", w.stage, t.fromFirstFetch(t.contender().sink(topic, target)), out, t.sameAnswer(db, shop.Orders, w.stage))
	commit := t.produce(topic, db, changeOrders(db, w.stage, w.backlog))
	t.race("sink-updates", w.backlog, commit, out, t.sameAnswer(db, shop.Orders, w.stage, w.backlog, "sink"))
}
