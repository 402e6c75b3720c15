// Package store is a local, ordered key-value cache on Pebble.
//
// Invariant: after a crash a store holds the batches up to some commit, each
// whole. It may have lost the latest ones, since it keeps no log: whoever uses
// it commits a position with each batch, and replays Kafka from there.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const memtableBytes = 16 << 20

// Store has one open batch, and serves one goroutine. Its first failure
// sticks: reads then find nothing, and Err and Commit report it.
type Store struct {
	db    *pebble.DB
	batch batch
	// scanned has the batch's writes as of the last Scan, and sorted is what Commit applies.
	scanned, sorted   *pebble.Batch
	committed, points *pebble.Iterator
	memory            memoryShare
	err               error
}

// Open opens or makes the store in a folder of fs, which is the disk if nil.
func Open(fs vfs.FS, dir string) (*Store, error) {
	options := &pebble.Options{
		FS: fs, Cache: sharedMemory().cache, Logger: logger{}, DisableWAL: true, FormatMajorVersion: pebble.FormatNewest,
		MemTableSize: memtableBytes, L0CompactionThreshold: 6, L0StopWritesThreshold: 24, MaxOpenFiles: 256,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.TargetFileSizes[0] = memtableBytes
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Rewriting files for the sake of reads costs more than it saves where every read precedes a write.
	options.Experimental.ReadSamplingMultiplier = -1
	options.EventListener = &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
		slog.Warn("a cache file is damaged", "path", info.Path) // the read fails too, with ErrDamaged
	}}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, describe(err)
	}
	return &Store{db: db, scanned: db.NewIndexedBatch(), sorted: db.NewBatch()}, nil
}

// ErrDamaged says that the store's files are corrupt. Delete the folder and start again.
var ErrDamaged = errors.New("the cache is damaged")

func describe(err error) error {
	if pebble.IsCorruptionError(err) {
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

// Get appends a key's value to dst.
func (s *Store) Get(dst, key []byte) (value []byte, found bool) {
	if w := s.batch.find(key); w != nil {
		return append(dst, w.value...), !w.deleted
	}
	// One iterator for the batch is quicker than Pebble's Get, which also ignores the filters of the last level.
	it := s.iterator(&s.points, &pebble.IterOptions{UseL6Filters: true})
	if it == nil {
		return dst, false
	}
	if !it.SeekPrefixGE(key) {
		s.check(it.Error())
		return dst, false
	}
	return append(dst, it.Value()...), true
}

// iterator returns one that lasts until the batch ends, or nil after a failure.
func (s *Store) iterator(kept **pebble.Iterator, options *pebble.IterOptions) *pebble.Iterator {
	if *kept == nil {
		var err error
		*kept, err = s.db.NewIter(options)
		s.check(err)
	}
	return *kept
}

// Set copies a key and its value into the batch.
func (s *Store) Set(key, value []byte) { s.batch.set(key, value, false) }

// Delete removes a key.
func (s *Store) Delete(key []byte) { s.batch.set(key, nil, true) }

// SetBlind is a faster Set that reads see only after Commit. A key must not be written both ways in one batch.
func (s *Store) SetBlind(key, value []byte) { s.batch.add(key, value, false) }

// DeleteBlind is to Delete as SetBlind is to Set.
func (s *Store) DeleteBlind(key []byte) { s.batch.add(key, nil, true) }

// DeletePrefix blindly removes all the committed keys that start with prefix.
func (s *Store) DeletePrefix(prefix []byte) {
	s.check(s.sorted.DeleteRange(prefix, after(prefix), nil))
}

// after returns the least key above all that start with prefix, which must have a byte below 0xff.
func after(prefix []byte) []byte {
	last := len(prefix) - 1
	for prefix[last] == 0xff {
		last--
	}
	end := slices.Clone(prefix[:last+1])
	end[last]++
	return end
}

// Scan ranges over the keys that start with prefix. What it yields is good only until the next step.
func (s *Store) Scan(prefix []byte, descending bool) iter.Seq2[[]byte, []byte] {
	s.check(s.batch.show(s.scanned))
	return s.scan(s.scanned, prefix, descending)
}

// Snapshot is Scan as of the last Commit. More commits may be made while it runs.
func (s *Store) Snapshot(prefix []byte) iter.Seq2[[]byte, []byte] { return s.scan(s.db, prefix, false) }

func (s *Store) scan(r pebble.Reader, prefix []byte, descending bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		it, err := r.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: after(prefix)})
		if s.check(err); err != nil {
			return
		}
		defer func() { s.check(it.Close()) }()
		first, step := it.First, it.Next
		if descending {
			first, step = it.Last, it.Prev
		}
		for ok := first(); ok && yield(it.Key(), it.Value()); {
			ok = step()
		}
	}
}

// Committed ranges over the keys that start with prefix and are not below from,
// as of the last Commit. It is quicker than Scan, but one must end before another begins.
func (s *Store) Committed(prefix, from []byte) iter.Seq[[]byte] {
	return func(yield func(key []byte) bool) {
		it := s.iterator(&s.committed, nil)
		if it == nil {
			return
		}
		it.SetBounds(prefix, after(prefix))
		if bytes.Compare(from, prefix) < 0 {
			from = prefix
		}
		for ok := it.SeekGE(from); ok && yield(it.Key()); {
			ok = it.Next()
		}
		s.check(it.Error())
	}
}

// Holds reports whether a committed key starts with prefix.
func (s *Store) Holds(prefix []byte) bool {
	for range s.Committed(prefix, nil) {
		return true
	}
	return false
}

// BatchBytes returns the size of the open batch.
func (s *Store) BatchBytes() int { return s.batch.size() }

// DiskBytes returns the size of the store's data. It may be called from any goroutine until Close.
func (s *Store) DiskBytes() int64 {
	m := s.db.Metrics()
	return m.Total().TablesSize + int64(m.WAL.Size)
}

func (s *Store) closeIterators() {
	for _, it := range []*pebble.Iterator{s.committed, s.points} {
		if it != nil {
			s.check(it.Close())
		}
	}
	s.committed, s.points = nil, nil
}

// Commit applies the batch as a whole, and opens another.
func (s *Store) Commit() error {
	s.closeIterators()
	if s.check(s.batch.sortInto(s.sorted)); s.err != nil {
		return s.err
	}
	s.check(s.sorted.Commit(pebble.NoSync))
	s.memory.measure(s.db)
	s.Abandon()
	return s.err
}

// Abandon drops the open batch, and opens another.
func (s *Store) Abandon() {
	s.closeIterators()
	s.batch.reset()
	s.scanned.Reset()
	s.sorted.Reset()
}

// Save writes all that is committed to disk, so that a crash cannot lose it.
func (s *Store) Save() error {
	s.check(s.db.Flush())
	return s.err
}

// Close drops the open batch and saves the rest.
func (s *Store) Close() error {
	s.closeIterators()
	if s.err == nil {
		_ = s.Save() // the error sticks
	}
	s.check(errors.Join(s.scanned.Close(), s.sorted.Close(), s.db.Close()))
	s.memory.set(0)
	return s.err
}

type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Warn("local cache", "error", fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
