package format_test

import (
	"context"
	"encoding/hex"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/typepb"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/problem"
	"braid/pkg/row"
)

func ksqlTopic(e format.Encoding, columns ...row.Column) format.Topic {
	key := []row.Column{{Name: "K", Type: row.Of(row.Int32)}}
	return format.Topic{Name: "t", Key: e, Value: e, KSQL: true, Foreign: true, Schema: row.Schema{Key: key, Columns: columns}}
}

func readAsDeclared(t format.Topic, r format.Registry, value []byte) (row.Row, error) {
	shape, written, err := format.NewDecoder(t, r).Value(context.Background(), nil, value)
	if err != nil || shape == nil {
		return nil, err
	}
	p, _ := format.Project(shape, t.Schema.Columns)
	return p.Apply(nil, written)
}

var ksqlColumns = []row.Column{{Name: "D", Type: row.Of(row.Float64)}, {Name: "AT", Type: row.Type{Kind: row.Timestamp, Precision: 3}}}

func TestKSQLBytes(t *testing.T) {
	for encoding, want := range map[format.Encoding]string{
		format.JSON:         "37 " + hex.EncodeToString([]byte(`{"D":1.0,"AT":2000}`)),
		format.Delimited:    "37 " + hex.EncodeToString([]byte(`1.0,2000`)),
		format.Avro:         "00000000010e 000000000202000000000000f03f02a01f",
		format.BareProtobuf: "0807 09000000000000f03f12020802",
		format.Protobuf:     "0000000001000807 00000000020009000000000000f03f12020802",
	} {
		e, err := format.NewEncoder(context.Background(), ksqlTopic(encoding, ksqlColumns...), &formattest.Registry{})
		if err != nil {
			t.Fatal(err)
		}
		key, _ := e.Key(nil, row.Row{row.NewInt(row.Int32, 7)})
		value, _ := e.Row(nil, row.Row{row.NewFloat(row.Float64, 1), row.NewInstant(row.Timestamp, 2, 0)})
		if got := hex.EncodeToString(key) + " " + hex.EncodeToString(value); got != want {
			t.Errorf("%s: got %s, want %s", encoding, got, want)
		}
	}
}

// The message is written by Google's library, and is the second in its schema.
func TestKSQLReadsOthersProtobuf(t *testing.T) {
	var message typepb.Field
	if err := protojson.Unmarshal([]byte(`{"kind":"TYPE_BOOL","number":-3,"options":[{"name":"x"},{}],"jsonName":"unknown here"}`), &message); err != nil {
		t.Fatal(err)
	}
	body, _ := proto.Marshal(&message)
	registry := &formattest.Registry{}
	if _, err := registry.Register(context.Background(), "t-value", `syntax = "proto3"; package a.b;
		message Option { string name = 1; Option self = 7; }
		message Field { enum Kind { NONE = 0; BOOL = 8; } Kind kind = 1; int32 number = 3; string name = 4; optional bool packed = 8; repeated b.Option options = 9; }`); err != nil {
		t.Fatal(err)
	}
	text := row.Of(row.Text)
	got, err := readAsDeclared(ksqlTopic(format.Protobuf, row.Column{Name: "KIND", Type: text}, row.Column{Name: "NUMBER", Type: row.Of(row.Int64)},
		row.Column{Name: "NAME", Type: text}, row.Column{Name: "PACKED", Type: row.Of(row.Bool)},
		row.Column{Name: "OPTIONS", Type: row.ArrayOf(row.Type{Kind: row.Object, Fields: []row.Column{{Name: "NAME", Type: text}}})},
	), registry, append([]byte{0, 0, 0, 0, 1, 2, 2}, body...))
	word := func(s string) row.Value { return row.NewString(row.Text, s) }
	want := row.Row{word("BOOL"), row.NewInt(row.Int64, -3), word(""), {}, row.NewList(row.Array, row.NewList(row.Object, word("x")), row.NewList(row.Object, word("")))}
	if err != nil || got.String() != want.String() {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestKSQLReadsDebeziumsTimes(t *testing.T) {
	registry, micros := &formattest.Registry{}, row.Of(row.Timestamp)
	e, err := format.NewEncoder(context.Background(), format.Topic{Name: "t", Value: format.Avro, Schema: row.Schema{
		Columns: []row.Column{{Name: "a", Type: micros}, {Name: "b", Type: micros}, {Name: "c", Type: row.Of(row.Date)}},
	}}, registry)
	if err != nil {
		t.Fatal(err)
	}
	at := row.NewInstant(row.Timestamp, 1, 2_003_000)
	value, _ := e.Row(nil, row.Row{at, at, row.NewInt(row.Date, 5)})
	got, err := readAsDeclared(ksqlTopic(format.Avro, row.Column{Name: "A", Type: row.Of(row.Int64)},
		row.Column{Name: "B", Type: ksqlColumns[1].Type}, row.Column{Name: "C", Type: row.Of(row.Int32)}), registry, value)
	if want := `(1002003,"1970-01-01 00:00:01.002",5)`; err != nil || got.String() != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

// FuzzKSQL checks that any record and any Protobuf schema give a row or a problem.
func FuzzKSQL(f *testing.F) {
	f.Add([]byte("1.5,\"2\""), "")
	f.Add([]byte("\x00\x00\x00\x00\x01\x00\x12\x02\x08\x02"), "message M { float d = 1; google.protobuf.Timestamp at = 2; }")
	f.Fuzz(func(t *testing.T, value []byte, schema string) {
		registry := &formattest.Registry{}
		if _, err := registry.Register(context.Background(), "t-value", schema); err != nil {
			t.Fatal(err)
		}
		for _, e := range []format.Encoding{format.JSON, format.Delimited, format.Protobuf, format.BareProtobuf} {
			if _, err := readAsDeclared(ksqlTopic(e, ksqlColumns...), registry, value); err != nil && problem.As(err) == nil {
				t.Fatalf("%s: %v", e, err)
			}
		}
	})
}
