package capture_test

import (
	"fmt"
	"strings"
	"testing"

	"braid/pkg/capture"
	"braid/test/harness"
)

// prepare leaves an XA transaction prepared, and returns its name.
func prepare(t *testing.T, db *harness.MySQLDB, exec func(string, ...any), sql string) (xid string) {
	xid = "'" + harness.UniqueName() + "', 'a b', 7"
	t.Cleanup(func() { _, _ = db.Admin.Exec("XA ROLLBACK " + xid) }) // in case the test fails first
	exec("XA START %s; %s; XA END %[1]s; XA PREPARE %[1]s", xid, sql)
	return xid
}

// writeEveryKind writes to the tables a and b in each kind of transaction, and returns how many rows it has changed.
func writeEveryKind(t *testing.T, db *harness.MySQLDB) int {
	exec := session(t, db)
	for i, compressed := range []string{"OFF", "ON"} {
		exec("SET binlog_transaction_compression = %s, @base = %d", compressed, 100*i)
		late := prepare(t, db, exec, "INSERT INTO a VALUES (@base + 1, 'late'); INSERT INTO b VALUES (@base + 1, 'late'); INSERT INTO a VALUES (@base + 2, 'late')")
		undone := prepare(t, db, exec, "INSERT INTO a VALUES (@base + 3, 'undone')")
		exec(`BEGIN; INSERT INTO a VALUES (@base + 4, REPEAT('x', 300)), (@base + 5, REPEAT('y', 300)); SAVEPOINT s; INSERT INTO a VALUES (@base + 6, 'undone'); ROLLBACK TO s;
			INSERT INTO b VALUES (@base + 4, ''); UPDATE a SET note = 'new' WHERE id = @base + 4; DELETE FROM a WHERE id = @base + 5; COMMIT`)
		exec("XA START '%s'; INSERT INTO b VALUES (@base + 7, 'one phase'); XA END '%[1]s'; XA COMMIT '%[1]s' ONE PHASE", harness.UniqueName())
		exec("SET gtid_next = 'AUTOMATIC:tagged'; INSERT INTO a VALUES (@base + 8, 'tagged'); SET gtid_next = 'AUTOMATIC'")
		exec("XA ROLLBACK %s; XA COMMIT %s", undone, late)
	}
	return 20
}

const twoTables = "CREATE TABLE a (id int PRIMARY KEY, note text); CREATE TABLE b LIKE a"

func TestMySQLResumesAfterEveryChange(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t)
	db.Exec(twoTables)
	source, onlyB := openMySQL(t, db, "a", "b"), openMySQL(t, db, "b")
	from := beginAt(t, source)
	count := writeEveryKind(t, db)
	all := follow(t, source, from)
	if text := fmt.Sprint(spellChanges(all)); len(all) != count || strings.Contains(text, "undone") || all[count-1].After[1].Str() != "late" {
		t.Fatalf("got %d changes: %s", len(all), text)
	}
	for i, c := range all {
		must(t, equal(spellChanges(follow(t, source, c.Position)), spellChanges(all[i+1:])...))
		// The position holds under another set of tables.
		if i%4 == 0 {
			var want []capture.Change
			for _, later := range all[i+1:] {
				if later.Table--; later.Table == 0 {
					want = append(want, later)
				}
			}
			must(t, equal(spellChanges(follow(t, onlyB, c.Position)), spellChanges(want)...))
		}
	}
}

func TestMySQLPreparedTransactionsOutlastSnapshotsAndRestarts(t *testing.T) {
	f, db := onMySQL(t)
	f.create("items", 10)
	exec := session(t, db)
	early := prepare(t, db, exec, "UPDATE items SET n = 1 WHERE id = 1")
	f.start("items")
	undone := prepare(t, db, exec, "UPDATE items SET n = 1 WHERE id = 2")
	// The lower key commits after the higher.
	late := prepare(t, db, exec, "INSERT INTO items VALUES (11, 0, 'late')")
	f.insert("items", 12, 12)
	f.wait()
	f.expectHistories("items", map[string]int{"r": 10, "c": 1})
	f.crash()
	exec("XA ROLLBACK %s; XA COMMIT %s; XA COMMIT %s", undone, late, early)
	f.expectEqual("items")
	f.expectHistories("items", map[string]int{"r": 9, "ru": 1, "c": 2})
}

