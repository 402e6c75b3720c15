package terminal

import (
	"net/url"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/manual"
	"braid/test/stack"
)

func TestTutorial(t *testing.T) {
	t.Parallel()
	const page = "docs/tutorial.md"
	db, target := harness.Postgres(t), harness.Mongo(t)
	address, err := url.Parse(db.URL)
	require.NoError(t, err)
	password, _ := address.User.Password()
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink), harness.Env("BRAID_SECRET_SHOP="+password))
	// The harness does not know the page's name for the pipeline, whose topics would stand in the way of the next run.
	t.Cleanup(func() { d.Braid("delete", "tutorial", "--abandon") })
	addresses := []string{
		"//braid", "//" + db.Name,
		"localhost:5432/shop", address.Host + address.RequestURI(),
		"mongodb://localhost:27017/reports?replicaSet=rs0", inDatabase(t, target),
	}

	dir := t.TempDir()
	env := []string{path(t), "BRAID_ADDR=" + d.Addr, "PGPASSWORD=" + password}
	printed := manual.Run(t, dir, env, manual.Script(t, manual.Blocks(t, page, "sh"), addresses...))
	for _, shown := range manual.Blocks(t, page, "text") {
		assert.Contains(t, printed, shown.Text)
	}
	assert.Equal(t,
		manual.Script(t, manual.Blocks(t, page, "yaml"), append(addresses, "database: reports", "database: "+target.Name)...),
		regexp.MustCompile(`(?m)^ *#.*\n`).ReplaceAllString(read(t, filepath.Join(dir, "tutorial.yaml")), ""))
	assert.Empty(t, db.Strings("SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()"))
}
