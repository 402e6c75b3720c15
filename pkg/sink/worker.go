package sink

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/stage"
)

// worker runs a replica's share of a sink, as one session after another.
type worker struct {
	task   *stage.Task
	driver Driver
	name   string

	session atomic.Pointer[session]
	started bus.Signal
}

// reload ends a session whose round can no longer be trusted.
type reload struct{ round, why string }

func (r *reload) Error() string { return r.why }

func (w *worker) Run(ctx context.Context) error {
	return withTarget(w.task.Service, drivers{w.driver}, w.task.Pipeline, w.name, func(b *binding) error {
		o := &opener{binding: b, task: w.task}
		for {
			err := w.runSession(ctx, o)
			if o.reload, _ = errors.AsType[*reload](err); o.reload == nil && !errors.Is(err, ErrFenced) {
				return err
			}
			if err := bus.Sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	})
}

func (w *worker) runSession(ctx context.Context, o *opener) error {
	s, err := o.open(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	w.session.Store(s)
	defer w.session.Store(nil)
	w.started.Notify()
	return s.run()
}

func (w *worker) Flush(ctx context.Context) error {
	for {
		var s *session
		if err := w.started.Until(ctx, func() bool {
			s = w.session.Load()
			return s != nil && s.ctx.Err() == nil
		}); err != nil {
			return err
		}
		call, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(s.ctx, cancel)
		err := s.flush(call)
		stop()
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		// Either another session follows, or Run returns the cause.
		s.end(err)
	}
}

func (w *worker) Status(ctx context.Context, status *api.UnitStatus) {
	s := w.session.Load()
	if s == nil {
		status.State, status.Detail = api.UnitState_UNIT_STATE_LOADING, "opening the "+w.driver.Noun
		return
	}
	status.LagRecords = s.progress.Lag(ctx, s.task.Cluster, s.partitions...)
	switch {
	case !s.loaded.Load() && !s.inputWhole():
		status.Detail = "waiting for a whole load of " + s.topic.Name
	case !s.loaded.Load():
		status.Detail = "loading " + s.String()
	case s.ledger.Sweeping:
		status.Detail = "sweeping " + s.String()
	default:
		return
	}
	status.State = api.UnitState_UNIT_STATE_LOADING
}
