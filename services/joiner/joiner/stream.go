package joiner

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// runStream renders each record of the root once. Its offsets commit with the
// output, and the tables are read up to date before each batch.
func (w *worker) runStream(ctx context.Context, consumed bus.Offsets) error {
	root, tables := w.inputs[0], w.inputs[1:]
	for id := range root.offsets {
		root.offsets[id] = consumed[bus.Partition{Topic: root.topic.Name, ID: id}]
	}
	w.startProgress()
	if _, err := w.restore(ctx); err != nil {
		return err
	}
	tableReader, err := w.task.Cluster.NewReader(startOf(tables))
	if err != nil {
		return err
	}
	defer tableReader.Close()
	if err := w.catchUp(ctx, tableReader, tables); err != nil {
		return err
	}
	w.faults.incomplete = false
	if err := w.retryLetters(ctx); err != nil {
		return err
	}
	if stopped := w.state.StoppedAt; stopped != nil && w.task.Pipeline.Accepted > *stopped {
		if err := w.skipExpired(ctx); err != nil {
			return err
		}
	}
	reader, err := w.task.Cluster.NewReader(startOf(w.inputs[:1]))
	if err != nil {
		return err
	}
	defer reader.Close()
	for pending := true; ; pending = false {
		batch, err := reader.Poll(idleWait, batchLimit)
		if errors.Is(err, bus.ErrOffsetGone) {
			return w.stopOverExpired()
		}
		if err != nil {
			return err
		}
		tablesMoved, err := w.readTables(ctx, tableReader, len(batch) > 0)
		if err != nil {
			return err
		}
		for i := range batch {
			if err := w.stream(ctx, &batch[i]); err != nil {
				return err
			}
		}
		moved := startOf(w.inputs[:1]).Behind(reader.Position()) > 0
		if root.offsets.advance(root.topic.Name, reader.Position()); moved || tablesMoved || pending {
			if err := w.commit(moved); err != nil {
				return err
			}
			w.noteProgress()
		}
		if err := w.keepUp(ctx); err != nil {
			return err
		}
	}
}

// readTables applies what the tables' reader has, or with toEnds all that the tables hold.
func (w *worker) readTables(ctx context.Context, reader *bus.Reader, toEnds bool) (moved bool, err error) {
	var ends bus.Offsets
	if toEnds {
		if ends, err = w.task.Cluster.Ends(ctx, startOf(w.inputs[1:]).Partitions()...); err != nil {
			return false, err
		}
	}
	for wait := time.Duration(0); ; wait = busyWait {
		more, err := w.read(ctx, reader, wait, w.hold)
		if err == nil && w.faults.incomplete {
			err = errIncomplete
		}
		if moved = moved || more; err != nil || !(more && !toEnds) && reader.Position().Behind(ends) == 0 {
			return moved, err
		}
	}
}

// stream renders one record, or parks it.
func (w *worker) stream(ctx context.Context, r *bus.Record) error {
	root, written := w.inputs[0], len(w.output.records)
	id := binary.AppendVarint(binary.AppendVarint(append(w.faults.id[:0], streamID), int64(r.ID)), r.Offset)
	c, err := root.decode(ctx, r)
	if err == nil && !c.Deleted {
		trace := w.trace(r)
		err = w.state.Stream(r.ID, c.Row, func(key, value row.Row) error { return w.output.Put(key, value, trace) })
	}
	if w.faults.id = id; problem.As(err) == nil {
		w.faults.box.Clear(id)
		return err
	}
	w.output.records, w.faults.oversized = w.output.records[:written], nil
	letter := letterOf(root, r, c, err)
	letter.ID = id
	return w.faults.box.Park(letter)
}

// retryLetters renders the stream's parked records again. Each is cleared in the transaction that carries it.
func (w *worker) retryLetters(ctx context.Context) error {
	letters := slices.DeleteFunc(w.faults.box.Letters(), func(l *deadletter.Letter) bool { return l.ID[0] != streamID })
	if len(letters) == 0 {
		return nil
	}
	slices.SortFunc(letters, func(a, b *deadletter.Letter) int { return int(a.Offset - b.Offset) })
	if err := deadletter.LoadValues(ctx, w.task.Cluster, w.task.Pipeline.DeadLetterTopic(w.task.Cluster.Prefix), letters...); err != nil {
		return err
	}
	for _, l := range letters {
		r := bus.Record{Partition: bus.Partition{Topic: l.Topic, ID: l.Partition}, Offset: l.Offset, Key: l.RecordKey, Value: l.Value}
		if err := w.stream(ctx, &r); err != nil {
			return err
		}
	}
	return w.commit(false)
}

func (w *worker) stopOverExpired() error {
	if w.state.StoppedAt == nil {
		w.state.StoppedAt = &w.task.Pipeline.Accepted
	}
	if err := w.state.commit(); err != nil {
		return err
	}
	return problem.New("view.stream_expired", "records of %s expired before view %s read them", w.inputs[0].topic.Name, w.view.Name).
		WithFix("raise the topic's retention; `braid resume --accept %s` goes on from the oldest record left", w.task.Pipeline.Name)
}

// skipExpired moves the root's offsets up to the oldest records that are left.
func (w *worker) skipExpired(ctx context.Context) error {
	root := w.inputs[0]
	starts, err := w.task.Cluster.Starts(ctx, startOf(w.inputs[:1]).Partitions()...)
	if err != nil {
		return err
	}
	w.task.Notice("skipped %d expired offsets of %s", startOf(w.inputs[:1]).Behind(starts), root.topic.Name)
	root.offsets.advance(root.topic.Name, starts)
	w.state.StoppedAt = nil
	return w.commit(true)
}
