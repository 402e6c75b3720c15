package telemetry

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// bounds are the buckets' upper ends, in seconds.
var bounds = [...]float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800}

// Histogram counts durations. It is safe for concurrent use, and the zero value is ready.
type Histogram struct {
	mu      sync.Mutex
	buckets [len(bounds) + 1]uint64
	count   uint64
	seconds float64
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	bucket, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.buckets[bucket]++
	h.count++
	h.seconds += d.Seconds()
}

func (h *Histogram) point(labels Labels) metricdata.HistogramDataPoint[float64] {
	h.mu.Lock()
	defer h.mu.Unlock()
	return metricdata.HistogramDataPoint[float64]{
		Attributes: labels.set(), Bounds: bounds[:], BucketCounts: slices.Clone(h.buckets[:]), Count: h.count, Sum: h.seconds,
	}
}
