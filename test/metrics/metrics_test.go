package metrics

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

const (
	source, view, sink = `unit="source.store"`, `unit="view.some"`, `unit="sink.copy"`
	latency            = "braid_commit_to_sink_seconds"
)

func TestMetricsFollowTwoPipelines(t *testing.T) {
	t.Parallel()
	w := watch(t, []string{stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink})
	prometheus := startPrometheus(t, slices.Collect(maps.Values(w.metrics))...)
	parks, stops := w.Name+"_parks", w.Name+"_stops"
	w.apply(parks, "")
	w.expect(func(s scrape) []error {
		checks := []error{
			s.is(100, "braid_records_total", source), s.is(90, "braid_records_total", view), s.is(90, "braid_records_total", sink),
			s.is(0, "braid_lag_records", view), s.is(0, "braid_lag_records", sink), s.within(1, math.MaxInt32, "braid_state_bytes", view),
			s.is(0, latency+"_count", sink), s.lacks("braid_unit_problem"),
			s.is(1, "braid_pipeline_state", `state="running"`), s.is(1, "braid_kafka_reachable"),
		}
		for _, unit := range []string{source, view, sink} {
			checks = append(checks, s.is(0, "braid_dead_letters", unit),
				s.is(1, "braid_unit_state", unit, `state="running"`), s.is(0, "braid_unit_state", unit, `state="failed"`))
		}
		return checks
	})
	w.timeAChange(parks)

	w.apply(stops, "on_error: stop")
	w.pg.Exec("UPDATE items SET n = -1 WHERE id = 7")
	w.expect(func(s scrape) []error {
		return []error{
			s.is(1, "braid_dead_letters", parks, sink), s.is(1, "braid_unit_state", parks, sink, `state="running"`),
			s.is(1, "braid_pipeline_state", parks, `state="degraded"`), s.lacks("braid_unit_problem", parks),
			s.is(1, "braid_unit_state", stops, sink, `state="failed"`), s.is(0, "braid_unit_state", stops, sink, `state="running"`),
			s.is(1, "braid_unit_problem", stops, sink, `code="mongo.validator"`), s.is(1, "braid_pipeline_state", stops, `state="failed"`),
		}
	})
	prometheus.checkQueries()
	// Two alerts depend on what else the machine does.
	prometheus.expectAlerts(`ALERTS{pipeline!="", alertname!~"BraidLogHeld|BraidSlowDelivery"}`, "BraidDeadLetters "+parks, "BraidUnitStopped "+stops)
	w.checkNames()

	w.MustBraid("delete", stops)
	w.pg.Exec("UPDATE items SET n = 7 WHERE id = 7")
	w.expect(func(s scrape) []error { return []error{s.lacks(stops), s.is(0, "braid_dead_letters", sink)} })

	w.Service(stack.MongoSink).Stop()
	w.expect(func(s scrape) []error { return []error{s.is(1, "braid_pipeline_state", `state="stalled"`)} })
}

func TestMetricsNeedTheToken(t *testing.T) {
	t.Parallel()
	address := stack.Loopback(harness.FreePort(t))
	harness.Deploy(t, harness.Only(stack.MongoSink), harness.Env("BRAID_TOKEN="+token, "BRAID_METRICS_LISTEN="+address))
	for sent, want := range map[string]int{"": 401, "open": 401, token: 200} {
		status, _, err := harness.Get("http://"+address+"/metrics", sent)
		require.NoError(t, err)
		require.Equal(t, want, status, sent)
	}
}

// timeAChange holds a change up before capture reads it, and checks that its time counts from the commit.
// A unit that starts afresh meanwhile may lose the sample, so it tries until one is counted.
func (w *watched) timeAChange(pipeline string) {
	const held = 300 * time.Millisecond
	total := func(s scrape, name string) (sum float64) {
		for _, one := range s.with(name) {
			sum += one.value
		}
		return sum
	}
	capture := w.Service(stack.CapturePostgres)
	harness.Eventually(w.t, func() error {
		before, began := w.scrape(), time.Now()
		capture.Freeze()
		w.pg.Exec("UPDATE items SET n = n + 1 WHERE id = 1")
		time.Sleep(held)
		capture.Thaw()
		w.Wait(pipeline)
		after, was := w.scrape(), total(before, latency+"_sum")
		return errors.Join(
			after.is(total(before, latency+"_count")+1, latency+"_count"),
			after.within(was+held.Seconds(), was+time.Since(began).Seconds()+0.001, latency+"_sum"))
	})
}

// checkNames compares the scrapes with the manual, and looks for labels that could hold a value or a password.
func (w *watched) checkNames() {
	manual := read(w.t, "docs/operations.md")
	for _, s := range w.scrape().with("braid_") {
		name := metricName.FindString(s.name)
		if strings.HasPrefix(name, latency) {
			name = latency
		}
		require.Contains(w.t, manual, "| `"+name+"` |")
		for _, m := range matcher.FindAllStringSubmatch(s.name, -1) {
			require.Contains(w.t, []string{"pipeline", "unit", "state", "code", "le"}, m[1], s.name)
		}
	}
}

func TestEachSeriesComesFromOneReplica(t *testing.T) {
	t.Parallel()
	w := watch(t, []string{stack.Control, stack.CapturePostgres, stack.Joiner}, "OTEL_SDK_DISABLED=true")
	// A lone partition goes to the replica whose address sorts first.
	sinks := []*harness.Replica{w.replica(stack.MongoSink), w.replica(stack.MongoSink)}
	slices.SortFunc(sinks, func(a, b *harness.Replica) int { return strings.Compare(a.Addr, b.Addr) })
	sinks[1].Start()
	w.apply(w.Name, "partitions: 1")
	w.timeAChange(w.Name) // with no tracing

	sinks[0].Start()
	w.replica(stack.CapturePostgres).Start()
	w.expect(func(s scrape) []error {
		checks := []error{
			s.is(1, "braid_unit_state", sink, `state="running"`), s.is(1, "braid_unit_state", source, `state="running"`),
			s.within(1, math.MaxInt64, "braid_retained_log_bytes", source),
		}
		for _, one := range s.with(sink) {
			if one.from != sinks[0] {
				checks = append(checks, fmt.Errorf("the unit's earlier replica still has %s", one.name))
			}
		}
		return checks
	})

	w.MustBraid("pause", w.Name)
	w.expect(func(s scrape) []error { return []error{s.lacks("braid_unit_state"), s.lacks(sink)} })
	held := func() float64 {
		text := w.pg.Strings("SELECT (pg_current_wal_lsn() - restart_lsn)::text FROM pg_replication_slots WHERE database = current_database()")[0]
		bytes, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		return bytes
	}
	for megabytes := range 2 {
		w.pg.Exec("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1 << 20))")
		harness.Eventually(t, func() error {
			// Other tests write WAL too.
			least, s, most := held(), w.scrape(), held()
			return errors.Join(s.within(max(least, float64((megabytes+1)<<20)), most, "braid_retained_log_bytes", source),
				s.is(1, "braid_pipeline_state", `state="paused"`))
		})
	}

	w.MustBraid("delete", w.Name)
	w.expect(func(s scrape) []error { return []error{s.lacks("pipeline=")} })
}
