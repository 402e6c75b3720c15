package mongo

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/row"
)

// FuzzJSON wants any text to arrive either as the value that the standard library reads in it, or as itself.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2147483649,0.10,1e300,-0,true,null],"\u00e9\n":{"$b":"\ud83d\ude00"}}`, `9223372036854775808`, `1e-7000`,
		`{"a":1,"a":2}`, `{"\u0000":1}`, `"\udc00"`, ``, `1 2`, `[1,`, `{"a":}`, `01`, strings.Repeat("[", 20_000),
	} {
		f.Add(seed)
	}
	c := &codec{key: []row.Column{{Name: "k", Type: row.Of(row.Int32)}}}
	id, encode := c.ID(nil, row.Row{{}}), c.Compile([]row.Column{{Name: "v", Type: row.Of(row.JSON)}})
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		document, p := encode(nil, id, row.Row{row.NewString(row.JSON, text)})
		if err := bson.Raw(document).Validate(); p != nil || err != nil {
			t.Fatal(p, err)
		}
		if whole, ok := bson.Raw(document).Lookup("v", jsonField).StringValueOK(); ok && whole == text {
			return
		}
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		var want any
		if got := bson.Raw(document).Lookup("v"); !json.Valid([]byte(text)) || decoder.Decode(&want) != nil || !same(got, want) {
			t.Fatalf("%q became %v", text, got)
		}
	})
}

func TestExtendedJSON(t *testing.T) {
	for text, want := range map[string]string{
		`[1,2147483648,1.0,1e2,-0.0]`:       `[{"$numberInt":"1"},{"$numberLong":"2147483648"},{"$numberDouble":"1.0"},{"$numberDouble":"100.0"},{"$numberDouble":"-0.0"}]`,
		`[0.123456789012345678,1e-400]`:     `[{"$numberDecimal":"0.123456789012345678"},{"$numberDecimal":"1E-400"}]`,
		`{"a": { "$date": 5 }, "b": {}}`:    `{"a": {"$date":{"$numberLong":"5"}},"b": {}}`,
		`{"$ref":"people","$id":"someone"}`: `{"$ref": "people","$id": "someone"}`,
		`{"$oid":1}`:                        `{"_braid_json": "{\"$oid\":1}"}`,
	} {
		w := jsonWriter{extended: true}
		data, kind := w.append(nil, text, 1)
		if got := (bson.RawValue{Type: bson.Type(kind), Value: data}).String(); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func same(got bson.RawValue, want any) bool {
	switch want := want.(type) {
	case nil:
		return got.Type == bson.TypeNull
	case bool:
		return got.Boolean() == want
	case string:
		return got.StringValue() == want
	case json.Number:
		a, _ := new(big.Rat).SetString(string(want))
		if d, ok := got.Decimal128OK(); ok {
			b, _ := new(big.Rat).SetString(d.String())
			return a.Cmp(b) == 0
		}
		return a.Cmp(big.NewRat(got.AsInt64(), 1)) == 0
	case []any:
		items, _ := got.Array().Values()
		for i := range min(len(items), len(want)) {
			if !same(items[i], want[i]) {
				return false
			}
		}
		return len(items) == len(want)
	}
	members, _ := got.Document().Elements()
	for _, m := range members {
		if member, found := want.(map[string]any)[m.Key()]; !found || !same(m.Value(), member) {
			return false
		}
	}
	return len(members) == len(want.(map[string]any))
}
