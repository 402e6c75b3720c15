package verify

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"braid/test/harness"
	"braid/test/stack"
)

func TestSQLTablesWithColumnListsOtherFormsAndAppends(t *testing.T) {
	t.Parallel()
	source, pg, my := harness.Postgres(t), harness.Postgres(t), harness.MySQL(t)
	source.Exec(`CREATE TABLE t (id int, code text, price numeric, at timestamptz, span interval, doc jsonb, tags text[], ratio real, note text, PRIMARY KEY (id, code));
		INSERT INTO t SELECT i, 'é' || i, i / 8.0, '2024-02-29 10:11:12.123456+05', '1 month 2 days', '{"b": [1.50, null], "a": "x"}', '{a,NULL}', 0.1, E'tab\there'
		FROM generate_series(1, 50) i;
		CREATE TABLE logged (id int PRIMARY KEY, n int); INSERT INTO logged VALUES (1, 1), (2, 2)`)
	// The user's own table has wider types, and a column that Braid does not write.
	pg.Exec("CREATE TABLE own (id bigint, code varchar(20), price numeric(30,20), mine text DEFAULT 'mine', PRIMARY KEY (id, code))")
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CapturePostgres, stack.SQLSink))
	d.Apply(fmt.Sprintf(`
name: %s
partitions: 4
sources:
  db: {postgres: {url: %q}}
sinks:
  whole: {from: db.public.t, postgres: {url: %[3]q, table: whole}}
  own: {from: db.public.t, postgres: {url: %[3]q, table: own, columns: [id, code, price]}}
  other: {from: db.public.t, mysql: {url: %[4]q, table: other}}
  history: {from: db.public.logged, postgres: {url: %[3]q, table: history, mode: append}}
`, d.Name, source.URL, pg.URL, my.URL))
	report := verify(t, d, "equal")
	rows := map[string]int64{}
	for _, c := range report.Comparisons {
		rows[c.Copy] = c.Rows - c.Undecided
	}
	logged := d.Name + ".db.public.logged"
	assert.Equal(t, map[string]int64{"sink whole": 50, "sink own": 50, "sink other": 50, "sink history": 2, "topic " + logged: 2}, rows)

	pg.Exec(`UPDATE whole SET doc = '{}', note = NULL WHERE id = 1; DELETE FROM whole WHERE id = 2;
		UPDATE own SET mine = 'changed'; UPDATE own SET price = 0 WHERE id = 3; INSERT INTO own VALUES (99, 'stranger')`)
	my.Exec("UPDATE other SET ratio = 2 WHERE id = 4; UPDATE other SET code = 'É5' WHERE id = 5")
	forge(t, d, recordsOf(d, logged)[2], nil, 0)
	assert.ElementsMatch(t, []string{
		"sink whole: differing (1,é1) doc note", "sink whole: missing (2,é2)", "sink own: differing (3,é3) price", "sink own: extra (99,stranger)",
		"sink other: differing (4,é4) ratio", "sink other: missing (5,é5)", "sink other: extra (5,É5)", "topic " + logged + ": missing 2",
	}, differences(verify(t, d, "equal", "--repair").BeforeRepair))
	assert.Equal(t, []string{"50 changed 0.37500000000000000000"},
		pg.Strings("SELECT count(*) || ' ' || max(mine) || ' ' || max(price) FILTER (WHERE id = 3) FROM own"))
	assert.Equal(t, []string{"é5"}, my.Strings("SELECT code FROM other WHERE id = 5"))
}
