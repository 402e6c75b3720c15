package lower

import (
	"fmt"
	"slices"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
)

// members gathers the aggregates that a stage reads from one Members input.
// The stage that feeds the input is finished once they are all known.
type members struct {
	input int
	order []expr.Order
	// feeder is the stage that re-keys the rows by group.
	feeder *builder
	calls  []memberCall
}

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
	c := memberCall{Call: call}
	if c.sort, c.value = call.Inputs(m.order, m.feeder.key); c.sort != nil {
		c.sort = m.feeder.resolve(c.sort)
	}
	c.value = m.feeder.resolve(c.value)
	number := slices.IndexFunc(m.calls, func(o memberCall) bool { return o.signature() == c.signature() })
	if number < 0 {
		number, m.calls = len(m.calls), append(m.calls, c)
	}
	result := row.Column{Name: describeCall(call), Type: call.Type, NotNull: call.Func <= agg.Exists}
	return expr.Leaf(result, fmt.Sprint("group ", m.input, number, c.signature()), 0, groupResult{m.input, agg.NewState(call, number)})
}

func (c memberCall) signature() string { return signature(c.Call, c.sort, c.value) }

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
func (m *members) feed(groupKey []*expr.Expr, groupColumns []row.Column) plan.Input {
	b := m.feeder
	b.setRootKey(len(groupKey))
	key := slices.Concat(groupKey, b.resolveAll(b.key))
	var values layout
	var slots agg.Slots
	for i, c := range m.calls {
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
	return m.reader(b.finish(schema, key, values), len(groupKey), slots)
}

func (m *members) reader(from *plan.Stage, width int, slots agg.Slots) plan.Input {
	return plan.Input{Role: plan.Members, From: from, Key: from.Schema.Key, Columns: from.Schema.Columns, GroupWidth: width, Update: slots.Update}
}

// fold is feed for a stream. A record holds the merger of all the rows with one
// group, partition, and value for each DISTINCT aggregate.
func (m *members) fold(groupKey []*expr.Expr) plan.Input {
	key := slices.Clone(groupKey)
	var values []*expr.Expr
	var partials agg.Slots
	slots := make(agg.Slots, len(m.calls))
	for i, c := range m.calls {
		if c.Distinct {
			slots[i] = agg.Slot{State: agg.NewState(c.Call, i), Sort: len(key), Value: len(key) + 1}
			key = append(key, c.sort, c.value)
		}
	}
	key = append(key, expr.Of(row.NewInt(row.Int32, 0))) // the joiner puts the partition here
	for i, c := range m.calls {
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
	b := m.feeder
	b.stage.Mode, b.stage.Merge = plan.Fold, partials.Merge
	b.logic = append(b.logic, m.identity())
	b.describe("merge into one record for each group, partition and DISTINCT value")
	return m.reader(b.finish(row.Schema{Key: numbered("k", key), Columns: numbered("v", values)}, key, values), len(groupKey), slots)
}

// identity covers the state that the calls keep.
func (m *members) identity() (text string) {
	for _, c := range m.calls {
		text += c.signature()
	}
	return text
}

// group is the GROUP BY of the stage that renders groups.
type group struct {
	members
	rows *Rows
	by   []*expr.Expr
	// key holds the canonical form of each of by, resolved in the feeder.
	key []*expr.Expr
}

func (l *lowering) grouped(q *Query) *plan.Stage {
	g := &group{rows: &q.Rows, by: distinct(q.GroupBy)}
	g.order, g.feeder = q.Order, l.join(&q.Rows, g.by)
	b := l.newBuilder()
	b.group, b.stage.Inputs = g, make([]plan.Input, 1)
	var key []*expr.Expr
	for i, e := range g.by {
		canonical, _ := expr.Canonical(e)
		g.key = append(g.key, g.feeder.resolve(canonical))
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
	if count := (agg.Use{Name: "count", Filter: expr.Bool(true), Leaf: g.result}).Build(); len(g.by) > 0 {
		b.loop.filters = append(b.loop.filters, expr.Compare(">", count, expr.Literal("0")))
	}
	b.loop.filters = append(b.loop.filters, b.where(q.Having)...)
	return b.finishView(q, written, key, b.resolveAll(q.Results()))
}

func (g *group) keyPart(i int) *expr.Expr {
	return field{index: i}.leaf(columnOf(g.by[i].String(), g.key[i]))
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
		if ref.call.PerRow && g.feeder.stage.Mode == plan.Stream {
			refuse(ref.place, "add DISTINCT, or keep the rows in a view without GROUP BY", "a list of a stream's rows would grow without end")
		}
		return g.result(ref.call)
	case column:
		if !slices.Contains(g.rows.From, ref.source) {
			return nil
		}
		// Grouping by a table's key fixes its other columns too.
		if b.isStream(ref.source) || slices.ContainsFunc(b.keyOf(ref.source), func(k *expr.Expr) bool { return indexOf(g.by, k) < 0 }) {
			raiseUngrouped(e)
		}
		return g.result(agg.Representative(e))
	}
	return nil
}

func (b *builder) finishGroup() {
	g := b.group
	if g.feeder.stage.Mode == plan.Stream {
		b.stage.Inputs[0] = g.fold(g.key)
	} else {
		b.stage.Inputs[0] = g.feed(g.key, nil)
	}
	b.logic = append(b.logic, g.identity())
}
