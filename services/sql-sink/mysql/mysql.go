// Package mysql is MySQL as a dialect of package table.
//
// Invariant: whatever the server sets, each session is strict and in UTC, and
// what LOAD DATA would pass over with a warning fails its transaction.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"

	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/sql-sink/table"
)

// Driver is MySQL as a kind of sink.
var Driver = table.Driver(spec.MySQL, open)

const longestName = 64

var syntax = table.Syntax{
	Server: "MySQL", Quote: mysqldb.Quote, OpenString: "'", FoldsColumns: true,
	Begin:          "BEGIN",
	Impatience:     "SET lock_wait_timeout = 5, innodb_lock_wait_timeout = 5, wait_timeout = 10",
	SkipDuplicates: " ON DUPLICATE KEY UPDATE target = target",
	ShortText:      "varchar(64) COLLATE " + byBytes, LongText: "longtext COLLATE " + byBytes, TableOptions: " ENGINE = InnoDB",
}

var settings = map[string]string{
	"sql_mode":              "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ZERO_IN_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION'",
	"transaction_isolation": "'READ-COMMITTED'", "autocommit": "1", "completion_type": "0", "unique_checks": "1",
	"sql_safe_updates": "0", "sql_auto_is_null": "0", "sql_select_limit": "18446744073709551615", "max_execution_time": "0",
	// A scan waits while its reader sweeps or compares, and a quiet writer speaks every few seconds.
	"net_write_timeout": "3600", "wait_timeout": "3600",
}

type dialect struct {
	config *mysql.Config
	// collation is that of the URL's database, once a session has read it.
	collation atomic.Value
}

func open(url string) (table.Dialect, error) {
	config, err := mysqldb.Parse(url)
	if err != nil {
		return nil, err
	}
	maps.Copy(config.Params, settings)
	config.ClientFoundRows, config.MaxAllowedPacket = true, 1<<30
	return &dialect{config: config}, nil
}

func (*dialect) Syntax() *table.Syntax { return &syntax }

func (*dialect) Misnamed(name string, _ bool) string {
	if name == "" || utf8.RuneCountInString(name) > longestName || strings.HasSuffix(name, " ") || strings.ContainsFunc(name, func(r rune) bool { return r == 0 || r > 0xffff }) {
		return fmt.Sprintf("a name has 1 to %d characters, from U+0001 to U+FFFF, and does not end in a space", longestName)
	}
	return ""
}

func (*dialect) Redefine(c *table.Column, sqlType string, notNull bool) string {
	if notNull {
		sqlType += " NOT"
	}
	return "MODIFY " + mysqldb.Quote(c.Name) + " " + sqlType + " NULL"
}

func (*dialect) DropKey(u table.Unique) string { return "DROP INDEX " + mysqldb.Quote(u.Name) }

// conn is a session.
type conn struct {
	db      *sql.DB
	session *sql.Conn
	// loads says that the server takes LOAD DATA LOCAL.
	loads bool
	// server is its UUID, and database the URL's.
	server, database string
	packetBytes      int
	foldsTables      bool
}

// oldestVersion is the first whose INSERT can give the new row a name.
const oldestVersion = 8_00_19

var errVersion = problem.New("mysql.version", "the server is not MySQL 8.0.19 or later").WithFix("upgrade it; for StarRocks, use a `starrocks` sink")

