package stage

import (
	"context"
	"slices"
	"sync"
	"time"

	"braid/pkg/api"
	"braid/pkg/problem"
)

// meter turns a count into its rate over the last interval between readings.
type meter struct {
	at        time.Time
	count     int64
	perSecond float64
}

func (m *meter) read(count int64) {
	now := time.Now()
	if !m.at.IsZero() {
		m.perSecond = float64(count-m.count) / now.Sub(m.at).Seconds()
	}
	m.at, m.count = now, count
}

// Statuses describes this replica's units of a pipeline, or of all for no name.
func (h *Host) Statuses(ctx context.Context, pipeline string) []*api.UnitStatus {
	runners := h.list(pipeline)
	units := make([]*api.UnitStatus, len(runners))
	var asking sync.WaitGroup
	for i, r := range runners {
		asking.Go(func() { units[i] = r.status(ctx) })
	}
	asking.Wait()
	return units
}

func (r *runner) status(ctx context.Context) *api.UnitStatus {
	r.mu.Lock()
	a, fault, standby := r.attempt, r.fault, r.standby
	s := &api.UnitStatus{
		Pipeline: r.pipeline.Name, Unit: r.unit.Name, Replica: r.service.Address, State: api.UnitState_UNIT_STATE_STARTING,
		Records: r.records.Load(), RecordsPerSecond: r.meter.perSecond, Notices: slices.Clone(r.notices),
	}
	r.mu.Unlock()
	if a != nil {
		s.State, s.Partitions, s.DeadLetters = api.UnitState_UNIT_STATE_RUNNING, a.task.Lease.Partitions, a.task.deadLetters.Load()
		a.worker.Status(ctx, s)
	}
	switch {
	case standby:
		s.State = api.UnitState_UNIT_STATE_STANDBY
	case problem.As(fault) != nil:
		s.State, s.Problem = api.UnitState_UNIT_STATE_FAILED, api.NewProblem(problem.As(fault))
	case fault != nil:
		s.State, s.Problem = api.UnitState_UNIT_STATE_RETRYING, api.NewProblem(problem.From(fault, "stage.retrying"))
	}
	return s
}
