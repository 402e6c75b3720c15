package format_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"braid/pkg/format"
	"braid/pkg/row"
)

// A line break before a record sends it through the tokenizer, which must make no difference.
func TestSimpleRecordsReadAsAnyOther(t *testing.T) {
	values := strings.Fields(`null nul nullx true false truex 0 -0 -0.0 7 -7 07 - -- +1 1. .5 -.5 1.0 1.5 1.50 1.500 1.505 1..5 1.5.5 1e3 1E+3 0.001 00.1
		32767 32768 -32768 2147483648 16777217 99999999 100000000 999999999999999999 -999999999999999999 99999999999999999.9
		9223372036854775807 9223372036854775808 18446744073709551617 "" "7" "1.5" "é" "a\"b" "a\\" "\u00e9" "open "AQI=" "NaN" "true"
		"2024-02-29" "2024-02-29T12:00:00.5Z" "__debezium_unavailable_value" [] [1] {} {"b":1} 1,"b":2 1,"c":2 1} x`)
	values = append(values, "", " 1", "  1", "1 ", "\"\t\"", "\"\xff\"")
	types := []row.Type{money, {Kind: row.Decimal, Precision: 38, Scale: 20}, {Kind: row.Decimal, Precision: 18, Scale: 17}, row.ArrayOf(row.Of(row.Int32))}
	for k := row.Bool; k < row.Array; k++ {
		types = append(types, row.Of(k))
	}
	for _, typ := range types {
		columns := []row.Column{column("a", row.Text), {Name: "b", Type: typ}}
		for variant := range 6 {
			d := format.NewDecoder(format.Topic{
				Schema: row.Schema{Key: columns, Columns: columns}, Key: format.JSON, Value: format.JSON, Foreign: variant%3 > 0, KSQL: variant%3 == 2,
			}, nil)
			if variant >= 3 {
				d.Only(columns[:1])
			}
			for _, value := range values {
				for _, layout := range []string{`{"a":"x","b":%s}`, `{"a": null, "b": %s}`, `{"a":"x","b":%s`, `{"b":%s,"a":"x"}`} {
					read := func(before string) (row.Row, string) {
						record := fmt.Appendf([]byte(before), layout, value)
						key, keyErr := d.Key(ctx, nil, record)
						_, r, err := d.Value(ctx, key, record)
						return r, fmt.Sprint(keyErr, err)
					}
					got, gotErrors := read("")
					if want, wantErrors := read("\n"); !slices.Equal(got, want) || gotErrors != wantErrors {
						t.Fatalf("%s in %s as %s: got %v (%s), want %v (%s)", value, layout, typ, got, gotErrors, want, wantErrors)
					}
				}
			}
		}
	}
}

func TestShortDecimalsTakeTheDeclaredScale(t *testing.T) {
	wide := row.Type{Kind: row.Decimal, Precision: 38, Scale: 17}
	for _, c := range []struct {
		to          row.Type
		given, want string
	}{
		{money, "1.5", "1.50"}, {money, "-7", "-7.00"}, {money, "0", "0.00"}, {money, "1.500", "1.50"}, {money, "1.505", ""}, {money, "100000000", ""},
		{wide, "9", "9.00000000000000000"}, {wide, "-10", "-10.00000000000000000"}, {wide, "93", "93.00000000000000000"},
	} {
		got, fits := format.Convert(&c.to, parse(t, row.Of(row.Decimal), c.given))
		if fits != (c.want != "") || fits && got != parse(t, c.to, c.want) {
			t.Errorf("%s as %s gives %s, %v", c.given, c.to, got, fits)
		}
	}
}
