package format_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/avro"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/problem"
	"braid/pkg/row"
)

var processingTime = regexp.MustCompile(`("op":".",)"ts_ms":\d+,"ts_us":\d+,"ts_ns":\d+`)

// The key schemas in this file must never change: their text decides the bytes of keys.
func TestWireForms(t *testing.T) {
	datadriven.RunTest(t, "testdata/wire", func(t *testing.T, d *datadriven.TestData) string {
		registry := &formattest.Registry{}
		topic, event := orders(format.Encoding(d.CmdArgs[0].Key)), anOrder(t, "19.99")
		if topic.Key == format.Plain {
			topic.Value = format.JSON
		}
		if d.HasArg("sqlserver") {
			topic.Origin.Connector = "sqlserver"
			event.Source = format.Source{Nanos: 1e18, Change: [10]byte{3: 0x27, 6: 7, 0x58, 9: 2}, Commit: [10]byte{3: 0x27, 6: 7, 0x58, 9: 5}, Serial: 1}
		}
		if d.HasArg("delete") {
			event.Op, event.Before, event.After = format.Delete, row.Row{event.After[0], {}, {}, {}, {}}, nil
		}
		if d.Input != "" { // lines of "type|value" make a key
			topic.Schema.Key, event.After = nil, nil
			for i, line := range strings.Split(d.Input, "\n") {
				kind, text, _ := strings.Cut(line, "|")
				var k row.Kind
				must(k, k.UnmarshalText([]byte(kind)))(t)
				topic.Schema.Key = append(topic.Schema.Key, column(string(rune('a'+i)), k))
				event.After = append(event.After, parse(t, row.Of(k), text))
			}
		}
		e := must(format.NewEncoder(ctx, topic, registry))(t)
		switch d.Cmd {
		case "key":
			return fmt.Sprintf("%#q", must(e.Key(nil, event.After[:len(topic.Schema.Key)]))(t))
		case "event":
			return processingTime.ReplaceAllString(string(must(e.Event(nil, event))(t)), "$1...")
		}
		schema := must(registry.Schema(ctx, must(registry.Latest(ctx, topic.Name+"-"+d.CmdArgs[1].Key))(t)))(t)
		return strings.ReplaceAll(schema, `{"name":`, "\n"+`{"name":`)
	})
}

func TestZonedTimestampsArePaddedButInKeys(t *testing.T) {
	for _, c := range []struct {
		digits           int
		text, key, value string
	}{
		{6, "12:00:00.5+00", "12:00:00.5Z", "12:00:00.500000Z"},
		{3, "12:00:00+00", "12:00:00Z", "12:00:00.000Z"},
		{0, "12:00:00+00", "12:00:00Z", "12:00:00Z"},
	} {
		topic := orders(format.JSON)
		columns := []row.Column{{Name: "at", Type: row.Type{Kind: row.TimestampTZ, Precision: c.digits}}}
		topic.Schema, topic.Envelope = row.Schema{Key: columns, Columns: columns}, false
		e, r := must(format.NewEncoder(ctx, topic, nil))(t).Fork(), rowOf(t, columns, "2024-02-29 "+c.text)
		got := string(must(e.Key(nil, r))(t)) + string(must(e.Row(nil, r))(t))
		if got != `{"at":"2024-02-29T`+c.key+`"}{"at":"2024-02-29T`+c.value+`"}` {
			t.Errorf("%s with %d digits gave %s", c.text, c.digits, got)
		}
	}
}

func TestOnlyRareRecordsUseTheWideSchema(t *testing.T) {
	registry := &formattest.Registry{}
	topic := orders(format.Avro)
	e := must(format.NewEncoder(ctx, topic, registry))(t)
	latest := func() *avro.Schema {
		return avro.MustParse(must(registry.Schema(ctx, must(registry.Latest(ctx, topic.Name+"-value"))(t)))(t))
	}
	narrow := latest()
	var ids []byte
	for _, price := range []string{"1.00", "NaN", "2.00", "-Infinity"} {
		ids = append(ids, must(e.Event(nil, anOrder(t, price)))(t)[4])
	}
	if !bytes.Equal(ids, []byte{2, 3, 2, 3}) {
		t.Fatalf("the records have the schema ids %v", ids)
	}
	if err := avro.CheckCompatibility(narrow, latest()); err != nil {
		t.Fatalf("the latest schema cannot read ordinary records: %v", err)
	}
}

