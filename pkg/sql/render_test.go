package sql_test

import (
	"testing"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// oneRow answers every lookup with the same row.
type oneRow struct {
	plan.Reader
	found row.Row
}

func (r oneRow) Find(dst []row.Row, _, _ int, _ []byte) []row.Row { return append(dst, r.found) }

// rendering returns what renders one order with its customer.
func rendering(t testing.TB) func() {
	p, err := sql.Plan(`SELECT o.id, o.total * 2 AS twice, json_build_object('at', o.at, 'by', c.name) AS placed
		FROM shop.public.orders o LEFT JOIN crm.dbo.customers c ON c.id = o.customer WHERE o.total > 1`, relations)
	if err != nil {
		t.Fatal(err)
	}
	id := row.NewInt(row.Int32, 7)
	order := row.Row{row.NewInt(row.Int64, 1), row.NewDecimal(250, 2), id, row.NewInstant(row.TimestampTZ, 1, 0)}
	var reader plan.Reader = oneRow{found: row.Row{id, row.NewString(row.Text, "Ada")}}
	var twice row.Value
	renderer, emit := p.Output().NewRenderer(), func(_, value row.Row) { twice = value[1] }
	return func() {
		if err := renderer.Render(order, reader, emit); err != nil || twice != row.NewDecimal(500, 2) {
			t.Fatalf("got %v, %v", twice, err)
		}
	}
}

func TestRenderingDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, rendering(t)); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRender(b *testing.B) {
	for render := rendering(b); b.Loop(); {
		render()
	}
}
