package mssql

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"braid/pkg/row"
)

// typeCases give, for each SQL Server type, its row type and then literals with
// the text of their values. Those that can be keys are in the server's order.
var typeCases = []struct {
	declared, rowType string
	key               bool
	values            []string
}{
	{"bit", "boolean", true, []string{"0", "f", "1", "t"}},
	{"tinyint", "smallint", true, []string{"0", "0", "255", "255"}},
	{"smallint", "smallint", true, []string{"-32768", "-32768", "32767", "32767"}},
	{"int", "integer", true, []string{"-2147483648", "-2147483648", "2147483647", "2147483647"}},
	{"bigint", "bigint", true, []string{"-9223372036854775808", "-9223372036854775808", "0", "0", "9223372036854775807", "9223372036854775807"}},
	{"real", "real", true, []string{"0.1", "0.1", "3.4e38", "3.4e+38"}},
	{"float", "double precision", true, []string{"-1.7976931348623157e308", "-1.7976931348623157e+308", "0.1", "0.1"}},
	{"decimal(38,10)", "numeric(38,10)", true, []string{"-0.0000000001", "-0.0000000001", "0", "0.0000000000", "9999999999999999999999999999.9999999999", "9999999999999999999999999999.9999999999"}},
	{"numeric(5,0)", "numeric(5,0)", true, []string{"-99999", "-99999", "7", "7"}},
	{"money", "numeric(19,4)", true, []string{"-922337203685477.5808", "-922337203685477.5808", "1.5", "1.5000", "922337203685477.5807", "922337203685477.5807"}},
	{"smallmoney", "numeric(10,4)", true, []string{"-214748.3648", "-214748.3648", "0.0001", "0.0001"}},
	{"char(3)", "char", true, []string{"'a'", "a  ", "N'é€'", "é€ "}},
	{"nchar(3)", "char", true, []string{"N'a'", "a  ", "N'名'", "名  "}},
	{"varchar(20)", "text", true, []string{"''", "", "'a''b'", "a'b", "'a-c'", "a-c", "'ab'", "ab", "'B'", "B"}},
	{"nvarchar(20)", "text", true, []string{"N'ab'", "ab", "N'a-c'", "a-c", "N'z😀名'", "z😀名"}},
	{"sysname", "text", false, []string{"N'name'", "name"}},
	{"varchar(max)", "text", false, []string{"''", "", "REPLICATE(CAST('x' AS varchar(max)), 20000)", strings.Repeat("x", 20000)}},
	{"nvarchar(max)", "text", false, []string{"REPLICATE(CAST(N'名😀' AS nvarchar(max)), 5000)", strings.Repeat("名😀", 5000)}},
	{"text", "text", false, []string{"''", "", "'old'", "old"}},
	{"ntext", "text", false, []string{"N'名'", "名"}},
	{"xml", "xml", false, []string{`N'<a b="1">名</a>'`, `<a b="1">名</a>`}},
	{"hierarchyid", "opaque", true, []string{"'/1/'", "/1/", "'/1/2/'", "/1/2/"}},
	{"binary(3)", "bytea", true, []string{"0x01", `\x010000`, "0xFFFFFF", `\xffffff`}},
	{"varbinary(8)", "bytea", true, []string{"0x", `\x`, "0x0102", `\x0102`}},
	{"varbinary(max)", "bytea", false, []string{"0x", `\x`, "0x00FF", `\x00ff`}},
	{"image", "bytea", false, []string{"0x00FF", `\x00ff`}},
	{"geometry", "bytea", false, []string{"0x00000000010C000000000000F03F0000000000000040", `\x00000000010c000000000000f03f0000000000000040`}},
	{"geography", "bytea", false, []string{"0xE6100000010C000000000000F03F0000000000000040", `\xe6100000010c000000000000f03f0000000000000040`}},
	{"uniqueidentifier", "uuid", true, []string{"'FF112233-4455-6677-8899-AABBCCDDEE00'", "ff112233-4455-6677-8899-aabbccddee00", "'00112233-4455-6677-8899-AABBCCDDEEFF'", "00112233-4455-6677-8899-aabbccddeeff"}},
	{"date", "date", true, []string{"'0001-01-01'", "0001-01-01", "'1969-12-31'", "1969-12-31", "'9999-12-31'", "9999-12-31"}},
	{"time(0)", "time(0)", true, []string{"'00:00:00'", "00:00:00", "'23:59:59'", "23:59:59"}},
	{"time", "time(7)", true, []string{"'00:00:00.0000001'", "00:00:00.0000001", "'23:59:59.9999999'", "23:59:59.9999999"}},
	{"smalldatetime", "timestamp(0)", true, []string{"'1900-01-01T00:00:00'", "1900-01-01 00:00:00", "'2079-06-06T23:59:00'", "2079-06-06 23:59:00"}},
	{"datetime", "timestamp(3)", true, []string{"'1753-01-01T00:00:00.003'", "1753-01-01 00:00:00.003", "'1753-01-01T00:00:00.007'", "1753-01-01 00:00:00.007", "'9999-12-31T23:59:59.997'", "9999-12-31 23:59:59.997"}},
	{"datetime2(4)", "timestamp(4)", true, []string{"'1969-12-31T23:59:59.9999'", "1969-12-31 23:59:59.9999"}},
	{"datetime2", "timestamp(7)", true, []string{"'0001-01-01T00:00:00'", "0001-01-01 00:00:00", "'9999-12-31T23:59:59.9999999'", "9999-12-31 23:59:59.9999999"}},
	{"datetimeoffset", "timestamptz(7)", true, []string{"'2024-02-29T00:30:00.1234567+05:45'", "2024-02-29 00:30:00.1234567+05:45", "'2024-02-28T12:00:00-14:00'", "2024-02-28 12:00:00-14"}},
}

