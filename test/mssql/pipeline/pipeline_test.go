// Package pipeline tests how a whole pipeline rides out what a SQL Server DBA does.
package pipeline

import (
	"fmt"
	"slices"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

const file = `
name: %s
sources:
  crm:
    mssql: {url: %q}
    tables: [dbo.t]
sinks:
  copy:
    from: crm.dbo.t
    mongo: {url: %q, database: %s, collection: t}
`

func TestCleanupAndANewColumn(t *testing.T) {
	source, target := harness.MSSQL(t), harness.Mongo(t)
	source.Exec("CREATE TABLE t (id int PRIMARY KEY, name nvarchar(9) UNIQUE); INSERT t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	source.EnableCDC("dbo", "t")
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CaptureMSSQL, stack.MongoSink))
	pipeline := fmt.Sprintf(file, d.Name, source.URL, target.URL, target.Name)
	expect := func(want ...string) {
		t.Helper()
		d.Wait(d.Name)
		if got := target.JSON("t"); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	d.Apply(pipeline)
	source.Exec("UPDATE t SET name = UPPER(name) WHERE id < 3")
	expect(`{"_id":1,"id":1,"name":"A"}`, `{"_id":2,"id":2,"name":"B"}`, `{"_id":3,"id":3,"name":"c"}`)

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
	source.Exec("EXEC sys.sp_cdc_enable_table 'dbo', 't', @capture_instance = 'second', @role_name = NULL")
	source.Exec("UPDATE t SET n = 3 WHERE id = 3")
	d.Apply(pipeline)
	d.Wait(d.Name)
	source.Exec("EXEC sys.sp_cdc_disable_table 'dbo', 't', 'dbo_t'; DELETE t WHERE id = 4")
	expect(`{"_id":2,"id":2,"name":"B","n":2}`, `{"_id":3,"id":3,"name":"c","n":3}`)
}
