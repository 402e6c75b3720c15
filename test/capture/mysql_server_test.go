package capture_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
	mysqlsource "braid/services/capture-mysql/mysql"
	"braid/test/harness"
	"braid/test/stack"
)

// privateMySQL is a server that its tests take in turn, since starting one is costly.
type privateMySQL struct {
	*harness.Servers
	root *harness.MySQLDB
	// data is its folder.
	data string
}

func TestMySQLOnAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	servers := harness.Private(t, stack.MySQL)
	p := &privateMySQL{Servers: servers, root: servers.MySQL()}
	p.data = p.variable("datadir")
	t.Run("check", p.checkReportsEverythingWithItsFix)
	t.Run("purged", func(t *testing.T) {
		f, db := p.fixture(t)
		f.lose = func(string) { p.purge(t, db) }
		lostPosition(f)
	})
	t.Run("swapped", func(t *testing.T) {
		f, db := p.fixture(t)
		anotherDatabase(f, mysql(harness.Shared(t).MySQLNamed(db.Name)))
	})
	t.Run("xa", p.preparedInAnOlderFile)
	t.Run("invisible", p.commitThatIsStreamedBeforeItIsVisible)
	t.Run("tls", p.tls)
	t.Run("restored", p.restored)
	t.Run("failover", p.failover)
	t.Run("cascades", p.cascadesThatAreNotLogged)
}

func (p *privateMySQL) variable(name string) string {
	return p.root.Strings("SELECT @@GLOBAL." + name)[0]
}

func (p *privateMySQL) database(t *testing.T) *harness.MySQLDB {
	return harness.On(t, p.Addresses).MySQL()
}

func (p *privateMySQL) fixture(t *testing.T) (*fixture, *harness.MySQLDB) {
	db := p.database(t)
	return newFixture(t, harness.On(t, p.Addresses), mysql(db)), db
}

// rotate starts a new file, and returns its name.
func (p *privateMySQL) rotate(t *testing.T, db *harness.MySQLDB) (file string) {
	db.AdminExec("FLUSH BINARY LOGS")
	var other any
	must(t, db.Admin.QueryRow("SHOW BINARY LOG STATUS").Scan(&file, &other, &other, &other, &other))
	return file
}

func (p *privateMySQL) purge(t *testing.T, db *harness.MySQLDB) {
	file := p.rotate(t, db)
	// A file stays until the server notices that its last reader has gone.
	harness.Eventually(t, func() error {
		db.AdminExec("PURGE BINARY LOGS TO '" + file + "'")
		return equal([]string{p.variable("gtid_purged")}, p.variable("gtid_executed"))
	})
}

func (p *privateMySQL) checkReportsEverythingWithItsFix(t *testing.T) {
	f, db := p.fixture(t)
	db.AdminExec(fmt.Sprintf(`CREATE TABLE items (id int PRIMARY KEY, at timestamp, hidden int) ENGINE = MyISAM; CREATE TABLE named (id varchar(9) CHARSET latin1);
		INSERT INTO items VALUES (1, FROM_UNIXTIME(86400), 0);
		REVOKE ALL, GRANT OPTION FROM %s_reader; GRANT SELECT (id, at) ON items TO %[1]s_reader; GRANT SELECT ON named TO %[1]s_reader;
		SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode = OFF;
		SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_row_metadata = MINIMAL, GLOBAL binlog_row_value_options = PARTIAL_JSON;
		SET GLOBAL time_zone = '-05:00', GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH', GLOBAL binlog_checksum = NONE`, db.Name))
	defer db.AdminExec("SET GLOBAL time_zone = DEFAULT, GLOBAL sql_mode = DEFAULT, GLOBAL binlog_checksum = DEFAULT")
	const tables = "items, {name: named, key: [id]}"
	account, in := "`"+db.Name+"_reader`@`%`", "`"+db.Name+"`."
	fixes := []string{
		"SET PERSIST enforce_gtid_consistency = ON; SET PERSIST gtid_mode = OFF_PERMISSIVE; SET PERSIST gtid_mode = ON_PERMISSIVE; SET PERSIST gtid_mode = ON;",
		"SET PERSIST binlog_format = 'ROW';", "SET PERSIST binlog_row_image = 'FULL';", "SET PERSIST binlog_row_metadata = 'FULL';", "SET PERSIST binlog_row_value_options = '';",
		"GRANT REPLICATION SLAVE ON *.* TO " + account + ";", "GRANT REPLICATION CLIENT ON *.* TO " + account + ";", "GRANT SELECT ON " + in + "`items` TO " + account + ";",
		"ALTER TABLE " + in + "`items` ENGINE = InnoDB;", "ALTER TABLE " + in + "`named` MODIFY `id` varchar(9) COLLATE latin1_swedish_ci NOT NULL;",
	}
	if err := contains(f.Braid("check", "-f", f.File(f.file("tables: ["+tables+"]"))).Output(), fixes...); err != nil {
		t.Error(err)
	}
	for _, fix := range fixes {
		db.AdminExec(fix)
	}
	output := f.Braid("check", "-f", f.File(strings.Replace(f.file("tables: [items]"), "@", "wrong@", 1))).Output()
	if must(t, contains(output, "mysql.refused")); strings.Contains(output, "wrong") {
		t.Errorf("a password is shown: %s", output)
	}

	before := p.variable("gtid_executed")
	f.start(tables)
	must(t, equal([]string{p.variable("gtid_executed")}, before))
	f.exec("INSERT INTO items VALUES (2, FROM_UNIXTIME(86400), 0)")
	f.wait()
	for _, e := range f.events("items") {
		must(t, equal([]string{fmt.Sprint(e.After["at"])}, "1970-01-02T00:00:00Z"))
	}

	// A setting that is changed later stops the source, and what was logged under it is made good.
	db.AdminExec("SET GLOBAL binlog_row_metadata = MINIMAL")
	f.awaitProblem("mysql.server", "binlog_row_metadata")
	f.exec("UPDATE items SET hidden = 1")
	db.AdminExec("SET GLOBAL binlog_row_metadata = FULL")
	harness.Eventually(t, func() error { return contains(fmt.Sprint(f.status().Notices), "binlog_row_metadata") })
	f.expectEqual("items", "id", "hidden")
}

