package format_test

import (
	"context"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

var (
	ctx       = context.Background()
	encodings = []format.Encoding{format.Avro, format.JSON, format.JSONSchema, format.Native}
	money     = row.Type{Kind: row.Decimal, Precision: 10, Scale: 2}
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// must is used as must(f())(t).
func must[T any](v T, err error) func(failer) T {
	return func(t failer) T {
		t.Helper()
		if err != nil {
			t.Fatalf("%v", err)
		}
		return v
	}
}

func sameRow(t failer, got, want row.Row) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func wantProblem(t failer, err error, code, mention string) {
	t.Helper()
	if p := problem.As(err); p == nil || p.Code != code || !strings.Contains(p.Error(), mention) {
		t.Fatalf("got the error %#v, want %s that mentions %q", err, code, mention)
	}
}

func parse(t failer, typ row.Type, text string) row.Value {
	t.Helper()
	if text == "NULL" {
		return row.Value{}
	}
	return must(row.Parse(&typ, text))(t)
}

func rowOf(t failer, columns []row.Column, texts ...string) (r row.Row) {
	t.Helper()
	for i, text := range texts {
		r = append(r, parse(t, columns[i].Type, text))
	}
	return r
}

func column(name string, k row.Kind) row.Column { return row.Column{Name: name, Type: row.Of(k)} }

// orders is a captured table of five columns.
func orders(encoding format.Encoding) format.Topic {
	id := row.Column{Name: "id", Type: row.Of(row.Int64), NotNull: true}
	return format.Topic{
		Name: "shop.public.orders", Key: encoding, Value: encoding, Envelope: true,
		Origin: format.Origin{Connector: "postgresql", Prefix: "shop", Database: "store", Schema: "public", Table: "orders"},
		Schema: row.Schema{Key: []row.Column{id}, Columns: []row.Column{
			id, {Name: "quantity", Type: row.Of(row.Int16), NotNull: true}, column("the note", row.Text),
			{Name: "price", Type: money}, column("placed", row.Timestamp),
		}},
	}
}

func anOrder(t failer, price string) *format.Event {
	return &format.Event{
		Op:     format.Create,
		After:  rowOf(t, orders(format.Avro).Schema.Columns, "123456", "3", "leave it at the door", price, "2024-02-29 12:00:00.000001"),
		Source: format.Source{Nanos: 1709208000123456789, TxID: 556, LSN: 24023128, CommitLSN: 24023200},
	}
}
