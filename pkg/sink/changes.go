package sink

import (
	"bytes"
	"slices"

	"braid/pkg/keysort"
)

// newest returns the last change of each key, in key order.
func newest(changes []*Change) []*Change {
	order, ascending := make([]uint32, len(changes)), true
	for i := range order {
		order[i], ascending = uint32(i), ascending && (i == 0 || bytes.Compare(changes[i-1].identity, changes[i].identity) < 0)
	}
	if ascending {
		return changes
	}
	keysort.Sort(order, func(i uint32) []byte { return changes[i].identity })
	kept := make([]*Change, 0, len(changes))
	for _, i := range order {
		if c, last := changes[i], len(kept)-1; last < 0 || !bytes.Equal(kept[last].identity, c.identity) {
			kept = append(kept, c)
		} else if c.record.Offset > kept[last].record.Offset {
			kept[last] = c
		}
	}
	return kept
}

// With returns those of the changes that have an action. If that is all of them, it returns the same slice.
func With(changes []*Change, action Action) []*Change {
	other := func(c *Change) bool { return c.Action != action }
	if !slices.ContainsFunc(changes, other) {
		return changes
	}
	var chosen []*Change
	for _, c := range changes {
		if !other(c) {
			chosen = append(chosen, c)
		}
	}
	return chosen
}
