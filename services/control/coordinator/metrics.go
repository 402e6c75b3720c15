package coordinator

import (
	"context"
	"slices"

	"braid/pkg/api"
	"braid/pkg/service"
	"braid/pkg/telemetry"
)

var (
	pipelineState  = &telemetry.Metric{Name: "braid_pipeline_state", Help: "1 for the state that `braid status` shows, and 0 for the others."}
	kafkaReachable = &telemetry.Metric{Name: "braid_kafka_reachable", Help: "1 if control can read from Kafka."}
)

var pipelineStates = []string{Starting, Snapshotting, Running, Degraded, Stalled, Failed, Paused, Deleting}

// Observe adds to the service's metrics what no stage can say of itself, such as that it is not running.
func (c *Coordinator) Observe() {
	c.Metrics.Observe(func(ctx context.Context, report telemetry.Report) {
		status, err := c.GetStatus(ctx, &api.GetStatusRequest{})
		if err != nil {
			service.LogError("cannot read the pipelines' states for a scrape", err)
			return
		}
		away := slices.ContainsFunc(status.Problems, func(p *api.Problem) bool { return p.Code == kafkaUnreachable })
		report(kafkaReachable, telemetry.OneIf(!away), nil)
		for _, p := range status.Pipelines {
			report.State(pipelineState, p.State, pipelineStates, telemetry.Labels{"pipeline": p.Name})
		}
	}, pipelineState, kafkaReachable)
}
