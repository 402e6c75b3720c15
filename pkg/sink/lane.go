package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"braid/pkg/bus"
	"braid/pkg/telemetry"
)

const (
	// markerDelay is how long an offset that moved without records waits for some to share its transaction.
	markerDelay = 10 * time.Millisecond
	// busyBatch is the number of changes from which a batch shows that the input is busy.
	busyBatch = 200
	// lull is how long no partition must have had a record for the input to count as dry.
	lull = 10 * time.Millisecond
)

// usualBatch suits a driver that names no size of its own.
var usualBatch = BatchSize{Changes: 4000, Bytes: 2 << 20}

func (d *Driver) batchSize() BatchSize { return cmp.Or(d.Batch, usualBatch) }

// lane writes one partition.
type lane struct {
	*session
	partition bus.Partition
	chunks    chan chunk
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
	if c.Offset == 0 {
		c.Current = time.Now()
	}
	if s.appends {
		c = c.inForm(s.form())
	}
	l := &lane{
		session: s, partition: bus.Partition{Topic: s.topic.Name, ID: c.Partition},
		chunks: make(chan chunk, 256), retried: make(chan struct{}),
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
	if err := l.locked(func() error { return l.retryLetters(ctx) }); err != nil {
		return err
	}
	close(l.retried)
	var changes []*Change
	var busy time.Time
	for {
		b := batch{limit: l.driver.batchSize(), changes: changes[:0]}
		if !b.gather(ctx, l.chunks) {
			return nil
		}
		if time.Since(busy) < b.limit.Linger && len(b.changes) >= busyBatch {
			b.linger(ctx, l.chunks, &l.backlog)
		}
		if err := l.locked(func() error { return l.write(ctx, &b) }); err != nil {
			return err
		}
		if changes = b.changes; len(changes) >= busyBatch {
			busy = time.Now()
		}
		clear(changes)
		for i := range b.chunks {
			b.chunks[i].release()
		}
		l.backlog.bytes.Add(-int64(b.bytes))
		l.backlog.drained.Notify()
		if b.limit.Pause > 0 && len(changes) > 0 && !b.full() && bus.Sleep(ctx, b.limit.Pause) != nil {
			return nil
		}
	}
}

// batch is the chunks that go into one transaction.
type batch struct {
	limit   BatchSize
	chunks  []chunk
	changes []*Change
	next    int64
	bytes   int
	// received is when the first change was read.
	received time.Time
}

func (b *batch) full() bool { return len(b.changes) >= b.limit.Changes || b.bytes >= b.limit.Bytes }

func (b *batch) add(c chunk) {
	if len(b.changes) == 0 {
		b.received = c.received
	}
	for i := range c.changes {
		b.changes = append(b.changes, &c.changes[i])
	}
	b.chunks, b.next, b.bytes = append(b.chunks, c), c.next, b.bytes+c.bytes
}

// gather waits for a chunk and takes those that are ready, so a batch grows only while the target is busy.
func (b *batch) gather(ctx context.Context, chunks <-chan chunk) bool {
	var patience <-chan time.Time
	for len(b.changes) == 0 || len(chunks) > 0 && !b.full() {
		select {
		case c := <-chunks:
			if b.add(c); len(b.changes) == 0 && patience == nil {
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

// linger lets a batch grow to half its limit, for as long as the reader brings records for any partition.
func (b *batch) linger(ctx context.Context, chunks <-chan chunk, read *backlog) {
	look := time.NewTicker(lull)
	defer look.Stop()
	for began, seen := time.Now(), read.chunks.Load(); 2*len(b.changes) < b.limit.Changes && 2*b.bytes < b.limit.Bytes; {
		select {
		case c := <-chunks:
			b.add(c)
		case <-look.C:
			before := seen
			if seen = read.chunks.Load(); seen == before || time.Since(began) >= b.limit.Linger {
				return
			}
		case <-ctx.Done():
			return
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
	next := l.checkpoint
	next.Offset = b.next
	err := l.commit(ctx, newest(b.changes), next, nil)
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

// newest sorts changes by key, and keeps the last of each.
func newest(changes []*Change) []*Change {
	slices.SortFunc(changes, func(a, b *Change) int {
		if order := bytes.Compare(a.identity, b.identity); order != 0 {
			return order
		}
		return cmp.Compare(b.record.Offset, a.record.Offset)
	})
	return slices.CompactFunc(changes, func(a, b *Change) bool { return bytes.Equal(a.identity, b.identity) })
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
