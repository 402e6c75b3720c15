package join

import (
	"unsafe"

	"braid/pkg/keysort"
	"braid/pkg/row"
)

// pending is a root that this batch has to deal with.
type pending struct {
	root string
	// changed says that row and exists replace what is stored.
	changed, exists bool
	// indirect says that only changes to other inputs have reached the root.
	indirect bool
	row      []byte
	restored []output
	trace    string
}

// dirtySet holds each of a batch's roots once. The zero value is ready.
type dirtySet struct {
	roots []pending
	index map[string]int
	// arena backs the roots' keys and rows.
	arena []byte
	// reached counts the calls of reach.
	reached int
	// passing lists further roots that are only on their way to the backlog, and so need no entry. It may repeat them.
	passing []byte
	// postponed says that all untraced roots go to the backlog.
	postponed bool
	order     []uint32
}

// add returns the entry of a root that the batch is to render. It is good until the next call.
func (d *dirtySet) add(root []byte, trace string) *pending {
	p := d.entry(root)
	if p.indirect = false; trace != "" {
		p.trace = trace
	}
	return p
}

// reach is add for a root that a change to another input affects. If there are
// many of those, it leaves the root to the backlog, unless there is another reason to render it.
func (d *dirtySet) reach(root []byte, trace string) *pending {
	if d.reached++; trace == "" {
		return d.entry(root)
	}
	return d.add(root, trace)
}

// pass is reach for a caller that has nothing to note about the root.
func (d *dirtySet) pass(root []byte, trace string) {
	if trace == "" && d.reached > inlineReaders {
		d.passing = appendItem(d.passing, root)
	} else {
		d.reach(root, trace)
	}
}

func (d *dirtySet) entry(root []byte) *pending {
	i, known := d.index[string(root)]
	if !known {
		if d.index == nil {
			d.index = map[string]int{}
		}
		start := len(d.arena)
		d.arena, i = append(d.arena, root...), len(d.roots)
		d.roots = append(d.roots, pending{root: row.Borrow(d.arena[start:]), indirect: true})
		d.index[d.roots[i].root] = i
	}
	return &d.roots[i]
}

// defers reports whether a root is only on its way to the backlog.
func (d *dirtySet) defers(p *pending) bool {
	return p.indirect && d.reached > inlineReaders || d.postponed && p.trace == ""
}

// keep returns encoded values, which last until reset.
func (d *dirtySet) keep(r row.Row) []byte {
	start := len(d.arena)
	d.arena = row.Append(d.arena, r...)
	return d.arena[start:]
}

func (d *dirtySet) setRow(p *pending, r row.Row, exists bool) {
	if p.changed, p.exists, p.row = true, exists, nil; exists {
		p.row = d.keep(r)
	}
}

// sorted returns the places of the roots in key order, in which the store and the sinks are fastest.
func (d *dirtySet) sorted() []uint32 {
	d.order = d.order[:0]
	for i := range d.roots {
		d.order = append(d.order, uint32(i))
	}
	keysort.Sort(d.order, func(i uint32) []byte {
		root := d.roots[i].root
		return unsafe.Slice(unsafe.StringData(root), len(root))
	})
	return d.order
}

func (d *dirtySet) reset() {
	// Clearing costs as much as the largest batch so far, which a smaller one should not pay.
	if len(d.roots) < cap(d.roots)/16 || d.postponed {
		*d = dirtySet{}
		return
	}
	clear(d.index)
	clear(d.roots)
	d.roots, d.arena, d.reached, d.passing = d.roots[:0], d.arena[:0], 0, nil
}
