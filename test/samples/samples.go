// Package samples has values of every type of each source, for the tests that carry them.
package samples

import (
	"encoding/hex"
	"fmt"
	"math"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Case is a column, a value as SQL writes it, and that value in MongoDB.
type Case struct {
	Declared, Literal string
	Want              any
}

// Fine is a date with what the _braid field says of it.
type Fine struct {
	Date time.Time
	Rest bson.D
}

func parsed[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decimal(text string) bson.Decimal128 { return parsed(bson.ParseDecimal128(text)) }

func instant(text string) time.Time { return parsed(time.Parse(time.DateTime, text)) }

func binData(subtype byte, digits string) bson.Binary {
	return bson.Binary{Subtype: subtype, Data: parsed(hex.DecodeString(digits))}
}

// PostgresTypes makes the types that Postgres uses.
const PostgresTypes = "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('so so'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a int, b text)"

// Postgres has a list for each row. The second has the values that make a record take its wide schema.
var Postgres = [][]Case{{
	{"boolean", "true", true},
	{"smallint", "-32768", int32(math.MinInt16)},
	{"integer", "2147483647", int32(math.MaxInt32)},
	{"bigint", "9223372036854775807", int64(math.MaxInt64)},
	{"oid", "4294967295", int64(math.MaxUint32)},
	{"real", "0.1", float64(float32(0.1))},
	{"double precision", "0.30000000000000004", 0.30000000000000004},
	{"numeric(10,2)", "19.9", decimal("19.90")},
	{"numeric(3,-2)", "12345", decimal("12300")},
	{"numeric", "1.50", decimal("1.50")},
	{"numeric", "123456789012345678901234567890.123456789", "123456789012345678901234567890.123456789"},
	{"price", "3.5", decimal("3.50")},
	{"text", `E'日本\t🙂\\'`, "日本\t🙂\\"},
	{"varchar(9)", "''", ""},
	{"char(3)", "'a'", "a  "},
	{"citext", "'MiXed'", "MiXed"},
	{"mood", "'so so'", "so so"},
	{"money", "1234.5::numeric", "$1,234.50"},
	{"bit(3)", "B'101'", "101"},
	{"inet", "'192.0.2.1/24'", "192.0.2.1/24"},
	{"int4range", "'[1,2]'", "[1,3)"},
	{"point", "'(1.5,2)'", "(1.5,2)"},
	{"pair", `'(1,"a b")'`, `(1,"a b")`},
	{"box[]", "'{(1,1),(0,0);(3,3),(2,2)}'", "{(1,1),(0,0);(3,3),(2,2)}"},
	{"xml", "'<a>b</a>'", "<a>b</a>"},
	{"bytea", `'\x00ff'`, binData(0, "00ff")},
	{"uuid", "'00112233-4455-6677-8899-aabbccddeeff'", binData(4, "00112233445566778899aabbccddeeff")},
	{"json", `'{"b": 1, "a": [1.10, null]}'`, bson.D{{Key: "b", Value: int32(1)}, {Key: "a", Value: bson.A{decimal("1.10"), nil}}}},
	{"jsonb", `'[9007199254740993, "x"]'`, bson.A{int64(9007199254740993), "x"}},
	{"date", "'1969-12-31'", instant("1969-12-31 00:00:00")},
	{"time(3)", "'04:05:06.7'", "04:05:06.7"},
	{"time", "'04:05:06.789012'", "04:05:06.789012"},
	{"timetz", "'04:05:06+05:30'", "04:05:06+05:30"},
	{"timestamp(3)", "'1969-12-31 23:59:59.999'", instant("1969-12-31 23:59:59.999")},
	{"timestamp", "'2024-02-29 12:00:00.123456'", Fine{instant("2024-02-29 12:00:00.123"), bson.D{{Key: "nanos", Value: 456000}}}},
	{"timestamptz", "'2024-02-29 12:00:00.5+09'", instant("2024-02-29 03:00:00.5")},
	{"interval", "'1 year 2 mons -3 days 04:05:06.78'", "1 year 2 mons -3 days +04:05:06.78"},
	{"text[]", `'{"a,b",NULL,"NULL"}'`, bson.A{"a,b", nil, "NULL"}},
	{"price[]", "'{1,2.5}'", bson.A{decimal("1.00"), decimal("2.50")}},
}, {
	{"numeric(10,2)", "'NaN'", decimal("NaN")},
	{"numeric", "'-Infinity'", decimal("-Infinity")},
	{"double precision", "'Infinity'", math.Inf(1)},
	{"date", "'infinity'", "infinity"},
	{"time", "'24:00:00'", "24:00:00"},
	{"timestamp", "'294276-12-31 23:59:59'", time.Date(294276, 12, 31, 23, 59, 59, 0, time.UTC)},
	{"timestamptz", "'0044-03-15 12:00:00+00 BC'", time.Date(-43, 3, 15, 12, 0, 0, 0, time.UTC)},
	{"integer[]", "'{{1,2},{3,4}}'", bson.A{bson.A{1, 2}, bson.A{3, 4}}},
	{"integer[]", "'[0:1]={2,3}'", bson.D{{Key: "_braid_lower", Value: 0}, {Key: "items", Value: bson.A{2, 3}}}},
}}

const spatialPoint = "e6100000010c000000000000f03f0000000000000040"

// MSSQL is as Postgres, for SQL Server.
var MSSQL = [][]Case{{
	{"bit", "1", true},
	{"tinyint", "255", int32(255)},
	{"smallint", "-32768", int32(math.MinInt16)},
	{"int", "2147483647", int32(math.MaxInt32)},
	{"bigint", "9223372036854775807", int64(math.MaxInt64)},
	{"real", "0.1", float64(float32(0.1))},
	{"float", "0.1", 0.1},
	{"decimal(38,10)", "-0.0000000001", decimal("-0.0000000001")},
	{"numeric(38,0)", strings.Repeat("9", 38), strings.Repeat("9", 38)},
	{"money", "922337203685477.5807", decimal("922337203685477.5807")},
	{"smallmoney", "1.5", decimal("1.5000")},
	{"char(3)", "N'é€'", "é€ "},
	{"nchar(2)", "N'名'", "名 "},
	{"varchar(max)", "''", ""},
	{"nvarchar(9)", "N'名😀'", "名😀"},
	{"text", "'old'", "old"},
	{"ntext", "N'名'", "名"},
	{"hierarchyid", "'/1/2/'", "/1/2/"},
	{"xml", "N'<a>名</a>'", "<a>名</a>"},
	{"binary(3)", "0x01", binData(0, "010000")},
	{"varbinary(max)", "0x00FF", binData(0, "00ff")},
	{"image", "0x00FF", binData(0, "00ff")},
	{"geometry", "0x" + spatialPoint, binData(0, spatialPoint)},
	{"geography", "0x" + spatialPoint, binData(0, spatialPoint)},
	{"uniqueidentifier", "'00112233-4455-6677-8899-AABBCCDDEEFF'", binData(4, "00112233445566778899aabbccddeeff")},
	{"date", "'0001-01-01'", instant("0001-01-01 00:00:00")},
	{"time(3)", "'04:05:06.7'", "04:05:06.7"},
	{"time(6)", "'04:05:06.000001'", "04:05:06.000001"},
	{"time", "'23:59:59.9999999'", "23:59:59.9999999"},
	{"smalldatetime", "'2079-06-06T23:59:00'", instant("2079-06-06 23:59:00")},
	{"datetime", "'1753-01-01T00:00:00.003'", instant("1753-01-01 00:00:00.003")},
	{"datetime2(4)", "'1969-12-31T23:59:59.9999'", Fine{instant("1969-12-31 23:59:59.999"), bson.D{{Key: "nanos", Value: 900000}}}},
	{"datetime2", "'2024-02-29T12:00:00.0000001'", Fine{instant("2024-02-29 12:00:00"), bson.D{{Key: "nanos", Value: 100}}}},
	{"datetimeoffset", "'2024-02-29T12:00:00.1234567-02:30'", Fine{instant("2024-02-29 14:30:00.123"), bson.D{{Key: "nanos", Value: 456700}, {Key: "zone", Value: -150}}}},
}, {
	{"datetime2", "'9999-12-31T23:59:59.9999999'", Fine{instant("9999-12-31 23:59:59.999"), bson.D{{Key: "nanos", Value: 999900}}}},
}}

// Column names the column of a case.
func Column(row, i int) string { return fmt.Sprintf("c%d_%d", row, i) }

// Create returns the statement that makes the table things, with a column for each case.
func Create(rows [][]Case, more ...string) string {
	for r, cases := range rows {
		for i, c := range cases {
			more = append(more, Column(r, i)+" "+c.Declared+" NULL")
		}
	}
	return "CREATE TABLE things (id int PRIMARY KEY, " + strings.Join(more, ", ") + ")"
}

// Insert returns the statements that add the rows to it.
func Insert(rows [][]Case, firstID int) (sql string) {
	for r, cases := range rows {
		columns, values := "id", fmt.Sprint(firstID+r)
		for i, c := range cases {
			columns, values = columns+", "+Column(r, i), values+", "+c.Literal
		}
		sql += "INSERT INTO things (" + columns + ") VALUES (" + values + ");"
	}
	return sql
}
