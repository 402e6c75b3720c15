package sink

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"braid/pkg/row"
	"braid/pkg/spec"
)

const (
	parked   = "(parked)"
	longtext = "longtext"
	awkward  = "a'b\"c\\N\t\n\r\\.`é😀\x1a "
)

// valueCase is a value, and what a column of each database makes of it.
type valueCase struct {
	from            row.Type
	text            string
	postgres, mysql holding
}

// holding is a column's type, and the server's text for the value if that is not the case's own.
type holding struct{ sql, want string }

var (
	textType, int32Type, int64Type = row.Of(row.Text), row.Of(row.Int32), row.Of(row.Int64)
	realType, doubleType, numeric  = row.Of(row.Float32), row.Of(row.Float64), row.Of(row.Decimal)
	zonedType, dateType, bytesType = row.Of(row.TimestampTZ), row.Of(row.Date), row.Of(row.Bytes)
)

var createdCases = []valueCase{
	{row.Of(row.Bool), "t", holding{"boolean", ""}, holding{"tinyint(1)", "1"}},
	{row.Of(row.Int16), "-32768", holding{"smallint", ""}, holding{"smallint", ""}},
	{int32Type, "2147483647", holding{"integer", ""}, holding{"int", ""}},
	{int64Type, "-9223372036854775808", holding{"bigint", ""}, holding{"bigint", ""}},
	{realType, "3.4028235e+38", holding{"real", ""}, holding{"float", "3.40282e38"}},
	{realType, "0.1", holding{"real", ""}, holding{"float", ""}},
	{doubleType, "0.30000000000000004", holding{"double precision", ""}, holding{"double", ""}},
	{doubleType, "-0", holding{"double precision", ""}, holding{"double", ""}},
	{doubleType, "5e-324", holding{"double precision", ""}, holding{"double", ""}},
	{doubleType, "NaN", holding{"double precision", ""}, holding{"double", parked}},
	{money, "-123456.70", holding{"numeric(8,2)", ""}, holding{"decimal(8,2)", ""}},
	{money, "NaN", holding{"numeric(8,2)", ""}, holding{"decimal(8,2)", parked}},
	{row.Type{Kind: row.Decimal, Precision: 65}, strings.Repeat("9", 65), holding{"numeric(65,0)", ""}, holding{"decimal(65,0)", ""}},
	{row.Type{Kind: row.Decimal, Precision: 66}, strings.Repeat("9", 66), holding{"numeric(66,0)", ""}, holding{longtext, ""}},
	{numeric, "1.50", holding{"numeric", ""}, holding{longtext, ""}},
	{numeric, "-Infinity", holding{"numeric", ""}, holding{longtext, ""}},
	{textType, awkward, holding{"text", ""}, holding{longtext, ""}},
	{textType, `\N`, holding{"text", ""}, holding{longtext, ""}},
	{textType, "NULL", holding{"text", ""}, holding{longtext, ""}},
	{textType, "", holding{"text", ""}, holding{longtext, ""}},
	{textType, "a\x00b", holding{"text", parked}, holding{longtext, ""}},
	{row.Type{Kind: row.Text, Flavor: row.Char}, "a  ", holding{"text", ""}, holding{longtext, ""}},
	{bytesType, `\x00ff5c27`, holding{"bytea", ""}, holding{"longblob", "\x00\xff\\'"}},
	{row.Of(row.UUID), "00112233-4455-6677-8899-aabbccddeeff", holding{"uuid", ""}, holding{"char(36)", ""}},
	{jsonType, `{"b":1.10,  "b":"\u0000"}`, holding{"json", ""}, holding{longtext, ""}},
	{row.Type{Kind: row.JSON, Flavor: row.JSONB}, `{"b": [1.10, null, "é\n"], "aa": {}}`, holding{"jsonb", ""}, holding{longtext, ""}},
	{dateType, "0001-01-01", holding{"date", ""}, holding{"date", ""}},
	{dateType, "0044-03-15 BC", holding{"date", ""}, holding{"date", parked}},
	{dateType, "infinity", holding{"date", ""}, holding{"date", parked}},
	{dateType, "-infinity", holding{"date", ""}, holding{"date", "0000-00-00"}},
	{row.Of(row.Time), "24:00:00", holding{"time without time zone", ""}, holding{"time(6)", "24:00:00.000000"}},
	{row.Type{Kind: row.Time, Precision: 7}, "23:59:59.9999999", holding{"text", ""}, holding{longtext, ""}},
	{row.Of(row.TimeTZ), "01:02:03.000004+05:30", holding{"time with time zone", ""}, holding{longtext, ""}},
	{row.Type{Kind: row.Timestamp}, "2020-10-10 10:10:10", holding{"timestamp(0) without time zone", ""}, holding{"datetime", ""}},
	{stamp, "9999-12-31 23:59:59.999999", holding{"timestamp without time zone", ""}, holding{"datetime(6)", ""}},
	{stamp, "294276-12-31 23:59:59", holding{"timestamp without time zone", ""}, holding{"datetime(6)", parked}},
	{zonedType, "1969-12-31 23:59:59.5+00", holding{"timestamp with time zone", ""}, holding{"datetime(6)", "1969-12-31 23:59:59.500000"}},
	{fineZoned, "2024-01-01 12:00:00.1234567-02:30", holding{"text", ""}, holding{longtext, ""}},
	{row.Of(row.Interval), "1 year 2 mons -3 days +04:05:06.7", holding{"interval", ""}, holding{longtext, ""}},
	{row.ArrayOf(int32Type), "{{1,NULL},{3,4}}", holding{"integer[]", ""}, holding{longtext, "[[1,null],[3,4]]"}},
	{row.ArrayOf(textType), `{"a,\"b'\\",NULL,"NULL",""}`, holding{"text[]", ""}, holding{longtext, `["a,\"b'\\",null,"NULL",""]`}},
	{row.ArrayOf(bytesType), `[0:0]={"\\x00"}`, holding{"bytea[]", ""}, holding{longtext, `"[0:0]={\"\\\\x00\"}"`}},
}

