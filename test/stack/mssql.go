package stack

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/microsoft/go-mssqldb" // the "sqlserver" driver
)

const mssqlDatabase = "crm"

// RealMSSQL returns the SQL Server that the user named in MSSQL_URL, or "" when
// that variable is unset or comes from a stack's env file and names its simulator.
func RealMSSQL() (string, error) {
	given := os.Getenv("MSSQL_URL")
	if given == "" || given == os.Getenv("BRAID_SIMULATOR_URL") {
		return "", nil
	}
	parsed, err := url.Parse(given)
	if err != nil || parsed.Scheme != "sqlserver" || parsed.Host == "" {
		return "", errors.New("MSSQL_URL must look like sqlserver://user:password@host:port?database=NAME, with any special character of the password percent-encoded; unset it to use the simulator")
	}
	if database := parsed.Query().Get("database"); database == "" || strings.EqualFold(database, "master") {
		return WithMSSQLDatabase(given, mssqlDatabase)
	}
	return given, nil
}

// WithMSSQLDatabase returns the URL of another database on the same SQL Server.
func WithMSSQLDatabase(serverURL, database string) (string, error) {
	parsed, err := url.Parse(serverURL)
	if err != nil {
		return "", errors.New("the SQL Server URL is not a URL") // err would quote the password
	}
	query := parsed.Query()
	query.Set("database", database)
	parsed.RawQuery = query.Encode()
	return parsed.String(), nil
}

// ExecMSSQL runs statements, one batch each, in the database at a URL.
func ExecMSSQL(ctx context.Context, databaseURL string, batches ...string) error {
	db, err := sql.Open("sqlserver", databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, batch := range batches {
		if _, err := db.ExecContext(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// EnsureMSSQLDatabase creates the database that a URL names and turns CDC on, where those are still to do.
func EnsureMSSQLDatabase(ctx context.Context, databaseURL string) error {
	masterURL, err := WithMSSQLDatabase(databaseURL, "master")
	if err != nil {
		return err
	}
	parsed, _ := url.Parse(databaseURL)
	name := parsed.Query().Get("database")
	master, err := sql.Open("sqlserver", masterURL)
	if err != nil {
		return err
	}
	defer master.Close()
	var enabled bool
	err = master.QueryRowContext(ctx, "SELECT is_cdc_enabled FROM sys.databases WHERE name = @p1", name).Scan(&enabled)
	if errors.Is(err, sql.ErrNoRows) {
		_, err = master.ExecContext(ctx, "CREATE DATABASE ["+strings.ReplaceAll(name, "]", "]]")+"]")
	}
	if err == nil && !enabled {
		err = ExecMSSQL(ctx, databaseURL, "EXEC sys.sp_cdc_enable_db")
	}
	if err != nil {
		return fmt.Errorf("set up database %s with CDC on the SQL Server at %s: %w", name, parsed.Host, err)
	}
	return nil
}

func (s *Stack) simulatorURL() string {
	return fmt.Sprintf("sqlserver://sa:%s@%s?database=%s", s.Password, s.addr(MSSQL), mssqlDatabase)
}

func (s *Stack) simulator() *Process {
	return &Process{
		argv:  []string{filepath.Join(s.Bin, MSSQL), "-listen", s.addr(MSSQL), "-password", s.Password, "-scan-interval", "100ms"},
		ports: []int{s.Ports[MSSQL]},
		ready: func(ctx context.Context) error { return EnsureMSSQLDatabase(ctx, s.simulatorURL()) },
	}
}

// DescribeMSSQL says whether SQL Server is real or simulated, in a sentence for the user.
func (a Addresses) DescribeMSSQL() string {
	if a.Simulated() {
		return "SQL Server is simulated (test/cmd/mssql-sim); set MSSQL_URL to use a real one."
	}
	return "SQL Server is the real one that MSSQL_URL names."
}
