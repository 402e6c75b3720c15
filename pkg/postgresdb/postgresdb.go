// Package postgresdb is what PostgreSQL's source and sink share: the settings
// of a session, the server's refusals, quoting, and a numeric's modifier.
//
// Invariant: whatever the server, the database or the role sets, a session
// reads and prints values as package row does, and no error quotes the URL.
package postgresdb

import (
	"cmp"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"braid/pkg/problem"
)

const (
	// ConnectWithin bounds a new connection, unless the URL sets its own limit.
	ConnectWithin = 10 * time.Second
	// Denied is the SQLSTATE of a missing privilege.
	Denied = "42501"
	// Header is what PostgreSQL adds to the modifier of a type of varying length.
	Header = 4
)

var settings = map[string]string{
	"client_encoding": "UTF8", "DateStyle": "ISO", "TimeZone": "UTC", "IntervalStyle": "postgres",
	"bytea_output": "hex", "extra_float_digits": "3", "standard_conforming_strings": "on",
	"statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0",
	"default_transaction_isolation": "read committed", "jit": "off",
	// A statement that a policy would filter fails instead.
	"row_security": "off",
}

// Configure makes a parsed URL give ordinary sessions, with the shared settings and the caller's own.
func Configure(config *pgconn.Config, own map[string]string) {
	maps.Copy(config.RuntimeParams, settings)
	maps.Copy(config.RuntimeParams, own)
	delete(config.RuntimeParams, "replication")
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, ConnectWithin)
}

// BadURL is the problem of the URL that which names. It stands in for the driver's
// error, which quotes a URL in which it may not have found the password.
func BadURL(which string) *problem.Error {
	return problem.New("postgres.url", "%s is not one for PostgreSQL, or names a file that cannot be read", which).
		WithFix("write it as postgres://USER:PASSWORD@HOST:5432/DATABASE")
}

// State returns the SQLSTATE of an error, or "" if the error is not the server's.
func State(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// Untrusted returns the problem of a server whose certificate is not accepted, or nil.
func Untrusted(err error) *problem.Error {
	return problem.Untrusted(err, "PostgreSQL", "the URL's sslrootcert")
}

// Refusal returns the server's answer to a login that will not succeed by being tried again, or nil.
func Refusal(err error) *pgconn.PgError {
	const badLogin, noDatabase = "28", "3D000"
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && (strings.HasPrefix(e.Code, badLogin) || e.Code == noDatabase || e.Code == Denied) {
		return e
	}
	return nil
}

// Quote writes a name, or the parts of a qualified one, so that it stays a name.
func Quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Numeric reads the modifier of a numeric that has one. The scale is 11 bits
// with a sign, and a negative one rounds to tens or more.
func Numeric(modifier int32) (precision, scale int) {
	packed := modifier - Header
	return int(packed >> 16), int(packed << 21 >> 21)
}
