package mssqlsim

import (
	"slices"
)

// limit is one end of an interval. A nil value means unbounded.
type limit struct {
	value  any
	strict bool
}

// box confines each column of an index to an interval. A condition yields boxes
// whose union holds every row that satisfies it; the condition itself is still tested.
type box []struct{ low, high limit }

// boxer works out a condition's boxes for one source and index. It returns
// false when the condition does not confine that index.
type boxer func(*source, *index) ([]box, bool)

const maxBoxes = 1 << 16

func unconfined(*source, *index) ([]box, bool) { return nil, false }

// anyOf is the boxer of a disjunction.
func anyOf(parts ...boxer) boxer {
	return func(s *source, x *index) (all []box, confined bool) {
		for _, part := range parts {
			boxes, ok := part(s, x)
			if !ok {
				return nil, false
			}
			all = append(all, boxes...)
		}
		return all, true
	}
}

// bothOf is the boxer of a conjunction.
func bothOf(left, right boxer) boxer {
	return func(s *source, x *index) (all []box, confined bool) {
		as, aOK := left(s, x)
		bs, bOK := right(s, x)
		if !aOK {
			return bs, bOK
		}
		if !bOK || len(as)*len(bs) > maxBoxes {
			return as, true
		}
		for _, a := range as {
			for _, b := range bs {
				both := make(box, len(a))
				for i := range both {
					both[i].low = tighter(a[i].low, b[i].low, x.orders[i], 1)
					both[i].high = tighter(a[i].high, b[i].high, x.orders[i], -1)
				}
				all = append(all, both)
			}
		}
		return all, true
	}
}

func tighter(a, b limit, o ordering, direction int) limit {
	if a.value == nil {
		return b
	}
	if b.value == nil {
		return a
	}
	if c := o.compare(a.value, b.value) * direction; c > 0 || c == 0 && a.strict {
		return a
	}
	return b
}

// comparisonBoxer confines a column that is compared with a value known before
// the column's table is read. A comparison under another ordering than the
// column's own cannot seek, as on a real server.
func comparisonBoxer(col, value expr, order ordering, accepts outcomes) boxer {
	if col.source == nil || col.typ.ordering() != order || accepts.less && accepts.greater {
		return unconfined
	}
	return func(s *source, x *index) ([]box, bool) {
		i := slices.Index(x.slots[:len(x.columns)], col.slot)
		if s != col.source || i < 0 || value.latest >= s.id {
			return nil, false
		}
		at := limit{value.eval(), !accepts.equal}
		if at.value == nil {
			return nil, true
		}
		b := make(box, len(x.columns))
		if !accepts.less {
			b[i].low = at
		}
		if !accepts.greater {
			b[i].high = at
		}
		return []box{b}, true
	}
}

// span is the part of an index between two search positions.
type span struct{ from, to *entry }

// edge is the search position at a box's low (-1) or high (+1) corner.
func (b box) edge(x *index, width, side int) *entry {
	e := &entry{key: make(record, width), side: side}
	for i := range b {
		l := b[i].low
		if side > 0 {
			l = b[i].high
		}
		if l.value == nil {
			break
		}
		e.key[x.slots[i]], e.depth = l.value, i+1
		if l.strict {
			e.side = -side
			break
		}
	}
	return e
}

// spans lists in order the disjoint parts of x that can hold matching rows, and
// scores how narrow they are: 0 for the whole index.
func spans(s *source, x *index, confine boxer) (out []span, score int) {
	boxes, ok := confine(s, x)
	if !ok {
		boxes = []box{nil}
	}
	score = 2
	all := make([]span, len(boxes))
	for i, b := range boxes {
		all[i] = span{b.edge(x, s.table.width, -1), b.edge(x, s.table.width, 1)}
		score = min(score, min(all[i].from.depth, 1)+min(all[i].to.depth, 1))
	}
	slices.SortFunc(all, func(a, b span) int { return x.compare(a.from, b.from) })
	for _, next := range all {
		last := len(out) - 1
		if last < 0 || x.compare(out[last].to, next.from) < 0 {
			out = append(out, next)
		} else if x.compare(out[last].to, next.to) < 0 {
			out[last].to = next.to
		}
	}
	return out, score
}

// seek visits the table's rows that may satisfy a condition, until visit returns false.
func (s *source) seek(tx *transaction, confine boxer, visit func(record) bool) bool {
	x := s.orderedBy
	if x == nil {
		x = s.table.mainIndex()
	}
	parts, best := spans(s, x, confine)
	for _, other := range s.table.indexes {
		if s.orderedBy != nil || best == 2 {
			break
		}
		if p, score := spans(s, other, confine); score > best {
			x, parts, best = other, p, score
		}
	}
	more := true
	each := func(e *entry) bool {
		if r := tx.see(e, s.mode); r != nil {
			more = visit(r)
		}
		return more
	}
	for i := 0; i < len(parts) && more; i++ {
		if s.backward {
			part := parts[len(parts)-1-i]
			x.tree.DescendRange(part.to, part.from, each)
		} else {
			x.tree.AscendRange(parts[i].from, parts[i].to, each)
		}
	}
	return more
}
