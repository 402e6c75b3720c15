package install

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
	"braid/test/starrockssim"
)

// estate is one pipeline that has every service store something: a shop's views
// in MongoDB, and a table of notes from each other source in each other sink.
type estate struct {
	*shop.Shop
	t        *testing.T
	mssql    *harness.MSSQLDB
	mysql    *harness.MySQLDB
	postgres *harness.PostgresDB
	files    string
	notes    int
}

func newEstate(t *testing.T, options ...harness.Option) *estate {
	starRocks, err := starrockssim.Start("127.0.0.1:0", "127.0.0.1:0", "password")
	require.NoError(t, err)
	t.Cleanup(starRocks.Close)
	e := &estate{t: t, mssql: harness.MSSQL(t), mysql: harness.MySQL(t), postgres: harness.Postgres(t), files: t.TempDir()}
	e.Shop = shop.New(t, harness.Shared(t), 1000, append(options, harness.Only(stack.Services...), harness.Env("BRAID_FILE_ROOT="+e.files))...)
	e.mssql.Exec("CREATE TABLE dbo.notes (id int PRIMARY KEY, note nvarchar(50))")
	e.mssql.EnableCDC("dbo", "notes")
	e.mysql.Exec("CREATE TABLE notes (id int PRIMARY KEY, note varchar(50))")
	e.addNote()

	e.Views = map[string]string{"complete": shop.Orders, "nested": shop.Nested, "grouped": shop.Grouped}
	sources := fmt.Sprintf(`
  crm: {mssql: {url: %q}}
  cinema: {mysql: {url: %q}}
  docs: {mongo: {url: %q}, tables: [{name: %s.notes, columns: {_id: integer, note: text}}]}
views:`, e.mssql.URL, e.mysql.URL, e.Target.URL, e.Target.Name)
	sinks := fmt.Sprintf(`
  to_postgres: {from: crm.dbo.notes, postgres: {url: %q, table: in_postgres}}
  to_mysql: {from: docs.%s.notes, mysql: {url: %q, table: in_mysql}}
  to_starrocks: {from: cinema.%s.notes, starrocks: {url: %q, table: in_starrocks}}
  to_files: {from: cinema.%[4]s.notes, file: {path: in_files, folders: none}}
`, e.postgres.URL, e.Target.Name, e.mysql.URL, e.mysql.Name, starRocks.URL())
	e.Apply(strings.Replace(e.Pipeline(e.Views), "\nviews:", sources, 1) + sinks)
	e.Settle()
	return e
}

// addNote adds a row to each table of notes.
func (e *estate) addNote() {
	e.t.Helper()
	e.notes++
	insert := fmt.Sprintf("INSERT INTO notes VALUES (%d, 'note %[1]d')", e.notes)
	e.mssql.Exec(insert)
	e.mysql.Exec(insert)
	_, err := e.Target.DB.Collection("notes").InsertOne(e.t.Context(), bson.M{"_id": int32(e.notes), "note": fmt.Sprint("note ", e.notes)})
	require.NoError(e.t, err)
}

// requireNotes checks that the SQL tables and the files hold the first n notes, each once.
func (e *estate) requireNotes(n int) {
	e.t.Helper()
	var want, filed []string
	for i := range n {
		want = append(want, fmt.Sprint("note ", i+1))
	}
	require.ElementsMatch(e.t, want, e.postgres.Strings("SELECT note FROM in_postgres"))
	require.ElementsMatch(e.t, want, e.mysql.Strings("SELECT note FROM in_mysql"))
	for _, file := range glob(e.t, e.files, "in_files/*.jsonl") {
		for _, line := range jsonLines[struct{ Note string }](e.t, read(e.t, file)) {
			filed = append(filed, line.Note)
		}
	}
	require.ElementsMatch(e.t, want, filed)
}

// requireAllRight waits for the pipeline, and checks every sink.
func (e *estate) requireAllRight() {
	e.t.Helper()
	e.Settle()
	e.RequireRight()
	e.requireNotes(e.notes)
	e.MustBraid("verify", e.Name)
}

// glob returns the paths under dir that match, whatever characters dir has.
func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	found, err := fs.Glob(os.DirFS(dir), pattern)
	require.NoError(t, err)
	for i, name := range found {
		found[i] = filepath.Join(dir, name)
	}
	return found
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func jsonLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

// eventuallySays polls until some text has a match for each pattern.
func eventuallySays(t *testing.T, text func() string, patterns ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		got := text()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(got) {
				return fmt.Errorf("nothing matches %s in:\n%s", pattern, got)
			}
		}
		return nil
	})
}
