package verify

import (
	"encoding/binary"
	"fmt"

	"braid/pkg/api"
)

// merger judges a target that merges the rows with the same key. An entry's hash is then
// its key's, and its value has two numbers: a sum, and a hash of the replaced columns.
type merger struct {
	*tally
	// unsettled counts the keys that differ while one of their records may or may not be stored, and excused those that whyMore explains.
	unsettled, excused int64

	// The rest is of the key in hand. sum is its row's less its records', and matched says that one of those has the row's rest.
	sum, rest uint64
	matched   bool
	// earlier says that it has a record from before the columns changed.
	earlier bool
}

func appendMerged(dst []byte, sum, rest uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, sum), rest)
}

func (m *merger) addRow(value []byte) {
	m.rows++
	m.sum, m.rest = m.sum+binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:])
}

func (m *merger) addRecord(at recordPlace, value []byte) {
	m.matched = m.matched || binary.BigEndian.Uint64(value[8:]) == m.rest
	if m.mayLack(at) {
		m.optional++
		return
	}
	m.owed++
	m.sum -= binary.BigEndian.Uint64(value)
	if m.last = at; at.offset < m.terms.Since[at.partition] {
		m.earlier = true
	}
}

func (m *merger) endHash() {
	if m.owed > 0 {
		m.found.Rows++
	}
	name := func() string { return "the row that merges " + m.last.String() }
	switch {
	case m.rows == 0 && m.owed == 0, m.rows == 1 && m.sum == 0 && m.matched:
	case m.rows == 0 && !m.earlier:
		m.found.Missing++
		m.list(api.DifferenceKind_DIFFERENCE_KIND_MISSING, name)
	case m.optional > 0:
		m.unsettled++
	case m.whyMore != "":
		m.excused++
	case m.owed == 0:
		m.found.Extra++
		m.list(api.DifferenceKind_DIFFERENCE_KIND_EXTRA, func() string { return strayRow })
	default:
		m.found.Differing++
		m.list(api.DifferenceKind_DIFFERENCE_KIND_DIFFERING, name)
	}
	m.rows, m.owed, m.optional, m.sum, m.matched, m.earlier = 0, 0, 0, 0, false, false
}

func (m *merger) finish() {
	m.note(m.unsettled, "%d rows merge records that are parked, or that arrived meanwhile")
	m.note(m.excused, "%d rows are not what the topic's records merge into, and %s", m.whyMore)
	if names := m.terms.LeftOut; len(names) > 0 {
		m.unverified = append(m.unverified, fmt.Sprintf("the columns %q are merged in a way that cannot be compared", names))
	}
}
