package join_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"braid/pkg/join"
	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql"
	"braid/pkg/store"
)

const (
	joined = `SELECT o.id, o.quantity, c.name, p.name AS product, p.price
		FROM orders o LEFT JOIN customers c ON c.id = o.customer LEFT JOIN products p ON p.id = o.product`
	nested = `SELECT c.id, c.name, (SELECT json_agg(json_build_object('id', o.id, 'price', p.price) ORDER BY o.id)
		FROM orders o LEFT JOIN products p ON p.id = o.product WHERE o.customer = c.id) AS orders FROM customers c`
	grouped = `SELECT p.name, count(*) AS n, sum(o.quantity * p.price) AS revenue, max(o.quantity) AS largest, count(DISTINCT o.quantity) AS sizes
		FROM orders o JOIN products p ON p.id = o.product GROUP BY p.name`
)

var (
	intType, textType = row.Of(row.Int32), row.Of(row.Text)

	columns = map[string][]row.Column{
		"orders":    {{Name: "id", Type: intType}, {Name: "customer", Type: intType}, {Name: "product", Type: intType}, {Name: "quantity", Type: intType}},
		"customers": {{Name: "id", Type: intType}, {Name: "name", Type: textType}},
		"products":  {{Name: "id", Type: intType}, {Name: "name", Type: textType}, {Name: "price", Type: row.Of(row.Decimal)}},
	}
)

func integer(n int) row.Value { return row.NewInt(row.Int32, int64(n)) }

// shop runs a view's stages on one engine each, in full batches.
type shop struct {
	testing.TB
	stages     []*stage
	random     *rand.Rand
	orders     int
	loading    bool
	renderings int
	scratch    row.Row
	// written is told of each key of the view's records.
	written func(key row.Row)
}

// stage is an engine and its Output.
type stage struct {
	*shop
	*join.Engine
	plan *plan.Stage
}

func newShop(t testing.TB, fs vfs.FS, view string, orders int) *shop {
	var tables []plan.Relation
	for name, list := range columns {
		tables = append(tables, plan.Relation{Name: []string{name}, Topic: name, Schema: row.Schema{Key: list[:1], Columns: list}})
	}
	p, err := sql.Plan(view, tables)
	require.NoError(t, err)
	s := &shop{TB: t, random: rand.New(rand.NewPCG(1, 0)), orders: orders, written: func(row.Row) {}}
	for _, ps := range p.Stages {
		state, err := store.Open(fs, t.TempDir())
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, state.Close()) })
		engine, err := join.New(state, ps, []int32{0})
		require.NoError(t, err)
		s.stages = append(s.stages, &stage{s, engine, ps})
	}
	return s
}

func (s *shop) put(table string, values ...row.Value) {
	for _, st := range s.stages {
		for i := range st.plan.Inputs {
			if in := &st.plan.Inputs[i]; in.Topic == table {
				s.scratch = append(s.scratch[:0], values[0])
				for _, c := range in.Columns {
					s.scratch = append(s.scratch, values[row.Index(columns[table], c.Name)])
				}
				st.apply(join.Change{Input: i, Row: s.scratch})
			}
		}
	}
}

func (s *shop) putOrder(id int) {
	s.put("orders", integer(id), integer(s.random.IntN(s.orders/10)), integer(s.random.IntN(s.orders/100)), integer(s.random.IntN(9)))
}

func (s *shop) putProduct(id int, cents int64) {
	s.put("products", integer(id), row.NewString(row.Text, fmt.Sprint("product ", id%50)), row.NewDecimal(cents, 2))
}

func (s *shop) load() {
	s.loading = true
	defer func() { s.loading = false }()
	for id := range s.orders / 10 {
		s.put("customers", integer(id), row.NewString(row.Text, fmt.Sprint("a customer with the number ", id)))
	}
	for id := range s.orders / 100 {
		s.putProduct(id, int64(id))
	}
	s.settle()
	for id := range s.orders {
		s.putOrder(id)
	}
	s.settle()
}

func (s *shop) settle() {
	for _, st := range s.stages {
		st.endBatch()
		for latest, done := st.Backlog(); done < latest; latest, done = st.Backlog() {
			st.Drain(4000)
			st.endBatch()
		}
	}
}

func (s *stage) apply(c join.Change) {
	if s.Apply(c); !s.Full(join.Usual) {
		return
	}
	// As in the joiner, a stage that reads another writes nothing until that is whole.
	if s.loading && s != s.stages[0] {
		require.NoError(s, errors.Join(s.Hold(), s.Commit()))
	} else {
		s.endBatch()
	}
}

func (s *stage) endBatch() {
	require.NoError(s, s.Render(output{s}))
	require.NoError(s, s.Commit())
}

type output struct{ *stage }

func (o output) Put(key, value row.Row, _ string) error {
	o.pass(key, value, false)
	return nil
}

