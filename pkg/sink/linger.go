package sink

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"
)

const (
	// busyBatch is the number of changes from which a batch shows that the input is busy.
	busyBatch = 200
	// busyRate is the least number of changes a second that a busy input brings.
	busyRate = 5000
	// lull is how long it must have brought fewer to count as dry.
	lull = 10 * time.Millisecond
	// spanLull is the most that this is for a span. It outlasts the pauses between a busy joiner's transactions.
	spanLull = 400 * time.Millisecond
	// longestSpanWait keeps a stall in the last batch from holding up the next.
	longestSpanWait = 3 * time.Second
	// unknownCost is what a scattered change is taken to cost a lane that has stored none.
	unknownCost = 200 * time.Microsecond
)

// linger lets a batch grow while it wants more, for as long as the input of all partitions together is busy.
func (b *batch) linger(ctx context.Context, chunks <-chan *chunk, read *backlog, wants func(waited time.Duration) bool) {
	look := time.NewTicker(lull)
	defer look.Stop()
	began, seen, longestPause := time.Now(), read.changes.Load(), time.Duration(0)
	for busyAt := began; wants(time.Since(began)); {
		select {
		case c := <-chunks:
			b.add(c)
		case now := <-look.C:
			if n, pause := read.changes.Load(), now.Sub(busyAt); float64(n-seen) > busyRate*pause.Seconds() {
				seen, busyAt, longestPause = n, now, max(longestPause, pause)
			} else if pause >= b.dryAfter(longestPause) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// dryAfter returns the pause that ends the wait of a batch whose input has paused for up to longest, and gone on.
// The fuller a span is, the less it stands to gain by giving the input longer than that.
func (b *batch) dryAfter(longest time.Duration) time.Duration {
	if b.limit.Span == 1 {
		return lull
	}
	room := 1 - float64(len(b.changes))/float64(b.limit.Span*b.limit.Changes)
	return min(spanLull, max(longest*3/2+lull, time.Duration(room*room*float64(spanLull))))
}

// rhythm is what a lane remembers of its last batches, to decide whether the next should wait for more.
type rhythm struct {
	// busyAt is when a busy batch was last stored, and perChange what each of its changes took.
	busyAt    time.Time
	perChange time.Duration
	// middle is about the median of the identities in the last one that had a span.
	middle []byte
}

// fill lets a busy batch grow, if its target gains by that.
func (r *rhythm) fill(ctx context.Context, b *batch, chunks <-chan *chunk, read *backlog) {
	switch {
	case len(b.changes) < busyBatch:
	case b.limit.Span > 1 && !r.goesOn(b):
		// Waiting is worth no more than storing the batch would take, so it ends unless changes come faster than they are stored.
		b.linger(ctx, chunks, read, func(waited time.Duration) bool {
			return !b.full() && !b.climbs() && waited < min(longestSpanWait, time.Duration(len(b.changes))*cmp.Or(r.perChange, unknownCost))
		})
	case time.Since(r.busyAt) < b.limit.Linger:
		b.linger(ctx, chunks, read, func(waited time.Duration) bool {
			return 2*len(b.changes) < b.limit.Changes && 2*b.bytes < b.limit.Bytes && waited < b.limit.Linger
		})
	}
}

// spread is some identities from all over a list of changes, in order.
type spread [15][]byte

func spreadOf(changes []*Change) (s spread) {
	for i := range s {
		s[i] = changes[i*len(changes)/len(s)].identity
	}
	slices.SortFunc(s[:], bytes.Compare)
	return s
}

func (s spread) middle() []byte { return s[len(s)/2] }

// beyond reports whether nearly all the changes come after an identity.
func (s spread) beyond(identity []byte) bool { return bytes.Compare(s[1], identity) > 0 }

// goesOn reports whether a batch follows the last in key order, as those of a rewrite do. Sorting more of them together gains nothing.
func (r *rhythm) goesOn(b *batch) bool {
	keys := spreadOf(b.changes)
	follows := r.middle != nil && time.Since(r.busyAt) < spanLull && keys.beyond(r.middle)
	r.middle = append(r.middle[:0], keys.middle()...)
	return follows
}

// climbs is goesOn for the halves of one batch, and so finds a rewrite at its start.
// One sorted batch of scattered changes climbs too. A lane that is behind holds several, which do not.
func (b *batch) climbs() bool {
	half := len(b.changes) / 2
	return len(b.changes) >= b.limit.Changes/2 && spreadOf(b.changes[half:]).beyond(spreadOf(b.changes[:half]).middle())
}

// stored notes what a batch of n changes took.
func (r *rhythm) stored(n int, took time.Duration) {
	if n >= busyBatch {
		r.busyAt, r.perChange = time.Now(), took/time.Duration(n)
	}
}