// Each database has its own ways to change a value without a word.
var userCases = []valueCase{
	{textType, "278", holding{"smallint", ""}, holding{"smallint", ""}},
	{textType, "278 bytes", holding{"smallint", parked}, holding{"smallint", parked}},
	{textType, "", holding{"integer", parked}, holding{"int", parked}},
	{int64Type, "32768", holding{"smallint", parked}, holding{"smallint", parked}},
	{int64Type, "-1", holding{"oid", parked}, holding{"tinyint unsigned", parked}},
	{int64Type, "5", holding{"price", "5.00"}, holding{"decimal(5,2) zerofill", "005.00"}},
	{numeric, "18446744073709551615", holding{"bigint", parked}, holding{"bigint unsigned", ""}},
	{numeric, "1.5", holding{"integer", parked}, holding{"int", parked}},
	{numeric, "1.505", holding{"price", parked}, holding{"decimal(8,2)", parked}},
	{numeric, "1.500", holding{"numeric(8,2)", "1.50"}, holding{"decimal(8,2)", "1.50"}},
	{numeric, "150", holding{"numeric(3,-2)", parked}, holding{"decimal(2,0)", parked}},
	{doubleType, "1.87", holding{"numeric(8,2)", ""}, holding{"double(8,2)", ""}},
	{doubleType, "1.875", holding{"numeric(8,2)", parked}, holding{"double(8,2)", parked}},
	{doubleType, "0.30000000000000004", holding{"real", parked}, holding{"float", parked}},
	{int64Type, "9007199254740993", holding{"double precision", parked}, holding{"double", parked}},
	{int32Type, "1", holding{"boolean", "t"}, holding{"bit(1)", "\x01"}},
	{int32Type, "2", holding{"boolean", parked}, holding{"bit(1)", parked}},
	{bytesType, `\x0141`, holding{"text", ""}, holding{"bit(10)", "\x01A"}},
	{int32Type, "24", holding{"varchar(1)", parked}, holding{"year", parked}},
	{int32Type, "0", holding{"varchar(1)", ""}, holding{"year", "0000"}},
	{textType, "é😀", holding{"varchar(2)", ""}, holding{"varchar(2)", ""}},
	{textType, "ab ", holding{"varchar(2)", parked}, holding{"varchar(2)", parked}},
	{textType, "a ", holding{"char(3)", parked}, holding{"char(3)", parked}},
	{textType, "a", holding{"char(3)", "a  "}, holding{"char(3)", ""}},
	{textType, strings.Repeat("é", 127) + "  ", holding{"name", parked}, holding{"tinytext", parked}},
	{textType, "é€", holding{"citext", ""}, holding{"varchar(9) CHARACTER SET latin1", ""}},
	{textType, "名", holding{"inet", parked}, holding{"varchar(9) CHARACTER SET latin1", parked}},
	{textType, "😀", holding{"tsquery", parked}, holding{"varchar(9) CHARACTER SET utf8mb3", parked}},
	{textType, "名", holding{"xml", ""}, holding{"varchar(9) CHARACTER SET sjis", ""}},
	{textType, "so's", holding{"mood", ""}, holding{"enum('so''s','b')", ""}},
	{textType, "B", holding{"mood", parked}, holding{"enum('so''s','b')", parked}},
	{textType, "2", holding{"mood", parked}, holding{"enum('so''s','b')", parked}},
	{textType, "a,b", holding{"bit(3)", parked}, holding{"set('a','b')", ""}},
	{textType, "b,a", holding{"varchar(3)", ""}, holding{"set('a','b')", parked}},
	{textType, "192.0.2.1/24", holding{"inet", ""}, holding{"varbinary(12)", ""}},
	{textType, "(1.005,2)", holding{"pair", parked}, holding{"binary(12)", parked}},
	{row.Of(row.UUID), "41414141-4141-4141-4141-414141414141", holding{"text", ""}, holding{"binary(16)", "AAAAAAAAAAAAAAAA"}},
	{stamp, "2024-01-01 00:00:00.5", holding{"timestamp(0)", parked}, holding{"datetime", parked}},
	{stamp, "2024-01-01 12:00:00", holding{"date", parked}, holding{"date", parked}},
	{zonedType, "2024-01-01 12:00:00+02", holding{"timestamptz", "2024-01-01 10:00:00+00"}, holding{"datetime", "2024-01-01 10:00:00"}},
	{zonedType, "2040-01-01 00:00:00+00", holding{"timestamp", "2040-01-01 00:00:00"}, holding{"timestamp", parked}},
	{textType, "2024-02-30", holding{"date", parked}, holding{"date", parked}},
	{row.Of(row.Interval), "-838:59:59", holding{"interval hour", parked}, holding{"time", ""}},
	{row.Of(row.Interval), "04:05:06.7", holding{"time", ""}, holding{"time", parked}},
	{jsonType, `{"bb":1e2,"a":[1.50,"\u00e9"]}`, holding{"jsonb", `{"a": [1.50, "é"], "bb": 100}`}, holding{"json", `{"a": [1.5, "é"], "bb": 100.0}`}},
	{jsonType, `[0.12345678901234567890]`, holding{"jsonb", ""}, holding{"json", parked}},
	{jsonType, `{"a":1,"a":2}`, holding{"jsonb", parked}, holding{"json", parked}},
	{jsonType, `"\ud800"`, holding{"jsonb", parked}, holding{"json", parked}},
	{row.ArrayOf(numeric), "{1.5,NULL}", holding{"price[]", "{1.50,NULL}"}, holding{"json", "[1.5, null]"}},
	{row.ArrayOf(textType), "{abc}", holding{"varchar(2)[]", parked}, holding{"varchar(2)", parked}},
	{textType, "{1,2}", holding{"integer[]", ""}, holding{"json", parked}},
}

