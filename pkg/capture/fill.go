package capture

import (
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// largeRecord is the size from which a record is cached. A smaller one seldom has a value that the log leaves out.
const largeRecord = 512

// fill completes the new row of a change. It is not whole if the values are
// nowhere to be had, and not exact if they may be from later than the change.
//
// A later value does no harm under its own key, since the change that set it
// follows. Carried to another key it would stay, so only exact values move.
func (s *session) fill(t *table, c *Change, moved bool) (whole, exact bool, err error) {
	if len(c.Unchanged)+len(c.Unknown) == 0 {
		return true, true, nil
	}
	var last row.Row
	// During a snapshot the topic may hold values that were replaced unseen.
	if len(c.Unknown) == 0 && t.Snapshot == nil {
		old := c.After
		if moved {
			old = c.Before
		}
		if last, exact, err = s.lastWritten(t, old, c.Unchanged); err != nil {
			return false, false, err
		}
	}
	if last == nil || moved && !exact {
		now, bad, err := s.lookUp(t, t.keyOf(nil, c.After))
		if err != nil {
			return false, false, err
		}
		if now != nil {
			last, exact = now, false
		}
		if c.Bad == nil {
			c.Bad = bad
		}
	}
	if last == nil {
		return false, false, nil
	}
	for _, i := range slices.Concat(c.Unchanged, c.Unknown) {
		c.After[i] = last[i]
	}
	return true, exact, nil
}

// lookUp returns a row as the table has it now, or nil.
func (s *session) lookUp(t *table, key row.Row) (found row.Row, bad *problem.Error, err error) {
	if s.isFull() {
		if err := s.commit(); err != nil {
			return nil, nil, err
		}
	}
	err = s.db.Lookup(s.ctx, t.index, []row.Row{key}, func(r row.Row, why *problem.Error) bool {
		found, bad = row.Decode(nil, row.Append(nil, r...)), why
		return true
	})
	return found, bad, err
}

// cache is a table's share of the store: the last record of each key, if that is large.
type cache struct {
	prefix  []byte
	decoder *decoder
	// stamp marks the entries that are exact. No other session uses it.
	stamp uint64
	// touched says that the stored offsets are behind.
	touched bool
}

// cacheMark says how much of which topic a cache holds.
type cacheMark struct {
	TopicID string
	Offsets []int64
}

func (c *cache) entryKey(key []byte) []byte { return slices.Concat(c.prefix, []byte{1}, key) }

// lastWritten returns the row that the topic has for r's key, if the cache holds it with the wanted columns.
func (s *session) lastWritten(t *table, r row.Row, wanted []int) (last row.Row, exact bool, err error) {
	if t.cache == nil {
		if err := s.loadCache(t); err != nil {
			return nil, false, err
		}
	}
	if t.encoder.encodeKey(r) != nil || t.parked[string(t.encoder.key)] != nil {
		return nil, false, nil
	}
	entry, err := get(s.store.pending, t.cache.entryKey(t.encoder.key))
	if entry == nil {
		return nil, false, err
	}
	last, absent, err := t.cache.decoder.row(s.ctx, entry[8:])
	if last == nil || slices.ContainsFunc(absent, func(i int) bool { return slices.Contains(wanted, i) }) {
		return nil, false, err
	}
	return last, binary.BigEndian.Uint64(entry) == t.cache.stamp, nil
}

// remember keeps a table's cache, if it has one, equal to its topic.
func (s *store) remember(t *table, key, value []byte, exact bool) {
	if c := t.cache; c != nil {
		c.put(s.pending, key, value, exact)
	}
}

func (c *cache) put(batch *pebble.Batch, key, value []byte, exact bool) {
	c.touched = true
	// Only an index that is out of room makes a batch fail, and these are committed long before.
	if len(value) < largeRecord {
		_ = batch.Delete(c.entryKey(key), nil)
		return
	}
	var stamp uint64
	if exact {
		stamp = c.stamp
	}
	_ = batch.Set(c.entryKey(key), append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(value)), stamp), value...), nil)
}

// loadCache brings a table's cache up to the end of its topic.
func (s *session) loadCache(t *table) error {
	if err := s.commit(); err != nil {
		return err
	}
	if err := s.store.open(); err != nil {
		return err
	}
	c := &cache{prefix: append([]byte{cacheSpace}, t.idPrefix()...), decoder: t.newDecoder(), stamp: rand.Uint64() | 1}
	stored, err := get(s.store.db, c.prefix)
	if err != nil {
		return err
	}
	from := t.start()
	var mark cacheMark
	if json.Unmarshal(stored, &mark) == nil && mark.TopicID == t.TopicID && len(mark.Offsets) == len(from) {
		for p := range from {
			from[p] = mark.Offsets[p.ID]
		}
	} else if err := s.store.drop(c.prefix); err != nil {
		return err
	}
	to, err := s.task.Cluster.ReadToEnd(s.ctx, from, func(records []bus.Record) error {
		return s.store.update(func(batch *pebble.Batch) error {
			for _, r := range records {
				c.put(batch, r.Key, r.Value, false)
			}
			return nil
		})
	})
	if err != nil {
		// The stored offsets may be the cause.
		_ = s.store.drop(c.prefix)
		return err
	}
	t.cache = c
	return s.markCache(t, to)
}

// saveCacheOffsets spares the next worker from reading what this one wrote. It follows a commit.
func (s *session) saveCacheOffsets() error {
	for _, t := range s.tables {
		if t.cache == nil || !t.cache.touched {
			continue
		}
		ends, err := s.task.Cluster.Ends(s.ctx, t.start().Partitions()...)
		if err == nil {
			err = s.markCache(t, ends)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) markCache(t *table, to bus.Offsets) error {
	t.cache.touched = false
	mark, err := json.Marshal(cacheMark{t.TopicID, listOf(to)})
	if err != nil {
		return err
	}
	return s.store.db.Set(t.cache.prefix, mark, pebble.NoSync)
}

// listOf returns the offsets of all of one topic's partitions, in order.
func listOf(offsets bus.Offsets) []int64 {
	list := make([]int64, len(offsets))
	for p, offset := range offsets {
		list[p.ID] = offset
	}
	return list
}
