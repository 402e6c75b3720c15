package sink

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/format"
	"braid/pkg/row"
	"braid/test/harness"
)

var (
	money     = row.Type{Kind: row.Decimal, Precision: 8, Scale: 2}
	fineZoned = row.Type{Kind: row.TimestampTZ, Precision: 7}
	stamp     = row.Of(row.Timestamp)
	jsonType  = row.Of(row.JSON)
	order     = row.Type{Kind: row.Object, Fields: []row.Column{{Name: "price", Type: money}, {Name: "at", Type: stamp}}}
)

func parse(t testing.TB, typ row.Type, s string) row.Value {
	t.Helper()
	v, err := row.Parse(&typ, s)
	if err != nil {
		t.Fatalf("%q as %v: %v", s, typ, err)
	}
	return v
}

// extended parses Extended JSON, in which L(), D() and T() stand for a long, a decimal and a date.
func extended(t testing.TB, s string) bson.Raw {
	t.Helper()
	s = strings.NewReplacer(`L(`, `{"$numberLong":"`, `D(`, `{"$numberDecimal":"`, `T(`, `{"$date":"`, `)`, `"}`).Replace(s)
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(s), false, &doc); err != nil {
		t.Fatalf("%s: %v", s, err)
	}
	return doc
}

func TestMongoValues(t *testing.T) {
	t.Parallel()
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	asText := func(s string) string { return fmt.Sprintf(`{"_braid_json":%q}`, s) }
	cases := []struct {
		typ row.Type
		// want follows the field's name, and may go on to a _braid field with % for that name.
		text, want string
	}{
		{row.Of(row.Bool), "t", `true`},
		{row.Of(row.Int16), "-32768", `-32768`},
		{row.Of(row.Int32), "2147483647", `2147483647`},
		{row.Of(row.Int64), "-9223372036854775808", `L(-9223372036854775808)`},
		{row.Of(row.Float32), "1.5", `1.5`},
		{row.Of(row.Float64), "-Infinity", `{"$numberDouble":"-Infinity"}`},
		{money, "-123456.70", `D(-123456.70)`},
		{money, "0.00", `D(0.00)`},
		{money, "NaN", `D(NaN)`},
		{row.Of(row.Decimal), "-Infinity", `D(-Infinity)`},
		{row.Of(row.Decimal), "-12345678901234567890123456789012.30", `D(-12345678901234567890123456789012.30)`},
		{row.Of(row.Decimal), "123456789012345678901234567890123.40", `"123456789012345678901234567890123.40"`},
		{row.Of(row.Decimal), "1e-7000", `"0.` + strings.Repeat("0", 6999) + `1"`},
		{row.Of(row.Text), "é\x00😀", `"é\u0000😀"`},
		{row.Of(row.Bytes), `\x00ff`, `{"$binary":{"base64":"AP8=","subType":"00"}}`},
		{row.Of(row.UUID), "00112233-4455-6677-8899-aabbccddeeff", `{"$uuid":"00112233-4455-6677-8899-aabbccddeeff"}`},
		{row.Of(row.Date), "1969-12-31", `T(1969-12-31T00:00:00Z)`},
		{row.Of(row.Date), "10000-01-01", `{"$date":L(253402300800000)}`},
		{row.Of(row.Date), "infinity", `"infinity"`},
		{row.Of(row.Time), "24:00:00", `"24:00:00"`},
		{row.Of(row.TimeTZ), "01:02:03.000004+05:30", `"01:02:03.000004+05:30"`},
		{row.Of(row.Interval), "1 year 2 mons -3 days +04:05:06.7", `"1 year 2 mons -3 days +04:05:06.7"`},
		{stamp, "2024-02-29 12:00:00.123", `T(2024-02-29T12:00:00.123Z)`},
		{stamp, "1969-12-31 23:59:59.999999", `T(1969-12-31T23:59:59.999Z), "_braid":{%:{"nanos":999000}}`},
		{stamp, "-infinity", `"-infinity"`},
		{fineZoned, "2024-01-01 12:00:00.1234567-02:30", `T(2024-01-01T14:30:00.123Z), "_braid":{%:{"nanos":456700,"zone":-150}}`},
		{row.ArrayOf(row.Of(row.Int32)), "{{1,NULL},{3,4}}", `[[1,null],[3,4]]`},
		{row.ArrayOf(row.Of(row.Text)), "[0:1]={a,b}", `{"_braid_lower":0,"items":["a","b"]}`},
		{row.ArrayOf(stamp), `{NULL,"2024-01-01 00:00:00.000001"}`, `[null,T(2024-01-01T00:00:00Z)], "_braid":{%:[null,{"nanos":1000}]}`},
		{jsonType, `{"b":[1,3000000000,0.10,true,null], "a\n":{"x.y":"\u00e9\ud83d\ude00","$z":{}}}`, `{"b":[1,L(3000000000),D(0.10),true,null],"a\n":{"x.y":"é😀","$z":{}}}`},
		{jsonType, ` 12345678901234567890 `, `D(12345678901234567890)`},
		{jsonType, `[1e2,-1.5E-3]`, `[D(100),D(-0.0015)]`},
		{jsonType, `1e300`, `D(1.000000000000000000000000000000000E+300)`},
		{jsonType, `"text"`, `"text"`},
		{jsonType, `{"a":{"$ref":1,"$id":2}}`, `{"a":{"$ref":1,"$id":2}}`},
		{jsonType, `{"\u0061":1,"\u0062":{"\u0061":2}}`, `{"a":1,"b":{"a":2}}`},
		{jsonType, nested(99), nested(99)},
		{jsonType, nested(100), asText(nested(100))},
		{jsonType, `{"a":1,"b":2,"\u0061":3}`, asText(`{"a":1,"b":2,"\u0061":3}`)},
		{jsonType, `{"a\u0000":1}`, asText(`{"a\u0000":1}`)},
		{jsonType, `["\ud800"]`, asText(`["\ud800"]`)},
		{jsonType, `[0.12345678901234567890123456789012345]`, asText(`[0.12345678901234567890123456789012345]`)},
		{jsonType, `{"_braid_json":"1"}`, asText(`{"_braid_json":"1"}`)},
		{row.ArrayOf(order), "", `[{"price":D(1.50),"at":T(2024-01-01T00:00:00Z),"_braid":{"at":{"nanos":2000}}},null]`},
	}
	schema := row.Schema{Key: people.Key}
	for i, c := range cases {
		schema.Columns = append(schema.Columns, row.Column{Name: fmt.Sprint("c.", i, " $é"), Type: c.typ})
	}
	c, s := mongoTrial(t, harness.Shared(t), schema)
	c.start()
	writeAll := func() {
		for i, tc := range cases {
			values := make(row.Row, len(cases))
			if tc.text != "" {
				values[i] = parse(t, tc.typ, tc.text)
			} else {
				values[i] = row.NewList(row.Array, row.NewList(row.Object, parse(t, money, "1.50"), parse(t, stamp, "2024-01-01 00:00:00.000002")), row.Value{})
			}
			c.write(c.record(idKey(i), values))
		}
		c.flush(0)
	}
	// The second time, each is a replace.
	for range 2 {
		writeAll()
		for i, doc := range s.Docs(collection) {
			name := schema.Columns[i].Name
			want := extended(t, strings.ReplaceAll(`{%:`+cases[i].want+`}`, "%", `"`+name+`"`))
			other := schema.Columns[(i+1)%len(cases)].Name
			if !doc.Lookup(name).Equal(want.Lookup(name)) || !doc.Lookup("_braid").Equal(want.Lookup("_braid")) || doc.Lookup(other).Type != bson.TypeNull {
				t.Errorf("%v %q: got %v and %v, want %v", cases[i].typ, cases[i].text, doc.Lookup(name), doc.Lookup("_braid"), want)
			}
		}
	}

	c.sink.DropSubMilliseconds = true
	c.apply()
	c.flush(0)
	docs := s.Docs(collection)
	for _, doc := range docs {
		if bytes.Contains(doc, []byte("_braid\x00")) || len(docs) != len(cases) {
			t.Fatalf("drop_sub_milliseconds left %d documents, with %v", len(docs), doc.Lookup("_braid"))
		}
	}
}