func (d *database) holding(c valueCase) holding {
	if d.kind == spec.Postgres {
		return c.postgres
	}
	return c.mysql
}

func schemaOfCases(cases []valueCase) row.Schema {
	columns := []row.Column{column("id", row.Int64)}
	for i, c := range cases {
		columns = append(columns, row.Column{Name: fmt.Sprint("c", i), Type: c.from})
	}
	return keyed(1, columns...)
}

// requireValues writes a row for each case, by each path: statements, the loader, and a merge.
func requireValues(b *bench, cases []valueCase) {
	var all, good []row.Row
	for i, c := range cases {
		r := append(idKey(i), make(row.Row, len(cases))...)
		r[1+i] = parse(b.t, c.from, c.text)
		if all = append(all, r); b.holding(c).want != parked {
			good = append(good, r)
		}
	}
	var padding []row.Row
	for id := range 100 {
		padding = append(padding, append(idKey(1000+id), make(row.Row, len(cases))...))
	}
	for path, rows := range [][]row.Row{append(good, padding...), append(good, padding...), all, append(all, padding...)} {
		if path >= 2 {
			b.exec("DELETE FROM things")
		}
		codes := b.apply(rows...)
		for i, c := range cases {
			value := b.pick(fmt.Sprintf("format('%%s', c%d)", i), fmt.Sprintf("concat(c%d)", i))
			got := b.strings(fmt.Sprintf("SELECT %s FROM things WHERE id = %d", value, i))
			want := cmp.Or(b.holding(c).want, c.text)
			if want == parked && (len(got) > 0 || path >= 2 && codes[i] != "sql.inexact") || want != parked && (len(got) != 1 || got[0] != want) {
				b.t.Errorf("path %d, %v %q as %s: got %q and %q, want %q", path, c.from, c.text, b.holding(c).sql, got, codes[i], want)
			}
		}
		if b.t.Failed() {
			return
		}
	}
}

