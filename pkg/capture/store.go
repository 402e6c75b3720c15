package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// The first byte of a key in the store.
const (
	cacheSpace   = 'c'
	scratchSpace = 's'
)

// store is a source's local disk, for what is too large for memory and can be
// had again from the topics. Most sources never open it.
type store struct {
	dir string
	db  *pebble.DB
	// pending has the cache's entries for the open Kafka transaction.
	pending   *pebble.Batch
	scratches uint32
}

func (s *store) open() error {
	if s.db != nil {
		return nil
	}
	options := &pebble.Options{DisableWAL: true, CacheSize: 16 << 20, MemTableSize: 4 << 20, Logger: quietLogger{pebble.DefaultLogger}}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open(s.dir, options.Clone())
	if err != nil && os.RemoveAll(s.dir) == nil {
		db, err = pebble.Open(s.dir, options)
	}
	if err != nil {
		return fmt.Errorf("open the cache in %s: %w", s.dir, err)
	}
	s.db, s.pending = db, db.NewIndexedBatch()
	return s.drop([]byte{scratchSpace})
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func (quietLogger) Errorf(format string, args ...any) {
	slog.Warn("cache trouble", "error", fmt.Sprintf(format, args...))
}

// commit follows that of the Kafka transaction.
func (s *store) commit() error {
	if s.db == nil || s.pending.Empty() {
		return nil
	}
	err := errors.Join(s.pending.Commit(pebble.NoSync), s.pending.Close())
	s.pending = s.db.NewIndexedBatch()
	return err
}

func (s *store) close() {
	if s.db == nil {
		return
	}
	if err := errors.Join(s.pending.Close(), s.db.Flush(), s.db.Close()); err != nil {
		slog.Warn("cannot close the cache", "error", err)
	}
}

// scratch returns a prefix under which the store is empty. What is put there lasts for the session at most.
func (s *store) scratch() ([]byte, error) {
	s.scratches++
	return binary.BigEndian.AppendUint32([]byte{scratchSpace}, s.scratches), s.open()
}

func (s *store) update(f func(*pebble.Batch) error) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	if err := f(batch); err != nil {
		return err
	}
	return batch.Commit(pebble.NoSync)
}

// drop removes the keys that start with a prefix.
func (s *store) drop(prefix []byte) error {
	return s.db.DeleteRange(prefix, after(prefix), pebble.NoSync)
}

// scan passes each key under a prefix, less the prefix, and its value.
func (s *store) scan(prefix []byte, each func(key, value []byte) error) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: after(prefix)})
	if err != nil {
		return err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		err = each(it.Key()[len(prefix):], it.Value())
	}
	return errors.Join(err, it.Close())
}

// after returns the first key that follows all with a prefix, which starts with one of the spaces.
func after(prefix []byte) []byte {
	end := slices.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// get returns a copy of a key's value, or nil.
func get(from pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}
