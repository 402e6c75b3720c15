package capture_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

// The README's commands run as they are written, but for the names of the pipeline and its database.
func TestMongoQuotesExample(t *testing.T) {
	t.Parallel()
	shop, store := harness.Mongo(t), harness.Postgres(t)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CaptureMongo, stack.SQLSink),
		harness.Env("BRAID_SECRET_MONGO_URL="+shop.URL, "BRAID_SECRET_STORE_URL="+store.URL))
	names := strings.NewReplacer("quotesdb", shop.Name, "\nname: quotes", "\nname: "+d.Name, "wait quotes", "wait "+d.Name, "verify quotes", "verify "+d.Name)
	root, example := t.TempDir(), filepath.Join("examples", "quotes")
	must(t, os.CopyFS(filepath.Join(root, example), os.DirFS(filepath.Join(stack.Root(), example))))
	rename := func(file string) string {
		text, err := os.ReadFile(filepath.Join(root, example, file))
		must(t, err)
		renamed := names.Replace(string(text))
		must(t, os.WriteFile(filepath.Join(root, example, file), []byte(renamed), 0o600))
		return renamed
	}
	rename("pipeline.yaml")
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```\n\n```\n(.*?)```").FindAllStringSubmatch(rename("README.md"), -1)
	if len(steps) != 2 {
		t.Fatalf("the README has %d steps", len(steps))
	}
	for _, step := range steps {
		cmd := exec.CommandContext(t.Context(), "bash", "-ec", step[1])
		cmd.Dir, cmd.Env = root, []string{
			"BRAID_ADDR=" + d.Addr, "MONGO_URL=" + shop.URL, "POSTGRES_URL=" + store.URL,
			"PATH=" + filepath.Dir(harness.Binary(t, "braid")) + ":" + filepath.Dir(harness.Tool(t, "psql")) + ":" + os.Getenv("PATH"),
		}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v:\n%s", err, out)
		}
		must(t, contains(regexp.MustCompile(" +\n").ReplaceAllString(string(out), "\n"), step[2]+"(3 rows)"))
	}
}
