package sink

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"braid/pkg/bus"
	"braid/pkg/telemetry"
)

// lane writes one partition.
type lane struct {
	*session
	partition bus.Partition
	// A chunk waits in fetched to be translated, and then in chunks to be written.
	fetched, chunks chan *chunk
	// retried is closed once the letters from before the session have been tried.
	retried chan struct{}
	// offset is the checkpoint's.
	offset atomic.Int64

	// mu is held for the length of a transaction, and guards the rest.
	mu         sync.Mutex
	writer     Writer
	checkpoint Checkpoint
	translator *translator
}

func newLane(s *session, writer Writer, c Checkpoint) *lane {
	if c.extent() == 0 {
		c.Current = time.Now()
	}
	if s.appends {
		c = c.inForm(s.form())
	}
	l := &lane{
		session: s, partition: bus.Partition{Topic: s.topic.Name, ID: c.Partition},
		fetched: make(chan *chunk, 3), chunks: make(chan *chunk, 256), retried: make(chan struct{}),
		writer: writer, checkpoint: c, translator: s.newTranslator(),
	}
	l.offset.Store(c.Offset)
	return l
}

// locked runs f as the lane's one transaction in flight. Any error ends the
// session, because what was stored is then unknown.
func (l *lane) locked(f func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	err := f()
	if err != nil {
		l.end(err)
	}
	return err
}

func (l *lane) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writer.Close()
}

func (l *lane) run(ctx context.Context) error {
	var reach int64
	if err := l.locked(func() error {
		reach = l.checkpoint.Reach
		return l.retryLetters(ctx)
	}); err != nil {
		return err
	}
	close(l.retried)
	var changes []*Change
	var recent rhythm
	for {
		if l.offset.Load() >= reach {
			reach = 0
		}
		b := batch{changes: changes[:0], reach: reach}
		if !b.gather(ctx, l.chunks, l.batchSize) {
			return nil
		}
		recent.fill(ctx, &b, l.chunks, &l.backlog)
		began := time.Now()
		if err := l.locked(func() error { return l.write(ctx, &b) }); err != nil {
			return err
		}
		changes = b.changes
		recent.stored(len(changes), time.Since(began))
		clear(changes)
		for _, c := range b.chunks {
			c.release()
		}
		l.backlog.remove(b.bytes)
		if b.limit.Pause > 0 && len(changes) > 0 && !b.full() && bus.Sleep(ctx, b.limit.Pause) != nil {
			return nil
		}
	}
}

func (l *lane) write(ctx context.Context, b *batch) error {
	var spans telemetry.Spans
	var sampled []*Change
	for _, c := range b.changes {
		if c.record.Trace != "" {
			sampled = append(sampled, c)
			spans.Begin("write "+l.target.Name(), c.record.Trace, b.received,
				"pipeline", l.owner.Pipeline, l.driver.Noun, l.target.Name(), "key", l.translator.describe(ctx, c))
		}
	}
	err := l.commitSpan(ctx, newest(b.changes), b)
	if err != nil {
		// The error itself has yet to be cleared of passwords.
		spans.End(errors.New("the batch was not stored, and will be written again"))
	}
	spans.End(nil)
	// A load replays changes that were committed long before it began.
	for _, c := range sampled {
		if err == nil && c.fault == nil && l.checkpoint.Loaded {
			l.task.Delivered(c.record.Trace)
		}
	}
	return err
}

// commitSpan stores sorted changes in as many transactions as their size takes. Only the last moves the offset.
func (l *lane) commitSpan(ctx context.Context, changes []*Change, b *batch) error {
	parts := b.parts(len(changes))
	if parts > 1 && l.learnOrder(ctx) {
		parts = 1
	}
	for left := parts; left > 0; left-- {
		next, part := l.checkpoint, changes[:len(changes)/left]
		if left == 1 {
			next.Offset = b.next
		} else {
			next.Reach = b.next
		}
		if err := l.commit(ctx, part, next, nil); err != nil {
			return err
		}
		changes = changes[len(part):]
	}
	return nil
}

// commit stores the changes with the checkpoint, and parks those that cannot
// be. A reject's row stays as it was, unless evict says to delete it.
func (l *lane) commit(ctx context.Context, changes []*Change, next Checkpoint, evict func(Reject) bool) error {
	writable := changes
	if unnamed := func(c *Change) bool { return c.ID == nil }; slices.ContainsFunc(changes, unnamed) {
		writable = slices.DeleteFunc(slices.Clone(changes), unnamed)
	}
	for {
		if err := l.park(ctx, changes); err != nil {
			return err
		}
		next.Written, next.Mended = time.Now(), l.mended(changes)
		rejects, err := l.writer.Apply(ctx, writable, next)
		if err != nil {
			return err
		}
		if len(rejects) == 0 {
			break
		}
		for _, r := range rejects {
			if r.Change.Action, r.Change.fault = Keep, r.Problem; evict != nil && evict(r) {
				r.Change.Action = Delete
			}
		}
	}
	if err := l.letters.clear(ctx, changes); err != nil {
		return err
	}
	written := 0
	for _, c := range changes {
		if c.Action != Keep {
			written++
		}
	}
	l.task.Count(written)
	l.checkpoint = next
	l.offset.Store(next.Offset)
	l.progress.Advance(bus.Offsets{l.partition: next.Offset})
	return nil
}

// refresh notes a time at which the lane was current, and stores the checkpoint if it has been idle for long.
func (l *lane) refresh(ctx context.Context, current time.Time) error {
	return l.locked(func() error {
		if current.After(l.checkpoint.Current) {
			l.checkpoint.Current = current
		}
		every := staleCheckpoint
		if l.partition == l.partitions[0] {
			every = heartbeat
		}
		if time.Since(l.checkpoint.Written) < min(every, l.tombstones/4) {
			return nil
		}
		return l.commit(ctx, nil, l.checkpoint, nil)
	})
}
