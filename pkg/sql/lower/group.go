package lower

import (
	"fmt"
	"slices"
	"strings"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
)

// members gathers the aggregates that a stage reads from one Group. The stages
// that feed it are finished once they are all known.
type members struct {
	// input is the place of the first feeder's input. The others follow it.
	input   int
	order   []expr.Order
	feeders []*feeder
	// signatures tell the calls apart.
	signatures []string
}

// feeder is a stage that re-keys one branch of the rows by group.
type feeder struct {
	*builder
	groupKey []*expr.Expr
	calls    []memberCall
}

// newMembers starts the stages that send rows to their groups in this one.
func (b *builder) newMembers(rows *Rows, results, groupKey []*expr.Expr) members {
	m := members{input: len(b.stage.Inputs), order: rows.Order}
	for _, branch := range b.join(rows, results) {
		m.feeders = append(m.feeders, &feeder{builder: branch, groupKey: branch.resolveAll(groupKey)})
		b.stage.Inputs = append(b.stage.Inputs, plan.Input{Role: plan.Members})
	}
	return m
}

func (m *members) ofStream() bool { return m.feeders[0].stage.Mode == plan.Stream }

// memberCall is a primitive, with its inputs resolved in the feeder.
type memberCall struct {
	agg.Call
	sort, value *expr.Expr
}

// groupResult is the Ref of a primitive's result in a Members input's group.
type groupResult struct {
	input int
	state agg.State
}

func (m *members) result(call agg.Call) *expr.Expr {
	calls, identity := make([]memberCall, len(m.feeders)), ""
	for i, f := range m.feeders {
		c := memberCall{Call: call}
		if c.sort, c.value = call.Inputs(m.order, f.key); c.sort != nil {
			c.sort = f.resolve(c.sort)
		}
		c.value = f.resolve(c.value)
		calls[i], identity = c, identity+signature(call, c.sort, c.value)
	}
	number := slices.Index(m.signatures, identity)
	if number < 0 {
		number, m.signatures = len(m.signatures), append(m.signatures, identity)
		for i, f := range m.feeders {
			f.calls = append(f.calls, calls[i])
		}
	}
	result := row.Column{Name: describeCall(call), Type: call.Type, NotNull: call.Func <= agg.Exists}
	return expr.Leaf(result, fmt.Sprint("group ", m.input, number, identity), 0, groupResult{m.input, agg.NewState(call, number)})
}

func describeCall(c agg.Call) string {
	if c.Func <= agg.Exists {
		return c.Func.String() + "(*)"
	}
	return c.Func.String() + "(" + c.Value.String() + ")"
}

// layout places the calls' inputs in a row, each distinct one once.
type layout []*expr.Expr

func (l *layout) place(e *expr.Expr) int {
	if e == nil {
		return -1
	}
	if i := indexOf(*l, e); i >= 0 {
		return i
	}
	*l = append(*l, e)
	return len(*l) - 1
}

// feed finishes the feeder, keyed by a group and then by its own rows' key, and
// returns the input that reads it.
func (f *feeder) feed(groupColumns []row.Column, continues bool) plan.Input {
	f.setRootKey(len(f.groupKey))
	key := slices.Concat(f.groupKey, f.resolveAll(f.key))
	var values layout
	var slots agg.Slots
	for i, c := range f.calls {
		s := agg.Slot{State: agg.NewState(c.Call, i), Sort: values.place(c.sort), Value: len(key) + values.place(c.value)}
		if s.Sort >= 0 {
			s.Sort += len(key)
		}
		slots = append(slots, s)
	}
	schema := row.Schema{Key: numbered("k", key), Columns: numbered("v", values)}
	for i, c := range groupColumns {
		schema.Key[i].NotNull = c.NotNull
	}
	input := membersOf(f.finish(schema, key, values), len(f.groupKey), continues, slots.Update)
	input.Add = slots.Add
	return input
}

func membersOf(from *plan.Stage, width int, continues bool, update func(plan.Group, []byte, row.Row) error) plan.Input {
	return plan.Input{Role: plan.Members, From: from, Key: from.Schema.Key, Columns: from.Schema.Columns, GroupWidth: width, Continues: continues, Update: update}
}

