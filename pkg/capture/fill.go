package capture

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/store"
)

// largeRecord is the size from which a record is cached. A smaller one seldom has a value that the log leaves out.
const largeRecord = 512

// An entry of the cache is a stamp, and then its record or, if that is on the shelf, its checksum.
const stampSize, checksumSize = 8, 4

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
	// Under a named key, the cache may hold another row that shares it.
	if last == nil || moved && (!exact || t.spec.NamedKey) {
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
		found, bad = r.Clone(), why
		return true
	})
	return found, bad, err
}

// cache is a table's share of the store: the last record of each key, if that is large.
type cache struct {
	store *store.Store
	shelf *shelf
	// prefix is the key of its cacheMark, and starts that of each entry.
	prefix  []byte
	decoder *decoder
	// stamp marks the entries that are exact. No other session uses it.
	stamp uint64
	// touched says that the stored offsets are behind.
	touched bool
	// read and written are the last entries, whose memory is used again.
	read, written []byte
}

// cacheMark says how much of which topic a cache holds.
type cacheMark struct {
	Version int
	TopicID string
	Offsets []int64
}

// cacheVersion changes whenever the entries or the shelf do. A cache of any other is emptied.
const cacheVersion = 1

// readMark returns a stored mark, and whether its cache can be used for the topic.
func readMark(stored []byte, topicID string, partitions int) (mark cacheMark, usable bool) {
	err := json.Unmarshal(stored, &mark)
	return mark, err == nil && max(mark.Version, 1) == cacheVersion && mark.TopicID == topicID && len(mark.Offsets) == partitions
}

func (c *cache) entryKey(key []byte) []byte { return slices.Concat(c.prefix, []byte{1}, key) }

// lastWritten returns the row that the topic has for r's key, if the cache holds it with the wanted columns. It is good until the next call.
func (s *session) lastWritten(t *table, r row.Row, wanted []int) (last row.Row, exact bool, err error) {
	if t.cache == nil {
		if err := s.loadCache(t); err != nil {
			return nil, false, err
		}
	}
	if t.encoder.encodeKey(r) != nil || t.parked[string(t.encoder.key)] != nil {
		return nil, false, nil
	}
	entry, found := t.cache.store.Get(t.cache.read[:0], t.cache.entryKey(t.encoder.key))
	if t.cache.read = entry; !found {
		return nil, false, t.cache.store.Err()
	}
	stamp, record := binary.BigEndian.Uint64(entry), entry[stampSize:]
	if len(record) == checksumSize {
		if record = t.cache.shelf.get(t.cache.entryKey(t.encoder.key), binary.BigEndian.Uint32(record)); record == nil {
			return nil, false, nil
		}
	}
	last, absent, err := t.cache.decoder.row(s.ctx, record)
	if last == nil || slices.ContainsFunc(absent, func(i int) bool { return slices.Contains(wanted, i) }) {
		return nil, false, err
	}
	return last, stamp == t.cache.stamp, nil
}

// put keeps a cache, unless it is nil, equal to its topic.
func (c *cache) put(key, value []byte, exact bool) {
	if c == nil {
		return
	}
	c.touched = true
	key = c.entryKey(key)
	if len(value) < shelvedRecord {
		c.shelf.remove(key)
	}
	if len(value) < largeRecord {
		c.store.Delete(key)
		return
	}
	var stamp uint64
	if exact {
		stamp = c.stamp
	}
	if c.written = binary.BigEndian.AppendUint64(c.written[:0], stamp); len(value) < shelvedRecord {
		c.written = append(c.written, value...)
	} else {
		c.written = binary.BigEndian.AppendUint32(c.written, c.shelf.put(key, value))
	}
	c.store.Set(key, c.written)
}

// loadCache brings a table's cache up to the end of its topic.
func (s *session) loadCache(t *table) error {
	if err := cmp.Or(s.commit(), s.disk.openCache()); err != nil {
		return err
	}
	c := &cache{store: s.disk.cache, shelf: s.disk.shelf, prefix: t.idPrefix(), decoder: t.newDecoder(), stamp: rand.Uint64() | 1}
	from := t.info.Start()
	stored, _ := c.store.Get(nil, c.prefix)
	if mark, usable := readMark(stored, t.TopicID, len(from)); usable {
		for p := range from {
			from[p] = mark.Offsets[p.ID]
		}
	} else if err := c.clear(); err != nil {
		return err
	}
	to, err := s.task.Cluster.ReadToEnd(s.ctx, from, func(records []bus.Record) error {
		for _, r := range records {
			c.put(r.Key, r.Value, false)
		}
		return s.disk.commit()
	})
	if errors.Is(err, bus.ErrOffsetGone) {
		return errors.Join(err, c.clear())
	}
	if err != nil {
		return err
	}
	t.cache = c
	return s.markCache(t, to)
}

func (c *cache) clear() error {
	c.store.DeletePrefix(c.prefix)
	return errors.Join(c.store.Commit(), c.shelf.clear(c.prefix))
}

// saveCacheOffsets spares the next worker from reading what this one wrote. It follows a commit.
func (s *session) saveCacheOffsets() error {
	for _, t := range s.tables {
		if t.cache == nil || !t.cache.touched {
			continue
		}
		ends, err := s.task.Cluster.Ends(s.ctx, t.info.Whole()...)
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
	mark, err := json.Marshal(cacheMark{cacheVersion, t.TopicID, listOf(to)})
	if err != nil {
		return err
	}
	t.cache.store.Set(t.cache.prefix, mark)
	return t.cache.store.Commit()
}

// listOf returns the offsets of all of one topic's partitions, in order.
func listOf(offsets bus.Offsets) []int64 {
	list := make([]int64, len(offsets))
	for p, offset := range offsets {
		list[p.ID] = offset
	}
	return list
}
