package joiner

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/join"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// runStream renders each record of the root once. Its offsets commit with the
// output, and the tables are read up to date before each batch.
func (w *worker) runStream(ctx context.Context, consumed bus.Offsets) error {
	root, tables := w.inputs[0], w.inputs[1:]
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
	if err := w.resume(ctx, consumed); err != nil {
		return err
	}
	if err := w.retryLetters(ctx); err != nil {
		return err
	}
	reader, err := w.task.Cluster.NewReader(startOf(w.inputs[:1]))
	if err != nil {
		return err
	}
	defer reader.Close()
	for pending, wait := true, idleWait; ; pending = false {
		batch, err := reader.Poll(ctx, wait, batchLimit())
		if errors.Is(err, bus.ErrOffsetGone) {
			return nil // the next worker finds out what is gone
		}
		if err != nil {
			return err
		}
		w.activity.note(batch)
		tablesMoved, err := w.readTables(ctx, tableReader, len(batch) > 0)
		if err != nil {
			return err
		}
		if wait = idleWait; tablesMoved {
			wait = 0
		}
		moved := startOf(w.inputs[:1]).Behind(reader.Position()) > 0
		for i := range batch {
			r := &batch[i]
			id := binary.AppendVarint(binary.AppendVarint(append(w.faults.id[:0], streamID), int64(r.ID)), r.Offset)
			w.faults.id = append(id, root.info.ID...)
			root.offsets[r.ID] = r.Offset + 1
			if err := w.stream(ctx, w.faults.id, r); err != nil {
				return err
			}
		}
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

// readTables applies one batch of the tables, or with toEnds all that they hold.
func (w *worker) readTables(ctx context.Context, reader *bus.Reader, toEnds bool) (moved bool, err error) {
	var ends bus.Offsets
	if toEnds {
		if ends, err = w.task.Cluster.Ends(ctx, startOf(w.inputs[1:]).Partitions()...); err != nil {
			return false, err
		}
	}
	for wait := time.Duration(0); ; wait = busyWait {
		more, err := w.read(ctx, reader, wait, join.Usual, w.hold)
		if err == nil && w.faults.incomplete {
			err = errIncomplete
		}
		if moved = moved || more > 0; err != nil || reader.Position().Behind(ends) == 0 {
			return moved, err
		}
	}
}

// stream renders one record, or parks it under the id. It ends the batch if that
// is full, since a record may give many large ones, so the offsets must have passed it.
func (w *worker) stream(ctx context.Context, id []byte, r *bus.Record) error {
	root, written := w.inputs[0], len(w.output.records)
	c, err := root.decode(ctx, r)
	if err == nil && !c.Deleted {
		trace := w.trace(r)
		err = w.state.Stream(r.ID, c.Row, func(key, value row.Row) error { return w.output.Put(key, value, trace) })
	} else if err == nil {
		err = w.state.StreamNull(c.Row, w.output.putNull)
	}
	if problem.As(err) == nil {
		w.faults.box.Clear(id)
	} else {
		w.output.records, w.faults.oversized = w.output.records[:written], nil
		letter := letterOf(root, r, c, err)
		letter.ID = id
		err = w.faults.box.Park(letter)
	}
	if err != nil || !w.output.large() {
		return err
	}
	return w.commit(true)
}

// retryLetters renders the stream's parked records again. Each is cleared in the transaction that carries it.
func (w *worker) retryLetters(ctx context.Context) error {
	letters := slices.DeleteFunc(w.faults.box.Letters(), func(l *deadletter.Letter) bool { return l.ID[0] != streamID })
	if len(letters) == 0 {
		return nil
	}
	slices.SortFunc(letters, func(a, b *deadletter.Letter) int { return cmp.Compare(a.Offset, b.Offset) })
	if err := deadletter.LoadValues(ctx, w.task.Cluster, w.task.Pipeline.DeadLetterTopic(w.task.Cluster.Prefix), letters...); err != nil {
		return err
	}
	for _, l := range letters {
		r := bus.Record{Partition: bus.Partition{Topic: l.Topic, ID: l.Partition}, Offset: l.Offset, Key: l.RecordKey, Value: l.Value}
		if err := w.stream(ctx, l.ID, &r); err != nil {
			return err
		}
	}
	return w.commit(false)
}

// resume puts the root's offsets where the group left off, and commits them, so
// that a partition which has yet to see a record has a position too. Where that
// position is gone, the stage stops until the user accepts the oldest record left.
func (w *worker) resume(ctx context.Context, consumed bus.Offsets) error {
	root, output, name := w.inputs[0], w.spec().Output.Name, w.task.Pipeline.Name
	partitions := startOf(w.inputs[:1]).Partitions()
	starts, err := w.task.Cluster.Starts(ctx, partitions...)
	if err != nil {
		return err
	}
	ends, err := w.task.Cluster.Ends(ctx, partitions...)
	if err != nil {
		return err
	}
	var expired, unknown int64
	for p, start := range starts {
		offset, found := consumed[p]
		load := w.task.Catalog.LastLoad(output, p.ID)
		if root.offsets[p.ID] = start; found && offset <= ends[p] {
			root.offsets[p.ID], expired = max(start, offset), expired+max(0, start-offset)
		} else if found || ends[p] > 0 && load.TopicID == w.outputInfo.ID && load.RootID == root.info.ID {
			unknown++
		} else {
			root.offsets[p.ID] = max(start, w.view.Start[root.info.ID][p.ID])
		}
	}
	var stop *problem.Error
	switch {
	case unknown > 0:
		stop = problem.New("view.position_lost", "Kafka no longer has the position of view %s in %d partitions of %s", w.view.Name, unknown, root.topic.Name).
			WithFix("raise the brokers' offsets.retention.minutes; `braid resume --accept %s` goes on from the oldest record left, which may repeat or miss some", name)
	case expired > 0:
		stop = problem.New("view.stream_expired", "up to %d records of %s expired before view %s read them", expired, root.topic.Name, w.view.Name).
			WithFix("raise the topic's retention; `braid resume --accept %s` goes on from the oldest record left", name)
	}
	if stop != nil {
		if w.state.StoppedAt = cmp.Or(w.state.StoppedAt, &w.task.Pipeline.Accepted); w.task.Pipeline.Accepted <= *w.state.StoppedAt {
			return cmp.Or(w.state.commit(), error(stop))
		}
		w.task.Notice("going on from the oldest record left: %s", stop.What)
	}
	w.state.StoppedAt = nil
	return w.commit(true)
}
