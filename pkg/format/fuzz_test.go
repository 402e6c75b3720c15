package format_test

import (
	"testing"

	"pgregory.net/rapid"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// survive reads a record in every way. Each must give a problem or values that can be used.
func survive(t failer, topic format.Topic, registry format.Registry, record []byte) {
	d := format.NewDecoder(topic, registry)
	use := func(columns []row.Column, r row.Row) {
		if len(r) != len(columns) {
			t.Fatalf("%d values for %d columns", len(r), len(columns))
		}
		row.AppendKey(row.AppendJSON(nil, &row.Type{Fields: columns}, row.NewList(row.Object, r...)), r...)
	}
	key, keyErr := d.Key(ctx, nil, record)
	if keyErr == nil {
		use(topic.Schema.Key, key)
	}
	shape, r, valueErr := d.Value(ctx, nil, record)
	if shape != nil {
		use(shape.Columns, r)
	}
	_, _, eventErr := d.Event(ctx, record)
	for _, err := range []error{keyErr, valueErr, eventErr} {
		if err != nil && problem.As(err) == nil {
			t.Fatalf("not a problem: %v", err)
		}
	}
}

func TestDamagedRecordsAreProblems(t *testing.T) {
	for _, encoding := range encodings {
		t.Run(string(encoding), rapid.MakeCheck(func(t *rapid.T) {
			columns, registry := genColumns(t, 1, 0), &formattest.Registry{}
			topic := format.Topic{Name: "t", Schema: row.Schema{Key: columns, Columns: columns}, Key: encoding, Value: encoding, Envelope: rarely(t)}
			record := must(must(format.NewEncoder(ctx, topic, registry))(t).Row(nil, genRow(t, columns, true)))(t)
			topic.Foreign = rapid.Bool().Draw(t, "foreign")
			for range 3 {
				at := len(record) - int(between(t, 1, int64(len(record))))
				survive(t, topic, registry, record[:at])
				record[at] = rapid.Byte().Draw(t, "byte")
				survive(t, topic, registry, record)
			}
		}))
	}
}

func FuzzRecord(f *testing.F) {
	registry := &formattest.Registry{}
	var topics []format.Topic
	add := func(topic format.Topic, records ...[]byte) {
		for _, record := range records {
			f.Add(uint8(len(topics)), record)
		}
		topics = append(topics, topic)
	}
	for _, encoding := range encodings {
		topic := orders(encoding)
		e, event := must(format.NewEncoder(ctx, topic, registry))(f), anOrder(f, "19.99")
		records := [][]byte{must(e.Key(nil, event.After[:1]))(f), must(e.Event(nil, event))(f), must(e.Event(nil, anOrder(f, "NaN")))(f)}
		add(topic, records...)
		topic.Foreign = true
		add(topic, records...)
	}
	add(format.Topic{Value: format.Avro, Foreign: true}, produce(f, registry, "t-value", everything, anEverything))
	f.Fuzz(func(t *testing.T, which uint8, record []byte) {
		survive(t, topics[int(which)%len(topics)], registry, record)
	})
}

func FuzzAvroSchema(f *testing.F) {
	registry := &formattest.Registry{}
	f.Add(everything, produce(f, registry, "t-value", everything, anEverything)[5:])
	record := must(must(format.NewEncoder(ctx, orders(format.Avro), registry))(f).Event(nil, anOrder(f, "NaN")))(f)
	f.Add(must(registry.Schema(ctx, int(record[4])))(f), record[5:])
	f.Fuzz(func(t *testing.T, schema string, data []byte) {
		registry, topic := &formattest.Registry{}, orders(format.Avro)
		record := append(framed(t, registry, "t-value", schema), data...)
		topic.Foreign = true
		survive(t, topic, registry, record)
		topic.Envelope = false
		survive(t, topic, registry, record)
	})
}
