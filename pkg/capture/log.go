package capture

import (
	"time"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/telemetry"
)

func (c *Change) size() int {
	size := 256
	for _, v := range c.Before {
		size += v.Size()
	}
	for _, v := range c.After {
		size += v.Size()
	}
	return size
}

// applyAll writes changes of the log. A commit may come between any two, or before the first record of one.
func (s *session) applyAll(changes []Change) error {
	now := time.Now()
	heirs, err := s.findHeirs(changes)
	if err != nil {
		return err
	}
	for i := range changes {
		c := &changes[i]
		if c.Kind != Progress {
			if err := s.apply(s.tables[c.Table], c, heirs[i], now); err != nil {
				return err
			}
		}
		s.state.Position, s.moved = c.Position, true
		if s.bytes > transactionBytes || s.disk.isFull() {
			if err := s.commit(); err != nil {
				return err
			}
		}
	}
	return nil
}

// movesKey reports whether a change is an update of the key.
func (t *table) movesKey(c *Change) bool {
	return c.Kind == Update && c.Before != nil && !t.sameKey(c.Before, c.After)
}

// apply writes one change. hasHeir says that another row may hold the key that it gives up.
func (s *session) apply(t *table, c *Change, hasHeir bool, now time.Time) error {
	switch {
	case c.Kind == Reshaped:
		return s.checkTables(t)
	case c.Kind == Lost:
		return s.recoverLost(t, c.Bad)
	case t.topic.Stream:
		return s.applyToStream(t, c, now)
	case c.Kind == Truncate:
		return s.recoverTruncated(t)
	}
	moved := t.movesKey(c)
	// The batch must not keep the values that are filled in, which can be far larger than it is.
	defer clear(c.After)
	whole, exact, err := s.fill(t, c, moved)
	if err != nil {
		return err
	}
	var heir row.Row
	var heirBad *problem.Error
	if hasHeir {
		if heir, heirBad, err = s.lookUp(t, t.keyOf(nil, c.Before)); err != nil {
			return err
		}
	}
	trace := s.trace(t, c, now)
	if c.Kind == Delete || moved {
		if err := s.emit(t, format.Event{Op: format.Delete, Before: c.Before, Source: c.Source}, nil, trace); err != nil {
			return err
		}
		t.cache.put(t.encoder.key, nil, true)
	}
	if heir != nil && t.sameKey(heir, c.Before) {
		if err := s.emit(t, format.Event{Op: format.Read, After: heir, Source: c.Source}, heirBad, trace); err != nil {
			return err
		}
		t.cache.put(t.encoder.key, t.encoder.value, false)
	}
	// A row that is not whole has since left the table, so its delete follows.
	if c.Kind == Delete || !whole {
		return nil
	}
	event := format.Event{Op: format.Create, After: c.After, Source: c.Source}
	if c.Kind == Update && !moved {
		event.Op, event.Before = format.Update, c.Before
	}
	if err := s.emit(t, event, c.Bad, trace); err != nil {
		return err
	}
	t.cache.put(t.encoder.key, t.encoder.value, exact)
	return nil
}

// emit writes an event, with the tombstone that follows a delete, or parks it. It leaves the record in the table's encoder.
func (s *session) emit(t *table, event format.Event, bad *problem.Error, trace string) error {
	e := t.encoder
	err := e.encode(event, bad)
	s.note(t, e.key)
	if err != nil {
		e.value = nil
		switch p := problem.As(err); {
		case p == nil:
			return err
		case event.Op == format.Delete: // of a key that cannot be written, and so never was
			s.mend(t, e.key)
			return nil
		default:
			return s.park(t, e.letter(event, p))
		}
	}
	s.mend(t, e.key)
	if event.Op == format.Delete && e.value != nil {
		if err := s.write(t, e.key, e.value, trace); err != nil {
			return err
		}
		e.value = nil
	}
	return s.write(t, e.key, e.value, trace)
}

var operations = [...]string{Insert: "insert", Update: "update", Delete: "delete"}

// trace returns the context for a change's records, if it is sampled.
func (s *session) trace(t *table, c *Change, now time.Time) string {
	if !telemetry.Sample(now) {
		return ""
	}
	subject := c.After
	if c.Kind == Delete {
		subject = c.Before
	}
	return s.spans.BeginChange("capture "+t.name, time.Unix(0, c.Source.Nanos), now, "pipeline", s.task.Pipeline.Name, "topic", t.topic.Name,
		"operation", operations[c.Kind], "key", t.keyOf(nil, subject).String())
}

func (s *session) recoverTruncated(t *table) error {
	// What a recovery under way would delete is still to be counted.
	accepted := t.Snapshot == nil || t.Snapshot.Accepted || t.Snapshot.Trailing || len(t.Snapshot.SweepBelow) == 0
	if err := s.copyAgain(t); err != nil {
		return err
	}
	t.Snapshot.Accepted = accepted
	s.notice("%s was truncated: removing its old rows", t.name)
	return nil
}

func (s *session) recoverLost(t *table, why *problem.Error) error {
	reason := "the log lacks some of its changes"
	if why != nil {
		reason = why.What
	}
	if t.topic.Stream && t.Snapshot == nil {
		s.noticeGap(t, reason)
		return nil
	}
	if err := s.copyAgain(t); err != nil {
		return err
	}
	s.notice("copying %s again: %s", t.name, reason)
	return nil
}
