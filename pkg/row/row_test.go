package row

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each list is in PostgreSQL's text form, in ascending order.
var ascending = []struct {
	typ   Type
	texts []string
}{
	{Of(Bool), []string{"f", "t"}},
	{Of(Int64), []string{"-9223372036854775808", "-257", "-256", "-2", "-1", "0", "1", "255", "256", "9223372036854775807"}},
	{Of(Float32), []string{"-Infinity", "1e-05", "0.0001", "0.1", "999999", "1e+06", "NaN"}},
	{Of(Float64), []string{"-Infinity", "-1e+300", "-1.5", "0", "5e-324", "0.0001", "123456789012345", "1e+15", "Infinity", "NaN"}},
	{Of(Decimal), []string{"-Infinity", "-12345678901234567890.5", "-10", "-1.55", "-1.5", "-0.001", "0.00", "0.0000000000000000000001", "0.05", "1.50", "1.55", "999999999999999999", "1000000000000000000", "Infinity", "NaN"}},
	{Of(Text), []string{"", "a", "a\x00", "a\x00b", "ab", "é"}},
	{Of(Bytes), []string{`\x`, `\x00`, `\x00ff`, `\x01`}},
	{Of(UUID), []string{"00000000-0000-0000-0000-000000000001", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}},
	{Of(Date), []string{"-infinity", "4713-01-01 BC", "0001-12-31 BC", "0001-01-01", "1969-12-31", "5874897-12-31", "infinity"}},
	{Of(Time), []string{"00:00:00", "04:05:06.0000001", "04:05:06.7", "24:00:00"}},
	{Of(TimeTZ), []string{"04:05:06+05:30", "04:05:06+00", "04:05:06-08:00:15"}},
	{Of(Timestamp), []string{"-infinity", "0044-03-15 12:00:00 BC", "1969-12-31 23:59:59.999999", "294276-12-31 23:59:59.999999", "infinity"}},
	{Of(TimestampTZ), []string{"0044-03-15 12:00:00+00 BC", "2024-01-01 03:00:00.1234567+05:30", "2024-01-01 00:00:00+00"}},
	{Of(Interval), []string{"-infinity", "-1 years -2 mons +3 days -04:05:06.5", "-1 days +02:00:00", "00:00:00", "1 day", "1 year 1 mon", "2562047788:00:54.775807", "infinity"}},
	{ArrayOf(Of(Int32)), []string{"{}", "{1,2}", "{1,NULL}", "[0:1]={2,3}"}},
	{ArrayOf(Of(Int32)), []string{"{{1,2},{3,4}}", "[1:1][-2:-1]={{5,6}}"}},
	{ArrayOf(Of(Text)), []string{`{"","a b","NULL",NULL,"q\"\\",x}`}},
}

func TestFormsRoundTripAndSort(t *testing.T) {
	for _, c := range ascending {
		var previous Value
		for i, text := range c.texts {
			v, err := Parse(&c.typ, text)
			require.NoError(t, err, text)
			assert.Equal(t, text, v.String())
			assert.Equal(t, Row{v, {}}, Decode(nil, Append(nil, v, Value{})), text)
			assert.Negative(t, Compare(v, Value{}), text)
			if i > 0 {
				assert.Negative(t, Compare(previous, v), text)
				assert.Negative(t, bytes.Compare(AppendKey(nil, previous, Value{}), AppendKey(nil, v)), text)
			}
			previous = v
		}
	}
}

func TestEqualValuesShareAKey(t *testing.T) {
	for _, c := range []struct {
		kind Kind
		a, b string
	}{
		{Decimal, "1.5", "1.500000000000000000000000"}, {Decimal, "1e3", "1000.0"}, {Float64, "-0", "0"},
		{Interval, "1 mon", "720 hours"}, {Interval, "1.5 days ago", "-36:00"}, {Bool, "YES", "t"},
		{TimestampTZ, "2024-01-01T01:00+0100", "2024-01-01 00:00:00Z"},
	} {
		typ := Of(c.kind)
		a, err := Parse(&typ, c.a)
		require.NoError(t, err, c.a)
		b, err := Parse(&typ, c.b)
		require.NoError(t, err, c.b)
		assert.Equal(t, AppendKey(nil, a), AppendKey(nil, b), c.a)
	}
}

func TestBadTextIsRefused(t *testing.T) {
	for kind, texts := range map[Kind][]string{
		Int16: {"", "32768", "1.0"}, Decimal: {"", ".", "1e", "1e999999999", "1.2.3"}, Bool: {"", "o"},
		Date: {"2023-02-29", "01/02/2024", "24-01-02"}, Time: {"24:00:01", "4"}, Text: {"\xff"},
		Interval: {"", "3 fortnights", "9999999999 days"}, Array: {"{1", "{1,}", "{{{{{{{1}}}}}}}", `{"1}`},
	} {
		typ := Type{Kind: kind, Elem: &Type{Kind: Int32}}
		for _, text := range texts {
			_, err := Parse(&typ, text)
			assert.Error(t, err, "%s %q", kind, text)
		}
	}
}

func TestJSON(t *testing.T) {
	line := Type{Kind: Object, Fields: []Column{{Name: "a\n", Type: Of(Decimal)}, {Name: "at", Type: Of(TimestampTZ)}}}
	typ := ArrayOf(line)
	v := NewList(Array, NewList(Object, NewDecimal(150, 2), NewInstant(TimestampTZ, 0, 5e8)), Value{})
	assert.Equal(t, `[{"a\n":1.50,"at":"1970-01-01T00:00:00.5+00:00"},null]`, string(AppendJSON(nil, &typ, v)))
}

func FuzzParse(f *testing.F) {
	for i, c := range ascending {
		for _, text := range c.texts {
			f.Add(uint8(i), text)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		typ := ascending[int(which)%len(ascending)].typ
		v, err := Parse(&typ, text)
		if err != nil {
			return
		}
		require.Equal(t, Row{v}, Decode(nil, Append(nil, v)))
	})
}
