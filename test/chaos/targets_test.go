package chaos

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
	"braid/test/starrockssim"
)

// otherSinks are those that are not collections. Two tables are kept equal to
// the view mixed, and every change to till's children is appended to four targets.
type otherSinks struct {
	postgres  *harness.PostgresDB
	mysql     *harness.MySQLDB
	starRocks *starrockssim.Server
	// tables are the databases that have both the table mixed and the table changes.
	tables map[string]*sql.DB
	files  folder
}

func (w *world) newOtherSinks(servers *harness.Servers) *otherSinks {
	o := &otherSinks{postgres: servers.Postgres(), mysql: servers.MySQL(), files: folder{root: w.t.TempDir(), read: map[string]bool{}}}
	o.tables = map[string]*sql.DB{stack.Postgres: stdlib.OpenDBFromPool(o.postgres.Pool), stack.MySQL: o.mysql.Pool}
	var err error
	o.starRocks, err = starrockssim.Start(stack.Loopback(0), stack.Loopback(0), harness.UniqueName())
	require.NoError(w.t, err)
	w.t.Cleanup(o.starRocks.Close)
	return o
}

func (o *otherSinks) settings(w *world, via route) string {
	return fmt.Sprintf(`  mixed_postgres: {from: mixed, postgres: {url: %[2]q, table: mixed}}
  mixed_mysql: {from: mixed, mysql: {url: %[3]q, table: mixed}}
  changes_postgres: {from: %[1]s, postgres: {url: %[2]q, table: changes, mode: append}}
  changes_mysql: {from: %[1]s, mysql: {url: %[3]q, table: changes, mode: append}}
  changes_starrocks: {from: %[1]s, starrocks: {url: %[4]q, table: changes, mode: append}}
  changes_files: {from: %[1]s, file: {path: changes, folders: none, roll_age: 1s}}
`, w.names.Replace("{till}.children"), via(stack.Postgres, o.postgres.URL), via(stack.MySQL, o.mysql.URL), o.starRocks.URL())
}

// fresh returns an error unless the tables and the files have pulses after a version.
func (o *otherSinks) fresh(ctx context.Context, version int64) error {
	for name, db := range o.tables {
		var fresh int
		if err := db.QueryRowContext(ctx, fmt.Sprintf("SELECT count(*) FROM mixed WHERE id <= %d AND v > %d", pulses, version)).Scan(&fresh); err != nil {
			return err
		}
		if fresh < pulses {
			return fmt.Errorf("only %d of the %d pulse rows in %s are fresh", fresh, pulses, name)
		}
	}
	_, newest, err := o.files.look()
	if err == nil && slices.Min(newest[:]) <= version {
		err = fmt.Errorf("the files have the pulses %v, not all after %d", newest, version)
	}
	return err
}

// appended is one change in a target that is appended to. A delete has no version.
type appended struct {
	ID     int
	V      int64
	Offset int64 `json:"_braid_offset"`
}

// folder reads each finished file once, as a program that picks them up would.
type folder struct {
	root string

	mu      sync.Mutex
	read    map[string]bool
	changes []appended
	pulses  [pulses]int64
}

func (f *folder) look() ([]appended, [pulses]int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	names, err := filepath.Glob(filepath.Join(f.root, "changes", "*.jsonl"))
	for i := 0; i < len(names) && err == nil; i++ {
		if !f.read[names[i]] {
			f.read[names[i]], err = true, f.add(names[i])
		}
	}
	return f.changes, f.pulses, err
}

func (f *folder) add(name string) error {
	text, err := os.ReadFile(name)
	for lines := json.NewDecoder(bytes.NewReader(text)); err == nil; {
		var c appended
		if err = lines.Decode(&c); errors.Is(err, io.EOF) {
			return nil
		}
		if f.changes = append(f.changes, c); err == nil && c.ID <= pulses {
			f.pulses[c.ID-1] = max(f.pulses[c.ID-1], c.V)
		}
	}
	return err
}

func (o *otherSinks) judge(w *world, topics histories) {
	ctx := w.t.Context()
	want, err := queryRows(ctx, stdlib.OpenDBFromPool(w.store.Pool), w.localNames.Replace(mixed.query)+" ORDER BY c.id")
	require.NoError(w.t, err)
	for name, db := range o.tables {
		got, err := queryRows(ctx, db, "SELECT id, v, parent, amount, docs_v FROM mixed ORDER BY id")
		require.NoError(w.t, err)
		assert.Equal(w.t, want, got, "table mixed in %s", name)
		w.judgeAppended(name, w.changesIn(db), topics)
	}
	address, err := url.Parse(o.starRocks.URL())
	require.NoError(w.t, err)
	starRocks, err := stack.OpenMySQL(address.String())
	require.NoError(w.t, err)
	defer starRocks.Close()
	w.judgeAppended(stack.StarRocks, w.changesIn(starRocks), topics)
	inFiles, _, err := o.files.look()
	require.NoError(w.t, err)
	w.judgeAppended("files", inFiles, topics)
}

func (w *world) changesIn(db *sql.DB) (changes []appended) {
	rows, err := queryRows(w.t.Context(), db, "SELECT id, v, _braid_offset FROM changes")
	require.NoError(w.t, err)
	number := func(value any) int64 {
		text, _ := value.(string)
		n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
		require.NoError(w.t, err)
		return n
	}
	for _, r := range rows {
		changes = append(changes, appended{int(number(r[0])), number(r[1]), number(r[2])})
	}
	return changes
}

// judgeAppended requires each event of the change topic once. A tombstone only repeats its delete.
func (w *world) judgeAppended(target string, changes []appended, topics histories) {
	slices.SortFunc(changes, func(a, b appended) int { return cmp.Compare(a.Offset, b.Offset) })
	want, got, found := map[int][]int64{}, map[int][]int64{}, findings{t: w.t}
	for _, c := range changes {
		got[c.ID] = append(got[c.ID], c.V)
	}
	for row, history := range topics {
		for _, c := range history {
			if row.source == till && row.table == children && c.op != "" {
				want[row.id] = append(want[row.id], c.version)
			}
		}
	}
	for id := range pulses + childIDs + 1 {
		if !slices.Equal(want[id], got[id]) {
			found.add(target, fmt.Errorf("row %d has %d changes in place of %d: %.200s", id, len(got[id]), len(want[id]), fmt.Sprint(got[id], want[id])))
		}
	}
	assert.NotEmpty(w.t, changes)
	w.t.Logf("appended to %s: %d changes, %d findings", target, len(changes), found.n)
}
