package format_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/avro"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/row"
)

func TestForeignJSONConvertsExactlyOrFails(t *testing.T) {
	const fails = "fails"
	of := row.Of
	for _, c := range []struct {
		typ          row.Type
		record, want string
	}{
		{of(row.Int64), `{"v": 9007199254740993}`, "9007199254740993"},
		{of(row.Int64), ` {"other": {"v": [1]}, "v": "12"} `, "12"},
		{of(row.Int64), `{"V": 1}`, "1"},
		{of(row.Int64), `{"V": 1, "v": 2}`, "2"},
		{of(row.Int64), `{"v": 2, "V": "x"}`, "2"},
		{of(row.Int64), `{"\u0076": 1.0e3}`, "1000"},
		{of(row.Int64), `{}`, "NULL"},
		{of(row.Int64), `{"v": 1.5}`, fails},
		{of(row.Int64), `{"v": true}`, fails},
		{of(row.Int64), `{"v": 1e100000}`, fails},
		{of(row.Int16), `{"v": 32768}`, fails},
		{of(row.Int64), `{"v": 1} x`, fails},
		{of(row.Int64), `{"v": 1} "x`, fails},
		{of(row.Int64), `{"v": 1`, fails},
		{of(row.Int64), `[1]`, fails},
		{of(row.Int64), ``, fails},
		{of(row.Float64), `{"v": 0.10000000000000001}`, "0.1"},
		{of(row.Float64), `{"v": 9007199254740993}`, fails},
		{of(row.Float32), `{"v": 1e40}`, fails},
		{money, `{"v": 1.5}`, "1.50"},
		{money, `{"v": "-1.500"}`, "-1.50"},
		{money, `{"v": {"scale": 1, "value": "Dw=="}}`, "1.50"},
		{money, `{"v": 1.505}`, fails},
		{money, `{"v": 123456789}`, fails},
		{money, `{"v": "B88="}`, fails},
		{of(row.Decimal), `{"v": 0.1234567890123456789012345}`, "0.1234567890123456789012345"},
		{of(row.Text), `{"v": 1.50}`, "1.50"},
		{of(row.Text), `{"v": {"a": 1}}`, `{"a": 1}`},
		{of(row.Text), `{"v": "\ud83d\ude00\n"}`, "😀\n"},
		{of(row.Text), "{\"v\": \"\xff\"}", fails},
		{of(row.JSON), `{"v": {"a": [1.50]}}`, `{"a": [1.50]}`},
		{of(row.JSON), `{"v": "a"}`, `"a"`},
		{of(row.Date), `{"v": 19782}`, "2024-02-29"},
		{of(row.Date), `{"v": "2024-02-29"}`, "2024-02-29"},
		{of(row.Date), `{"v": "2024-02-29T10:00:00"}`, fails},
		{of(row.Timestamp), `{"v": "2024-02-29T10:00:00Z"}`, "2024-02-29 10:00:00"},
		{of(row.Timestamp), `{"v": "2024-02-29T10:00:00+01:00"}`, fails},
		{of(row.Timestamp), `{"v": 9223372036825200000}`, "infinity"},
		{row.Type{Kind: row.TimestampTZ, Precision: 3}, `{"v": 1709208000123}`, "2024-02-29 12:00:00.123+00"},
		{of(row.Interval), `{"v": 1500000}`, "00:00:01.5"},
		{of(row.Bytes), `{"v": "AP8="}`, `\x00ff`},
		{row.ArrayOf(of(row.Int32)), `{"v": [1, null, "3"]}`, "{1,NULL,3}"},
		{row.ArrayOf(of(row.Int32)), `{"v": [1, "x"]}`, fails},
		{of(row.JSON), `{"v": ` + strings.Repeat("[", 1e6), fails},
	} {
		topic := format.Topic{Name: "t", Value: format.JSON, Foreign: true, Schema: row.Schema{Columns: []row.Column{{Name: "v", Type: c.typ}}}}
		_, got, err := format.NewDecoder(topic, nil).Value(ctx, nil, append([]byte{}, c.record...))
		if err != nil && c.want == fails {
			wantProblem(t, err, "format.undecodable", "topic t")
		} else if err != nil || got[0].String() != c.want {
			t.Errorf("%.60s as %s: got %v, %v; want %s", c.record, c.typ, got, err, c.want)
		}
	}
}

func TestForeignJSONKeys(t *testing.T) {
	topic := format.Topic{Name: "t", Foreign: true, Schema: row.Schema{Key: []row.Column{column("id", row.Int64)}}}
	for key, encoding := range map[string]format.Encoding{
		`{"ID": 7}`: format.JSON, `7`: format.JSON, `"7"`: format.JSON, "\x00\x00\x00\x00\x00\x00\x00\x07": format.Plain,
		`{"payload": 7, "schema": {"type": "int32"}}`: format.JSONSchema, `{"schema": null, "payload": {"id": 7}}`: format.JSONSchema,
	} {
		topic.Key = encoding
		sameRow(t, must(format.NewDecoder(topic, nil).Key(ctx, nil, []byte(key)))(t), row.Row{row.NewInt(row.Int64, 7)})
	}
	topic.Key = format.JSON
	for mention, key := range map[string][]byte{`no member "id"`: []byte(`{"code": 7}`), "no key": nil} {
		_, err := format.NewDecoder(topic, nil).Key(ctx, nil, key)
		wantProblem(t, err, "format.undecodable", mention)
	}
}

