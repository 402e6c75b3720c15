// Package mysql is MySQL as a source of package capture: the binary log, read
// as a replica reads it, and reads in key order. It writes nothing to the server.
//
// Invariant: whatever the log does to a captured table either arrives as rows,
// or makes capture copy that table again. Nothing in it is passed over unjudged.
package mysql

import (
	"context"
	"database/sql"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"braid/pkg/capture"
	"braid/pkg/mysqldb"
	"braid/pkg/problem"
)

// Driver opens MySQL servers.
var Driver = capture.Driver{Connector: "mysql", Open: open}

// maxConnections leaves room beside capture's readers for a fence, a description and a lookup.
const maxConnections = 8

// settings override whatever the server sets.
var settings = map[string]string{
	// Text arrives in its column's character set, as it does in the log.
	"character_set_results": "'binary'",
	// Any date that a key can hold can be written in a query.
	"sql_mode": "'ALLOW_INVALID_DATES'",
	// A plain SELECT then takes no row lock.
	"autocommit": "1", "transaction_isolation": "'REPEATABLE-READ'", "transaction_read_only": "1",
	"max_execution_time": "0", "sql_select_limit": "18446744073709551615", "sql_big_selects": "1", "sql_auto_is_null": "0",
	// A copy waits whenever Kafka does.
	"net_write_timeout": "3600",
	// The server would otherwise store the statistics that it gathers for Braid.
	"information_schema_stats_expiry": "0",
	// A key that has no index is sorted by all of its bytes.
	"max_sort_length": "32768", "sort_buffer_size": "4194304",
}

// The server's errors that Braid tells apart.
const (
	tableDenied     = 1142
	columnDenied    = 1143
	privilegeDenied = 1227
	unreadableLog   = 1236
)

// source is an open server.
type source struct {
	capture.Config
	login *driver.Config
	db    *sql.DB
	// version is 80030 for 8.0.30.
	version int
	// foldsNames says that the server ignores the case of tables' names.
	foldsNames bool
	charsets   charsets
	// streamed is the last position that the stream has returned.
	streamed atomic.Pointer[capture.Position]

	mu      sync.Mutex
	readers map[int]*reader
}

var (
	_ capture.Auditor  = (*source)(nil)
	_ capture.Cutter   = (*source)(nil)
	_ capture.Referrer = (*source)(nil)
)

func open(ctx context.Context, config capture.Config) (capture.Source, error) {
	login, err := mysqldb.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	maps.Copy(login.Params, settings)
	s := &source{Config: config, login: login, readers: map[int]*reader{}}
	if s.db, err = mysqldb.Open(ctx, login); mysqldb.Number(err) == mysqldb.UnknownVariable {
		return nil, s.unsupported()
	} else if err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(maxConnections)
	s.db.SetMaxIdleConns(maxConnections)
	s.db.SetConnMaxIdleTime(time.Minute)
	s.charsets.db = s.db
	if err := s.loadVersion(ctx); err != nil {
		s.db.Close()
		return nil, err
	}
	return s, nil
}

func (s *source) unsupported() error {
	return problem.New("mysql.version", "source %s is MariaDB, or a MySQL older than 8.0.30", s.Source.Name).WithFix("use MySQL 8.0.30 or later")
}

// Close implements capture.Source.
func (s *source) Close() { s.db.Close() }

// Identify implements capture.Source. MySQL has no identifier that survives a
// failover, so it is Stream that tells another server, by the transactions it has.
func (s *source) Identify(context.Context) (capture.Identity, error) {
	return capture.Identity{Database: s.login.DBName, ID: "MySQL"}, nil
}

// TearDown has nothing to remove.
func (s *source) TearDown(context.Context) error { return nil }

// fold returns a table's name in the form in which the server compares it.
func (s *source) fold(name capture.TableName) capture.TableName {
	if s.foldsNames {
		return capture.TableName{Schema: strings.ToLower(name.Schema), Name: strings.ToLower(name.Name)}
	}
	return name
}

// querier is the pool, or one of its connections.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// eachRow runs a query and calls f, unless it is nil, for every row, after scanning its first columns into dest.
func eachRow(ctx context.Context, db querier, query string, f func(), dest ...any) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	for len(dest) < len(columns) {
		dest = append(dest, new(sql.RawBytes))
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(dest...); err == nil && f != nil {
			f()
		}
	}
	if err != nil {
		return err
	}
	return rows.Err()
}

func quoteTable(name capture.TableName) string { return mysqldb.Quote(name.Schema, name.Name) }
