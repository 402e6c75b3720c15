package capture_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNamedKeyThatRowsShare(t *testing.T) {
	f, _ := onPostgres(t)
	f.exec("CREATE TABLE items (id int NOT NULL, n int, note text); ALTER TABLE items REPLICA IDENTITY FULL; INSERT INTO items VALUES (1, 0, 'twin')")
	f.insert("items", 1, 5)
	shared := func(key string) {
		t.Helper()
		result := f.Braid("wait", f.Name)
		if must(t, contains(result.Output(), key, "several rows of public.items", "unique index")); result.Code == 0 {
			t.Error("wait succeeded")
		}
	}
	f.Apply(f.file("tables: [{name: items, key: [id]}]"))
	shared("key 1")
	f.exec("DELETE FROM items WHERE note = 'twin'")
	f.expectEqual("items")

	// An update of one of the rows does not end it, and nor does a restart.
	f.exec("INSERT INTO items VALUES (2, 0, 'twin')")
	shared("key 2")
	f.exec("UPDATE items SET n = 1 WHERE note = 'twin'")
	f.crash()
	shared("key 2")
	f.exec("UPDATE items SET id = 20 WHERE note = 'twin'")
	f.expectEqual("items")

	// The log is read after each duplicate has come and gone.
	f.capture.Stop()
	f.exec("INSERT INTO items VALUES (3, 0, 'newer'), (4, 0, 'kept')")
	f.exec("DELETE FROM items WHERE note IN ('newer', 'note 4', 'note 5'); INSERT INTO items VALUES (5, 1, 'again')")
	f.capture.Start()
	f.expectEqual("items")
	must(t, equal([]string{history(f.events("items"))[`{"id":5}`]}, "rd-c"))
}

func TestPartitionAttachedToAnAppendOnlyTable(t *testing.T) {
	f, _ := onPostgres(t)
	each := func(sql string) {
		f.exec("%s", strings.ReplaceAll(sql, "@", "keyed")+";"+strings.ReplaceAll(sql, "@", "keyless"))
	}
	each("CREATE TABLE @ (id int NOT NULL, n int, note text) PARTITION BY RANGE (id); CREATE TABLE @0 PARTITION OF @ FOR VALUES FROM (0) TO (10); INSERT INTO @ VALUES (1, 0, 'first')")
	f.exec("ALTER TABLE keyed ADD PRIMARY KEY (id)")
	f.start("{name: keyed, append_only: true}, {name: keyless, append_only: true}")

	each("CREATE TABLE @1 PARTITION OF @ FOR VALUES FROM (10) TO (20)")
	f.wait()
	each("INSERT INTO @ VALUES (10, 0, 'logged')")
	f.expectAppended("keyless")
	must(t, equal([]string{fmt.Sprint(f.status().Notices)}, "[]"))

	each(`CREATE TABLE @2 (LIKE @); INSERT INTO @2 SELECT i, 0, 'attached' FROM generate_series(20, 90) i;
		ALTER TABLE @ ATTACH PARTITION @2 FOR VALUES FROM (20) TO (100); INSERT INTO @ VALUES (91, 0, 'logged'), (2, 0, 'logged')`)
	f.expectAppended("keyed")
	f.expectNotice("may lack rows of the append-only table public.keyless", "braid snapshot")
	f.MustBraid("snapshot", f.Name, "keyless")
	f.expectAppended("keyless")
}

// These values are large enough to be cached in files of their own.
func TestCachedFilesAreExactOrIgnored(t *testing.T) {
	f, _ := onPostgres(t)
	f.exec("CREATE TABLE items (id int PRIMARY KEY, n int, note text STORAGE EXTERNAL); INSERT INTO items SELECT i, 0, repeat(i::text, 40000) FROM generate_series(1, 3) i")
	f.start("items")
	f.exec("UPDATE items SET n = 1")
	f.wait()
	f.capture.Stop()
	f.exec("UPDATE items SET n = 2 WHERE id = 1; UPDATE items SET note = repeat('x', 20000) WHERE id = 1; UPDATE items SET n = 3 WHERE id = 1; DELETE FROM items WHERE id = 3")
	f.capture.Start()
	f.wait()
	must(t, equal(f.steps("items"), "update 1 1 11", "update 1 2 11", "update 1 2 xx", "update 1 3 xx", "update 2 1 22", "update 3 1 33"))

	f.capture.Stop()
	torn := 0
	must(t, filepath.WalkDir(f.capture.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.Contains(path, "/shelf/") {
			return err
		}
		torn++
		return os.Truncate(path, 10000)
	}))
	if torn != 2 {
		t.Errorf("the cache has %d files for 2 rows", torn)
	}
	f.exec("UPDATE items SET n = 4")
	f.capture.Start()
	f.expectEqual("items")
}
