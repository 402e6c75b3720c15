package mssqlsim_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"braid/test/mssqlsim"
	"braid/test/mssqlsim/mssqltest"
)

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got = strings.TrimSpace(got); got != want {
		t.Errorf("got %.300q, want %.300q", got, want)
	}
}

func TestLoginAndRefusals(t *testing.T) {
	server, err := mssqlsim.Start(mssqlsim.Config{Password: "pässword"})
	check(t, err)
	defer server.Close()
	ask := func(url, batch string) string {
		db, err := sql.Open("sqlserver", url)
		check(t, err)
		defer db.Close()
		return show(db.Query(batch))
	}
	master := server.URL("master")
	for _, mode := range []string{"disable", "false", "true"} {
		expect(t, ask(master+"&TrustServerCertificate=true&encrypt="+mode, "SELECT DB_NAME()"), "master")
	}
	expect(t, ask(strings.Replace(master, "ssword", "x", 1), "SELECT 1"), "error 18456")
	expect(t, ask(server.URL("nope"), "SELECT 1"), "error 4060")
	expect(t, ask(master, "SELECT RANK() OVER (ORDER BY name) FROM sys.databases"), "error 40517")
	expect(t, ask(master, "CREATE VIEW v AS SELECT 1 AS a"), "error 40517")
}

func TestParameters(t *testing.T) {
	db := mssqltest.New(t)
	at := time.Date(2024, 2, 29, 1, 2, 3, 456700000, time.FixedZone("", -3600))
	long := strings.Repeat("é", 9000)
	got := show(db.Query("SELECT @p1, @p2, @p3, @p4, @p5, @p6, @p7, @p8, @p9, @named",
		-1, 1.5, true, nil, []byte{}, "", at, mssql.DateTime1(at.UTC()), mssql.VarChar("v"), sql.Named("named", long)))
	expect(t, got, "-1 | 1.5 | true | NULL | 0x |  | 2024-02-29T01:02:03.4567-01:00 | 2024-02-29T02:02:03.457Z | v | "+long)
}

func TestRowLocks(t *testing.T) {
	db := mssqltest.New(t)
	db.Run("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT t VALUES (1, 0), (2, 0), (3, 0)")
	tx, err := db.Begin()
	check(t, err)
	_, err = tx.Exec("UPDATE t SET v = 1 WHERE id = 1")
	check(t, err)

	// A seek never meets the locked row; a scan does.
	expect(t, show(db.Query("SELECT TOP 1 id FROM t WHERE id > @p1 ORDER BY id", 1)), "2")
	expect(t, show(db.Query("SET LOCK_TIMEOUT 0; SELECT SUM(v) FROM t")), "error 1222")
	expect(t, show(db.Query("SELECT SUM(v) FROM t WITH (NOLOCK)")), "1")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	expect(t, show(db.QueryContext(ctx, "DELETE t WHERE id = 1")), "context deadline exceeded")

	waiter := make(chan string)
	go func() { waiter <- show(db.Query("UPDATE t SET v += 10 OUTPUT inserted.v WHERE id = 1")) }()
	check(t, tx.Commit())
	expect(t, <-waiter, "11")
}
