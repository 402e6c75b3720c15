package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
	"braid/pkg/telemetry"
)

const (
	// A Kafka transaction ends when input runs dry, or else at these limits.
	transactionTime  = 250 * time.Millisecond
	transactionBytes = 16 << 20
	// tickEvery is how often an idle position is stored and the tables are described.
	tickEvery = 2 * time.Second
	// logAhead bounds the bytes of changes that wait for the loop.
	logAhead = 4 << 20
	// patience is how long the loop may go on after the log has failed, and how long describing the tables may take.
	patience = 30 * time.Second
)

// session runs a source from its stored state. One goroutine, the loop, owns
// all of it and writes every record. Others read, and post their results.
type session struct {
	*worker
	ctx       context.Context
	abort     context.CancelCauseFunc
	db        Source
	stream    Stream
	writer    *bus.Writer
	box       *deadletter.Box
	disk      disk
	positions string
	state     *state
	tables    []*table

	log    chan logBatch
	ahead  *semaphore.Weighted
	posted chan func() error
	jobs   sync.WaitGroup

	transaction
	// sinceState counts the positions stored since the whole state was.
	sinceState int
	// resumed says that the log goes on from a stored position, and so may be far behind the tables.
	resumed    bool
	running    bool
	describing bool

	fences  fences
	flushes []flush
	copier
}

// transaction is what the next commit will store.
type transaction struct {
	began          time.Time
	records, bytes int
	// moved says that the position has. Alone, that can wait for the next tick.
	moved        bool
	stateChanged bool
	spans        telemetry.Spans
	// mended has the IDs of the dead letters that the commit makes needless.
	mended map[string]bool
}

type logBatch struct {
	changes []Change
	weight  int64
	// err ends the log.
	err error
}

// flush is a call of Flush that waits for its fence.
type flush struct {
	fence int
	done  chan struct{}
}

// runSession returns once all that it started has stopped. lost is why the last session's log failed, if its position was the cause.
func runSession(ctx context.Context, w *worker, db Source, lost error) (err error) {
	s := &session{
		worker: w, db: db, disk: disk{dir: w.task.Dir},
		positions: w.task.Pipeline.PositionTopic(w.task.Cluster.Prefix, w.source),
		log:       make(chan logBatch, 64), ahead: semaphore.NewWeighted(logAhead), posted: make(chan func() error, readers),
	}
	s.ctx, s.abort = context.WithCancelCause(ctx)
	defer s.abort(nil)
	if s.writer, err = w.task.Cluster.NewWriter(ctx, w.task.Lease.Group); err != nil {
		return err
	}
	if err = s.start(lost); err == nil {
		err = s.loop()
	}
	if s.ctx.Err() != nil {
		err = context.Cause(s.ctx)
	}
	s.abort(nil)
	s.spans.End(err)
	s.writer.Close()
	s.jobs.Wait()
	for _, t := range s.tables {
		t.endRun()
	}
	s.disk.close()
	if s.stream == nil {
		return err
	}
	s.stream.Close()
	// A query often fails only because its table has just changed.
	if problem.As(err) == nil && !errors.Is(err, errAgain) && ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, tickEvery)
		defer cancel()
		if _, changed := describe(ctx, db, s.tables); problem.As(changed) != nil {
			return changed
		}
	}
	return err
}

func (s *session) loop() error {
	s.running = true
	s.jobs.Go(s.readLog)
	tick := time.NewTicker(tickEvery)
	defer tick.Stop()
	for {
		if err := s.advance(); err != nil {
			return err
		}
		log := s.log
		if s.watched > maxWatched {
			log = nil
		}
		if dry := len(log) == 0 && len(s.posted) == 0; s.hasWork() && (dry || s.isFull()) {
			if err := s.commit(); err != nil {
				return err
			}
		}
		var err error
		select {
		case batch := <-log:
			if err = s.applyAll(batch.changes); batch.err != nil {
				err = cmp.Or(s.commit(), batch.err)
			}
			s.ahead.Release(batch.weight)
		case f := <-s.posted:
			err = f()
		case f := <-s.requests:
			err = f(s)
		case <-tick.C:
			err = s.tick()
		case <-s.ctx.Done():
			err = s.ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// post has the loop run f, unless the session ends first.
func (s *session) post(f func() error) {
	select {
	case s.posted <- f:
	case <-s.ctx.Done():
	}
}

// spawn runs work beside the loop, and then has the loop run then with its error.
func (s *session) spawn(work func() error, then func(error) error) {
	s.jobs.Go(func() {
		err := work()
		s.post(func() error { return then(err) })
	})
}

func (s *session) readLog() {
	for {
		changes, err := s.stream.Next(s.ctx)
		batch := logBatch{changes: changes}
		for i := range changes {
			batch.weight = min(batch.weight+int64(changes[i].size()), logAhead)
		}
		if err != nil {
			batch = logBatch{err: fmt.Errorf("read the log: %w", err)}
			// The loop may be waiting on another connection to the same dead server.
			abort, cause := s.abort, batch.err
			time.AfterFunc(patience, func() { abort(cause) })
		}
		if s.ahead.Acquire(s.ctx, batch.weight) != nil {
			return
		}
		select {
		case s.log <- batch:
		case <-s.ctx.Done():
		}
		if err != nil || s.ctx.Err() != nil {
			return
		}
	}
}

// advance does whatever the last step has made possible.
func (s *session) advance() error {
	if s.fences.at != nil && s.stream.Reached(s.state.Position, s.fences.at) {
		if err := s.commit(); err != nil {
			return err
		}
		s.task.Healthy()
		s.fences.passed, s.fences.at = s.fences.taken, nil
	}
	if err := s.advanceSnapshots(); err != nil {
		return err
	}
	if f := &s.fences; f.wanted > f.taken && f.passed == f.taken {
		f.taken++
		var at Position
		s.spawn(func() (err error) { at, err = s.stream.Fence(s.ctx); return err }, func(err error) error { f.at = at; return err })
	}
	for len(s.copying) == 0 && len(s.flushes) > 0 && s.flushes[0].fence <= s.fences.passed {
		close(s.flushes[0].done)
		s.flushes = s.flushes[1:]
	}
	return nil
}

// fences numbers the fences, so that all who want one while another is under way share the next.
type fences struct {
	wanted, taken, passed int
	// at is the position of the one that is taken and not yet passed, once it is known.
	at Position
}

// want returns the number of a fence that is taken after the call.
func (f *fences) want() int {
	f.wanted = f.taken + 1
	return f.wanted
}

func (s *session) tick() error {
	if err := s.commit(); err != nil {
		return err
	}
	s.task.Healthy()
	s.describeLater()
	return s.saveCacheOffsets()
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

// write adds a record of a table to the transaction.
func (s *session) write(t *table, key, value []byte, trace string) error {
	s.begin()
	s.records++
	s.bytes += len(key) + len(value)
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
	s.transaction = transaction{}
	return errors.Join(s.box.Commit(s.ctx), s.disk.commit())
}

// notice tells of a recovery, in the log now and in status from now on.
func (s *session) notice(format string, args ...any) {
	s.task.Notice(format, args...)
	kept := s.state.Notices[max(0, len(s.state.Notices)+1-keptNotices):]
	s.state.Notices = append(slices.Clone(kept), notice{time.Now().UTC(), fmt.Sprintf(format, args...)})
	s.stateChanged = true
}
