package stage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/pkg/telemetry"
)

const (
	firstRetry  = 100 * time.Millisecond
	longestWait = 3 * time.Second
	keptNotices = 10
)

// ErrNotOwner says that this replica runs no share of a unit at present.
var ErrNotOwner = errors.New("this replica does not run the unit")

// runner keeps one unit running, for one version of its configuration.
type runner struct {
	service  *service.Service
	pipeline *spec.Pipeline
	unit     Unit
	config   string
	dir      string
	stop     context.CancelFunc
	stopped  chan struct{}
	// hurry cuts a wait before a retry short.
	hurry   chan struct{}
	records atomic.Int64
	latency telemetry.Histogram
	changed bus.Signal
	// failed is the host's.
	failed *bus.Signal

	mu      sync.Mutex
	topics  map[string]bus.TopicInfo
	rejoin  context.CancelFunc
	standby bool
	attempt *attempt
	fault   error
	faults  int
	// workerFault says that the fault is a worker's, which only a later worker can clear.
	workerFault bool
	notices     []*api.Notice
	meter       meter
}

// attempt is a running worker.
type attempt struct {
	task   *Task
	worker Worker
	// ctx ends, with Run's error as its cause, when the worker does.
	ctx context.Context
}

func (r *runner) update(change func()) {
	r.mu.Lock()
	change()
	r.mu.Unlock()
	r.changed.Notify()
}

func (r *runner) setFault(err error) {
	r.update(func() {
		if err != nil && (r.fault == nil || r.fault.Error() != err.Error()) {
			service.LogError("unit stopped", err, "pipeline", r.pipeline.Name, "unit", r.unit.Name)
		}
		if r.fault = err; err != nil {
			r.faults++
		} else {
			r.workerFault = false
		}
	})
	if err != nil {
		r.failed.Notify()
	}
}

func (r *runner) outdated() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Outdated(r.fault)
}

func (r *runner) notice(format string, args ...any) {
	what := fmt.Sprintf(format, args...)
	slog.Info(what, "pipeline", r.pipeline.Name, "unit", r.unit.Name)
	r.update(func() {
		r.notices = append(r.notices[max(0, len(r.notices)+1-keptNotices):], &api.Notice{Time: timestamppb.Now(), What: what})
	})
}

// persist calls try until ctx ends, waiting longer after each quick failure.
func (r *runner) persist(ctx context.Context, try func(context.Context) error) {
	for wait := firstRetry; ; wait = min(2*wait, longestWait) {
		began := time.Now()
		err := try(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > 2*longestWait || err == nil {
			wait = firstRetry
		}
		if err != nil {
			r.setFault(err)
		}
		select {
		case <-time.After(wait):
		case <-r.hurry:
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) topicNames() []string {
	names := slices.Clone(r.unit.Reads)
	for _, t := range r.unit.Writes {
		names = append(names, t.Name)
	}
	return names
}

// awaitTopics gives the writers of the unit's inputs a while to make them.
func (r *runner) awaitTopics(ctx context.Context) (map[string]bus.TopicInfo, error) {
	names := r.topicNames()
	for began := time.Now(); ; {
		topics, err := r.service.Cluster.Describe(ctx, names...)
		missing := slices.IndexFunc(names, func(name string) bool { return topics[name].ID == "" })
		if err != nil || missing < 0 {
			return topics, err
		}
		if time.Since(began) > longestWait {
			return nil, fmt.Errorf("topic %s does not exist yet", names[missing])
		}
		if err := bus.Sleep(ctx, max(5*time.Millisecond, time.Since(began)/10)); err != nil {
			return nil, err
		}
	}
}

// join gets the unit's topics ready and takes part in its group.
func (r *runner) join(ctx context.Context) error {
	cluster := r.service.Cluster
	if _, err := cluster.Ensure(ctx, r.unit.Writes...); err != nil {
		return err
	}
	topics, err := r.awaitTopics(ctx)
	if err != nil {
		return err
	}
	for _, t := range r.unit.Writes {
		if n := topics[t.Name].Partitions; n != t.Partitions {
			return problem.New("kafka.partitions", "topic %s has %d partitions, and the pipeline needs %d", t.Name, n, t.Partitions).
				WithFix("delete the topic: Braid makes and fills it again")
		}
	}
	ctx, rejoin := context.WithCancel(ctx)
	defer rejoin()
	r.update(func() {
		if r.topics, r.rejoin = topics, rejoin; !r.workerFault {
			r.fault = nil
		}
	})
	defer r.update(func() { r.topics = nil })
	err = cluster.Share(ctx, r.pipeline.Group(cluster.Prefix, r.unit.Unit), r.unit.Shared, func(ctx context.Context, lease *bus.Lease) {
		if len(lease.Partitions) > 0 {
			r.persist(ctx, func(ctx context.Context) error { return r.work(ctx, lease, topics) })
			return
		}
		r.update(func() { r.standby, r.fault = true, nil })
		<-ctx.Done()
		r.update(func() { r.standby = false })
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (r *runner) work(ctx context.Context, lease *bus.Lease, topics map[string]bus.TopicInfo) error {
	// A worker must never start on the word of a topic that has since been replaced.
	now, err := r.service.Cluster.Describe(ctx, r.topicNames()...)
	if err != nil || !r.checkTopics(topics, now) {
		return err
	}
	task := &Task{Service: r.service, Pipeline: r.pipeline, Unit: r.unit.Unit, Lease: lease, Topics: topics, Dir: r.dir, runner: r}
	ctx, end := context.WithCancelCause(ctx)
	a := &attempt{task: task, worker: r.unit.NewWorker(task), ctx: ctx}
	r.update(func() { r.attempt = a })
	err = a.worker.Run(ctx)
	r.update(func() { r.attempt, r.workerFault = nil, true })
	end(err)
	return err
}

// checkTopics starts the unit afresh, and returns false, if a topic is no longer what it was.
func (r *runner) checkTopics(was, now map[string]bus.TopicInfo) bool {
	for name, info := range was {
		if now[name] != info {
			r.notice("topic %s was deleted or changed: starting afresh", name)
			r.restart()
			return false
		}
	}
	return true
}

func (r *runner) restart() {
	r.update(func() {
		if r.rejoin != nil {
			r.rejoin()
		}
		r.topics, r.attempt = nil, nil
	})
}

// do calls f with the running worker. If the unit is failing it is tried again
// at once, so that the error returned is never older than the call.
func (r *runner) do(ctx context.Context, f func(context.Context, *attempt) error) error {
	var a *attempt
	var err error
	r.mu.Lock()
	faults := r.faults
	r.mu.Unlock()
	if waitErr := r.changed.Until(ctx, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		switch a = r.attempt; {
		case a != nil:
		case r.faults > faults && r.fault != nil:
			err = r.fault
		case r.standby:
			err = ErrNotOwner
		case problem.As(r.fault) != nil:
			select {
			case r.hurry <- struct{}{}:
			default:
			}
		}
		return a != nil || err != nil
	}); waitErr != nil {
		return waitErr
	}
	if err != nil {
		return err
	}
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	if err = f(call, a); err == nil || a.ctx.Err() == nil {
		return err
	}
	if cause := context.Cause(a.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return ErrNotOwner
}
