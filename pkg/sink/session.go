package sink

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
)

const (
	// The target and the topic's ends are looked at every watchEvery. A process with very
	// many sinks allows watchShare for each, up to a pause that is well within leastPatience.
	watchEvery, watchShare, longestWatch = time.Second, 40 * time.Millisecond, 4 * time.Second
	// A sink that has stored nothing for quietAfter takes the longest pause too.
	quietAfter = 15 * time.Second
	// publishEvery is how often the stages upstream, which pace themselves by it, hear how far the sink is.
	publishEvery = 100 * time.Millisecond
)

// session is the work done under one revision of the ledger and one claim of each checkpoint.
type session struct {
	*opener
	ledger Ledger
	ctx    context.Context
	end    context.CancelCauseFunc

	partitions []bus.Partition
	lanes      map[int32]*lane
	// finishing has the lanes whose writers are Finishers.
	finishing map[*lane]Finisher
	progress  bus.Progress
	backlog   backlog
	letters   letters
	// loaded is set once all the lanes' checkpoints say so.
	loaded atomic.Bool
	// ordered is set while the target is Constrained.
	ordered atomic.Bool
	// leftOut has the lists of columns that status has been told of. Each lane meets them for itself.
	leftOut sync.Map
}

func newSession(ctx context.Context, o *opener, l Ledger) *session {
	s := &session{opener: o, ledger: l, lanes: map[int32]*lane{}, finishing: map[*lane]Finisher{}}
	s.ctx, s.end = context.WithCancelCause(ctx)
	return s
}

// claim takes the leased partitions' checkpoints and letters.
func (s *session) claim(state State) (err error) {
	loaded := true
	for _, id := range s.task.Lease.Partitions {
		c, _ := state.checkpoint(id)
		writer, c, err := s.target.Claim(s.ctx, s.ledger, c)
		if err != nil {
			return err
		}
		l := newLane(s, writer, s.ledger.place(c))
		s.lanes[id], s.partitions = l, append(s.partitions, l.partition)
		if f, is := writer.(Finisher); is {
			s.finishing[l] = f
		}
		loaded = loaded && l.checkpoint.Loaded
	}
	s.loaded.Store(loaded)
	s.learnOrder(s.ctx)
	s.progress.Advance(s.offsets())
	if s.letters.box, err = deadletter.Open(s.ctx, s.task); err != nil {
		return err
	}
	return s.clearMended(s.ctx)
}

func (s *session) close() {
	s.end(nil)
	for _, l := range s.lanes {
		l.close()
	}
}

func (s *session) offsets() bus.Offsets {
	offsets := bus.Offsets{}
	for _, l := range s.lanes {
		offsets[l.partition] = l.offset.Load()
	}
	return offsets
}

// run returns the cause of the session's end, once all its goroutines have stopped.
func (s *session) run() error {
	var jobs sync.WaitGroup
	start := func(job func(context.Context) error) {
		jobs.Go(func() {
			if err := job(s.ctx); err != nil {
				s.end(err)
			}
		})
	}
	from, reaches := s.offsets(), bus.Offsets{}
	for _, l := range s.lanes {
		reaches[l.partition] = l.checkpoint.Reach
	}
	start(func(ctx context.Context) error { return s.poll(ctx, from, reaches) })
	for _, l := range s.lanes {
		start(l.translate)
		start(l.run)
	}
	start(s.publish)
	start(s.watch)
	start(s.finishLoad)
	start(s.keepSettlingClashes)
	jobs.Wait()
	s.backlog.remove(int(s.backlog.bytes.Load()))
	return context.Cause(s.ctx)
}

