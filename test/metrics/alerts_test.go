package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// madeUp is a scrape in which the pipelines busy, new and idle need no alert, and each of the others needs one.
// Its arguments are two counts that grow, the first at half the rate of the second.
const madeUp = `braid_kafka_reachable 0
braid_pipeline_state{pipeline="busy",state="stalled"} 0
braid_pipeline_state{pipeline="busy",state="degraded"} 0
braid_unit_state{pipeline="busy",unit="u",state="retrying"} 0
braid_unit_state{pipeline="busy",unit="u",state="running"} 1
braid_dead_letters{pipeline="busy",unit="u"} 0
braid_lag_records{pipeline="busy",unit="u"} 5000
braid_commit_to_sink_seconds_bucket{pipeline="busy",unit="u",le="60"} %[2]d
braid_commit_to_sink_seconds_bucket{pipeline="busy",unit="u",le="+Inf"} %[2]d
braid_lag_records{pipeline="new",unit="u"} 9e6
braid_unit_state{pipeline="new",unit="u",state="loading"} 1
braid_pipeline_state{pipeline="idle",state="paused"} 1
braid_retained_log_bytes{pipeline="idle",unit="u",replica="a"} 4e9
braid_retained_log_bytes{pipeline="idle",unit="u",replica="b"} 4e9
braid_commit_to_sink_seconds_bucket{pipeline="idle",unit="u",le="60"} 0
braid_commit_to_sink_seconds_bucket{pipeline="idle",unit="u",le="+Inf"} 9
braid_pipeline_state{pipeline="retrying",state="degraded"} 1
braid_unit_state{pipeline="retrying",unit="u",state="retrying"} 1
braid_unit_problem{pipeline="retrying",unit="u",code="c"} 1
braid_pipeline_state{pipeline="stalled",state="stalled"} 1
braid_pipeline_state{pipeline="broken",state="degraded"} 1
braid_dead_letters{pipeline="broken",unit="u"} 0
braid_pipeline_state{pipeline="parked",state="degraded"} 1
braid_dead_letters{pipeline="parked",unit="u"} 1
braid_lag_records{pipeline="behind",unit="u",replica="a"} 60000
braid_lag_records{pipeline="behind",unit="u",replica="b"} 60000
braid_unit_state{pipeline="behind",unit="u",state="loading"} 0
braid_commit_to_sink_seconds_bucket{pipeline="slow",unit="u",le="60"} %[1]d
braid_commit_to_sink_seconds_bucket{pipeline="slow",unit="u",le="300"} %[2]d
braid_commit_to_sink_seconds_bucket{pipeline="slow",unit="u",le="+Inf"} %[2]d
braid_retained_log_bytes{pipeline="holding",unit="u"} 6e9
`

func TestEachFaultRaisesItsOwnAlert(t *testing.T) {
	t.Parallel()
	var scrapes atomic.Int64
	replica := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := scrapes.Add(1)
		fmt.Fprintf(w, madeUp, n, 2*n)
	}))
	defer replica.Close()
	p := startPrometheus(t, strings.TrimPrefix(replica.URL, "http://"))
	p.expectAlerts("ALERTS", "BraidDeadLetters parked", "BraidKafkaUnreachable", "BraidLagging behind", "BraidLogHeld holding",
		"BraidPipelineDegraded broken", "BraidPipelineStalled stalled", "BraidSlowDelivery slow", "BraidUnitStopped retrying")

	replica.Close()
	// A rate outlasts its series by minutes.
	p.expectAlerts(`ALERTS{pipeline!="slow"}`, "BraidControlAbsent", "BraidReplicaDown")
}
