package capture_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"braid/test/harness"
	"braid/test/stack"
)

func begin(t *testing.T, db *harness.PostgresDB) (exec func(sql string)) {
	conn, err := pgx.Connect(t.Context(), db.URL)
	must(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	exec = func(sql string) {
		t.Helper()
		_, err := conn.Exec(t.Context(), sql)
		must(t, err)
	}
	exec("BEGIN")
	return exec
}

// createToasted makes a table whose notes are stored out of line, and so left out of an update that keeps them.
func (f *fixture) createToasted(table string) {
	f.exec(`CREATE TABLE %[1]s (id int PRIMARY KEY, n int, note text STORAGE EXTERNAL);
		INSERT INTO %[1]s SELECT i, 0, repeat(i::text, 5000) FROM generate_series(1, 5) i`, table)
}

// steps returns each change as its operation, id, n and the start of its note, sorted.
func (f *fixture) steps(table string) (steps []string) {
	for _, c := range f.tail(table) {
		if c.Op != "read" && c.Row != nil {
			steps = append(steps, fmt.Sprintf("%s %s %s %.2s", c.Op, c.Row["id"], c.Row["n"], c.Row["note"][1:]))
		}
	}
	slices.Sort(steps)
	return steps
}

func TestUnchangedLargeValuesAreFilledIn(t *testing.T) {
	f, _ := onPostgres(t)
	f.format = "avro"
	f.createToasted("cached")
	f.createToasted("whole")
	f.exec("ALTER TABLE whole REPLICA IDENTITY FULL")
	f.start("cached, whole")
	// The tables are ahead of the log by the time it is read, so a reread would give the wrong values.
	for i, wipe := range []bool{false, true} {
		f.capture.Stop()
		for _, table := range []string{"cached", "whole"} {
			f.exec(`UPDATE %[1]s SET n = 1 WHERE id = %[2]d; UPDATE %[1]s SET n = 2, note = repeat('x', 5000) WHERE id = %[2]d;
				UPDATE %[1]s SET n = 3, id = %[2]d0 WHERE id = %[2]d; UPDATE %[1]s SET n = 4, note = repeat('y', 5000) WHERE id = %[2]d0;
				UPDATE %[1]s SET n = 5 WHERE id = %[2]d0; DELETE FROM %[1]s WHERE id = %[2]d0`, table, i+1)
		}
		if wipe {
			f.capture.WipeData()
		}
		f.capture.Start()
		f.wait()
	}
	for _, table := range []string{"cached", "whole"} {
		must(t, equal(f.steps(table), "insert 10 3 xx", "insert 20 3 xx", "update 1 1 11", "update 1 2 xx", "update 10 4 yy", "update 10 5 yy",
			"update 2 1 22", "update 2 2 xx", "update 20 4 yy", "update 20 5 yy"))
	}
}

func TestLargeValuesUnderWritesAndSnapshots(t *testing.T) {
	f, _ := onPostgres(t)
	f.createToasted("items")
	stop := f.keepWriting(func(i int) string {
		return []string{
			"UPDATE items SET n = n + 1 WHERE id = 1",
			// The value moves away, and another takes its key.
			fmt.Sprintf("UPDATE items SET id = %d WHERE id = 1", 100+i),
			fmt.Sprintf("INSERT INTO items VALUES (1, 0, repeat('%d,', 1100))", i),
		}[i%3]
	})
	f.start("items")
	f.MustBraid("snapshot", f.Name, "items")
	f.wait()
	f.awaitRecords(f.status().Records + 50)
	f.crash()
	f.awaitRecords(50)
	stop()
	f.expectEqual("items")
}

func TestRestartInsideACopyAndInterleavedTransactions(t *testing.T) {
	f, db := onPostgres(t)
	f.create("items", 0)
	db.Exec("ALTER ROLE CURRENT_USER SET logical_decoding_work_mem = '64kB'")
	f.start("items")
	first, second := begin(t, db), begin(t, db)
	first("INSERT INTO items VALUES (-1, 0, 'written first, committed last')")
	second("INSERT INTO items VALUES (-2, 0, 'committed first'); COMMIT")
	f.awaitRecords(1)
	f.crash()
	// This transaction loses only what its savepoint covers.
	first(`INSERT INTO items SELECT i, 0, 'kept' FROM generate_series(-500, -3) i; SAVEPOINT s;
		INSERT INTO items SELECT i, 0, 'dropped' FROM generate_series(-900, -501) i; ROLLBACK TO s; INSERT INTO items VALUES (0, 0, 'kept'); COMMIT`)
	f.wait()
	harness.Eventually(t, func() error {
		return equal(db.Strings("SELECT (spill_txns > 0)::text FROM pg_stat_replication_slots WHERE slot_name IN (SELECT slot_name"+ownSlots+")"), "true")
	})
	const rows = 80_000
	_, err := db.Pool.CopyFrom(t.Context(), pgx.Identifier{"items"}, []string{"id", "n", "note"},
		pgx.CopyFromSlice(rows, func(i int) ([]any, error) { return []any{i + 1, 0, ""}, nil }))
	must(t, err)
	f.awaitRecords(501)
	f.crash()
	f.wait()
	f.expectHistories("items", map[string]int{"c": rows + 501})
}

func TestTableAddedDuringAnOpenTransaction(t *testing.T) {
	f, db := onPostgres(t)
	f.create("items", 1)
	f.create("later", 1)
	f.start("items")
	// Its change is older than the publication of its table, so only the snapshot can have it.
	open := begin(t, db)
	open("INSERT INTO later VALUES (2, 0, 'unpublished')")
	f.Apply(f.file("tables: [items, later]"))
	harness.Eventually(t, func() error {
		return equal(db.Strings(`SELECT (count(*) > 0)::text FROM pg_stat_activity WHERE application_name LIKE 'braid%' AND datname = current_database() AND query LIKE '%pg_locks%'`), "true")
	})
	open("COMMIT")
	f.expectEqual("later")
}

func TestTruncateAndPartitions(t *testing.T) {
	f, _ := onPostgres(t)
	f.create("plain", 10)
	f.exec(`CREATE TABLE parted (id int PRIMARY KEY, n int, note text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
		CREATE TABLE high (note text, gone int, n int, id int NOT NULL); ALTER TABLE high DROP gone; ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (100)`)
	f.insert("parted", 1, 30)
	f.start("plain, parted")
	f.exec("UPDATE parted SET id = 50 WHERE id = 1; UPDATE parted SET n = 1 WHERE id = 20")
	f.exec("CREATE TABLE fresh PARTITION OF parted FOR VALUES FROM (100) TO (200); INSERT INTO parted VALUES (100, 0, 'in a new partition')")
	f.exec(`CREATE TABLE filled (LIKE parted); INSERT INTO filled SELECT i, 0, 'attached' FROM generate_series(200, 240) i;
		ALTER TABLE parted ATTACH PARTITION filled FOR VALUES FROM (200) TO (300)`)
	f.expectEqual("parted")
	if ops := history(f.events("parted"))[`{"id":2}`]; ops != "r" {
		t.Errorf("a new partition made a row of another have the history %q", ops)
	}
	f.exec("TRUNCATE plain, filled; INSERT INTO plain VALUES (3, 1, 'after')")
	f.expectEqual("plain")
	f.expectEqual("parted")
	f.crash()
	f.exec("ALTER TABLE parted DETACH PARTITION low; UPDATE low SET n = 9")
	f.expectEqual("parted")
	// What a partition goes through while it is detached is not in the log.
	f.exec(`UPDATE parted SET n = 2 WHERE id = 21; ALTER TABLE parted DETACH PARTITION high; UPDATE high SET n = 3;
		ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (100)`)
	f.expectEqual("parted")
	f.expectNotice("public.plain was truncated", "a partition removed")
}

func TestKeylessTables(t *testing.T) {
	f, db := onPostgres(t)
	f.exec(`CREATE TABLE bystander (n int); INSERT INTO bystander VALUES (1);
		CREATE TABLE named (id int NOT NULL, n int, note text); ALTER TABLE named REPLICA IDENTITY FULL;
		CREATE TABLE indexed (id int NOT NULL UNIQUE, n int, note text); ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key;
		CREATE TABLE rekeyed (id int NOT NULL, n int NOT NULL, note text, serial serial PRIMARY KEY); ALTER TABLE rekeyed REPLICA IDENTITY FULL;
		CREATE TABLE events (n int, note text); INSERT INTO events SELECT i %% 100, repeat('x', 600) FROM generate_series(1, 30000) i`)
	f.insert("named", 1, 40)
	f.insert("indexed", 1, 40)
	f.insert("rekeyed", 1, 40)
	stop := f.keepWriting(func(i int) string { return fmt.Sprintf("INSERT INTO events VALUES (%d, repeat('x', 600))", i%150) })
	f.Apply(f.file("tables: [{name: events, append_only: true}, {name: named, key: [id]}, {name: indexed, key: [id]}, {name: rekeyed, key: [id]}]"))
	for range 2 {
		f.awaitRecords(100)
		f.crash()
	}
	f.wait()
	stop()
	f.expectAppended("events", "n", "note")
	for _, table := range []string{"named", "indexed", "rekeyed"} {
		f.exec("UPDATE %[1]s SET id = -1 WHERE id = 1; UPDATE %[1]s SET n = 1 WHERE id = 2; DELETE FROM %[1]s WHERE id = 3", table)
		f.expectEqual(table)
	}
	// With no unique index, one row takes a key before the other has left it.
	f.exec("UPDATE named SET id = id + 1")
	f.expectEqual("named")
	// The application can still change every table.
	db.Exec("UPDATE bystander SET n = 2; DELETE FROM bystander; UPDATE events SET n = 0 WHERE n = 1; DELETE FROM events WHERE n = 2")

	// A table that loses its key leaves the publication, so that updates work again.
	f.exec("ALTER TABLE indexed DROP CONSTRAINT indexed_id_key")
	harness.Eventually(t, func() error { return f.try("UPDATE indexed SET n = 5") })
}

func TestDroppedPrimaryKeyDoesNotBreakUpdates(t *testing.T) {
	f, _ := onPostgres(t)
	f.create("items", 3)
	f.start("items")
	f.Service(stack.Control).Stop()
	f.exec("ALTER TABLE items DROP CONSTRAINT items_pkey")
	f.awaitProblem("source.schema_changed", "public.items")
	harness.Eventually(t, func() error { return f.try("UPDATE items SET n = 5") })
	f.exec("ALTER TABLE items ADD PRIMARY KEY (id)")
	f.Service(stack.Control).Start()
	f.expectEqual("items")
}

func TestSchemaChangesWhileCaptureIsBehind(t *testing.T) {
	f, _ := onPostgres(t)
	f.create("items", 10)
	f.start("items")
	f.capture.Stop()
	f.exec("UPDATE items SET n = 1 WHERE id = 1; INSERT INTO items VALUES (11, 2, 'before')")
	f.exec("ALTER TABLE items ADD extra int NOT NULL DEFAULT 7, ALTER n TYPE bigint USING n * 100")
	f.exec("UPDATE items SET extra = 8 WHERE id = 2")
	f.capture.Start()
	f.expectEqual("items", "id", "n", "note", "extra")
	// The log has values that these statements then change unseen.
	for _, statement := range []string{"ALTER TABLE items DROP extra; ALTER TABLE items ADD extra int NOT NULL DEFAULT 9", "ALTER TABLE items ALTER n TYPE bigint USING n + 1"} {
		f.capture.Stop()
		f.exec("UPDATE items SET extra = 1")
		f.exec("%s", statement)
		f.capture.Start()
		f.expectEqual("items", "id", "n", "note", "extra")
	}
	f.exec("CREATE TABLE swap (LIKE items INCLUDING ALL); INSERT INTO swap SELECT id, 5, note FROM items WHERE id > 1; DROP TABLE items; ALTER TABLE swap RENAME TO items")
	f.wait()
	f.exec("UPDATE items SET n = 6 WHERE id = 2")
	f.expectEqual("items", "id", "n", "note", "extra")
}

func TestFilledValuesPassInBoundedMemory(t *testing.T) {
	f, _ := onPostgres(t)
	f.exec("CREATE TABLE items (id int PRIMARY KEY, n int, note text COMPRESSION lz4); INSERT INTO items VALUES (1, 0, repeat('large', 400000))")
	f.format = "avro"
	f.start("items")
	f.exec("%s", strings.Repeat("UPDATE items SET n = n + 1;", 250))
	f.wait()
	records, peak := f.status().Records, f.capture.PeakRSS()
	if t.Logf("peak memory: %d MB", peak>>20); records != 251 || peak > 160<<20 {
		t.Errorf("%d records of 2 MB took %d MB", records, peak>>20)
	}
}

func TestOversizedRowIsParkedUntilItIsMended(t *testing.T) {
	f, _ := onPostgres(t)
	f.exec(`CREATE TABLE items (id int PRIMARY KEY, n int, note text);
		INSERT INTO items VALUES (1, 0, repeat('x', 33 << 20)), (2, 0, repeat('y', 5 << 20)), (3, 0, '')`)
	f.Apply("on_error: stop\n" + f.file("tables: [items]"))
	f.awaitProblem("too_large", "key 1")
	f.Apply(f.file("tables: [items]"))
	f.expectParked("key 1")
	f.exec("UPDATE items SET n = 1 WHERE id = 2; UPDATE items SET note = 'small' WHERE id = 1; UPDATE items SET note = repeat('z', 33 << 20) WHERE id = 3")
	f.expectParked("key 3")
	f.crash()
	f.expectParked("key 3")
	f.exec("DELETE FROM items WHERE id = 3")
	f.expectEqual("items")
}
