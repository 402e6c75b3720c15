package store

import (
	"bytes"
	"iter"

	"github.com/cockroachdb/pebble/v2"
)

// Get appends a key's value to dst.
func (s *Store) Get(dst, key []byte) (value []byte, found bool) {
	value, found = s.find(key)
	return append(dst, value...), found
}

// find returns a value that is good until the store is next used.
func (s *Store) find(key []byte) (value []byte, found bool) {
	f := s.family(key)
	f.asked = true
	e := f.open.find(key)
	if e == nil {
		e = f.committed.find(key)
	}
	if e != nil {
		_, value = e.split()
		return value, e[0] == present
	}
	if !s.disk.exists || s.err != nil || f.gap.covers(key) || f.sieve.rulesOut(key) {
		return nil, false
	}
	value, found, err := s.disk.get(f.first, key)
	if s.check(err); found {
		f.gap.misses = 0
	} else if err == nil {
		s.check(f.noteMiss(&s.disk, key))
	}
	return value, found
}

// Scan ranges over the keys that start with prefix, which must not be empty.
// What it yields is good only until the next step. The store must not change meanwhile.
func (s *Store) Scan(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) { s.scan(prefix, prefix, true, yield) }
}

// Committed ranges over the keys that start with prefix and are not below from,
// as of the last Commit. The batch may be written meanwhile, but not committed.
func (s *Store) Committed(prefix, from []byte) iter.Seq[[]byte] {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	return func(yield func(key []byte) bool) {
		s.scan(prefix, from, false, func(key, _ []byte) bool { return yield(key) })
	}
}

// Holds reports whether a committed key starts with prefix.
func (s *Store) Holds(prefix []byte) bool {
	for range s.Committed(prefix, nil) {
		return true
	}
	return false
}

// scan merges the open batch if that is wanted, the buffer and the disk. The newest entry of a key wins.
func (s *Store) scan(prefix, from []byte, withBatch bool, yield func(key, value []byte) bool) {
	if s.err != nil {
		return
	}
	var room [6]cursor
	cursors, f := room[:0], s.family(prefix)
	if withBatch {
		cursors = f.open.seek(cursors, prefix, from)
	}
	cursors = f.committed.seek(cursors, prefix, from)
	var it *pebble.Iterator
	if s.disk.exists {
		f.wasted += seekBytes * int64(max(0, min(f.files-1, s.disk.depth)))
		var err error
		if it, err = s.disk.seek(prefix, from); err != nil {
			s.check(err)
			return
		}
		defer func() { s.check(s.disk.release(f, it)) }()
	}
	for {
		var least cursor
		for i := range cursors {
			if c := &cursors[i]; c.key != nil && (least.key == nil || bytes.Compare(c.key, least.key) < 0) {
				least = *c
			}
		}
		for ; it != nil && it.Valid() && (least.key == nil || bytes.Compare(it.Key(), least.key) <= 0); it.Next() {
			if !bytes.Equal(it.Key(), least.key) && !yield(it.Key(), it.Value()) {
				return
			}
		}
		if least.key == nil || !least.deleted && !yield(least.key, least.value) {
			return
		}
		for i := range cursors {
			if bytes.Equal(cursors[i].key, least.key) {
				cursors[i].next(prefix)
			}
		}
	}
}

// Snapshot is Scan as of the last Commit. More commits may be made while it runs. It starts with a Save.
func (s *Store) Snapshot(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		if s.Save() != nil || !s.disk.exists {
			return
		}
		it, err := s.disk.newIterator(&pebble.IterOptions{LowerBound: prefix, UpperBound: after(nil, prefix)})
		if s.check(err); err != nil {
			return
		}
		defer func() { s.check(it.Close()) }()
		for ok := it.First(); ok && yield(it.Key(), it.Value()); {
			ok = it.Next()
		}
	}
}
