package verify

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"braid/pkg/keysort"
	"braid/pkg/problem"
)

// budget bounds each use of memory that would grow with the data.
type budget struct {
	// pending is for a disk's entries that wait to be sorted, and merging for the readers of one cursor.
	pending, merging int
	// lookups is for one stage's looked-up rows, and group for the state of one group.
	lookups, group int
}

var defaultBudget = budget{pending: 3 << 20, merging: 4 << 20, lookups: 32 << 20, group: 8 << 20}

// disk holds shelves in the files of a folder. It serves one goroutine. Its first failure sticks, and ends the next scan.
type disk struct {
	// name starts that of each file.
	dir, name string
	budget    budget
	err       error
	piles     int
	shelves   map[*shelf]bool

	// pending counts the bytes that wait in the shelves, and spare is room for them that none is using.
	pending int
	spare   []byte
	// order is scratch space for sorting.
	order []uint32

	seeker  pileReader
	index   map[blockID][]byte
	indexed int
}

func newDisk(dir, name string, b budget) *disk {
	return &disk{dir: dir, name: name, budget: b, shelves: map[*shelf]bool{}}
}

func (d *disk) check(err error) {
	if err != nil && d.err == nil {
		d.err = problem.New("verify.disk", "cannot use %s: %v", d.dir, err).WithFix("set control's BRAID_DATA_DIR to a folder that it may write, and that has room")
	}
}

// close drops every shelf, and returns the first failure.
func (d *disk) close() error {
	for s := range d.shelves {
		s.drop()
	}
	return d.err
}

// shelf is an ordered map on disk, made for many writes followed by many reads.
// Writes are sorted into piles as memory fills, and reads merge the piles.
type shelf struct {
	disk    *disk
	pending []byte
	// piles go from oldest to newest.
	piles []*pile
	// writes counts the calls of set, which is about the number of keys.
	writes int64
}

func (d *disk) newShelf() *shelf {
	s := &shelf{disk: d}
	d.shelves[s] = true
	return s
}

// drop frees the shelf, which may be nil.
func (s *shelf) drop() {
	if s == nil {
		return
	}
	for _, p := range s.piles {
		s.disk.remove(p)
	}
	s.disk.pending -= len(s.pending)
	s.piles, s.pending = nil, nil
	delete(s.disk.shelves, s)
}

// size is in bytes, and counts values that have been replaced.
func (s *shelf) size() int64 { return int64(len(s.pending)) + sizeOf(s.piles) }

func sizeOf(piles []*pile) (size int64) {
	for _, p := range piles {
		size += p.size
	}
	return size
}

// set copies its arguments. An empty value deletes the key.
func (s *shelf) set(key, value []byte) {
	d, before := s.disk, len(s.pending)
	if before == 0 {
		s.pending, d.spare = d.spare, nil
	}
	s.pending, s.writes = appendPair(s.pending, key, value), s.writes+1
	if d.pending += len(s.pending) - before; d.pending >= d.budget.pending {
		for other := range d.shelves {
			other.spill()
		}
	}
}

func (s *shelf) delete(key []byte) { s.set(key, nil) }

func (s *shelf) spill() {
	d := s.disk
	if len(s.pending) == 0 {
		return
	}
	if p := d.writePile(func(add func(key, value []byte)) { d.sort(s.pending, add) }); p != nil {
		s.piles = append(s.piles, p)
	}
	if cap(s.pending) > cap(d.spare) && cap(s.pending) <= 2*d.budget.pending {
		d.spare = s.pending[:0]
	}
	d.pending, s.pending = d.pending-len(s.pending), nil
}