// typesOf lists a table's columns after the first, as the catalog spells them.
func (d *database) typesOf(table string) []string {
	if d.kind == spec.MySQL {
		return d.inCatalog("column_type", "columns", "table_name = '"+table+"' ORDER BY ordinal_position")[1:]
	}
	return d.strings("SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '" + table + "'::regclass AND attnum > 1 ORDER BY attnum")
}

func TestSQLCreatedColumns(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		if d.kind == spec.Postgres {
			d.admin("ALTER DATABASE " + d.name + " SET TimeZone = 'UTC'")
		}
		b := d.bench("things", schemaOfCases(createdCases))
		for i, got := range d.typesOf("things") {
			if c := createdCases[i]; got != d.holding(c).sql {
				t.Errorf("%v gets a column of %s, want %s", c.from, got, d.holding(c).sql)
			}
		}
		requireValues(b, createdCases)
	})
}

func TestSQLUsersColumns(t *testing.T) {
	inBoth(t, func(_ *testing.T, d *database) {
		if d.kind == spec.Postgres {
			d.admin("ALTER DATABASE " + d.name + " SET TimeZone = 'UTC'")
			d.exec("CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('so''s', 'b'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a price, b int)")
		}
		columns := []string{"id bigint PRIMARY KEY"}
		for i, c := range userCases {
			columns = append(columns, fmt.Sprint("c", i, " ", d.holding(c).sql))
		}
		d.exec("CREATE TABLE things (" + strings.Join(columns, ", ") + ")")
		requireValues(d.bench("things", schemaOfCases(userCases)), userCases)
	})
}

// Each type that a created column holds can be a key too.
func TestSQLKeyTypes(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		var columns []row.Column
		var key row.Row
		for i, c := range createdCases {
			if d.holding(c).want != parked {
				columns, key = append(columns, row.Column{Name: fmt.Sprint("k", i), Type: c.from}), append(key, parse(t, c.from, c.text))
			}
			if len(key) < 8 && i < len(createdCases)-1 {
				continue
			}
			table := fmt.Sprint("keys", i)
			b := d.bench(table, keyed(len(key), append(columns, column("name", row.Text))...))
			b.stores(append(key, text("first")))
			b.stores(append(key, text("second")))
			d.expect("SELECT name FROM "+table, "second")
			b.stores(key)
			d.expect("SELECT name FROM " + table)
			columns, key = nil, nil
		}
	})
}

func TestSQLWidening(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		schemaOf := func(types ...row.Type) row.Schema {
			cases := make([]valueCase, len(types))
			for i := range cases {
				cases[i].from = types[i]
			}
			return schemaOfCases(cases)
		}
		one, wide := row.NewInt(row.Int32, 1), row.Type{Kind: row.Decimal, Precision: 9, Scale: 4}
		before := d.bench("things", schemaOf(int32Type, money, row.Type{Kind: row.Timestamp}, int64Type, int32Type))
		before.stores(append(idKey(1), one, parse(t, money, "123456.78"), row.Value{}, idKey(1)[0], one))
		d.exec("ALTER TABLE things " + d.pick("ALTER c4 TYPE smallint", "MODIFY c4 smallint"))

		// What shrinks stays wide, and a type that the user chose stays as it is.
		after := d.bench("things", schemaOf(int64Type, wide, stamp, int32Type, int64Type, dateType))
		want := d.pick("bigint|numeric(10,4)|timestamp without time zone|bigint|smallint|date", "bigint|decimal(10,4)|datetime(6)|bigint|smallint|date")
		if got := strings.Join(d.typesOf("things"), "|"); got != want {
			t.Fatalf("the columns are %s, want %s", got, want)
		}
		if d.expect("SELECT concat(c1) FROM things", "123456.7800"); after.ledger.Basis.TargetID != before.ledger.Basis.TargetID {
			t.Fatal("widening should not reload the table")
		}
		if texts := d.bench("things", schemaOf(int64Type, wide, textType)); d.typesOf("things")[2] != d.pick("text", longtext) || texts.ledger.Basis.TargetID == after.ledger.Basis.TargetID {
			t.Fatalf("a change to text gave %v, and should reload the table", d.typesOf("things"))
		}
	})
}
