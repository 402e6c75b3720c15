package verify

import (
	"bytes"
	"context"
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"braid/pkg/store"
)

// commitBytes is the size at which the disk's batch is committed.
const commitBytes = 2 << 20

// disk is the store that holds all of a run's shelves. Its first failure sticks, and ends the next scan.
type disk struct {
	*store.Store
	shelves uint32
	pending bool
}

func (d *disk) commit() {
	if d.pending {
		d.pending = false
		_ = d.Commit() // the error sticks
	}
}

// shelf is an ordered map on disk.
type shelf struct {
	disk *disk
	// key starts with the shelf's prefix, and the rest is scratch space.
	key  []byte
	used bool
}

const prefixBytes = 4

func (d *disk) newShelf() *shelf {
	d.shelves++
	return &shelf{disk: d, key: binary.BigEndian.AppendUint32(nil, d.shelves)}
}

func (s *shelf) full(key []byte) []byte {
	s.key = append(s.key[:prefixBytes], key...)
	return s.key
}

// set copies its arguments. The value must not be empty.
func (s *shelf) set(key, value []byte) {
	s.disk.SetBlind(s.full(key), value)
	s.written()
}

func (s *shelf) delete(key []byte) {
	s.disk.DeleteBlind(s.full(key))
	s.written()
}

func (s *shelf) written() {
	if s.used, s.disk.pending = true, true; s.disk.BatchBytes() >= commitBytes {
		s.disk.commit()
	}
}

// get returns a copy of a key's value, or nil.
func (s *shelf) get(key []byte) []byte {
	s.disk.commit()
	value, _ := s.disk.Get(nil, s.full(key))
	return value
}

// all ranges over the shelf as it is at the start. What it yields is good only until the next step.
func (s *shelf) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		s.disk.commit()
		for key, value := range s.disk.Snapshot(bytes.Clone(s.key[:prefixBytes])) {
			if !yield(key[prefixBytes:], value) {
				return
			}
		}
	}
}

// each is all for a caller that may fail, or be cancelled.
func (s *shelf) each(ctx context.Context, f func(key, value []byte) error) error {
	for key, value := range s.all() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := f(key, value); err != nil {
			return err
		}
	}
	return s.disk.Err()
}

// merge passes each key of either shelf to f, with nil for the value that one lacks.
func merge(ctx context.Context, left, right *shelf, f func(key, a, b []byte) error) error {
	next, stop := iter.Pull2(right.all())
	defer stop()
	other, b, more := next()
	// pass deals with the right's keys below a key, or with all for nil.
	pass := func(key []byte) (err error) {
		for ; err == nil && more && (key == nil || bytes.Compare(other, key) < 0); other, b, more = next() {
			if err = ctx.Err(); err == nil {
				err = f(other, nil, b)
			}
		}
		return err
	}
	if err := left.each(ctx, func(key, a []byte) error {
		if err := pass(key); err != nil {
			return err
		}
		if !more || !bytes.Equal(other, key) {
			return f(key, a, nil)
		}
		err := f(key, a, b)
		other, b, more = next()
		return err
	}); err != nil {
		return err
	}
	if err := pass(nil); err != nil {
		return err
	}
	return left.disk.Err()
}

// cut splits off what protowire.AppendBytes added.
func cut(b []byte) (item, rest []byte) {
	item, n := protowire.ConsumeBytes(b)
	return item, b[n:]
}

// A batch of requests ends at either of these. A row's document may be several times its size.
const (
	batchItems = 5000
	batchBytes = 1 << 20
)

// batch gathers items for send.
type batch[T any] struct {
	send  func([]T) error
	items []T
	bytes int
}

func (b *batch[T]) add(item T, size int) error {
	if b.items, b.bytes = append(b.items, item), b.bytes+size; len(b.items) < batchItems && b.bytes < batchBytes {
		return nil
	}
	return b.finish(nil)
}

// finish sends what is left, unless gathering ended in an error.
func (b *batch[T]) finish(err error) error {
	items := b.items
	if b.items, b.bytes = nil, 0; err != nil || len(items) == 0 {
		return err
	}
	return b.send(items)
}
