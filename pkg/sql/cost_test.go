package sql_test

import (
	"iter"
	"slices"
	"testing"

	"braid/pkg/join/jointest"
	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// meter counts renderings, the rows that they find and emit, and the group entries that they and updates touch.
type meter struct{ work int }

func (m *meter) attach(s *plan.Stage) {
	newRenderer := s.NewRenderer
	s.NewRenderer = func() plan.Renderer { return meteredRenderer{newRenderer(), m} }
	for i, in := range s.Inputs {
		if in.Role == plan.Members {
			s.Inputs[i].Update = func(g plan.Group, identity []byte, member row.Row) error {
				return in.Update(meteredGroup{g, m}, identity, member)
			}
		}
	}
}

type (
	meteredRenderer struct {
		plan.Renderer
		*meter
	}
	meteredReader struct {
		plan.Reader
		*meter
	}
	meteredGroup struct {
		plan.Group
		*meter
	}
)

func (r meteredRenderer) Render(root row.Row, reader plan.Reader, emit func(key, value row.Row)) error {
	r.work++
	return r.Renderer.Render(root, meteredReader{reader, r.meter}, func(key, value row.Row) {
		r.work++
		emit(key, value)
	})
}

func (r meteredReader) Find(dst []row.Row, input, index int, probe []byte) []row.Row {
	found := r.Reader.Find(dst, input, index, probe)
	r.work += len(found) - len(dst)
	return found
}

func (r meteredReader) Group(input int) plan.Group {
	return meteredGroup{r.Reader.Group(input), r.meter}
}

func (g meteredGroup) Get(key []byte) ([]byte, bool) {
	g.work++
	return g.Group.Get(key)
}

func (g meteredGroup) Scan(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		g.Group.Scan(prefix)(func(key, value []byte) bool {
			g.work++
			return yield(key, value)
		})
	}
}

// TestOneChildCostsLittle changes children in a family much larger than the work allowed.
func TestOneChildCostsLittle(t *testing.T) {
	const children, allowed = 1000, 150
	tables := []plan.Relation{
		relation("customers", "*id int", "country int", "credit int"),
		relation("orders", "*id int", "customer int", "total int"),
		relation("lines", "*id int", "order_id int", "product int"),
		relation("products", "*id int", "price int", "weight int"),
	}
	const (
		totals = "count(o.id) AS n, count(DISTINCT o.total) AS d, sum(o.total), avg(o.total), min(o.total), max(o.total)"
		left   = " FROM customers c LEFT JOIN orders o ON o.customer = c.id"
		inner  = " FROM customers c JOIN orders o ON o.customer = c.id"
		chain  = left + " LEFT JOIN lines l ON l.order_id = o.id LEFT JOIN products p ON p.id = l.product"
	)
	for _, c := range []struct {
		name, text string
		// largest is the table that no replica may hold whole.
		largest string
		// parentToo says that a change to the parent costs little as well.
		parentToo bool
	}{
		{"group", "SELECT " + totals + " FROM orders o GROUP BY customer", "orders", true},
		{"left by key", "SELECT c.*, " + totals + left + " GROUP BY c.id", "orders", true},
		{"left by column", "SELECT " + totals + left + " GROUP BY c.country", "orders", true},
		{"left in total", "SELECT " + totals + left, "orders", true},
		{"left flat", "SELECT c.credit, o.total" + left, "orders", false},
		{"left with a condition on both", "SELECT o.total" + left + " AND o.total > c.credit", "orders", false},
		{"right", "SELECT o.total FROM orders o RIGHT JOIN customers c ON o.customer = c.id", "orders", true},
		{"inner by key", "SELECT c.*, " + totals + inner + " GROUP BY c.id", "orders", true},
		{"inner by column", "SELECT " + totals + inner + " GROUP BY c.country", "orders", true},
		{"chain flat", "SELECT o.total, p.price" + chain, "lines", true},
		{"chain by key", "SELECT c.credit, sum(p.price) AS price, " + totals + chain + " GROUP BY c.id", "lines", true},
		{"chain by column", "SELECT sum(p.price) AS price, " + totals + chain + " GROUP BY c.country", "lines", true},
		{"subquery on the key", "SELECT c.credit, s.* FROM customers c, LATERAL (SELECT " + totals + " FROM orders o WHERE o.customer = c.id) s", "orders", true},
		{"subquery on a column", "SELECT c.credit, (SELECT avg(total) FROM orders o WHERE o.customer = c.country) FROM customers c", "orders", true},
		{"subquery with a condition on both", "SELECT (SELECT max(total) FROM orders o WHERE o.customer = c.id AND total > c.credit) FROM customers c", "orders", false},
		{"subquery of a group", "SELECT (SELECT sum(total) FROM orders o WHERE o.customer = c.country) FROM customers c GROUP BY c.country", "orders", true},
		{"latest child", "SELECT (SELECT total FROM orders o WHERE o.customer = c.country ORDER BY id DESC LIMIT 1) FROM customers c", "orders", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, err := sql.Plan(c.text, tables)
			if err != nil {
				t.Fatal(err)
			}
			m := &meter{}
			for _, s := range p.Stages {
				if m.attach(s); slices.ContainsFunc(s.Inputs, func(in plan.Input) bool { return in.Role == plan.Lookup && in.Topic == c.largest }) {
					t.Errorf("each replica holds all of %s", c.largest)
				}
			}
			w := jointest.New(1, tables...)
			defer w.Close()
			w.SetView("view", p)
			ints := func(values ...int) (r row.Row) {
				for _, v := range values {
					r = append(r, row.NewInt(row.Int32, int64(v)))
				}
				return r
			}
			put := func(table string, values ...int) { w.Put(table, ints(values[0]), ints(values...)) }
			put("customers", 1, 1, 0)
			put("customers", 2, 2, 0)
			put("products", 1, 5, 5)
			for i := 1; i <= children; i++ {
				put("orders", i, 1, i)
				put("lines", i, min(i, children/2), 1)
			}
			measure := func(change string, apply func()) {
				m.work = 0
				apply()
				if err := w.Settle(); err != nil {
					t.Fatal(err)
				}
				if change != "" && m.work > allowed {
					t.Errorf("%s took %d steps", change, m.work)
				}
			}
			if measure("", func() {}); m.work < children {
				t.Fatalf("the first load took only %d steps", m.work)
			}
			measure("an insert", func() { put("orders", children+1, 1, 7) })
			measure("an update", func() { put("orders", 2, 1, 2*children) })
			measure("deleting the least", func() { w.Delete("orders", ints(1)) })
			measure("moving the greatest", func() { put("orders", 2, 2, 2*children) })
			measure("a grandchild's move", func() { put("lines", children, 3, 1) })
			if c.parentToo {
				measure("a change to the parent", func() { put("customers", 1, 1, 9) })
			}
		})
	}
}
