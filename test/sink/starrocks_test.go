package sink

import (
	"cmp"
	"database/sql"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"braid/pkg/mysqldb"
	"braid/pkg/row"
	"braid/pkg/secret"
	"braid/pkg/spec"
	"braid/test/harness"
	"braid/test/stack"
	"braid/test/starrockssim"
)

const starRocksPassword = "sesame-4-braid"

// starRocksStore is a table as a store: on the server that STARROCKS_URL names, or else on a simulator of its own.
type starRocksStore struct {
	t          testing.TB
	url, table string
	db         *sql.DB
	// sim is nil on a real server.
	sim *starrockssim.Server
}

func newStarRocks(t testing.TB) *starRocksStore { return openStarRocks(t, stack.RealStarRocks()) }

// simulatedStarRocks is for tests that inject faults.
func simulatedStarRocks(t testing.TB) *starRocksStore { return openStarRocks(t, "") }

func openStarRocks(t testing.TB, address string) *starRocksStore {
	s := &starRocksStore{t: t, url: address, table: harness.UniqueName()}
	if address == "" {
		var err error
		s.sim, err = starrockssim.Start("127.0.0.1:0", "127.0.0.1:0", starRocksPassword)
		must(t, err)
		t.Cleanup(s.sim.Close)
		s.url = s.sim.URL()
	}
	u, err := url.Parse(s.url)
	must(t, err)
	options := u.Query()
	for name := range options {
		if !strings.HasPrefix(name, "ssl-") {
			options.Del(name)
		}
	}
	u.Scheme, u.Host, u.RawQuery = "mysql", u.Hostname()+":"+cmp.Or(u.Port(), "9030"), options.Encode()
	config, err := mysqldb.Parse(u.String())
	must(t, err)
	s.db, err = mysqldb.Open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() {
		s.Drop()
		s.db.Close()
	})
	return s
}

// exec runs a statement in which TABLE_ stands for the table.
func (s *starRocksStore) exec(statement string) {
	s.t.Helper()
	_, err := s.db.Exec(strings.ReplaceAll(statement, "TABLE_", s.table))
	must(s.t, err)
}

func (s *starRocksStore) create(columns, key, hash string) {
	s.t.Helper()
	s.exec(fmt.Sprintf(`CREATE TABLE IF NOT EXISTS TABLE_ (%s) %s DISTRIBUTED BY HASH (%s) PROPERTIES ("replication_num" = "1")`, columns, key, hash))
}

// query returns sorted rows, each with its values joined by "|".
func (s *starRocksStore) query(statement string) (result []string) {
	s.t.Helper()
	rows, err := s.db.Query(strings.ReplaceAll(statement, "TABLE_", s.table))
	must(s.t, err)
	defer rows.Close()
	names, err := rows.Columns()
	must(s.t, err)
	values, pointers, texts := make([]sql.NullString, len(names)), make([]any, len(names)), make([]string, len(names))
	for i := range values {
		pointers[i] = &values[i]
	}
	for rows.Next() {
		must(s.t, rows.Scan(pointers...))
		for i, v := range values {
			texts[i] = v.String
		}
		result = append(result, strings.Join(texts, "|"))
	}
	must(s.t, rows.Err())
	return slices.Sorted(slices.Values(result))
}

func (s *starRocksStore) expect(statement string, want ...string) {
	s.t.Helper()
	if got := s.query(statement); !slices.Equal(got, want) {
		s.t.Fatalf("%s gives\n%q, want\n%q", statement, got, want)
	}
}

func (s *starRocksStore) Sink() spec.Sink {
	return spec.Sink{Kind: spec.StarRocks, Connection: secret.Connection{URL: s.url}, Table: s.table}
}

func (s *starRocksStore) People() map[int]string {
	names := map[int]string{}
	for _, r := range s.query("SELECT id, name FROM TABLE_") {
		id, name, _ := strings.Cut(r, "|")
		n, err := strconv.Atoi(id)
		must(s.t, err)
		names[n] = name
	}
	return names
}

func (s *starRocksStore) Names() []string { return s.query("SELECT name FROM TABLE_") }

