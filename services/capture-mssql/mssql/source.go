// Package mssql is the SQL Server source. It reads tables in key order and
// their change tables directly, and creates nothing in the database.
//
// Invariant: the stream passes a position only after confirming that cleanup
// had not reached the rows it read up to there. SQL Server gives no error for a
// purged range, so a table whose changes are gone is reported as lost instead.
package mssql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	driver "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/spec"
)

// Driver opens SQL Server sources.
var Driver = capture.Driver{Connector: "sqlserver", Open: open}

const (
	connectTimeout = 20 * time.Second
	maxConnections = 8
	// packetSize is the largest that an encrypted connection allows.
	packetSize = 16383
)

type source struct {
	db     *sql.DB
	tables []spec.Table
	// harmless has the filters that were found to hide no row from this user.
	harmless sync.Map
}

var (
	_ capture.Auditor  = (*source)(nil)
	_ capture.Referrer = (*source)(nil)
)

func open(ctx context.Context, config capture.Config) (capture.Source, error) {
	dsn, err := msdsn.Parse(config.URL)
	if err != nil || dsn.Database == "" {
		// The driver's error may quote the password.
		return nil, problem.New("mssql.url", "the SQL Server URL is malformed or names no database, or its certificate is not a .pem or .der file that can be read").
			WithFix("write sqlserver://USER:PASSWORD@HOST:1433?database=NAME, with special characters in the password percent-encoded")
	}
	// Values must not depend on the URL's options.
	dsn.Encoding = msdsn.EncodeParameters{Timezone: time.UTC}
	if dsn.PacketSize == 0 {
		dsn.PacketSize = packetSize
	}
	if _, named := dsn.Parameters[msdsn.AppName]; !named {
		dsn.AppName = "braid"
	}
	db := sql.OpenDB(driver.NewConnectorConfig(dsn))
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		db.Close()
		if p := problem.Untrusted(err, "SQL Server", "the URL's certificate option"); p != nil {
			return nil, p
		}
		return nil, fmt.Errorf("connect to SQL Server: %w", explain(err))
	}
	return &source{db: db, tables: config.Source.Tables}, nil
}

func (s *source) Close() { s.db.Close() }

// TearDown has nothing to remove: capture instances are the DBA's, and others may read them.
func (s *source) TearDown(context.Context) error { return nil }

// Identify joins the name to a GUID that survives failover, since a restored copy has that GUID too.
func (s *source) Identify(ctx context.Context) (capture.Identity, error) {
	db, err := s.database(ctx)
	return capture.Identity{Database: db.name, ID: db.guid + "/" + db.name}, err
}

// each runs a query and calls f for every row, after scanning it into dest.
func (s *source) each(ctx context.Context, q *statement, f func() (more bool), dest ...any) error {
	rows, err := s.db.QueryContext(ctx, q.String(), q.args...)
	if err != nil {
		return explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if !f() {
			return nil
		}
	}
	return explain(rows.Err())
}

// one runs a query for its first row, and leaves dest alone if there is none.
func (s *source) one(ctx context.Context, q *statement, dest ...any) error {
	return s.each(ctx, q, func() bool { return true }, dest...)
}

const codeDenied = "mssql.permission"

// explain turns the server's lasting refusals into problems.
func explain(err error) error {
	refusal, _ := errors.AsType[driver.Error](err)
	is := func(numbers ...int32) bool { return hasNumber(err, numbers...) }
	switch {
	case is(4060, 4063):
		return problem.New("mssql.database", "SQL Server cannot open the URL's database for this login").
			WithFix("correct ?database= in the URL, or in that database run CREATE USER name FOR LOGIN name")
	case is(18456, 18486, 18487, 18488):
		return problem.New("mssql.login", "SQL Server refused the login: %s", strings.TrimPrefix(refusal.Message, "login error: ")).
			WithFix("correct the user and password in the URL")
	case is(229, 230, 262, 297, 300, 916):
		return problem.New(codeDenied, "%s", refusal.Message).WithFix("run `braid check` for the GRANT that is missing")
	}
	return err
}

// hasNumber reports whether the server gave one of some errors.
func hasNumber(err error, numbers ...int32) bool {
	refusal, ok := errors.AsType[driver.Error](err)
	return ok && slices.ContainsFunc(append(refusal.All, refusal), func(e driver.Error) bool { return slices.Contains(numbers, e.Number) })
}

func denied(err error) bool {
	p := problem.As(err)
	return p != nil && p.Code == codeDenied
}
