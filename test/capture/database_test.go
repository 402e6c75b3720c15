package capture_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

// sources are those that the acceptance suite runs on. Each function returns a
// fresh database on the shared servers. A source adds itself in an init function.
var sources = map[string]func(*testing.T) database{
	"postgres": func(t *testing.T) database { return postgres(harness.Postgres(t)) },
	"mssql":    mssql,
}

// database is what the acceptance suite needs of a source. Its tables have an integer key, and the columns n and note.
type database struct {
	kind, service, schema, url string
	// key names the key column.
	key string
	// entry returns a table's settings in a pipeline file, such as "name: items".
	entry func(table string) string
	// define makes an empty table, and enable readies it for capture once it is filled.
	define func(table string) error
	enable func(table string)
	// edit makes changes, as one transaction if it can.
	edit func(table string, edits ...edit) error
	// rows returns each row as the columns' values, joined by "|".
	rows func(table string, columns []string) []string
	// lose makes the log forget what has happened to a table, while capture is down. If the shared
	// server cannot, it is nil, and the source calls lostPosition and anotherDatabase itself, on a private one.
	lose func(table string)

	// try runs a batch as one transaction. It and strings are only for a source with SQL.
	try     func(sql string) error
	strings func(query string) []string
}

// edit is a change to the rows whose keys run from first to last.
type edit struct {
	op             operation
	first, last, n int
}

type operation int

const (
	insertRows operation = iota // with n as given, and the note "note KEY"
	setN
	addToN
	deleteRows
	moveRow // gives the row first, if there is one, the key n
)

// withSQL completes a database that has try and strings. series gives a FROM item with the column value.
func withSQL(d database, series func(first, last int) string) database {
	d.key, d.entry = "id", func(table string) string { return "name: " + table }
	d.define = func(table string) error {
		return d.try("CREATE TABLE " + table + " (id int PRIMARY KEY, n int NOT NULL, note varchar(300) NOT NULL)")
	}
	d.rows = func(table string, columns []string) []string {
		return d.strings("SELECT CONCAT(" + strings.Join(columns, ", '|', ") + ", '') FROM " + table)
	}
	d.edit = func(table string, edits ...edit) error {
		var batch []string
		for _, e := range edits {
			where := fmt.Sprintf(" WHERE id BETWEEN %d AND %d", e.first, e.last)
			batch = append(batch, map[operation]string{
				insertRows: fmt.Sprintf("INSERT INTO %s SELECT value, %d, CONCAT('note ', value) FROM %s", table, e.n, series(e.first, e.last)),
				setN:       fmt.Sprintf("UPDATE %s SET n = %d", table, e.n) + where,
				addToN:     fmt.Sprintf("UPDATE %s SET n = n + %d", table, e.n) + where,
				deleteRows: "DELETE FROM " + table + where,
				moveRow:    fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", table, e.n, e.first),
			}[e.op])
		}
		return d.try(strings.Join(batch, "; "))
	}
	return d
}

func generateSeries(first, last int) string {
	return fmt.Sprintf("GENERATE_SERIES(%d, %d) AS value", first, last)
}

func postgres(db *harness.PostgresDB) database {
	return withSQL(database{
		kind: "postgres", service: stack.CapturePostgres, schema: "public", url: db.URL,
		try:     func(sql string) error { _, err := db.Pool.Exec(context.Background(), sql); return err },
		strings: func(query string) []string { return db.Strings(query) },
		enable:  func(string) {},
		lose: func(string) {
			db.AdminExec("SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots WHERE database = current_database()")
			db.Exec("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()")
		},
	}, generateSeries)
}

func mssql(t *testing.T) database {
	db := harness.MSSQL(t)
	d := database{kind: "mssql", service: stack.CaptureMSSQL, schema: "dbo", url: db.URL, enable: func(table string) { db.EnableCDC("dbo", table) }}
	d.try = func(sql string) error {
		_, err := db.DB.Exec("BEGIN TRANSACTION; " + sql + "; COMMIT")
		return err
	}
	d.strings = func(query string) (values []string) {
		rows, err := db.DB.Query(query)
		must(t, err)
		defer rows.Close()
		for rows.Next() {
			values = append(values, "")
			must(t, rows.Scan(&values[len(values)-1]))
		}
		must(t, rows.Err())
		return values
	}
	d.lose = func(table string) {
		// Cleanup keeps the transaction at its mark, so that is one of another table.
		mark := harness.UniqueName()
		db.Exec("CREATE TABLE " + mark + " (id int PRIMARY KEY)")
		d.enable(mark)
		db.Exec("INSERT INTO " + mark + " VALUES (1)")
		harness.Eventually(t, func() error { return equal(d.strings("SELECT COUNT(*) FROM cdc.dbo_"+mark+"_CT"), "1") })
		db.Exec("DECLARE @mark binary(10) = sys.fn_cdc_get_max_lsn(); EXEC sys.sp_cdc_cleanup_change_table @p1, @mark, 5000", "dbo_"+table)
	}
	return withSQL(d, generateSeries)
}