func (s *starRocksStore) Plant(from, to int) {
	s.create("id BIGINT NOT NULL, name STRING", "PRIMARY KEY (id)", "id")
	for ; from < to; from += 5000 {
		var rows []string
		for id := from; id < min(to, from+5000); id++ {
			rows = append(rows, fmt.Sprintf("(%d, 'planted')", id))
		}
		s.exec("INSERT INTO TABLE_ (id, name) VALUES " + strings.Join(rows, ", "))
	}
}

func (s *starRocksStore) Drop() { s.exec("DROP TABLE IF EXISTS TABLE_ FORCE") }

func (s *starRocksStore) Refuse(name string) {
	if s.sim != nil {
		s.sim.Set(func(f *starrockssim.Faults) { f.Refuse = name })
	}
}

// Leftovers counts none on a real server, whose database other tests share.
func (s *starRocksStore) Leftovers() int {
	return len(slices.DeleteFunc(s.query("SHOW TABLES"), func(name string) bool { return s.sim == nil || !strings.HasPrefix(name, "_braid") }))
}

func TestStarRocksAcceptance(t *testing.T) {
	t.Parallel()
	runAcceptance(t, fixture{RefusesNothing: stack.RealStarRocks() != "", New: func(t *testing.T, _ bool) store { return newStarRocks(t) }})
}

