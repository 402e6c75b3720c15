package verify

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/maphash"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"
)

// lookup finds an input's rows by one of its indexes. All of them are on a
// shelf, and as many as its share of memory holds are in a hash table too.
type lookup struct {
	// rows has, under a probe and then a row's identity, the probe's length and the row.
	rows  *shelf
	count int
	// held is pairs of a probe and all its rows. It covers every probe below beyond, or all if that is nil.
	held, beyond []byte
	// slots are places in held, plus one.
	slots      []uint32
	seed       maphash.Seed
	key, value []byte
}

func (l *lookup) add(probe, identity, encoded []byte) {
	l.key = append(append(l.key[:0], probe...), identity...)
	l.value = append(binary.AppendUvarint(l.value[:0], uint64(len(probe))), encoded...)
	l.rows.set(l.key, l.value)
	l.count++
}

func splitLookup(key, value []byte) (probe, encoded []byte) {
	size, n := binary.Uvarint(value)
	return key[:size], value[n:]
}

// hold ends the adding, and returns how much of room it has taken.
func (l *lookup) hold(ctx context.Context, room int) (int, error) {
	const slotBytes = 4
	size := int(l.rows.size())
	share := min(1, float64(room)/float64(size+4*slotBytes*l.count+1))
	most := int(share * float64(l.count))
	l.held, l.slots, l.seed = make([]byte, 0, int(share*float64(size))), make([]uint32, 2<<bits.Len(uint(most))), maphash.MakeSeed()
	c := l.rows.cursor()
	defer c.close()
	for probes := 0; c.key != nil && ctx.Err() == nil; probes++ {
		probe, _ := splitLookup(c.key, c.value)
		l.key, l.value = append(l.key[:0], probe...), l.value[:0]
		fits := probes < most
		for ; fits && c.key != nil && bytes.HasPrefix(c.key, l.key); c.next() {
			_, encoded := splitLookup(c.key, c.value)
			l.value = append(l.value, encoded...)
			fits = len(l.held)+protowire.SizeBytes(len(l.key))+protowire.SizeBytes(len(l.value)) <= cap(l.held)
		}
		if !fits {
			l.beyond = append([]byte{}, l.key...)
			l.rows.compact()
			break
		}
		*l.slot(l.key) = uint32(len(l.held)) + 1
		l.held = appendPair(l.held, l.key, l.value)
	}
	return cap(l.held) + slotBytes*len(l.slots), ctx.Err()
}

// slot returns the one that has a probe, or the empty one that would.
func (l *lookup) slot(probe []byte) *uint32 {
	for i := maphash.Bytes(l.seed, probe); ; i++ {
		slot := &l.slots[i&uint64(len(l.slots)-1)]
		if *slot == 0 {
			return slot
		}
		if held, _ := cut(l.held[*slot-1:]); bytes.Equal(held, probe) {
			return slot
		}
	}
}

// find returns the encoded rows that a probe matches, in key order. Those from disk are appended to the arena.
func (l *lookup) find(probe []byte, arena *[]byte) []byte {
	if l.beyond == nil || bytes.Compare(probe, l.beyond) < 0 {
		slot := *l.slot(probe)
		if slot == 0 {
			return nil
		}
		_, rows, _ := cutPair(l.held[slot-1:])
		return rows
	}
	start := len(*arena)
	for _, p := range l.rows.piles {
		r := l.rows.disk.seek(p, probe)
		for more := r != nil; more && bytes.HasPrefix(r.key, probe); more = r.next() {
			_, encoded := splitLookup(r.key, r.value)
			*arena = append(*arena, encoded...)
		}
	}
	return (*arena)[start:]
}
