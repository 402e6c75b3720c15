package capture

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"time"

	"braid/pkg/deadletter"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// idPrefix starts the ID of a table's letters. The key follows, so that the row can be read again.
func (t *table) idPrefix() []byte { return append([]byte(t.topic.Name), 0) }

// letter returns the dead letter for the event that encode has just refused. Its value is the row as JSON.
func (e *encoder) letter(event format.Event, why *problem.Error) deadletter.Letter {
	t := e.table
	l := deadletter.Letter{
		ID: row.Append(t.idPrefix(), e.keyRow...), Key: strings.Clone(e.keyRow.String()), Problem: why, Topic: t.topic.Name,
		RecordKey: bytes.Clone(e.key), Value: row.AppendObject(nil, t.topic.Schema.Columns, event.After),
	}
	if len(t.keyAt) == 0 {
		hash := sha256.Sum256(l.Value)
		l.ID = binary.BigEndian.AppendUint64(append(l.ID, hash[:]...), uint64(event.Source.LSN))
	}
	return l
}

func (s *session) park(t *table, l deadletter.Letter) error {
	s.begin()
	// A burst of letters is committed in steps, so that a start after the box has overflowed gets further.
	const leastWeight = 16 << 10
	s.bytes += max(weigh(len(l.Value)), leastWeight)
	if len(t.keyAt) > 0 {
		t.parked[string(l.RecordKey)] = l.ID
	}
	delete(s.mended, string(l.ID))
	return s.box.Park(l)
}

// mend clears a key's letter, if it has one, once the transaction has committed.
func (s *session) mend(t *table, key []byte) {
	if id := t.parked[string(key)]; id != nil {
		delete(t.parked, string(key))
		s.clearLater(id)
	}
}

func (s *session) clearLater(id []byte) {
	s.begin()
	if s.mended == nil {
		s.mended = map[string]bool{}
	}
	s.mended[string(id)] = true
}

// retryLetters reads the rows of all letters again, and drops those of tables that are no longer captured.
func (s *session) retryLetters() error {
	for _, l := range s.box.Letters() {
		switch i := slices.IndexFunc(s.tables, func(t *table) bool { return t.topic.Name == l.Topic }); {
		case i < 0:
			s.clearLater(l.ID)
		case l.Problem.Code == duplicateKey: // the first audit decides
			if !s.tables[i].isAudited() {
				s.clearLater(l.ID)
			}
		case len(s.tables[i].keyAt) > 0:
			s.tables[i].parked[string(l.RecordKey)] = l.ID
		}
	}
	for _, t := range s.tables {
		if err := s.rereadParked(t); err != nil {
			return err
		}
	}
	return nil
}

// rereadParked writes or parks anew each parked row of a table. The log or a sweep deletes one that is gone.
func (s *session) rereadParked(t *table) error {
	for _, recordKey := range slices.Collect(maps.Keys(t.parked)) {
		key := row.Decode(nil, t.parked[recordKey][len(t.idPrefix()):])
		var r row.Row
		var bad *problem.Error
		var err error
		if len(key) == len(t.keyAt) {
			if r, bad, err = s.lookUp(t, key); err != nil {
				return err
			}
		}
		s.mend(t, []byte(recordKey))
		if r != nil {
			if err := s.emit(t, format.Event{Op: format.Read, After: r, Source: format.Source{Nanos: time.Now().UnixNano()}}, bad, ""); err != nil {
				return err
			}
		}
	}
	return nil
}
