package stage

import (
	"context"
	"strings"

	"braid/pkg/api"
	"braid/pkg/telemetry"
)

var (
	unitState   = &telemetry.Metric{Name: "braid_unit_state", Help: "1 for the state of this replica's share of a unit, and 0 for the others."}
	unitProblem = &telemetry.Metric{Name: "braid_unit_problem", Help: "1, with its code, while an error stops the unit."}
	records     = &telemetry.Metric{Name: "braid_records_total", Help: "Records that the unit has written.", Counter: true}
	lag         = &telemetry.Metric{Name: "braid_lag_records", Help: "Offsets of input that a view or sink has yet to pass on."}
	stateBytes  = &telemetry.Metric{Name: "braid_state_bytes", Help: "Disk taken by the state of a view's stage."}
	deadLetters = &telemetry.Metric{Name: "braid_dead_letters", Help: "Records that the unit has parked."}
	latency     = &telemetry.Metric{Name: "braid_commit_to_sink_seconds", Help: "Time from a sampled change's commit in its source until the sink has stored it."}
)

// shownStates lacks STANDBY: a replica that stands by has no series of the unit.
var shownStates = []string{"STARTING", "LOADING", "RUNNING", "RETRYING", "FAILED"}

// Labels returns those of a unit's series.
func Labels(pipeline, unit string) telemetry.Labels {
	return telemetry.Labels{"pipeline": pipeline, "unit": unit}
}

func (h *Host) observe(metrics *telemetry.Metrics) {
	metrics.Observe(h.readUnits, unitState, unitProblem, records, lag, stateBytes, deadLetters)
	metrics.ObserveHistogram(h.readLatencies, latency)
}

func (h *Host) readUnits(ctx context.Context, report telemetry.Report) {
	for _, s := range h.Statuses(ctx, "") {
		if s.State == api.UnitState_UNIT_STATE_STANDBY {
			continue
		}
		labels := Labels(s.Pipeline, s.Unit)
		report.State(unitState, strings.TrimPrefix(s.State.String(), "UNIT_STATE_"), shownStates, labels)
		report(records, s.Records, labels)
		if s.Problem != nil {
			report(unitProblem, 1, labels.With("code", s.Problem.Code))
		}
		// Only a worker knows the rest, and a zero would pass for good news.
		if len(s.Partitions) == 0 {
			continue
		}
		report(deadLetters, s.DeadLetters, labels)
		switch kindOf(s.Unit) {
		case "view":
			report(stateBytes, s.StateBytes, labels)
			fallthrough
		case "sink":
			report(lag, s.LagRecords, labels)
		}
	}
}

func (h *Host) readLatencies(report func(*telemetry.Histogram, telemetry.Labels)) {
	for _, r := range h.list("") {
		r.mu.Lock()
		standby := r.standby
		r.mu.Unlock()
		if !standby && kindOf(r.unit.Name) == "sink" {
			report(&r.latency, Labels(r.pipeline.Name, r.unit.Name))
		}
	}
}

// kindOf returns "source", "view" or "sink".
func kindOf(unit string) string {
	kind, _, _ := strings.Cut(unit, ".")
	return kind
}
