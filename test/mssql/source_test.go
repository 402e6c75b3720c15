package mssql

import (
	"crypto/rand"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/services/capture-mssql/mssql"
)

func (f *fixture) problems() (all problem.List, codes []string) {
	f.t.Helper()
	report, err := f.source.Check(f.ctx)
	f.check(err)
	for _, p := range report.Problems {
		codes = append(codes, p.Code)
	}
	return report.Problems, codes
}

// newUser makes a user with no permissions, whom the source connects as from now on.
func (f *fixture) newUser() string {
	user, password := f.Name, "aA1-"+rand.Text()
	f.Run("CREATE LOGIN " + user + " WITH PASSWORD = '" + password + "'; CREATE USER " + user + " FOR LOGIN " + user)
	f.t.Cleanup(func() { f.Run("DROP LOGIN " + user) })
	f.URL.User = url.UserPassword(user, password)
	f.url = f.URL.String()
	return user
}

// The fixes, run as they are shown, are all that a reader needs.
func TestCheckReportsEverythingWithItsFix(t *testing.T) {
	f := withoutCDC(t)
	user := f.newUser()
	f.Run(plainTable + "CREATE TABLE [it's] (id int PRIMARY KEY); GRANT SELECT ON t TO " + user + "; GRANT VIEW DEFINITION ON [it's] TO " + user)
	f.describe("t", "it's")

	problems, codes := f.problems()
	f.equal(codes, "mssql.cdc_disabled", "mssql.permission", "mssql.permission", "mssql.table_not_captured", "mssql.table_not_captured", "mssql.permission")
	if len(problem.All(f.source.SetUp(f.ctx), "")) != len(problems) {
		t.Error("SetUp does not report what Check does")
	}
	for _, p := range problems {
		f.Run(p.Fix)
	}
	_, codes = f.problems()
	f.equal(codes)
	f.begin()
	f.Run("INSERT t VALUES (1, 0)")
	f.expect("t: insert 1,0")
	f.equal(showRows(f.snapshot(0, 10)), "1,0")
}

func TestCheckRefusesUnusableTables(t *testing.T) {
	f := captured(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE heap (v int); CREATE TABLE utf (k varchar(9) COLLATE Latin1_General_100_BIN2_UTF8 PRIMARY KEY)", "t")
	f.enable("heap", "dbo_heap")
	f.enable("utf", "dbo_utf")
	f.describe("heap", "utf", "T")
	_, codes := f.problems()
	f.equal(codes, "mssql.no_key", "mssql.key_collation", "mssql.table_missing")
}

func TestStoppedCaptureJobIsReported(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.Run("EXEC sys.sp_cdc_change_job @pollinginterval = 0; EXEC sys.sp_cdc_stop_job")
	if _, err := f.stream.Next(f.ctx); problem.From(err, "").Code != "mssql.capture_stopped" {
		t.Fatalf("got %v", err)
	}
	_, codes := f.problems()
	f.equal(codes, "mssql.capture_stopped")
}

func TestOpenExplainsABadURL(t *testing.T) {
	f := withoutCDC(t)
	wrongPassword := f.URL
	wrongPassword.User = url.UserPassword("nobody", "hunter2")
	for address, code := range map[string]string{
		wrongPassword.String():                                  "mssql.login",
		strings.Replace(f.url, f.Name, "absent", 1):             "mssql.database",
		"sqlserver://sa:hunter2@" + f.URL.Host:                  "mssql.url",
		"sqlserver://sa:hunter2%@" + f.URL.Host + "?database=x": "mssql.url",
	} {
		_, err := mssql.Driver.Open(f.ctx, capture.Config{URL: address})
		if p := problem.As(err); p == nil || p.Code != code || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, code)
		}
	}
}

func TestURLOptionsDoNotChangeValues(t *testing.T) {
	f := withoutCDC(t)
	f.Run("CREATE TABLE t (id uniqueidentifier PRIMARY KEY, at datetime); INSERT t VALUES ('00112233-4455-6677-8899-AABBCCDDEEFF', '2024-01-01T12:00:00')")
	f.url += "&guid+conversion=true&timezone=Local"
	f.describe("t")
	f.equal(showRows(f.snapshot(0, 1)), "00112233-4455-6677-8899-aabbccddeeff,2024-01-01 12:00:00")
}

