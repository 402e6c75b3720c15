package sink

import (
	"cmp"
	"context"
	"time"
)

// markerDelay is how long an offset that moved without records waits for some to share its transaction.
const markerDelay = 10 * time.Millisecond

// usualBatch suits a driver that names no size of its own.
var usualBatch = BatchSize{Changes: 4000, Bytes: 2 << 20}

// batchSize has no span during a load, whose new rows fill each page once as it is, nor for large rows or where order matters.
func (s *session) batchSize() BatchSize {
	size := cmp.Or(s.driver.Batch, usualBatch)
	if size.Span == 0 || s.appends || !s.loaded.Load() || s.backlog.large.Load() || s.ordered.Load() {
		size.Span = 1
	}
	return size
}

// learnOrder asks the target whether the order of changes to different keys matters.
func (s *session) learnOrder(ctx context.Context) bool {
	target, tells := s.target.(Constrained)
	s.ordered.Store(tells && !s.appends && target.Constrained(ctx))
	return s.ordered.Load()
}

// batch is the chunks that are sorted together. They go into one transaction, unless the target has a Span.
type batch struct {
	limit   BatchSize
	chunks  []*chunk
	changes []*Change
	next    int64
	bytes   int
	// reach is the end of a span that was cut short, which the batch has to take in whatever its size.
	reach int64
	// received is when the first change was read.
	received time.Time
}

func (b *batch) full() bool {
	return len(b.changes) >= b.limit.Span*b.limit.Changes || b.bytes >= b.limit.Span*b.limit.Bytes
}

// parts returns the number of transactions for the n changes that are left once each key has only its newest.
func (b *batch) parts(n int) int {
	if b.limit.Span == 1 && b.reach == 0 {
		return 1
	}
	return max(1, min(n, max(n/b.limit.Changes, b.bytes/b.limit.Bytes)))
}

func (b *batch) add(c *chunk) {
	if len(b.changes) == 0 {
		b.received = c.received
	}
	for i := range c.changes {
		b.changes = append(b.changes, &c.changes[i])
	}
	b.chunks, b.next, b.bytes = append(b.chunks, c), c.next, b.bytes+c.bytes
}

// gather waits for a chunk and takes those that are ready, so a batch grows only while the target is busy.
// It also waits for all records below its reach. The limit is taken as the first changes come, since a load may have ended during the wait.
func (b *batch) gather(ctx context.Context, chunks <-chan *chunk, limit func() BatchSize) bool {
	var patience <-chan time.Time
	for len(b.changes) == 0 || b.next < b.reach || len(chunks) > 0 && !b.full() {
		select {
		case c := <-chunks:
			if len(b.changes) == 0 {
				b.limit = limit()
			}
			if b.add(c); len(b.changes) > 0 {
				patience = nil
			} else if patience == nil {
				patience = time.After(markerDelay)
			}
		case <-patience:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return true
}