func TestMySQLLargeTransactionsPassInBoundedMemory(t *testing.T) {
	f, db := onMySQL(t)
	f.format = "avro"
	f.exec("CREATE TABLE items (id int PRIMARY KEY, note longtext)")
	f.start("{name: items, exclude_columns: [note]}")
	exec := session(t, db)
	// With the column that is left out, the transaction holds 400 MB.
	exec("INSERT INTO items VALUES (1, REPEAT('x', 100000)), (2, REPEAT('y', 17 << 20)); SET binlog_transaction_compression = ON")
	xid := prepare(t, db, exec, strings.Repeat("UPDATE items SET id = -id WHERE id IN (1, -1);", 2000)+"INSERT INTO items SELECT value, '' FROM "+mysqlSeries(3, 20_000))
	exec("XA COMMIT %s", xid)
	f.wait()
	records, peak := f.status().Records, f.capture.PeakRSS()
	if t.Logf("peak memory: %d MB", peak>>20); records != 26_000 || peak > 250<<20 {
		t.Errorf("%d records took %d MB", records, peak>>20)
	}
}

func TestMySQLConnectionsThatLogLess(t *testing.T) {
	f, db := onMySQL(t)
	f.exec(`CREATE TABLE items (id int PRIMARY KEY, n int DEFAULT 7, note text, other json, doc json, twice int AS (n * 2) VIRTUAL);
		CREATE TABLE named (id int NOT NULL UNIQUE, n int, note text, serial int AUTO_INCREMENT PRIMARY KEY); INSERT INTO named (id, n, note) VALUES (1, 0, ''), (2, 0, ''), (3, 0, '');
		CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM; CREATE VIEW seen AS SELECT * FROM items`)
	f.start("items, {name: named, key: [id]}")
	columns := []string{"id", "n", "note", "other", "doc", "twice"}
	for i, setting := range []string{"binlog_row_image = MINIMAL", "binlog_row_image = NOBLOB", "binlog_row_value_options = PARTIAL_JSON", "binlog_row_value_options = PARTIAL_JSON, binlog_row_image = MINIMAL"} {
		session(t, db)(`SET %s, @id = %d; INSERT INTO items (id, note, other, doc) VALUES (@id, 'a', '1', JSON_OBJECT('a', 1, 'b', REPEAT('x', 99))), (@id + 1, '', '1', '1');
			UPDATE items SET n = 1 WHERE id = @id; UPDATE items SET id = id + 2 WHERE id = @id; DELETE FROM items WHERE id = @id + 1;
			UPDATE items SET doc = JSON_SET(doc, '$.a', 2) WHERE id = @id + 2`, setting, 10*i)
	}
	f.expectEqual("items", columns...)
	if notices := f.status().Notices; len(notices) > 0 {
		t.Errorf("a table was copied again: %v", notices)
	}
	session(t, db)("SET binlog_row_image = MINIMAL; DELETE FROM named WHERE id = 1")
	f.expectEqual("named")
	f.expectNotice("without its key")

	session(t, db)("SET binlog_format = STATEMENT; UPDATE seen SET n = n + 1; DELETE FROM seen WHERE id = 2")
	f.expectEqual("items", columns...)
	f.expectNotice("binlog_format")

	session(t, db)("BEGIN; INSERT INTO plain VALUES (1); UPDATE named SET n = 1; SAVEPOINT s; UPDATE named SET n = 2; ROLLBACK TO s; COMMIT")
	f.expectEqual("named")
}

func TestMySQLCascadesArrive(t *testing.T) {
	f, _ := onMySQL(t)
	f.exec(`CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1), (2), (3);
		CREATE TABLE children (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE); INSERT INTO children SELECT id, id FROM parents;
		CREATE TABLE toys (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES children (id) ON DELETE SET NULL); INSERT INTO toys VALUES (1, 1)`)
	f.start("children, toys")
	f.exec("DELETE FROM parents WHERE id = 1; UPDATE parents SET id = 20 WHERE id = 2")
	f.expectEqual("children", "id", "n")
	f.expectHistories("children", map[string]int{"rd-": 1, "ru": 1, "r": 1})
	f.expectHistories("toys", map[string]int{"ru": 1})
}