// fold is feed for a stream. A record holds the merger of all the rows with one
// group, partition, and value for each DISTINCT aggregate.
func (m *members) fold() plan.Input {
	b := m.feeders[0]
	key := slices.Clone(b.groupKey)
	var values []*expr.Expr
	var partials agg.Slots
	slots := make(agg.Slots, len(b.calls))
	for i, c := range b.calls {
		if c.Distinct {
			slots[i] = agg.Slot{State: agg.NewState(c.Call, i), Sort: len(key), Value: len(key) + 1}
			key = append(key, c.sort, c.value)
		}
	}
	key = append(key, expr.Of(row.NewInt(row.Int32, 0))) // the joiner puts the partition here
	for i, c := range b.calls {
		if c.Distinct {
			continue
		}
		partial := agg.Slot{State: agg.NewState(c.Call, i), Sort: -1, Value: len(values)}
		slots[i] = agg.Slot{State: partial.State, Sort: -1, Value: len(key) + partial.Value}
		if values = append(values, c.value); c.sort != nil {
			partial.Sort, slots[i].Sort = partial.Value+1, slots[i].Value+1
			values = append(values, c.sort)
		}
		partials = append(partials, partial)
	}
	b.stage.Mode, b.stage.Merge = plan.Fold, partials.Merge
	b.logic = append(b.logic, m.identity())
	b.describe("merge into one record for each group, partition and DISTINCT value")
	return membersOf(b.finish(row.Schema{Key: numbered("k", key), Columns: numbered("v", values)}, key, values), len(b.groupKey), false, slots.Update)
}

// identity covers the state that the calls keep.
func (m *members) identity() string { return strings.Join(m.signatures, "") }

// group is the GROUP BY of the stage that renders groups.
type group struct {
	members
	rows *Rows
	by   []*expr.Expr
}

func (l *lowering) grouped(q *Query) *plan.Stage {
	g := &group{rows: &q.Rows, by: distinct(q.GroupBy)}
	var canonical, key []*expr.Expr
	for _, e := range g.by {
		c, _ := expr.Canonical(e)
		canonical = append(canonical, c)
	}
	b := l.newBuilder()
	if b.stage.KeepsGroups = q.KeepGroups; q.KeepGroups {
		b.logic = append(b.logic, "keep groups")
	}
	b.group, g.members = g, b.newMembers(&q.Rows, g.by, canonical)
	for i := range g.by {
		key, b.stage.RootKey = append(key, g.keyPart(i)), append(b.stage.RootKey, i)
	}
	written := g.by
	if len(key) == 0 {
		key = []*expr.Expr{soleKey()}
		written = key
		b.describe("for all rows together")
	} else {
		b.describe("for each group of %s", expr.List(g.by))
	}
	// Every group counts its rows, so that even one with no aggregates has state.
	if count := (agg.Use{Name: "count", Filter: expr.Bool(true), Leaf: g.result}).Build(); len(g.by) > 0 && !q.KeepGroups {
		b.loop.filters = append(b.loop.filters, expr.Compare(">", count, expr.Literal("0")))
	}
	b.loop.filters = append(b.loop.filters, b.where(q.Having)...)
	return b.finishView(q, written, key, b.resolveAll(q.Results()))
}

func (g *group) keyPart(i int) *expr.Expr {
	return field{index: i}.leaf(columnOf(g.by[i].String(), g.feeders[0].groupKey[i]))
}

// resolveGrouped resolves what comes from the group itself, or returns nil.
func (b *builder) resolveGrouped(e *expr.Expr) *expr.Expr {
	g := b.group
	if i := indexOf(g.by, e); i >= 0 {
		if _, faithful := expr.Canonical(e); faithful {
			return g.keyPart(i)
		}
		return g.result(agg.Representative(e))
	}
	switch ref := e.Ref.(type) {
	case aggregate:
		if ref.rows != nil {
			return nil
		}
		if ref.call.PerRow && g.ofStream() {
			refuse(ref.place, "add DISTINCT, or keep the rows in a view without GROUP BY", "a list of a stream's rows would grow without end")
		}
		return g.result(ref.call)
	case column:
		if !slices.Contains(g.rows.From, ref.source) {
			return nil
		}
		// Grouping by a table's key fixes its other columns too, for as long as the group has a row.
		if b.isStream(ref.source) || b.stage.KeepsGroups || !b.groupsByKey(g.by, ref.source) {
			raiseUngrouped(e)
		}
		return g.result(agg.Representative(e))
	}
	return nil
}

func (b *builder) finishGroup() {
	g := b.group
	if g.ofStream() {
		b.stage.Inputs[0] = g.fold()
	} else {
		for i, f := range g.feeders {
			b.stage.Inputs[i] = f.feed(nil, i > 0)
		}
	}
	b.logic = append(b.logic, g.identity())
}