func TestStarRocksValues(t *testing.T) {
	t.Parallel()
	cases := []struct {
		typ        row.Type
		text, want string
	}{
		{row.Of(row.Bool), "t", "1"},
		{row.Of(row.Int16), "-32768", "-32768"},
		{row.Of(row.Int64), "9223372036854775807", "9223372036854775807"},
		{row.Of(row.Float32), "0.1", "0.1"},
		{row.Of(row.Float64), "1.0000000000000002", "1.0000000000000002"},
		{money, "-123456.70", "-123456.70"},
		{row.Type{Kind: row.Decimal, Precision: 38, Scale: 2}, "999999999999999999999999999999999999.99", "999999999999999999999999999999999999.99"},
		{row.Of(row.Decimal), "NaN", "NaN"},
		{row.Of(row.Text), "é\t\n'\"\\N😀", "é\t\n'\"\\N😀"},
		{row.Of(row.Bytes), `\x00ff`, "AP8="},
		{row.Of(row.UUID), "00112233-4455-6677-8899-aabbccddeeff", "00112233-4455-6677-8899-aabbccddeeff"},
		{jsonType, `{"b": 1.10, "a": 12345678901234567890123}`, `{"b": 1.10, "a": 12345678901234567890123}`},
		{row.Of(row.Date), "0001-01-01", "0001-01-01"},
		{row.Of(row.Time), "24:00:00", "24:00:00"},
		{stamp, "9999-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"},
		{row.Of(row.TimestampTZ), "2024-02-29 23:30:00-02", "2024-03-01 01:30:00"},
		{fineZoned, "2024-02-29 12:00:00.1234567+01", "2024-02-29 12:00:00.1234567+01"},
		{row.Of(row.Interval), "1 year 04:05:06", "1 year 04:05:06"},
		{row.ArrayOf(row.Of(row.Int32)), "{{1},{NULL}}", "[[1],[null]]"},
	}
	// The key is not among the columns, as a view's need not be.
	schema := row.Schema{Key: []row.Column{column("ключ `a`, b", row.Text), {Name: "price", Type: money}}}
	key := row.Row{text(`it's \`), parse(t, money, "1.50")}
	var values row.Row
	want := `it's \|1.50`
	for i, c := range cases {
		schema.Columns = append(schema.Columns, row.Column{Name: fmt.Sprint("c", i), Type: c.typ})
		values, want = append(values, parse(t, c.typ, c.text)), want+"|"+c.want
	}
	s := newStarRocks(t)
	c := newTrial(t, s, schema)
	c.start().write(c.record(key, values))
	c.flush(0)
	s.expect("SELECT * FROM TABLE_", want)

	// A new column is added, and a row with NULLs replaces the whole of the old one.
	c.topic.Schema.Columns = append(slices.Clone(schema.Columns), column("added", row.Int32))
	c.start().write(c.record(key, append(make(row.Row, len(values)), row.NewInt(row.Int32, 7))))
	c.flush(0)
	s.expect("SELECT c1, c8, added FROM TABLE_", "||7")
	c.expectTrace(c.record(key, nil), "braid.table", s.table, stack.SQLSink)
	s.expect("SELECT * FROM TABLE_")
}

func TestStarRocksUsersTable(t *testing.T) {
	t.Parallel()
	s := newStarRocks(t)
	s.create(`ID INT NOT NULL, n TINYINT NOT NULL, name VARCHAR(4), price DECIMAL(4,1), note VARCHAR(9) DEFAULT "theirs"`, "PRIMARY KEY (ID)", "ID")
	c := newTrial(t, s, row.Schema{Key: people.Key, Columns: []row.Column{column("n", row.Text), column("name", row.Text), {Name: "price", Type: money}, column("unlisted", row.Bytes)}})
	c.sink.Columns = []string{"n", "name", "price"}
	c.start()
	for id, r := range map[int][]string{
		1: {"12", "éé", "1.50"}, 2: {"-128", "", "999.90"},
		3: {"12.5", "a", "1.00"}, 4: {"128", "a", "1.00"}, 5: {"1", "ééa", "1.00"}, 6: {"1", "a", "1.55"}, 7: {"1", "a", "1000.00"}, 1 << 40: {"1", "a", "1.00"},
	} {
		c.write(c.record(idKey(id), row.Row{text(r[0]), text(r[1]), parse(t, money, r[2]), {}}))
	}
	c.flush(6)
	s.expect("SELECT * FROM TABLE_", "1|12|éé|1.5|theirs", "2|-128||999.9|theirs")
	expectProblem(t, c.letters()["5"].Problem, "starrocks.value", `"name"`, "too many bytes")

	// A delete needs a value for n, and one of a key that the table cannot hold must spare all rows.
	c.remove(1)
	c.remove(1 << 40)
	c.flush(5)
	s.expect("SELECT id FROM TABLE_", "2")

	for _, unfit := range []struct{ columns, key, mention string }{
		{"id BIGINT, n INT, name STRING, price DOUBLE", "DUPLICATE KEY (id)", "primary key"},
		{"id BIGINT, n INT, name STRING, price DOUBLE", "PRIMARY KEY (id, n)", "primary key"},
		{"id BIGINT, n INT, name STRING, price DATE", "PRIMARY KEY (id)", "cannot hold"},
		{"id BIGINT, more INT NOT NULL", "PRIMARY KEY (id)", "needs a value"},
	} {
		other := *s
		other.table += "_unfit"
		other.create(unfit.columns, unfit.key, "id")
		c.sink.Table = other.table
		problems := c.expectProblems("starrocks.table")
		other.Drop()
		expectProblem(t, problems[0], "starrocks.table", unfit.mention)
	}
}

func TestVisitsExample(t *testing.T) {
	t.Parallel()
	s := newStarRocks(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.SQLSink), harness.Env("BRAID_SECRET_STARROCKS_URL="+s.url))
	topic := d.Name + "_message"
	d.Servers.MakeTopic(topic, 2, "delete")
	produce := func() {
		var records []string
		for line := range strings.Lines(exampleFile(t, "visits/visits.jsonl")) {
			records = append(records, "", strings.TrimSpace(line))
		}
		d.Servers.Produce(topic, records...)
	}
	s.exec(strings.Replace(exampleFile(t, "visits/visits.sql"), "visits", s.table, 1))
	produce()
	d.Apply(strings.NewReplacer("message", topic, "table: visits", "table: "+s.table).Replace(examplePipeline(t, d, "visits")))
	d.Wait(d.Name)
	s.expect("SELECT userid, _time, bytes FROM TABLE_", "4|1970-01-01 00:00:07|1024", "9|1970-01-01 00:00:05.631000|278")
	d.Service(stack.SQLSink).Kill()
	produce()
	d.Service(stack.SQLSink).Start()
	d.Wait(d.Name)
	s.expect("SELECT userid, bytes FROM TABLE_", "4|2048", "9|556")
	if said := d.Braid("verify", d.Name); said.Code != 0 || !strings.Contains(said.Stdout, "2 rows, all equal") || !strings.Contains(said.Stdout, "equal to its sources") {
		t.Errorf("verify says:\n%s", said.Output())
	}
}

func TestStarRocksMergedRowsAreVerified(t *testing.T) {
	t.Parallel()
	s := newStarRocks(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.SQLSink), harness.Env("BRAID_SECRET_STARROCKS_URL="+s.url))
	topic := d.Name + "_sales"
	d.Servers.MakeTopic(topic, 2, "delete")
	s.create("id VARCHAR(9), n BIGINT SUM, price DECIMAL(9,2) SUM, note VARCHAR(9) REPLACE, rate DOUBLE SUM", "AGGREGATE KEY (id)", "id")
	var records []string
	for i := range 60 {
		records = append(records, "", fmt.Sprintf(`{"id":"k,%d","n":%d,"price":%d.25,"note":"\"%d","rate":0.5}`, i%6, i-40, 20-i, i))
	}
	d.Servers.Produce(topic, append(records, "", `{"id":"k,0","note":"last"}`, "", `{"id":null}`)...)
	apply := func(table string) {
		d.Apply(fmt.Sprintf(`{name: %s, sources: {k: {kafka: {}, tables: [{name: %s, columns: {id: text, n: int, price: "numeric(9,2)", note: text, rate: float8}}]}},
  sinks: {out: {from: k.%[2]s, starrocks: {url: "${BRAID_SECRET_STARROCKS_URL}", table: %s}}}}`, d.Name, topic, table), "--allow-destructive")
	}
	expect := func(code int, mentions ...string) {
		t.Helper()
		said := d.Braid("verify", d.Name, "--repair")
		if said.Code != code || slices.ContainsFunc(mentions, func(m string) bool { return !strings.Contains(said.Stdout, m) }) {
			t.Fatalf("verify exits with %d, and says:\n%s", said.Code, said.Output())
		}
	}
	apply(s.table)
	expect(0, "7 rows, all equal", `NOT VERIFIED: the columns ["rate"]`)

	// A sum counted twice, two errors that cancel, a value that no record has, and a stray key.
	s.exec(`INSERT INTO TABLE_ (id, n, price, note) VALUES ('k,1', 15, 0, '"55'), ('k,2', 1, -0.01, '"56'), ('k,3', 0, 0, 'other'), ('new', 1, 1, 'x')`)
	expect(1, "0 missing, 1 extra, 3 differing", "the row that merges partition", "a repair changes no appended row")

	// Here a key keeps one record whole.
	latest := *s
	latest.table += "_latest"
	t.Cleanup(latest.Drop)
	latest.create("n INT NOT NULL, id VARCHAR(9), price DECIMAL(9,2), note VARCHAR(9), rate DOUBLE", "PRIMARY KEY (n)", "n")
	apply(latest.table)
	expect(1, "60 rows, all equal", "other parked records: 2") // those with no n
	latest.exec("TRUNCATE TABLE TABLE_")
	expect(1, "60 missing, 0 extra, 0 differing")
}