func TestMySQLSchemaChanges(t *testing.T) {
	f, _ := onMySQL(t)
	f.create("items", 10)
	f.start("items")
	// None of these needs a copy.
	f.exec(`ALTER TABLE items ADD INDEX (n), COMMENT 'DROP n'; ALTER TABLE items DROP INDEX n, ALTER n SET DEFAULT 1; ALTER TABLE items FORCE;
		CREATE TABLE IF NOT EXISTS items (id int); CREATE TABLE items2 LIKE items; TRUNCATE items2; DROP TABLE items2; UPDATE items SET n = 1`)
	f.wait()
	f.expectHistories("items", map[string]int{"ru": 10})

	f.exec("ALTER TABLE items ADD extra int NOT NULL DEFAULT 7 FIRST; UPDATE items SET extra = 8 WHERE id = 2")
	f.expectEqual("items", "id", "n", "note", "extra")
	// Capture meets these late, with rows of each older shape between them.
	f.capture.Stop()
	f.exec(`UPDATE items SET n = 2, extra = 1; ALTER TABLE items MODIFY n bigint NOT NULL; UPDATE items SET n = 1 << 40 WHERE id = 1;
		ALTER TABLE items DROP extra; DELETE FROM items WHERE id = 3; ALTER TABLE items ADD extra int NOT NULL DEFAULT 9;
		UPDATE items SET note = 'é ' WHERE id = 4; ALTER TABLE items CONVERT TO CHARACTER SET latin1; ALTER TABLE items RENAME COLUMN note TO remark`)
	f.capture.Start()
	f.expectEqual("items", "id", "n", "remark", "extra")
	f.exec("ALTER TABLE items MODIFY remark char(20) NOT NULL")
	f.expectEqual("items", "id", "n", "remark", "extra")

	// An online schema tool fills a new table, and swaps the names.
	f.exec(`CREATE TABLE _items_gho LIKE items; INSERT INTO _items_gho SELECT id, 5, remark, extra FROM items WHERE id > 1; UPDATE items SET n = 6;
		RENAME /* gh-ost */ TABLE items TO _items_del, _items_gho TO items; UPDATE _items_del SET n = 7; UPDATE items SET n = 8 WHERE id = 2`)
	f.expectEqual("items", "id", "n", "remark", "extra")
	f.exec("TRUNCATE items; INSERT INTO items VALUES (3, 1, 'after', 1)")
	f.expectEqual("items", "id", "n", "remark", "extra")
	f.expectNotice("took its name", "was truncated")
}

func TestMySQLPartitions(t *testing.T) {
	f, _ := onMySQL(t)
	f.create("items", 40)
	f.create("loose", 0)
	f.exec("ALTER TABLE items PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (11), PARTITION b VALUES LESS THAN (36), PARTITION c VALUES LESS THAN (50))")
	f.start("items, loose")
	f.exec("ALTER TABLE items ADD PARTITION (PARTITION d VALUES LESS THAN (99)); UPDATE items SET id = 60 WHERE id = 1")
	f.wait()
	f.expectHistories("items", map[string]int{"r": 39, "rd-": 1, "c": 1})
	for _, statement := range []string{"TRUNCATE PARTITION b", "DROP PARTITION a", "EXCHANGE PARTITION d WITH TABLE loose"} {
		f.exec("ALTER TABLE items %s", statement)
		f.expectEqual("items")
	}
	f.expectEqual("loose")
}

func TestMySQLKeylessTables(t *testing.T) {
	f, db := onMySQL(t)
	f.exec("CREATE TABLE events (n int, note text); INSERT INTO events SELECT value %% 100, REPEAT('x', 300) FROM %s", mysqlSeries(1, 20_000))
	f.exec("CREATE TABLE named (id int NOT NULL, n int, note text)")
	f.insert("named", 1, 40)
	stop := f.keepWriting(func(i int) string { return fmt.Sprintf("INSERT INTO events VALUES (%d, REPEAT('x', 300))", i%150) })
	f.Apply(f.file("tables: [{name: events, append_only: true}, {name: named, key: [id]}]"))
	for range 2 {
		f.awaitRecords(100)
		f.crash()
	}
	f.wait()
	stop()
	f.expectAppended("events", "n", "note")
	f.exec("UPDATE named SET id = id + 1; DELETE FROM named WHERE id = 3")
	f.expectEqual("named")
	f.exec("INSERT INTO named VALUES (5, 1, 'again')")
	must(t, contains(f.Braid("wait", f.Name).Output(), "key 5"))
	session(t, db)("SET binlog_row_image = MINIMAL; INSERT INTO events (n) VALUES (1)")
	must(t, contains(f.Braid("wait", f.Name).Output(), "binlog_row_image"))
}
