// Package store is a local, ordered key-value cache on Pebble.
//
// Commits gather in a buffer, which is sorted and ingested as files when the
// process's buffers outgrow their budget. That costs a fraction of what
// Pebble's memtables do, and a small store needs no database at all.
//
// Invariant: after a crash a store holds the batches up to some commit, each
// whole. It may have lost the latest ones, since it keeps no log: whoever uses
// it commits a position with each batch, and replays Kafka from there.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Store has one open batch, and serves one goroutine. Its first failure
// sticks: reads then find nothing on disk, and Err and Commit report it.
type Store struct {
	disk disk
	// families are in order, and byFirst has them by their keys' first byte.
	families []*family
	byFirst  [256]*family
	// doomed has the prefixes that the batch deletes.
	doomed     [][]byte
	batchBytes int
	share      share
	cache      Cache
	// inherited says that the disk had keys before Open.
	inherited bool
	// copies is where Spaces put what they return.
	copies []byte
	size   atomic.Int64
	err    error
}

// family is the keys with one first byte. Each is hashed and sorted apart, as its own readers need.
type family struct {
	first byte
	// open and blind are the batch, and committed is the buffer.
	open, blind, committed table
	// cleared has the prefixes to delete from the disk, in order.
	cleared [][]byte
	// asked says that keys have been looked up, which a gap and a sieve make quicker.
	asked bool
	gap   gap
	sieve sieve
	// files counts the saves since the family was last merged, and wasted is what scans have paid for that.
	files  int
	wasted int64
}

// Open opens or makes the store in a folder of fs, which is the disk if nil.
func Open(fs vfs.FS, dir string) (*Store, error) {
	if fs == nil {
		fs = vfs.Default
	}
	s := &Store{disk: disk{fs: fs, dir: dir, points: map[byte]*pebble.Iterator{}}}
	if err := s.disk.claim(); err != nil {
		return nil, describe(err)
	}
	s.inherited = s.disk.exists
	s.measure()
	return s, nil
}

// ErrDamaged says that the store's files are corrupt or gone. Delete the folder and start again.
var ErrDamaged = errors.New("the cache is damaged")

func describe(err error) error {
	if pebble.IsCorruptionError(err) || errors.Is(err, pebble.ErrDBDoesNotExist) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return fmt.Errorf("local cache: %w", err)
}

func (s *Store) check(err error) {
	if err != nil && s.err == nil {
		s.err = describe(err)
	}
}

// Err returns the first failure.
func (s *Store) Err() error { return s.err }

func (s *Store) family(key []byte) *family {
	var first byte
	if len(key) > 0 {
		first = key[0]
	}
	if s.byFirst[first] == nil {
		s.byFirst[first] = &family{first: first, sieve: sieve{lost: s.inherited}}
		s.families = append(s.families, s.byFirst[first])
		slices.SortFunc(s.families, func(a, b *family) int { return int(a.first) - int(b.first) })
	}
	return s.byFirst[first]
}

func (s *Store) put(t *table, key, value []byte, state byte) {
	// An entry takes about this much beside its key and value.
	const overhead = 16
	was := t.count
	if t.put(key, value, state); t.count > was {
		s.batchBytes += len(key) + len(value) + overhead
	}
}

// Set copies a key and its value into the batch.
func (s *Store) Set(key, value []byte) { s.put(&s.family(key).open, key, value, present) }

// Delete removes a key.
func (s *Store) Delete(key []byte) { s.put(&s.family(key).open, key, nil, deleted) }

// SetBlind is a faster Set that reads see only after Commit. A key must not be written both ways in one batch.
func (s *Store) SetBlind(key, value []byte) { s.put(&s.family(key).blind, key, value, present) }

// DeleteBlind is to Delete as SetBlind is to Set.
func (s *Store) DeleteBlind(key []byte) { s.put(&s.family(key).blind, key, nil, deleted) }

// DeletePrefix blindly removes all the committed keys that start with prefix, whose first byte must be below 0xff.
func (s *Store) DeletePrefix(prefix []byte) { s.doomed = append(s.doomed, bytes.Clone(prefix)) }

