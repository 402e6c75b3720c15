package capture

import (
	"fmt"
	"strings"
	"time"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// Nothing in the database need keep the columns that a pipeline names as a key
// unique. So a row that gives up a key may leave it to an heir, which the topic
// must get back; and while rows share a key, a dead letter says so.

const duplicateKey = "source.duplicate_key"

// findHeirs returns the places of the changes that give up a named key which a row of the table still has.
func (s *session) findHeirs(changes []Change) (map[int]bool, error) {
	// For each table, the change that last gave up each key. One that a later change takes again needs no heir.
	var vacated map[*table]map[string]int
	var key row.Row
	identity := func(t *table, r row.Row) string {
		key = t.keyOf(key[:0], r)
		return string(row.Append(nil, key...))
	}
	for i := range changes {
		c := &changes[i]
		if c.Kind != Insert && c.Kind != Update && c.Kind != Delete || !s.tables[c.Table].isAudited() {
			continue
		}
		t := s.tables[c.Table]
		if c.Kind != Delete && len(vacated[t]) > 0 {
			delete(vacated[t], identity(t, c.After))
		}
		if c.Kind != Delete && !t.movesKey(c) {
			continue
		}
		if vacated == nil {
			vacated = map[*table]map[string]int{}
		}
		if vacated[t] == nil {
			vacated[t] = map[string]int{}
		}
		vacated[t][identity(t, c.Before)] = i
	}
	if vacated == nil {
		return nil, nil
	}
	// A lookup with no index to use may take longer than a transaction can.
	if err := s.commit(); err != nil {
		return nil, err
	}
	heirs := map[int]bool{}
	for t, places := range vacated {
		keys := make([]row.Row, 0, len(places))
		for _, i := range places {
			keys = append(keys, t.keyOf(nil, changes[i].Before))
		}
		if err := s.db.Lookup(s.ctx, t.index, keys, func(r row.Row, _ *problem.Error) bool {
			if i, found := places[identity(t, r)]; found {
				heirs[i] = true
			}
			return true
		}); err != nil {
			return nil, err
		}
	}
	return heirs, nil
}

// auditor is the part of a session that looks for duplicates of named keys.
type auditor struct {
	auditsBegun, auditsDone int
	// auditAt is when the next is due, unless a Flush wants it sooner.
	auditAt time.Time
}

func (t *table) isAudited() bool { return t.spec.NamedKey && !t.topic.Stream }

// audit checks the tables that have had records since it last did, unless it is doing so now.
func (s *session) audit() {
	if s.auditsBegun > s.auditsDone {
		return
	}
	s.auditsBegun++
	db, can := s.db.(Auditor)
	var tables []*table
	for _, t := range s.tables {
		if can && t.isAudited() && !t.audited {
			t.audited, tables = true, append(tables, t)
		}
	}
	if len(tables) == 0 {
		s.auditsDone++
		return
	}
	began, keys := time.Now(), make([]row.Row, len(tables))
	s.spawn(func() (err error) {
		for i, t := range tables {
			if keys[i], err = db.Duplicate(s.ctx, t.index); err != nil {
				return fmt.Errorf("check that the key of %s is unique: %w", t.name, err)
			}
		}
		return nil
	}, func(err error) error {
		// The scans take a fiftieth of the time.
		s.auditsDone, s.auditAt = s.auditsBegun, time.Now().Add(50*time.Since(began))
		for i := 0; i < len(tables) && err == nil; i++ {
			err = s.reportDuplicate(tables[i], keys[i])
		}
		if err != nil {
			return err
		}
		return s.commit()
	})
}

// reportDuplicate keeps one letter for a table while it has a key, here nil if not, that rows share.
func (s *session) reportDuplicate(t *table, key row.Row) error {
	id := t.idPrefix()
	if key == nil {
		if s.box.Find(id) != nil {
			s.clearLater(id)
		}
		return nil
	}
	event := format.Event{After: t.rowOf(key)}
	_ = t.encoder.encodeKey(event.After) // even a key that cannot be written names its letter
	l := t.encoder.letter(event, problem.New(duplicateKey, "several rows of %s have this key, and its topic holds only one of them", t.name).
		WithFix("change or delete the other rows, then add a unique index on %s; or name other columns with `key:`", strings.Join(row.Names(t.topic.Schema.Key), ", ")))
	l.ID = id
	s.begin()
	return s.box.Park(l)
}
