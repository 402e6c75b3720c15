package mssql

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// leastPrivileged streams a table of three rows as a user who has only what a reader must.
func leastPrivileged(t *testing.T) (f *fixture, user string) {
	f = withoutCDC(t)
	f.Run("EXEC sys.sp_cdc_enable_db; CREATE TABLE t (id int PRIMARY KEY, tenant int, mail varchar(20)); INSERT t VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 1, 'c')")
	f.enable("t", "dbo_t")
	user = f.newUser()
	f.Run(fmt.Sprintf("GRANT SELECT ON t TO %[1]s; GRANT SELECT ON SCHEMA::cdc TO %[1]s; GRANT VIEW DATABASE STATE TO %[1]s", user))
	f.describe("t")
	f.begin()
	return f, user
}

// refused checks that the check, a read that was under way and a new copy all fail with a problem, and returns its fix.
func (f *fixture) refused(under capture.Range, code, text string) string {
	f.t.Helper()
	problems, codes := f.problems()
	f.equal(codes, code)
	_, read := f.source.Read(f.ctx, 0, under, 10, func(row.Row, *problem.Error) bool { return true })
	_, split := f.source.Split(f.ctx, 0, "", 1)
	for _, err := range []error{problems[0], read, split} {
		if p := problem.As(err); p == nil || p.Code != code || !strings.Contains(p.What, text) {
			f.t.Fatalf("got %v, want %s with %q", err, code, text)
		}
	}
	return problems[0].Fix
}

// stops checks that the running stream fails with a problem.
func (f *fixture) stops(code string) {
	f.t.Helper()
	_, fence := f.stream.Fence(f.ctx)
	var next error
	for next == nil {
		_, next = f.stream.Next(f.ctx)
	}
	f.equal([]string{problem.From(fence, "").Code, problem.From(next, "").Code, problem.From(f.source.SetUp(f.ctx), "").Code}, code, code, code)
}

func (f *fixture) wholeRange() capture.Range {
	ranges, err := f.source.Split(f.ctx, 0, "", 1)
	f.check(err)
	return ranges[0]
}

func TestRowLevelSecurityIsRefusedUnlessItExemptsTheUser(t *testing.T) {
	f, user := leastPrivileged(t)
	under := f.wholeRange()
	const function = "CREATE FUNCTION dbo.%s(@tenant int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok WHERE @tenant = 1 %s"
	f.Run(fmt.Sprintf(function, "one", ""))
	f.Run(fmt.Sprintf(function, "exempt", "OR USER_NAME() = N'"+user+"'"))
	f.Run("CREATE SECURITY POLICY dbo.tenants ADD FILTER PREDICATE dbo.one(tenant) ON dbo.t WITH (STATE = ON)")

	// The server hides the policy itself from this user.
	f.Run(f.refused(under, "mssql.row_security", "sees 2 of its 3 rows"))
	_, off, _ := strings.Cut(f.refused(under, "mssql.row_security", "[dbo].[tenants]"), "or run ")
	f.stops("mssql.row_security")

	for _, mend := range []string{off, "ALTER SECURITY POLICY dbo.tenants ALTER FILTER PREDICATE dbo.exempt(tenant) ON dbo.t; ALTER SECURITY POLICY dbo.tenants WITH (STATE = ON)"} {
		f.Run(mend)
		_, codes := f.problems()
		f.equal(codes)
		f.equal(showRows(f.snapshot(0, 2)), "1,1,a", "2,2,b", "3,1,c")
	}
	f.Run("ALTER SECURITY POLICY dbo.tenants ALTER FILTER PREDICATE dbo.one(tenant) ON dbo.t")
	f.refused(under, "mssql.row_security", "[dbo].[tenants]")
}

func TestMaskedColumnIsRefusedUnlessUnmaskedOrLeftOut(t *testing.T) {
	f, _ := leastPrivileged(t)
	under := f.wholeRange()
	f.Run("ALTER TABLE t ALTER COLUMN mail ADD MASKED WITH (FUNCTION = 'default()')")
	fix := f.refused(under, "mssql.masked_column", "column mail of dbo.t")
	f.stops("mssql.masked_column")

	// The row is masked indeed, and comes with an error.
	var found []row.Row
	err := f.source.Lookup(f.ctx, 0, []row.Row{{row.NewInt(row.Int32, 1)}}, f.collect(&found))
	f.equal(append(showRows(found), problem.From(err, "").Code), "1,1,xxxx", "mssql.masked_column")

	f.tables = slices.Clone(f.tables)
	f.tables[0].Topic.Schema.Columns = f.tables[0].Topic.Schema.Columns[:2]
	f.open()
	f.equal(showRows(f.snapshot(0, 2)), "1,1", "2,2", "3,1")

	f.Run(fix)
	f.describe("t")
	f.equal(showRows(f.snapshot(0, 2)), "1,1,a", "2,2,b", "3,1,c")
}

func TestManyTablesMergeInCommitOrder(t *testing.T) {
	var ddl, writes string
	var names, want []string
	for i := range 20 {
		names = append(names, fmt.Sprint("t", i))
		ddl += "CREATE TABLE " + names[i] + " (id int PRIMARY KEY);"
	}
	f := captured(t, ddl, names...)
	for id := range 150 {
		name := names[id*id%len(names)]
		writes, want = writes+fmt.Sprintf("INSERT %s VALUES (%d);", name, id), append(want, fmt.Sprint(name, ": insert ", id))
	}
	f.Run(writes)
	f.expect(want...)
}
