package harness

import (
	"bytes"
	"context"
	"os/exec"
	"testing"
)

// A query that takes over two seconds would otherwise draw a progress bar among its results.
const duckDBPrelude = `import duckdb, json, sys
db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
`

// DuckDB returns what a Python script prints. The script has the connection db, and the modules json and sys.
func DuckDB(ctx context.Context, t testing.TB, script string, args ...string) []byte {
	t.Helper()
	var failure bytes.Buffer
	python := exec.CommandContext(ctx, Tool(t, "python"), append([]string{"-c", duckDBPrelude + script}, args...)...)
	python.Stderr = &failure
	output, err := python.Output()
	if err != nil {
		t.Fatalf("DuckDB: %v\n%s", err, &failure)
	}
	return output
}
