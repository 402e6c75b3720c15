package joiner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/plan"
	"braid/pkg/replan"
	"braid/pkg/spec"
	"braid/pkg/stage"
	"braid/pkg/store"
	"braid/pkg/telemetry"
)

// maxSpans bounds the traced records of a batch, since a replay meets all that were ever sampled.
const maxSpans = 50

// worker runs this replica's shards of one stage.
type worker struct {
	task       *stage.Task
	view       spec.View
	index      int
	outputInfo bus.TopicInfo

	plan     *plan.Plan
	stage    *plan.Stage
	inputs   []*input
	output   output
	state    state
	faults   faults
	writer   *bus.Writer
	spans    telemetry.Spans
	upkeep   upkeep
	pace     pacer
	activity activity
	// failure is an error met where none can be returned. It stops the batch from being committed.
	failure error

	// The rest is shared with Flush and Status.
	partitions atomic.Pointer[[]bus.Partition]
	waitingFor atomic.Pointer[string]
	progress   bus.Progress
	loaded     atomic.Bool
	changed    bus.Signal
	// rebuild ends when a repair says that the state is not to be trusted.
	rebuild    context.Context
	askRebuild context.CancelFunc
}

func newWorker(task *stage.Task, view spec.View, index int) *worker {
	w := &worker{task: task, view: view, index: index, outputInfo: task.Topics[view.Stages[index].Output.Name]}
	w.rebuild, w.askRebuild = context.WithCancel(context.Background())
	return w
}

func (w *worker) spec() spec.Stage { return w.view.Stages[w.index] }

func (w *worker) fail(err error) { w.failure = cmp.Or(w.failure, err) }

func (w *worker) Run(ctx context.Context) (err error) {
	if w.plan, err = replan.View(w.task.Pipeline, w.view); err != nil {
		return err
	}
	w.stage = w.plan.Stages[w.index]
	w.newInputs()
	if err := w.checkForeignTables(); err != nil {
		return err
	}
	for _, topic := range w.view.Keeps {
		if slices.Contains(w.spec().Inputs, topic) {
			if err := w.task.Cluster.KeepRecords(ctx, topic); err != nil {
				return err
			}
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.rebuild, cancel)()
	defer func() { err = w.finish(err) }()
	if err := w.openState(ctx); err != nil {
		return err
	}
	consumed, err := w.takeOver(ctx)
	if err != nil {
		return err
	}
	if err := w.openOutput(ctx); err != nil {
		return err
	}
	if err := w.openFaults(ctx); err != nil {
		return err
	}
	if w.stage.Mode == plan.Table {
		return w.runTable(ctx)
	}
	return w.runStream(ctx, consumed)
}

// finish releases what the worker holds, and removes a state that is of no more use.
func (w *worker) finish(err error) error {
	w.spans.End(err)
	w.activity.end()
	if w.writer != nil {
		w.writer.Close()
	}
	switch {
	case w.rebuild.Err() != nil:
		w.task.Notice("rebuilding the cache: a repair asked for it")
		return w.state.discard(w.task.Dir)
	case errors.Is(err, store.ErrDamaged), errors.Is(err, bus.ErrOffsetGone), errors.Is(err, errStale):
		w.task.Notice("rebuilding the cache: %v", err)
		return errors.Join(err, w.state.discard(w.task.Dir))
	}
	return errors.Join(err, w.state.close())
}

// takeOver returns the group's offsets once no earlier holder of these shards can commit any more.
func (w *worker) takeOver(ctx context.Context) (bus.Offsets, error) {
	lease := w.task.Lease
	var group errgroup.Group
	for i, shard := range lease.Partitions {
		// A replica writes under the id of its first shard. Taking the id of each
		// shard gained ends a dead replica's transaction now, rather than when it times out.
		if i == 0 || !slices.Contains(w.state.Kept(), shard) {
			group.Go(func() error {
				writer, err := w.task.Cluster.NewWriter(ctx, fmt.Sprintf("%s.%d", lease.Group, shard))
				if i == 0 {
					w.writer = writer
				} else if err == nil {
					writer.Close()
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return lease.Committed(w.offsetNote())
}

// offsetNote ties a stream's offsets to the topics that they were read from and written to.
func (w *worker) offsetNote() string {
	return w.inputs[0].info.ID + " " + w.outputInfo.ID
}

// commit ends a batch: its records and letters go to Kafka, and then its state
// to the store. Unless fenced is set, a batch with neither skips Kafka.
func (w *worker) commit(fenced bool) error {
	letters, err := w.faults.letters()
	if err = cmp.Or(w.failure, err); err != nil {
		return err
	}
	if w.stage.Mode == plan.Fold {
		w.output.records = lastOfEachKey(w.output.records)
	}
	for _, records := range [][]bus.Record{w.output.records, letters} {
		for i := range records {
			if err := w.writer.Write(records[i]); err != nil {
				return err
			}
			fenced = true
		}
	}
	if fenced {
		if err := w.writer.CommitAs(w.task.Lease, startOf(w.inputs[:1]), w.offsetNote()); err != nil {
			return err
		}
	}
	w.spans.End(nil)
	w.task.Count(len(w.output.records))
	w.upkeep.written = w.upkeep.written || len(w.output.records) > 0
	w.pace.room -= int64(len(w.output.records))
	w.activity.note(w.output.records)
	w.output.reset()
	return w.commitState()
}

func (w *worker) Flush(ctx context.Context) error {
	if err := w.changed.Until(ctx, w.loaded.Load); err != nil {
		return err
	}
	if err := w.progress.CatchUp(ctx, w.task.Cluster, *w.partitions.Load()...); err != nil {
		return err
	}
	if w.stage.Mode != plan.Table {
		return nil
	}
	// Batches without output are not fenced. This fails if another replica has the shards by now.
	return w.task.Lease.Publish(w.progress.Of(w.spec().Inputs[0]))
}

func (w *worker) Status(ctx context.Context, status *api.UnitStatus) {
	status.StateBytes = w.state.diskBytes()
	if !w.loaded.Load() {
		status.State = api.UnitState_UNIT_STATE_LOADING
	}
	if topic := w.waitingFor.Load(); topic != nil {
		status.Detail = "waiting for the first load of " + *topic
	}
	if partitions := w.partitions.Load(); partitions != nil {
		status.LagRecords = w.progress.Lag(ctx, w.task.Cluster, *partitions...)
	}
}
