package mysqldb

import (
	"encoding/hex"
	"strings"
)

// Quote writes a name, or the parts of a qualified one, so that it stays a name.
func Quote(parts ...string) string { return join(parts, ".") }

// QuoteAll writes a list of names.
func QuoteAll(names []string) string { return join(names, ", ") }

func join(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = "`" + strings.ReplaceAll(name, "`", "``") + "`"
	}
	return strings.Join(quoted, separator)
}

// Literal writes text as an expression that means the same under every sql_mode.
func Literal(text string) string {
	if strings.ContainsAny(text, "\\\x00") {
		return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
