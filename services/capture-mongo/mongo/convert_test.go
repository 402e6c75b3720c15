package mongo

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/format"
	"braid/pkg/mongodb"
	"braid/pkg/row"
	"braid/pkg/spec"
)

const misfit = "a dead letter"

var types = map[string]row.Type{
	"money": {Kind: row.Decimal, Precision: 9, Scale: 2}, "ints": row.ArrayOf(row.Of(row.Int32)),
}

func init() {
	for kind := row.Bool; kind < row.Array; kind++ {
		types[kind.String()] = row.Of(kind)
	}
}

func parse(t testing.TB, text string) (document bson.Raw) {
	if err := bson.UnmarshalExtJSON([]byte(text), false, &document); err != nil {
		t.Fatal(err)
	}
	return document
}

func TestConvert(t *testing.T) {
	const uuid = `{"$binary":{"base64":"AAECAwQFBgcICQoLDA0ODw==","subType":"04"}}`
	for _, c := range [][3]string{
		{`32768`, "smallint", misfit}, {`2.0`, "smallint", "2"}, {`2.5`, "integer", misfit}, {`"278"`, "integer", "278"}, {`""`, "integer", misfit},
		{`true`, "integer", misfit}, {`1`, "boolean", misfit}, {`4611686018427387904.0`, "bigint", "4611686018427387904"}, {`9223372036854775808.0`, "bigint", misfit},
		{`{"$numberDecimal":"1E+3"}`, "integer", "1000"}, {`{"$numberDecimal":"NaN"}`, "integer", misfit}, {`{"$numberDouble":"NaN"}`, "bigint", misfit},
		{`1.87`, "numeric", "1.87"}, {`1e21`, "numeric", "1000000000000000000000"}, {`{"$numberDouble":"Infinity"}`, "numeric", "Infinity"},
		{`{"$numberDecimal":"-1.50"}`, "numeric", "-1.50"}, {`{"$numberDecimal":"-Infinity"}`, "numeric", "-Infinity"}, {`{"$numberDecimal":"NaN"}`, "numeric", "NaN"},
		{`{"$numberDecimal":"1.000000000000000000000000000000001"}`, "numeric", "1.000000000000000000000000000000001"},
		{`3`, "money", "3.00"}, {`0.30000000000000004`, "money", misfit}, {`10000000`, "money", misfit},
		{`1.87`, "real", "1.87"}, {`1.8700000047683716`, "real", "1.87"}, {`1.23456789012`, "real", misfit},
		{`9007199254740993`, "double precision", misfit}, {`{"$numberDecimal":"0.1"}`, "double precision", "0.1"},
		{`{"$date":{"$numberLong":"-1"}}`, "timestamptz", "1969-12-31 23:59:59.999+00"}, {`{"$date":{"$numberLong":"253402300800001"}}`, "timestamp", "10000-01-01 00:00:00.001"},
		{`{"$date":{"$numberLong":"9223372036854775807"}}`, "timestamptz", misfit}, {`{"$date":{"$numberLong":"9223372036854775807"}}`, "bigint", "9223372036854775807"},
		{`{"$date":"2024-02-29T00:00:00Z"}`, "date", "2024-02-29"}, {`{"$date":"2024-02-29T00:00:01Z"}`, "date", misfit}, {`1651475252`, "timestamptz", misfit},
		{`"2024-02-29T12:00:00Z"`, "timestamptz", "2024-02-29 12:00:00+00"},
		{uuid, "uuid", "00010203-0405-0607-0809-0a0b0c0d0e0f"}, {uuid, "text", "00010203-0405-0607-0809-0a0b0c0d0e0f"},
		{`{"$binary":{"base64":"AAECAwQFBgcICQoLDA0ODw==","subType":"03"}}`, "uuid", misfit}, {`{"$binary":{"base64":"AQI=","subType":"02"}}`, "bytea", `\x0102`}, {`"AQI="`, "bytea", misfit},
		{`{"$oid":"65e07a400000000000000001"}`, "text", "65e07a400000000000000001"}, {`{"$oid":"65e07a400000000000000001"}`, "bigint", misfit},
		{`1.5`, "text", "1.5"}, {`{"a":[1]}`, "text", `{"a":[1]}`}, {`{"a":1}`, "numeric", misfit}, {`"a"`, "json", `"a"`},
		{`[1,null,"2"]`, "ints", "{1,NULL,2}"}, {`[[1]]`, "ints", misfit}, {`1`, "ints", misfit}, {`{"$undefined":true}`, "integer", "NULL"},
	} {
		typ, got := types[c[1]], misfit
		if v, fits := new(maker).convert(&typ, mongodb.Document(parse(t, `{"v":`+c[0]+`}`)).Get("v")); fits {
			got = v.String()
		}
		if got != c[2] {
			t.Errorf("%s as %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

// collectionOf returns a collection that has one column of each type, all from the field v.
func collectionOf(t testing.TB, names ...string) (*collection, spec.Table) {
	table := spec.Table{Documents: spec.Documents{Fields: []spec.Field{{Name: "_id", Type: row.Of(row.Text), Path: []string{"_id"}}}}}
	for _, name := range names {
		table.Fields = append(table.Fields, spec.Field{Name: name, Type: types[name], Path: []string{"v"}})
	}
	for _, f := range table.Fields {
		table.Topic.Schema.Columns = append(table.Topic.Schema.Columns, row.Column{Name: f.Name, Type: f.Type})
	}
	table.Topic.Schema.Key, table.Topic.Key, table.Topic.Value = table.Topic.Schema.Columns[:1], format.JSON, format.JSON
	c, err := newCollection(table)
	if err != nil {
		t.Fatal(err)
	}
	return c, table
}

func TestRowsNeedNoAllocation(t *testing.T) {
	c, _ := collectionOf(t, "integer", "numeric", "money", "double precision", "json")
	var m maker
	r := make(row.Row, len(c.columns))
	for _, v := range []string{`2`, `2.0`} {
		document := mongodb.Document(parse(t, `{"_id":{"$oid":"65e07a400000000000000001"},"v":`+v+`}`))
		if n := testing.AllocsPerRun(10, func() {
			if m.text = m.text[:0]; c.fill(&m, r, document) != nil {
				t.Fatal("the document does not fit")
			}
		}); n > 0 {
			t.Errorf("a row of %s takes %v allocations", v, n)
		}
	}
}

// FuzzEvent wants no reply to crash the decoder, and each row that it passes to be one that a topic can hold.
func FuzzEvent(f *testing.F) {
	for _, v := range []string{`1.5`, `"2024-02-29"`, `[1,{"$numberDecimal":"1E+400"}]`, `{"$date":{"$numberLong":"-9223372036854775808"}}`, `{"$minKey":1}`} {
		f.Add([]byte(parse(f, `{"_id":{"_data":"826B38DE41000000022B"},"operationType":"update","ns":{"db":"","coll":""},"documentKey":{"_id":`+v+`},`+
			`"fullDocument":{"_id":1,"v":`+v+`},"updateDescription":{"updatedFields":{"v":2}}}`)))
	}
	f.Add([]byte("\x05\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parsePosition(data)
		for name := range types {
			c, table := collectionOf(t, name)
			events, _ := newFeed(&source{collections: []*collection{c}}, "").decode(nil, mongodb.Document(data))
			for _, e := range events {
				patch(e.document, e.delta)
				identityOf(e.id)
				r := make(row.Row, len(c.columns))
				if c.fill(new(maker), r, e.document) != nil {
					continue
				}
				encoder, err := format.NewEncoder(t.Context(), table.Topic.Topic, nil)
				if err == nil {
					_, err = encoder.Row(nil, r)
				}
				if err != nil {
					t.Fatalf("%s: %v", name, err)
				}
			}
		}
	})
}
