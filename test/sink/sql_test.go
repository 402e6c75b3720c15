package sink

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
	"braid/test/harness"
)

func flatPeople() row.Schema { return keyed(1, column("id", row.Int64), column("name", row.Text)) }

func person(id int, name string) row.Row { return append(idKey(id), text(name)) }

func texts(values ...string) (r row.Row) {
	for _, v := range values {
		r = append(r, text(v))
	}
	return r
}

// crowd is enough rows of text for the database's loader.
func crowd(rows ...row.Row) []row.Row {
	for i := range 150 {
		rows = append(rows, texts(fmt.Sprint("crowd", i), "crowd"))
	}
	return rows
}

func expectFenced(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, sink.ErrFenced) {
		t.Fatalf("%s: got %v, want it fenced", what, err)
	}
}

// The races that whole processes only sometimes lose, played step by step.
func TestSQLFencing(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		b, ctx := d.bench("people", flatPeople()), t.Context()
		put := func(w sink.Writer, c sink.Checkpoint, r row.Row) error {
			change, _ := b.change(r)
			_, err := w.Apply(ctx, []*sink.Change{change}, c)
			return err
		}
		b.stores(person(0, "old"), person(1, "old"), person(2, "old"))
		expectFenced(t, "a second first ledger", b.target.Store(ctx, nil, b.ledger))
		first := b.ledger
		b.ledger.Revision, b.ledger.Sweeping = "sweeping", true
		must(t, b.target.Store(ctx, &first, b.ledger))
		expectFenced(t, "a batch under an old ledger", put(b.writer, b.checkpoint, person(7, "stale")))

		zombie, old := b.claim(0)
		heir, current := b.claim(0)
		_, _, err := b.target.Claim(ctx, b.ledger, old)
		expectFenced(t, "a claim of an epoch that has passed", err)
		expectFenced(t, "a zombie's batch", put(zombie, old, person(7, "stale")))
		var candidates [][]byte
		must(t, b.target.Unmarked(ctx, b.ledger.Round, func(ids [][]byte) error {
			candidates = append(candidates, ids...)
			return nil
		}))
		_, err = zombie.Sweep(ctx, candidates, old)
		expectFenced(t, "a zombie's sweep", err)

		// Another partition stores a candidate, unchanged, after the sweeper has found it.
		other, its := b.claim(1)
		must(t, put(other, its, person(1, "old")))
		if deleted, err := heir.Sweep(ctx, candidates, current); err != nil || deleted != 2 {
			t.Fatalf("the sweep deleted %d: %v", deleted, err)
		}

		d.exec("ALTER TABLE people " + d.pick("ALTER name TYPE varchar(3)", "MODIFY name varchar(3)"))
		expectFenced(t, "a row for a column that would now cut it", put(heir, current, person(1, "new  ")))
		d.expect("SELECT concat(id, name) FROM people", "1old")
	})
}

func TestSQLStalledWriterIsEvicted(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		d.exec("CREATE TABLE people (id bigint PRIMARY KEY, name text)")
		d.admin(d.pick(`CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NEW; END';
			CREATE TRIGGER stall BEFORE INSERT ON people FOR EACH ROW EXECUTE FUNCTION stall()`,
			"CREATE DEFINER = "+d.name+" TRIGGER stall BEFORE INSERT ON people FOR EACH ROW SET @slept = SLEEP(600)"))
		zombie, heir := d.bench("people", flatPeople()), d.open("people", flatPeople())
		change, _ := zombie.change(person(1, "stale"))
		stalled, next := make(chan error, 1), zombie.checkpoint
		next.Offset = 99
		go func() {
			_, err := zombie.writer.Apply(t.Context(), []*sink.Change{change}, next)
			stalled <- err
		}()
		harness.Eventually(t, func() error {
			if len(d.strings(d.pick("SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
				"SELECT state FROM information_schema.processlist WHERE db = database() AND state = 'User sleep'"))) == 0 {
				return errors.New("the writer has not stalled")
			}
			return nil
		})
		must(t, heir.(sink.Binder).Bind(t.Context(), true))
		w, c, err := heir.Claim(t.Context(), zombie.ledger, zombie.checkpoint)
		must(t, err)
		if w.Close(); c.Offset != 0 || <-stalled == nil {
			t.Fatalf("the stalled transaction survived a claim, which found offset %d", c.Offset)
		}
	})
}

