package capture

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
)

// What the store says of a key that the topic holds.
var (
	stale = []byte{0}
	fresh = []byte{1}
)

// sweep deletes the keys that have had no record since a snapshot began: the table does not have them.
type sweep struct {
	*session
	table  *table
	run    *run
	below  []int64
	prefix []byte
	watch  *watch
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
	prefix, err := s.store.scratch()
	if err != nil {
		return err
	}
	w := &sweep{s, t, t.run, t.Snapshot.SweepBelow, prefix, t.watch()}
	s.sweeping, w.run.busy = true, true
	accepted := t.Snapshot.Accepted
	var doomed, total int64
	refused := false
	s.spawn(func() (err error) {
		if doomed, total, err = w.survey(); err != nil || doomed == 0 {
			return err
		}
		if refused = !accepted && doomed > total/2; refused {
			return nil
		}
		return w.deleteStale()
	}, func(err error) error {
		s.unwatch(t, w.watch)
		s.sweeping, w.run.busy = false, false
		if err := s.store.drop(prefix); err != nil || t.run != w.run {
			return err
		}
		switch {
		case err != nil:
			return fmt.Errorf("sweep %s: %w", t.topic.Name, err)
		case refused:
			return s.refuseSweep(t, doomed, total)
		}
		return s.finish(t)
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
	key := bytes.Clone(w.prefix)
	_, err = w.task.Cluster.ReadToEnd(w.run.ctx, w.table.start(), func(records []bus.Record) error {
		return w.store.update(func(batch *pebble.Batch) (err error) {
			for _, r := range records {
				switch key = append(key[:len(w.prefix)], r.Key...); {
				case r.Value == nil:
					err = batch.Delete(key, nil)
				case r.Offset < w.below[r.ID]:
					err = batch.Set(key, stale, nil)
				default:
					err = batch.Set(key, fresh, nil)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return 0, 0, err
	}
	err = w.store.scan(w.prefix, func(_, age []byte) error {
		if total++; bytes.Equal(age, stale) {
			doomed++
		}
		return w.run.ctx.Err()
	})
	return doomed, total, err
}

func (w *sweep) deleteStale() error {
	t := w.table
	e, err := t.newEncoder(w.run.ctx)
	if err != nil {
		return err
	}
	keys, c := t.newDecoder(), newChunk()
	send := func() error {
		full := c
		c = newChunk()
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
		return w.run.ctx.Err()
	}
	err = w.store.scan(w.prefix, func(key, age []byte) error {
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
		if c.add(key, nil); c.isFull() || len(c.sizes) > maxLimit {
			return send()
		}
		return nil
	})
	return errors.Join(err, send())
}