func TestIdentityDiffersForADatabaseMadeAgain(t *testing.T) {
	f := withoutCDC(t)
	name := f.Name + "_twin"
	f.url = strings.Replace(f.url, f.Name, name, 1)
	var ids []string
	for range 2 {
		f.Run("CREATE DATABASE " + name)
		for range 2 {
			f.open()
			id, err := f.source.Identify(f.ctx)
			f.check(err)
			f.equal([]string{id.Database}, name)
			ids = append(ids, id.ID)
		}
		f.Run("ALTER DATABASE " + name + " SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE " + name)
	}
	if len(slices.Compact(ids)) != 2 {
		t.Errorf("got %q", ids)
	}
}

// After a restore, the position is past the database's newest commit, or between two new ones.
func TestPositionFromAnotherTimelineIsRefused(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.Run("INSERT t VALUES (1, 0); INSERT t VALUES (2, 0)")
	first := f.drain()[0].Position
	for _, lsnByte := range []int{0, 9} {
		at := slices.Clone(first)
		at[lsnByte]++
		if _, err := f.source.Stream(f.ctx, at); !errors.Is(err, capture.ErrRewound) {
			t.Errorf("got %v", err)
		}
	}
}

func TestChangesCarryTheirCommit(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.Run("BEGIN TRAN; INSERT t VALUES (1, 0); UPDATE t SET v = 1; COMMIT")
	changes := f.drain()
	insert, update := changes[0].Source, changes[1].Source
	if insert.Commit != update.Commit || insert.Change == update.Change || insert.Serial != 1 || update.Serial != 2 || time.Since(time.Unix(0, insert.Nanos)).Abs() > 10*time.Minute {
		t.Errorf("got %+v and %+v", insert, update)
	}
}

func TestAlteredColumns(t *testing.T) {
	f := captured(t, "CREATE TABLE t (id int PRIMARY KEY, v int, w int)", "t")
	f.Run("ALTER TABLE t ALTER COLUMN v bigint")
	f.Run("INSERT t VALUES (1, 5000000000, 1), (2, 2, 2)")
	f.fence()
	f.equal(f.show(f.drain()), "t: reshaped", "t: insert 1,NULL,1 unknown [1]", "t: insert 2,NULL,2 unknown [1]")

	// Until the table is described again, only a value that does not fit is bad.
	var bad []string
	f.check(f.source.Lookup(f.ctx, 0, []row.Row{{row.NewInt(row.Int32, 1)}, {row.NewInt(row.Int32, 2)}}, func(r row.Row, p *problem.Error) bool {
		if p != nil {
			bad = append(bad, showRow(r))
		}
		return true
	}))
	f.equal(bad, "1,5000000000,1")

	// The instance never fills a column that was dropped, even if one of its name returns.
	f.Run("ALTER TABLE t DROP COLUMN w; ALTER TABLE t ADD w int")
	f.equal([]string{f.description("t").Unavailable["w"].Code}, "mssql.column_not_captured")
	f.describe("t")
	f.resume(f.at)
	f.Run("INSERT t VALUES (3, 6000000000, 3)")
	f.expect("t: insert 3,6000000000")
}

func TestChosenKeyWithNulls(t *testing.T) {
	f := withoutCDC(t)
	f.Run("CREATE TABLE t (a int, b int); INSERT t VALUES (NULL, NULL), (NULL, 1), (1, NULL), (1, 1), (9, 0)")
	f.describe("t")
	f.tables[0].Topic.Schema.Key = f.tables[0].Topic.Schema.Columns
	f.open()
	f.equal(showRows(f.snapshot(0, 1)), "NULL,NULL", "NULL,1", "1,NULL", "1,1", "9,0")
}

func TestLookupOfMoreKeysThanOneQueryTakes(t *testing.T) {
	f := withoutCDC(t)
	f.Run("CREATE TABLE t (a int, b int, PRIMARY KEY (b, a)); INSERT t SELECT value, value % 7 FROM GENERATE_SERIES(1, 3000)")
	f.describe("t")
	var keys, found []row.Row
	for a := int64(2); a <= 4000; a += 2 {
		keys = append(keys, row.Row{row.NewInt(row.Int32, a%7), row.NewInt(row.Int32, a)})
	}
	f.check(f.source.Lookup(f.ctx, 0, keys, f.collect(&found)))
	if len(found) != 1500 || len(replica{}.load(found)) != 1500 {
		t.Errorf("got %d rows", len(found))
	}
}
