package sink

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"braid/pkg/row"
	"braid/pkg/secret"
	"braid/pkg/sink"
	"braid/pkg/spec"
	mysqlsink "braid/services/sql-sink/mysql"
	postgressink "braid/services/sql-sink/postgres"
	"braid/test/harness"
)

// peopleTable is as a pipeline file and the tests' SQL both write it.
const peopleTable = `"Лю'ди%s.2\"`

// database is a fresh PostgreSQL or MySQL database. Its SQL quotes names with double quotes in both.
type database struct {
	t               testing.TB
	kind, name, url string
	driver          sink.Driver
	exec, admin     func(sql string)
	// strings runs a query of one text column that is never NULL.
	strings func(sql string) []string
}

func newDatabase(t testing.TB, kind string) *database {
	if kind == spec.Postgres {
		db := harness.Postgres(t)
		return &database{
			t: t, kind: kind, name: db.Name, url: db.URL, driver: postgressink.Driver,
			exec:    func(sql string) { t.Helper(); db.Exec(sql) },
			admin:   func(sql string) { t.Helper(); db.AdminExec(sql) },
			strings: func(sql string) []string { t.Helper(); return db.Strings(sql) },
		}
	}
	db, backticks := harness.MySQL(t), strings.NewReplacer(`"`, "`").Replace
	return &database{
		t: t, kind: kind, name: db.Name, url: db.URL, driver: mysqlsink.Driver,
		exec:    func(sql string) { t.Helper(); db.Exec(backticks(sql)) },
		admin:   func(sql string) { t.Helper(); db.AdminExec(backticks(sql)) },
		strings: func(sql string) []string { t.Helper(); return db.Strings(backticks(sql)) },
	}
}

func inBoth(t *testing.T, test func(*testing.T, *database)) {
	t.Parallel()
	for _, kind := range []string{spec.Postgres, spec.MySQL} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, kind))
		})
	}
}

func (d *database) pick(postgres, mysql string) string {
	if d.kind == spec.Postgres {
		return postgres
	}
	return mysql
}

func (d *database) sinkOf(table string) spec.Sink {
	return spec.Sink{Kind: d.kind, Connection: secret.Connection{URL: d.url}, Table: table}
}

// expect wants a query's rows, in any order.
func (d *database) expect(sql string, want ...string) {
	d.t.Helper()
	if got := d.strings(sql); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		d.t.Fatalf("%s\ngives %.300q\n want %.300q", sql, got, want)
	}
}

func (d *database) inCatalog(list, view, where string) []string {
	return d.strings("SELECT concat(" + list + ") FROM information_schema." + view + " WHERE table_schema = " + d.pick("'public'", "database()") + " AND " + where)
}

// sqlStore is a table as a store.
type sqlStore struct {
	*database
	appends bool
}

func (s sqlStore) Sink() spec.Sink { return s.sinkOf(peopleTable) }

func (s sqlStore) create() {
	key := " PRIMARY KEY"
	if s.appends {
		key = ""
	}
	s.exec("CREATE TABLE IF NOT EXISTS " + peopleTable + " (id bigint" + key + ", name varchar(100))")
}

func (s sqlStore) People() map[int]string {
	names := map[int]string{}
	for _, line := range s.strings("SELECT concat(id, ' ', name) FROM " + peopleTable) {
		id, name, _ := strings.Cut(line, " ")
		n, err := strconv.Atoi(id)
		must(s.t, err)
		names[n] = name
	}
	return names
}

func (s sqlStore) Names() []string {
	return slices.Sorted(slices.Values(s.strings("SELECT coalesce(name, '') FROM " + peopleTable)))
}

func (s sqlStore) Plant(from, to int) {
	var rows []string
	for id := from; id < to; id++ {
		rows = append(rows, fmt.Sprintf("(%d, 'planted')", id))
	}
	s.create()
	s.exec("INSERT INTO " + peopleTable + " (id, name) VALUES " + strings.Join(rows, ","))
}

func (s sqlStore) Drop() { s.exec("DROP TABLE " + peopleTable) }

func (s sqlStore) Refuse(name string) {
	if s.create(); len(s.inCatalog("'yes'", "table_constraints", "constraint_name = 'refusal'")) > 0 {
		s.exec("ALTER TABLE " + peopleTable + " DROP CONSTRAINT refusal")
	}
	if name != "" {
		s.exec("ALTER TABLE " + peopleTable + " ADD CONSTRAINT refusal CHECK (name <> '" + name + "')")
	}
}

func (s sqlStore) RequireUniqueNames() {
	s.create()
	s.exec("ALTER TABLE " + peopleTable + " ADD UNIQUE (name)")
}

func (s sqlStore) Leftovers() (n int) {
	for _, table := range s.inCatalog("table_name", "tables", "table_name IN ('_braid_checkpoints', '_braid_marks')") {
		n += len(s.strings("SELECT target FROM " + table))
	}
	return n
}

