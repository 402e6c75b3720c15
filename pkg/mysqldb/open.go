package mysqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"braid/pkg/problem"
)

// The server's errors for a login that will not succeed by being tried again.
const (
	databaseDenied    = 1044
	loginDenied       = 1045
	unknownDatabase   = 1049
	hostDenied        = 1130
	passwordExpired   = 1862
	accountLocked     = 3118
	insecureTransport = 3159
)

// UnknownVariable is the error of a server that is too old for one of a session's settings.
const UnknownVariable = 1193

// Open returns a pool that has connected once. A refusal that lasts is a problem.
func Open(ctx context.Context, config *mysql.Config) (*sql.DB, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		db.Close()
		return nil, connectError(err)
	}
	return db, nil
}

func connectError(err error) error {
	if p := problem.Untrusted(err, "MySQL", "the URL's ssl-ca"); p != nil {
		return p.WithFix("%s. A certificate that MySQL made for itself names no host: add ?ssl-mode=VERIFY_CA&ssl-ca=FILE with the ca.pem of its data folder, "+
			"or ?ssl-mode=REQUIRED to encrypt without verifying", p.Fix)
	}
	if errors.Is(err, mysql.ErrNoTLS) {
		return problem.New("mysql.tls", "the MySQL server does not offer TLS").WithFix("give it a certificate, or add ?ssl-mode=DISABLED to the URL to connect in clear")
	}
	switch Number(err) {
	case insecureTransport:
		return problem.New("mysql.tls", "the MySQL server takes only TLS").WithFix("add ?ssl-mode=VERIFY_IDENTITY&ssl-ca=FILE to the URL")
	case databaseDenied, loginDenied, unknownDatabase, hostDenied, passwordExpired, accountLocked:
		return problem.New("mysql.refused", "MySQL refused the login: %v", err).
			WithFix("check the URL's user, password and database, and that the user has a grant in that database")
	}
	return fmt.Errorf("connect to MySQL: %w", err)
}

// Number returns the server's number for an error, or 0 if the error is not the server's.
func Number(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}
