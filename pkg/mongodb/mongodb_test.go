package mongodb

import (
	"encoding/json"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/format"
)

// FuzzDocument wants any bytes to give valid JSON or none, and each member, as an _id, a key that leads back to it.
func FuzzDocument(f *testing.F) {
	for _, text := range []string{
		`{"a":1,"b":"1","c":1.0,"d":1.5,"e":{"$numberDecimal":"1E+3"},"f":"\"","g":"65e07a400000000000000001","h":{"$oid":"65e07a400000000000000001"}}`,
		`{"a":{"b":[null,true,{"$date":{"$numberLong":"-1"}}]},"c":{"$code":"f","$scope":{"x":{"$minKey":1}}},"d":"-0","e":"{bson 00}","f":1e300}`,
		`{"a":{"$binary":{"base64":"AQI=","subType":"02"}},"b":{"$regularExpression":{"pattern":"a","options":"i"}},"c":{"$timestamp":{"t":1,"i":2}}}`,
	} {
		var seed bson.Raw
		if err := bson.UnmarshalExtJSON([]byte(text), false, &seed); err != nil {
			f.Fatal(err)
		}
		for cut := range seed {
			f.Add([]byte(seed[:len(seed)-cut]))
		}
	}
	f.Add(bsoncore.BuildDocument(nil, bsoncore.AppendStringElement(nil, "a", "\xff")))
	f.Add([]byte("\x0c\x00\x00\x00\x02a\x00\xff\xff\xff\xff\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, ok := AppendJSON(nil, Document(data)); ok && !json.Valid(text) {
			t.Fatalf("%x gives %s", data, text)
		}
		for m := Document(data).Members(); m.Next(); {
			for _, keys := range []Keys{{}, {StringsFirst: true}, {Style: format.LegacyJSON}, {Style: format.SimpleJSON}} {
				text := string(keys.Append(nil, m.Value))
				back := keys.ParseKey(text)
				if again := string(keys.Append(nil, back)); again != text && (m.Type == bson.TypeString || m.Type == bson.TypeObjectID || bson.Raw(data).Validate() == nil) {
					t.Fatalf("key %s reads back as %s", text, again)
				}
				if (m.Type == bson.TypeString) != (back.Type == bson.TypeString) && bson.Raw(data).Validate() == nil {
					t.Fatalf("key %s of a %s reads back as a %s", text, m.Type, back.Type)
				}
			}
		}
	})
}

func TestStyles(t *testing.T) {
	const canonical = `{"i":{"$numberInt":"1"},"l":[{"$numberLong":"2"}],"f":{"$numberDouble":"3.0"},"d":{"$date":{"$numberLong":"1500"}},` +
		`"n":{"$numberDecimal":"1.50"},"o":{"$oid":"65e07a400000000000000001"},"b":{"$binary":{"base64":"AQI=","subType":"80"}}}`
	var document bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(canonical), true, &document); err != nil {
		t.Fatal(err)
	}
	for style, want := range map[format.JSONStyle]string{
		format.CanonicalJSON: canonical,
		format.LegacyJSON: `{"i":1,"l":[{"$numberLong":"2"}],"f":3.0,"d":{"$date":1500},` +
			`"n":{"$numberDecimal":"1.50"},"o":{"$oid":"65e07a400000000000000001"},"b":{"$binary":"AQI=","$type":"80"}}`,
		format.SimpleJSON: `{"i":1,"l":[2],"f":3.0,"d":"1970-01-01T00:00:01.5Z","n":"1.50","o":"65e07a400000000000000001","b":"AQI="}`,
	} {
		if got, _ := AppendStyledJSON(nil, Document(document), style); string(got) != want {
			t.Errorf("%s: got %s", style, got)
		}
	}
}

func TestServerCheck(t *testing.T) {
	for code, server := range map[string]Server{"mongo.version": {SetName: "rs0", MaxWireVersion: 9}, "mongo.standalone": {MaxWireVersion: 21}} {
		if p := server.Check("change streams"); p == nil || p.Code != code {
			t.Errorf("got %v, want %s", p, code)
		}
	}
}
