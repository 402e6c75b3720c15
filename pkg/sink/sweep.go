package sink

import (
	"context"
	"time"

	"braid/pkg/bus"
)

// pollOthersEvery is how often other replicas' checkpoints are read while they are waited for.
const pollOthersEvery = 100 * time.Millisecond

func (s *session) inputWhole() bool {
	return s.appends || s.task.Catalog.Loaded(s.topic, s.task.Topics[s.topic.Name])
}

// finishLoad records when the lanes have passed a whole load. The holder of the first partition then sweeps.
func (s *session) finishLoad(ctx context.Context) error {
	if !s.loaded.Load() {
		if err := s.task.Catalog.Until(ctx, s.inputWhole); err != nil {
			return err
		}
		if err := s.catchUp(ctx); err != nil {
			return err
		}
		for _, l := range s.lanes {
			if err := l.locked(func() error {
				next := l.checkpoint
				next.Loaded = true
				return l.commit(ctx, nil, next, nil)
			}); err != nil {
				return err
			}
		}
		s.loaded.Store(true)
	}
	if !s.ledger.Sweeping || s.lanes[0] == nil {
		return nil
	}
	if err := s.awaitAll(ctx, func(c Checkpoint) bool { return c.Loaded }); err != nil {
		return err
	}
	next, err := s.sweep(ctx, s.lanes[0])
	if err == nil {
		_, err = s.store(ctx, &s.ledger, next)
	}
	if err != nil {
		return err
	}
	return ErrFenced
}

// awaitAll returns once the checkpoints of all partitions, whoever holds them, pass a test.
func (s *session) awaitAll(ctx context.Context, test func(Checkpoint) bool) error {
	for {
		if state, err := s.inspect(ctx); err != nil || state.all(test) {
			return err
		}
		if err := bus.Sleep(ctx, pollOthersEvery); err != nil {
			return err
		}
	}
}

// sweep deletes the rows that the round has not marked, unless they are too many. It returns the ledger that says which.
func (s *session) sweep(ctx context.Context, l *lane) (Ledger, error) {
	if s.sink.Shared { // since the round began
		return s.ledger.swept(), nil
	}
	if !s.allows(&s.ledger) {
		hold := &Hold{Accepted: s.task.Pipeline.Accepted}
		err := s.target.Unmarked(ctx, s.ledger.Round, func(ids [][]byte) error {
			hold.Unmarked += int64(len(ids))
			return nil
		})
		if err != nil || hold.Unmarked == 0 {
			return s.ledger.swept(), err
		}
		if hold.Total, err = s.target.Count(ctx); err != nil || hold.Unmarked > hold.Total/2 {
			held := s.ledger
			held.Held = hold
			return held, err
		}
	}
	deleted := 0
	err := s.target.Unmarked(ctx, s.ledger.Round, func(ids [][]byte) error {
		return l.locked(func() error {
			l.checkpoint.Written = time.Now()
			n, err := l.writer.Sweep(ctx, ids, l.checkpoint)
			deleted += n
			return err
		})
	})
	if deleted > 0 {
		s.task.Notice("deleted %d %s from %s that topic %s does not have", deleted, s.driver.Rows, s.binding, s.topic.Name)
	}
	return s.ledger.swept(), err
}
