package store

import (
	"bytes"
	"iter"
)

// Space is the part of a store under one prefix, which it hides. It copies
// what it is given, and what it returns is the caller's to keep.
type Space struct {
	store  *Store
	prefix []byte
}

// Space returns the part of the store under prefix, which it keeps.
func (s *Store) Space(prefix []byte) *Space { return &Space{s, prefix} }

// key uses the room after the prefix, so it is good only until the next call.
func (s *Space) key(suffix []byte) []byte {
	key := append(s.prefix, suffix...)
	s.prefix = key[:len(s.prefix)]
	return key
}

// Get returns a key's value.
func (s *Space) Get(key []byte) (value []byte, found bool) { return s.store.Get(nil, s.key(key)) }

// Set stores a key's value.
func (s *Space) Set(key, value []byte) { s.store.Set(s.key(key), value) }

// Delete removes a key.
func (s *Space) Delete(key []byte) { s.store.Delete(s.key(key)) }

// Scan ranges over the entries whose keys start with prefix.
func (s *Space) Scan(prefix []byte, descending bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for key, value := range s.store.Scan(bytes.Clone(s.key(prefix)), descending) {
			if !yield(bytes.Clone(key[len(s.prefix):]), bytes.Clone(value)) {
				return
			}
		}
	}
}