func TestSQLUsersTable(t *testing.T) {
	inBoth(t, func(_ *testing.T, d *database) {
		d.exec(`CREATE TABLE teams (name varchar(9) PRIMARY KEY); INSERT INTO teams VALUES ('red'), ('blue');
			CREATE TABLE staff (serial ` + d.pick("serial", "int AUTO_INCREMENT") + ` PRIMARY KEY, email varchar(20) UNIQUE, "ID" bigint NOT NULL UNIQUE,
				team varchar(9) NOT NULL, age int CHECK (age > 0), note varchar(9) NOT NULL DEFAULT 'default', twice int GENERATED ALWAYS AS (2 * age) STORED,
				FOREIGN KEY (team) REFERENCES teams (name) ` + d.pick("DEFERRABLE INITIALLY DEFERRED", "") + `);
			CREATE TABLE desks (holder bigint, FOREIGN KEY (holder) REFERENCES staff ("ID"))`)
		b := d.bench("staff", keyed(1, column("id", row.Int64), column("email", row.Text), column("team", row.Text), column("age", row.Int32)))
		member := func(id int, email, team string, age int64) row.Row {
			return append(person(id, email), text(team), row.NewInt(row.Int32, age))
		}
		teamless := member(3, "c", "", 3)
		teamless[2] = row.Value{}
		rows := []row.Row{member(0, "a", "red", 1), member(1, "b", "red", 2), member(2, "a", "red", 3), teamless, member(4, "d", "green", 4), member(5, "e", "red", -1)}
		for id := 100; id < 250; id++ {
			rows = append(rows, member(id, fmt.Sprint(id), "blue", 9))
		}
		const refused = "2:sink.unique 3:sql.null 4:sink.reference 5:sql.rejected"
		b.refuses(refused, rows...)
		d.exec("UPDATE staff SET note = 'mine' WHERE email = 'a'; INSERT INTO desks VALUES (1)")
		b.refuses(refused, rows...)

		// One row takes the value that a later one gives up.
		b.stores(member(0, "b", "red", 5), member(1, "z", "red", 6))
		b.refuses("0:sink.reference", idKey(1), idKey(100))
		d.expect(`SELECT concat("ID", email, note, twice) FROM staff WHERE "ID" <= 100`, "0bmine10", "1zdefault12")
	})
}

func TestSQLKeysThatCompareEqual(t *testing.T) {
	inBoth(t, func(_ *testing.T, d *database) {
		schema := keyed(1, column("id", row.Text), column("name", row.Text))
		made := d.bench("made", schema)
		for range 2 {
			made.stores(crowd(texts("a", "1"), texts("A", "2"), texts("a ", "3"), texts("á", "4"), texts("", "5"), texts(`\N`, "6"), texts(awkward, "7"))...)
		}
		made.stores(texts("a"), texts(awkward))
		d.expect("SELECT name FROM made WHERE name <> 'crowd'", "2", "3", "4", "5", "6")

		d.exec(d.pick("CREATE EXTENSION citext; CREATE TABLE folded (id citext", "CREATE TABLE folded (id varchar(9) COLLATE utf8mb4_general_ci") + " PRIMARY KEY, name text)")
		folded := d.bench("folded", schema)
		for range 2 {
			folded.refuses("1:sink.unique", crowd(texts("a", "first"), texts("A", "second"))...)
		}
		folded.refuses("0:sink.unique", texts("A", "second"))
		folded.stores(texts("A"))
		d.expect("SELECT concat(id, name) FROM folded WHERE name <> 'crowd'", "afirst")
		folded.stores(texts("A", "second"), texts("a"))
		d.expect("SELECT concat(id, name) FROM folded WHERE name <> 'crowd'", "Asecond")

		// A key that the table cannot hold deletes no row that is like it.
		d.exec("CREATE TABLE numbered (id int PRIMARY KEY, name text); CREATE TABLE narrow (id " + d.pick("inet", "varchar(9) CHARACTER SET latin1") + " PRIMARY KEY, name text)")
		numbered, narrow := d.bench("numbered", schema), d.bench("narrow", schema)
		numbered.refuses("2:sql.inexact", texts("0", "zero"), texts("7", "seven"), texts("07", "other"))
		numbered.stores(texts("07"), texts("none"))
		d.expect("SELECT name FROM numbered", "zero", "seven")
		narrow.refuses("1:sql.inexact", texts("192.0.2.1", "kept"), texts("名", "other"))
		narrow.stores(texts("名"))
		d.expect("SELECT name FROM narrow", "kept")
	})
}

