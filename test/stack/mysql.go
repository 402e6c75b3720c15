package stack

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const mysqlDatabase = "demo"

func (s *Stack) mysqlURL() string {
	return (&url.URL{Scheme: "mysql", User: url.UserPassword("root", s.Password), Host: s.addr(MySQL), Path: mysqlDatabase}).String()
}

// OpenMySQL returns a pool for a mysql:// URL. One call may hold several statements.
func OpenMySQL(address string) (*sql.DB, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = u.User.Username(), "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.MultiStatements, config.InterpolateParams, config.Logger = true, true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// MySQLWith returns the stack's MySQL with further options.
func (s *Stack) MySQLWith(options ...string) *Process {
	p := s.Process(MySQL)
	p.argv = append(p.argv, options...)
	return p
}

// writeMySQLClient puts a mysql command in a folder that reaches the stack's server with no flags.
func (s *Stack) writeMySQLClient(dir string) error {
	options, script := filepath.Join(s.Dir, "mysql.cnf"), filepath.Join(dir, "mysql")
	// An older stack has a link to the real client here, which must not be written through.
	if err := os.Remove(script); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(
		os.WriteFile(options, fmt.Appendf(nil, "[mysql]\nhost=127.0.0.1\nport=%d\nuser=root\npassword=%q\ndatabase=%s\ndefault-character-set=utf8mb4\n",
			s.Ports[MySQL], s.Password, mysqlDatabase), 0o600),
		os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec %s --defaults-file=%s \"$@\"\n", shellQuote(s.tool("mysql")), shellQuote(options)), 0o700))
}

func (s *Stack) mysql() *Process {
	home := s.dataDir(MySQL)
	data, setUp := filepath.Join(home, "data"), filepath.Join(home, "init.sql")
	mysqld := []string{s.tool("mysqld"), "--no-defaults", "--datadir=" + data, "--performance-schema-digests-size=0"}
	if os.Geteuid() == 0 {
		mysqld = append(mysqld, "--user=root")
	}
	return &Process{
		// A socket's path is limited to about 100 bytes, so it is given relative to the data folder.
		argv: slices.Concat(mysqld, []string{
			"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(s.Ports[MySQL]), "--socket=mysql.sock", "--mysqlx=OFF",
			"--binlog-row-metadata=FULL", "--gtid-mode=ON", "--enforce-gtid-consistency=ON",
			"--max-connections=500", "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=512M", "--local-infile=ON",
		}),
		ports: []int{s.Ports[MySQL]},
		prepare: func(ctx context.Context) error {
			if exists(filepath.Join(data, "mysql.ibd")) {
				return nil
			}
			statements := fmt.Appendf(nil, "ALTER USER root@localhost IDENTIFIED BY '%s';\nCREATE DATABASE %s;\n", s.Password, mysqlDatabase)
			if err := errors.Join(os.MkdirAll(home, 0o700), os.WriteFile(setUp, statements, 0o600)); err != nil {
				return err
			}
			return runOnce(ctx, nil, slices.Concat(mysqld, []string{"--initialize-insecure", "--init-file=" + setUp})...)
		},
		ready: func(ctx context.Context) error {
			db, err := OpenMySQL(s.mysqlURL())
			if err != nil {
				return err
			}
			defer db.Close()
			return db.PingContext(ctx)
		},
	}
}
