package bench

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/test/harness"
	"braid/test/stack"
)

// output is where a contender writes.
type output interface {
	// lastWrite looks cheaply, and waits until it is time to look again.
	lastWrite() time.Time
	// read returns all that the output holds, and since when it has.
	read() (digest, time.Time)
}

// race records how long a contender takes to make an output right. start hands
// it the work and returns when the clock starts. The output is read only once the
// writes have stopped, and the clock is then put back to the last that changed it.
func (t *trial) race(row string, size int, start func() time.Time, out output, want func() digest) Result {
	const calm, patient, stalled = time.Second, 10 * time.Second, 90 * time.Second
	m := t.meter()
	began := start()
	wrong, judged, early := errors.New("the output has not been still for long enough to read"), began, 0.0
	// A contender that waits for MongoDB is busy too.
	working := func() float64 { return t.ownCPU() + cpuSeconds(serverPids()[stack.Mongo]) }
	sampled, cpu, busy := time.Now(), working(), true
	for {
		last := out.lastWrite()
		if since := time.Since(sampled); since > calm/2 {
			now := working()
			sampled, cpu, busy = time.Now(), now, now-cpu > since.Seconds()/2
		}
		quiet := min(time.Since(last), time.Since(began))
		if last.After(judged) && (quiet > calm && !busy || quiet > patient) {
			r := m.result(row, size, 0)
			got, since := out.read()
			if wrong, judged = got.equal(want()), last; wrong == nil && out.lastWrite().Equal(last) && since.After(began) {
				if r.Seconds = since.Sub(began).Seconds(); early > 0 {
					r.Figures["early-checks"] = early
				}
				t.record(r)
				return r
			}
			early++
		}
		if quiet > stalled && !busy || time.Since(began) > *deadline {
			t.Fatalf("%s: not right after %.0f s, the last %.0f without a write: %v", row, time.Since(began).Seconds(), quiet.Seconds(), wrong)
		}
	}
}

// prime sends one change through. A capture's start-up is over only then: Debezium connects again after its first.
func (t *trial) prime(out output, change func()) {
	before := out.lastWrite()
	change()
	harness.Eventually(t, func() error {
		if t.ownCPU(); out.lastWrite().Equal(before) {
			return errors.New("the first change has not arrived")
		}
		return nil
	})
	t.awaitCalm()
}

// fromWhen returns a start for race whose clock runs from the moment that moved first reports true.
func (t *trial) fromWhen(handOver func(), moved func() bool) func() time.Time {
	return func() time.Time {
		ctx, cancel := context.WithCancel(context.Background())
		seen := make(chan time.Time, 1)
		go func() {
			defer close(seen)
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if now := time.Now(); moved() {
					seen <- now
					return
				}
			}
		}()
		defer func() { cancel(); <-seen }()
		handOver()
		for end := time.Now().Add(harness.Patience); time.Now().Before(end); t.ownCPU() {
			select {
			case began := <-seen:
				return began
			case <-time.After(time.Second):
			}
		}
		t.Fatalf("no data moved in %s", harness.Patience)
		return time.Time{}
	}
}

// fromFirstRecord leaves out a capture's start-up: the clock starts with the first record in its topics, committed or not.
func (t *trial) fromFirstRecord(handOver func(), topics ...string) func() time.Time {
	w := t.watch("read_uncommitted", topics...)
	return t.fromWhen(handOver, func() bool {
		ends, _ := w.ends()
		return ends != [partitions]int64{}
	})
}

// fromFirstFetch leaves out a consumer's start-up: the clock starts when the broker first sends a burst.
func (t *trial) fromFirstFetch(handOver func()) func() time.Time {
	const burst = 64 << 10
	broker, ok := serverPids()[stack.Kafka]
	if !ok {
		t.Fatalf("BRAID_STACK must name the folder of the stack that runs Kafka")
	}
	sent := 0.0
	return t.fromWhen(handOver, func() bool {
		before := sent
		sent = procNumber(broker, "io", "wchar:")
		return before > 0 && sent-before > burst
	})
}

// collection is an output that is watched in the oplog, which holds only the writes that changed something.
type collection struct {
	t *trial
	*mongo.Collection
	last oplogEntry
}

type oplogEntry struct {
	TS   bson.Timestamp
	Wall time.Time
}

func (t *trial) collection(target *harness.MongoDB) *collection {
	now := bson.Timestamp{T: uint32(time.Now().Unix())}
	return &collection{t: t, Collection: target.DB.Collection(view), last: oplogEntry{TS: now}}
}

func (c *collection) lastWrite() time.Time {
	time.Sleep(250 * time.Millisecond)
	name := c.Database().Name() + "." + c.Name()
	// An old entry matches too, or a backward search that finds nothing new would read the whole oplog.
	var found oplogEntry
	c.t.must(c.Database().Client().Database("local").Collection("oplog.rs").FindOne(c.t.ctx(),
		bson.M{"$or": bson.A{bson.M{"ts": bson.M{"$lte": c.last.TS}}, bson.M{"ns": name}, bson.M{"o.applyOps.ns": name}}},
		options.FindOne().SetSort(bson.M{"$natural": -1}).SetProjection(bson.M{"ts": 1, "wall": 1})).Decode(&found))
	if found.TS.After(c.last.TS) {
		c.last = found
	}
	return c.last.Wall
}

func (c *collection) read() (digest, time.Time) { return c.t.documents(c.Collection), c.last.Wall }
