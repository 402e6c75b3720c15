package sink

import (
	"context"
	"slices"
	"time"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
)

// Changes to different keys reach the target in any order, so a row can want
// a unique value before another has given it up. Such a change is parked and
// tried again. Rows that each wait for the next one's value, as in a swap, are
// freed by deleting the outdated version of one.

const (
	firstClashRetry = 100 * time.Millisecond
	lastClashRetry  = 15 * time.Second
	// clashPatience is how long a clash lasts before it counts as real, where that stops the pipeline.
	clashPatience = 5 * time.Second
)

// Dangling is the code of a Reject that would break a foreign key. The row at
// its other end may yet come or go, so these are tried again as clashes are.
const Dangling = "sink.reference"

func isClash(l *deadletter.Letter) bool { return l.Problem.Code == Clash || l.Problem.Code == Dangling }

// keepSettlingClashes tries the clashes soon after each new one, then less and less often.
func (s *session) keepSettlingClashes(ctx context.Context) error {
	for wait := firstClashRetry; ; {
		clashed := s.letters.clashed.Changed()
		if err := bus.Sleep(ctx, firstClashRetry); err != nil {
			return err
		}
		left, err := s.settleClashes(ctx)
		if err == nil && left > 0 && s.task.Pipeline.StopOnError {
			err = s.stopAtLastingClash(ctx)
		}
		if err != nil {
			return err
		}
		select {
		case <-clashed:
			wait = firstClashRetry
		case <-time.After(wait):
			wait = min(2*wait, lastClashRetry)
		case <-ctx.Done():
		}
	}
}

// settleClashes tries each clash once, and counts those that are left.
func (s *session) settleClashes(ctx context.Context) (left int, err error) {
	if len(s.letters.list(isClash)) == 0 {
		return 0, nil
	}
	waiting, err := s.clashingRows(ctx)
	if err != nil {
		return 0, err
	}
	evict := func(r Reject) bool {
		return r.Problem.Code == Clash && !s.appends && (waiting[string(r.Holder)] || r.Holder == nil && len(waiting) > 1)
	}
	for _, l := range s.lanes {
		select {
		case <-l.retried:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		// The session's own context, because a caller that gives up must not end it.
		if err := l.locked(func() error { return l.retryClashes(s.ctx, evict) }); err != nil {
			return 0, err
		}
	}
	return len(s.letters.list(isClash)), nil
}

// retryClashes can trust the letters: the lane has kept them up to date since it first tried them.
func (l *lane) retryClashes(ctx context.Context, evict func(Reject) bool) error {
	return l.inGroups(isClash, func(group []*deadletter.Letter) error {
		changes, err := l.fromLetters(ctx, group)
		if err != nil {
			return err
		}
		return l.commit(ctx, newest(changes), l.checkpoint, evict)
	})
}

// clashingRows returns the IDs of the rows whose new version is parked for a clash, by any replica.
func (s *session) clashingRows(ctx context.Context) (map[string]bool, error) {
	letters, err := deadletter.List(ctx, s.task.Cluster, s.task.Pipeline.DeadLetterTopic(s.owner.Prefix))
	ids, t := map[string]bool{}, s.newTranslator()
	for _, letter := range letters {
		if err == nil && s.reads(letter) && letter.Problem.Code == Clash {
			c := Change{identity: letter.ID, record: bus.Record{Key: letter.RecordKey}}
			if err = t.identify(ctx, &c); c.ID != nil {
				ids[string(c.ID)] = true
			}
		}
	}
	return ids, err
}

// flushClashes leaves only the clashes that the topic, as it is now, really has.
func (s *session) flushClashes(ctx context.Context) error {
	left := len(s.letters.list(isClash))
	if left == 0 {
		return nil
	}
	ends, err := s.task.Cluster.Ends(ctx, s.task.Topics[s.topic.Name].Whole()...)
	if err != nil {
		return err
	}
	if err := s.awaitAll(ctx, func(c Checkpoint) bool { return c.Offset >= ends[bus.Partition{Topic: s.topic.Name, ID: c.Partition}] }); err != nil {
		return err
	}
	// Freeing a swap takes a try by each side, which may be on different replicas.
	const fruitlessTries = 3
	for tries := 0; left > 0 && tries < fruitlessTries; tries++ {
		was := left
		if err := bus.Sleep(ctx, time.Duration(tries)*2*firstClashRetry); err != nil {
			return err
		}
		if left, err = s.settleClashes(ctx); err != nil {
			return err
		} else if left < was {
			tries = -1
		}
	}
	return nil
}

// stopAtLastingClash returns the problem of a clash that no change in the topic mends.
func (s *session) stopAtLastingClash(ctx context.Context) error {
	lasting := func(l *deadletter.Letter) bool { return isClash(l) && time.Since(l.Time) > clashPatience }
	if s.ledger.Sweeping || !slices.ContainsFunc(s.letters.list(isClash), lasting) {
		return nil
	}
	if err := s.flushClashes(ctx); err != nil {
		return err
	}
	if letters := s.letters.list(lasting); len(letters) > 0 {
		return letters[0].Stop()
	}
	return nil
}
