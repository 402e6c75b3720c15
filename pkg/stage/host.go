package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/service"
	"braid/pkg/spec"
)

// Rates are read and topics checked this often. While nothing is written, topics are checked only every so many times.
const inspectEvery, idleInspections = 2 * time.Second, 3

type unitKey struct{ pipeline, unit string }

// Host runs one engine's units in a service.
type Host struct {
	service *service.Service
	engine  Engine

	// reconciling guards seen, and is held while runners stop and start.
	reconciling sync.Mutex
	seen        []*catalog.Definition
	closed      bool

	mu      sync.Mutex
	runners map[unitKey]*runner
	// failed is notified each time that a unit fails.
	failed bus.Signal
}

// NewHost registers StageService and the units' metrics with the service. Run does the work.
func NewHost(s *service.Service, engine Engine) *Host {
	h := &Host{service: s, engine: engine, runners: map[unitKey]*runner{}}
	api.RegisterStageServiceServer(s.Server, &server{host: h})
	h.observe(&s.Metrics)
	return h
}

// Run keeps the units running until ctx ends, and returns once they have stopped.
func (h *Host) Run(ctx context.Context) error {
	go h.keepInspecting(ctx)
	err := h.service.Catalog.Until(ctx, func() bool {
		h.reconcile()
		return false
	})
	h.reconciling.Lock()
	defer h.reconciling.Unlock()
	h.closed = true
	h.stop(h.list(""))
	return err
}

func (h *Host) keepInspecting(ctx context.Context) {
	for turn := 1; bus.Sleep(ctx, inspectEvery) == nil; turn++ {
		runners, due := h.list(""), turn%idleInspections == 0
		for _, r := range runners {
			r.mu.Lock()
			r.meter.read(r.records.Load())
			due = due || r.meter.perSecond > 0 || r.fault != nil
			r.mu.Unlock()
		}
		if !due {
			continue
		}
		if err := h.inspect(ctx, runners); err != nil && ctx.Err() == nil {
			service.LogError("cannot check topics", err)
		}
	}
}

// Do calls f with the worker that runs this replica's share of a unit, as the
// pipeline was stored before the call. It returns ErrNotOwner if there is no
// share, and the worker's error if that stops first.
func (h *Host) Do(ctx context.Context, pipeline, unit string, f func(context.Context, *Task, Worker) error) error {
	if err := h.sync(ctx); err != nil {
		return err
	}
	h.mu.Lock()
	r := h.runners[unitKey{pipeline, unit}]
	h.mu.Unlock()
	if r == nil {
		return ErrNotOwner
	}
	if err := h.inspect(ctx, []*runner{r}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-r.stopped:
			cancel(ErrNotOwner)
		case <-ctx.Done():
		}
	}()
	return r.do(ctx, func(ctx context.Context, a *attempt) error { return f(ctx, a.task, a.worker) })
}

func (h *Host) sync(ctx context.Context) error {
	if err := h.service.Catalog.Sync(ctx); err != nil {
		return err
	}
	h.reconcile()
	return h.service.Catalog.Unreadable().Err()
}

// list returns a pipeline's runners, or all for no name, in order.
func (h *Host) list(pipeline string) []*runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	runners := slices.DeleteFunc(slices.Collect(maps.Values(h.runners)), func(r *runner) bool {
		return pipeline != "" && r.pipeline.Name != pipeline
	})
	slices.SortFunc(runners, func(a, b *runner) int { return strings.Compare(a.dir, b.dir) })
	return runners
}

func (h *Host) inspect(ctx context.Context, runners []*runner) error {
	var names []string
	were := make([]map[string]bus.TopicInfo, len(runners))
	for i, r := range runners {
		r.mu.Lock()
		were[i] = r.topics
		r.mu.Unlock()
		names = slices.AppendSeq(names, maps.Keys(were[i]))
	}
	now, err := h.service.Cluster.Describe(ctx, names...)
	if err != nil {
		return err
	}
	for i, r := range runners {
		r.checkTopics(were[i], now)
	}
	return nil
}

