package format_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"testing"

	"github.com/twmb/avro"
	"pgregory.net/rapid"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/row"
)

// wellFormed has another implementation read the record.
func wellFormed(t failer, encoding format.Encoding, r format.Registry, record []byte) {
	t.Helper()
	switch encoding {
	case format.Avro:
		schema := must(avro.Parse(must(r.Schema(ctx, int(binary.BigEndian.Uint32(record[1:]))))(t)))(t)
		var v any
		if rest := must(schema.Decode(record[5:], &v))(t); len(rest) > 0 {
			t.Fatalf("%d bytes are left over", len(rest))
		}
	case format.JSON, format.JSONSchema:
		if !json.Valid(record) {
			t.Fatalf("not JSON: %s", record)
		}
	}
}

// nullable is for comparing with a wide schema, which allows NULL everywhere.
func nullable(t row.Type) row.Type {
	if t.Kind == row.Array {
		return row.ArrayOf(nullable(*t.Elem))
	}
	t.Fields = slices.Clone(t.Fields)
	for i, f := range t.Fields {
		t.Fields[i] = row.Column{Name: f.Name, Type: nullable(f.Type)}
	}
	return t
}

func TestValuesRoundTrip(t *testing.T) {
	for _, encoding := range encodings {
		t.Run(string(encoding), rapid.MakeCheck(func(t *rapid.T) {
			columns := genColumns(t, 0, 0)
			topic := format.Topic{
				Name: "1 shop.pu-blic.orders", Schema: row.Schema{Columns: columns}, Value: encoding, Envelope: rapid.Bool().Draw(t, "envelope"),
				Origin: format.Origin{Connector: rapid.SampledFrom([]string{"postgresql", "sqlserver", ""}).Draw(t, "connector")},
			}
			registry := &formattest.Registry{}
			e, d := must(format.NewEncoder(ctx, topic, registry))(t), format.NewDecoder(topic, registry)
			for range 3 {
				event := format.Event{Op: format.Update, Before: genRow(t, columns, false), After: genRow(t, columns, true), Source: format.Source{Nanos: 1234567890123}}
				record := must(e.Event([]byte("kept"), &event))(t)[len("kept"):]
				wellFormed(t, encoding, registry, record)

				shape, got, err := d.Value(ctx, row.Row{{}}, record)
				sameRow(t, must(got, err)(t)[1:], event.After)
				has, want := row.Type{Fields: shape.Columns}, row.Type{Fields: columns}
				if !has.Equal(want) && !has.Equal(nullable(want)) {
					t.Fatalf("got the columns %+v, want %+v", shape.Columns, columns)
				}

				again, whole, err := d.Event(ctx, record)
				sameRow(t, must(whole, err)(t).After, event.After)
				if again != shape {
					t.Fatalf("one schema has two Shapes")
				}
				if topic.Envelope {
					sameRow(t, whole.Before, event.Before)
					if whole.Op != event.Op || whole.Source != event.Source {
						t.Fatalf("got %+v, want %+v", whole, event)
					}
				}
			}
		}))
	}
}

func TestKeysRoundTripAndHoldStill(t *testing.T) {
	for _, encoding := range append(encodings, format.Plain) {
		t.Run(string(encoding), rapid.MakeCheck(func(t *rapid.T) {
			columns := genColumns(t, 1, 0)
			key := genRow(t, columns, true)
			if encoding == format.Plain {
				columns = []row.Column{{Name: "id", Type: genType(t, 3), NotNull: true}}
				key = genRow(t, columns, false)
			}
			topic := format.Topic{Name: "t", Schema: row.Schema{Key: columns}, Key: encoding, Value: format.Avro}
			registry := &formattest.Registry{}
			record := must(must(format.NewEncoder(ctx, topic, registry))(t).Key(nil, key))(t)
			wellFormed(t, encoding, registry, record)
			sameRow(t, must(format.NewDecoder(topic, registry).Key(ctx, nil, record))(t), key)

			topic.Schema = row.Schema{Key: slices.Clone(columns), Columns: genColumns(t, 0, 0)}
			for i := range topic.Schema.Key {
				c := &topic.Schema.Key[i]
				if c.NotNull, c.Type = !c.NotNull, nullable(c.Type); c.Type.Flavor == row.Enum {
					c.Type.Labels = []string{"new"}
				}
			}
			if later := must(must(format.NewKeyEncoder(ctx, topic, registry))(t).Key(nil, key))(t); !bytes.Equal(later, record) {
				t.Fatalf("the key was %q and is now %q", record, later)
			}
		}))
	}
}
