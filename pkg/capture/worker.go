package capture

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/timestamppb"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// errAgain ends a session that has met something which only a start deals with.
var errAgain = errors.New("start again from what is stored")

// worker captures one source, in one session after another.
type worker struct {
	engine *engine
	task   *stage.Task
	source spec.Source
	// requests are run by the session's loop.
	requests chan func(*session) error
	shown    atomic.Pointer[progress]
	retained atomic.Int64
}

// progress is what status shows of the stored state.
type progress struct {
	tables  []*api.TableStatus
	notices []notice
}

func newWorker(e *engine, task *stage.Task, source spec.Source) *worker {
	return &worker{engine: e, task: task, source: source, requests: make(chan func(*session) error)}
}

// Run implements stage.Worker.
func (w *worker) Run(ctx context.Context) error {
	var lost error
	for {
		err := w.engine.with(ctx, w.task.Pipeline, w.source, func(db Source) error {
			err := runSession(ctx, w, db, lost)
			if lost = nil; errors.Is(err, ErrLost) || errors.Is(err, ErrRewound) {
				lost, err = err, errAgain
			}
			return err
		})
		if !errors.Is(err, errAgain) {
			return err
		}
	}
}

// ask has the session's loop run f, and waits until the session closes done. A session that ends first is followed by the next.
func (w *worker) ask(ctx context.Context, f func(s *session, done chan struct{}) error) error {
	for {
		done, ended := make(chan struct{}), make(chan (<-chan struct{}), 1)
		select {
		case w.requests <- func(s *session) error { ended <- s.ctx.Done(); return f(s, done) }:
		case <-ctx.Done():
			return ctx.Err()
		}
		select {
		case <-done:
			return nil
		case <-<-ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Flush implements stage.Worker.
func (w *worker) Flush(ctx context.Context) error {
	return w.ask(ctx, func(s *session, done chan struct{}) error {
		s.flushes = append(s.flushes, flush{fence: s.fences.want(), done: done})
		return s.checkTables(s.tables...)
	})
}

func (w *worker) startSnapshot(ctx context.Context, name string) error {
	var names []string
	for _, t := range w.source.Tables {
		names = append(names, t.String())
	}
	i := slices.Index(names, name)
	if i < 0 {
		return problem.New("source.unknown_table", "source %s does not capture %s", w.source.Name, name).WithFix("%s", problem.Suggest(name, names))
	}
	return w.ask(ctx, func(s *session, done chan struct{}) error {
		t := s.tables[i]
		if err := s.copyAgain(t); err != nil {
			return err
		}
		t.Snapshot.Trailing, t.trailFence = !t.topic.Stream, 0
		err := s.commit()
		if err == nil {
			close(done)
		}
		return err
	})
}

// Status implements stage.Worker.
func (w *worker) Status(_ context.Context, status *api.UnitStatus) {
	shown := w.shown.Load()
	if shown == nil {
		status.State, status.Detail = api.UnitState_UNIT_STATE_LOADING, "opening the database's log"
		return
	}
	status.Tables, status.RetainedBytes = shown.tables, w.retained.Load()
	if slices.ContainsFunc(shown.tables, func(t *api.TableStatus) bool { return t.Snapshot != api.SnapshotState_SNAPSHOT_STATE_DONE }) {
		status.State = api.UnitState_UNIT_STATE_LOADING
	}
	var earlier []*api.Notice
	for _, n := range shown.notices {
		if !slices.ContainsFunc(status.Notices, func(m *api.Notice) bool { return m.What == n.What }) {
			earlier = append(earlier, &api.Notice{Time: timestamppb.New(n.Time), What: n.What})
		}
	}
	status.Notices = append(earlier, status.Notices...)
}

// show makes the session's state that which status shows.
func (s *session) show() {
	shown := &progress{notices: slices.Clone(s.state.Notices)}
	for _, t := range s.tables {
		status := &api.TableStatus{Table: t.name, RowsCopied: t.Copied, RowsEstimated: t.estimate}
		switch {
		case t.Snapshot == nil:
			status.Snapshot = api.SnapshotState_SNAPSHOT_STATE_DONE
		case len(t.Snapshot.Unsplit)+len(t.Snapshot.Spans) > 0:
			status.Snapshot = api.SnapshotState_SNAPSHOT_STATE_COPYING
		default:
			status.Snapshot = api.SnapshotState_SNAPSHOT_STATE_SWEEPING
		}
		shown.tables, shown.notices = append(shown.tables, status), append(shown.notices, t.lacks...)
	}
	s.shown.Store(shown)
}
