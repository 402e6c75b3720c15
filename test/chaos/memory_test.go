package chaos

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"braid/test/harness"
	"braid/test/stack"
)

var (
	hugeRows = flag.Int("rows", 0, "the size of a huge transaction; 0 skips that test")
	outage   = flag.Duration("outage", 0, "how long a sink stays down; 0 skips that test")
)

// peaks has the most memory that each running service has held, in MB.
type peaks map[string]int64

func (w *world) peaks(when string) peaks {
	p := peaks{}
	for _, service := range w.services {
		if replica := w.Service(service); replica.Pid() != 0 {
			p[service] = replica.PeakRSS() >> 20
		}
	}
	w.t.Logf("peak MB %s: %v", when, p)
	return p
}

// assertFlat allows for caches that are still filling. Memory that follows the input would have grown fourfold.
func assertFlat(t *testing.T, quarter, whole peaks) {
	for service, peak := range whole {
		assert.LessOrEqual(t, peak, quarter[service]*5/4+32, "peak MB of %s", service)
	}
}

func plainWorld(t *testing.T) *world {
	w := newWorld(t, harness.Private(t, stack.Kafka, stack.Postgres, stack.Mongo, stack.MSSQL), false)
	w.start(func(_, url string) string { return url })
	w.peaks("after the first load")
	return w
}

func TestMemoryInAHugeTransaction(t *testing.T) {
	if *hugeRows == 0 {
		t.Skip("run 'make chaos-memory'")
	}
	t.Parallel()
	w := plainWorld(t)
	from := 2 * childIDs
	insert := func(rows int) peaks {
		const statement = "INSERT INTO children SELECT value, 1, value %% 50000, value %% 100 FROM generate_series(%d, %d)"
		w.store.Exec(fmt.Sprintf(statement+" value", from, from+rows-1))
		w.crm.Exec(fmt.Sprintf(statement, from, from+rows-1))
		from += rows
		w.MustBraid("wait", w.Name, "--timeout", "9m")
		return w.peaks(fmt.Sprintf("after %d rows in one transaction of each source", rows))
	}
	assertFlat(t, insert(*hugeRows/4), insert(*hugeRows))
	w.judgeSinks()
}

func TestMemoryInAnOutage(t *testing.T) {
	if *outage == 0 {
		t.Skip("run 'make chaos-memory'")
	}
	t.Parallel()
	for _, down := range []string{stack.Mongo, stack.MongoSink} {
		t.Run(down, func(t *testing.T) {
			t.Parallel()
			w := plainWorld(t)
			process := &w.Service(stack.MongoSink).Process
			if down == stack.Mongo {
				process = w.Servers.Server(down)
			}
			stop := w.write(30)
			w.awaitFresh()
			process.Kill()
			time.Sleep(*outage / 4)
			quarter := w.peaks("a quarter into the outage")
			time.Sleep(*outage - *outage/4)
			assertFlat(t, quarter, w.peaks("at the end of the outage"))
			process.Start()
			stop()
			began := time.Now()
			w.MustBraid("wait", w.Name, "--timeout", "9m")
			t.Logf("caught up in %s", time.Since(began).Round(time.Second))
			w.peaks("after catching up")
			w.judgeSinks()
			w.judgeTopics()
		})
	}
}
