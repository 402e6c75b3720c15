package capture_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/test/harness"
	"braid/test/samples"
)

func TestMySQLEveryTypeFromSnapshotAndLog(t *testing.T) {
	f, db := onMySQL(t)
	f.format = "avro"
	var columns []string
	for i, values := range samples.MySQL {
		columns = append(columns, fmt.Sprintf("c%d %s", i, values[0]))
	}
	exec := session(t, db)
	// These indexes have columns of their own, which no query sees.
	exec(`SET time_zone = '+09:00', sql_mode = ''; CREATE TABLE things (id int PRIMARY KEY, %s, tags json, INDEX ((id + 1)), INDEX ((CAST(tags AS char(9) ARRAY))));
		ALTER TABLE things ADD twice int AS (id * 2) VIRTUAL, ADD thrice int AS (id * 3) STORED INVISIBLE`, strings.Join(columns, ", "))
	const variants = 4 // the last is all NULL
	cell := func(values []string, variant, side int) string {
		if i := 1 + 2*variant + side; i < len(values) {
			return values[i]
		}
		return "null"
	}
	fill := func(base int) {
		for variant := range variants {
			var literals []string
			for _, values := range samples.MySQL {
				literals = append(literals, cell(values, variant, 0))
			}
			exec(`INSERT INTO things VALUES (%d, %s, '["a"]', DEFAULT)`, base+variant, strings.Join(literals, ", "))
		}
	}
	fill(0)
	f.start("things")
	fill(100)
	f.wait()

	changes := f.tail("things")
	if len(changes) != 2*variants {
		t.Fatalf("got %d changes", len(changes))
	}
	for _, c := range changes {
		var id int
		must(t, json.Unmarshal(c.Row["id"], &id))
		must(t, equal([]string{string(c.Row["twice"]), string(c.Row["thrice"])}, fmt.Sprint(2*id), fmt.Sprint(3*id)))
		for i, values := range samples.MySQL {
			got := string(c.Row[fmt.Sprint("c", i)])
			if values[0] == "json" {
				got = strings.ReplaceAll(got, " ", "")
			}
			if want := cell(values, id%100, 1); got != want {
				t.Errorf("%s of row %d: %s is %s, want %s", c.Op, id, values[0], got, want)
			}
		}
	}
}

// readAll returns a table's rows, in chunks of a size.
func readAll(t *testing.T, source capture.Source, table, limit int) (rows []row.Row) {
	t.Helper()
	ranges, err := source.Split(t.Context(), table, "", 3)
	must(t, err)
	for _, rest := range ranges {
		for rest != nil {
			rest, err = source.Read(t.Context(), table, rest, limit, func(r row.Row, bad *problem.Error) bool {
				if bad != nil || len(rows) > 1e6 {
					t.Fatalf("row %d, %.100s: %v", len(rows), r, bad)
				}
				rows = append(rows, row.Decode(nil, row.Append(nil, r...)))
				return true
			})
			must(t, err)
		}
	}
	return rows
}

// expectFromBoth checks that the values after the key of a table, whose inserts follow a position, are the same from a copy and from the log.
func expectFromBoth(t *testing.T, source capture.Source, from capture.Position, want []string) {
	t.Helper()
	var copied, logged []string
	for _, r := range readAll(t, source, 0, 1000) {
		for _, v := range r[1:] {
			copied = append(copied, v.String())
		}
	}
	for _, c := range follow(t, source, from) {
		for _, v := range c.After[1:] {
			logged = append(logged, v.String())
		}
	}
	must(t, equal(copied, want...))
	must(t, equal(logged, want...))
}

func TestMySQLJSONIsTheServersOwnText(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t)
	db.Exec("CREATE TABLE docs (id int AUTO_INCREMENT PRIMARY KEY, doc json)")
	source := openMySQL(t, db, "docs")
	from := beginAt(t, source)
	documents := []string{
		`'null'`, `'{}'`, `'[[], {"": {"é\\"": [true, false]}}]'`, `JSON_ARRAY(CONCAT('a', CHAR(0, 1, 8, 31, 127 USING utf8mb4), '\\/\n🙂'))`,
		`'[-32768, 32767, 32768, -2147483648, 4294967295, -9223372036854775808, 18446744073709551615, -0.0, 1e15, 1e14, 1234567890123456.5]'`,
		`JSON_ARRAY(1.50, -0.001, 12345678901234567890.123456789, CAST(7 AS UNSIGNED), CAST(70000 AS UNSIGNED), b'101', X'00ff')`,
		`JSON_ARRAY(DATE'2024-02-29', TIME'-100:02:03.5', TIMESTAMP'2024-02-29 01:02:03.000004')`,
		`JSON_OBJECT('large', REPEAT('x', 70000), 'n', 70000, 'list', JSON_ARRAY(REPEAT('y', 70000), -70000, NULL))`,
		`JSON_ARRAY(CAST(REPEAT('z', 57) AS BINARY), CAST(REPEAT('z', 200) AS BINARY), CAST('' AS BINARY))`,
		"'" + strings.Repeat("[", 99) + strings.Repeat("]", 99) + "'",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for power := -320; power < 308; power++ {
		unit := math.Pow10(power)
		documents = append(documents, fmt.Sprintf("'[%e, %.17e, %.3e]'", unit, -random.Float64()*unit, random.Float64()*unit))
	}
	db.Exec("INSERT INTO docs (doc) VALUES (" + strings.Join(documents, "), (") + ")")
	expectFromBoth(t, source, from, db.Strings("SELECT doc FROM docs ORDER BY id"))
}

