package sink

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"braid/pkg/bus"
	"braid/test/harness"
)

// expectTrace writes a record as a sampled one, and wants its trace to have all the mentions.
func (r *rig) expectTrace(record bus.Record, mentions ...string) {
	r.t.Helper()
	trace := fmt.Sprintf("%032x", time.Now().UnixNano())
	record.Trace = "00-" + trace + "-00000000000000aa-01"
	r.write(record)
	r.flush(0)
	harness.Eventually(r.t, func() error {
		response, err := http.Get(r.deploy.Servers.JaegerURL + "/api/traces/" + trace)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		for _, want := range mentions {
			if !strings.Contains(string(body), want) {
				return fmt.Errorf("no %s in %s", want, body)
			}
		}
		return err
	})
}

// measureLoad times the service as it loads b.N orders that are in the topic already.
func (r *rig) measureLoad(b *testing.B) {
	r.start().flush(0)
	r.pause()
	for id := range b.N {
		if r.write(r.record(idKey(id), orderRow(id, 0))); id%50_000 == 0 {
			r.commit()
		}
	}
	r.commit()
	measure(b, r.replicas[0].Pid(), func() {
		r.resume()
		r.flush(0)
	})
	b.ReportMetric(float64(r.replicas[0].PeakRSS()>>20), "peak-MB")
	r.replicas[0].Stop() // which finishes any profile
}
