package resolve

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzName checks that any name can be written in each kind of quotes.
func FuzzName(f *testing.F) {
	f.Add(`public."a.b"`, `[x]]y].客户`)
	f.Fuzz(func(t *testing.T, schema, table string) {
		_, _ = splitName(schema)
		if schema == "" || table == "" || !utf8.ValidString(schema) || !utf8.ValidString(table) {
			return
		}
		written := `"` + strings.ReplaceAll(schema, `"`, `""`) + `".[` + strings.ReplaceAll(table, "]", "]]") + "]"
		if parts, err := splitName(written); err != nil || len(parts) != 2 || parts[0].Text != schema || parts[1].Text != table {
			t.Fatalf("%s is read as %+v, %v", written, parts, err)
		}
	})
}