// sort passes each key among some entries to add, in order, with its last value.
func (d *disk) sort(entries []byte, add func(key, value []byte)) {
	d.order = d.order[:0]
	var last []byte
	ordered := true
	for rest := entries; len(rest) > 0; {
		d.order = append(d.order, uint32(len(entries)-len(rest)))
		var key []byte
		key, _, rest = cutPair(rest)
		ordered, last = ordered && bytes.Compare(last, key) <= 0, key
	}
	keyAt := func(offset uint32) []byte {
		key, _ := cut(entries[offset:])
		return key
	}
	if !ordered {
		keysort.Sort(d.order, keyAt)
	}
	for i, offset := range d.order {
		if key, value, _ := cutPair(entries[offset:]); i+1 == len(d.order) || !bytes.Equal(keyAt(d.order[i+1]), key) {
			add(key, value)
		}
	}
}

// combine makes one pile of s.piles[from:to].
func (s *shelf) combine(from, to int) {
	var combined []*pile
	c := s.disk.merged(s.piles[from:to], from > 0)
	defer c.close()
	if p := s.disk.writePile(func(add func(key, value []byte)) {
		for ; c.key != nil; c.next() {
			add(c.key, c.value)
		}
	}); p != nil {
		combined = append(combined, p)
	}
	for _, p := range s.piles[from:to] {
		s.disk.remove(p)
	}
	s.piles = slices.Replace(s.piles, from, to, combined...)
}

// settle leaves few enough piles for one cursor.
func (s *shelf) settle() {
	s.spill()
	// reach returns the end of the piles that can be read together with the one at from.
	reach := func(from int) (to int) {
		room := s.disk.budget.merging
		for to = from; to < len(s.piles); to++ {
			if room -= max(aheadBytes, s.piles[to].widest); room < 0 && to-from >= 2 {
				break
			}
		}
		return to
	}
	for from := 0; reach(0) < len(s.piles); from++ {
		if from >= len(s.piles)-1 {
			from = 0
		}
		s.combine(from, reach(from))
	}
}

// compact leaves at most one pile, which has no deletes unless it was alone before.
func (s *shelf) compact() {
	if s.settle(); len(s.piles) > 1 {
		s.combine(0, len(s.piles))
	}
}

// get returns a copy of a key's value, or nil.
func (s *shelf) get(key []byte) []byte {
	s.settle()
	// Each pile is kept larger than all the newer ones together, so that there are few to search.
	for from := range len(s.piles) - 1 {
		if s.piles[from].size <= sizeOf(s.piles[from+1:]) {
			s.combine(from, len(s.piles))
			break
		}
	}
	for _, p := range slices.Backward(s.piles) {
		if r := s.disk.seek(p, key); r != nil && bytes.Equal(r.key, key) {
			return append([]byte(nil), r.value...)
		}
	}
	return nil
}

// cursor steps through the shelf as it is now.
func (s *shelf) cursor() *cursor {
	s.settle()
	return s.disk.merged(s.piles, false)
}

// each passes the shelf, as it is at the start, to f. What f is given is good only during the call.
func (s *shelf) each(ctx context.Context, f func(key, value []byte) error) error {
	c := s.cursor()
	defer c.close()
	for ; c.key != nil; c.next() {
		if err := cmp.Or(ctx.Err(), s.disk.err); err != nil {
			return err
		}
		if err := f(c.key, c.value); err != nil {
			return err
		}
	}
	return s.disk.err
}

// merge passes each key of either shelf to f, with nil for the value that one lacks.
func merge(ctx context.Context, left, right *shelf, f func(key, a, b []byte) error) (err error) {
	a, b := left.cursor(), right.cursor()
	defer a.close()
	defer b.close()
	for err == nil && (a.key != nil || b.key != nil) {
		switch order := bytes.Compare(a.key, b.key); {
		case ctx.Err() != nil:
			err = ctx.Err()
		case b.key == nil || a.key != nil && order < 0:
			err = f(a.key, a.value, nil)
			a.next()
		case a.key == nil || order > 0:
			err = f(b.key, nil, b.value)
			b.next()
		default:
			err = f(a.key, a.value, b.value)
			a.next()
			b.next()
		}
	}
	return cmp.Or(left.disk.err, right.disk.err, err)
}