func TestDebeziumJSON(t *testing.T) {
	const schema = `{"type":"struct","fields":[{"type":"struct","optional":true,"field":"after","fields":[
		{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"price"},
		{"type":"string","name":"io.debezium.data.Json","field":"doc"}]},{"type":"string","field":"op"}]}`
	topic := format.Topic{Name: "t", Value: format.JSONSchema, Foreign: true, Envelope: true}
	d := format.NewDecoder(topic, nil)
	read := func(payload string) (*format.Shape, row.Row, error) {
		return d.Value(ctx, nil, []byte(`{"schema":`+schema+`,"payload":`+payload+`}`))
	}
	for range 2 {
		_, got, err := read(`{"before":null,"after":{"price":"B88=","doc":"{\"a\": 1}"},"source":{"db":"x"},"op":"u"}`)
		sameRow(t, must(got, err)(t), row.Row{row.NewDecimal(1999, 2), row.NewString(row.JSON, `{"a": 1}`)})
	}
	if shape, _, err := read(`{"after":null,"op":"d"}`); shape != nil || err != nil {
		t.Fatalf("a delete gave %v, %v", shape, err)
	}
	for payload, mention := range map[string]string{`{"op":"t"}`: "truncate", `{"op":"c"}`: "has no row", `{"id":1}`: "not a change event"} {
		_, _, err := read(payload)
		wantProblem(t, err, "format.undecodable", mention)
	}
	topic.Value, topic.Schema.Columns = format.JSON, []row.Column{column("body", row.Text)}
	_, _, err := format.NewDecoder(topic, nil).Value(ctx, nil, []byte(`{"after":{"body":"__debezium_unavailable_value"},"op":"u"}`))
	wantProblem(t, err, "format.unavailable_value", `"body"`)
}

