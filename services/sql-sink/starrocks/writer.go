package starrocks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"braid/pkg/problem"
	"braid/pkg/sink"
)

// progress is the value of a partition's slot.
type progress struct {
	// Revision is that of the ledger under which the slot was last taken.
	Revision   string          `json:"revision"`
	Checkpoint sink.Checkpoint `json:"checkpoint"`
	Pending    *pending        `json:"pending,omitempty"`
	// Label is that of the writer's next transaction, for its successor to roll back.
	Label string `json:"label"`
	// Deleting is set, and new each time, while the writer is deleting rows that it found unmarked.
	Deleting string `json:"deleting,omitempty"`
}

// pending is a prepared transaction, and the checkpoint that holds if it is committed.
type pending struct {
	Label      string          `json:"label"`
	Checkpoint sink.Checkpoint `json:"checkpoint"`
	Prepared   time.Time       `json:"prepared"`
	// Asked is the pipeline's count of accepts when the user was asked about it.
	Asked *int64 `json:"asked,omitempty"`
}

// writer commits one partition's batches.
type writer struct {
	*target
	progress
	entry  entry
	ledger sink.Ledger
}

// takeOver fences a partition's writer, once its last transaction has ended.
// edit may change the progress, and says whether to go ahead. If not, the writer is nil.
func (t *target) takeOver(ctx context.Context, l sink.Ledger, id int32, edit func(*progress) bool) (*writer, error) {
	for {
		w := &writer{target: t, ledger: l, entry: t.journal.get(t.slot(id))}
		w.Checkpoint = sink.Checkpoint{Version: l.Version, Partition: id, Written: time.Now()}
		// In this order, a newer ledger that is not seen here has yet to take the slot.
		if _, now, err := t.ledger(); err != nil {
			return nil, err
		} else if now == nil || now.Revision != l.Revision {
			return nil, sink.ErrFenced
		}
		if err := w.entry.decode(&w.progress); err != nil || !edit(&w.progress) {
			return nil, err
		}
		unused := w.Label
		err := w.resolve(ctx)
		if err == nil {
			w.Revision, w.Pending, w.Label, w.Deleting = l.Revision, nil, newLabel(), ""
			err = w.store(ctx)
		}
		if errors.Is(err, sink.ErrFenced) {
			continue // the last writer got one more step in
		} else if err != nil {
			return nil, err
		}
		if unused != "" {
			t.rollBack(ctx, unused)
		}
		return w, nil
	}
}

// resolve sees another writer's pending transaction to its end, and moves the checkpoint if it was committed.
func (w *writer) resolve(ctx context.Context) error {
	p := w.Pending
	if p == nil {
		return nil
	} else if p.Checkpoint.TargetID != w.ledger.Basis.TargetID {
		w.rollBack(ctx, p.Label)
		return nil
	}
	state, err := w.loader.commit(ctx, p.Label)
	if err != nil {
		return err
	}
	// A prepared transaction is never forgotten. So this one has ended, and if it is too young to have expired, by a commit.
	// Upserts can simply be repeated.
	if state == unknown && w.Appends {
		if time.Since(p.Prepared) > preparedLife/2 && (p.Asked == nil || w.Accepted <= *p.Asked) {
			return w.askUser(ctx)
		}
		state = visible
	}
	if state == visible {
		p.Checkpoint.Epoch = w.Checkpoint.Epoch
		w.Checkpoint = p.Checkpoint
	}
	return nil
}

func (w *writer) askUser(ctx context.Context) error {
	p := w.Pending
	if p.Asked == nil {
		p.Asked = &w.Accepted
		if err := w.store(ctx); err != nil {
			return err
		}
	}
	return problem.New("starrocks.undecided", "StarRocks no longer knows whether load %s into %s, of offsets %d to %d in partition %d, was committed or expired",
		p.Label, w.Name(), w.Checkpoint.Offset, p.Checkpoint.Offset-1, w.Checkpoint.Partition).
		WithFix("look for its rows, or for the label in fe.log, and load any that are missing; `braid resume --accept %s` then goes on after them", w.ledger.Owner.Pipeline)
}

func (w *writer) store(ctx context.Context) (err error) {
	w.entry, err = w.journal.replace(ctx, w.entry, w.progress)
	return err
}

func (w *writer) Close() {}

func (w *writer) Apply(ctx context.Context, changes []*sink.Change, next sink.Checkpoint) ([]sink.Reject, error) {
	if w.ledger.Sweeping {
		if err := w.mark(ctx, changes); err != nil {
			return nil, err
		}
	}
	// No row has a key that the table cannot hold.
	changes = slices.DeleteFunc(slices.Clone(changes), func(c *sink.Change) bool { return c.Action == sink.Keep || c.Action == sink.Delete && !storable(c.ID) })
	err := w.commit(ctx, changes, next)
	if !errors.Is(err, errRows) {
		return nil, err
	}
	rejects, err := w.findRejects(ctx, changes, nil)
	if err == nil && len(rejects) == 0 {
		err = fmt.Errorf("%w together, and none alone", errRows)
	}
	return rejects, err
}

// commit loads the changes and stores the checkpoint, both or neither.
func (w *writer) commit(ctx context.Context, changes []*sink.Change, next sink.Checkpoint) error {
	if len(changes) > 0 {
		label, began := w.Label, time.Now()
		w.Label = newLabel()
		if err := w.prepare(ctx, label, w.mapping.Load().load(changes)); err != nil {
			return err
		}
		w.Pending = &pending{Label: label, Checkpoint: next, Prepared: began}
		if err := w.store(ctx); err != nil {
			if errors.Is(err, sink.ErrFenced) {
				w.rollBack(ctx, label)
			}
			return err
		}
		if state, err := w.loader.commit(ctx, label); err != nil {
			return err
		} else if state != visible {
			return fmt.Errorf("load %s is %s", label, state)
		}
	}
	w.Checkpoint, w.Pending, w.Deleting = next, nil, ""
	return w.store(ctx)
}

// findRejects halves changes of which StarRocks refuses some, in transactions that it rolls back.
func (w *writer) findRejects(ctx context.Context, changes []*sink.Change, found []sink.Reject) ([]sink.Reject, error) {
	if len(changes) == 1 {
		return append(found, sink.Reject{Change: changes[0], Problem: problem.New("starrocks.rejected", "table %s refuses the row", w.Name()).
			WithFix("information_schema.load_tracking_logs says why; usually no partition covers the row, or its primary key has over 128 bytes")}), nil
	}
	// Parking these first lets the limit on dead letters stop a search in which every row is refused.
	const enough = 200
	for _, half := range [][]*sink.Change{changes[:len(changes)/2], changes[len(changes)/2:]} {
		if len(found) >= enough {
			break
		}
		label := newLabel()
		err := w.prepare(ctx, label, w.mapping.Load().load(half))
		if err == nil {
			w.rollBack(ctx, label)
		} else if errors.Is(err, errRows) {
			found, err = w.findRejects(ctx, half, found)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
