// Package mssqltest gives a test a database of its own on the SQL Server that
// MSSQL_URL names, or on an in-process simulator when that is unset.
package mssqltest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"testing"
	"time"

	_ "github.com/microsoft/go-mssqldb" // the sqlserver driver

	"braid/test/mssqlsim"
)

// Database is an empty database, without change data capture.
type Database struct {
	*sql.DB
	Name string
	URL  url.URL

	t testing.TB
}

// New creates a database that is dropped when the test ends.
func New(t testing.TB) *Database {
	t.Helper()
	address := os.Getenv("MSSQL_URL")
	if address == "" {
		server, err := mssqlsim.Start(mssqlsim.Config{Password: rand.Text(), ScanInterval: 20 * time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Close)
		address = server.URL("master")
	}
	server, err := url.Parse(address)
	if err != nil {
		t.Fatal("MSSQL_URL is not a URL")
	}
	master, name := open(t, *server, "master"), "test_"+rand.Text()
	master.Run("CREATE DATABASE " + name)
	t.Cleanup(func() {
		master.Run("ALTER DATABASE " + name + " SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE " + name)
	})
	return open(t, *server, name)
}

func open(t testing.TB, server url.URL, name string) *Database {
	t.Helper()
	query := server.Query()
	query.Set("database", name)
	server.RawQuery = query.Encode()
	db, err := sql.Open("sqlserver", server.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return &Database{DB: db, Name: name, URL: server, t: t}
}

// Run executes a batch, and fails the test if it fails.
func (db *Database) Run(batch string, args ...any) {
	db.t.Helper()
	if _, err := db.ExecContext(context.Background(), batch, args...); err != nil {
		db.t.Fatalf("%.200s: %v", batch, err)
	}
}
