package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

// elsewhere has the README's commands that start servers or services, and what runs each.
var elsewhere = map[string]string{
	"make install PREFIX=~/.local":       "test/install",
	"braid serve --kafka localhost:9092": "test/install",
	"make demo":                          "test/cmd/demo",
	"make test":                          ".ci/run",
}

// demo is what `make demo` leaves, on the shared servers and under names of the test's own.
type demo struct {
	*harness.Deployment
	t      *testing.T
	dir    string
	target *harness.MongoDB
}

func newDemo(t *testing.T) *demo {
	crm, store := harness.MSSQL(t), harness.Postgres(t)
	d := &demo{t: t, dir: t.TempDir(), target: harness.Mongo(t)}
	for batch := range strings.SplitSeq(read(t, "examples/orders/crm.sql"), "\nGO\n") {
		if batch != "" {
			crm.Exec(batch)
		}
	}
	store.Exec(read(t, "examples/orders/store.sql"))
	d.Deployment = harness.Deploy(t, harness.Env("BRAID_SECRET_CRM_URL="+crm.URL, "BRAID_SECRET_STORE_URL="+store.URL, "BRAID_SECRET_MONGO_URL="+d.target.URL))
	path := filepath.Dir(harness.Binary(t, "braid")) + ":" + filepath.Dir(harness.Tool(t, "psql")) + ":" + os.Getenv("PATH")
	d.write(".stack/env", "export PATH='"+path+"' BRAID_ADDR="+d.Addr+" POSTGRES_URL='"+store.URL+"' MONGO_URL='"+d.target.URL+"'\n")
	return d
}

func (d *demo) write(file, text string) {
	file = filepath.Join(d.dir, file)
	require.NoError(d.t, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(d.t, os.WriteFile(file, []byte(text), 0o600))
}

// bare returns lines without their comments.
func bare(text string) (lines []string) {
	for line := range strings.Lines(regexp.MustCompile(`(?m)(^| +)#.*`).ReplaceAllString(text, "")) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, strings.TrimRight(line, "\n"))
		}
	}
	return lines
}

func TestReadme(t *testing.T) {
	t.Parallel()
	const example = "examples/orders/pipeline.yaml"
	shown := Blocks(t, "README.md", "yaml")
	require.Equal(t, bare(read(t, example)), bare(Script(t, shown)))

	d := newDemo(t)
	d.write(example, Script(t, shown, "name: orders", "name: "+d.Name, "ordersdb", d.target.Name))
	blocks := slices.DeleteFunc(Blocks(t, "README.md", "sh"), func(b Block) bool {
		return !slices.ContainsFunc(bare(b.Text), func(command string) bool { return elsewhere[command] == "" })
	})
	printed := Run(t, d.dir, nil, Script(t, blocks, "wait orders", "wait "+d.Name, "verify orders", "verify "+d.Name, "ordersdb", d.target.Name))
	assert.Regexp(t, `"surname":"Byron".*"productname":"Brass slide rule".*"52.25"`, printed)
	assert.Equal(t, 12, d.target.Count("orders"))
}

func TestGRPCPage(t *testing.T) {
	t.Parallel()
	d := newDemo(t)
	// test/compose runs the one that needs Docker.
	blocks := slices.DeleteFunc(Blocks(t, "docs/grpc.md", "sh"), func(b Block) bool { return strings.Contains(b.Text, "docker compose") })
	printed := Run(t, d.dir, nil, "source .stack/env\n"+Script(t, blocks, "prices", d.Name, "ordersdb", d.target.Name, "127.0.0.1:7404", d.Service(stack.MongoSink).Addr))
	for _, want := range []string{
		"braid.v1.StatementService\n", "rpc Wait", "google.protobuf.Duration timeout", `"SERVING"`, `"outcome": "created"`, `"unit": "source.store"`,
		"Brass slide rule", `"verdict": "equal"`, `"UNIT_STATE_`, "Code: FailedPrecondition", "braid.v1.Problem", `"fix": `, "it failed",
	} {
		assert.Contains(t, printed, want)
	}
	assert.Equal(t, 6, d.target.Count(d.Name))
	assert.NotContains(t, d.MustBraid("status"), d.Name)
}

func TestMakeTargetsInTheManualExist(t *testing.T) {
	makefile := read(t, "Makefile")
	for _, page := range Pages(t) {
		for _, m := range regexp.MustCompile("(?m)(?:^|`)make ([a-z][a-z-]*)").FindAllStringSubmatch(read(t, page), -1) {
			assert.True(t, strings.Contains(makefile, "\n"+m[1]+":"), "%s names make %s", page, m[1])
		}
	}
}
