package store

import (
	"bytes"
	"encoding/binary"
	"iter"
	"sort"

	"github.com/cespare/xxhash/v2"

	"braid/pkg/keysort"
)

// table is a log of writes in memory, with no pointers for the collector to follow.
// It is hashed only once a key is looked up, and sorted only once it is
// scanned, so a write that nothing reads costs one copy. The zero value is ready.
type table struct {
	// chunks hold the entries: a state, two lengths, the key and the value.
	chunks [][]byte
	// logBytes is the capacity of the chunks, and count the number of entries.
	logBytes, count int
	// hasValues is false while all values are empty.
	hasValues bool

	// slots is an open-addressed index. Each has half of a hash, and a ref.
	slots []uint64
	used  int

	// runs each sort a stretch of the log, oldest first. Together they reach up to unsorted.
	runs     [][]ref
	unsorted logPlace
	sorted   int
}

// ref is an entry's chunk, and its offset there. A later entry has a greater ref.
type ref = uint32

type logPlace struct{ chunk, offset int }

const (
	chunkBits  = 18
	chunkBytes = 1 << chunkBits
	mostChunks = 1 << (32 - chunkBits)
)

// The states of an entry.
const (
	present byte = iota
	deleted
	// void entries were replaced or dropped, and hide nothing.
	void
)

// An entry's lengths take a byte each, unless this mark says that they take four.
const (
	longLengths = 0xff
	shortHeader = 3
	longHeader  = 10
)

// entry is a chunk from an entry's start on.
type entry []byte

func (e entry) bounds() (key, value, end int) {
	if e[1] != longLengths {
		value = shortHeader + int(e[1])
		return shortHeader, value, value + int(e[2])
	}
	value = longHeader + int(binary.LittleEndian.Uint32(e[2:]))
	return longHeader, value, value + int(binary.LittleEndian.Uint32(e[6:]))
}

func (e entry) split() (key, value []byte) {
	k, v, end := e.bounds()
	return e[k:v:v], e[v:end:end]
}

func (t *table) at(r ref) entry { return t.chunks[r>>chunkBits][r%chunkBytes:] }

func (t *table) key(r ref) []byte {
	e := t.at(r)
	k, v, _ := e.bounds()
	return e[k:v]
}

func (t *table) size() int { return t.logBytes + 8*len(t.slots) + 4*t.sorted }

func (t *table) append(key, value []byte, state byte) ref {
	last, size := len(t.chunks)-1, longHeader+len(key)+len(value)
	if last < 0 || cap(t.chunks[last])-len(t.chunks[last]) < size || len(t.chunks[last]) >= chunkBytes {
		if last++; last == mostChunks {
			panic("store: a batch of gigabytes was never committed")
		}
		room := max(size, min(t.logBytes+512, chunkBytes))
		t.chunks, t.logBytes = append(t.chunks, make([]byte, 0, room)), t.logBytes+room
	}
	chunk := t.chunks[last]
	r := ref(last<<chunkBits | len(chunk))
	if len(key)|len(value) < longLengths {
		chunk = append(chunk, state, byte(len(key)), byte(len(value)))
	} else {
		chunk = binary.LittleEndian.AppendUint32(append(chunk, state, longLengths), uint32(len(key)))
		chunk = binary.LittleEndian.AppendUint32(chunk, uint32(len(value)))
	}
	t.chunks[last] = append(append(chunk, key...), value...)
	t.count++
	t.hasValues = t.hasValues || len(value) > 0
	return r
}

// put writes a key. A hashed table overwrites the key's value if that has the same length.
func (t *table) put(key, value []byte, state byte) {
	if t.slots == nil {
		t.append(key, value, state)
		return
	}
	slot, tag := t.slot(key)
	if *slot != 0 {
		e := t.at(ref(*slot))
		if _, old := e.split(); len(old) == len(value) && e[0] != void {
			e[0] = state
			copy(old, value)
			return
		}
	}
	t.link(slot, tag, t.append(key, value, state))
}

// find returns a key's latest entry, or nil.
func (t *table) find(key []byte) entry {
	if t.count == 0 {
		return nil
	}
	if t.slots == nil {
		t.hash()
	}
	if slot, _ := t.slot(key); *slot != 0 {
		if e := t.at(ref(*slot)); e[0] != void {
			return e
		}
	}
	return nil
}

// hash builds the index, which put then keeps current.
func (t *table) hash() {
	size := 16
	for size < 2*t.count {
		size *= 2
	}
	t.slots = make([]uint64, size)
	for r := range t.since(logPlace{}) {
		slot, tag := t.slot(t.key(r))
		t.link(slot, tag, r)
	}
}

// tagOf returns 32 bits of a hash, never all zero.
func tagOf(key []byte) uint64 { return xxhash.Sum64(key)>>32 | 1<<31 }

