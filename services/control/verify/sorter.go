package verify

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// ticket stands for an entry in a sort.
type ticket struct {
	// head is eight bytes of its key, from the first in which any two keys differ.
	head   uint64
	offset int
}

// sorter puts entries in order. It keeps its memory from one use to the next.
type sorter struct{ places, spare []ticket }

// sort passes each key among some entries to add, in order, with its last value.
func (s *sorter) sort(entries []byte, add func(key, value []byte)) {
	s.places = s.places[:0]
	last, _ := cut(entries)
	common, ordered := last, true
	for rest := entries; len(rest) > 0; {
		s.places = append(s.places, ticket{offset: len(entries) - len(rest)})
		var key []byte
		for key, _, rest = cutPair(rest); !bytes.HasPrefix(key, common); {
			common = common[:len(common)-1]
		}
		ordered, last = ordered && bytes.Compare(last, key) <= 0, key
	}
	keyAt := func(p ticket) []byte {
		key, _ := cut(entries[p.offset:])
		return key
	}
	if !ordered {
		for i, p := range s.places {
			var head [8]byte
			copy(head[:], keyAt(p)[len(common):])
			s.places[i].head = binary.BigEndian.Uint64(head[:])
		}
		s.sortHeads()
		for rest := s.places; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].head == rest[0].head {
				n++
			}
			if n > 1 {
				slices.SortFunc(rest[:n], func(a, b ticket) int {
					if order := bytes.Compare(keyAt(a), keyAt(b)); order != 0 {
						return order
					}
					return a.offset - b.offset
				})
			}
			rest = rest[n:]
		}
	}
	for i, p := range s.places {
		key, value, _ := cutPair(entries[p.offset:])
		if i+1 == len(s.places) || s.places[i+1].head != p.head || !bytes.Equal(keyAt(s.places[i+1]), key) {
			add(key, value)
		}
	}
}

// sortHeads is a radix sort.
func (s *sorter) sortHeads() {
	s.spare = slices.Grow(s.spare[:0], len(s.places))[:len(s.places)]
	var varying uint64
	for _, p := range s.places {
		varying |= p.head ^ s.places[0].head
	}
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var starts [256]int
		for _, p := range s.places {
			starts[byte(p.head>>shift)]++
		}
		total := 0
		for i, n := range starts {
			starts[i], total = total, total+n
		}
		for _, p := range s.places {
			at := &starts[byte(p.head>>shift)]
			s.spare[*at] = p
			*at++
		}
		s.places, s.spare = s.spare, s.places
	}
}
