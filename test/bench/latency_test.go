package bench

import (
	"math"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

const mostWarmUps = 6

// pace is a number of one-row commits at even intervals.
type pace struct {
	count int
	every time.Duration
}

// lone is slow enough that each change has the pipeline to itself.
var lone = pace{100, 50 * time.Millisecond}

// latency commits one-row changes, each to another order. It reads their
// documents' times from the oplog afterwards, so that nothing watches while they flow.
func (w *table) latency(t *trial) {
	steady := pace{int(latencyFor.Milliseconds()), time.Millisecond}
	orders := max(w.orders/20, steady.count, lone.count)
	db, out := w.firstLoad(t, orders)
	id := func(i int) int64 { return 1 + int64(i)*shuffler%int64(orders) }
	settle := func() {
		want := t.answer(db, shop.Orders)
		harness.Eventually(t, func() error { return t.documents(out.Collection).equal(want) })
	}
	commit := func(p pace) []time.Time {
		var writers errgroup.Group
		writers.SetLimit(12)
		committed, began, ctx := make([]time.Time, p.count), time.Now(), t.ctx()
		for i := range committed {
			time.Sleep(time.Until(began.Add(time.Duration(i) * p.every)))
			writers.Go(func() error {
				_, err := db.Pool.Exec(ctx, "UPDATE orders SET quantity = quantity + 10 WHERE id = $1", id(i))
				committed[i] = time.Now()
				return err
			})
		}
		t.must(writers.Wait())
		return committed
	}
	measure := func(row string, p pace) {
		t.awaitCalm()
		out.lastWrite()
		from := out.last.TS
		var committed []time.Time
		r := t.timed(row, p.count, func() { committed = commit(p) })
		time.Sleep(time.Second) // the check must not delay the last changes
		settle()
		written := out.writesSince(from)
		var samples []time.Duration
		for i := range committed {
			if written[id(i)].IsZero() {
				t.Fatalf("the oplog lacks order %d", id(i))
			}
			// The oplog cuts times to the millisecond.
			samples = append(samples, written[id(i)].Add(time.Millisecond/2).Sub(committed[i]))
		}
		percentiles(r, samples)
		t.record(r)
	}
	// A JVM needs both a burst and the steady load before it has compiled these paths. It has once the load stops getting cheaper.
	db.Exec("UPDATE orders SET quantity = quantity + 1 WHERE id % 3 = 0")
	settle()
	for last, round := math.Inf(1), 0; round < mostWarmUps; round++ {
		warming := func() float64 { return t.ownCPU() + cpuSeconds(serverPids()[stack.Kafka]) }
		before := warming()
		commit(steady)
		spent := warming() - before
		if round >= 2 && spent > 0.9*last {
			break
		}
		last = spent
	}
	settle()
	measure("latency", steady)
	measure("lone-change", lone)
}

func percentiles(r Result, samples []time.Duration) {
	slices.Sort(samples)
	r.Figures["p50-ms"] = samples[len(samples)/2].Seconds() * 1000
	r.Figures["p99-ms"] = samples[len(samples)*99/100].Seconds() * 1000
}

// writesSince returns when each document was last written.
func (c *collection) writesSince(from bson.Timestamp) map[int64]time.Time {
	ctx, written := c.t.ctx(), map[int64]time.Time{}
	c.lastWrite()
	stream, err := c.Watch(ctx, mongo.Pipeline{{{Key: "$project", Value: bson.M{"documentKey": 1, "wallTime": 1, "clusterTime": 1}}}},
		options.ChangeStream().SetStartAtOperationTime(&from).SetMaxAwaitTime(200*time.Millisecond))
	c.t.must(err)
	defer stream.Close(ctx)
	for reached := false; stream.Err() == nil; {
		if stream.TryNext(ctx) {
			written[stream.Current.Lookup("documentKey", "_id").AsInt64()] = stream.Current.Lookup("wallTime").Time()
			seconds, count := stream.Current.Lookup("clusterTime").Timestamp()
			reached = !(bson.Timestamp{T: seconds, I: count}).Before(c.last.TS)
		} else if reached {
			break
		}
	}
	c.t.must(stream.Err())
	return written
}
