package capture

import (
	"slices"
	"sync"
	"time"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

const (
	// chunkBytes ends a chunk. Reads ask for as many rows as should fill most of it.
	chunkBytes = 1 << 20
	// maxWatched is the memory for noted keys at which the log waits for chunks to finish.
	maxWatched = 16 << 20
)

// chunk is records that were encoded beside the loop.
type chunk struct {
	data []byte
	// records has a list for each partition. The Kafka client goes over a partition's
	// records several times, which is much quicker if it has copied them one after another.
	records [][]recordPlace
	letters []deadletter.Letter
	// rows and bytes count the letters too.
	rows, bytes int
	source      format.Source
}

// recordPlace says where in a chunk's data a record's key starts, and its value, and where that ends.
type recordPlace struct {
	key, value, end int32
	tombstone       bool
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func (t *table) newChunk() *chunk {
	c := chunks.Get().(*chunk)
	records := slices.Grow(c.records[:0], t.info.Partitions)[:t.info.Partitions]
	for i := range records {
		records[i] = records[i][:0]
	}
	*c = chunk{data: c.data[:0], records: records, source: format.Source{Nanos: time.Now().UnixNano()}}
	return c
}

func (c *chunk) release() {
	if c.letters = nil; cap(c.data) < 2*chunkBytes {
		chunks.Put(c)
	}
}

func (c *chunk) isFull() bool { return c.bytes >= chunkBytes }

func (c *chunk) add(key, value []byte) {
	at, partition := int32(len(c.data)), bus.PartitionOf(key, len(c.records))
	c.records[partition] = append(c.records[partition], recordPlace{at, at + int32(len(key)), at + int32(len(key)+len(value)), value == nil})
	// A chunk that is not tiny gets its whole buffer at once, since growing it by steps leaves several times its size as garbage.
	if len(c.data) > chunkBytes/32 && cap(c.data) < chunkBytes {
		c.data = slices.Grow(c.data, chunkBytes+chunkBytes/16-len(c.data))
	}
	c.data = append(append(c.data, key...), value...)
	c.bytes += len(key) + len(value)
}

// addRow adds a snapshot's row, as a record or a letter.
func (c *chunk) addRow(e *encoder, r row.Row, bad *problem.Error) error {
	c.rows++
	event := format.Event{Op: format.Read, After: r, Source: c.source}
	err := e.encode(event, bad)
	if err == nil {
		c.add(e.key, e.value)
		return nil
	}
	p := problem.As(err)
	if p == nil {
		return err
	}
	l := e.letter(event, p)
	c.letters, c.bytes = append(c.letters, l), c.bytes+len(l.Value)
	return nil
}

// writeChunk writes those of a chunk's records, and parks those of its letters, whose keys are wanted.
func (s *session) writeChunk(t *table, c *chunk, wanted func(key []byte) (bool, error)) error {
	defer c.release()
	for _, records := range c.records {
		for _, at := range records {
			var key, value []byte
			if at.key < at.value {
				key = c.data[at.key:at.value]
			}
			if !at.tombstone {
				value = c.data[at.value:at.end]
			}
			write, err := wanted(key)
			if write {
				s.mend(t, key)
				err = s.write(t, key, value, "")
			}
			if err != nil {
				return err
			}
		}
	}
	for _, l := range c.letters {
		park, err := wanted(l.RecordKey)
		if park {
			err = s.park(t, l)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// watch notes the keys that the log changes while a chunk is on its way. The
// chunk's rows for those keys may be older than what the log has written.
type watch struct {
	keys  map[string]struct{}
	bytes int
}

func (t *table) watch() *watch {
	w := &watch{keys: map[string]struct{}{}}
	t.watches = append(t.watches, w)
	return w
}

func (w *watch) untouched(key []byte) (bool, error) {
	_, noted := w.keys[string(key)]
	return !noted, nil
}

func (s *session) note(t *table, key []byte) {
	const overhead = 48
	for _, w := range t.watches {
		if _, noted := w.keys[string(key)]; !noted {
			w.keys[string(key)] = struct{}{}
			w.bytes += len(key) + overhead
			s.watched += len(key) + overhead
		}
	}
}

func (s *session) unwatch(t *table, w *watch) {
	t.watches = slices.DeleteFunc(t.watches, func(other *watch) bool { return other == w })
	s.watched -= w.bytes
}