func TestStarRocksIsVerifiedAndRepaired(t *testing.T) {
	t.Parallel()
	s := newStarRocks(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.SQLSink), harness.Env("BRAID_SECRET_STARROCKS_URL="+s.url))
	topic := d.Name + "_prices"
	d.Servers.MakeTopic(topic, 2, "compact")
	for _, id := range []string{"a", `it's \\`, "c"} {
		d.Servers.Produce(topic, `{"id":"`+id+`"}`, `{"id":"`+id+`","price":1.50,"ok":true,"rate":0.1,"at":"2024-02-29T12:00:00.5Z"}`)
	}
	d.Apply(fmt.Sprintf(`{name: %s, sources: {k: {kafka: {}, tables: [{name: %s, key: [id], columns: {id: text, price: "numeric(9,2)", ok: boolean, rate: real, at: timestamptz}}]}},
  sinks: {out: {from: k.%[2]s, starrocks: {url: "${BRAID_SECRET_STARROCKS_URL}", table: %s}}}}`, d.Name, topic, s.table))
	d.MustBraid("verify", d.Name)
	s.exec(`INSERT INTO TABLE_ (id, price, ok, rate, at) VALUES ('it\'s \\', 2, true, 0.1, '2024-02-29 12:00:00.5'), ('extra', 1, false, 1, NULL)`)
	if said := d.Braid("verify", d.Name).Output(); !strings.Contains(said, "1 extra, 1 differing") || !strings.Contains(said, ": price\n") {
		t.Fatalf("verify says:\n%s", said)
	}
	d.MustBraid("verify", d.Name, "--repair")
	s.expect("SELECT id, price FROM TABLE_", "a|1.50", "c|1.50", `it's \|1.50`)
}
