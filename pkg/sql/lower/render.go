package lower

import (
	"fmt"
	"slices"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql/agg"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
)

// loop is a resolved route: nested loops over the rows that each step finds.
type loop struct {
	filters []*expr.Expr
	steps   []step
}

// step is a resolved link.
type step struct {
	binding
	index                           int
	left, unique                    bool
	guards, probe, residue, filters []*expr.Expr
	// recheck holds the ties whose indexed side can fail. See unindexable.
	recheck []*expr.Expr
}

func (l loop) identity() string {
	text := fmt.Sprint(ids(l.filters...))
	for _, s := range l.steps {
		text += fmt.Sprint(s.binding, s.index, s.left, s.unique, ids(s.guards...), ids(s.probe...), ids(s.residue...), ids(s.filters...))
	}
	return text
}

// unindexable is the index key of rows for which the indexed expression fails.
// Every probe looks there too, and meets the failure itself unless the rest of
// its join condition rules the row out. No row.AppendKey starts with this byte.
var unindexable = []byte{0xff}

// machine holds the state of one goroutine's closures.
type machine struct {
	cells  []row.Row
	reader plan.Reader
}

type renderer struct {
	machine
	run  func() bool
	emit func(key, value row.Row)
}

func newRenderer(cells int, l loop, key, values []*expr.Expr) *renderer {
	r := &renderer{machine: machine{cells: make([]row.Row, cells)}}
	evals := r.compileAll(slices.Concat(key, values))
	out := make(row.Row, len(evals))
	r.run = r.loop(l, func() bool {
		for i, eval := range evals {
			out[i] = eval()
		}
		r.emit(out[:len(key):len(key)], out[len(key):])
		return true
	})
	return r
}

// Render implements plan.Renderer.
func (r *renderer) Render(root row.Row, reader plan.Reader, emit func(key, value row.Row)) (err error) {
	defer fault.Catch(&err)
	r.cells[0], r.reader, r.emit = root, reader, emit
	r.run()
	return nil
}

func indexKey(parts []*expr.Expr) func([]byte, row.Row) ([]byte, bool) {
	m := &machine{cells: make([]row.Row, 1)}
	evals := m.compileAll(parts)
	return func(dst []byte, r row.Row) (key []byte, indexed bool) {
		m.cells[0] = r
		if fault.Try(func() { key, indexed = appendKey(dst, evals) }) != nil {
			return append(dst, unindexable...), true
		}
		return key, indexed
	}
}

// appendKey reports false if a part is NULL, which equals nothing.
func appendKey(dst []byte, parts []expr.Eval) ([]byte, bool) {
	for _, eval := range parts {
		v := eval()
		if v.IsNull() {
			return dst, false
		}
		dst = row.AppendKey(dst, v)
	}
	return dst, true
}

func (m *machine) compileAll(list []*expr.Expr) []expr.Eval {
	evals := make([]expr.Eval, len(list))
	for i, e := range list {
		evals[i] = e.Compile(m.leaf)
	}
	return evals
}

func (m *machine) leaf(e *expr.Expr) expr.Eval {
	switch ref := e.Ref.(type) {
	case groupResult:
		return func() row.Value { return ref.state.Result(m.reader.Group(ref.input)) }
	case *scan:
		return m.scan(ref)
	}
	f := e.Ref.(field)
	cell, index := &m.cells[f.cell], f.index
	switch {
	case index < 0:
		return func() row.Value { return row.NewBool(*cell != nil) }
	case f.optional:
		return func() row.Value {
			if *cell == nil {
				return row.Value{}
			}
			return (*cell)[index]
		}
	}
	return func() row.Value { return (*cell)[index] }
}

func allTrue(conditions []expr.Eval) bool {
	for _, eval := range conditions {
		if !eval().Bool() {
			return false
		}
	}
	return true
}

// loop returns what runs body for each joined row. Both return false to stop early.
func (m *machine) loop(l loop, body func() bool) func() bool {
	for _, s := range slices.Backward(l.steps) {
		body = m.step(s, m.filter(s.filters, body))
	}
	return m.filter(l.filters, body)
}

func (m *machine) filter(conditions []*expr.Expr, body func() bool) func() bool {
	if len(conditions) == 0 {
		return body
	}
	evals := m.compileAll(conditions)
	return func() bool { return !allTrue(evals) || body() }
}

func (m *machine) step(s step, body func() bool) func() bool {
	guards, probe := m.compileAll(s.guards), m.compileAll(s.probe)
	tests := m.compileAll(slices.Concat(s.residue, s.recheck))
	cell := &m.cells[s.cell]
	var key []byte
	var rows []row.Row
	return func() bool {
		rows = rows[:0]
		ok := allTrue(guards)
		if ok {
			key, ok = appendKey(key[:0], probe)
		}
		if ok {
			if rows = m.reader.Find(rows, s.input, s.index, key); len(s.recheck) > 0 {
				rows = m.reader.Find(rows, s.input, s.index, unindexable)
			}
		}
		matched := false
		for _, *cell = range rows {
			if !allTrue(tests) {
				continue
			}
			// While a key changes from 1.5 to 1.50, a unique index may hold both.
			if more := body(); !more || s.unique {
				return more
			}
			matched = true
		}
		*cell = nil
		return matched || !s.left || body()
	}
}

func (m *machine) scan(s *scan) expr.Eval {
	value := s.value.Compile(m.leaf)
	switch s.call.Func {
	case agg.Exists:
		none := m.loop(s.loop, func() bool { return false })
		return func() row.Value { return row.NewBool(!none()) }
	case agg.Only:
		var only row.Value
		var seen bool
		run := m.loop(s.loop, func() bool {
			if seen {
				agg.RaiseManyRows()
			}
			only, seen = value(), true
			return true
		})
		return func() row.Value {
			only, seen = row.Value{}, false
			run()
			return only
		}
	}
	sort := func() (none row.Value) { return none }
	if s.sort != nil {
		sort = s.sort.Compile(m.leaf)
	}
	state, group := agg.NewState(s.call, 0), agg.NewMemory()
	run := m.loop(s.loop, func() bool {
		state.Apply(group, sort(), value(), 1)
		return true
	})
	return func() row.Value {
		group.Clear()
		run()
		return state.Result(group)
	}
}
