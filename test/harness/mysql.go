package harness

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"testing"

	"braid/test/stack"
)

// MySQLDB is a fresh database, with a user who may do anything in it and read the binary log.
type MySQLDB struct {
	// Name is the name of both the database and the user.
	Name string
	// URL and Pool connect as the user; AdminURL and Admin as root.
	URL, AdminURL string
	Pool, Admin   *sql.DB
	// ReaderURL connects as NAME_reader, who has only what capture needs.
	ReaderURL string

	t testing.TB
}

// MySQL returns a fresh database on the shared server.
func MySQL(t testing.TB) *MySQLDB {
	t.Helper()
	return Shared(t).MySQL()
}

// MySQL returns a fresh database, which goes with its user when the test ends.
func (s *Servers) MySQL() *MySQLDB {
	s.t.Helper()
	return s.MySQLNamed(UniqueName())
}

// MySQLNamed is MySQL with the name of a database on another server.
func (s *Servers) MySQLNamed(name string) *MySQLDB {
	s.t.Helper()
	password := rand.Text()
	root := s.mysqlPool(s.MySQLURL)
	if _, err := root.ExecContext(background, fmt.Sprintf(`CREATE DATABASE %[1]s; CREATE USER %[1]s IDENTIFIED BY '%[2]s', %[1]s_reader IDENTIFIED BY '%[2]s';
		GRANT ALL ON %[1]s.* TO %[1]s; GRANT SELECT ON %[1]s.* TO %[1]s_reader;
		GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s, %[1]s_reader`, name, password)); err != nil {
		s.t.Fatalf("%v: run 'make test', or 'bin/stack start mysql' first", err)
	}
	s.removeLater(func(a stack.Addresses) string { return a.MySQLURL }, func() error {
		_, err := root.ExecContext(background, fmt.Sprintf("DROP DATABASE IF EXISTS %[1]s; DROP USER IF EXISTS %[1]s, %[1]s_reader", name))
		return err
	})

	address, err := url.Parse(s.MySQLURL)
	must(s.t, err)
	address.Path = "/" + name
	db := &MySQLDB{Name: name, AdminURL: address.String(), t: s.t}
	address.User = url.UserPassword(name, password)
	db.URL = address.String()
	address.User = url.UserPassword(name+"_reader", password)
	db.ReaderURL = address.String()
	db.Pool, db.Admin = s.mysqlPool(db.URL), s.mysqlPool(db.AdminURL)
	return db
}

// RestartMySQL stops the private server, runs meanwhile, and starts it with further options.
func (s *Servers) RestartMySQL(meanwhile func(), options ...string) {
	s.t.Helper()
	s.Server(stack.MySQL).Stop()
	meanwhile()
	must(s.t, s.private.MySQLWith(options...).Start(background))
}

func (s *Servers) mysqlPool(address string) *sql.DB {
	s.t.Helper()
	pool, err := stack.OpenMySQL(address)
	must(s.t, err)
	s.t.Cleanup(func() { go pool.Close() })
	return pool
}

// Exec runs SQL as the user. It may be several statements.
func (db *MySQLDB) Exec(statement string, args ...any) {
	db.t.Helper()
	_, err := db.Pool.ExecContext(background, statement, args...)
	must(db.t, err)
}

// AdminExec is Exec as root.
func (db *MySQLDB) AdminExec(statement string, args ...any) {
	db.t.Helper()
	_, err := db.Admin.ExecContext(background, statement, args...)
	must(db.t, err)
}

// Strings returns the rows of a one-column query that gives no NULL, run as the user.
func (db *MySQLDB) Strings(query string, args ...any) (values []string) {
	db.t.Helper()
	rows, err := db.Pool.QueryContext(background, query, args...)
	must(db.t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		must(db.t, rows.Scan(&value))
		values = append(values, value)
	}
	must(db.t, rows.Err())
	return values
}
