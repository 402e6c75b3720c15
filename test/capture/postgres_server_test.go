package capture_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

const ownSlots = " FROM pg_replication_slots WHERE database = current_database()"

func TestCheckReportsEverythingWithItsFix(t *testing.T) {
	f, db := onPostgres(t)
	f.exec(`CREATE TABLE secured (id int PRIMARY KEY); INSERT INTO secured VALUES (1); ALTER TABLE secured ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
		CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
		CREATE TABLE keyless (id int);
		CREATE TABLE virtual (id int PRIMARY KEY, v int GENERATED ALWAYS AS (id) VIRTUAL); ALTER TABLE virtual REPLICA IDENTITY FULL;
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE)`)
	db.AdminExec("CREATE TABLE others (id int PRIMARY KEY); ALTER ROLE " + db.Name + " NOREPLICATION")
	const tables = "secured, unlogged, nothing, {name: keyless, key: [id]}, others, {name: virtual, exclude_columns: [v]}"
	role := `"` + db.Name + `"`
	fixes := []string{
		"ALTER ROLE " + role + " REPLICATION;", "ALTER ROLE " + role + " BYPASSRLS;", `ALTER TABLE "public"."unlogged" SET LOGGED;`,
		`ALTER TABLE "public"."nothing" REPLICA IDENTITY DEFAULT;`, `ALTER TABLE "public"."virtual" REPLICA IDENTITY DEFAULT;`,
		`ALTER TABLE "public"."keyless" ALTER COLUMN "id" SET NOT NULL;`, `ALTER TABLE "public"."keyless" REPLICA IDENTITY FULL;`,
		`GRANT SELECT ON "public"."others" TO ` + role + ";", `ALTER TABLE "public"."others" OWNER TO ` + role + ";",
	}
	result := f.Braid("check", "-f", f.File(f.file("tables: ["+tables+", deferred]")))
	must(t, contains(result.Output(), append(fixes, "is deferrable")...))
	must(t, equal(db.Strings("SELECT pubname::text FROM pg_publication UNION SELECT slot_name::text"+ownSlots)))
	for url, want := range map[string]string{
		strings.Replace(db.URL, "@", "wrong@", 1):                                    "postgres.refused",
		fmt.Sprintf("postgres://u:hunter2wrong@127.0.0.1:%d/d", harness.FreePort(t)): "connection refused",
		"postgres://u:hunter2wrong@127.0.0.1:port/d":                                 "URL",
	} {
		output := f.Braid("check", "-f", f.File(strings.Replace(f.file("tables: [secured]"), db.URL, url, 1))).Output()
		if must(t, contains(output, want)); strings.Contains(output, "wrong") {
			t.Errorf("a password is shown: %s", output)
		}
	}
	for _, fix := range fixes {
		db.AdminExec(fix)
	}
	f.start(tables)
	f.expectEqual("secured", "id")

	f.MustBraid("delete", f.Name)
	must(t, equal(db.Strings("SELECT pubname::text FROM pg_publication UNION SELECT slot_name::text"+ownSlots)))
}

func TestDBAsPublicationAndSlotAreLeftAlone(t *testing.T) {
	f, db := onPostgres(t)
	db.AdminExec(`CREATE TABLE items (id int PRIMARY KEY, n int, note text, hidden text); GRANT SELECT (id, n, note) ON items TO PUBLIC;
		CREATE TABLE parted (id int PRIMARY KEY, n int, note text) PARTITION BY HASH (id); GRANT SELECT ON parted TO PUBLIC;
		CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE PUBLICATION "dba's" FOR TABLE items (id, n, note) WHERE (id < 100), parted WITH (publish_via_partition_root);
		REVOKE CREATE ON DATABASE ` + db.Name + " FROM " + db.Name)
	file := f.file(fmt.Sprintf(`publication: "dba's", slot: %s, tables: [{name: items, exclude_columns: [hidden]}, parted]`, db.Name))
	must(t, contains(f.Braid("check", "-f", f.File(file)).Output(), "pg_create_logical_replication_slot('"+db.Name+"'"))
	db.AdminExec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", db.Name)
	db.AdminExec("INSERT INTO items VALUES (1, 0, 'a'), (100, 0, 'filtered'); INSERT INTO parted SELECT i, 0, '' FROM generate_series(1, 20) i")
	f.Apply(file)
	f.wait()
	db.AdminExec("INSERT INTO items VALUES (2, 0, 'b'), (200, 0, 'filtered'); UPDATE parted SET n = 1")
	f.expectEqual("parted")
	f.expectHistories("items", map[string]int{"r": 1, "c": 1})
	// This publication does not tell of it.
	db.AdminExec("DELETE FROM odd WHERE ctid NOT IN (SELECT ctid FROM odd LIMIT 2)")
	f.wait()
	db.AdminExec("TRUNCATE odd")
	f.expectEqual("parted")
	f.MustBraid("delete", f.Name)
	must(t, equal(db.Strings("SELECT pubname::text FROM pg_publication UNION ALL SELECT slot_name::text"+ownSlots), "dba's", db.Name))
}