func (s *session) flush(ctx context.Context) error {
	if s.ledger.Sweeping {
		// The sweep ends the session.
		<-ctx.Done()
		return ctx.Err()
	}
	if _, err := s.inspect(ctx); err != nil {
		return err
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	if err := s.flushClashes(ctx); err != nil {
		return err
	}
	if err := s.finish(true); err != nil {
		return err
	}
	s.recovered()
	return nil
}

// finish has the writers that are Finishers show what is due, or all that they hold.
func (s *session) finish(all bool) error {
	for l, f := range s.finishing {
		// The session's own context, because a caller that gives up must not end it.
		if err := l.locked(func() error { return f.Finish(s.ctx, all) }); err != nil {
			return err
		}
	}
	return nil
}

// catchUp returns once the letters from before the session are tried, and all that the partitions hold now is stored.
func (s *session) catchUp(ctx context.Context) error {
	for _, l := range s.lanes {
		select {
		case <-l.retried:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.progress.CatchUp(ctx, s.task.Cluster, s.partitions...)
}

// recovered clears the fault that status shows, unless a held letter is about to bring it back.
func (s *session) recovered() {
	if !s.task.Pipeline.StopOnError || len(s.letters.list(isClash)) == 0 {
		s.task.Healthy()
	}
}

// inspect returns ErrFenced if the ledger or the target is not the one that the session began with.
func (s *session) inspect(ctx context.Context) (State, error) {
	state, err := s.state(ctx)
	if err == nil && (state.Ledger == nil || state.Ledger.Revision != s.ledger.Revision || state.TargetID != s.ledger.Basis.TargetID) {
		err = ErrFenced
	}
	return state, err
}

func (s *session) publish(ctx context.Context) error {
	var published bus.Offsets
	moved := func() bool { return !maps.Equal(s.offsets(), published) }
	for s.backlog.drained.Until(ctx, moved) == nil {
		// A failure costs nothing that the next try does not make up for.
		if now := s.offsets(); s.task.Lease.Publish(now) == nil {
			published = now
		}
		if bus.Sleep(ctx, publishEvery) != nil {
			break
		}
	}
	return nil
}

// watching counts the process's sessions.
var watching atomic.Int64

// watchPause stays short for a quiet sink that has rows to show in time, or whose topic soon forgets deletes.
func (s *session) watchPause(quiet time.Duration) time.Duration {
	if quiet >= quietAfter && s.tombstones >= time.Hour && len(s.finishing) == 0 {
		return longestWatch
	}
	return min(max(watchEvery, time.Duration(watching.Load())*watchShare), longestWatch)
}

// watch notices a replaced target, and keeps the checkpoints' times fresh.
func (s *session) watch(ctx context.Context) error {
	watching.Add(1)
	defer watching.Add(-1)
	began := s.offsets()
	var ends bus.Offsets
	var sampled, current time.Time
	// steady is set once the sink has kept up. Until then only a standstill
	// counts as an absence, or a long load would be followed by another.
	steady := false
	stored, storedAt := began, time.Now()
	for {
		awake := time.Now()
		if ends == nil {
			sampled = time.Now()
			var err error
			if ends, err = s.task.Cluster.Ends(ctx, s.partitions...); err != nil {
				return err
			}
		}
		if now := s.offsets(); !maps.Equal(now, stored) {
			stored, storedAt = now, awake
		}
		if err := bus.Sleep(ctx, s.watchPause(awake.Sub(storedAt))); err != nil {
			return err
		}
		if _, err := s.inspect(ctx); err != nil {
			return err
		}
		why := s.absence(awake)
		if why == "" && s.progress.Behind(ends) == 0 {
			if steady {
				why = s.absence(current)
			}
			current, ends, steady = sampled, nil, s.absence(sampled) == ""
		}
		if why != "" {
			return &reload{s.ledger.Round, why}
		}
		if err := s.finish(false); err != nil {
			return err
		}
		moving := true
		for _, l := range s.lanes {
			if err := l.refresh(ctx, current); err != nil {
				return err
			}
			offset := l.offset.Load()
			moving = moving && (offset > began[l.partition] || offset >= ends[l.partition])
		}
		if moving {
			s.recovered()
		}
	}
}