func TestSQLNullKeysAndOddNames(t *testing.T) {
	inBoth(t, func(_ *testing.T, d *database) {
		columns := []row.Column{column("fr`o\"m", row.Text), column(`%s'\ a.b?`, row.Text), column("name", row.Text)}
		b, null := d.bench(d.pick("public", d.name)+".Order-s", row.Schema{Key: columns[:2], Columns: columns}), row.Value{}
		for _, name := range []string{"first", "second"} {
			rows := []row.Row{{null, null, text(name)}, {text("a"), null, text(name)}, {null, text("a"), text(name)}}
			for _, r := range crowd() {
				rows = append(rows, append(r, text("crowd")))
			}
			b.stores(rows...)
		}
		b.stores(row.Row{text("a"), null})
		d.expect(`SELECT name FROM "Order-s" WHERE name <> 'crowd'`, "second", "second")
	})
}

func TestSQLChangedKey(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		before := d.bench("people", flatPeople())
		before.stores(person(1, "a"), person(2, "a"))
		after := d.bench("people", keyed(1, column("name", row.Text), column("age", row.Int64)))
		after.stores(row.Row{text("a"), idKey(2)[0]}, row.Row{text("A"), idKey(3)[0]})
		if d.expect("SELECT concat(name, age) FROM people", "a2", "A3"); after.ledger.Basis.TargetID == before.ledger.Basis.TargetID {
			t.Fatal("a table that was emptied must be reloaded")
		}
		d.bench("people", row.Schema{Columns: []row.Column{column("name", row.Text)}}).stores(texts("a"))
		d.expect("SELECT name FROM people", "a", "a", "A")
	})
}

func TestSQLLargeRows(t *testing.T) {
	inBoth(t, func(_ *testing.T, d *database) {
		b := d.bench("large", keyed(1, column("id", row.Text), column("name", row.Text)))
		large := strings.Repeat("é'\n.", 1<<20)
		b.stores(crowd(texts("a", large))...)
		b.stores(crowd(texts("a", large+"!"))...)
		b.stores(texts("b", large), texts("c", large+"!!"))
		d.expect("SELECT concat(octet_length(name)) FROM large WHERE name <> 'crowd'", "5242880", "5242881", "5242882")
		if d.kind == spec.MySQL {
			b.refuses("0:sql.too_large 1:sql.inexact", texts("d", strings.Repeat("x", 64<<20)), texts(strings.Repeat("k", 769), "long key"))
		}
	})
}

func (d *database) problems(table string, schema row.Schema) problem.List {
	_, err := d.open(table, schema).Check(d.t.Context(), schema)
	return problem.All(err, "unchecked")
}

func TestSQLCheck(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		expect := func(table string, schema row.Schema, codes ...string) {
			t.Helper()
			var got []string
			found := d.problems(table, schema)
			for _, p := range found {
				got = append(got, p.Code)
			}
			if !slices.Equal(got, codes) {
				t.Fatalf("%s: check found %v, want %v:\n%v", table, got, codes, found)
			}
		}
		if expect("people", flatPeople()); len(d.inCatalog("table_name", "tables", "true")) > 0 {
			t.Fatal("check made a table")
		}
		expect(strings.Repeat("n", 65), flatPeople(), "sql.name")
		expect("_braid_marks", flatPeople(), "sql.name")
		expect("people", keyed(1, column("id", row.Int64), column(strings.Repeat("n", 65), row.Text), column(d.pick("xmin", "ID"), row.Text)), "sql.name", "sql.name")
		d.exec(`CREATE TABLE unfit (id bigint, name text, born int, needed int NOT NULL, made int GENERATED ALWAYS AS (born) STORED); CREATE VIEW seen AS SELECT id, name FROM unfit;` +
			d.pick("CREATE UNLOGGED TABLE frail (id bigint PRIMARY KEY)", "CREATE TABLE frail (id bigint PRIMARY KEY) ENGINE = MyISAM"))
		expect("unfit", keyed(1, column("id", row.Int64), column("born", row.Date), column("made", row.Int32)), "sql.key", "sql.column", "sql.column", "sql.column")
		expect("seen", flatPeople(), "sql.table", "sql.key")
		expect("frail", flatPeople(), "sql.table")

		address, err := url.Parse(d.url)
		must(t, err)
		address.User = url.UserPassword(d.name, "sesame")
		d.url = address.String()
		if expect("people", flatPeople(), d.kind+".refused"); strings.Contains(d.problems("people", flatPeople()).Error(), "sesame") {
			t.Fatal("the password is in a problem")
		}
	})
}

