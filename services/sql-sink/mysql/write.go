package mysql

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"

	"github.com/go-sql-driver/mysql"

	"braid/pkg/mysqldb"
	"braid/services/sql-sink/table"
)

func (c *conn) Write(ctx context.Context, l *table.Layout, rows [][]byte, mode table.Mode) error {
	if mode.Bulk && !mode.Upsert && c.loads {
		if err := c.load(ctx, l, rows); c.loads {
			return err
		}
	}
	var tail string
	if mode.Upsert {
		tail = onDuplicateKey(l)
	}
	return l.Values("INSERT INTO "+l.Table+" ("+strings.Join(l.Names(), ", ")+") VALUES ", rows, tail, func(statement string, _ int) error {
		_, err := c.Exec(ctx, statement)
		return err
	})
}

// onDuplicateKey makes an INSERT an upsert. MySQL would update whichever row any unique index
// finds, under its collation, so a sum overflows unless that row has exactly the same key.
func onDuplicateKey(l *table.Layout) string {
	const alias = "_braid_new"
	names := l.Names()
	var same []string
	set := []string{""}
	for i, name := range names {
		had, has := l.Table+"."+name, alias+"."+name
		if exact := l.Columns[i].Exact; i >= l.Keys {
			set = append(set, name+" = "+has)
		} else if exact != nil {
			same = append(same, exact(had)+" <=> "+exact(has))
		} else {
			same = append(same, had+" <=> "+has)
		}
	}
	set[0] = fmt.Sprintf("%s = IF(~0 + (NOT (%s)), %s.%[1]s, NULL)", names[0], strings.Join(same, " AND "), l.Table)
	return " AS " + alias + " ON DUPLICATE KEY UPDATE " + strings.Join(set, ", ")
}

// load clears loads if the server turns out not to allow it.
func (c *conn) load(ctx context.Context, l *table.Layout, rows [][]byte) error {
	names := l.Names()
	var set []string
	for i, column := range l.Columns {
		variable := fmt.Sprint("@v", i)
		if column.Notation == table.Hex {
			names[i], set = variable, append(set, names[i]+" = UNHEX("+variable+")")
		} else if strings.HasPrefix(column.SQL, "bit(") {
			names[i], set = variable, append(set, names[i]+" = CAST("+variable+" AS UNSIGNED)")
		}
	}
	source := rand.Text()
	mysql.RegisterReaderHandler(source, func() io.Reader { return table.Lines(rows) })
	defer mysql.DeregisterReaderHandler(source)
	statement := "LOAD DATA LOCAL INFILE 'Reader::" + source + "' INTO TABLE " + l.Table + " CHARACTER SET utf8mb4 (" + strings.Join(names, ", ") + ")"
	if len(set) > 0 {
		statement += " SET " + strings.Join(set, ", ")
	}
	_, err := c.session.ExecContext(ctx, statement)
	if number := mysqldb.Number(err); number == loadForbidden || number == loadDisabled {
		c.loads = false
	}
	if err != nil {
		return fault(err)
	}
	warnings, err := table.Strings(ctx, c, "SELECT @@warning_count")
	if err == nil && warnings[0][0] != "0" {
		return &table.Fault{Cause: table.Constraint, Code: "01000"}
	}
	return err
}
