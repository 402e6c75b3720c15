package capture

import (
	"errors"
	"time"

	"braid/pkg/bus"
	"braid/pkg/telemetry"
)

// transaction is what the next commit will store.
type transaction struct {
	began          time.Time
	records, bytes int
	// moved says that the position has. Alone, that can wait.
	moved        bool
	stateChanged bool
	spans        telemetry.Spans
	// mended has the IDs of the dead letters that the commit makes needless.
	mended map[string]bool
}

func (t *transaction) hasWork() bool { return !t.began.IsZero() || t.stateChanged }

func (t *transaction) isFull() bool {
	return t.bytes > transactionBytes || !t.began.IsZero() && time.Since(t.began) > transactionTime
}

func (t *transaction) begin() {
	if t.began.IsZero() {
		t.began = time.Now()
	}
}

// weigh returns what a record counts towards transactionBytes. The Kafka client limits
// the number of records that it queues, so only a commit bounds the memory of large ones.
func weigh(size int) int {
	if size > 1<<10 {
		return 4 * size
	}
	return size
}

// write adds a record of a table to the transaction.
func (s *session) write(t *table, key, value []byte, trace string) error {
	s.begin()
	s.records++
	t.audited = false
	s.bytes += weigh(len(key) + len(value))
	return s.writer.Write(bus.Record{Partition: bus.Partition{Topic: t.topic.Name, ID: bus.ByKey}, Key: key, Value: value, Trace: trace})
}

// commit stores the records with the position, and only then tells those who rely on that.
func (s *session) commit() error {
	if !s.hasWork() && !s.moved {
		return nil
	}
	whole := s.stateChanged || s.sinceState >= stateEvery
	record, err := s.state.record(s.positions, whole)
	if err == nil {
		err = s.writer.Write(record)
	}
	if err == nil {
		err = s.box.Commit(s.ctx)
	}
	if err == nil {
		err = s.writer.Commit()
	}
	if err != nil {
		return err
	}
	if s.sinceState++; whole {
		s.sinceState = 0
	}
	if s.stream != nil {
		s.stream.Acknowledge(s.state.Position)
	}
	if s.running && s.records > 0 {
		s.task.Healthy()
	}
	if s.running && s.stateChanged {
		s.show()
	}
	s.spans.End(nil)
	s.task.Count(s.records)
	for id := range s.mended {
		s.box.Clear([]byte(id))
	}
	s.committed = time.Now()
	rest := min(time.Duration(s.records)*restPerRecord, longestRest)
	if len(s.copying) > 0 {
		rest = max(rest, snapshotRest)
	}
	s.due = s.committed.Add(rest)
	s.transaction = transaction{}
	return errors.Join(s.box.Commit(s.ctx), s.disk.commit())
}
