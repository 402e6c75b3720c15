package agg

import (
	"bytes"
	"cmp"
	"slices"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

// Slot is a State, and where in a row its Inputs are. Sort is -1 if it has none.
type Slot struct {
	State
	Sort, Value int
}

// Slots are the aggregates of one group.
type Slots []Slot

func (s Slot) inputs(r row.Row) (sort, value row.Value) {
	if r == nil {
		return sort, value
	}
	if s.Sort >= 0 {
		sort = r[s.Sort]
	}
	return sort, r[s.Value]
}

// Update is plan.Input's Update.
func (slots Slots) Update(g plan.Group, identity []byte, member row.Row) (err error) {
	defer fault.Catch(&err)
	key := append(append(make([]byte, 0, len(identity)+1), memberTag), identity...)
	stored, had := g.Get(key)
	var room [16]row.Value
	old := row.Decode(room[:0], stored)
	record := make([]byte, 0, max(len(stored), 64))
	for i, s := range slots {
		var oldSort, oldValue row.Value
		if had {
			oldSort, oldValue = old[2*i], old[2*i+1]
		}
		sort, value := s.inputs(member)
		kept := value
		if s.perRow { // its sort key is enough to find it, and its value may be large
			kept = row.Value{}
		}
		changed := sort != oldSort || kept != oldValue
		if changed {
			s.Apply(g, oldSort, oldValue, -1)
		}
		if changed || s.perRow {
			s.Apply(g, sort, value, 1)
		}
		record = row.Append(record, sort, kept)
	}
	if member != nil {
		g.Set(key, record)
	} else if had {
		g.Delete(key)
	}
	return nil
}

// Add is plan.Input's Add.
func (slots Slots) Add(g plan.Group, member row.Row) (err error) {
	defer fault.Catch(&err)
	for _, s := range slots {
		sort, value := s.inputs(member)
		s.Apply(g, sort, value, 1)
	}
	return nil
}

// Merge is plan.Stage's Merge, for Count, Sum and First of a stream. Each merged
// value stands in a group for all the rows that went into it.
func (slots Slots) Merge(old, added row.Row) (merged row.Row, err error) {
	defer fault.Catch(&err)
	merged = slices.Clone(old)
	for _, s := range slots {
		oldSort, a := s.inputs(old)
		sort, b := s.inputs(added)
		switch {
		case s.arrival != ByOrder:
			if !sort.IsNull() && (s.arrival == Latest || oldSort.IsNull()) {
				merged[s.Sort], merged[s.Value] = sort, b
			}
		case s.fn == First:
			if cmp.Or(row.Compare(sort, oldSort), bytes.Compare(row.Append(nil, b), row.Append(nil, a))) < 0 {
				merged[s.Sort], merged[s.Value] = sort, b
			}
		case b.IsNull():
		case a.IsNull():
			merged[s.Value] = b
		case s.fn == Sum && a.Kind() == row.Float64:
			merged[s.Value] = row.NewFloat(row.Float64, a.Float()+b.Float())
		case s.fn == Sum:
			merged[s.Value] = num.Add(a, b)
		default:
			merged[s.Value] = row.NewInt(row.Int64, a.Int()+b.Int())
		}
	}
	return merged, nil
}
