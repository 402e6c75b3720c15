package telemetry

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAScrapeHasWhatIsReportedDuringIt(t *testing.T) {
	rows, lag, delay := &Metric{Name: "rows_total", Counter: true}, &Metric{Name: "lag"}, &Metric{Name: "delay_seconds"}
	var metrics Metrics
	var delays Histogram
	var units []string
	reads := 0
	metrics.Observe(func(_ context.Context, report Report) {
		reads++
		for _, unit := range units {
			report(rows, 7, Labels{"unit": unit})
			report(lag, 2, Labels{"unit": unit})
		}
	}, rows, lag)
	metrics.ObserveHistogram(func(report func(*Histogram, Labels)) {
		for _, unit := range units {
			report(&delays, Labels{"unit": unit})
		}
	}, delay)
	handler, err := metrics.Handler(t.Context(), "joiner", "host:1")
	require.NoError(t, err)
	require.Zero(t, reads)
	scrape := func() string {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		require.Equal(t, http.StatusOK, reply.Code, reply.Body.String())
		return reply.Body.String()
	}

	for _, d := range []time.Duration{0, time.Second, 2 * time.Second, time.Hour} {
		delays.Add(d)
	}
	units = []string{"a", "é \"b\"\n"}
	for range 2 {
		lines := strings.Split(scrape(), "\n")
		require.Subset(t, lines, []string{
			"# TYPE rows_total counter", `rows_total{unit="a"} 7`, `rows_total{unit="é \"b\"\n"} 7`, "# TYPE lag gauge", `lag{unit="a"} 2`,
			`delay_seconds_bucket{unit="a",le="0.01"} 1`, `delay_seconds_bucket{unit="a",le="0.5"} 1`, `delay_seconds_bucket{unit="a",le="1"} 2`,
			`delay_seconds_bucket{unit="a",le="1800"} 3`, `delay_seconds_count{unit="a"} 4`, `delay_seconds_sum{unit="a"} 3603`,
		})
	}

	units = nil
	require.NotContains(t, scrape(), "unit=")

	// OpenTelemetry would fold all past the 2,000th into one.
	for i := range 2100 {
		units = append(units, strconv.Itoa(i))
	}
	require.Equal(t, len(units), strings.Count(scrape(), "\nlag{unit="))
}

func TestATraceTellsItsCommit(t *testing.T) {
	var spans Spans
	now := time.Now()
	parent := spans.BeginChange("capture", now.Add(-time.Hour), now)
	require.Regexp(t, "^00-[0-9a-f]{32}-[0-9a-f]{16}-00$", parent, "with tracing off, nobody is asked to record it")
	age, known := SinceCommit(spans.Begin("join", parent, now))
	require.True(t, known)
	require.GreaterOrEqual(t, age, time.Hour)
	require.LessOrEqual(t, age, time.Hour+time.Since(now)+time.Second)

	age, known = SinceCommit(spans.BeginChange("capture", now.Add(time.Hour), now))
	require.True(t, known)
	require.Zero(t, age)

	for _, foreign := range []string{
		"", "00-", strings.Repeat("é", 55), "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
		spans.BeginChange("capture", time.Unix(0, 0), now),
	} {
		_, known := SinceCommit(foreign)
		require.False(t, known, foreign)
	}
}