func TestIdleSlotAdvancesAndCutConnectionsReturn(t *testing.T) {
	f, db := onPostgres(t)
	f.create("items", 1)
	f.start("items")
	must(t, equal(db.Strings("SELECT failover::text"+ownSlots), "true"))
	other := harness.Postgres(t)
	other.Exec("CREATE TABLE noise AS SELECT generate_series(1, 10000)")
	end := other.Strings("SELECT pg_current_wal_lsn()::text")[0]
	harness.Eventually(t, func() error {
		return equal(db.Strings("SELECT (confirmed_flush_lsn >= '"+end+"')::text"+ownSlots), "true")
	})

	db.AdminExec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'braid%'")
	f.exec("UPDATE items SET n = 1")
	f.expectEqual("items")
	f.expectHistories("items", map[string]int{"ru": 1})

	// The server gives up on a reader that is silent.
	f.capture.Freeze()
	harness.Eventually(t, func() error { return equal(db.Strings("SELECT active::text"+ownSlots), "false") })
	f.exec("UPDATE items SET n = 5")
	f.capture.Thaw()
	f.wait()
	f.expectHistories("items", map[string]int{"ruu": 1})

	// Changes made while the publication is gone are not in the log.
	f.capture.Stop()
	for _, name := range db.Strings("SELECT pubname::text FROM pg_publication") {
		f.exec("DROP PUBLICATION %s", name)
	}
	f.exec("UPDATE items SET n = 2")
	f.capture.Start()
	f.expectEqual("items")
}

func onPrivatePostgres(t *testing.T) (*fixture, *harness.PostgresDB) {
	t.Parallel()
	servers := harness.Private(t, stack.Postgres)
	db := servers.Postgres()
	return newFixture(t, servers, postgres(db)), db
}

func alterSystem(db *harness.PostgresDB, settings ...string) {
	for _, setting := range settings {
		db.AdminExec("ALTER SYSTEM SET " + setting)
	}
	db.AdminExec("SELECT pg_reload_conf()")
}

func TestCommitThatIsStreamedBeforeItIsVisible(t *testing.T) {
	f, db := onPrivatePostgres(t)
	f.create("items", 3)
	alterSystem(db, "synchronous_commit = local", "synchronous_standby_names = absent")
	f.start("items")
	committed := make(chan error)
	go func() { committed <- f.try("SET LOCAL synchronous_commit = on; UPDATE items SET n = 1") }()
	f.awaitRecords(6)
	f.MustBraid("snapshot", f.Name, "items")
	harness.Eventually(t, func() error { return contains(f.capture.Log(), "waiting for a streamed transaction") })
	alterSystem(db, "synchronous_standby_names = ''")
	must(t, <-committed)
	f.expectEqual("items")

	// A slot that the server gives up on is made again.
	f.capture.Stop()
	alterSystem(db, "max_slot_wal_keep_size = 0")
	f.exec("DELETE FROM items WHERE id = 1")
	harness.Eventually(t, func() error {
		db.AdminExec("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")
		db.AdminExec("CHECKPOINT")
		return equal(db.Strings("SELECT wal_status"+ownSlots), "lost")
	})
	alterSystem(db, "max_slot_wal_keep_size = -1")
	f.capture.Start()
	f.expectEqual("items")
	f.expectNotice("invalidated")
}

func TestCrashedPromotedAndRestoredServer(t *testing.T) {
	f, db := onPrivatePostgres(t)
	f.create("items", 10)
	f.start("items")
	server, backup := f.Servers.Server(stack.Postgres), filepath.Join(t.TempDir(), "backup")
	var data string
	must(t, db.Admin.QueryRow(t.Context(), "SHOW data_directory").Scan(&data))
	restart := func(stop, meanwhile func()) {
		stop()
		meanwhile()
		server.Start()
		db.Pool.Reset()
		db.Admin.Reset()
	}
	copyFolder := func(from, to string) {
		must(t, os.RemoveAll(to))
		must(t, exec.Command("cp", "-a", from, to).Run())
	}

	// After a crash the slot is behind what was acknowledged.
	f.exec("UPDATE items SET n = 1")
	f.wait()
	restart(server.Kill, func() {})
	f.exec("UPDATE items SET n = 2")
	f.wait()

	// A promotion that loses nothing goes on from the position, on a new timeline.
	makeStandby := func() {
		must(t, os.WriteFile(filepath.Join(data, "standby.signal"), nil, 0o644))
		must(t, os.Chmod(filepath.Join(data, "standby.signal"), 0o666))
	}
	restart(server.Stop, func() { copyFolder(data, backup); makeStandby() })
	db.AdminExec("SELECT pg_promote()")
	f.exec("UPDATE items SET n = 3")
	f.wait()
	f.expectHistories("items", map[string]int{"ruuu": 10})

	// A standby that was not given the slot has changes that capture never read.
	f.capture.Stop()
	f.exec("DELETE FROM items WHERE id = 10; INSERT INTO items VALUES (11, 0, 'unread')")
	slot := db.Strings("SELECT slot_name::text" + ownSlots)[0]
	restart(server.Stop, func() { must(t, os.RemoveAll(filepath.Join(data, "pg_replslot", slot))); makeStandby() })
	f.capture.Start()
	f.awaitProblem("postgres.server", "standby")
	db.AdminExec("SELECT pg_promote()")
	f.expectEqual("items")
	f.expectNotice("is gone")

	restart(server.Stop, func() { copyFolder(backup, data) })
	f.awaitProblem("source.rewound", "items had 10 rows", "--accept")
	f.MustBraid("resume", f.Name, "--accept")
	f.expectEqual("items")

	// This restore keeps the timeline, and its log has passed the position before capture sees it.
	restart(server.Stop, func() { copyFolder(data, backup) })
	f.exec("UPDATE items SET n = 4")
	f.wait()
	f.capture.Stop()
	restart(server.Stop, func() { copyFolder(backup, data) })
	db.AdminExec("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
	f.exec("DELETE FROM items WHERE id = 1")
	f.capture.Start()
	f.awaitProblem("source.rewound", "other transactions")
	f.MustBraid("resume", f.Name, "--accept")
	f.expectEqual("items")
}
