package joiner

import (
	"context"
	"time"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/join"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
)

const (
	// idleWait is how long a reader waits for records when there is nothing else to do.
	idleWait = 100 * time.Millisecond
	// busyWait is the same while something other than a record is awaited.
	busyWait = 10 * time.Millisecond
)

// restore reads the stage's output from where the state left off. It returns how many of the records were these shards'.
func (w *worker) restore(ctx context.Context) (count int, err error) {
	topic := w.spec().Output
	byRoot, err := w.routerOf(ctx, w.index)
	if err != nil || w.stage.Mode == plan.Stream {
		return 0, err
	}
	if root := w.stage.Inputs[0]; root.Role == plan.Members && root.GroupWidth == 0 && w.state.Shards[byRoot(nil)] != nil {
		w.state.Seed(byRoot(nil))
	}
	from := bus.Offsets{}
	for _, shard := range w.state.Shards {
		shard.Output.lower(topic.Name, from)
	}
	decoder, shapes := format.NewDecoder(topic.Topic, w.task.Registry), map[*format.Shape]uint64{}
	key, scratch := row.Row{}, row.Row{}
	end, err := w.task.Cluster.ReadToEnd(ctx, from, func(batch []bus.Record) (err error) {
		for _, r := range batch {
			if key, err = decoder.Key(ctx, key[:0], r.Key); err != nil {
				return foreignRecord(&r, err)
			}
			shard := join.ShardOf(w.stage, key, byRoot)
			if mine := w.state.Shards[shard]; mine == nil || r.Offset < mine.Output[r.ID] {
				continue
			}
			shape, value, err := decoder.Value(ctx, scratch[:0], r.Value)
			switch {
			case problem.As(err) != nil:
				value = row.Row{} // it matches no rendering, and so is replaced
			case err != nil:
				return err
			case shape == nil:
				value = nil
			default:
				if scratch = value; shapes[shape] == 0 {
					shapes[shape] = join.ShapeHash(shape.Columns)
				}
			}
			w.state.Restore(shard, key, value, shapes[shape])
			count++
		}
		return w.hold()
	})
	for _, shard := range w.state.Shards {
		shard.Output.advance(topic.Name, end)
	}
	if err != nil {
		return 0, err
	}
	return count, w.hold()
}

func foreignRecord(r *bus.Record, err error) error {
	if p := problem.As(err); p != nil {
		return problem.New("view.foreign_record", "topic %s holds a record that Braid did not write, in partition %d at offset %d: %s", r.Topic, r.ID, r.Offset, p.What).
			WithFix("stop the other writer and delete the topic: Braid makes and fills it again")
	}
	return err
}

// hold ends a batch without writing anything.
func (w *worker) hold() error {
	if w.fail(w.state.Hold()); w.failure != nil {
		return w.failure
	}
	w.spans.End(nil)
	return w.commitState()
}

// read applies what the reader has, and calls end whenever the batch is full.
// It returns by how many offsets it moved. The caller ends the last batch.
func (w *worker) read(ctx context.Context, reader *bus.Reader, wait time.Duration, full join.Size, end func() error) (moved int64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	was := reader.Position()
	batch, err := reader.Poll(ctx, w.activity.patience(wait), batchLimit())
	if err != nil {
		return 0, err
	}
	w.activity.note(batch)
	for i := range batch {
		if err := w.apply(ctx, &batch[i]); err != nil {
			return 0, err
		}
		// The offsets stay behind for such a batch: applying its records again does no harm.
		if w.state.Full(full) {
			if err := end(); err != nil {
				return 0, err
			}
		}
	}
	now := reader.Position()
	for _, in := range w.inputs {
		in.offsets.advance(in.topic.Name, now)
	}
	return was.Behind(now), nil
}

// whole reports whether the inputs' writers have all finished their first loads.
func (w *worker) whole(inputs []*input) bool {
	for _, in := range inputs {
		if !w.task.Catalog.Loaded(in.topic, in.info) {
			w.waitingFor.Store(&in.topic.Name)
			return false
		}
	}
	w.waitingFor.Store(nil)
	return true
}

// catchUp reads inputs to their ends without writing. Unless the state has
// been whole before, those ends are taken only once the inputs are whole.
func (w *worker) catchUp(ctx context.Context, reader *bus.Reader, inputs []*input) error {
	var ends bus.Offsets
	for gated := !w.state.loaded(); ends == nil || reader.Position().Behind(ends) > 0; {
		moved, err := w.read(ctx, reader, busyWait, join.Usual, w.hold)
		if err == nil && moved > 0 {
			err = w.hold()
		} else if err == nil {
			err = w.rest()
		}
		if !gated && w.faults.incomplete {
			gated, ends = true, nil
		}
		if err == nil && ends == nil && (!gated || w.whole(inputs)) {
			ends, err = w.task.Cluster.Ends(ctx, startOf(inputs).Partitions()...)
		}
		if err != nil {
			return err
		}
	}
	return w.faults.requireComplete(inputs)
}
