package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"braid/test/stack"
)

// stages are the services that a change in SQL Server passes through, in order.
var stages = []string{stack.CaptureMSSQL, stack.Joiner, stack.MongoSink}

// trace is the part of Jaeger's answer that says which services took part.
type trace struct {
	ID        string `json:"traceID"`
	Processes map[string]struct {
		Service string `json:"serviceName"`
	} `json:"processes"`
}

// isChange tells a change's trace from that of 'braid wait', which reaches every stage too, but from control.
func (t trace) isChange() bool {
	var services []string
	for _, process := range t.Processes {
		services = append(services, process.Service)
	}
	slices.Sort(services)
	return slices.Equal(slices.Compact(services), slices.Sorted(slices.Values(stages)))
}

// findTrace returns the id of the trace of a change made since some time, once all its spans have arrived.
func findTrace(ctx context.Context, jaegerURL string, since time.Time) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		traces, err := searchTraces(ctx, fmt.Sprintf("%s/api/traces?service=%s&start=%d&limit=100", jaegerURL, stack.MongoSink, since.UnixMicro()))
		if found := slices.IndexFunc(traces, trace.isChange); found >= 0 {
			return traces[found].ID, nil
		}
		if err != nil {
			return "", fmt.Errorf("found no trace of the rename through %s in Jaeger: %w", strings.Join(stages, ", "), err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func searchTraces(ctx context.Context, url string) ([]trace, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Data []trace `json:"data"`
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Data, err
}
