package harness

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"braid/test/stack"
)

// PostgresDB is a fresh database, owned by a role that has REPLICATION and is no superuser.
type PostgresDB struct {
	// Name is the name of both the database and the role.
	Name string
	// URL and Pool connect as the role; AdminURL and Admin as a superuser.
	URL, AdminURL string
	Pool, Admin   *pgxpool.Pool

	t testing.TB
}

// Postgres returns a fresh database on the shared server.
func Postgres(t testing.TB) *PostgresDB {
	t.Helper()
	return Shared(t).Postgres()
}

// Postgres returns a fresh database, which goes with its slots and its role when the test ends.
func (s *Servers) Postgres() *PostgresDB {
	s.t.Helper()
	name, password := UniqueName(), rand.Text()
	must(s.t, s.execPostgres(
		fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s'", name, password),
		fmt.Sprintf("CREATE DATABASE %[1]s OWNER %[1]s", name)))
	s.removeLater(func(a stack.Addresses) string { return a.PostgresURL }, func() error {
		// FORCE does not end a replication connection that holds a slot.
		return s.execPostgres(
			fmt.Sprintf("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '%s' AND backend_type = 'walsender'", name),
			"DROP DATABASE IF EXISTS "+name+" WITH (FORCE)", "DROP ROLE "+name)
	})

	address, err := url.Parse(s.PostgresURL)
	must(s.t, err)
	address.Path = "/" + name
	db := &PostgresDB{Name: name, AdminURL: address.String(), t: s.t}
	address.User = url.UserPassword(name, password)
	db.URL = address.String()
	db.Pool, db.Admin = s.postgresPool(db.URL), s.postgresPool(db.AdminURL)
	return db
}

func (s *Servers) postgresPool(address string) *pgxpool.Pool {
	s.t.Helper()
	config, err := pgxpool.ParseConfig(address)
	must(s.t, err)
	config.MaxConns = 16
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec // tests alter their tables
	pool, err := pgxpool.NewWithConfig(background, config)
	must(s.t, err)
	// Close waits for connections that a failed test has not released.
	s.t.Cleanup(func() { go pool.Close() })
	return pool
}

func (s *Servers) execPostgres(statements ...string) error {
	conn, err := pgx.Connect(background, s.PostgresURL)
	if err != nil {
		return err
	}
	defer conn.Close(background)
	for _, statement := range statements {
		if _, err := conn.Exec(background, statement); err != nil {
			return err
		}
	}
	return nil
}

// Exec runs SQL as the role. Without arguments it may be several statements, which commit together.
func (db *PostgresDB) Exec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.Pool.Exec(background, sql, args...)
	must(db.t, err)
}

// AdminExec is Exec as a superuser.
func (db *PostgresDB) AdminExec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.Admin.Exec(background, sql, args...)
	must(db.t, err)
}

// Strings returns the rows of a one-column query whose values are text, run as the role.
func (db *PostgresDB) Strings(sql string, args ...any) []string {
	db.t.Helper()
	rows, err := db.Pool.Query(background, sql, args...)
	must(db.t, err)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(db.t, err)
	return values
}

// Standby starts a standby of a database's private server, with further
// NAME=value settings. It returns that server, and the database on it.
func (s *Servers) Standby(db *PostgresDB, settings ...string) (*Process, *PostgresDB) {
	s.t.Helper()
	own := newStack(s.t)
	must(s.t, own.CopyPostgres(background, s.private, settings...))
	server := &Process{t: s.t, process: own.Process(stack.Postgres)}
	server.Start()
	host := stack.Loopback(own.Ports[stack.Postgres])
	copied := &PostgresDB{Name: db.Name, URL: s.withHost(db.URL, host), AdminURL: s.withHost(db.AdminURL, host), t: s.t}
	copied.Pool, copied.Admin = s.postgresPool(copied.URL), s.postgresPool(copied.AdminURL)
	return server, copied
}
