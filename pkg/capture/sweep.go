package capture

import (
	"bytes"
	"cmp"
	"fmt"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
)

// What the store says of a key that the topic holds.
var (
	stale = []byte{0}
	fresh = []byte{1}
)

// keyPrefix starts every key in the store, which cannot scan without one.
var keyPrefix = []byte{0}

// sweep deletes the keys that have had no record since a snapshot began: the table does not have them.
type sweep struct {
	*session
	table *table
	run   *run
	below []int64
	keys  *scratch
	watch *watch
}

func (s *session) startSweep(t *table) error {
	if s.sweeping {
		return nil
	}
	if err := s.rereadParked(t); err != nil {
		return err
	}
	// What was written before the watch begins must be there to read.
	if err := s.commit(); err != nil {
		return err
	}
	keys, err := s.disk.newScratch()
	if err != nil {
		return err
	}
	w := &sweep{s, t, t.run, t.Snapshot.SweepBelow, keys, t.watch()}
	s.sweeping, w.run.busy = true, true
	accepted, e := t.Snapshot.Accepted, t.newEncoder()
	var doomed, total int64
	refused := false
	s.spawn(func() (err error) {
		defer keys.discard()
		if doomed, total, err = w.survey(); err != nil || doomed == 0 {
			return err
		}
		if refused = !accepted && doomed > total/2; refused {
			return nil
		}
		return w.deleteStale(e)
	}, func(err error) error {
		s.unwatch(t, w.watch)
		s.sweeping, w.run.busy = false, false
		switch {
		case t.run != w.run:
			return nil
		case err != nil:
			return fmt.Errorf("sweep %s: %w", t.topic.Name, err)
		case refused:
			return s.refuseSweep(t, doomed, total)
		}
		s.finish(t)
		return nil
	})
	return nil
}

func (s *session) refuseSweep(t *table, doomed, total int64) error {
	p := problem.New("source.mass_delete", "copying %s again would delete %d of the %d rows in its topic, which the table no longer has", t.name, doomed, total).
		WithFix("make sure that the table is as it should be, then run `braid resume --accept %s`", s.task.Pipeline.Name)
	t.Snapshot.Halt, s.stateChanged = &halt{s.task.Pipeline.Accepted, p}, true
	if err := s.commit(); err != nil {
		return err
	}
	return p
}

// survey reads the topic into the store, and counts its stale keys and all its keys.
func (w *sweep) survey() (doomed, total int64, err error) {
	key := bytes.Clone(keyPrefix)
	_, err = w.task.Cluster.ReadToEnd(w.run.ctx, w.table.info.Start(), func(records []bus.Record) error {
		for _, r := range records {
			switch key = append(key[:len(keyPrefix)], r.Key...); {
			case r.Value == nil:
				w.keys.DeleteBlind(key)
			case r.Offset < w.below[r.ID]:
				w.keys.SetBlind(key, stale)
			default:
				w.keys.SetBlind(key, fresh)
			}
		}
		return w.keys.Commit()
	})
	if err != nil {
		return 0, 0, err
	}
	err = w.scan(func(_, age []byte) error {
		if total++; bytes.Equal(age, stale) {
			doomed++
		}
		return nil
	})
	return doomed, total, err
}

func (w *sweep) scan(each func(key, age []byte) error) error {
	for key, age := range w.keys.Snapshot(keyPrefix) {
		if err := cmp.Or(w.run.ctx.Err(), each(key[len(keyPrefix):], age)); err != nil {
			return err
		}
	}
	return w.keys.Err()
}

func (w *sweep) deleteStale(e *encoder) error {
	t := w.table
	keys, c := t.newDecoder(), t.newChunk()
	send := func() {
		full := c
		c = t.newChunk()
		w.post(func() error {
			if t.run != w.run {
				return nil
			}
			// A parked row is still in the table.
			return w.writeChunk(t, full, func(key []byte) (bool, error) {
				if t.parked[string(key)] != nil {
					return false, nil
				}
				return w.watch.untouched(key)
			})
		})
	}
	err := w.scan(func(key, age []byte) error {
		if !bytes.Equal(age, stale) {
			return nil
		}
		values, err := keys.Key(w.run.ctx, nil, key)
		if err == nil {
			err = e.encode(format.Event{Op: format.Delete, Before: t.rowOf(values), Source: c.source}, nil)
		}
		// A key from before a change of format gets its tombstone alone.
		if err != nil && problem.As(err) == nil {
			return err
		}
		if err == nil && e.value != nil {
			c.add(key, e.value)
		}
		if c.add(key, nil); c.isFull() {
			send()
		}
		return nil
	})
	send()
	return err
}
