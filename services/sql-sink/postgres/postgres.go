// Package postgres is PostgreSQL as a dialect of package table.
//
// Invariant: whatever the server, the database or the role sets, each session
// reads and prints values as package row does.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"braid/pkg/postgresdb"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/sql-sink/table"
)

// Driver is PostgreSQL as a kind of sink.
var Driver = table.Driver(spec.Postgres, open)

const (
	oldestVersion = "140000"
	longestName   = 63
)

var syntax = table.Syntax{
	Server: "PostgreSQL", Quote: postgresdb.Quote, OpenString: "E'",
	Begin:          "BEGIN; SET CONSTRAINTS ALL IMMEDIATE",
	Impatience:     "SET lock_timeout = '5s'; SET idle_in_transaction_session_timeout = '10s'; SET idle_session_timeout = '10s'",
	SkipDuplicates: " ON CONFLICT DO NOTHING",
	ShortText:      `text COLLATE "C"`, LongText: "text",
}

// settings are those that the sink needs beside the shared ones.
var settings = map[string]string{"application_name": "braid", "backslash_quote": "on", "array_nulls": "on", "client_min_messages": "error"}

type dialect struct{ config *pgconn.Config }

func open(url string) (table.Dialect, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, postgresdb.BadURL("the sink's URL")
	}
	postgresdb.Configure(config, settings)
	return dialect{config}, nil
}

func (dialect) Syntax() *table.Syntax { return &syntax }

func (dialect) Misnamed(name string, column bool) string {
	switch {
	case name == "" || len(name) > longestName || strings.Contains(name, "\x00"):
		return fmt.Sprintf("a name has 1 to %d bytes, and no NUL", longestName)
	case column && slices.Contains([]string{"tableoid", "xmin", "xmax", "cmin", "cmax", "ctid"}, name):
		return "every table has a system column of that name"
	}
	return ""
}

func (dialect) Redefine(c *table.Column, sqlType string, notNull bool) string {
	alter, nulls := "ALTER COLUMN "+postgresdb.Quote(c.Name), " DROP NOT NULL"
	if notNull {
		nulls = " SET NOT NULL"
	}
	if sqlType == c.SQL {
		return alter + nulls
	}
	// Every type converts by way of text, but a direct cast may spare rewriting the table.
	via := "::text::"
	if base, _, _ := strings.Cut(c.SQL, "("); strings.HasPrefix(sqlType, base) || c.SQL == "real" {
		via = "::"
	}
	return alter + " TYPE " + sqlType + " USING " + postgresdb.Quote(c.Name) + via + sqlType + ", " + alter + nulls
}

func (dialect) DropKey(u table.Unique) string { return "DROP CONSTRAINT " + postgresdb.Quote(u.Name) }

// conn is a session.
type conn struct {
	pg *pgconn.PgConn
	// temporary says that the role may make the table that batches are merged from.
	temporary bool
	// signs is set once the query of Sign is prepared.
	signs bool
}

// A letter is cleared, and `braid wait` returns, once a commit does, so that must outlive a crash.
const greeting = `
	SELECT current_setting('server_version_num')::int >= ` + oldestVersion + `, has_database_privilege(current_database(), 'TEMPORARY'),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', false) END`

func (d dialect) Connect(ctx context.Context) (table.Conn, error) {
	pg, err := pgconn.ConnectConfig(ctx, d.config.Copy())
	if p := postgresdb.Untrusted(err); p != nil {
		return nil, p
	}
	if e := postgresdb.Refusal(err); e != nil {
		return nil, problem.New("postgres.refused", "PostgreSQL refused the login: %s", e.Message).
			WithFix("check the URL's user, password and database, the role's CONNECT grant, and the server's pg_hba.conf")
	} else if err != nil {
		return nil, err
	}
	c := &conn{pg: pg}
	rows, err := table.Strings(ctx, c, greeting)
	if err == nil && rows[0][0] != yes {
		err = problem.New("postgres.version", "this PostgreSQL is older than 14").WithFix("upgrade it")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.temporary = rows[0][1] == yes
	return c, nil
}

const yes = "t"

func (c *conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	c.pg.Close(ctx)
}

func (c *conn) Exec(ctx context.Context, sql string) (matched int64, err error) {
	results := c.pg.Exec(ctx, sql)
	for results.NextResult() {
		tag, _ := results.ResultReader().Close() // the error comes again below
		matched = tag.RowsAffected()
	}
	return matched, fault(results.Close())
}

func (c *conn) Query(ctx context.Context, sql string, each func([][]byte) error) error {
	results := c.pg.Exec(ctx, sql)
	for results.NextResult() {
		for rows := results.ResultReader(); rows.NextRow(); {
			if err := each(rows.Values()); err != nil {
				// The rest of a scan may be long.
				if _, refusal := errors.AsType[*table.Fault](err); !refusal {
					c.pg.Conn().Close()
				}
				results.Close()
				return err
			}
		}
	}
	return fault(results.Close())
}

func (c *conn) Lock(ctx context.Context, name string) error {
	_, err := c.Exec(ctx, "SELECT pg_advisory_lock(hashtextextended("+syntax.Literal(name)+", 0))")
	return err
}

func (c *conn) Tag(ctx context.Context, tag string) error {
	_, err := c.Exec(ctx, "SET application_name = "+syntax.Literal(tag))
	return err
}

func (c *conn) Evict(ctx context.Context, tag string) error {
	_, err := c.Exec(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state <> 'idle' AND application_name = "+syntax.Literal(tag))
	return err
}

// causes are by SQLSTATE, or else by its class. Any class that is not here is a trigger's own.
var causes = map[string]table.Cause{
	"23505": table.Duplicate, "23P01": table.Duplicate, "21000": table.Duplicate, "23503": table.Reference, "23001": table.Reference,
	"22": table.BadValue, "54": table.BadValue, "40": table.Contention, "55P03": table.Contention,
	"42P01": table.NoTable, "3F000": table.NoTable, postgresdb.Denied: table.Denied,
	"08": table.Other, "0A": table.Other, "25": table.Other, "28": table.Other, "3B": table.Other, "3D": table.Other, "42": table.Other,
	"53": table.Other, "55": table.Other, "57": table.Other, "58": table.Other, "72": table.Other, "F0": table.Other, "XX": table.Other,
	"54011": table.Other, // too many columns
}

func fault(err error) error {
	e, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		return err
	} else if e.SeverityUnlocalized != "ERROR" {
		return fmt.Errorf("the session ended: %s", e.Message)
	}
	cause, known := causes[e.Code]
	if !known {
		if cause, known = causes[e.Code[:2]]; !known {
			cause = table.Constraint
		}
	}
	f := &table.Fault{Cause: cause, Code: e.Code, Detail: cmp.Or(e.ConstraintName, e.ColumnName, e.DataTypeName)}
	switch {
	case cause >= table.Duplicate:
	case e.Code == "42601" && e.Position > 0:
		// The parser of a value, such as a tsquery, quotes it.
		f.Cause = table.BadValue
	default:
		f.Detail = e.Message
	}
	return f
}
