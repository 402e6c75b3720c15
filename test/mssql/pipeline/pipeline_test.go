// Package pipeline tests how a whole pipeline rides out what a SQL Server DBA does.
package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

const file = `
name: %s
sources:
  crm:
    mssql: {url: %q}
    tables: [dbo.t, {name: dbo.heap, key: [id]}, {name: dbo.events, append_only: true}]
sinks:
  copy:
    from: crm.dbo.t
    mongo: {url: %q, database: %s, collection: t}
  heap:
    from: crm.dbo.heap
    mongo: {url: %[3]q, database: %[4]s, collection: heap}
`

func TestWhatTheChangeTablesLeaveOut(t *testing.T) {
	source, target := harness.MSSQL(t), harness.Mongo(t)
	source.Exec("CREATE TABLE t (id int PRIMARY KEY, name nvarchar(9) UNIQUE); INSERT t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	source.Exec(`CREATE TABLE heap (id int NOT NULL, v char(1)); INSERT heap VALUES (1, 'a'), (2, 'b');
		CREATE TABLE events (id int PRIMARY KEY, v varchar(9) COLLATE Latin1_General_100_CI_AS_SC_UTF8)`)
	for _, table := range []string{"t", "heap", "events"} {
		source.EnableCDC("dbo", table)
	}
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CaptureMSSQL, stack.MongoSink))
	pipeline := fmt.Sprintf(file, d.Name, source.URL, target.URL, target.Name)
	expectIn := func(collection string, want ...string) {
		t.Helper()
		d.Wait(d.Name)
		if got := target.JSON(collection); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	expect := func(want ...string) { t.Helper(); expectIn("t", want...) }
	d.Apply(pipeline)
	d.Wait(d.Name)
	source.Exec("UPDATE t SET name = UPPER(name) WHERE id < 3")
	expect(`{"_id":1,"id":1,"name":"A"}`, `{"_id":2,"id":2,"name":"B"}`, `{"_id":3,"id":3,"name":"c"}`)

	// With no unique index, one row takes a key before the other has left it. The change table damages the event's text.
	source.Exec("UPDATE heap SET id = id + 1; INSERT events VALUES (1, N'名')")
	expectIn("heap", `{"_id":2,"id":2,"v":"a"}`, `{"_id":3,"id":3,"v":"b"}`)
	if events := d.MustBraid("tail", d.Name, "events", "--no-follow"); !strings.Contains(events, "名") {
		t.Errorf("got the events %s", events)
	}

	// While two rows share a key, wait says so. Neither is lost when the other goes.
	source.Exec("INSERT heap VALUES (2, 'z')")
	if result := d.Braid("wait", d.Name); result.Code == 0 || !strings.Contains(result.Output(), "several rows of dbo.heap") {
		t.Errorf("wait gave %d: %s", result.Code, result.Output())
	}
	source.Exec("DELETE heap WHERE v = 'z'")
	expectIn("heap", `{"_id":2,"id":2,"v":"a"}`, `{"_id":3,"id":3,"v":"b"}`)

	// A switch takes away a row whose insert is still to be read.
	d.Service(stack.CaptureMSSQL).Stop()
	source.Exec("CREATE TABLE old (id int NOT NULL, v char(1)); CREATE TABLE new (id int NOT NULL, v char(1))")
	source.Exec("INSERT heap VALUES (9, 'x'); INSERT new VALUES (2, 'n'), (3, 'n')")
	source.Exec("ALTER TABLE heap SWITCH TO old; ALTER TABLE new SWITCH TO heap")
	d.Service(stack.CaptureMSSQL).Start()
	expectIn("heap", `{"_id":2,"id":2,"v":"n"}`, `{"_id":3,"id":3,"v":"n"}`)
	source.Exec("ALTER TABLE heap ALTER COLUMN v char(2)")
	expectIn("heap", `{"_id":2,"id":2,"v":"n "}`, `{"_id":3,"id":3,"v":"n "}`)

	// Cleanup removes a delete that capture never saw.
	d.Service(stack.CaptureMSSQL).Stop()
	source.Exec("DELETE t WHERE id = 1; INSERT t VALUES (4, 'd')")
	source.Exec(`
		WHILE NOT EXISTS (SELECT 1 FROM cdc.dbo_t_CT WHERE id = 4) WAITFOR DELAY '00:00:00.1';
		DECLARE @mark binary(10) = sys.fn_cdc_get_max_lsn();
		EXEC sys.sp_cdc_cleanup_change_table 'dbo_t', @mark, 5000`)
	d.Service(stack.CaptureMSSQL).Start()
	expect(`{"_id":2,"id":2,"name":"B"}`, `{"_id":3,"id":3,"name":"c"}`, `{"_id":4,"id":4,"name":"d"}`)

	// The first value of a new column is older than the instance that captures it.
	source.Exec("ALTER TABLE t ADD n int")
	source.Exec("UPDATE t SET n = 2 WHERE id = 2")
	d.Wait(d.Name)
	_, notice, _ := strings.Cut(d.MustBraid("status", d.Name), "dbo.t goes on without column n")
	notice, _, _ = strings.Cut(notice, "\n")
	_, fix, _ := strings.Cut(notice, "Fix: ")
	if !strings.Contains(fix, "sp_cdc_enable_table") {
		t.Fatalf("status gives no SQL for the new column: %q", notice)
	}
	source.Exec(fix)
	source.Exec("UPDATE t SET n = 3 WHERE id = 3")
	d.Wait(d.Name)
	source.Exec("EXEC sys.sp_cdc_disable_table 'dbo', 't', 'dbo_t'; DELETE t WHERE id = 4")
	expect(`{"_id":2,"id":2,"name":"B","n":2}`, `{"_id":3,"id":3,"name":"c","n":3}`)
	if status := d.MustBraid("status", d.Name); strings.Contains(status, "goes on without") {
		t.Errorf("the notice outlasts its cause: %s", status)
	}
}
