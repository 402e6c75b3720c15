package agg

import (
	"bytes"
	"encoding/binary"
	"slices"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

// A group's keys start with one of these, and go on as shown.
const (
	memberTag = 'm' // identity: what to take back when that member changes
	totalTag  = 't' // state number: a count, or a sum
	valueTag  = 'v' // state number, sort key, and unless PerRow the value: a count and the value
)

// State is one primitive's part of a group.
type State struct {
	fn               Func
	arrival          Arrival
	distinct, perRow bool
	total, values    []byte
}

// NewState returns the state for a call. Those that share a group differ in number.
func NewState(c Call, number int) State {
	key := func(tag byte) []byte { return slices.Clip(binary.AppendUvarint([]byte{tag}, uint64(number))) }
	return State{fn: c.Func, arrival: c.Arrival, distinct: c.Distinct, perRow: c.PerRow, total: key(totalTag), values: key(valueTag)}
}

func (s State) isTotal() bool { return s.fn <= Sum && !s.distinct }

// Apply adds a row's Inputs to the group, or with a sign of -1 takes them back.
func (s State) Apply(g plan.Group, sort, value row.Value, sign int64) {
	switch {
	case s.isTotal():
		s.addToTotal(g, value, sign)
	case sort.IsNull():
	case s.perRow && sign > 0:
		g.Set(append(s.values, sort.Str()...), entry(1, value))
	case s.perRow:
		g.Delete(append(s.values, sort.Str()...))
	case s.fn == Sum:
		// Of equal values, such as 1.5 and 1.50, the one that sorts first is in the total.
		equals := append(s.values, sort.Str()...)
		before := first(g, equals)
		if s.addToSet(g, sort, value, sign) {
			s.addToTotal(g, before, -1)
			s.addToTotal(g, first(g, equals), 1)
		}
	default:
		if s.addToSet(g, sort, value, sign) && s.fn == Count {
			s.addToTotal(g, value, sign)
		}
	}
}

func entry(count int64, value row.Value) []byte {
	return row.Append(binary.AppendVarint(make([]byte, 0, value.Size()), count), value)
}

func splitEntry(data []byte) (count int64, value []byte) {
	count, size := binary.Varint(data)
	return count, data[size:]
}

func decodeOne(data []byte) row.Value {
	var one [1]row.Value
	return row.Decode(one[:0], data)[0]
}

// addToSet counts a value in the multiset, and reports whether it came or went.
func (s State) addToSet(g plan.Group, sort, value row.Value, sign int64) bool {
	key := row.Append(append(s.values, sort.Str()...), value)
	data, found := g.Get(key)
	count, _ := splitEntry(data)
	if count += sign; count == 0 {
		g.Delete(key)
		return true
	}
	g.Set(key, entry(count, value))
	return !found
}

func first(g plan.Group, prefix []byte) row.Value {
	for _, data := range g.Scan(prefix) {
		_, value := splitEntry(data)
		return decodeOne(value)
	}
	return row.Value{}
}

func (s State) addToTotal(g plan.Group, value row.Value, sign int64) {
	if value.IsNull() {
		return
	}
	data, _ := g.Get(s.total)
	if s.fn == Sum {
		data = addToSum(data, value, sign)
	} else if count, _ := binary.Varint(data); count+sign*value.Int() != 0 {
		data = binary.AppendVarint(nil, count+sign*value.Int())
	} else {
		data = nil
	}
	if data == nil {
		g.Delete(s.total)
	} else {
		g.Set(s.total, data)
	}
}

// A sum is stored as the total of its finite values, followed by pairs of a
// class and how many values are in it. A class is a scale, since the sum shows
// the largest scale that is left, or else NaN or an infinity.
func addToSum(data []byte, value row.Value, sign int64) []byte {
	var room [8]row.Value
	state := row.Decode(room[:0], data)
	if len(state) == 0 {
		state = append(state, num.Int(0))
	}
	if value.Kind() == row.Float64 {
		value = num.Exact(value.Float())
	}
	class := value
	if value.IsFinite() {
		class, state[0] = num.Int(int64(num.Scale(value))), num.Add(state[0], num.Mul(value, num.Int(sign)))
	}
	i := 1
	for i < len(state) && row.Compare(state[i], class) < 0 {
		i += 2
	}
	if i == len(state) || state[i] != class {
		state = slices.Insert(state, i, class, row.NewInt(row.Int64, 0))
	}
	if state[i+1] = row.NewInt(row.Int64, state[i+1].Int()+sign); state[i+1].Int() == 0 {
		state = slices.Delete(state, i, i+2)
	}
	if len(state) == 1 {
		return nil
	}
	scale := int64(0)
	for i := 1; i < len(state); i += 2 {
		if state[i].IsFinite() {
			scale, _ = num.ToInt(state[i])
		}
	}
	state[0] = num.Round(state[0], int(scale), num.Truncate)
	return row.Append(make([]byte, 0, len(data)+16), state...)
}

func readSum(data []byte) row.Value {
	var room [8]row.Value
	state := row.Decode(room[:0], data)
	if len(state) == 0 {
		return row.Value{}
	}
	sum := state[0]
	for i := 1; i < len(state); i += 2 {
		if !state[i].IsFinite() {
			sum = num.Add(sum, state[i])
		}
	}
	return sum
}

// Result returns the aggregate of the group. Only a List reads more than two entries.
func (s State) Result(g plan.Group) row.Value {
	switch s.fn {
	case First:
		return first(g, s.values)
	case List:
		return s.list(g)
	case Only:
		var only row.Value
		seen := false
		for _, data := range g.Scan(s.values) {
			if seen {
				RaiseManyRows()
			}
			_, value := splitEntry(data)
			only, seen = decodeOne(value), true
		}
		return only
	}
	data, found := g.Get(s.total)
	switch s.fn {
	case Exists:
		return row.NewBool(found)
	case Sum:
		return readSum(data)
	}
	count, _ := binary.Varint(data)
	return row.NewInt(row.Int64, count)
}

// RaiseManyRows raises the problem of Only with several rows.
func RaiseManyRows() {
	fault.Raise(problem.New("sql.many_rows", "a subquery used as a value returned more than one row").
		WithFix("aggregate the rows, or add ORDER BY and LIMIT 1"))
}

func (s State) list(g plan.Group) row.Value {
	var items, previous []byte
	count := 0
	for key, data := range g.Scan(s.values) {
		_, value := splitEntry(data)
		if s.distinct {
			sort := key[:len(key)-len(value)]
			if bytes.Equal(sort, previous) {
				continue
			}
			previous = sort
		}
		items, count = append(items, value...), count+1
	}
	if count == 0 {
		return row.Value{}
	}
	return row.Packed(row.Array, count, items)
}
