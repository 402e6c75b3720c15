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
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// All the stores of a process share one block cache, which their memtables count against.
const (
	cacheBytes    = 64 << 20
	memtableBytes = 16 << 20
)

var blockCache = sync.OnceValue(func() *pebble.Cache { return pebble.NewCache(cacheBytes) })

// Store has one open batch, and serves one goroutine. Its first failure
// sticks: reads then find nothing, and Err and Commit report it.
type Store struct {
	db *pebble.DB
	// seen holds the writes that reads must see, and blind those that they need not.
	seen, blind *pebble.Batch
	committed   *pebble.Iterator
	err         error
}

// Open opens or makes the store in a folder of fs, which is the disk if nil.
func Open(fs vfs.FS, dir string) (*Store, error) {
	options := &pebble.Options{
		FS: fs, Cache: blockCache(), Logger: logger{}, DisableWAL: true, FormatMajorVersion: pebble.FormatNewest,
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
	return &Store{db: db, seen: db.NewIndexedBatch(), blind: db.NewBatch()}, nil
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
	value, closer, err := s.seen.Get(key)
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			s.check(err)
		}
		return dst, false
	}
	defer closer.Close()
	return append(dst, value...), true
}

// Set copies a key and its value into the batch.
func (s *Store) Set(key, value []byte) { s.check(s.seen.Set(key, value, nil)) }

// Delete removes a key.
func (s *Store) Delete(key []byte) { s.check(s.seen.Delete(key, nil)) }

// SetBlind is a faster Set that reads see only after Commit. A key must not be written both ways in one batch.
func (s *Store) SetBlind(key, value []byte) { s.check(s.blind.Set(key, value, nil)) }

// DeleteBlind is to Delete as SetBlind is to Set.
func (s *Store) DeleteBlind(key []byte) { s.check(s.blind.Delete(key, nil)) }

// DeletePrefix blindly removes all the keys that start with prefix.
func (s *Store) DeletePrefix(prefix []byte) { s.check(s.blind.DeleteRange(prefix, after(prefix), nil)) }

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
	return s.scan(s.seen, prefix, descending)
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
		if s.committed == nil {
			it, err := s.db.NewIter(nil)
			if s.check(err); err != nil {
				return
			}
			s.committed = it
		}
		it := s.committed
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
func (s *Store) BatchBytes() int { return s.seen.Len() + s.blind.Len() }

// DiskBytes returns the size of the store's data. It may be called from any goroutine until Close.
func (s *Store) DiskBytes() int64 {
	m := s.db.Metrics()
	return m.Total().TablesSize + int64(m.WAL.Size)
}

func (s *Store) closeIterator() {
	if s.committed != nil {
		s.check(s.committed.Close())
		s.committed = nil
	}
}

// Commit applies the batch as a whole, and opens another.
func (s *Store) Commit() error {
	s.closeIterator()
	if s.check(s.blind.Apply(s.seen, nil)); s.err != nil {
		return s.err
	}
	s.check(s.blind.Commit(pebble.NoSync))
	s.Abandon()
	return s.err
}

// Abandon drops the open batch, and opens another.
func (s *Store) Abandon() {
	s.closeIterator()
	s.seen.Reset()
	s.blind.Reset()
}

// Save writes all that is committed to disk, so that a crash cannot lose it.
func (s *Store) Save() error {
	s.check(s.db.Flush())
	return s.err
}

// Close drops the open batch and saves the rest.
func (s *Store) Close() error {
	s.closeIterator()
	if s.err == nil {
		_ = s.Save() // the error sticks
	}
	s.check(errors.Join(s.seen.Close(), s.blind.Close(), s.db.Close()))
	return s.err
}

type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Warn("local cache", "error", fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