func (d *dialect) Connect(ctx context.Context) (table.Conn, error) {
	db, err := mysqldb.Open(ctx, d.config)
	if mysqldb.Number(err) == mysqldb.UnknownVariable {
		return nil, errVersion
	} else if err != nil {
		return nil, err
	}
	c := &conn{db: db, database: d.config.DBName}
	if c.session, err = db.Conn(ctx); err != nil {
		db.Close()
		return nil, err
	}
	var name, collation string
	err = c.session.QueryRowContext(ctx, "SELECT version(), @@collation_database, @@server_uuid, @@local_infile, @@max_allowed_packet, @@lower_case_table_names = 1").
		Scan(&name, &collation, &c.server, &c.loads, &c.packetBytes, &c.foldsTables)
	if err == nil && mysqldb.Release(name) < oldestVersion {
		err = errVersion
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	d.collation.Store(collation)
	return c, nil
}

func (c *conn) Close() {
	c.session.Close()
	c.db.Close()
}

func (c *conn) Exec(ctx context.Context, statement string) (int64, error) {
	result, err := c.session.ExecContext(ctx, statement)
	if err != nil {
		return 0, fault(err)
	}
	return result.RowsAffected()
}

func (c *conn) Query(ctx context.Context, query string, each func([][]byte) error) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	rows, err := c.session.QueryContext(ctx, query)
	if err != nil {
		return fault(err)
	}
	defer rows.Close()
	err = mysqldb.EachRow(rows, each)
	if _, refusal := errors.AsType[*table.Fault](err); err != nil && !refusal {
		abandon() // the rest of a scan may be long
	}
	if err != nil {
		return err
	}
	return fault(rows.Err())
}

func (c *conn) Lock(ctx context.Context, name string) error {
	rows, err := table.Strings(ctx, c, "SELECT GET_LOCK("+syntax.Literal(name)+", 30)")
	if err == nil && rows[0][0] != "1" {
		return errors.New("another replica is altering the table")
	}
	return err
}

// Tag takes a lock, whose holder any user can look up.
func (c *conn) Tag(ctx context.Context, tag string) error { return c.Lock(ctx, tag) }

func (c *conn) Evict(ctx context.Context, tag string) error {
	rows, err := table.Strings(ctx, c, "SELECT IS_USED_LOCK("+syntax.Literal(tag)+")")
	if err == nil && rows[0][0] != "" {
		_, err = c.Exec(ctx, "KILL "+rows[0][0])
	}
	return err
}

// The server's errors that need more than a cause.
const (
	syntaxError   = 1064
	overflow      = 1690
	loadForbidden = 1148
	loadDisabled  = 3948
)

// causes are by error number. The rest go by their SQLSTATE.
var causes = map[uint16]table.Cause{
	1062: table.Duplicate, 1586: table.Duplicate, 1761: table.Duplicate, 1762: table.Duplicate,
	1216: table.Reference, 1217: table.Reference, 1451: table.Reference, 1452: table.Reference,
	1205: table.Contention, 1213: table.Contention, 1146: table.NoTable, 1049: table.NoTable,
	1044: table.Denied, 1142: table.Denied, 1143: table.Denied, 1227: table.Denied,
	1526: table.Constraint, 1643: table.Constraint, 1644: table.Constraint, 3819: table.Constraint,
	// A row too large, a value outside its character set, and JSON or geometry that a column or an index refuses.
	1118: table.BadValue, 1265: table.BadValue, 1267: table.BadValue, 1270: table.BadValue, 1271: table.BadValue, 1300: table.BadValue, 1366: table.BadValue,
	1525: table.BadValue, 3643: table.BadValue, 3854: table.BadValue, 3988: table.BadValue, 3751: table.BadValue, 3905: table.BadValue, 3906: table.BadValue,
}

// culpritName finds the column, index or constraint at the end of a message, past any value.
var culpritName = regexp.MustCompile("(?:for (?:key|column) '([^']*)'(?: at row \\d+)?|^Check constraint '([^']*)' is violated\\.|CONSTRAINT `([^`]*)` FOREIGN KEY.*)$")

func fault(err error) error {
	e, answered := errors.AsType[*mysql.MySQLError](err)
	if !answered {
		return err
	}
	cause, known := causes[e.Number]
	if class := string(e.SQLState[:2]); !known && class == "22" {
		cause = table.BadValue
	} else if !known && class == "23" {
		cause = table.Constraint
	}
	f := &table.Fault{Cause: cause, Code: strconv.Itoa(int(e.Number))}
	switch m := culpritName.FindStringSubmatch(e.Message); {
	case e.Number == overflow && strings.Contains(e.Message, "~(0) + "):
		f.Cause, f.Code, f.Detail = table.Duplicate, "1062", "a unique index"
	case cause < table.Duplicate && e.Number != syntaxError:
		f.Detail = e.Message
	case m != nil && e.Number != 1644:
		f.Detail = m[1] + m[2] + m[3]
	}
	return f
}