func (p *privateMySQL) preparedInAnOlderFile(t *testing.T) {
	db := p.database(t)
	db.Exec(twoTables)
	source, exec := openMySQL(t, db, "a"), session(t, db)
	gone := prepare(t, db, exec, "INSERT INTO a VALUES (1, 'gone')")
	p.purge(t, db)
	kept := prepare(t, db, exec, "INSERT INTO a VALUES (2, 'kept')")
	p.rotate(t, db)
	p.rotate(t, db)
	from := beginAt(t, source)
	exec("XA COMMIT %s; XA COMMIT %s", kept, gone)
	if got := follow(t, source, from); len(got) != 3 || got[0].After[1].Str() != "kept" || got[2].Kind != capture.Lost {
		t.Errorf("got %q", spellChanges(got))
	}
}

func (p *privateMySQL) commitThatIsStreamedBeforeItIsVisible(t *testing.T) {
	db := p.database(t)
	db.Exec(twoTables)
	source := openMySQL(t, db, "a")
	from := beginAt(t, source)
	// The commit waits half a second for a replica that is not there.
	db.AdminExec("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'; SET GLOBAL rpl_semi_sync_source_timeout = 500, GLOBAL rpl_semi_sync_source_enabled = ON")
	defer db.AdminExec("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
	committed := make(chan error, 1)
	go func() { _, err := db.Pool.Exec("INSERT INTO a VALUES (1, '')"); committed <- err }()
	harness.Eventually(t, func() error { return equal([]string{fmt.Sprint(len(follow(t, source, from)))}, "1") })
	found := false
	must(t, source.Lookup(t.Context(), 0, []row.Row{{row.NewInt(row.Int32, 1)}}, func(row.Row, *problem.Error) bool { found = true; return true }))
	if must(t, <-committed); !found {
		t.Error("a read did not show a change that had been streamed")
	}
}

func (p *privateMySQL) tls(t *testing.T) {
	db := p.database(t)
	db.Exec(twoTables)
	own, err := stack.NewAuthority(t.TempDir(), "own")
	must(t, err)
	address, made := db.ReaderURL, filepath.Join(p.data, "ca.pem")
	refused := func(options, code string) {
		t.Helper()
		if _, err := mysqlsource.Driver.Open(t.Context(), capture.Config{URL: address + options}); problem.As(err) == nil || problem.As(err).Code != code {
			t.Errorf("%s gave %v, want %s", options, err, code)
		}
	}
	works := func(options string) {
		t.Helper()
		db.ReaderURL = address + options
		source := openMySQL(t, db, "a")
		from := beginAt(t, source)
		db.Exec("INSERT INTO a SELECT COUNT(*), '' FROM a")
		must(t, equal([]string{fmt.Sprint(len(follow(t, source, from)))}, "1"))
	}
	// The user can open neither a query's connection nor the log's in clear.
	db.AdminExec("ALTER USER " + db.Name + "_reader REQUIRE SSL")
	refused("", "mysql.refused")
	refused("?ssl-mode=VERIFY_IDENTITY", "tls.untrusted")
	refused("?ssl-ca="+made, "tls.untrusted")
	refused("?ssl-mode=VERIFY_CA&ssl-ca="+own.CA, "tls.untrusted")
	works("?ssl-mode=REQUIRED")
	works("?ssl-mode=VERIFY_CA&ssl-ca=" + made)
	db.AdminExec("SET GLOBAL ssl_ca = ?, GLOBAL ssl_cert = ?, GLOBAL ssl_key = ?; ALTER INSTANCE RELOAD TLS; ALTER USER "+db.Name+"_reader REQUIRE X509", own.CA, own.Identity, own.Identity)
	refused("?ssl-ca="+own.CA, "mysql.refused")
	works("?ssl-ca=" + own.CA + "&ssl-cert=" + own.Identity)
}

// rewind gives the server the history that a backup had.
func rewind(db *harness.MySQLDB, executed string) {
	db.AdminExec("RESET BINARY LOGS AND GTIDS; SET GLOBAL gtid_purged = ?", executed)
}

func (p *privateMySQL) restored(t *testing.T) {
	f, db := p.fixture(t)
	f.create("items", 10)
	f.start("items")
	// The second time, the server has used the lost transaction's number again before capture sees it.
	for i, cause := range []string{"does not have", "another transaction"} {
		backup := p.variable("gtid_executed")
		f.exec("UPDATE items SET n = n + 1")
		f.wait()
		f.capture.Stop()
		rewind(db, backup)
		if i > 0 {
			f.exec("DELETE FROM items WHERE id = 1")
		}
		f.capture.Start()
		f.awaitProblem("source.rewound", cause, "--accept")
		f.MustBraid("resume", f.Name, "--accept")
		f.expectEqual("items")
	}
}

// failover has the server take another identity, and log the same transactions anew as a replica would: in other files, packed otherwise.
func (p *privateMySQL) failover(t *testing.T) {
	db := p.database(t)
	db.Exec(twoTables)
	source := openMySQL(t, db, "a", "b")
	file, before, from := p.rotate(t, db), p.variable("gtid_executed"), beginAt(t, source)
	writeEveryKind(t, db)
	all := follow(t, source, from)
	script, err := exec.Command(harness.Tool(t, "mysqlbinlog"), "--no-defaults", filepath.Join(p.data, file)).Output()
	must(t, err)
	db.Exec("TRUNCATE a; TRUNCATE b")
	p.RestartMySQL(func() { must(t, os.Remove(filepath.Join(p.data, "auto.cnf"))) }, "--server-id=2", "--binlog-row-event-max-size=256", "--innodb-native-foreign-keys")
	rewind(db, before)
	if _, err := source.Stream(t.Context(), all[0].Position); !errors.Is(err, capture.ErrRewound) {
		t.Errorf("a server that lacks the last commits gave %v", err)
	}
	client := exec.Command(harness.Tool(t, "mysql"), "--no-defaults", "--binary-mode", "--user=root", "--socket=mysql.sock")
	_, password, _ := strings.Cut(strings.Split(p.MySQLURL, "@")[0], "root:")
	client.Dir, client.Env, client.Stdin = p.data, []string{"MYSQL_PWD=" + password}, bytes.NewReader(script)
	if output, err := client.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for i, c := range all {
		must(t, equal(spellChanges(follow(t, source, c.Position)), spellChanges(all[i+1:])...))
	}
}

// cascadesThatAreNotLogged follows failover, which has left foreign keys to InnoDB, as they are before MySQL 9.6.
func (p *privateMySQL) cascadesThatAreNotLogged(t *testing.T) {
	must(t, equal([]string{p.variable("innodb_native_foreign_keys")}, "1"))
	f, db := p.fixture(t)
	f.exec(`CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
		CREATE TABLE children (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES parents (id) ON DELETE CASCADE); INSERT INTO children VALUES (1, 1);
		CREATE TABLE toys (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES children (id) ON DELETE SET NULL); INSERT INTO toys VALUES (1, 1)`)
	must(t, contains(f.Braid("check", "-f", f.File(f.file("tables: [toys]"))).Output(), "mysql.cascade", "innodb_native_foreign_keys"))
	f.MustBraid("check", "-f", f.File(f.file("tables: [parents]")))

	// The setting is mended only after a cascade has gone unlogged.
	source := openMySQL(t, db, "toys")
	from := beginAt(t, source)
	f.exec("DELETE FROM parents")
	p.RestartMySQL(func() {})
	if got := follow(t, source, from); len(got) != 2 || got[1].Kind != capture.Lost {
		t.Errorf("got %q", spellChanges(got))
	}
}
