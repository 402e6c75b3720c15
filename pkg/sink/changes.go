package sink

import "slices"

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
