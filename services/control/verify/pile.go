package verify

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// A pile's file is blocks, each a size, a level and entries. Level 0 has the
// pile's own entries. Each higher one has the first key and offset of the blocks below.
const (
	blockBytes = 2 << 10
	headBytes  = 5
	// aheadBytes is how much is read or written at once in a pass over a pile.
	aheadBytes = 64 << 10
	// indexBytes bounds a disk's cache of blocks above level 0.
	indexBytes = 4 << 20
)

// pile is a file of entries in order of key, written once. It is never empty.
type pile struct {
	path       string
	size, root int64
	depth      int
	// widest is its largest block.
	widest int
	// file is open from the first seek.
	file *os.File
}

func appendPair(dst, key, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendBytes(dst, key), value)
}

func cutPair(b []byte) (key, value, rest []byte) {
	key, b = cut(b)
	value, rest = cut(b)
	return key, value, rest
}

// cut splits off what protowire.AppendBytes added.
func cut(b []byte) (item, rest []byte) {
	if size := int(b[0]); size < 0x80 {
		return b[1 : 1+size], b[1+size:]
	}
	item, n := protowire.ConsumeBytes(b)
	return item, b[n:]
}

type pileWriter struct {
	pile
	out    *bufio.Writer
	levels []openBlock
}

type openBlock struct {
	entries []byte
	count   int
}

// writePile stores the entries that fill adds, in order of key. It returns nil if there are none, or after a failure.
func (d *disk) writePile(fill func(add func(key, value []byte))) *pile {
	d.piles++
	w := &pileWriter{pile: pile{path: filepath.Join(d.dir, d.name+strconv.Itoa(d.piles))}}
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if d.check(err); err != nil {
		return nil
	}
	w.out = bufio.NewWriterSize(file, aheadBytes)
	fill(func(key, value []byte) { w.add(0, key, value) })
	for level := 0; level < len(w.levels); level++ {
		if b := w.levels[level]; level > 0 && level == len(w.levels)-1 && b.count == 1 {
			_, offset, _ := cutPair(b.entries)
			w.root, w.depth = int64(binary.LittleEndian.Uint64(offset)), level-1
		} else if b.count > 0 {
			w.endBlock(level)
		}
	}
	d.check(w.out.Flush())
	if d.check(file.Close()); d.err != nil || w.size == 0 {
		d.check(os.Remove(w.path))
		return nil
	}
	return new(w.pile)
}

func (w *pileWriter) add(level int, key, value []byte) {
	if level == len(w.levels) {
		w.levels = append(w.levels, openBlock{})
	}
	b := &w.levels[level]
	// With under two entries a block, long keys would add levels without end.
	if b.entries, b.count = appendPair(b.entries, key, value), b.count+1; len(b.entries) >= blockBytes && (level == 0 || b.count > 1) {
		w.endBlock(level)
	}
}

func (w *pileWriter) endBlock(level int) {
	entries, offset := w.levels[level].entries, w.size
	// The writer's error sticks until Flush.
	_, _ = w.out.Write(append(binary.LittleEndian.AppendUint32(w.out.AvailableBuffer(), uint32(len(entries))), byte(level)))
	_, _ = w.out.Write(entries)
	w.size, w.widest = w.size+headBytes+int64(len(entries)), max(w.widest, len(entries))
	first, _ := cut(entries)
	w.add(level+1, first, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(offset)))
	w.levels[level] = openBlock{entries: entries[:0]}
}

// pileReader steps through a pile's entries.
type pileReader struct {
	disk *disk
	file *os.File
	// at is the offset of the next block, and window what has been read from there.
	at, end                 int64
	ahead                   int
	window, buffer, entries []byte
	key, value              []byte
}

// open returns a reader of the whole pile, which outlasts the pile's removal. The caller closes its file.
func (d *disk) open(p *pile) *pileReader {
	file, err := os.Open(p.path)
	d.check(err)
	return &pileReader{disk: d, file: file, end: p.size, ahead: aheadBytes}
}

func (r *pileReader) need(n int) bool {
	if len(r.window) >= n {
		return true
	}
	n = int(min(int64(max(n, r.ahead)), r.end-r.at))
	r.buffer = slices.Grow(r.buffer[:0], n)[:n]
	_, err := r.file.ReadAt(r.buffer, r.at)
	r.disk.check(err)
	r.window = r.buffer
	return err == nil
}

// block returns the next block's entries, or nil at the end.
func (r *pileReader) block() (entries []byte, level byte) {
	if r.at >= r.end || !r.need(headBytes) {
		return nil, 0
	}
	size := headBytes + int(binary.LittleEndian.Uint32(r.window))
	if !r.need(size) {
		return nil, 0
	}
	entries, level = r.window[headBytes:size], r.window[headBytes-1]
	r.window, r.at = r.window[size:], r.at+int64(size)
	return entries, level
}

func (r *pileReader) next() bool {
	for len(r.entries) == 0 {
		entries, level := r.block()
		if entries == nil {
			return false
		} else if level == 0 {
			r.entries = entries
		}
	}
	r.key, r.value, r.entries = cutPair(r.entries)
	return true
}

type blockID struct {
	pile   *pile
	offset int64
}

// seek returns a reader at the pile's first key that is not below key, or nil. It is good until the disk's next seek.
func (d *disk) seek(p *pile, key []byte) *pileReader {
	if p.file == nil {
		p.file = d.open(p).file
	}
	r := &d.seeker
	*r = pileReader{disk: d, file: p.file, at: p.root, end: p.size, ahead: blockBytes + blockBytes/4, buffer: r.buffer}
	for range p.depth {
		id := blockID{p, r.at}
		entries := d.index[id]
		if entries == nil {
			if entries, _ = r.block(); entries == nil {
				return nil
			}
			if d.indexed += len(entries); d.index == nil || d.indexed > indexBytes {
				d.index, d.indexed = map[blockID][]byte{}, len(entries)
			}
			d.index[id] = bytes.Clone(entries)
		}
		_, child, rest := cutPair(entries)
		for len(rest) > 0 {
			var first, offset []byte
			if first, offset, rest = cutPair(rest); bytes.Compare(first, key) > 0 {
				break
			}
			child = offset
		}
		r.at, r.window = int64(binary.LittleEndian.Uint64(child)), nil
	}
	for r.next() {
		if bytes.Compare(r.key, key) >= 0 {
			return r
		}
	}
	return nil
}

func (d *disk) remove(p *pile) {
	if p.file != nil {
		d.check(p.file.Close())
	}
	d.check(os.Remove(p.path))
}
