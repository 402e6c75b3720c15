package format_test

import (
	"fmt"
	"testing"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/row"
)

func TestKeysOfOneValue(t *testing.T) {
	id := []row.Column{{Name: "id", Type: row.Of(row.Int32), NotNull: true}}
	for encoding, want := range map[format.Encoding]string{
		format.Text: "7", format.JSON: "7", format.Avro: "\x00\x00\x00\x00\x01\x0e",
		format.JSONSchema: `{"schema":{"type":"int32","optional":false},"payload":7}`,
	} {
		topic, registry := format.Topic{Name: "t", Schema: row.Schema{Key: id, Columns: id}, Key: encoding, Value: format.JSON, BareKey: true}, &formattest.Registry{}
		e, err := format.NewEncoder(t.Context(), topic, registry)
		if err != nil {
			t.Fatal(err)
		}
		written, err := e.Fork().Key(nil, row.Row{row.NewInt(row.Int32, 7)})
		if err != nil || string(written) != want {
			t.Errorf("%s: wrote %q, %v", encoding, written, err)
		}
		if key, err := format.NewDecoder(topic, registry).Key(t.Context(), nil, written); err != nil || key[0].Int() != 7 {
			t.Errorf("%s: read %v, %v", encoding, key, err)
		}
		if schema, _ := registry.Schema(t.Context(), 1); encoding == format.Avro && schema != `"int"` {
			t.Errorf("registered %s", schema)
		}
	}
}

func TestLooseValues(t *testing.T) {
	d := format.NewDecoder(format.Topic{Name: "t", Value: format.JSON, Foreign: true, Loose: true}, nil)
	for _, c := range [][2]string{
		{`{"a": 1, "A": "x"}`, "a bigint 1, A text x, "},
		{`{"a": 1.50, "b": [true], "c": false}`, "a json 1.50, b json [true], c boolean f, "},
		{`{"a": 1, "a": "x"}`, `a json "x", `},
		{`{"a": 2, "A": "y"}`, "a bigint 2, A text y, "},
		{`{}`, ""},
		{`[1]`, "refused"},
		{`{"a": 1} x`, "refused"},
	} {
		got := ""
		if shape, values, err := d.Value(t.Context(), nil, []byte(c[0])); err != nil {
			got = "refused"
		} else {
			for i, column := range shape.Columns {
				got += fmt.Sprintf("%s %s %s, ", column.Name, column.Type, values[i])
			}
		}
		if got != c[1] {
			t.Errorf("%s gives %q, want %q", c[0], got, c[1])
		}
	}
}
