package mssqlsim_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	mssql "github.com/microsoft/go-mssqldb"

	"braid/test/mssqlsim/mssqltest"
)

// TestScripts runs each file in testdata on one connection. "run" sends a batch
// and shows its rows or error numbers; "await" repeats one until it returns a row.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		conn, err := mssqltest.New(t).Conn(t.Context())
		check(t, err)
		defer conn.Close()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			deadline := time.Now().Add(time.Minute)
			for {
				out := show(conn.QueryContext(t.Context(), d.Input))
				if out != "" || d.Cmd != "await" || time.Now().After(deadline) {
					return out
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func show(rows *sql.Rows, err error) string {
	var out strings.Builder
	if err == nil {
		defer rows.Close()
		for more := true; more; more = rows.NextResultSet() {
			for rows.Next() {
				out.WriteString(showRow(rows) + "\n")
			}
		}
		err = rows.Err()
	}
	if refusal, ok := errors.AsType[mssql.Error](err); ok {
		fmt.Fprintf(&out, "error %d\n", refusal.Number)
	} else if err != nil {
		fmt.Fprintln(&out, err)
	}
	return out.String()
}

func showRow(rows *sql.Rows) string {
	types, _ := rows.ColumnTypes()
	values := make([]any, len(types))
	for i := range values {
		values[i] = &values[i]
	}
	if err := rows.Scan(values...); err != nil {
		return err.Error()
	}
	cells := make([]string, len(values))
	for i, v := range values {
		cells[i] = fmt.Sprint(v)
		switch v := v.(type) {
		case nil:
			cells[i] = "NULL"
		case time.Time:
			cells[i] = v.Format(time.RFC3339Nano)
		case []byte:
			if cells[i] = fmt.Sprintf("0x%X", v); strings.Contains("DECIMAL SMALLMONEY", types[i].DatabaseTypeName()) {
				cells[i] = string(v)
			}
		}
	}
	return strings.Join(cells, " | ")
}