func TestOlderRecordsKeepTheirShape(t *testing.T) {
	for _, encoding := range []format.Encoding{format.Avro, format.JSON, format.JSONSchema} {
		registry := &formattest.Registry{}
		topic, event := orders(encoding), anOrder(t, "19.99")
		e := must(format.NewEncoder(ctx, topic, registry))(t)
		old := must(e.Event(nil, event))(t)
		deleted := must(e.Event(nil, &format.Event{Op: format.Delete, Before: event.After}))(t)

		topic.Schema.Columns = append([]row.Column{column("added", row.Text)}, topic.Schema.Columns...)
		d := format.NewDecoder(topic, registry)
		shape, got, err := d.Value(ctx, nil, old)
		sameRow(t, must(got, err)(t), event.After)
		p, err := format.Project(shape, topic.Schema.Columns)
		if missing, ok := errors.AsType[*format.MissingColumnError](err); !ok || fmt.Sprint(missing.Columns) != "[added]" {
			t.Fatalf("%s: got %v", encoding, err)
		}
		wantProblem(t, err, "format.missing_column", `"added"`)
		sameRow(t, must(p.Apply(nil, got))(t), append(row.Row{{}}, event.After...))

		for _, record := range [][]byte{deleted, nil} {
			if shape, _, err := d.Value(ctx, nil, record); shape != nil || err != nil {
				t.Fatalf("%s: a delete gave %v, %v", encoding, shape, err)
			}
		}
	}
}

func TestValuesThatFitNoFormAreProblems(t *testing.T) {
	for _, encoding := range encodings {
		registry := &formattest.Registry{}
		e := must(format.NewEncoder(ctx, orders(encoding), registry))(t)
		for at, v := range map[int]row.Value{2: row.NewString(row.Text, "\xff"), 3: row.NewString(row.Text, "1")} {
			event := anOrder(t, "1.00")
			event.After[at] = v
			_, err := e.Event(nil, event)
			wantProblem(t, err, "format.unencodable", orders(encoding).Schema.Columns[at].Name)
		}
		_, err := e.Row(nil, row.Row{{}})
		wantProblem(t, err, "format.unencodable", "one value for each column")
	}
	topic := orders(format.Plain)
	_, err := format.NewEncoder(ctx, topic, nil)
	wantProblem(t, err, "format.unsupported", `values cannot have the format "plain"`)
	_, err = must(format.NewKeyEncoder(ctx, topic, nil))(t).Key(nil, row.Row{{}})
	wantProblem(t, err, "format.unencodable", `"id"`)
}

type flaky struct {
	formattest.Registry
	down bool
}

var errDown = errors.New("connection refused")

func (f *flaky) Register(ctx context.Context, subject, schema string) (int, error) {
	if f.down {
		return 0, errDown
	}
	return f.Registry.Register(ctx, subject, schema)
}

func (f *flaky) Schema(ctx context.Context, id int) (string, error) {
	if f.down {
		return "", errDown
	}
	return f.Registry.Schema(ctx, id)
}

func TestAnUnreachableRegistryIsNoProblem(t *testing.T) {
	registry := &flaky{}
	e, d := must(format.NewEncoder(ctx, orders(format.Avro), registry))(t), format.NewDecoder(orders(format.Avro), registry)
	var record []byte
	for _, step := range []func() error{
		func() (err error) { record, err = e.Event(nil, anOrder(t, "NaN")); return err },
		func() error { _, _, err := d.Value(ctx, nil, record); return err },
	} {
		registry.down = true
		if err := step(); !errors.Is(err, errDown) || problem.As(err) != nil {
			t.Fatalf("got %v", err)
		}
		registry.down = false
		must(0, step())(t)
	}
}

func TestSourceRoundTrips(t *testing.T) {
	for _, encoding := range encodings {
		registry := &formattest.Registry{}
		for connector, source := range map[string]format.Source{
			"postgresql": anOrder(t, "1.00").Source,
			"sqlserver":  {Nanos: 5, Change: [10]byte{9: 1}, Commit: [10]byte{0xab, 9: 2}, Serial: 2},
		} {
			topic, event := orders(encoding), anOrder(t, "1.00")
			topic.Origin.Connector, event.Source = connector, source
			record := must(must(format.NewEncoder(ctx, topic, registry))(t).Event(nil, event))(t)
			_, got, err := format.NewDecoder(topic, registry).Event(ctx, record)
			if must(got, err)(t).Source != source {
				t.Fatalf("%s: got %s", encoding, must(json.Marshal(got.Source))(t))
			}
		}
	}
}
