package capture

import (
	"slices"
	"sync"
	"time"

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
	// data has each record's key and then its value.
	data    []byte
	sizes   []recordSize
	letters []deadletter.Letter
	// rows and bytes count the letters too.
	rows, bytes int
	source      format.Source
}

// recordSize has a value of -1 for a tombstone.
type recordSize struct{ key, value int32 }

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func newChunk() *chunk {
	c := chunks.Get().(*chunk)
	*c = chunk{data: c.data[:0], sizes: c.sizes[:0], source: format.Source{Nanos: time.Now().UnixNano()}}
	return c
}

func (c *chunk) release() {
	if c.letters = nil; cap(c.data) < 2*chunkBytes {
		chunks.Put(c)
	}
}

func (c *chunk) isFull() bool { return c.bytes >= chunkBytes }

func (c *chunk) add(key, value []byte) {
	size := recordSize{int32(len(key)), int32(len(value))}
	if value == nil {
		size.value = -1
	}
	// A chunk that is not tiny gets its whole buffer at once, since growing it by steps leaves several times its size as garbage.
	if len(c.data) > chunkBytes/32 && cap(c.data) < chunkBytes {
		c.data = slices.Grow(c.data, chunkBytes+chunkBytes/16-len(c.data))
	}
	c.data, c.sizes = append(append(c.data, key...), value...), append(c.sizes, size)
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
	data := c.data
	for _, size := range c.sizes {
		var key, value []byte
		if size.key > 0 {
			key, data = data[:size.key], data[size.key:]
		}
		if size.value >= 0 {
			value, data = data[:size.value], data[size.value:]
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
