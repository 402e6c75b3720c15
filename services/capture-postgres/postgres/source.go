// Package postgres is PostgreSQL as a source of package capture: publications,
// a slot read through pgoutput, and reads in key order.
//
// Invariant: every value arrives in its text form, under the same settings and
// through the same parser, whether it comes from a table or from the log.
package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"braid/pkg/capture"
	"braid/pkg/postgresdb"
	"braid/pkg/problem"
)

// Driver opens PostgreSQL databases.
var Driver = capture.Driver{Connector: "postgresql", Open: open, Retained: retained}

const (
	// maxConnections leaves room beside capture's readers for a fence, a description and a lookup.
	maxConnections = 8
	// The first releases with logical messages in pgoutput, failover slots, and generated columns in the log.
	oldestVersion    = 14_00_00
	failoverVersion  = 17_00_00
	generatedVersion = 18_00_00
)

// settings are those that capture needs beside the shared ones.
var settings = map[string]string{
	"default_transaction_read_only": "off",
	// A fence waits for the local disk, and for no standby.
	"synchronous_commit": "local",
	// A chunk follows the key's index even when the table has no statistics.
	"enable_sort": "off", "max_parallel_workers_per_gather": "0",
}

// An extension's type, such as citext, is compared by its own operators only if they are on the path.
const widenSearchPath = `
	SELECT pg_catalog.set_config('search_path', pg_catalog.concat_ws(',', NULLIF(pg_catalog.current_setting('search_path'), ''),
		pg_catalog.string_agg(DISTINCT extnamespace::pg_catalog.regnamespace::text, ',')), false) FROM pg_catalog.pg_extension`

// These settings cannot be sent with the others, since an older server refuses a name that it lacks.
const liftTimeouts = `
	SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.unnest(ARRAY['transaction_timeout', 'idle_session_timeout']) name
	WHERE pg_catalog.current_setting(name, true) IS NOT NULL`

const prepareSession = liftTimeouts + ";" + widenSearchPath

// source is an open database.
type source struct {
	capture.Config
	pool    *pgxpool.Pool
	version int
	// streamed has the transactions that reads must show. streaming is set once there can be any.
	streamed  streamed
	streaming atomic.Bool

	mu      sync.Mutex
	readers map[int]*reader
	// described is the last answer of Describe.
	described atomic.Pointer[described]
}

var (
	_ capture.Cutter      = (*source)(nil)
	_ capture.Auditor     = (*source)(nil)
	_ capture.Partitioner = (*source)(nil)
	_ capture.Referrer    = (*source)(nil)
)

func open(ctx context.Context, config capture.Config) (capture.Source, error) {
	poolConfig, err := pgxpool.ParseConfig(config.URL)
	if err != nil {
		return nil, postgresdb.BadURL("the URL of source " + config.Source.Name)
	}
	postgresdb.Configure(&poolConfig.ConnConfig.Config, settings)
	poolConfig.ConnConfig.RuntimeParams["application_name"] = cmp.Or(config.Name, "braid")
	poolConfig.MaxConns, poolConfig.MaxConnIdleTime, poolConfig.PingTimeout = maxConnections, time.Minute, postgresdb.ConnectWithin
	poolConfig.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, prepareSession)
		return err
	}
	s := &source{Config: config, readers: map[int]*reader{}}
	if s.pool, err = pgxpool.NewWithConfig(ctx, poolConfig); err != nil {
		return nil, err
	}
	if err = s.pool.QueryRow(ctx, "SELECT current_setting('server_version_num')::int").Scan(&s.version); err == nil && s.version < oldestVersion {
		err = problem.New("postgres.version", "source %s is PostgreSQL %d", config.Source.Name, s.version/1_00_00).WithFix("upgrade it to 14 or later")
	}
	if err != nil {
		s.pool.Close()
		return nil, s.connectError(err)
	}
	return s, nil
}

// connectError tells a refusal, which lasts, from a server that is away.
func (s *source) connectError(err error) error {
	if p := postgresdb.Untrusted(err); p != nil {
		return p
	}
	if postgresdb.Refusal(err) != nil {
		return problem.New("postgres.refused", "source %s: %v", s.Source.Name, err).
			WithFix("check the URL's user, password and database, and the server's pg_hba.conf")
	}
	return err
}

// Close implements capture.Source.
func (s *source) Close() { s.pool.Close() }

// Identify implements capture.Source. A standby has its primary's system identifier, and a database that is made again a new oid.
func (s *source) Identify(ctx context.Context) (id capture.Identity, err error) {
	var system int64
	var database uint32
	err = s.pool.QueryRow(ctx, `SELECT system_identifier, oid, datname FROM pg_control_system(), pg_database WHERE datname = current_database()`).
		Scan(&system, &database, &id.Database)
	id.ID = fmt.Sprintf("system %d database %d", uint64(system), database)
	return id, err
}

// List implements capture.Source.
func (s *source) List(ctx context.Context) ([]capture.TableName, error) {
	return collect(ctx, s, pgx.RowToStructByPos[capture.TableName], `
		SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 1, 2`)
}

func collect[T any](ctx context.Context, s *source, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, err := s.pool.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, scan)
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = postgresdb.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// literal quotes text as both SQL and the replication protocol read it.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