func TestEveryTypeFromLogAndSnapshot(t *testing.T) {
	var ddl, inserts string
	var names []string
	for i, c := range typeCases {
		names = append(names, fmt.Sprint("t", i))
		ddl += fmt.Sprintf("CREATE TABLE t%d (id int IDENTITY PRIMARY KEY, v %s NULL);", i, c.declared)
		for pair := range slices.Chunk(c.values, 2) {
			inserts += fmt.Sprintf("INSERT t%d VALUES (%s);", i, pair[0])
		}
		inserts += fmt.Sprintf("INSERT t%d DEFAULT VALUES;", i)
	}
	f := captured(t, ddl, names...)
	f.Run(inserts)
	logged := make([][]row.Row, len(names))
	for _, c := range f.drain() {
		logged[c.Table] = append(logged[c.Table], c.After)
	}
	for i, c := range typeCases {
		typ := f.tables[i].Topic.Schema.Columns[1].Type
		if typ.String() != c.rowType {
			t.Errorf("%s is described as %s, want %s", c.declared, typ, c.rowType)
		}
		var want []string
		for pair := range slices.Chunk(c.values, 2) {
			want = append(want, fmt.Sprint(len(want)+1, ",", pair[1]))
		}
		copied := f.snapshot(i, 100)
		f.equal(showRows(copied), append(want, fmt.Sprint(len(want)+1, ",NULL"))...)
		if !slices.EqualFunc(copied, logged[i], slices.Equal) || copied[0][1].Kind() != typ.Kind {
			t.Errorf("%s: the log has %v, the snapshot %v", c.declared, logged[i], copied)
		}
	}
}

// Chunks of one row make every value a bound, which must compare exactly as the stored value does.
func TestEveryKeyTypeResumesAndIsFound(t *testing.T) {
	f := withoutCDC(t)
	for i, c := range typeCases {
		if !c.key {
			continue
		}
		name := fmt.Sprint("t", i)
		f.Run(fmt.Sprintf("CREATE TABLE %s (k %s, n int, PRIMARY KEY (k, n DESC))", name, c.declared))
		var want []string
		for pair := range slices.Chunk(c.values, 2) {
			f.Run(fmt.Sprintf("INSERT %s VALUES (%s, 1), (%[2]s, 2)", name, pair[0]))
			want = append(want, pair[1]+",2", pair[1]+",1")
		}
		f.describe(name)
		rows := f.snapshot(0, 1)
		f.equal(showRows(rows), want...)
		var found []row.Row
		for _, key := range rows {
			f.check(f.source.Lookup(f.ctx, 0, []row.Row{key}, f.collect(&found)))
		}
		f.equal(showRows(found), want...)
	}
}

func TestColumnsThatTheServerFills(t *testing.T) {
	f := captured(t, "CREATE TABLE t (id int PRIMARY KEY, stamp rowversion, twice AS id * 2, anything sql_variant)", "t")
	unavailable := f.description("t").Unavailable
	f.equal([]string{unavailable["twice"].Code, unavailable["anything"].Code}, "mssql.computed_column", "mssql.type")
	f.Run("INSERT t (id) VALUES (1)")
	logged := f.drain()[0].After
	if copied := f.snapshot(0, 10)[0]; !slices.Equal(logged, copied) || len(logged[1].Str()) != 8 {
		t.Errorf("the log has %v, the snapshot %v", logged, copied)
	}
}

func TestTextInAnotherCodePageIsReadFromTheTable(t *testing.T) {
	f := captured(t, "CREATE TABLE t (id int PRIMARY KEY, v varchar(20) COLLATE Latin1_General_100_CI_AS_SC_UTF8)", "t")
	f.Run("INSERT t VALUES (1, N'名é')")
	f.expect("t: insert 1,NULL unknown [1]")
	f.equal(showRows(f.snapshot(0, 10)), "1,名é")
}
