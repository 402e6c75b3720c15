package mssql

import (
	"fmt"
	"slices"
	"testing"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// These are the ways in which other SQL Server connectors have lost data.

const (
	plainTable = "CREATE TABLE t (id int PRIMARY KEY, v int);"
	twoTables  = plainTable + "CREATE TABLE u (id int PRIMARY KEY, v int);"
)

// All of a deferred update's deletes precede its inserts, so the sequence value goes backwards between pages.
func TestDeferredUpdateAcrossPages(t *testing.T) {
	const rows = 6000
	f := captured(t, fmt.Sprintf("CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE); INSERT t SELECT value, value FROM GENERATE_SERIES(1, %d)", rows), "t")
	r := replica{}.load(f.snapshot(0, rows))
	for _, update := range []string{"UPDATE t SET v = v + 1", "UPDATE t SET id = id + 1"} {
		f.Run(update)
		r.apply(f.drain()...)
		f.converged(r)
	}
}

func TestDeleteNeverOvertakesItsInsert(t *testing.T) {
	f := captured(t, "CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE); INSERT t VALUES (1, 1)", "t")
	f.Run("UPDATE t SET v = 2; UPDATE t SET id = 5")
	f.expect("t: update 1,1 to 1,2", "t: delete 1,2", "t: insert 5,2")
}

func TestMaskOfLargeColumnsBeyondTheEighth(t *testing.T) {
	f := captured(t, `CREATE TABLE t (id int PRIMARY KEY, a nvarchar(max), c3 int, c4 int, c5 int, c6 int, c7 int, c8 int, old text, b nvarchar(max));
		INSERT t VALUES (1, 'a', 3, 4, 5, 6, 7, 8, 'old', NULL)`, "t")
	f.Run("UPDATE t SET b = 'b'; UPDATE t SET a = NULL")
	f.expect(
		"t: update 1,a,3,4,5,6,7,8,old,NULL to 1,a,3,4,5,6,7,8,old,b",
		"t: update 1,a,3,4,5,6,7,8,old,b to 1,NULL,3,4,5,6,7,8,old,b")
}

func TestResumeAfterEveryChangeOfATransaction(t *testing.T) {
	f := captured(t, twoTables, "t", "u")
	f.Run(`BEGIN TRAN; INSERT u VALUES (1, 0); INSERT t VALUES (1, 0), (2, 0); UPDATE u SET v = 1; DELETE t WHERE id = 1; COMMIT;
		INSERT u VALUES (2, 0)`)
	all := f.drain()
	want := []string{"u: insert 1,0", "t: insert 1,0", "t: insert 2,0", "u: update 1,0 to 1,1", "t: delete 1,0", "u: insert 2,0"}
	f.equal(f.show(all), want...)
	for i, c := range all {
		f.resume(c.Position)
		f.expect(want[i+1:]...)
	}
}

func TestResumeASnapshotThatStoppedMidChunk(t *testing.T) {
	f := captured(t, plainTable+"INSERT t SELECT value, 0 FROM GENERATE_SERIES(1, 5)", "t")
	ranges, err := f.source.Split(f.ctx, 0, "", 1)
	f.check(err)
	rest, err := f.source.Read(f.ctx, 0, ranges[0], 100, func(r row.Row, _ *problem.Error) bool { return r[0].Int() < 2 })
	f.check(err)
	f.open()
	var rows []row.Row
	rest, err = f.source.Read(f.ctx, 0, rest, 100, f.collect(&rows))
	f.check(err)
	f.equal(append(showRows(rows), string(rest)), "3,0", "4,0", "5,0", "")
}

func TestIdleTableOutlivesRetention(t *testing.T) {
	f := captured(t, twoTables, "t")
	f.enable("u", "dbo_u")
	f.Run("INSERT u VALUES (1, 0); INSERT u VALUES (2, 0)")
	f.expect()
	f.cleanUp("dbo_t")
	f.resume(f.at)
	f.Run("INSERT t VALUES (1, 0)")
	f.expect("t: insert 1,0")
}

func TestCleanupOfOneTableIsReportedAndSparesTheOthers(t *testing.T) {
	f := captured(t, twoTables, "t", "u")
	f.Run("INSERT t VALUES (1, 0); INSERT u VALUES (1, 0); INSERT t VALUES (2, 0)")
	f.cleanUp("dbo_t")
	f.expect("u: insert 1,0", "t: lost", "t: insert 2,0")
}

func TestCleanupDuringATransactionsPages(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.Run("INSERT t SELECT value, 0 FROM GENERATE_SERIES(1, 10000); INSERT t VALUES (0, 0)")
	f.fence()
	for len(f.next()) == 0 {
		continue
	}
	f.cleanUp("dbo_t")
	lines := f.show(f.drain())
	f.equal(lines[len(lines)-2:], "t: lost", "t: insert 0,0")
}

// The server gives a minimum LSN of zero for an instance that is gone, which would pass any gap check.
func TestMissingInstanceIsAProblem(t *testing.T) {
	f := captured(t, twoTables, "t", "u")
	f.Run("EXEC sys.sp_cdc_disable_table 'dbo', 't', 'dbo_t'; INSERT t VALUES (1, 0)")
	if _, err := f.stream.Next(f.ctx); problem.From(err, "").Code != "mssql.table_not_captured" {
		t.Fatalf("got %v", err)
	}
	f.enable("t", "dbo_t")
	f.resume(f.at)
	f.expect("t: lost")
}

func TestStartJustAfterEnablingCapture(t *testing.T) {
	f := captured(t, twoTables, "u")
	f.enable("t", "dbo_t")
	f.describe("t", "u")
	f.begin()
	f.Run("INSERT t VALUES (1, 0)")
	f.expect("t: insert 1,0")
}

func TestCaptureLagDoesNotRepeatCopiedRows(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.Run("INSERT t VALUES (1, 0)")
	f.begin()
	f.equal(showRows(f.snapshot(0, 10)), "1,0")
	f.expect()
}

// A backlog takes many scans, and the fence must wait for the last.
func TestFenceWaitsForABacklog(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.Run("EXEC sys.sp_cdc_change_job @maxtrans = 1, @maxscans = 1, @pollinginterval = 1; EXEC sys.sp_cdc_stop_job; WAITFOR DELAY '00:00:01'")
	f.Run("INSERT t VALUES (1, 0); INSERT t VALUES (2, 0); INSERT t VALUES (3, 0); EXEC sys.sp_cdc_start_job")
	f.expect("t: insert 1,0", "t: insert 2,0", "t: insert 3,0")
}

func TestGUIDKeysChangingDuringASnapshot(t *testing.T) {
	f := captured(t, "CREATE TABLE t (id uniqueidentifier PRIMARY KEY, v int); INSERT t SELECT NEWID(), value FROM GENERATE_SERIES(1, 300)", "t")
	ranges, err := f.source.Split(f.ctx, 0, "", 4)
	f.check(err)
	var rows []row.Row
	for rest, n := ranges[0], 0; rest != nil; n++ {
		rest, err = f.source.Read(f.ctx, 0, rest, 25, f.collect(&rows))
		f.check(err)
		f.Run("UPDATE t SET id = NEWID() WHERE v % 50 = @p1", n)
	}
	r := replica{}.load(rows)
	r.apply(f.drain()...)
	if f.converged(r); len(r) != 300 {
		t.Errorf("got %d rows", len(r))
	}
}

func TestNamesAreLookedUpAndQuoted(t *testing.T) {
	const name = `Order] "de'tails". ?名`
	f := withoutCDC(t)
	f.Run("EXEC sys.sp_cdc_enable_db")
	f.Run(`CREATE TABLE [Order]] "de'tails". ?名] ([i]]d] int PRIMARY KEY, [@p1 --'] int, [select] int)`)
	f.enable(name, "my own instance")
	f.describe(name)
	f.begin()
	f.Run(`INSERT [Order]] "de'tails". ?名] VALUES (1, 2, 3), (9, 8, 7)`)
	f.expect(name+": insert 1,2,3", name+": insert 9,8,7")
	f.equal(showRows(f.snapshot(0, 1)), "1,2,3", "9,8,7")
	names, err := f.source.List(f.ctx)
	f.check(err)
	f.equal([]string{fmt.Sprint(names)}, "[dbo."+name+"]")
}

func TestSecondInstanceAheadOfTheReader(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.Run("INSERT t VALUES (1, 0); ALTER TABLE t ADD w int")
	f.Run("INSERT t VALUES (2, 0, 2)")
	f.Run(f.description("t").Unavailable["w"].Fix)
	f.Run("INSERT t VALUES (3, 0, 3)")
	f.describe("t")
	f.resume(f.at)
	f.expect("t: insert 1,0,NULL unknown [2]", "t: insert 2,0,NULL unknown [2]", "t: insert 3,0,3")

	f.Run("EXEC sys.sp_cdc_disable_table 'dbo', 't', 'dbo_t'; INSERT t VALUES (4, 0, 4)")
	f.expect("t: insert 4,0,4")
}

func TestOldInstanceCanBeDroppedAfterAFence(t *testing.T) {
	f := captured(t, plainTable, "t")
	f.enable("t", "second")
	f.expect()
	f.Run("EXEC sys.sp_cdc_disable_table 'dbo', 't', 'dbo_t'; INSERT t VALUES (1, 0)")
	f.expect("t: insert 1,0")
}

func TestHugeTransactionComesInSmallBatches(t *testing.T) {
	const rows = 100_000
	f := captured(t, "CREATE TABLE t (id int PRIMARY KEY, v int, big varchar(max))", "t")
	f.Run("BEGIN TRAN; INSERT t SELECT value, 0, NULL FROM GENERATE_SERIES(1, @p1); UPDATE t SET big = REPLICATE(CAST('x' AS varchar(max)), 60000) WHERE id <= 101; UPDATE t SET v = 1 WHERE id <= 5001; COMMIT", int32(rows))
	r, count := replica{}, 0
	for fence := f.fence(); !f.stream.Reached(f.at, fence); {
		batch, size := f.next(), 0
		for _, c := range batch {
			size += c.After[2].Size()
		}
		if len(batch) > 1000 || size > 2<<20 || slices.ContainsFunc(batch, func(c capture.Change) bool { return c.Kind == capture.Update && c.Before == nil }) {
			t.Fatalf("a batch has %d changes, %d bytes or half an update", len(batch), size)
		}
		r.apply(batch...)
		count += len(batch)
	}
	if f.converged(r); count != rows+101+5001 {
		t.Errorf("got %d changes", count)
	}
}
