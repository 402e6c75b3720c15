package capture_test

import (
	"context"
	"fmt"
	"testing"

	"braid/pkg/capture"
	"braid/pkg/format"
	"braid/pkg/spec"
	mysqlsource "braid/services/capture-mysql/mysql"
	"braid/test/harness"
	"braid/test/stack"
)

func init() {
	sources["mysql"] = func(t *testing.T) database { return mysql(harness.MySQL(t)) }
}

// mysql gives capture a user with only SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
func mysql(db *harness.MySQLDB) database {
	return withSQL(database{
		kind: "mysql", service: stack.CaptureMySQL, schema: db.Name, url: db.ReaderURL,
		try: func(sql string) error {
			_, err := db.Pool.Exec("SET cte_max_recursion_depth = 10000000; BEGIN; " + sql + "; COMMIT")
			return err
		},
		strings: func(query string) []string { return db.Strings(query) },
		enable:  func(string) {},
	}, mysqlSeries)
}

func mysqlSeries(first, last int) string {
	return fmt.Sprintf("(WITH RECURSIVE s(value) AS (SELECT %d UNION ALL SELECT value + 1 FROM s WHERE value < %d) SELECT value FROM s) series", first, last)
}

func onMySQL(t *testing.T) (*fixture, *harness.MySQLDB) {
	t.Parallel()
	db := harness.MySQL(t)
	return newFixture(t, harness.Shared(t), mysql(db)), db
}

// session returns a connection of root's own, whose settings go no further.
func session(t *testing.T, db *harness.MySQLDB) (exec func(sql string, args ...any)) {
	pool, err := stack.OpenMySQL(db.AdminURL)
	must(t, err)
	pool.SetMaxOpenConns(1)
	t.Cleanup(func() { pool.Close() })
	exec = func(sql string, args ...any) {
		t.Helper()
		_, err := pool.Exec(fmt.Sprintf(sql, args...))
		must(t, err)
	}
	exec("SET cte_max_recursion_depth = 10000000")
	return exec
}

// openMySQL opens the source itself on some tables, for tests that need no topic.
func openMySQL(t *testing.T, db *harness.MySQLDB, tables ...string) capture.Source {
	config := capture.Config{URL: db.ReaderURL, Name: harness.UniqueName()}
	open := func() capture.Source {
		source, err := mysqlsource.Driver.Open(t.Context(), config)
		must(t, err)
		t.Cleanup(source.Close)
		return source
	}
	describing := open()
	for _, table := range tables {
		name := capture.TableName{Schema: db.Name, Name: table}
		found, err := describing.Describe(t.Context(), []capture.TableName{name})
		must(t, err)
		config.Source.Tables = append(config.Source.Tables, spec.Table{Schema: db.Name, Name: table, Topic: spec.Topic{Topic: format.Topic{Schema: found[name].Schema}}})
	}
	return open()
}

func beginAt(t *testing.T, source capture.Source) capture.Position {
	at, err := source.Begin(t.Context())
	must(t, err)
	return at
}

// follow returns all the changes from a position to the present, but for Progress.
func follow(t *testing.T, source capture.Source, from capture.Position) (all []capture.Change) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	stream, err := source.Stream(ctx, from)
	must(t, err)
	defer stream.Close()
	fence, err := stream.Fence(ctx)
	must(t, err)
	for !stream.Reached(from, fence) {
		changes, err := stream.Next(ctx)
		must(t, err)
		for _, c := range changes {
			if from = c.Position; c.Kind != capture.Progress {
				all = append(all, c)
			}
		}
	}
	return all
}

func spellChanges(changes []capture.Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, fmt.Sprint(c.Kind, c.Table, c.Before, c.After, c.Source.GTID))
	}
	return lines
}
