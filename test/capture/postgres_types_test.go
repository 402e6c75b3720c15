package capture_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// Each type has values as SQL writes them.
var postgresTypes = [][]string{
	{"boolean", "true", "false"},
	{"smallint", "-32768", "32767"},
	{"integer", "-2147483648"},
	{"bigint", "-9223372036854775808", "9223372036854775807"},
	{"real", "1.17549435e-38", "NaN", "-Infinity"},
	{"double precision", "0.30000000000000004", "1e308", "Infinity"},
	{"numeric(10,2)", "19.90", "NaN"},
	{"numeric(3,-2)", "12300"},
	{"numeric(2,5)", "0.00012"},
	{"numeric", "1.50", "-123456789012345678901234567890.000000000000000000001", "Infinity"},
	{"text", "", "tab\t line\n \\ \" 日本語 🙂"},
	{"varchar(9)", "short"},
	{"char(5)", "ab"},
	{"name", "a name"},
	{`"char"`, "x"},
	{"citext", "MiXed"},
	{"bytea", `\x`, `\x00ff5c`},
	{"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	{"json", `{"b": 1,  "a": [1.10, null]}`},
	{"jsonb", `{"a": 12345678901234567890.5}`, "null"},
	{"xml", "<a>b</a>"},
	{"date", "2024-02-29", "0044-03-15 BC", "infinity"},
	{"time", "04:05:06.789012", "24:00:00"},
	{"time(3)", "04:05:06.7"},
	{"timetz", "04:05:06+05:30"},
	{"timestamp", "2024-02-29 12:00:00.000001", "294276-12-31 23:59:59", "-infinity"},
	{"timestamp(0)", "1969-12-31 23:59:59"},
	{"timestamptz", "2024-02-29 12:00:00.5+09", "0044-03-15 12:00:00+00 BC", "infinity"},
	{"interval", "1 year 2 mons -3 days 04:05:06.78", "-178000000 years", "infinity"},
	{"mood", "so so"},
	{"price", "3.50"},
	{"price[]", "{1.00,2.50}"},
	{"mood[]", `{ok,"so so",NULL}`},
	{"integer[]", "{}", "{{1,2},{3,4}}", "[0:1]={2,3}"},
	{"text[]", `{"a,b","NULL",NULL,"\"\\",""}`},
	{"bytea[]", `{"\\x00"}`},
	{"jsonb[]", `{"{\"a\": 1}"}`},
	{"timestamptz[]", `{"2024-01-01 00:00:00+02"}`},
	{"money", "1234.56"},
	{"bit(3)", "101"},
	{"varbit", "10"},
	{"inet", "192.0.2.1/24"},
	{"macaddr", "08:00:2b:01:02:03"},
	{"tstzrange", "[2024-01-01 00:00+02,)"},
	{"int4multirange", "{[1,3),[5,7)}"},
	{"point", "(1.5,2)"},
	{"box[]", "{(1,1),(0,0);(3,3),(2,2)}"},
	{"tsvector", "a fat cat"},
	{"pair", `(1,"a b")`},
	{"pair[]", `{"(1,x)"}`},
}

// tail returns a table's changes as Braid's own decoder reads them.
func (f *fixture) tail(table string) (changes []change) {
	for line := range strings.Lines(f.MustBraid("tail", f.Name, table, "--no-follow")) {
		var c change
		must(f.t, json.Unmarshal([]byte(line), &c))
		changes = append(changes, c)
	}
	return changes
}

type change struct {
	Op  string
	Row map[string]json.RawMessage
}

func TestEveryTypeFromSnapshotAndLog(t *testing.T) {
	f, db := onPostgres(t)
	f.format = "avro"
	var columns []string
	for i, values := range postgresTypes {
		columns = append(columns, fmt.Sprintf("c%d %s", i, values[0]))
	}
	f.exec(`CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('ok', 'so so'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a int, b text);
		CREATE TABLE things (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, %s)`, strings.Join(columns, ", "))
	const variants = 4 // the last is all NULL
	fill := func(base int) {
		for variant := range variants {
			literals := make([]string, len(postgresTypes))
			for i, values := range postgresTypes {
				if literals[i] = "NULL"; variant+1 < len(values) {
					literals[i] = "'" + values[variant+1] + "'"
				}
			}
			f.exec("INSERT INTO things VALUES (%d, DEFAULT, %s)", base+variant, strings.Join(literals, ", "))
		}
	}
	fill(0)
	// Braid's connections must not take these up.
	for _, setting := range []string{"DateStyle = 'German'", "TimeZone = 'Asia/Tokyo'", "IntervalStyle = 'sql_standard'", "bytea_output = 'escape'", "extra_float_digits = -3"} {
		db.Exec("ALTER ROLE CURRENT_USER SET " + setting)
	}
	f.start("things")
	fill(100)
	f.wait()

	changes := f.tail("things")
	if len(changes) != 2*variants {
		t.Fatalf("got %d changes", len(changes))
	}
	for _, c := range changes {
		// A composite is opaque, and so is its text, where to_json gives an object.
		var want map[string]json.RawMessage
		var text string
		must(t, db.Admin.QueryRow(t.Context(), "SELECT to_json(t)::text FROM things t WHERE id = "+string(c.Row["id"])).Scan(&text))
		must(t, json.Unmarshal([]byte(text), &want))
		for i, values := range postgresTypes {
			name := fmt.Sprint("c", i)
			if asText, is := map[string]string{"pair": `"(1,\"a b\")"`, "pair[]": `["(1,x)"]`, "box[]": `"{(1,1),(0,0);(3,3),(2,2)}"`}[values[0]]; is && string(want[name]) != "null" {
				want[name] = json.RawMessage(asText)
			}
		}
		for name, value := range want {
			if string(c.Row[name]) != string(value) {
				t.Errorf("%s of row %s: column %s is %s, want %s", c.Op, c.Row["id"], name, c.Row[name], value)
			}
		}
	}
}

// The first chunk is short, so each key here is also a cursor.
func TestKeysOfEveryOrderAndOddNames(t *testing.T) {
	f, db := onPostgres(t)
	f.exec(`CREATE SCHEMA hidden; CREATE EXTENSION citext SCHEMA hidden; CREATE TYPE mood AS ENUM ('z', 'a'); CREATE DOMAIN feeling AS mood;
		CREATE TABLE ci (k hidden.citext PRIMARY KEY); INSERT INTO ci SELECT chr(65 + i %% 26 + i %% 2 * 32) || i FROM generate_series(1, 400) i;
		CREATE TABLE collated (k text COLLATE "und-x-icu" PRIMARY KEY); INSERT INTO collated SELECT k FROM ci; INSERT INTO collated VALUES (''), ('é');
		CREATE TABLE several (b uuid, k feeling, a char(4), PRIMARY KEY (k, a, b));
		INSERT INTO several SELECT gen_random_uuid(), ('{z,a}'::mood[])[1 + i %% 2], i %% 7 FROM generate_series(1, 400) i;
		CREATE SCHEMA "o'd.d"; CREATE TABLE "o'd.d"."表 ""x""; --" ("i d" int PRIMARY KEY, "$1 %%s\" text);
		INSERT INTO "o'd.d"."表 ""x""; --" SELECT i, 'old' FROM generate_series(1, 40) i`)
	const odd = `"o'd.d"."表 ""x""; --"`
	f.start(fmt.Sprintf("ci, collated, several, %q", odd))
	f.expectEqual("ci", "k")
	f.expectEqual("collated", "k")
	f.expectEqual("several", "k", "a", "b")
	f.expectHistories("several", map[string]int{"r": 400})
	db.Exec(`UPDATE ` + odd + ` SET "$1 %s\" = 'new'`)
	f.wait()
	updates := 0
	for _, c := range f.tail("db." + odd) {
		if string(c.Row[`$1 %s\`]) == `"new"` {
			updates++
		}
	}
	if updates != 40 {
		t.Errorf("got %d updates", updates)
	}
}