// BatchBytes returns the size of the open batch.
func (s *Store) BatchBytes() int { return s.batchBytes }

// DiskBytes returns the size of the store's data, with what has yet to reach the disk. It may be called from any goroutine.
func (s *Store) DiskBytes() int64 { return s.size.Load() }

// measure returns the size of the buffer, and reports whether that must go to disk.
func (s *Store) measure() (buffered int, over bool) {
	for _, f := range s.families {
		buffered += f.committed.size()
	}
	s.size.Store(s.disk.bytes + int64(buffered))
	return buffered, s.share.hold(&bufferBudget, buffered)
}

// Commit applies the batch as a whole, and opens another.
func (s *Store) Commit() error {
	clearsDisk := s.deleteDoomed()
	if s.check(s.disk.closeIterators()); s.err != nil {
		return s.err
	}
	for _, f := range s.families {
		f.blind.moveTo(&f.committed)
		f.open.moveTo(&f.committed)
		s.check(s.disk.mergeIfDue(f))
	}
	s.batchBytes = 0
	if _, over := s.measure(); over || clearsDisk {
		return s.Save()
	}
	return s.err
}

// deleteDoomed reports whether the disk has keys to lose. Reads do not look at cleared, so a Save must follow.
func (s *Store) deleteDoomed() (clearsDisk bool) {
	slices.SortFunc(s.doomed, bytes.Compare)
	var last []byte
	for _, prefix := range s.doomed {
		if last != nil && bytes.HasPrefix(prefix, last) {
			continue
		}
		f := s.family(prefix)
		f.committed.dropPrefix(prefix)
		key, err := s.disk.first(f, nil, prefix, prefix)
		if s.check(err); key != nil {
			f.cleared, clearsDisk = append(f.cleared, prefix), true
		}
		last = prefix
	}
	s.doomed = nil
	return clearsDisk
}

// Abandon drops the open batch, and opens another.
func (s *Store) Abandon() {
	for _, f := range s.families {
		f.open.reset()
		f.blind.reset()
	}
	s.doomed, s.batchBytes = nil, 0
	s.cache.clear()
}

// Save writes all that is committed to disk, so that a crash cannot lose it.
func (s *Store) Save() error {
	written := slices.DeleteFunc(slices.Clone(s.families), func(f *family) bool { return !f.unsaved() })
	if s.err != nil || len(written) == 0 {
		return s.err
	}
	if s.check(s.disk.ingest(written)); s.err != nil {
		return s.err
	}
	for _, f := range written {
		if !f.asked {
			f.sieve.lose()
		}
		f.sieve.add(&f.committed)
		f.committed, f.cleared, f.gap = table{}, nil, gap{}
		f.files++
	}
	s.measure()
	return nil
}

// Saved reports whether all that is committed is on disk.
func (s *Store) Saved() bool { return !slices.ContainsFunc(s.families, (*family).unsaved) }

func (f *family) unsaved() bool { return f.committed.count+len(f.cleared) > 0 }

// Rest gives back nearly all the store's memory, and stops Pebble's background
// work, until the store is next used. It reports false if it should be called
// again later, because a compaction is running. No scan may be.
func (s *Store) Rest() (rested bool, err error) {
	s.cache.clear()
	s.copies = nil
	if buffered, _ := s.measure(); buffered >= smallBytes {
		_ = s.Save() // the error sticks
	}
	s.loseSieves()
	if rested = !s.disk.measure(); rested {
		s.check(s.disk.close())
	}
	s.measure()
	return rested, s.err
}

func (s *Store) loseSieves() {
	for _, f := range s.families {
		if f.sieve.filters != nil {
			f.sieve.lose()
		}
	}
}

// Close drops the open batch and saves the rest.
func (s *Store) Close() error {
	s.Abandon()
	_ = s.Save() // the error sticks
	s.check(errors.Join(s.disk.close(), s.disk.lock.Close()))
	s.share.hold(&bufferBudget, 0)
	s.loseSieves()
	return s.err
}
