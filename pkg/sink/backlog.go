package sink

import (
	"sync/atomic"

	"braid/pkg/bus"
)

const (
	// backlogBatches is how many full batches a session may always have read and not yet stored.
	backlogBatches = 4
	// sharedBacklog is what all the sessions of a process may hold before those with a Span keep to that.
	sharedBacklog = 64 << 20
	largeChange   = 8 << 10
)

// allBacklogs is the sum of their bytes.
var allBacklogs atomic.Int64

// backlog counts the bytes between the reader and the target.
type backlog struct {
	bytes   atomic.Int64
	drained bus.Signal
	// changes counts all that the lanes have been given.
	changes atomic.Int64
	// large says that the latest of them had pages of their own, and so gain nothing from a span.
	large atomic.Bool
}

// add counts a translated chunk, whose size replaces the estimate that was held since it was read.
func (b *backlog) add(c *chunk, size int) {
	b.hold(size - c.bytes)
	c.bytes = size
	if len(c.changes) > 0 {
		b.large.Store(c.bytes > largeChange*len(c.changes))
	}
	b.changes.Add(int64(len(c.changes)))
}

func (b *backlog) hold(bytes int) {
	b.bytes.Add(int64(bytes))
	allBacklogs.Add(int64(bytes))
}

func (b *backlog) remove(bytes int) {
	b.hold(-bytes)
	b.drained.Notify()
}

func (b *backlog) hasRoom(size BatchSize) bool {
	return b.bytes.Load() < int64(backlogBatches*size.Bytes) || size.Span > 1 && allBacklogs.Load() < sharedBacklog
}
