package restproxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
)

const everything = `{"type":"record","name":"All","namespace":"n","fields":[
	{"name":"flag","type":"boolean"},{"name":"small","type":"int"},{"name":"big","type":"long"},
	{"name":"single","type":"float"},{"name":"double","type":"double"},{"name":"text","type":"string"},{"name":"blob","type":"bytes"},
	{"name":"pair","type":{"type":"fixed","name":"Pair","size":2}},{"name":"suit","type":{"type":"enum","name":"other.Suit","symbols":["A","B"]}},
	{"name":"list","type":{"type":"array","items":["null","Pair","other.Suit",{"type":"array","items":"null"}]}},
	{"name":"table","type":{"type":"map","values":{"type":"long","logicalType":"timestamp-millis"}}},{"name":"next","type":["null","All"]}]}`

const oneOfEverything = `{"flag":true,"small":-2147483648,"big":9223372036854775807,"single":0.1,"double":"-Infinity","text":"é\"\n🙂","blob":"\u0000ÿ",` +
	`"pair":"ab","suit":"B","list":[null,{"n.Pair":"cd"},{"other.Suit":"A"},{"array":[null,null]},{"array":[]}],"table":{"k":1},"next":null}`

func toBinary(t testing.TB, schema, text string) ([]byte, error) {
	root, err := compile(schema)
	require.NoError(t, err)
	data, err := newAvroWriter().framed(root, []byte(text))
	return data[frameSize:], err
}

func toJSON(t testing.TB, schema string, data []byte) (string, error) {
	root, err := compile(schema)
	require.NoError(t, err)
	text, err := appendAvroAsJSON(nil, root, data)
	return string(text), err
}

func TestAvroIsTheLibrarys(t *testing.T) {
	for _, text := range []string{oneOfEverything, strings.Replace(oneOfEverything, `"next":null`, `"next":{"n.All":`+oneOfEverything+`}`, 1)} {
		var value any
		require.NoError(t, avro.MustParse(everything).DecodeJSON([]byte(text), &value, avro.TaggedUnions()))
		want, err := avro.MustParse(everything).Encode(value)
		require.NoError(t, err)
		// This sorts the members, and so takes them out of the schema's order.
		var members map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(text), &members))
		shuffled, _ := json.MarshalIndent(members, "", " ")
		for _, form := range []string{text, string(shuffled)} {
			got, err := toBinary(t, everything, form)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		back, err := toJSON(t, everything, want)
		require.NoError(t, err)
		assert.Equal(t, text, back)
	}
}

func TestDefaultsAreFilledIn(t *testing.T) {
	const schema = `{"type":"record","name":"R","fields":[{"name":"a","type":["null","int"],"default":null},{"name":"b","type":["string","null"],"default":"x"},
		{"name":"c","type":{"type":"bytes","logicalType":"decimal","precision":4,"scale":2},"default":"\u00ff"},{"name":"n","type":"null","default":null},
		{"name":"d","type":{"type":"record","name":"D","fields":[{"name":"at","type":{"type":"int","logicalType":"date"}}]},"default":{"at":3}},
		{"name":"e","type":{"type":"array","items":"D"},"default":[{"at":4}]}]}`
	data, err := toBinary(t, schema, `{}`)
	require.NoError(t, err)
	text, err := toJSON(t, schema, data)
	require.NoError(t, err)
	assert.Equal(t, `{"a":null,"b":{"string":"x"},"c":"ÿ","n":null,"d":{"at":3},"e":[{"at":4}]}`, text)
}

func TestMisfitsAreNamed(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"flag":true`, `"flag":1`, ".flag: it is a JSON number, and the schema has boolean"},
		{`"flag":true,`, ``, ": it lacks the field flag, which has no default"},
		{`"flag":true`, `"flag":true,"flag":true`, ": it has the field flag twice"},
		{`"flag"`, `"flog"`, `: n.All has no field "flog", only flag, small,`},
		{`-2147483648`, `-2147483649`, ".small: it must be a whole number of 32 bits"},
		{`9223372036854775807`, `1.5`, ".big: it must be a whole number of 64 bits"},
		{`0.1`, `1e39`, ".single: it must be a number that a float holds"},
		{`0.1`, `"1"`, ".single: it must be a number"},
		{`ÿ`, `€`, ".blob: it must be a string with a character from"},
		{`"ab"`, `"abc"`, ".pair: it must have 2 bytes"},
		{`"suit":"B"`, `"suit":"C"`, ".suit: it must be one of A, B"},
		{`{"n.Pair":"cd"}`, `"cd"`, ".list[1]: a union's value is written as"},
		{`{"n.Pair":"cd"}`, `{"n.Pair":"cd","null":null}`, ".list[1]: a union's value is written as"},
		{`{"n.Pair":"cd"}`, `{}`, ".list[1]: a union's value is written as"},
		{`[null,null]`, `[null,1]`, ".list[3][1]: it is a JSON number"},
	} {
		_, err := toBinary(t, everything, strings.Replace(oneOfEverything, c.old, c.new, 1))
		assert.True(t, strings.HasPrefix(fmt.Sprint(err), c.want), "%s gave %v", c.new, err)
	}
}

func TestSmallInputsDoNotSwell(t *testing.T) {
	empties := "[" + strings.Repeat("{},", 100_000) + "{}]"
	var nulls []string
	for i := range 100 {
		nulls = append(nulls, fmt.Sprintf(`{"name":"f%d","type":"null","default":null}`, i))
	}
	for _, fields := range []string{`{"name":"a","type":"string","default":"` + strings.Repeat("x", 1<<16) + `"}`, strings.Join(nulls, ",")} {
		_, err := toBinary(t, `{"type":"array","items":{"type":"record","name":"R","fields":[`+fields+`]}}`, empties)
		assert.ErrorIs(t, err, errSwollen)
	}
	_, err := toJSON(t, `{"type":"array","items":{"type":"record","name":"R","fields":[{"name":"`+strings.Repeat("x", 999)+`","type":"null"}]}}`, []byte("\xfe\xff\xff\xff\xff\xff\x01\x00"))
	assert.ErrorIs(t, err, errTooLong)

	const chain = `{"type":"record","name":"R","fields":[{"name":"r","type":["null","R"]}]}`
	_, err = toBinary(t, chain, strings.Repeat(`{"r":{"R":`, 200)+`{"r":null}`+strings.Repeat("}}", 200))
	assert.ErrorIs(t, err, errTooDeep)
	_, err = toJSON(t, chain, []byte(strings.Repeat("\x02", 200)+"\x00"))
	assert.ErrorIs(t, err, errTooDeep)
}

// FuzzAvroJSON checks that any bytes which can be read give JSON that can be written, and then read as the same.
func FuzzAvroJSON(f *testing.F) {
	seed, _ := toBinary(f, everything, oneOfEverything)
	for i := range len(seed) + 1 {
		f.Add(seed[:i])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := toJSON(t, everything, data)
		if err != nil {
			return
		}
		require.True(t, json.Valid([]byte(text)), text)
		data, err = toBinary(t, everything, text)
		again, readErr := toJSON(t, everything, data)
		require.NoError(t, errors.Join(err, readErr))
		require.Equal(t, text, again)
	})
}
