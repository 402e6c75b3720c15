package join

import (
	"slices"
	"strings"

	"braid/pkg/row"
)

// pending is a root that this batch has to deal with.
type pending struct {
	root string
	// changed says that row and exists replace what is stored.
	changed, exists bool
	row             []byte
	restored        []output
	trace           string
}

// dirtySet holds each of a batch's roots once. The zero value is ready.
type dirtySet struct {
	roots []pending
	index map[string]int
	// arena backs the roots' keys and rows.
	arena []byte
	bytes int
}

// add returns the root's entry, which is good until the next call.
func (d *dirtySet) add(root []byte, trace string) *pending {
	i, known := d.index[string(root)]
	if !known {
		if d.index == nil {
			d.index = map[string]int{}
		}
		start := len(d.arena)
		d.arena, i = append(d.arena, root...), len(d.roots)
		d.roots = append(d.roots, pending{root: row.Borrow(d.arena[start:])})
		d.index[d.roots[i].root] = i
	}
	if trace != "" {
		d.roots[i].trace = trace
	}
	return &d.roots[i]
}

func (d *dirtySet) setRow(p *pending, r row.Row, exists bool) {
	start := len(d.arena)
	if exists {
		d.arena = row.Append(d.arena, r...)
	}
	p.changed, p.exists, p.row = true, exists, d.arena[start:]
	d.bytes += len(p.row)
}

// sorted puts the roots in key order, which the store reads and writes fastest. Nothing may be added afterwards.
func (d *dirtySet) sorted() []*pending {
	order := make([]*pending, len(d.roots))
	for i := range d.roots {
		order[i] = &d.roots[i]
	}
	slices.SortFunc(order, func(a, b *pending) int { return strings.Compare(a.root, b.root) })
	return order
}

func (d *dirtySet) reset() {
	// Clearing costs as much as the largest batch so far, which a small one should not pay.
	if len(d.roots) < cap(d.roots)/16 {
		*d = dirtySet{}
		return
	}
	clear(d.index)
	clear(d.roots)
	d.roots, d.arena, d.bytes = d.roots[:0], d.arena[:0], 0
}
