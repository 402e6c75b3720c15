package sink

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

// exampleFile returns the text of a file in the examples folder.
func exampleFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(stack.Root(), "examples", name))
	must(t, err)
	return string(text)
}

// examplePipeline gives an example's pipeline the deployment's own name.
func examplePipeline(t *testing.T, d *harness.Deployment, example string) string {
	return regexp.MustCompile(`(?m)^name: .*`).ReplaceAllString(exampleFile(t, example+"/pipeline.yaml"), "name: "+d.Name)
}

func TestLogsExample(t *testing.T) {
	t.Parallel()
	db, root := harness.Postgres(t), filepath.Join(t.TempDir(), "files")
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner, stack.FileSink),
		harness.Env("BRAID_SECRET_STORE_URL="+db.URL, "BRAID_FILE_ROOT="+root))
	db.Exec(exampleFile(t, "logs/logs.sql"))
	d.Apply(examplePipeline(t, d, "logs"))
	d.Wait(d.Name)
	db.Exec(exampleFile(t, "logs/logs.sql"))
	d.Wait(d.Name)

	want := db.Strings(`SELECT concat_ws('|', upper(payload->>'level'), count(*), sum((payload->>'took_ms')::int), sum((payload->'context'->>'user')::int),
			(extract(epoch FROM max((payload->>'at')::timestamptz)) * 1000000)::bigint)
		FROM app_log_events WHERE payload->>'level' <> 'debug' GROUP BY payload->>'level' ORDER BY 1`)
	query := func(files string) string {
		return "SELECT level, count(*), sum(took_ms), sum(context.user::int), epoch_us(max(logged_at::timestamptz)) FROM '" + filepath.Join(root, files) + "' GROUP BY 1 ORDER BY 1"
	}
	for _, got := range duckDB(t, query("logs/lines/*/*.jsonl"), query("logs/archive/*/*.parquet")) {
		if !slices.Equal(got, want) || len(want) != 2 {
			t.Errorf("DuckDB reads %q, want %q", got, want)
		}
	}
	if said := d.Braid("verify", d.Name).Output(); !strings.Contains(said, "stream") || strings.Count(said, " 1500 rows, all equal") != 2 {
		t.Errorf("verify says:\n%s", said)
	}
	d.MustBraid("delete", d.Name)
	if left, _ := filepath.Glob(filepath.Join(root, ".braid", "*")); len(left) > 0 {
		t.Errorf("delete left %v", left)
	}
}
