package harness

import (
	"database/sql"
	"testing"

	"braid/test/stack"
)

// MSSQLDB is a fresh SQL Server database with CDC on.
type MSSQLDB struct {
	Name, URL string
	DB        *sql.DB
	// Simulated is false when MSSQL_URL names a real server.
	Simulated bool

	t testing.TB
}

// MSSQL returns a fresh database on the shared server.
func MSSQL(t testing.TB) *MSSQLDB {
	t.Helper()
	return Shared(t).MSSQL()
}

// MSSQL returns a fresh database, which is dropped when the test ends.
func (s *Servers) MSSQL() *MSSQLDB {
	s.t.Helper()
	db := &MSSQLDB{Name: UniqueName(), Simulated: s.Simulated(), t: s.t}
	master, err := stack.WithMSSQLDatabase(s.MSSQLURL, "master")
	must(s.t, err)
	db.URL, err = stack.WithMSSQLDatabase(s.MSSQLURL, db.Name)
	must(s.t, err)
	must(s.t, stack.EnsureMSSQLDatabase(background, db.URL))
	s.removeLater(func(a stack.Addresses) string { return a.MSSQLURL }, func() error {
		return stack.ExecMSSQL(background, master,
			"ALTER DATABASE ["+db.Name+"] SET SINGLE_USER WITH ROLLBACK IMMEDIATE", "DROP DATABASE ["+db.Name+"]")
	})
	db.DB, err = sql.Open("sqlserver", db.URL)
	must(s.t, err)
	s.t.Cleanup(func() { db.DB.Close() })
	return db
}

// Exec runs one batch of T-SQL, with @p1, @p2... for arguments.
func (db *MSSQLDB) Exec(batch string, args ...any) {
	db.t.Helper()
	_, err := db.DB.ExecContext(background, batch, args...)
	must(db.t, err)
}

// EnableCDC starts capturing a table.
func (db *MSSQLDB) EnableCDC(schema, table string) {
	db.t.Helper()
	db.Exec("EXEC sys.sp_cdc_enable_table @source_schema = @p1, @source_name = @p2, @role_name = NULL, @supports_net_changes = 0", schema, table)
}
