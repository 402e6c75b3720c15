package join

import (
	"bytes"
	"encoding/binary"
	"slices"

	"braid/pkg/keysort"
	"braid/pkg/row"
)

// members holds a batch's changes to members until it ends. They then reach
// their groups in key order, in which the store reads several times faster.
type members struct {
	list  []member
	arena []byte
	order []uint32
	row   row.Row
}

// member has the places in the arena of a root, an input's number, an identity and a row, one after another.
type member struct {
	input                             int
	root, rootEnd, identity, row, end uint32
	deleted                           bool
}

func (m *members) add(root string, identity row.Row, c Change) {
	extend := func(arena []byte) uint32 {
		m.arena = arena
		return uint32(len(arena))
	}
	added := member{input: c.Input, deleted: c.Deleted, root: extend(m.arena)}
	added.rootEnd = extend(append(m.arena, root...))
	added.identity = extend(binary.AppendUvarint(m.arena, uint64(c.Input)))
	added.row = extend(row.AppendIdentity(m.arena, identity...))
	added.end = extend(row.Append(m.arena, c.Row...))
	m.order, m.list = append(m.order, uint32(len(m.list))), append(m.list, added)
}

func (m *members) key(i uint32) []byte { return m.arena[m.list[i].root:m.list[i].row] }

// updateGroups applies the last change to each member.
func (e *Engine) updateGroups() error {
	m := &e.members
	keysort.Sort(m.order, m.key)
	for i, place := range m.order {
		if i+1 < len(m.order) && bytes.Equal(m.key(place), m.key(m.order[i+1])) {
			continue
		}
		c := &m.list[place]
		var now row.Row
		if !c.deleted {
			m.row = row.Decode(slices.Grow(m.row[:0], 1), m.arena[c.row:c.end]) // never nil
			now = m.row
		}
		group := e.group(row.Borrow(m.arena[c.root:c.rootEnd]), c.input)
		if err := e.stage.Inputs[c.input].Update(group, m.arena[c.identity:c.row], now); err != nil {
			return err
		}
	}
	if m.list, m.arena, m.order = m.list[:0], m.arena[:0], m.order[:0]; cap(m.arena) > 2*Usual.Bytes {
		*m = members{}
	}
	return nil
}
