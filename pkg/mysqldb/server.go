package mysqldb

import (
	"database/sql"
	"fmt"
	"strings"
)

// Release returns 8_00_30 for a version that starts with 8.0.30. It is 0 for MariaDB, whose numbers mean something else, and for any other text.
func Release(version string) int {
	var major, minor, patch int
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err != nil || strings.Contains(version, "MariaDB") {
		return 0
	}
	return major*1_00_00 + minor*1_00 + patch
}

// EachRow passes each row as text, with nil for NULL. The fields are good only during
// the call. The caller closes the rows, and asks them whether the server has failed.
func EachRow(rows *sql.Rows, each func(fields [][]byte) error) error {
	names, err := rows.Columns()
	fields, into := make([][]byte, len(names)), make([]any, len(names))
	for i := range into {
		into[i] = (*sql.RawBytes)(&fields[i])
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(into...); err == nil {
			err = each(fields)
		}
	}
	return err
}