func (o output) Delete(key row.Row, _ string) { o.pass(key, nil, true) }

func (o output) pass(key, value row.Row, deleted bool) {
	last := o.stages[len(o.stages)-1]
	if o.stage == last {
		o.written(key)
		return
	}
	input := slices.IndexFunc(last.plan.Inputs, func(in plan.Input) bool { return in.From == o.plan })
	o.scratch = append(append(o.scratch[:0], key...), value...)
	last.apply(join.Change{Input: input, Row: o.scratch, Deleted: deleted})
}

func (o output) Rendered(_ string, _ int32, _ row.Row, err error) {
	if o.renderings++; err != nil {
		o.Fatal(err)
	}
}

func (output) Full() bool { return false }

// Each parent has too few children for the backlog, but together they have too many for one batch.
func TestManyParentsRewriteEachChildOnceAndInOrder(t *testing.T) {
	const orders, fresh = 10_000, 9_999
	s := newShop(t, vfs.NewMem(), joined, orders)
	s.load()
	var keys []int64
	s.written = func(key row.Row) { keys = append(keys, key[0].Int()) }
	for id := range orders / 100 {
		s.putProduct(id, -1)
	}
	s.putOrder(fresh)
	s.stages[0].endBatch()
	first := len(keys)
	require.Contains(t, keys, int64(fresh), "a fresh change passes the rewrite")
	require.Less(t, first, orders/4)
	s.settle()
	require.True(t, slices.IsSorted(keys[first:]))
	slices.Sort(keys)
	require.Len(t, keys, orders)
	require.Len(t, slices.Compact(keys), orders)
}

func TestPostponedChangesComeOutOnceAndInOrder(t *testing.T) {
	const orders, traced = 5000, 4000
	s := newShop(t, vfs.NewMem(), joined, orders)
	s.load()
	var keys []int64
	s.written = func(key row.Row) { keys = append(keys, key[0].Int()) }
	st := s.stages[0]
	for quantity := range 2 {
		for _, id := range s.random.Perm(orders) {
			s.put("orders", integer(id), integer(1), integer(1), integer(100+quantity))
		}
	}
	st.Apply(join.Change{Row: row.Row{integer(traced)}, Deleted: true, Trace: "sampled"})
	require.Zero(t, st.Postpone(orders), "a small batch is rendered at once")
	require.Equal(t, orders-1, st.Postpone(orders/2))
	st.endBatch()
	require.Equal(t, []int64{traced}, keys)
	s.settle()
	require.Len(t, keys, orders)
	require.True(t, slices.IsSorted(keys[1:]))
}

func TestABurstOfMembersReachesEveryGroup(t *testing.T) {
	for _, view := range []string{nested, "SELECT customer, count(*) FROM orders GROUP BY customer"} {
		const orders = 20_000
		s := newShop(t, vfs.NewMem(), view, orders)
		s.load()
		for id := range orders {
			s.put("orders", integer(id), integer(id%(orders/10)), integer(1), integer(1))
		}
		s.settle()
		written := map[int64]int{}
		s.written = func(key row.Row) { written[key[0].Int()]++ }
		for id := range orders / 5 {
			s.put("orders", integer(orders+id), integer(id/2), integer(1), integer(1))
		}
		s.settle()
		require.Len(t, written, orders/10, view)
		require.Equal(t, 1, slices.Max(slices.Collect(maps.Values(written))), view)
	}
}

// The Output may hold a fault for the root, which only a rendering clears.
func TestARootThatIsDeletedWhileHeldIsReported(t *testing.T) {
	s := newShop(t, vfs.NewMem(), joined, 100)
	st := s.stages[0]
	s.putOrder(1)
	require.NoError(t, errors.Join(st.Hold(), st.Commit()))
	st.Apply(join.Change{Row: row.Row{integer(1)}, Deleted: true})
	require.NoError(t, errors.Join(st.Hold(), st.Commit()))
	s.settle()
	require.Equal(t, 1, s.renderings)
}

// BenchmarkEngine reports the processor time, background work included, of each step with a million orders.
func BenchmarkEngine(b *testing.B) {
	for _, view := range [][2]string{{"joined", joined}, {"nested", nested}, {"grouped", grouped}} {
		b.Run(view[0], func(b *testing.B) {
			s := newShop(b, nil, view[1], 1_000_000)
			step := func(name string, work func()) {
				before := processorSeconds(b)
				work()
				s.settle()
				b.ReportMetric(processorSeconds(b)-before, name+"-cpu-s")
			}
			step("load", s.load)
			step("300k-updates", func() {
				for range 300_000 {
					s.putOrder(s.random.IntN(s.orders))
				}
			})
			step("3k-prices", func() {
				for id := range 3000 {
					s.putProduct(id, -1)
				}
			})
		})
	}
}

func processorSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
