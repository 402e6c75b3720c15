package bench

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
)

var (
	withPeers   = flag.Bool("peers", false, "run the Java stack too")
	rounds      = flag.Int("rounds", 1, "how many times to measure everything")
	orders      = flag.Int("orders", 300_000, "the size of the first load and of capture's snapshot; parent changes rewrite 30% of it")
	backlog     = flag.Int("backlog", 0, "the changes in a backlog (default a tenth of -orders)")
	stageRows   = flag.Int("stage", 0, "the rows of the joiner and sink alone, and the changes of capture's log (default 40% of -orders)")
	latencyFor  = flag.Duration("latency", 5*time.Second, "how long latency is measured, and each round of its warm-up lasts")
	rest        = flag.Duration("rest", 15*time.Second, "how long a pipeline rests before its idle CPU is measured, for a third as long, and then its memory")
	scale       = flag.Float64("scale", 1, "multiplies the sizes of Wide and Connectors")
	deadline    = flag.Duration("deadline", 8*time.Minute, "after this long, a measurement has failed")
	resultsFile = flag.String("results", "", "a `file` to append each result to")
)

// recorded are the results of this run so far.
var recorded []Result

// trial is one contender's turn at one scenario, with databases, topics and processes of its own.
type trial struct {
	*testing.B
	servers *harness.Servers
	// files is the root of a file sink.
	files string
	// base has what all the trial's results share. Round 0 is a warm-up, and is not recorded.
	base Result

	mu      sync.Mutex
	own     map[string]func() int // the ids of the contender's processes
	failure string
}

// try runs a trial, whose name in b is that of its scenario and then variant.
func try(b *testing.B, base Result, variant string, body func(*trial)) {
	base.Suite = strings.TrimPrefix(b.Name(), "Benchmark")
	b.Run(base.Row+"/"+variant, func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		t := &trial{B: b, base: base, own: map[string]func() int{}}
		t.servers, t.files = harness.Shared(t), b.TempDir()
		began := time.Now()
		b.Cleanup(func() {
			b.ReportMetric(time.Since(began).Seconds(), "s-in-all")
			if b.Failed() {
				base.Error = cmp.Or(t.failure, "see the output")
				t.record(base)
			}
		})
		defer func() {
			if cause := recover(); cause != nil {
				t.Errorf("%v\n%s", cause, debug.Stack())
			}
		}()
		// MongoDB would otherwise store the last trial's changes during this one.
		t.must(t.servers.Mongo().DB.Client().Database("admin").RunCommand(t.ctx(), bson.M{"fsync": 1}).Err())
		body(t)
	})
}

func (t *trial) Errorf(format string, args ...any) {
	t.Helper()
	t.mu.Lock()
	t.failure = cmp.Or(t.failure, fmt.Sprintf("%.400s", strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")))
	t.mu.Unlock()
	t.B.Errorf(format, args...)
}

func (t *trial) Fatalf(format string, args ...any) {
	t.Helper()
	t.Errorf(format, args...)
	t.FailNow()
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// ctx bounds a call to a server.
func (t *trial) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), *deadline)
	t.Cleanup(cancel)
	return ctx
}

func (t *trial) record(r Result) {
	if r.Round == 0 {
		return
	}
	fmt.Println(time.Now().Format(time.TimeOnly), r)
	recorded = append(recorded, r)
	if *resultsFile != "" {
		t.must(r.Append(*resultsFile))
	}
}

// timed measures work that returns once it is done. Record the result once the output is checked.
func (t *trial) timed(row string, size int, work func()) Result {
	m := t.meter()
	work()
	return m.result(row, size, time.Since(m.began))
}
