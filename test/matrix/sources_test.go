package matrix

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/samples"
)

// source is a database with a table, things, that has an id, a label and a column for each value.
type source struct {
	// name is also its kind, and settings follow that in a pipeline file.
	name, settings, table string
	values                []value
	// rows counts those that one call of insert adds, from an id up.
	rows    int
	insert  func(firstID int)
	relabel func(label string)
}

// value is what one row has in one column. Every other row has NULL there.
type value struct {
	column, declared string
	row              int
	kind             kind
	want             string
}

func valuesOf(t *testing.T, rows [][]samples.Case, families map[string]kind) (values []value) {
	for r, cases := range rows {
		for i, c := range cases {
			k := kindOf(c.Declared, families)
			want, err := spell(k, c.Want)
			require.NoError(t, err)
			values = append(values, value{samples.Column(r, i), c.Declared, r, k, plain(k, want)})
		}
	}
	return values
}

func relabeling(label string) string { return "UPDATE things SET label = '" + label + "' WHERE id = 0" }

func postgresSource(t *testing.T) source {
	db := harness.Postgres(t)
	db.AdminExec("ALTER DATABASE " + db.Name + " SET lc_monetary = 'C'")
	db.Exec(samples.PostgresTypes + ";" + samples.Create(samples.Postgres, "label text"))
	return source{
		name: "postgres", settings: fmt.Sprintf("postgres: {url: %q}", db.URL), table: "public.things",
		values: valuesOf(t, samples.Postgres, map[string]kind{"box[]": verbatim}), rows: len(samples.Postgres),
		insert:  func(id int) { db.Exec(samples.Insert(samples.Postgres, id)) },
		relabel: func(label string) { db.Exec(relabeling(label)) },
	}
}

func mssqlSource(t *testing.T) source {
	db := harness.MSSQL(t)
	db.Exec(samples.Create(samples.MSSQL, "label nvarchar(20) NULL"))
	db.EnableCDC("dbo", "things")
	return source{
		name: "mssql", settings: fmt.Sprintf("mssql: {url: %q}", db.URL), table: "dbo.things",
		values: valuesOf(t, samples.MSSQL, map[string]kind{"bit": boolean, "float": double}), rows: len(samples.MSSQL),
		insert:  func(id int) { db.Exec(samples.Insert(samples.MSSQL, id)) },
		relabel: func(label string) { db.Exec(relabeling(label)) },
	}
}

func mysqlSource(t *testing.T) source {
	families := map[string]kind{"bit(1)": boolean, "bit": binary, "point": binary, "float": single}
	rows := make([][]samples.Case, 1)
	for _, pairs := range samples.MySQL {
		for i := 1; i < len(pairs); i += 2 {
			rows[0] = append(rows[0], samples.Case{Declared: pairs[0], Literal: pairs[i], Want: pairs[i+1]})
		}
	}
	values := valuesOf(t, rows, families)
	for i := range values {
		values[i].want = plain(values[i].kind, fromJSON(values[i].kind, rows[0][i].Want.(string)))
	}
	db := harness.MySQL(t)
	db.Exec(samples.Create(rows, "label text"))
	return source{
		name: "mysql", settings: fmt.Sprintf("mysql: {url: %q}", db.URL), table: db.Name + ".things", values: values, rows: 1,
		insert:  func(id int) { db.Exec("SET time_zone = '+09:00', sql_mode = ''; " + samples.Insert(rows, id)) },
		relabel: func(label string) { db.Exec(relabeling(label)) },
	}
}

// mongoValues are a declared type, a value in Extended JSON, and its text.
var mongoValues = [][3]string{
	{"boolean", `true`, "true"},
	{"integer", `-2147483648`, "-2147483648"},
	{"bigint", `{"$numberLong":"9223372036854775807"}`, "9223372036854775807"},
	{"double precision", `0.30000000000000004`, "0.30000000000000004"},
	{"double precision", `{"$numberDouble":"NaN"}`, "NaN"},
	{"numeric", `{"$numberDecimal":"-12345678901234567890123456789012.30"}`, "-12345678901234567890123456789012.30"},
	{"numeric(9,2)", `1.87`, "1.87"},
	{"text", `"a\t\"'\\é😀 "`, "a\t\"'\\é😀 "},
	{"text", `{"$oid":"65e07a400000000000000001"}`, "65e07a400000000000000001"},
	{"bytea", `{"$binary":{"base64":"AP8=","subType":"00"}}`, "00ff"},
	{"uuid", `{"$uuid":"00112233-4455-6677-8899-aabbccddeeff"}`, "00112233-4455-6677-8899-aabbccddeeff"},
	{"timestamptz", `{"$date":{"$numberLong":"-1"}}`, "1969-12-31 23:59:59.999"},
	{"date", `{"$date":"2024-02-29T00:00:00Z"}`, "2024-02-29"},
	{"text[]", `["a,b",null]`, `["a,b",null]`},
	{"json", `{"b":[1,{"a":null}],"a":"é"}`, `{"b":[1,{"a":null}],"a":"é"}`},
	{"json", `{"$timestamp":{"t":4294967295,"i":1}}`, `{"$timestamp":{"t":4294967295,"i":1}}`},
	{"json", `{"$regularExpression":{"pattern":"^a","options":"i"}}`, `{"$regularExpression":{"pattern":"^a","options":"i"}}`},
	{"json", `{"$maxKey":1}`, `{"$maxKey":1}`},
}

func mongoSource(t *testing.T) source {
	db := harness.Mongo(t)
	things := db.DB.Collection("things")
	s := source{name: "mongo", table: db.Name + ".things", rows: 1}
	var columns, members []string
	for i, v := range mongoValues {
		name, k := samples.Column(0, i), kindOf(v[0], nil)
		s.values = append(s.values, value{name, v[0], 0, k, plain(k, v[2])})
		columns, members = append(columns, fmt.Sprintf("%s: %q", name, v[0])), append(members, fmt.Sprintf("%q: %s", name, v[1]))
	}
	s.settings = fmt.Sprintf("mongo: {url: %q}, tables: [{name: %s, columns: {id: {path: _id, type: integer}, label: text, %s}}]", db.URL, s.table, strings.Join(columns, ", "))
	s.insert = func(id int) {
		var doc bson.Raw
		require.NoError(t, bson.UnmarshalExtJSON(fmt.Appendf(nil, `{"_id": %d, %s}`, id, strings.Join(members, ", ")), false, &doc))
		_, err := things.InsertOne(t.Context(), doc)
		require.NoError(t, err)
	}
	s.relabel = func(label string) {
		_, err := things.UpdateByID(t.Context(), 0, bson.M{"$set": bson.M{"label": label}})
		require.NoError(t, err)
	}
	return s
}
