package joiner

import (
	"context"
	"errors"
	"maps"
	"time"

	"braid/pkg/bus"
	"braid/pkg/catalog"
)

const (
	// While records are written, the output's offsets are noted this often. A restart renders the later ones again.
	busyCheckpoint = 2 * time.Second
	// saveEvery is how often a store that changes goes to disk.
	saveEvery = time.Minute
	// idleCheckpoint only keeps FreshAt current.
	idleCheckpoint = 30 * time.Minute
)

var (
	errStale      = errors.New("the stage is further behind than tombstones live")
	errIncomplete = errors.New("a record lacks a column that the view uses: waiting for its table to be copied again")
)

// upkeep is what the worker does between batches.
type upkeep struct {
	// marks are input offsets that count as passed on once the backlog reaches their tasks.
	marks []mark
	// loadEnds are the inputs' ends when they were first seen whole.
	loadEnds bus.Offsets
	// freshEnds are the inputs' ends at freshAt, until they have been read.
	freshEnds                      bus.Offsets
	freshAt, checkpointAt, savedAt time.Time
	// written says that there is output since the last checkpoint, and unsaved that there is input since the last save.
	written, unsaved bool
	// settled says that a mark has fallen due, so what recovery found to differ is written.
	settled bool
	// wasFresh says that FreshAt has moved in this run. A load that outlasts tombstones would otherwise never end.
	wasFresh bool
}

type mark struct {
	task    uint64
	offsets bus.Offsets
}

func (w *worker) startProgress() {
	partitions := startOf(w.inputs).Partitions()
	w.partitions.Store(&partitions)
	w.upkeep.checkpointAt, w.upkeep.savedAt = time.Now(), time.Now()
}

// noteProgress follows a commit.
func (w *worker) noteProgress() {
	u := &w.upkeep
	latest, done := w.state.Backlog()
	// Under a steady load, a mark per task is enough: an earlier one is replaced only by one that falls due with it.
	if n := len(u.marks); n > 0 && u.marks[n-1].task == latest {
		u.marks = u.marks[:n-1]
	}
	u.marks = append(u.marks, mark{latest, startOf(w.inputs)})
	for u.unsaved = true; len(u.marks) > 0 && u.marks[0].task <= done; u.marks = u.marks[1:] {
		w.progress.Advance(u.marks[0].offsets)
		if !u.settled {
			u.settled = true
			w.task.Healthy()
		}
	}
}

func (w *worker) keepUp(ctx context.Context) error {
	if err := w.rest(); err != nil {
		return err
	}
	if !w.loaded.Load() {
		if err := w.finishLoad(ctx); err != nil {
			return err
		}
	} else if w.faults.incomplete {
		return errIncomplete
	}
	return w.checkpoint(ctx)
}

// finishLoad tells readers of the output that these shards are whole, once they are.
func (w *worker) finishLoad(ctx context.Context) (err error) {
	u := &w.upkeep
	if u.loadEnds == nil && (w.state.loaded() || w.whole(w.inputs)) {
		u.loadEnds, err = w.task.Cluster.Ends(ctx, *w.partitions.Load()...)
	}
	if err != nil || u.loadEnds == nil || !u.settled || w.progress.Behind(u.loadEnds) > 0 {
		return err
	}
	if err := w.faults.requireComplete(w.inputs); err != nil {
		return err
	}
	topic, shared := w.spec().Output, w.task.Topics[w.task.Lease.Topic]
	var loads []catalog.Load
	for id, shard := range w.state.Shards {
		shard.Loaded = true
		loads = append(loads, catalog.Load{
			Topic: topic.Name, TopicID: w.outputInfo.ID, Generation: topic.Generation,
			Shard: id, Shards: shared.Partitions, RootID: shared.ID,
			ForeignIDs: w.foreignIDs(), Accepted: w.task.Pipeline.Accepted,
		})
	}
	if err := w.task.Catalog.MarkLoaded(ctx, loads...); err != nil {
		return err
	}
	w.loaded.Store(true)
	w.changed.Notify()
	return w.commitState()
}

// checkpoint keeps the position's output offsets and FreshAt current.
func (w *worker) checkpoint(ctx context.Context) error {
	u, s := &w.upkeep, &w.state
	if u.freshEnds != nil && startOf(w.inputs).Behind(u.freshEnds) == 0 {
		s.FreshAt, u.freshEnds, u.wasFresh = u.freshAt, nil, true
	}
	every := min(idleCheckpoint, s.tombstoneLife/10)
	if u.written {
		every = min(every, busyCheckpoint)
	} else if u.unsaved {
		every = min(every, saveEvery)
	}
	if time.Since(u.checkpointAt) < max(every, idleWait) {
		return nil
	}
	if u.wasFresh && s.stale() {
		return errStale
	}
	now, topic := time.Now(), w.spec().Output.Name
	ends, err := w.task.Cluster.Ends(ctx, append(w.outputInfo.Whole(), *w.partitions.Load()...)...)
	if err != nil {
		return err
	}
	// The commit is fenced, which proves that no other replica wrote these shards' records below the ends.
	for _, shard := range s.Shards {
		shard.Output.advance(topic, ends)
	}
	if err := w.commit(true); err != nil {
		return err
	}
	if u.checkpointAt, u.written = now, false; u.freshEnds == nil {
		maps.DeleteFunc(ends, func(p bus.Partition, _ int64) bool { return p.Topic == topic })
		u.freshEnds, u.freshAt = ends, now
	}
	if now.Sub(u.savedAt) < saveEvery {
		return nil
	}
	u.savedAt, u.unsaved = now, false
	return s.store.Load().Save()
}