// slot returns the key's slot, or the empty one that it would take.
func (t *table) slot(key []byte) (slot *uint64, tag uint64) {
	tag = tagOf(key)
	for i, mask := tag, uint64(len(t.slots)-1); ; i++ {
		if slot = &t.slots[i&mask]; *slot == 0 || *slot>>32 == tag && bytes.Equal(t.key(ref(*slot)), key) {
			return slot, tag
		}
	}
}

func (t *table) link(slot *uint64, tag uint64, r ref) {
	if *slot == 0 {
		t.used++
	} else {
		t.at(ref(*slot))[0] = void
	}
	if *slot = tag<<32 | uint64(r); 4*t.used <= 3*len(t.slots) {
		return
	}
	grown := make([]uint64, 2*len(t.slots))
	mask := uint64(len(grown) - 1)
	for _, s := range t.slots {
		if s == 0 {
			continue
		}
		i := s >> 32
		for grown[i&mask] != 0 {
			i++
		}
		grown[i&mask] = s
	}
	t.slots = grown
}

// since ranges over the entries from a place on that are not void, in the order that they were written.
func (t *table) since(from logPlace) iter.Seq[ref] {
	return func(yield func(ref) bool) {
		for i, offset := from.chunk, from.offset; i < len(t.chunks); i, offset = i+1, 0 {
			for chunk := t.chunks[i]; offset < len(chunk); {
				e := entry(chunk[offset:])
				if e[0] != void && !yield(ref(i<<chunkBits|offset)) {
					return
				}
				_, _, end := e.bounds()
				offset += end
			}
		}
	}
}

// moveTo writes all the entries to another table, and empties this one.
func (t *table) moveTo(other *table) {
	for r := range t.since(logPlace{}) {
		e := t.at(r)
		key, value := e.split()
		other.put(key, value, e[0])
	}
	t.reset()
}

// dropPrefix forgets the keys that start with prefix.
func (t *table) dropPrefix(prefix []byte) {
	left := false
	for r := range t.since(logPlace{}) {
		if bytes.HasPrefix(t.key(r), prefix) {
			t.at(r)[0] = void
		} else {
			left = true
		}
	}
	if !left {
		t.reset()
	}
}

// reset keeps a little room, so that small batches allocate nothing.
func (t *table) reset() {
	if t.count == 0 {
		return
	}
	const keptBytes = 16 << 10
	if last := t.chunks[len(t.chunks)-1]; t.size() <= keptBytes {
		clear(t.slots)
		*t = table{chunks: append(t.chunks[:0], last[:0]), logBytes: cap(last), slots: t.slots}
	} else {
		*t = table{}
	}
}

// sort brings the runs up to date. A run takes in those before it that are
// less than three times as long, so there are few, and an entry is seldom sorted again.
func (t *table) sort() {
	if t.sorted == t.count {
		return
	}
	size, kept := t.count-t.sorted, len(t.runs)
	for ; kept > 0 && len(t.runs[kept-1]) < 3*size; kept-- {
		size += len(t.runs[kept-1])
	}
	run := make([]ref, 0, size)
	for _, older := range t.runs[kept:] {
		run = append(run, older...)
	}
	for r := range t.since(t.unsorted) {
		run = append(run, r)
	}
	keysort.Sort(run, t.key)
	clear(t.runs[kept:])
	last := len(t.chunks) - 1
	t.runs, t.sorted, t.unsorted = append(t.runs[:kept], run), t.count, logPlace{last, len(t.chunks[last])}
}

// cursor goes through the latest entry of each key in a run, as long as the keys start with prefix.
type cursor struct {
	table *table
	rest  []ref
	// key is nil at the end.
	key, value []byte
	deleted    bool
	at         ref
}

// seek appends, newest first, a cursor for each run that has a key with the prefix and not below from.
func (t *table) seek(cursors []cursor, prefix, from []byte) []cursor {
	t.sort()
	for i := len(t.runs) - 1; i >= 0; i-- {
		run := t.runs[i]
		c := cursor{table: t, rest: run[sort.Search(len(run), func(j int) bool { return bytes.Compare(t.key(run[j]), from) >= 0 }):]}
		if c.next(prefix); c.key != nil {
			cursors = append(cursors, c)
		}
	}
	return cursors
}

func (c *cursor) next(prefix []byte) {
	for len(c.rest) > 0 {
		e := c.table.at(c.rest[0])
		if c.key, c.value = e.split(); !bytes.HasPrefix(c.key, prefix) {
			break
		}
		c.at, c.rest, c.deleted = c.rest[0], c.rest[1:], e[0] == deleted
		if e[0] != void && (len(c.rest) == 0 || !bytes.Equal(c.key, c.table.key(c.rest[0]))) {
			return
		}
	}
	c.key = nil
}
