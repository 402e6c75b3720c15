package format_test

import (
	"testing"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
)

// steps returns what a pipeline does for each row of the orders table.
func steps(t failer, encoding format.Encoding) map[string]func() error {
	registry, topic, event := &formattest.Registry{}, orders(encoding), anOrder(t, "19.99")
	e, d := must(format.NewEncoder(ctx, topic, registry))(t), format.NewDecoder(topic, registry)
	key, value := must(e.Key(nil, event.After[:1]))(t), must(e.Event(nil, event))(t)
	buf, r := make([]byte, 0, 4096), anOrder(t, "1").After
	return map[string]func() error{
		"encode_key":   func() error { _, err := e.Key(buf, event.After[:1]); return err },
		"encode_event": func() error { _, err := e.Event(buf, event); return err },
		"decode_key":   func() error { _, err := d.Key(ctx, r[:0], key); return err },
		"decode_value": func() error { _, _, err := d.Value(ctx, r[:0], value); return err },
	}
}

func TestSimpleRowsAllocateNothing(t *testing.T) {
	for _, encoding := range []format.Encoding{format.Avro, format.JSON} {
		for name, step := range steps(t, encoding) {
			if n := testing.AllocsPerRun(100, func() { _ = step() }); n > 0 {
				t.Errorf("%s %s: %v allocations", encoding, name, n)
			}
		}
	}
}

func BenchmarkOrders(b *testing.B) {
	for _, encoding := range []format.Encoding{format.Avro, format.JSON, format.JSONSchema} {
		for name, step := range steps(b, encoding) {
			b.Run(string(encoding)+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := step(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
