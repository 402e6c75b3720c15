package verify

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/api"
	"braid/test/harness"
	"braid/test/stack"
	"braid/test/starrockssim"
)

// filesOf returns a folder's finished files, oldest first.
func filesOf(t *testing.T, root, folder string) []string {
	paths, err := filepath.Glob(filepath.Join(root, folder, "*", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func rewrite(t *testing.T, from, to string, edit func([]byte) []byte) {
	text, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(to, edit(text), 0o600))
}

func excuses(report *api.VerifyReport) (lines []string) {
	for _, u := range report.Unverified {
		lines = append(lines, u.Copy+": "+u.Why)
	}
	return lines
}

func TestAppendedStream(t *testing.T) {
	t.Parallel()
	root, pg, my, mongo := t.TempDir(), harness.Postgres(t), harness.MySQL(t), harness.Mongo(t)
	sim, err := starrockssim.Start("127.0.0.1:0", "127.0.0.1:0", "sesame-4-braid")
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	d := harness.Deploy(t, harness.Only(stack.Control, stack.SQLSink, stack.FileSink, stack.MongoSink), harness.Env("BRAID_FILE_ROOT="+root))
	topic := d.Name + "_clicks"
	d.Servers.MakeTopic(topic, 1, "delete")
	produce := func(who ...int) {
		var records []string
		for _, n := range who {
			records = append(records, "", fmt.Sprintf(`{"who":%d,"page":"p%[1]d"}`, n))
		}
		d.Servers.Produce(topic, records...)
	}
	apply := func(columns string) {
		d.Apply(fmt.Sprintf(`
name: %s
sources: {k: {kafka: {}, tables: [{name: %s, append_only: true, columns: {%s}}]}}
sinks:
  pg: {from: k.%[2]s, postgres: {url: %[4]q, table: clicks}}
  my: {from: k.%[2]s, mysql: {url: %[5]q, table: clicks}}
  rocks: {from: k.%[2]s, starrocks: {url: %[6]q, table: clicks}}
  mongo: {from: k.%[2]s, mongo: {url: %[7]q, database: %[8]s, collection: clicks}}
  lines: {from: k.%[2]s, file: {path: lines}}
  parquet: {from: k.%[2]s, file: {path: parquet, format: parquet}}
`, d.Name, topic, columns, pg.URL, my.URL, sim.URL(), mongo.URL, mongo.Name))
	}
	produce(0, 1, 2, 7, 7) // two records may give the same row
	apply("who: int")
	report := verify(t, d, "equal")
	require.Len(t, report.Comparisons, 6)
	for _, c := range report.Comparisons {
		assert.EqualValues(t, 5, c.Rows, c.Copy)
	}

	// Records that arrive meanwhile raise no alarm, and hide no damage.
	pg.Exec("DELETE FROM clicks WHERE who = 1; INSERT INTO clicks VALUES (7)")
	my.Exec("UPDATE clicks SET who = -1 WHERE who = 2")
	byHand(t, mongo, `{"delete": "clicks", "deletes": [{"q": {"who": 0}, "limit": 1}]}`)
	lines, parquet := filesOf(t, root, "lines")[0], filesOf(t, root, "parquet")[0]
	rewrite(t, lines, lines, func(text []byte) []byte { return bytes.Replace(text, []byte("{\"who\":2}\n"), nil, 1) })
	copied := filepath.Join(root, "parquet", filepath.Base(parquet))
	rewrite(t, parquet, copied, slices.Clone)
	var writer sync.WaitGroup
	done := make(chan struct{})
	writer.Go(func() {
		for who := 100; ; who++ {
			select {
			case <-done:
				return
			default:
				produce(who)
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done); writer.Wait() })
	defer stop()
	report = verify(t, d, "different", "--repair")
	stop()
	at := func(offset int) string { return fmt.Sprint("partition 0, offset ", offset) }
	assert.ElementsMatch(t, []string{
		"sink pg: missing " + at(1), "sink pg: extra a copy of " + at(4), "sink my: missing " + at(2), "sink my: extra a row that no record gives",
		"sink mongo: missing " + at(0), "sink lines: missing " + at(2),
		"sink parquet: extra a copy of " + at(0), "sink parquet: extra a copy of " + at(1), "sink parquet: extra a copy of " + at(2),
		"sink parquet: extra a copy of " + at(4), "sink parquet: extra a copy of " + at(4),
	}, differences(report.Comparisons))

	rewrite(t, copied, copied, func(text []byte) []byte { return text[:len(text)/2] })
	assert.Contains(t, d.Braid("verify", d.Name).Stderr, "files.damaged")

	// Rows from before a new column lack its values, and then their records expire.
	require.NoError(t, os.Remove(copied))
	apply("who: int, page: text")
	d.Wait(d.Name)
	produce(8)
	for _, why := range []string{"its columns or format have changed", "the oldest records have expired"} {
		report = verify(t, d, "partly_verified")
		assert.Equal(t, 6, strings.Count(strings.Join(excuses(report), "\n"), "rows match no record, and "+why), excuses(report))
		for _, c := range report.Comparisons {
			assert.EqualValues(t, 1, c.Rows, c.Copy)
		}
		d.Servers.ExpireRecords(topic, 1)
		produce(9)
	}
	d.Wait(d.Name)
	pg.Exec("DELETE FROM clicks WHERE who = 9")
	require.NoError(t, os.RemoveAll(filepath.Join(root, "lines")))
	said := d.Braid("verify", d.Name).Stdout
	assert.Contains(t, said, "sink pg: 1 rows; 1 missing, 0 extra")
	assert.Regexp(t, `sink lines: NOT VERIFIED: 1 records have no row, and \d+ of its files have been moved or deleted`, said)
	assert.NotContains(t, said, "--repair")
}

func TestAppendedChanges(t *testing.T) {
	t.Parallel()
	source, pg := harness.Postgres(t), harness.Postgres(t)
	source.Exec("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
	pg.Exec("CREATE TABLE history (n int CHECK (n <> 13)); CREATE TABLE adopted (id int); INSERT INTO adopted VALUES (1)")
	d := harness.Deploy(t, harness.Only(stack.Control, stack.CapturePostgres, stack.SQLSink))
	d.Apply(fmt.Sprintf(`
name: %s
partitions: 1
sources: {db: {postgres: {url: %q}}}
sinks:
  history: {from: db.public.t, postgres: {url: %[3]q, table: history, mode: append}}
  adopted: {from: db.public.t, adopt: true, postgres: {url: %[3]q, table: adopted, mode: append}}
`, d.Name, source.URL, pg.URL))
	d.Wait(d.Name)
	source.Exec("UPDATE t SET n = 5 WHERE id = 1; DELETE FROM t WHERE id = 2")
	report := verify(t, d, "partly_verified")
	assert.Equal(t, []string{"sink adopted: 1 rows match no record, and it may have had rows before the sink began this topic"}, excuses(report))

	// A parked record is not missing. A row whose record may have been compacted away is extra only the second time.
	source.Exec("UPDATE t SET n = 13")
	pg.Exec("INSERT INTO history SELECT * FROM history WHERE _braid_offset = 0; INSERT INTO history (id, n) VALUES (3, 3), (4, 4), (4, 4)")
	report = verify(t, d, "different")
	assert.ElementsMatch(t, []string{"sink history: extra a copy of partition 0, offset 0", "sink history: extra a row that no record gives"}, differences(report.Comparisons))
	assert.Contains(t, excuses(report), "sink history: 2 rows match no record, and compaction removes a key's older records")
	assert.EqualValues(t, 1, report.Parked)
}