// reconcile stops and starts runners until they match the catalog.
func (h *Host) reconcile() {
	h.reconciling.Lock()
	defer h.reconciling.Unlock()
	pipelines := h.service.Catalog.Pipelines()
	if h.closed || h.seen != nil && slices.Equal(pipelines, h.seen) {
		return
	}
	// Only the pipelines that have changed are gone over.
	same := map[string]bool{}
	for _, d := range pipelines {
		i, found := slices.BinarySearchFunc(h.seen, d.Name, func(was *catalog.Definition, name string) int { return strings.Compare(was.Name, name) })
		same[d.Name] = found && h.seen[i] == d
	}
	h.seen = pipelines
	wanted := map[unitKey]*runner{}
	for _, d := range pipelines {
		if d.State == spec.Running && !same[d.Name] {
			for _, u := range h.engine.Units(&d.Pipeline) {
				wanted[unitKey{d.Name, u.Name}] = h.newRunner(&d.Pipeline, u)
			}
		}
	}
	h.stop(slices.DeleteFunc(h.list(""), func(r *runner) bool {
		key := unitKey{r.pipeline.Name, r.unit.Name}
		unchanged := same[key.pipeline] || wanted[key] != nil && wanted[key].config == r.config
		if unchanged {
			delete(wanted, key)
		}
		return unchanged
	}))
	h.removeUnusedCaches(pipelines)
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, r := range wanted {
		var ctx context.Context
		ctx, r.stop = context.WithCancel(context.Background())
		h.runners[key] = r
		go func() {
			defer close(r.stopped)
			r.persist(ctx, r.join)
		}()
	}
}

func (h *Host) newRunner(p *spec.Pipeline, u Unit) *runner {
	deadLetters := bus.Topic{Name: p.DeadLetterTopic(h.service.Cluster.Prefix), Partitions: 1}
	u.Writes = append(slices.Clone(u.Writes), deadLetters)
	if u.Shared == "" {
		u.Shared = deadLetters.Name
	}
	config, err := json.Marshal([]any{p.ID, p.StopOnError, p.Accepted, u.Config})
	if err != nil {
		panic(fmt.Sprintf("the configuration of unit %s is not plain data: %v", u.Name, err))
	}
	return &runner{
		service: h.service, pipeline: p, unit: u, config: string(config), dir: h.cacheDir(p, u.Unit),
		stopped: make(chan struct{}), hurry: make(chan struct{}, 1), failed: &h.failed,
	}
}

func (h *Host) stop(runners []*runner) {
	for _, r := range runners {
		r.stop()
	}
	for _, r := range runners {
		<-r.stopped
		h.mu.Lock()
		delete(h.runners, unitKey{r.pipeline.Name, r.unit.Name})
		h.mu.Unlock()
	}
}

func (h *Host) cacheDir(p *spec.Pipeline, u spec.Unit) string {
	return filepath.Join(h.service.DataDir, p.Name+"."+u.Name+"."+p.ID)
}

func (h *Host) removeUnusedCaches(pipelines []*catalog.Definition) {
	if len(h.service.Catalog.Unreadable()) > 0 {
		return // a cache may be that of a pipeline which a newer release stored
	}
	used := map[string]bool{}
	for _, d := range pipelines {
		for _, u := range d.Units() {
			used[h.cacheDir(&d.Pipeline, u)] = d.State != spec.Deleting
		}
	}
	entries, _ := os.ReadDir(h.service.DataDir) // no folder, no caches
	for _, entry := range entries {
		if dir := filepath.Join(h.service.DataDir, entry.Name()); !used[dir] {
			if err := os.RemoveAll(dir); err != nil {
				service.LogError("cannot remove an unused cache", err)
			}
		}
	}
}