func TestDebeziumsStandIns(t *testing.T) {
	read := func(typ row.Type, value string) (row.Row, error) {
		topic := format.Topic{Name: "t", Value: format.JSON, Foreign: true, Envelope: true}
		topic.Schema.Columns = []row.Column{{Name: "c", Type: typ}}
		_, r, err := format.NewDecoder(topic, nil).Value(ctx, nil, []byte(`{"after":{"c":`+value+`},"op":"u"}`))
		return r, err
	}
	const text = "__debezium_unavailable_value"
	numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(text)), " ", ",")
	for kind, value := range map[row.Kind]string{
		row.Text: `["` + text + `"]`, row.UUID: `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		row.Int16: numbers, row.Int64: numbers, row.Float64: numbers, row.Decimal: numbers, row.Date: numbers, row.Time: numbers, row.Timestamp: numbers,
	} {
		_, err := read(row.ArrayOf(row.Of(kind)), value)
		wantProblem(t, err, "format.unavailable_value", `"c"`)
		must(read(row.ArrayOf(row.Of(kind)), "[null]"))(t)
	}
	_, err := read(row.Of(row.JSON), `"`+text+`"`)
	wantProblem(t, err, "format.unavailable_value", `"c"`)
	must(read(row.ArrayOf(row.Of(row.Int32)), strings.Replace(numbers, "101]", "102]", 1)))(t)
	for _, c := range []struct {
		kind        row.Kind
		value, want string
	}{
		{row.Timestamp, "9223372036854775807", "infinity"},
		{row.Timestamp, "-9223372036854775808", "-infinity"},
		{row.Timestamp, "9223372036825200000", "infinity"},
		{row.Date, "2146033979", "infinity"},
		{row.Date, "-2147472691", "-infinity"},
	} {
		sameRow(t, must(read(row.Of(c.kind), c.value))(t), row.Row{parse(t, row.Of(c.kind), c.want)})
	}
}

// produce writes a record as another program would.
func produce(t failer, r format.Registry, subject, schema, datum string) []byte {
	t.Helper()
	var v any
	s := must(avro.Parse(schema))(t)
	must(0, s.DecodeJSON([]byte(datum), &v, avro.TaggedUnions()))(t)
	return must(s.AppendEncode(framed(t, r, subject, schema), v))(t)
}

func framed(t failer, r format.Registry, subject, schema string) []byte {
	return binary.BigEndian.AppendUint32([]byte{0}, uint32(must(r.Register(ctx, subject, schema))(t)))
}

const everything = `{"type":"record","name":"All","namespace":"com.example","fields":[
	{"name":"count","type":["long","null"],"default":0},
	{"name":"suit","type":{"type":"enum","name":"Suit","symbols":["HEART","SPADE"]}},
	{"name":"again","type":"Suit"},
	{"name":"price","type":{"type":"fixed","name":"P","size":3,"logicalType":"decimal","precision":5,"scale":2}},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
	{"name":"tags","type":{"type":"map","values":["null","int"]}},
	{"name":"either","type":["null","int","string"]},
	{"name":"points","type":{"type":"array","items":{"type":"record","name":"Point","fields":[{"name":"x","type":"float"}]}}},
	{"name":"list","type":{"type":"record","name":"Link","fields":[{"name":"n","type":"int"},{"name":"next","type":["null","Link"]}]}}]}`

const anEverything = `{"count":{"long":5},"suit":"SPADE","again":"HEART","price":"\u00ff\u00ff\u0085","at":1709208000123,"tags":{"a":{"int":1}},
	"either":{"string":"x"},"points":[{"x":1.5}],"list":{"n":1,"next":{"com.example.Link":{"n":2,"next":null}}}}`

func TestForeignAvro(t *testing.T) {
	registry := &formattest.Registry{}
	_, err := format.Infer(ctx, format.Topic{Name: "t"}, registry)
	wantProblem(t, err, "format.no_subject", "t-value")

	key, value := produce(t, registry, "t-key", `"int"`, `7`), produce(t, registry, "t-value", everything, anEverything)
	topic := must(format.Infer(ctx, format.Topic{Name: "t"}, registry))(t)
	const types = "object(count bigint, suit enum, again enum, price numeric(5,2), at timestamptz(3), tags json, either json, " +
		"points object(x real)[], list object(n integer, next json))"
	all := row.Type{Kind: row.Object, Fields: topic.Schema.Columns}
	if all.String() != types || topic.Envelope || !topic.Foreign || topic.Schema.Key[0].Name != "key" {
		t.Fatalf("inferred %s in %+v", all, topic)
	}
	topic.Schema.Key = []row.Column{column("id", row.Int64)}
	d := format.NewDecoder(topic, registry)
	shape, got, err := d.Value(ctx, nil, value)
	const want = `{"count":5,"suit":"SPADE","again":"HEART","price":-1.23,"at":"2024-02-29T12:00:00.123+00:00","tags":{"a":1},` +
		`"either":"x","points":[{"x":1.5}],"list":{"n":1,"next":{"n":2,"next":null}}}`
	if text := row.AppendJSON(nil, &all, row.NewList(row.Object, must(got, err)(t)...)); string(text) != want {
		t.Fatalf("got %s", text)
	}
	p := must(format.Project(shape, []row.Column{column("COUNT", row.Int32)}))(t)
	sameRow(t, must(p.Apply(nil, got))(t), row.Row{row.NewInt(row.Int32, 5)})

	seven := row.Row{row.NewInt(row.Int64, 7)}
	sameRow(t, must(d.Key(ctx, nil, key))(t), seven)
	if same := must(must(format.NewKeyEncoder(ctx, topic, registry))(t).Key(nil, seven))(t); !bytes.Equal(same, key) {
		t.Fatalf("the producer's key is %q, not %q", key, same)
	}
}

func TestInferFindsTheEnvelope(t *testing.T) {
	registry, written := &formattest.Registry{}, orders(format.Avro)
	record := must(must(format.NewEncoder(ctx, written, registry))(t).Event(nil, anOrder(t, "1.00")))(t)
	topic := must(format.Infer(ctx, format.Topic{Name: written.Name}, registry))(t)
	if !topic.Envelope || !topic.Schema.Equal(written.Schema) {
		t.Fatalf("inferred %+v", topic)
	}
	_, got, err := format.NewDecoder(topic, registry).Value(ctx, nil, record)
	sameRow(t, must(got, err)(t), anOrder(t, "1.00").After)
}

func TestAvroPastTheLimitsIsRefused(t *testing.T) {
	doubling := `{"type":"record","name":"R0","fields":[]}`
	for i := 1; i < 40; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, i, doubling, i-1)
	}
	huge := string(binary.AppendVarint(nil, 1<<40))
	for mention, c := range map[string][2]string{
		"more than 200000 parts": {doubling, ""},
		"more values than":       {`{"type":"array","items":"null"}`, huge},
		"ends too soon":          {`"string"`, huge},
		"levels deep":            {`{"type":"record","name":"L","fields":[{"name":"l","type":["null","L"]}]}`, strings.Repeat("\x02", 1e5)},
		"after its end":          {`"int"`, "\x02\x02"},
		"union branch":           {`["null","int"]`, "\x04"},
		"not exactly a numeric": {`{"type":"record","name":"io.debezium.data.VariableScaleDecimal","fields":[
			{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`, "\xff\xff\xff\xff\x0f\x02\x01"},
	} {
		registry := &formattest.Registry{}
		record := append(framed(t, registry, "t-value", c[0]), c[1]...)
		_, _, err := format.NewDecoder(format.Topic{Name: "t", Value: format.Avro, Foreign: true}, registry).Value(ctx, nil, record)
		wantProblem(t, err, "format.undecodable", mention)
	}
}
