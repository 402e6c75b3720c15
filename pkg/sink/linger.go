package sink

import (
	"bytes"
	"cmp"
	"context"
	"time"
)

const (
	// busyBatch is the number of changes from which a batch shows that the input is busy.
	busyBatch = 200
	// busyRate is the least number of changes a second that a busy input brings.
	busyRate = 5000
	// lull is how long it must have brought fewer to count as dry.
	lull = 10 * time.Millisecond
	// spanLull is the same for a span, which outlasts the pauses between a busy joiner's transactions.
	spanLull = 400 * time.Millisecond
	// longestSpanWait keeps a stall in the last batch from holding up the next.
	longestSpanWait = 3 * time.Second
	// unknownCost is what a scattered change is taken to cost a lane that has stored none.
	unknownCost = 200 * time.Microsecond
)

// linger lets a batch grow while it wants more, for as long as the input of all partitions together is busy.
func (b *batch) linger(ctx context.Context, chunks <-chan chunk, read *backlog, dryAfter time.Duration, wants func(waited time.Duration) bool) {
	look := time.NewTicker(lull)
	defer look.Stop()
	began, seen := time.Now(), read.changes.Load()
	for busyAt := began; wants(time.Since(began)); {
		select {
		case c := <-chunks:
			b.add(c)
		case now := <-look.C:
			if n := read.changes.Load(); n-seen >= busyRate*int64(dryAfter)/int64(time.Second) {
				seen, busyAt = n, now
			} else if now.Sub(busyAt) >= dryAfter {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// rhythm is what a lane remembers of its last batches, to decide whether the next should wait for more.
type rhythm struct {
	// busyAt is when a busy batch was last stored, and perChange what each of its changes took.
	busyAt    time.Time
	perChange time.Duration
	// middle is the identity in the middle of the last batch.
	middle []byte
}

// fill lets a busy batch grow, if its target gains by that.
func (r *rhythm) fill(ctx context.Context, b *batch, chunks <-chan chunk, read *backlog) {
	if len(b.changes) < busyBatch {
		r.middle = nil
		return
	}
	switch {
	case b.limit.Span > 1 && !r.goesOn(b):
		// Waiting is worth no more than storing the batch would take, so it ends unless changes come faster than they are stored.
		b.linger(ctx, chunks, read, spanLull, func(waited time.Duration) bool {
			return !b.full() && waited < min(longestSpanWait, time.Duration(len(b.changes))*cmp.Or(r.perChange, unknownCost))
		})
	case time.Since(r.busyAt) < b.limit.Linger:
		b.linger(ctx, chunks, read, lull, func(waited time.Duration) bool {
			return 2*len(b.changes) < b.limit.Changes && 2*b.bytes < b.limit.Bytes && waited < b.limit.Linger
		})
	}
	r.middle = bytes.Clone(b.changes[len(b.changes)/2].identity)
}

// goesOn reports whether a batch follows the last in key order, as those of a load or a rewrite do. Sorting more of them together gains nothing.
func (r *rhythm) goesOn(b *batch) bool {
	return r.middle != nil && bytes.Compare(b.changes[len(b.changes)/10].identity, r.middle) > 0
}

// stored notes what a batch of n changes took.
func (r *rhythm) stored(n int, took time.Duration) {
	if n >= busyBatch {
		r.busyAt, r.perChange = time.Now(), took/time.Duration(n)
	}
}
