package format_test

import (
	"testing"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/row"
)

func TestDocumentsAreStrings(t *testing.T) {
	const key, document = `{"_id":7}`, `{"_id":7,"a":"é"}`
	const quoted, head = `"{\"_id\":7,\"a\":\"é\"}"`, `","ns":{"db":"shop","coll":"a\"b"},"documentKey":` + key
	columns := []row.Column{column("_id", row.Text), column("document", row.JSON)}
	r := rowOf(t, columns, key, document)
	for _, c := range []struct {
		encoding    format.Encoding
		events      bool
		op          format.Op
		bytes, text string
	}{
		{format.Text, false, format.Create, document, document},
		{format.JSON, false, format.Update, quoted, document},
		{format.JSONSchema, false, format.Read, `{"schema":{"type":"string","optional":false},"payload":` + quoted + "}", document},
		{format.Avro, false, format.Create, "\x00\x00\x00\x00\x01\x24" + document, document},
		{format.Avro, false, format.Delete, "", ""},
		{format.JSON, true, format.Read, "", `{"operationType":"insert` + head + `,"fullDocument":` + document + "}"},
		{format.Avro, true, format.Update, "", `{"operationType":"replace` + head + `,"fullDocument":` + document + "}"},
		{format.Text, true, format.Delete, "", `{"operationType":"delete` + head + "}"},
	} {
		registry, topic := &formattest.Registry{}, format.Topic{
			Name: "shop.a", Key: format.Text, Value: c.encoding, Schema: row.Schema{Key: columns[:1], Columns: columns},
			Origin: format.Origin{Schema: "shop", Table: `a"b`}, Document: format.Document{Style: format.LegacyJSON, Events: c.events},
		}
		event := &format.Event{Op: c.op, After: r}
		if c.op == format.Delete {
			event.Before, event.After = row.Row{r[0], {}}, nil
		}
		value := must(must(format.NewEncoder(ctx, topic, registry))(t).Fork().Event(nil, event))(t)
		if c.bytes != "" && string(value) != c.bytes || (c.text == "") != (value == nil) {
			t.Errorf("%+v: wrote %q", c, value)
		}
		shape, got, err := format.NewDecoder(topic, registry).Value(ctx, nil, value)
		if err != nil || value != nil && (len(shape.Columns) != 1 || got[0].Str() != c.text) {
			t.Errorf("%+v: read %v, %v", c, got, err)
		}
	}
}