// The fixes of one check are all that a user with next to no rights needs.
func TestSQLGrants(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		d.admin(d.pick("CREATE SCHEMA other; CREATE TABLE other.people (id bigint PRIMARY KEY, name text, n serial); REVOKE TEMPORARY ON DATABASE "+d.name+" FROM PUBLIC, "+d.name,
			fmt.Sprintf("CREATE TABLE people (id bigint PRIMARY KEY, name text); REVOKE ALL ON %[1]s.* FROM %[1]s; GRANT SELECT ON %[1]s.* TO %[1]s", d.name)))
		table, wider := d.pick("other.people", "people"), keyed(1, column("id", row.Int64), column("name", row.Text), column("age", row.Int32))
		for _, schema := range []row.Schema{flatPeople(), wider} {
			found := d.problems(table, schema)
			for _, p := range found {
				expectProblem(t, p, "sql.privilege")
				grant, _, _ := strings.Cut(p.Fix, " or else")
				d.admin(grant)
			}
			if len(found) == 0 {
				t.Fatal("check found no grant missing")
			}
			var rows []row.Row
			for id := range 150 {
				rows = append(rows, append(person(id, "a"), row.Value{})[:len(schema.Columns)])
			}
			b := d.bench(table, schema)
			b.stores(rows...)
			b.stores(rows...)
			b.stores(idKey(1))
		}
	})
}

func TestSQLService(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		schema := row.Schema{Key: people.Key, Columns: []row.Column{column("name", row.Text), column("secret", row.Text), {Name: "at", Type: zonedType}}}
		d.exec("CREATE TABLE teams (name varchar(9) PRIMARY KEY); INSERT INTO teams VALUES ('red')")
		r := newRig(t, harness.Shared(t), d.sinkOf("people"), schema)
		r.sink.Columns = []string{"name", "at"}
		put := func(id int, name, at string) {
			r.write(r.record(idKey(id), row.Row{text(name), text("hidden"), parse(t, zonedType, at)}))
		}
		r.start()
		put(1, "red", "2024-01-01 12:00:00+00")
		r.flush(0)
		if names := d.inCatalog("column_name", "columns", "table_name = 'people'"); slices.Contains(names, "secret") {
			t.Fatalf("the table has %v", names)
		}

		// An instant that remembers its zone needs text.
		put(2, "red", "2024-01-01 12:00:00+05:30")
		r.flush(0)
		d.expect(`SELECT "at" FROM people`, "2024-01-01 12:00:00+00", "2024-01-01 12:00:00+05:30")

		// A row that comes before the one it refers to follows by itself.
		d.exec("ALTER TABLE people " + d.pick("ALTER name TYPE varchar(9)", "MODIFY name varchar(9)") + "; ALTER TABLE people ADD FOREIGN KEY (name) REFERENCES teams (name)")
		put(3, "blue", "2024-01-01 12:00:00+00")
		r.flush(1)
		expectProblem(t, r.letters()["3"].Problem, sink.Dangling)
		d.exec("INSERT INTO teams VALUES ('blue')")
		r.flush(0)
		d.expect("SELECT name FROM people", "red", "red", "blue")

		// A table that is dropped and made again by hand is filled again.
		r.pause()
		d.exec("DROP TABLE people; CREATE TABLE people (id bigint PRIMARY KEY)")
		r.resume()
		r.flush(0)
		d.expect("SELECT name FROM people", "red", "red", "blue")
	})
}

func TestSQLFollowsForeignSchema(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		r := newRig(t, harness.Shared(t), d.sinkOf("people"), people)
		r.applyForeign()
		r.put(1, "old")
		r.flush(0)
		r.writeAlso(column("city", row.Text))
		r.write(r.record(idKey(2), texts("new", "Oslo")))
		r.flush(0)
		d.expect("SELECT concat(name, coalesce(city, '')) FROM people", "old", "newOslo")
	})
}

func TestMySQLOverTLS(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, spec.MySQL)
	d.admin("ALTER USER " + d.name + " REQUIRE SSL")
	plain := d.url
	// The server has made its own certificate.
	d.url = plain + "?ssl-mode=VERIFY_IDENTITY"
	expectProblem(t, d.problems("people", flatPeople())[0], "tls.untrusted")
	d.url = plain + "?ssl-mode=REQUIRED"
	d.bench("people", keyed(1, column("id", row.Text), column("name", row.Text))).stores(crowd()...)
}

// A connection that breaks, perhaps with a commit on its way, repeats no row and replays no earlier batch.
func TestSQLAppendsOnceThroughOutages(t *testing.T) {
	inBoth(t, func(t *testing.T, d *database) {
		host := harness.Host(t, d.url)
		proxy := harness.NewProxy(t, host)
		d.url = strings.Replace(d.url, host, proxy.Addr, 1)
		c := newTrial(t, sqlStore{d, true}, people)
		c.topic.Stream = true
		c.start()
		var want []string
		for round := range 2 {
			c.awaitWrites(c.replicas[0], func() { want = append(want, c.events(fmt.Sprint(round, " "), 10_000)...) })
			proxy.Cut()
		}
		c.holds(0, append(want, c.events("last", 10)...)...)
	})
}
