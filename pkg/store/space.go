package store

import "iter"

// Space is the part of a store under one prefix, which it hides. It copies
// what it is given, and what it returns is the caller's to keep.
type Space struct {
	store  *Store
	prefix []byte
}

// Space returns the part of the store under prefix, which it keeps.
func (s *Store) Space(prefix []byte) *Space { return &Space{s, prefix} }

// Move makes this the space under another prefix, which it copies.
func (s *Space) Move(prefix []byte) { s.prefix = append(s.prefix[:0], prefix...) }

// key uses the room after the prefix, so it is good only until the next call.
func (s *Space) key(suffix []byte) []byte {
	key := append(s.prefix, suffix...)
	s.prefix = key[:len(s.prefix)]
	return key
}

// keep returns a copy. Small ones share an allocation.
func (s *Store) keep(data []byte) []byte {
	if cap(s.copies)-len(s.copies) < len(data) {
		s.copies = make([]byte, 0, max(len(data), 8<<10))
	}
	start := len(s.copies)
	s.copies = append(s.copies, data...)
	return s.copies[start:len(s.copies):len(s.copies)]
}

// Get returns a key's value.
func (s *Space) Get(key []byte) (value []byte, found bool) {
	if value, found = s.store.find(s.key(key)); !found {
		return nil, false
	}
	return s.store.keep(value), true
}

// Set stores a key's value.
func (s *Space) Set(key, value []byte) { s.store.Set(s.key(key), value) }

// Delete removes a key.
func (s *Space) Delete(key []byte) { s.store.Delete(s.key(key)) }

// Scan ranges over the entries whose keys start with prefix. The store must not change meanwhile.
func (s *Space) Scan(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		full, hidden := s.store.keep(s.key(prefix)), len(s.prefix)
		s.store.scan(full, full, true, func(key, value []byte) bool {
			return yield(s.store.keep(key[hidden:]), s.store.keep(value))
		})
	}
}
