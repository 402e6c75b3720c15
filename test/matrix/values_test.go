package matrix

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/samples"
)

// kind is a family of types whose values have one plain spelling.
type kind int

const (
	// verbatim values, which include integers and decimals, are spelled the same everywhere.
	verbatim kind = iota
	boolean
	single
	double
	binary
	uuid
	document
	array
	vector
	date
	clock
	instant
)

// kindOf reads a declared type. families are a source's exceptions.
func kindOf(declared string, families map[string]kind) kind {
	name := regexp.MustCompile(`^\w+`).FindString(declared)
	for _, key := range []string{declared, name} {
		if k, special := families[key]; special {
			return k
		}
	}
	if strings.HasSuffix(declared, "[]") {
		return array
	}
	return map[string]kind{
		"boolean": boolean, "real": single, "double": double, "uuid": uuid, "uniqueidentifier": uuid, "json": document, "jsonb": document, "vector": vector,
		"bytea": binary, "binary": binary, "varbinary": binary, "image": binary, "mediumblob": binary, "geometry": binary, "geography": binary,
		"date": date, "time": clock, "timetz": clock,
		"timestamp": instant, "timestamptz": instant, "datetime": instant, "datetime2": instant, "smalldatetime": instant, "datetimeoffset": instant,
	}[name]
}

var (
	trailingZeros = regexp.MustCompile(`(\.\d*[1-9])0*|\.0+`)
	utc           = regexp.MustCompile(`(Z|\+00(:00)?)( BC)?$`)
	duckBC        = regexp.MustCompile(`^(.*) \(BC\)(.*)$`)
	subscripts    = regexp.MustCompile(`^\[\d+:\d+\]=`)
)

// plain gives one spelling for all those of a value, and different ones for different values. Bytes must be in hex already.
func plain(k kind, text string) string {
	switch k {
	case boolean:
		if b, err := strconv.ParseBool(text); err == nil {
			return fmt.Sprint(b)
		}
	case single, double:
		if f, err := strconv.ParseFloat(text, 32*int(k-boolean)); err == nil {
			return fmt.Sprint(f)
		}
	case binary:
		return strings.TrimPrefix(text, `\x`)
	case uuid:
		return strings.ToLower(strings.ReplaceAll(text, "-", ""))
	case vector:
		var items []float32
		if json.Unmarshal([]byte(text), &items) == nil {
			return fmt.Sprint(items)
		}
	case array:
		if subscripts.MatchString(text) {
			return strconv.Quote(text)
		} else if strings.HasPrefix(text, "{") {
			text = strings.NewReplacer("{", "[", "}", "]").Replace(text)
		}
		return plain(document, text)
	case document:
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(text)) == nil {
			return compact.String()
		}
	case date:
		return strings.TrimSuffix(plain(instant, text), " 00:00:00")
	case instant:
		if strings.HasPrefix(text, "0000-00-00") {
			return "-infinity"
		}
		return plain(clock, utc.ReplaceAllString(strings.Replace(duckBC.ReplaceAllString(text, "$1$2 BC"), "T", " ", 1), "$3"))
	case clock:
		return trailingZeros.ReplaceAllString(text, "$1")
	}
	return text
}

// fromJSON gives a string's own text, unless the kind is itself JSON.
func fromJSON(k kind, value string) string {
	var text string
	if k == document || k == array || json.Unmarshal([]byte(value), &text) != nil {
		return value
	}
	return text
}

// fromBSON spells a value, with what the _braid field beside it says.
func fromBSON(k kind, v bson.RawValue, beside bson.Raw) string {
	switch v.Type {
	case bson.TypeBinary:
		_, data := v.Binary()
		return hex.EncodeToString(data)
	case bson.TypeDateTime:
		nanos, _ := beside.Lookup("nanos").AsInt64OK()
		minutes, _ := beside.Lookup("zone").AsInt64OK()
		t := time.UnixMilli(v.DateTime()).Add(time.Duration(nanos)).In(time.FixedZone("", 60*int(minutes)))
		if rest := t.Format("-01-02 15:04:05.999999999Z07:00"); t.Year() < 1 {
			return fmt.Sprintf("%04d%s BC", 1-t.Year(), rest)
		}
		return t.Format("2006-01-02 15:04:05.999999999Z07:00")
	}
	return fromJSON(k, bsonAsJSON(v))
}

func bsonAsJSON(v bson.RawValue) string {
	var parts []string
	switch v.Type {
	case bson.TypeNull:
		return "null"
	case bson.TypeInt32, bson.TypeInt64:
		return fmt.Sprint(v.AsInt64())
	case bson.TypeDouble:
		return fmt.Sprint(v.Double())
	case bson.TypeDecimal128:
		if _, exponent, err := v.Decimal128().BigInt(); err == nil && exponent < 0 {
			exact, _ := new(big.Rat).SetString(v.Decimal128().String())
			return exact.FloatString(-exponent)
		}
		return v.Decimal128().String()
	case bson.TypeString:
		text, _ := json.Marshal(v.StringValue())
		return string(text)
	case bson.TypeArray:
		items, _ := v.Array().Values()
		for _, item := range items {
			parts = append(parts, bsonAsJSON(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case bson.TypeEmbeddedDocument:
		if lower, shifted := v.Document().Lookup("_braid_lower").AsInt64OK(); shifted {
			items := bsonAsJSON(v.Document().Lookup("items"))
			return fmt.Sprintf(`"[%d:%d]={%s}"`, lower, int(lower)+strings.Count(items, ","), items[1:len(items)-1])
		}
		members, _ := v.Document().Elements()
		for _, m := range members {
			parts = append(parts, strconv.Quote(m.Key())+":"+bsonAsJSON(m.Value()))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return v.String()
}

// spell gives the text of what a sample says that MongoDB holds.
func spell(k kind, want any) (string, error) {
	rest := bson.D{}
	if fine, is := want.(samples.Fine); is {
		want, rest = fine.Date, fine.Rest
	}
	both, err := bson.Marshal(bson.M{"value": want, "rest": rest})
	if err != nil {
		return "", err
	}
	return fromBSON(k, bson.Raw(both).Lookup("value"), bson.Raw(both).Lookup("rest").Document()), nil
}