func testSQLAcceptance(t *testing.T, kind string) {
	t.Parallel()
	runAcceptance(t, fixture{New: func(t *testing.T, appends bool) store { return sqlStore{newDatabase(t, kind), appends} }})
}

func TestPostgresAcceptance(t *testing.T) { testSQLAcceptance(t, spec.Postgres) }

func TestMySQLAcceptance(t *testing.T) { testSQLAcceptance(t, spec.MySQL) }

// bench drives a target of one partition as the engine does, without Kafka.
type bench struct {
	*database
	target     sink.Target
	schema     row.Schema
	ledger     sink.Ledger
	writer     sink.Writer
	checkpoint sink.Checkpoint
	codec      sink.Codec
}

func (d *database) open(table string, schema row.Schema) sink.Target {
	target, err := d.driver.Open(d.url, d.sinkOf(table), sink.Input{Schema: schema, Appends: len(schema.Key) == 0})
	must(d.t, err)
	d.t.Cleanup(target.Close)
	return target
}

// keyed returns a schema whose first columns are its key.
func keyed(keys int, columns ...row.Column) row.Schema {
	for i := range keys {
		columns[i].NotNull = true
	}
	return row.Schema{Key: columns[:keys], Columns: columns}
}

func (d *database) bench(table string, schema row.Schema) *bench {
	d.t.Helper()
	b, ctx := &bench{database: d, target: d.open(table, schema), schema: schema}, d.t.Context()
	_, err := b.target.Check(ctx, schema)
	must(d.t, err)
	must(d.t, b.target.Prepare(ctx))
	state, err := b.target.State(ctx)
	must(d.t, err)
	b.ledger = sink.Ledger{Version: 1, Revision: harness.UniqueName(), Round: "r", Basis: sink.Basis{Partitions: 2, TargetID: state.TargetID}}
	must(d.t, b.target.Store(ctx, state.Ledger, b.ledger))
	must(d.t, b.target.(sink.Binder).Bind(ctx, true))
	b.codec = b.target.NewCodec(schema.Key)
	b.writer, b.checkpoint = b.claim(0)
	return b
}

func (b *bench) claim(partition int) (sink.Writer, sink.Checkpoint) {
	state, err := b.target.State(b.t.Context())
	must(b.t, err)
	w, c, err := b.target.Claim(b.t.Context(), b.ledger, state.Checkpoints[partition])
	must(b.t, err)
	b.t.Cleanup(w.Close)
	return w, c
}

// change encodes a row, or for a key alone, its delete. The code is that of a row that cannot be encoded.
func (b *bench) change(r row.Row) (c *sink.Change, code string) {
	c = &sink.Change{Action: sink.Delete, ID: b.codec.ID(nil, r[:len(b.schema.Key)])}
	if len(r) < len(b.schema.Columns) {
		return c, ""
	}
	encoded, fault := b.codec.Compile(b.schema.Columns)(nil, c.ID, r)
	if c.Action, c.Row = sink.Put, encoded; fault != nil {
		c.Action, code = sink.Keep, fault.Code
	}
	return c, code
}

// apply stores one batch, and returns the code of each row that is refused, by its place.
// Every row that is stored must read back just as it was encoded, which verify relies on.
func (b *bench) apply(rows ...row.Row) map[int]string {
	b.t.Helper()
	changes, codes := make([]*sink.Change, len(rows)), map[int]string{}
	for i, r := range rows {
		var code string
		if changes[i], code = b.change(r); code != "" {
			codes[i] = code
		}
	}
	for {
		rejects, err := b.writer.Apply(b.t.Context(), changes, b.checkpoint)
		if must(b.t, err); len(rejects) == 0 {
			break
		}
		for _, r := range rejects {
			r.Change.Action, codes[slices.Index(changes, r.Change)] = sink.Keep, r.Problem.Code
		}
	}
	if len(b.schema.Key) == 0 {
		return codes
	}
	var ids [][]byte
	for _, c := range changes {
		ids = append(ids, c.ID)
	}
	stored, readable := map[string][]byte{}, b.target.(sink.Readable)
	must(b.t, readable.Fetch(b.t.Context(), ids, func(id, r []byte) error {
		stored[string(id)] = slices.Clone(r)
		return nil
	}))
	for _, c := range changes {
		if have := stored[string(c.ID)]; c.Action != sink.Keep && string(have) != string(c.Row) {
			b.t.Fatalf("key %s reads back with other %q:\n%.600q\n%.600q", readable.Describe(c.ID), readable.Differences(c.Row, have), have, c.Row)
		}
	}
	return codes
}

// refuses is apply, with the codes that it must give, as in "1:sql.null 4:sink.unique".
func (b *bench) refuses(want string, rows ...row.Row) {
	b.t.Helper()
	if got := fmt.Sprint(b.apply(rows...)); got != "map["+want+"]" {
		b.t.Fatalf("refused %s, want [%s]", got, want)
	}
}

func (b *bench) stores(rows ...row.Row) {
	b.t.Helper()
	b.refuses("", rows...)
}