func TestMySQLEveryCharacterSet(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t)
	var sample []rune
	for r := rune(1); r < 0x2f000; r += 1 + r>>9 {
		if r < 0xd800 || r > 0xe000 {
			sample = append(sample, r)
		}
	}
	names := db.Strings("SELECT character_set_name FROM information_schema.character_sets WHERE character_set_name <> 'binary'")
	var columns, values, want []string
	for _, name := range names {
		columns, values = append(columns, fmt.Sprintf("%s_text text CHARSET %[1]s", name)), append(values, "CONVERT(@sample USING "+name+")")
	}
	db.Exec("CREATE TABLE texts (id int PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
	source := openMySQL(t, db, "texts")
	from := beginAt(t, source)
	db.Exec("SET sql_mode = '', @sample = ?; INSERT INTO texts VALUES (1, "+strings.Join(values, ", ")+")", string(sample)+"\ue7c7\u1e3f\ufffd")
	for _, name := range names {
		want = append(want, db.Strings("SELECT "+name+"_text FROM texts")...)
	}
	expectFromBoth(t, source, from, want)
}

// The chunks are short, so most keys here are also a cursor.
func TestMySQLKeysOfEveryOrder(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t)
	exec := session(t, db)
	exec("SET sql_mode = ''")
	keys := [][2]string{
		{"varchar(20) COLLATE utf8mb4_0900_ai_ci", "CONCAT(ELT(1 + value % 5, 'a', 'B', 'é', '\\\\''', '🙂'), value)"},
		{"char(9) CHARSET latin1", "CONCAT(ELT(1 + value % 3, 'z', 'Ä', '€'), value)"},
		{"varchar(9) CHARSET utf16", "CONCAT('日', value)"},
		{"binary(16)", "UNHEX(SUBSTR(SHA2(value, 256), 1, 30))"},
		{"bigint unsigned", "18446744073709551615 - CAST(value AS UNSIGNED) * (1 + value % 2 * 400000000000000000)"},
		{"bigint", "(value - 20) * 400000000000000000"},
		{"decimal(30,10)", "12345678901234567890 + value * 0.0000000001"},
		{"float", "value / 7"},
		{"double", "value / 7e0"},
		{"bit(12)", "value * 99"},
		{"bit(1)", "value % 2"},
		{"year", "IF(value % 9, 1990 + value, 0)"},
		{"date", "IF(value % 9, '2024-01-01' + INTERVAL value DAY, 0)"},
		{"timestamp(6)", "IF(value % 9, '2024-01-01' + INTERVAL value MICROSECOND, 0)"},
		{"time(1)", "SEC_TO_TIME((value - 20) * 10000.5)"},
		{"enum('z', '3', 'a')", "value % 4"},
		{"set('z', 'a', 'm')", "value % 8"},
	}
	const rows = 40
	var tables []string
	for i, key := range keys {
		for j, index := range []string{"k, id", "k DESC, id"} {
			tables = append(tables, fmt.Sprint("t", i, "_", j))
			exec("CREATE TABLE %s (id int, k %s, PRIMARY KEY (%s)) SELECT value AS id, %s AS k FROM %s", tables[len(tables)-1], key[0], index, key[1], mysqlSeries(1, rows))
		}
	}
	source := openMySQL(t, db, tables...)
	for i, table := range tables {
		var ids []string
		var wanted []row.Row
		for _, r := range readAll(t, source, i, 3) {
			ids, wanted = append(ids, r[0].String()), append(wanted, row.Row{r[1], r[0]})
		}
		found := 0
		must(t, source.Lookup(t.Context(), i, wanted, func(row.Row, *problem.Error) bool { found++; return true }))
		if slices.Sort(ids); len(ids) != rows || len(slices.Compact(ids)) != rows || found != rows {
			t.Errorf("%s, with a key of %s: read %d rows, and found %d of them again", table, keys[i/2][0], len(wanted), found)
		}
	}
}

func TestMySQLOddNamesAndValuesThatCannotBeCarried(t *testing.T) {
	f, db := onMySQL(t)
	exec := session(t, db)
	const odd = "`a ``b\"'; é`"
	exec(`SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE %s (%[1]s int PRIMARY KEY); INSERT INTO %[1]s VALUES (1), (2), (3);
		CREATE TABLE items (id int PRIMARY KEY, day date, note varchar(9) CHARSET cp1250); INSERT INTO items VALUES (1, '2020-00-15', ''), (2, '2020-01-01', '')`, odd)
	f.Apply(f.file("tables: [items, '\"a `b\"\"''; é\"']"))
	f.expectParked("key 1")
	exec("UPDATE items SET day = '2020-01-15' WHERE id = 1; UPDATE items SET day = '2021-02-31' WHERE id = 2; INSERT INTO items VALUES (3, '2020-01-01', X'81')")
	f.expectParked("key 2", "key 3")
	// This client spells the name in other bytes than the server does.
	exec("DELETE FROM items WHERE id > 1; SET NAMES latin1")
	exec("TRUNCATE %s", strings.Replace(odd, "é", "\xe9", 1))
	f.expectEqual("items", "id")
	f.expectNotice("é", "was truncated")
}
