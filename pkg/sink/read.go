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

// chunkOf takes one partition's records, as changes that have yet to be translated.
func chunkOf(records []bus.Record, partition int32) *chunk {
	n := 0
	for i := range records {
		if records[i].ID == partition {
			n++
		}
	}
	c := &chunk{changes: newChanges(n)}
	for i := range records {
		if records[i].ID == partition {
			c.changes = append(c.changes, Change{record: records[i]})
			// Its row is taken to be as large as its record, until it has one.
			c.bytes += c.changes[len(c.changes)-1].size() + len(records[i].Value)
		}
	}
	return c
}

// poll hands the lanes their records, as long as the backlog has room, or a lane needs more to begin.
func (s *session) poll(ctx context.Context, position, reaches bus.Offsets) error {
	reader, err := s.task.Cluster.NewReader(position)
	if err != nil {
		return err
	}
	defer reader.Close()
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
		for partition, next := range reader.Position() {
			if next == position[partition] {
				continue
			}
			c := chunkOf(records, partition.ID)
			c.next, c.received, position[partition] = next, time.Now(), next
			s.backlog.hold(c.bytes)
			select {
			case s.lanes[partition.ID].fetched <- c:
			case <-ctx.Done():
				return nil
			}
		}
	}
	return nil
}

// translate prepares the lane's next chunks while it writes. When quiet, it lets go of its translator's schemas and blocks.
func (l *lane) translate(ctx context.Context) error {
	var t *translator
	for quiet := time.NewTimer(quietAfter); ; {
		var c *chunk
		select {
		case c = <-l.fetched:
			quiet.Reset(quietAfter)
		case <-quiet.C:
			t = nil
			continue
		case <-ctx.Done():
			return nil
		}
		if t == nil {
			t = l.newTranslator()
		}
		size, err := t.translate(ctx, c.changes)
		if err != nil {
			return err
		}
		l.backlog.add(c, size)
		select {
		case l.chunks <- c:
		case <-ctx.Done():
			return nil
		}
	}
}
