package formats

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"braid/pkg/format"
	"braid/pkg/row"
	"braid/test/harness"
)

func python(t *testing.T, input string, args ...string) []string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), harness.Tool(t, "python"), append([]string{"-X", "utf8", "testdata/confluent.py"}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestPythonReadsBraid(t *testing.T) {
	t.Parallel()
	of := row.Of
	cases := []struct {
		name       string
		typ        row.Type
		text, want string
	}{
		{"price", row.Type{Kind: row.Decimal, Precision: 30, Scale: 2}, "-1234567890123456789012.30", `"-1234567890123456789012.30"`},
		{"day", of(row.Date), "2024-02-29", "19782"},
		{"grid", row.ArrayOf(of(row.Int32)), "{1,NULL}", "[1, null]"},
		{"flag", of(row.Bool), "t", "true"},
		{"small", of(row.Int16), "-2", "-2"},
		{"big", of(row.Int64), "9223372036854775807", "9223372036854775807"},
		{"ratio", of(row.Float32), "1.5", "1.5"},
		{"free", of(row.Decimal), "1.28", `{"scale": 2, "value": "0080"}`},
		{"frees", row.ArrayOf(of(row.Decimal)), "{-1}", `[{"scale": 0, "value": "ff"}]`},
		{"note", of(row.Text), "größe", `"größe"`},
		{"blob", of(row.Bytes), `\x00ff`, `"00ff"`},
		{"ref", of(row.UUID), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`},
		{"doc", row.Type{Kind: row.JSON, Flavor: row.JSONB}, `[1]`, `"[1]"`},
		{"clock", of(row.Time), "00:00:01.5", "1500000"},
		{"at", row.Type{Kind: row.Timestamp, Precision: 7}, "1970-01-01 00:00:01.0000001", "1000000100"},
		{"zoned", of(row.TimestampTZ), "2024-02-29 12:00:00+02", `"2024-02-29T12:00:00.000000+02:00"`},
		{"the span", of(row.Interval), "1 mon 1.5 sec", `"P0Y1M0DT0H0M1.5S"`},
	}
	topic := format.Topic{Name: "shop.public.all", Value: format.Avro, Envelope: true, Origin: format.Origin{Connector: "postgresql", Table: "all"}}
	for _, c := range cases {
		topic.Schema.Columns = append(topic.Schema.Columns, row.Column{Name: c.name, Type: c.typ})
	}
	store := newRegistry(t)()
	e := must(format.NewEncoder(t.Context(), topic, store))(t)
	var input string
	var want []string
	for _, rare := range [][]string{nil, {"NaN", "infinity", "{{1},{2}}"}} {
		var r row.Row
		var members []string
		for i, c := range cases {
			if i < len(rare) {
				c.text, c.want = rare[i], `"`+rare[i]+`"`
			}
			r = append(r, must(row.Parse(&c.typ, c.text))(t))
			members = append(members, fmt.Sprintf("%q: %s", strings.ReplaceAll(c.name, " ", "_"), c.want))
		}
		input += fmt.Sprintf("%x\n", must(e.Row(nil, r))(t))
		want = append(want, `["c", "all", {`+strings.Join(members, ", ")+"}]")
	}
	url := serve(t, store)
	for _, reader := range []string{"own", "latest"} {
		if got := python(t, input, "read", url, topic.Name, reader); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("with the %s schema Python read\n%s\nwant\n%s", reader, got, want)
		}
	}
}

func TestBraidReadsPython(t *testing.T) {
	t.Parallel()
	open, ctx := newRegistry(t), t.Context()
	store := open()
	lines := python(t, "", "write", serve(t, open()), "quotes")
	topic := must(format.Infer(ctx, format.Topic{Name: "quotes"}, store))(t)
	d := format.NewDecoder(topic, store)
	key := must(d.Key(ctx, nil, must(hex.DecodeString(lines[0]))(t)))(t)
	shape, r, err := d.Value(ctx, nil, must(hex.DecodeString(lines[1]))(t))
	got := row.AppendJSON(nil, &row.Type{Fields: must(shape, err)(t).Columns}, row.NewList(row.Object, r...))
	const want = `{"id":9223372036854775807,"price":-1234567890123456789012.30,"at":"2024-02-29T12:00:00.000001+00:00",` +
		`"day":"1969-12-31","ref":"00000000-0000-0000-0000-000000000001","tags":{"a":1},"note":null}`
	if key.String() != "k1" || string(got) != want {
		t.Fatalf("got %s: %s", key, got)
	}
	if same := must(must(format.NewKeyEncoder(ctx, topic, store))(t).Key(nil, key))(t); hex.EncodeToString(same) != lines[0] {
		t.Fatalf("Python's key is %s, not %x", lines[0], same)
	}
}
