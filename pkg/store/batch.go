package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/cockroachdb/pebble/v2"
)

// batch holds writes until they commit. A key that is set many times is
// written once, and all go to Pebble in key order, which it takes fastest.
type batch struct {
	writes []write
	// readable finds the writes that reads must see, and unshown those of them that scans do not yet.
	readable map[string]int
	unshown  []int
	// block is where keys and values are being copied to.
	block []byte
	bytes int
	order []place
}

type write struct {
	key, value []byte
	deleted    bool
}

// place sorts a write, mostly without touching its key.
type place struct {
	head  [2]uint64
	write int
}

const blockBytes = 256 << 10

func (b *batch) keep(data []byte) []byte {
	if b.bytes += len(data); len(data) > cap(b.block)-len(b.block) {
		b.block = make([]byte, 0, max(len(data), min(b.bytes+512, blockBytes)))
	}
	b.block = append(b.block, data...)
	return b.block[len(b.block)-len(data):]
}

func (b *batch) size() int { return b.bytes + len(b.writes)*int(unsafe.Sizeof(write{})) }

func (b *batch) add(key, value []byte, deleted bool) {
	b.writes = append(b.writes, write{b.keep(key), b.keep(value), deleted})
}

func (b *batch) set(key, value []byte, deleted bool) {
	i, known := b.readable[string(key)]
	if known {
		b.writes[i].value, b.writes[i].deleted = b.keep(value), deleted
	} else {
		if b.readable == nil {
			b.readable = map[string]int{}
		}
		i = len(b.writes)
		b.add(key, value, deleted)
		b.readable[unsafe.String(unsafe.SliceData(b.writes[i].key), len(key))] = i
	}
	b.unshown = append(b.unshown, i)
}

func (b *batch) find(key []byte) *write {
	if i, known := b.readable[string(key)]; known {
		return &b.writes[i]
	}
	return nil
}

func (w *write) into(dst *pebble.Batch) error {
	if w.deleted {
		return dst.Delete(w.key, nil)
	}
	return dst.Set(w.key, w.value, nil)
}

// show brings an indexed batch up to date with the readable writes.
func (b *batch) show(dst *pebble.Batch) error {
	slices.Sort(b.unshown)
	for _, i := range slices.Compact(b.unshown) {
		if err := b.writes[i].into(dst); err != nil {
			return err
		}
	}
	b.unshown = b.unshown[:0]
	return nil
}

func (b *batch) sortInto(dst *pebble.Batch) error {
	b.order = b.order[:0]
	for i := range b.writes {
		var head [16]byte
		copy(head[:], b.writes[i].key)
		b.order = append(b.order, place{[2]uint64{binary.BigEndian.Uint64(head[:]), binary.BigEndian.Uint64(head[8:])}, i})
	}
	slices.SortFunc(b.order, func(x, y place) int {
		if x.head[0] != y.head[0] {
			return cmp.Compare(x.head[0], y.head[0])
		}
		if x.head[1] != y.head[1] {
			return cmp.Compare(x.head[1], y.head[1])
		}
		return cmp.Or(bytes.Compare(b.writes[x.write].key, b.writes[y.write].key), x.write-y.write)
	})
	for _, p := range b.order {
		if err := b.writes[p.write].into(dst); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) reset() {
	// Clearing costs as much as the largest batch so far, which a small one should not pay.
	if len(b.writes) < cap(b.writes)/16 {
		*b = batch{}
		return
	}
	clear(b.writes)
	clear(b.readable)
	b.writes, b.unshown, b.block, b.bytes = b.writes[:0], b.unshown[:0], b.block[:0], 0
}