func TestMongoKeys(t *testing.T) {
	t.Parallel()
	c, s := mongoTrial(t, harness.Shared(t), people)
	// Keys in a pair are different, and MongoDB would take their natural forms as equal or refuse them.
	pairs := []struct {
		typ          row.Type
		texts, wants [2]string
	}{
		{row.Of(row.Decimal), [2]string{"1.5", "1.50"}, [2]string{`D(1.5)`, `"1.50"`}},
		{money, [2]string{"1.50", "1.5"}, [2]string{`D(1.50)`, `"1.5"`}},
		{row.Of(row.Float64), [2]string{"0", "-0"}, [2]string{`0.0`, `"-0"`}},
		{stamp, [2]string{"2024-01-01 00:00:00", "2024-01-01 00:00:00.000001"}, [2]string{`T(2024-01-01T00:00:00Z)`, `"2024-01-01 00:00:00.000001"`}},
		{fineZoned, [2]string{"2024-01-01 00:00:00+00", "2024-01-01 01:00:00+01"}, [2]string{`T(2024-01-01T00:00:00Z)`, `"2024-01-01 01:00:00+01"`}},
		{row.ArrayOf(row.Of(row.Int32)), [2]string{"{1}", "[0:0]={1}"}, [2]string{`"{1}"`, `"[0:0]={1}"`}},
		{jsonType, [2]string{`{"$a":1}`, `{"$a":1.0}`}, [2]string{`"{\"$a\":1}"`, `"{\"$a\":1.0}"`}},
	}
	var key []row.Column
	for i, p := range pairs {
		key = append(key, row.Column{Name: fmt.Sprint("k.", i), Type: p.typ})
	}
	c.topic.Schema.Key = key
	c.start()
	var keys []row.Row
	want := map[string]bson.Raw{}
	for odd := -1; odd < len(pairs); odd++ {
		var values row.Row
		var fields []string
		for i, p := range pairs {
			which := 0
			if i == odd {
				which = 1
			}
			values, fields = append(values, parse(t, p.typ, p.texts[which])), append(fields, fmt.Sprintf("%q:%s", key[i].Name, p.wants[which]))
		}
		name := fmt.Sprint(odd)
		keys, want[name] = append(keys, values), extended(t, fmt.Sprintf(`{"_id":{%s},"name":%q}`, strings.Join(fields, ","), name))
	}
	for range 2 {
		for i, values := range keys {
			c.write(c.record(values, row.Row{text(fmt.Sprint(i - 1))}))
		}
		c.flush(0)
	}
	docs := s.Docs(collection)
	for _, doc := range docs {
		if want := want[doc.Lookup("name").StringValue()]; !bytes.Equal(doc, want) || len(docs) != len(keys) {
			t.Fatalf("got %v among %d, want %v among %d", doc, len(docs), want, len(keys))
		}
	}

	// A key column that is named _id is not repeated, and NULL is a key like any other.
	c.pause()
	id := column("_id", row.Text)
	c.topic.Schema, c.topic.Key, c.topic.Value = row.Schema{Key: []row.Column{id}, Columns: []row.Column{column("n", row.Int32), id}}, format.JSONSchema, format.JSON
	c.remakeTopic()
	for _, v := range []row.Value{{}, text("$a")} {
		c.write(c.record(row.Row{v}, row.Row{row.NewInt(row.Int32, 1), v}))
	}
	c.commit()
	c.markLoaded()
	c.resume()
	c.flush(0)
	if got, want := strings.Join(s.JSON(collection), " "), `{"_id":null,"n":1} {"_id":"$a","n":1}`; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestMongoLargeDocuments(t *testing.T) {
	t.Parallel()
	c, _ := mongoTrial(t, harness.Shared(t), people)
	const framing = len("....\x12_id\x00........\x02name\x00....\x00\x00")
	c.start()
	c.put(1, strings.Repeat("a", 16<<20-framing))
	c.put(2, strings.Repeat("b", 5<<20))
	c.put(3, "small")
	c.converged(0)
	c.write(c.record(idKey(3), row.Row{text(strings.Repeat("c", 16<<20-framing+1))}))
	c.converged(1)
	letter := c.letters()["3"]
	if expectProblem(t, letter.Problem, "mongo.too_large"); len(letter.Value) < 16<<20-framing {
		t.Fatalf("the letter has only %d bytes", len(letter.Value))
	}
}
