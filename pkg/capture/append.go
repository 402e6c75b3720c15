package capture

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// appender keeps a row of an append-only table from being written twice while the table is copied.
type appender struct {
	// keys has those that the topic holds, if the table has a key.
	keys tally
	// shown tells the inserts that a keyless table's copy has.
	shown func(*Change) bool
}

func (s *session) applyToStream(t *table, c *Change, now time.Time) error {
	if c.Kind != Insert {
		return nil
	}
	if t.run == nil && t.Snapshot != nil {
		if err := s.advanceSnapshots(); err != nil {
			return err
		}
	}
	if len(t.keyAt) > 0 {
		if _, _, err := s.fill(t, c, false); err != nil {
			return err
		}
	}
	switch r := t.run; {
	case r == nil:
	case len(t.keyAt) == 0:
		if r.shown != nil && r.shown(c) {
			return nil
		}
	case t.encoder.encodeKey(c.After) == nil:
		if isNew, err := r.keys.addNew(t.encoder.key); !isNew {
			return err
		}
	}
	return s.emit(t, format.Event{Op: format.Create, After: c.After, Source: c.Source}, c.Bad, s.trace(t, c, now))
}

// prepareAppends readies a new run, before any more of the table's log is written.
func (s *session) prepareAppends(t *table) (err error) {
	switch r := t.run; {
	case !t.topic.Stream:
	case len(t.keyAt) > 0:
		r.keys, err = s.tallyTopic(t, func(record bus.Record) ([]byte, error) { return record.Key, nil })
	case t.Snapshot.Cut != nil:
		r.shown, err = s.db.(Cutter).Shown(t.Snapshot.Cut)
	}
	return err
}

// copyKeyless copies a table from one view of it, less the rows that an earlier
// attempt or the log has written. From then on the log leaves out what that view shows.
func (s *session) copyKeyless(t *table, sp *span) (err error) {
	cutter, can := s.db.(Cutter)
	if !can {
		return problem.New("source.needs_key", "%s has no key, and this kind of database cannot copy such a table exactly once", t.name).
			WithFix("name its key in the pipeline file with `key: [...]`")
	}
	r, rows := t.run, rowPrints{decoder: t.newDecoder()}
	written, err := s.tallyTopic(t, func(record bus.Record) ([]byte, error) {
		values, absent, err := rows.row(s.ctx, record.Value)
		return rows.learn(values, absent), err
	})
	if err != nil {
		return err
	}
	view, err := cutter.Cut(r.ctx, t.index)
	if err != nil {
		written.discard()
		return fmt.Errorf("copy %s: %w", t.name, err)
	}
	t.Snapshot.Cut, t.Copied, s.stateChanged = view.Mark(), 0, true
	c := t.newChunk()
	send := func(rest Range) {
		full := c
		c = t.newChunk()
		s.post(func() error {
			if t.run != r {
				return nil
			}
			s.moveSpan(t, sp, rest, full.rows)
			return s.writeChunk(t, full, func([]byte) (bool, error) { return true, nil })
		})
	}
	whole := sp.Rest
	s.spawn(func() error {
		defer written.discard()
		defer view.Close()
		var failed error
		err := view.Read(r.ctx, func(values row.Row, bad *problem.Error) bool {
			var there bool
			if there, failed = rows.take(written, values); there {
				c.rows++
			} else if failed == nil {
				failed = c.addRow(sp.encoder, values, bad)
			}
			if c.isFull() {
				send(whole)
			}
			return failed == nil
		})
		if err = errors.Join(failed, err); err == nil {
			send(nil)
		}
		return err
	}, func(err error) error {
		if s.reading--; err != nil && t.run == r {
			return fmt.Errorf("copy %s: %w", t.name, err)
		}
		return nil
	})
	r.shown, err = cutter.Shown(t.Snapshot.Cut)
	return err
}

// rowPrints hashes rows. A record from before a column was added matches on the columns that it has.
type rowPrints struct {
	*decoder
	// absences has each set of columns that some record lacks.
	absences [][]int
	buffer   []byte
}

func (p *rowPrints) learn(r row.Row, absent []int) []byte {
	if !slices.ContainsFunc(p.absences, func(known []int) bool { return slices.Equal(known, absent) }) {
		p.absences = append(p.absences, absent)
	}
	return p.of(r, absent)
}

func (p *rowPrints) of(r row.Row, absent []int) []byte {
	p.buffer = p.buffer[:0]
	for i, v := range r {
		if !slices.Contains(absent, i) {
			p.buffer = row.Append(p.buffer, v)
		}
	}
	hash := sha256.Sum256(p.buffer)
	return hash[:16]
}

func (p *rowPrints) take(from tally, r row.Row) (bool, error) {
	for _, absent := range p.absences {
		if n, err := from.add(p.of(r, absent), -1); n > 0 || err != nil {
			return n > 0, err
		}
	}
	return false, nil
}

// tally is a multiset on disk.
type tally struct{ *scratch }

// tallyTopic counts an item for each record of a table's topic. The log waits meanwhile.
func (s *session) tallyTopic(t *table, item func(bus.Record) ([]byte, error)) (counts tally, err error) {
	if err := s.commit(); err != nil {
		return tally{}, err
	}
	if counts.scratch, err = s.disk.newScratch(); err != nil {
		return tally{}, err
	}
	_, err = s.task.Cluster.ReadToEnd(s.ctx, t.info.Start(), func(records []bus.Record) error {
		for _, record := range records {
			name, err := item(record)
			if err == nil {
				_, err = counts.add(name, 1)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		counts.discard()
		return tally{}, err
	}
	return counts, nil
}

// add changes an item's count, but not to below zero, and returns what it was.
func (t tally) add(item []byte, delta int64) (int64, error) {
	stored, _ := t.Get(nil, item)
	n, _ := binary.Varint(stored)
	if n+delta >= 0 {
		t.Set(item, binary.AppendVarint(stored[:0], n+delta))
	}
	return n, t.settle()
}

// addNew adds an item, and reports whether it is the first of its kind.
func (t tally) addNew(item []byte) (bool, error) {
	n, err := t.add(item, 1)
	return n == 0 && err == nil, err
}
