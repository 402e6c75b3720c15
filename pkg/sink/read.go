package sink

import (
	"context"
	"errors"
	"sync"
	"time"
	"unsafe"

	"braid/pkg/bus"
)

const pollRecords = 1000

var pollLimit = bus.Limit{Records: pollRecords, Bytes: 512 << 10}

// chunk is one partition's part of what a poll returned.
type chunk struct {
	changes []Change
	// next is the offset after them.
	next     int64
	bytes    int
	received time.Time
}

// fullChunks has cleared room for the changes of a whole poll, so that a load leaves less garbage.
var fullChunks = sync.Pool{New: func() any { return new([pollRecords]Change) }}

func newChanges(n int) []Change {
	if n <= pollRecords/2 || n > pollRecords {
		return make([]Change, 0, n)
	}
	return fullChunks.Get().(*[pollRecords]Change)[:0]
}

// release ends the life of a chunk's changes.
func (c *chunk) release() {
	if cap(c.changes) == pollRecords {
		clear(c.changes)
		fullChunks.Put((*[pollRecords]Change)(c.changes[:pollRecords]))
	}
}

func (c *Change) size() int {
	return int(unsafe.Sizeof(*c)) + len(c.identity) + len(c.ID) + len(c.Row) + len(c.record.Key) + len(c.record.Value)
}

// polled is what one poll returned, and the reader's position after it.
type polled struct {
	records  []bus.Record
	position bus.Offsets
	received time.Time
}

// poll fetches records while the last are translated, as long as the backlog has room, or a lane needs more to begin.
func (s *session) poll(ctx context.Context, position, reaches bus.Offsets, polls chan<- polled) error {
	reader, err := s.task.Cluster.NewReader(position)
	if err != nil {
		return err
	}
	defer reader.Close()
	// polls has no buffer, so once a send returns, the slice of the one before is free.
	var free, sent []bus.Record
	for ctx.Err() == nil {
		if err := s.backlog.drained.Until(ctx, func() bool { return s.backlog.hasRoom(s.batchSize()) || position.Behind(reaches) > 0 }); err != nil {
			return err
		}
		records, err := reader.Poll(ctx, bus.IdleWait, pollLimit)
		if errors.Is(err, bus.ErrOffsetGone) {
			return &reload{s.ledger.Round, offsetGone}
		} else if err != nil {
			return err
		}
		if now := reader.Position(); position.Behind(now) > 0 {
			position, free, sent = now, sent, append(free[:0], records...)
			select {
			case polls <- polled{sent, now, time.Now()}:
			case <-ctx.Done():
			}
		} else {
			free, sent = nil, nil // a quiet sink holds no records
		}
	}
	return nil
}

// translate hands each poll's changes to the lanes, while those write.
func (s *session) translate(ctx context.Context, position bus.Offsets, polls <-chan polled) error {
	for t := s.newTranslator(); ; {
		var p polled
		select {
		case p = <-polls:
		case <-ctx.Done():
			return nil
		}
		for partition, next := range p.position {
			if next == position[partition] {
				continue
			}
			c, err := t.chunk(ctx, p.records, partition.ID)
			if err != nil {
				return err
			}
			c.next, c.received = next, p.received
			s.backlog.add(&c)
			select {
			case s.lanes[partition.ID].chunks <- c:
			case <-ctx.Done():
				return nil
			}
		}
		position = p.position
	}
}
