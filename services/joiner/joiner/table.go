package joiner

import (
	"context"
	"slices"

	"braid/pkg/join"
	"braid/pkg/plan"
)

// drainRoots is how much of the backlog one batch takes.
const drainRoots = 8000

// runTable recovers, and then keeps the output equal to the inputs.
func (w *worker) runTable(ctx context.Context) error {
	w.startProgress()
	restored, err := w.restore(ctx)
	if err != nil {
		return err
	}
	// In a first load there is nothing to compare with, so roots are written as
	// they arrive, once all that they join is whole.
	root, first, rest := w.inputs[0], w.inputs, w.inputs[:0]
	if len(w.state.Kept()) == 0 && restored == 0 && root.Role == plan.Root && !slices.Contains(w.spec().Inputs[1:], root.topic.Name) {
		first, rest = w.inputs[1:], w.inputs[:1]
	}
	reader, err := w.task.Cluster.NewReader(startOf(first))
	if err != nil {
		return err
	}
	defer reader.Close()
	if err := w.catchUp(ctx, reader, first); err != nil {
		return err
	}
	if err := reader.Add(startOf(rest)); err != nil {
		return err
	}
	for pending := true; ; pending = false {
		latest, done := w.state.Backlog()
		wait, drain := idleWait, done < latest && w.pace.allows(ctx)
		if drain {
			wait = 0
		} else if done < latest || !w.loaded.Load() {
			wait = busyWait
		}
		moved, err := w.read(ctx, reader, wait, join.Usual, w.render)
		if err == nil && moved >= burstRecords && done == latest && w.loaded.Load() {
			err = w.takeBurst(ctx, reader)
		}
		if err != nil {
			return err
		}
		if drain {
			w.state.Drain(min(drainRoots, shareOf(batchRecords)))
		}
		if moved > 0 || drain || pending {
			if err := w.render(); err != nil {
				return err
			}
			w.noteProgress()
		}
		if err := w.keepUp(ctx); err != nil {
			return err
		}
	}
}

// render ends a batch by writing what it changes.
func (w *worker) render() error {
	if err := w.state.Render(&w.output); err != nil {
		return err
	}
	return w.commit(false)
}
