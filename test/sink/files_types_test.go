package sink

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"braid/pkg/bus"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/test/harness"
)

// duckDB returns, for each query, its rows with the values as Python prints them, joined by "|".
func duckDB(t testing.TB, queries ...string) (results [][]string) {
	t.Helper()
	const script = `json.dump([["|".join(map(str, r)) for r in db.execute(q).fetchall()] for q in sys.argv[1:]], sys.stdout)`
	must(t, json.Unmarshal(harness.DuckDB(t.Context(), t, script, queries...), &results))
	return results
}

func TestDuckDBReadsEveryType(t *testing.T) {
	numeric := func(precision, scale int) row.Type {
		return row.Type{Kind: row.Decimal, Precision: precision, Scale: scale}
	}
	integers, fine := row.ArrayOf(row.Of(row.Int32)), row.Type{Kind: row.Timestamp, Precision: 7}
	item := row.NewList(row.Object, parse(t, money, "1.50"), parse(t, stamp, "2024-02-29 12:00:00"))
	objects := map[string]row.Value{
		"one":  item,
		"many": row.NewList(row.Array, item, row.Value{}, row.NewList(row.Object, row.Value{}, row.Value{})),
	}
	const orderType = `STRUCT(price DECIMAL(8,2), "at" TIMESTAMP)`
	cases := []struct {
		typ  row.Type
		text string
		// duck is DuckDB's type, and want a literal of it, if the text is not one.
		duck, want string
		// exact says that Parquet needs _braid_exact, and line is JSON for what DuckDB cannot read from it as duck.
		exact bool
		line  string
	}{
		{typ: row.Of(row.Bool), text: "t", duck: "BOOLEAN"},
		{typ: row.Of(row.Int16), text: "-32768", duck: "SMALLINT"},
		{typ: row.Of(row.Int32), text: "2147483647", duck: "INTEGER"},
		{typ: row.Of(row.Int64), text: "-9223372036854775808", duck: "BIGINT"},
		{typ: row.Of(row.Float32), text: "0.1", duck: "FLOAT"},
		{typ: row.Of(row.Float64), text: "1.7976931348623157e308", duck: "DOUBLE"},
		{typ: row.Of(row.Float64), text: "-Infinity", duck: "DOUBLE"},
		{typ: money, text: "-123456.70", duck: "DECIMAL(8,2)"},
		{typ: numeric(18, 4), text: "-1234567890.1234", duck: "DECIMAL(18,4)"},
		{typ: numeric(38, 2), text: "-0.01", duck: "DECIMAL(38,2)"},
		{typ: numeric(38, 2), text: "-999999999999999999999999999999999999.99", duck: "DECIMAL(38,2)", line: "-999999999999999999999999999999999999.99"},
		{typ: money, text: "NaN", duck: "DECIMAL(8,2)", want: "NULL", exact: true, line: `"NaN"`},
		{typ: money, text: "1.505", duck: "DECIMAL(8,2)", want: "NULL", exact: true, line: "1.505"},
		{typ: row.Of(row.Decimal), text: "1.50", duck: "VARCHAR", line: "1.50"},
		{typ: row.Of(row.Text), text: "é\n\"😀\\", duck: "VARCHAR"},
		{typ: row.Of(row.Text), text: "", duck: "VARCHAR"},
		{typ: row.Of(row.Bytes), text: `\x00ff`, duck: "BLOB", want: `'\x00\xff'`, line: `"AP8="`},
		{typ: row.Of(row.UUID), text: "80112233-4455-6677-8899-aabbccddeeff", duck: "UUID"},
		{typ: jsonType, text: `{"a":[1,null]}`, duck: "JSON"},
		{typ: jsonType, text: "[1,\r\n2]", duck: "JSON", line: "[1,  2]"},
		{typ: row.Of(row.Date), text: "1969-12-31", duck: "DATE"},
		{typ: row.Of(row.Date), text: "-infinity", duck: "DATE"},
		{typ: row.Of(row.Time), text: "23:59:59.999999", duck: "TIME"},
		{typ: row.Of(row.Time), text: "24:00:00", duck: "TIME", want: "NULL", exact: true, line: `"24:00:00"`},
		{typ: row.Of(row.TimeTZ), text: "01:02:03.000004+05:30", duck: "VARCHAR"},
		{typ: stamp, text: "1969-12-31 23:59:59.999999", duck: "TIMESTAMP"},
		{typ: stamp, text: "infinity", duck: "TIMESTAMP"},
		{typ: fine, text: "2024-02-29 12:00:00.1234567", duck: "TIMESTAMP_NS"},
		{typ: fine, text: "9999-12-31 23:59:59.9999999", duck: "TIMESTAMP_NS", want: "NULL", exact: true, line: `"9999-12-31T23:59:59.9999999"`},
		{typ: row.Of(row.TimestampTZ), text: "2024-02-29 12:00:00.5+00", duck: "TIMESTAMP WITH TIME ZONE"},
		{typ: row.Of(row.TimestampTZ), text: "2024-02-29 12:00:00-02:30", duck: "TIMESTAMP WITH TIME ZONE", exact: true},
		{typ: row.Of(row.Interval), text: "1 year 2 mons 04:05:06.7", duck: "VARCHAR"},
		{typ: integers, text: "{1,NULL,3}", duck: "INTEGER[]", want: "[1, NULL, 3]"},
		{typ: integers, text: "{}", duck: "INTEGER[]", want: "[]"},
		{typ: integers, text: "{{1},{2}}", duck: "INTEGER[]", want: "NULL", exact: true, line: "[[1],[2]]"},
		{typ: integers, text: "[0:1]={1,2}", duck: "INTEGER[]", want: "[1, 2]", exact: true, line: `"[0:1]={1,2}"`},
		{typ: row.ArrayOf(row.Of(row.Bytes)), text: `{"\\x00"}`, duck: "BLOB[]", want: `['\x00']`, line: `["AA=="]`},
		{typ: order, text: "one", duck: orderType, want: `{price: 1.5, "at": '2024-02-29 12:00:00'}`},
		{typ: row.ArrayOf(order), text: "many", duck: orderType + "[]", want: `[{price: 1.5, "at": '2024-02-29 12:00:00'}, NULL, {price: NULL, "at": NULL}]`},
	}
	schema, values := row.Schema{Columns: []row.Column{column("a \"имя\", too", row.Bool)}}, row.Row{row.NewBool(true)}
	for i, c := range cases {
		schema.Columns = append(schema.Columns, row.Column{Name: fmt.Sprint("c", i), Type: c.typ})
		if v, isObject := objects[c.text]; isObject {
			values = append(values, v)
		} else {
			values = append(values, parse(t, c.typ, c.text))
		}
	}
	literal := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

	eachFileFormat(t, func(t *testing.T, format string) {
		s := newFileStore(t, format)
		c := newTrial(t, s, schema)
		c.topic.Stream, c.topic.Partitions = true, 1
		c.start()
		for _, r := range []row.Row{values, make(row.Row, len(values)), values} {
			value, err := c.encoder.Row(nil, r)
			must(t, err)
			c.write(bus.Record{Partition: bus.Partition{Topic: c.topic.Name}, Value: value})
		}
		c.flush(0)
		files := literal(filepath.Join(s.root, s.Path, "**", "*."+format))
		var queries, want []string
		ask := func(query, answer string) { queries, want = append(queries, query), append(want, answer) }
		ask(`SELECT count(*), count("a ""имя"", too"), count(c0), typeof(min(c2)) LIKE '%INT%' FROM `+files, "3|2|2|True")
		for i, c := range cases {
			name, from := fmt.Sprint("c", i), files
			if c.want == "" {
				c.want = literal(c.text)
			}
			switch {
			case format == spec.Parquet && c.exact:
				ask(fmt.Sprintf("SELECT max(_braid_exact->>'%s') FROM %s", name, files), c.text)
			case format == spec.Parquet:
				ask(fmt.Sprintf("SELECT count(_braid_exact->>'%s') FROM %s", name, files), "0")
			case c.line != "":
				ask(fmt.Sprintf("SELECT contains(content, %s) FROM read_text(%s)", literal(`"`+name+`":`+c.line+","), files), "True")
				continue
			default:
				from = fmt.Sprintf("read_json(%s, columns = {c0: 'BOOLEAN'})", files)
				if i > 0 {
					from = fmt.Sprintf("read_json(%s, columns = {c0: 'BOOLEAN', %s: %s})", files, name, literal(c.duck))
				}
			}
			ask(fmt.Sprintf("SELECT any_value(typeof(%[1]s)), count(*) FILTER (c0 AND %[1]s IS NOT DISTINCT FROM CAST(%[2]s AS %[3]s) OR c0 IS NULL AND %[1]s IS NULL) FROM %[4]s",
				name, c.want, c.duck, from), c.duck+"|3")
		}
		for i, got := range duckDB(t, queries...) {
			if len(got) != 1 || got[0] != want[i] {
				t.Errorf("%s\ngives %q, want %q", queries[i], got, want[i])
			}
		}
	})
}
