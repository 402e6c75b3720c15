package store

import "bytes"

// A load asks for one key after another that the disk does not have. A gap
// spares those reads if the keys come in order, and a sieve if the store is young.

// gap is a stretch of a family in which the disk has no key. It spares the reads for a run of new keys.
type gap struct {
	// from is empty if no gap is known, and to if the gap has no end.
	from, to []byte
	// Looking for a gap costs several reads. It is done after patience misses in
	// a row, which grows while gaps spare few, as among random keys.
	misses, patience, spared int
}

func (g *gap) covers(key []byte) bool {
	if len(g.from) == 0 || bytes.Compare(key, g.from) < 0 || len(g.to) > 0 && bytes.Compare(key, g.to) >= 0 {
		return false
	}
	g.spared++
	return true
}

func (f *family) noteMiss(d *disk, key []byte) (err error) {
	g := &f.gap
	if g.misses++; g.misses <= g.patience || len(key) == 0 {
		return nil
	}
	const worthwhile, mostPatience = 16, 255
	if g.patience = min(2*g.patience+1, mostPatience); g.spared >= worthwhile {
		g.patience = 0
	}
	g.from, g.misses, g.spared = append(g.from[:0], key...), 0, 0
	g.to, err = d.first(f, g.to[:0], key[:1], key)
	return err
}

// sieve has a Bloom filter, in memory, for each buffer of a family that went to disk.
type sieve struct {
	filters [][]uint64
	// lost says that the disk has keys which the filters lack.
	lost  bool
	share share
}

// mostFilters is where asking them all costs as much as asking the disk.
const mostFilters = 32

// filterPlace returns the word and the bits that stand for a tag in a filter.
func filterPlace(filter []uint64, tag uint64) (word *uint64, bits uint64) {
	h := tag * 0x9e3779b97f4a7c15
	return &filter[(h>>32)*uint64(len(filter))>>32], 1<<(h>>26&63) | 1<<(h>>20&63) | 1<<(h>>14&63) | 1<<(h>>8&63) | 1<<(h>>2&63)
}

func (s *sieve) rulesOut(key []byte) bool {
	if s.lost {
		return false
	}
	tag, maybe := tagOf(key), false
	for _, filter := range s.filters {
		word, bits := filterPlace(filter, tag)
		maybe = maybe || *word&bits == bits
	}
	return !maybe
}

// add takes the keys of a buffer.
func (s *sieve) add(t *table) {
	if s.lost || t.count == 0 {
		return
	}
	if t.slots == nil {
		t.hash()
	}
	const keysPerWord = 4
	filter := make([]uint64, 1+t.used/keysPerWord)
	for _, slot := range t.slots {
		if slot != 0 {
			word, bits := filterPlace(filter, slot>>32)
			*word |= bits
		}
	}
	s.filters = append(s.filters, filter)
	size := 0
	for _, filter := range s.filters {
		size += 8 * len(filter)
	}
	if s.share.hold(&sieveBudget, size) || len(s.filters) > mostFilters {
		s.lose()
	}
}

func (s *sieve) lose() {
	s.filters, s.lost = nil, true
	s.share.hold(&sieveBudget, 0)
}
