package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
)

const (
	// A Kafka transaction ends when input runs dry, or else at these limits.
	transactionTime  = 250 * time.Millisecond
	transactionBytes = 32 << 20
	// After a commit, dry input ends the next transaction no sooner than this for each record
	// of the last, up to longestRest. Transactions therefore grow only under load.
	restPerRecord = 25 * time.Microsecond
	longestRest   = 100 * time.Millisecond
	// snapshotRest is the least during a snapshot, whose first chunks are short.
	snapshotRest = 40 * time.Millisecond
	// After a batch of under shortBatch bytes, the log is left alone for gatherFactor times as long as its commit took,
	// within these bounds. One read and one commit then serve many changes, in each later stage too, and a busy broker gets fewer.
	gatherFactor               = 3
	leastGather, longestGather = 4 * time.Millisecond, 16 * time.Millisecond
	shortBatch                 = 128 << 10
	// tickEvery is how often the loop sees to what is due.
	tickEvery = 2 * time.Second
	// idleCommitEvery is how often a position is stored that has moved with nothing to write.
	idleCommitEvery = 5 * time.Second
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
	// gathered lets readLog go on after a short batch.
	gathered *time.Timer

	transaction
	// committed is when the last transaction ended, and due the soonest that dry input ends the next.
	committed, due time.Time
	// sinceState counts the positions stored since the whole state was.
	sinceState int
	// resumed says that the log goes on from a stored position, and so may be far behind the tables.
	resumed    bool
	running    bool
	describing bool
	// describeAt is when the tables are next due to be described.
	describeAt time.Time

	fences  fences
	flushes []flush
	copier
	auditor
}

type logBatch struct {
	changes []Change
	weight  int64
	// err ends the log.
	err error
}

// flush is a call of Flush that waits for its fence, and then for an audit.
type flush struct {
	fence int
	// audit is 0 until the fence is passed.
	audit int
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
	if err = s.start(lost); err == nil {
		err = s.loop()
	}
	if s.ctx.Err() != nil {
		err = context.Cause(s.ctx)
	}
	s.abort(nil)
	s.spans.End(err)
	if s.writer != nil {
		s.writer.Close()
	}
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
	s.running, s.gathered = true, time.NewTimer(math.MaxInt64)
	s.jobs.Go(s.readLog)
	tick, due := time.NewTicker(tickEvery), time.NewTimer(math.MaxInt64)
	defer tick.Stop()
	for gather := false; ; {
		if err := s.advance(); err != nil {
			return err
		}
		log, began := s.log, time.Now()
		if s.watched > maxWatched {
			log = nil
		}
		if dry := len(log) == 0 && len(s.posted) == 0; s.hasWork() && (dry || s.isFull()) {
			if rest := time.Until(s.due); rest > 0 && !s.isFull() {
				due.Reset(rest)
			} else if err := s.commit(); err != nil {
				return err
			}
		}
		if gather {
			s.gathered.Reset(min(max(leastGather, gatherFactor*time.Since(began)), longestGather))
			gather = false
		}
		var err error
		select {
		case batch := <-log:
			if err = s.applyAll(batch.changes); batch.err != nil {
				err = cmp.Or(s.commit(), batch.err)
			}
			s.ahead.Release(batch.weight)
			gather = batch.weight < shortBatch
		case <-due.C:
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
		if batch.weight < shortBatch {
			select {
			case <-s.gathered.C:
			case <-s.ctx.Done():
			}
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
		f := &s.flushes[0]
		if f.audit == 0 {
			f.audit = s.auditsBegun + 1
		}
		if s.auditsBegun < f.audit {
			s.audit()
		}
		if s.auditsDone < f.audit {
			break
		}
		close(f.done)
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
	if s.hasWork() || time.Since(s.committed) > idleCommitEvery {
		if err := s.commit(); err != nil {
			return err
		}
	}
	s.task.Healthy()
	s.describeLater()
	if time.Now().After(s.auditAt) {
		s.audit()
	}
	return s.saveCacheOffsets()
}

// notice tells of a recovery, in the log now and in status from now on.
func (s *session) notice(format string, args ...any) {
	s.task.Notice(format, args...)
	kept := s.state.Notices[max(0, len(s.state.Notices)+1-keptNotices):]
	s.state.Notices = append(slices.Clone(kept), notice{time.Now().UTC(), fmt.Sprintf(format, args...)})
	s.stateChanged = true
}
