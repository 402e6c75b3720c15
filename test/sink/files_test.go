package sink

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"braid/pkg/api"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/test/harness"
)

var fileFormats = []string{spec.JSONLines, spec.Parquet}

// fileStore is a folder as a store.
type fileStore struct {
	t    testing.TB
	root string
	spec.Files
}

func newFileStore(t testing.TB, format string) fileStore {
	return fileStore{t, t.TempDir(), spec.Files{Path: "Люди/2.0 a", Format: format, Folders: spec.Daily, RollBytes: 32 << 10, RollSeconds: 900, IdleSeconds: 900}}
}

func (s fileStore) Sink() spec.Sink { return spec.Sink{Kind: spec.File, Append: true, Files: s.Files} }

func (s fileStore) Settings() []string { return []string{"BRAID_FILE_ROOT=" + s.root} }

// finished returns all the files that users can see, wherever under the root.
func (s fileStore) finished() (paths []string) {
	must(s.t, filepath.WalkDir(s.root, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Name() == ".braid" {
			return fs.SkipDir
		} else if err == nil && !e.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// change is a row of people's files.
type change struct {
	ID      int64  `json:"id" parquet:"id,optional"`
	Name    string `json:"name" parquet:"name,optional"`
	Deleted bool   `json:"_braid_deleted" parquet:"_braid_deleted,optional"`
	Offset  int64  `json:"_braid_offset" parquet:"_braid_offset,optional"`
}

// changes fails the test if any file is not complete.
func (s fileStore) changes() (all []change) {
	for _, path := range s.finished() {
		if strings.HasSuffix(path, ".parquet") {
			rows, err := parquet.ReadFile[change](path)
			must(s.t, err)
			all = append(all, rows...)
			continue
		}
		text, err := os.ReadFile(path)
		if must(s.t, err); !strings.HasSuffix(path, ".jsonl") || !bytes.HasSuffix(text, []byte("\n")) {
			s.t.Fatalf("%s is not a finished file", path)
		}
		for line := range bytes.Lines(text) {
			all = append(all, change{})
			must(s.t, json.Unmarshal(line, &all[len(all)-1]))
		}
	}
	return all
}

func (s fileStore) Names() (names []string) {
	for _, c := range s.changes() {
		names = append(names, c.Name)
	}
	return slices.Sorted(slices.Values(names))
}

// People plays the changes in order.
func (s fileStore) People() map[int]string {
	names := map[int]string{}
	for _, c := range slices.SortedFunc(slices.Values(s.changes()), func(a, b change) int { return int(a.Offset - b.Offset) }) {
		if names[int(c.ID)] = c.Name; c.Deleted {
			delete(names, int(c.ID))
		}
	}
	return names
}

func (s fileStore) Plant(int, int) {
	must(s.t, os.MkdirAll(filepath.Join(s.root, s.Path), 0o755))
	must(s.t, os.WriteFile(filepath.Join(s.root, s.Path, "planted.jsonl"), []byte(`{"id":-1,"name":"planted"}`+"\n"), 0o644))
}

func (s fileStore) Drop() {
	must(s.t, errors.Join(os.RemoveAll(filepath.Join(s.root, ".braid")), os.RemoveAll(filepath.Join(s.root, s.Path))))
}

func (fileStore) Refuse(string) {}

func (s fileStore) Leftovers() int {
	entries, _ := os.ReadDir(filepath.Join(s.root, ".braid"))
	return len(entries)
}

func eachFileFormat(t *testing.T, test func(t *testing.T, format string)) {
	t.Parallel()
	for _, format := range fileFormats {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			test(t, format)
		})
	}
}

func TestFilesAcceptance(t *testing.T) {
	eachFileFormat(t, func(t *testing.T, format string) {
		runAcceptance(t, fixture{OnlyAppends: true, RefusesNothing: true, New: func(t *testing.T, _ bool) store { return newFileStore(t, format) }})
	})
}

func TestFilesAreKilledAndMovedAway(t *testing.T) {
	eachFileFormat(t, func(t *testing.T, format string) {
		s := newFileStore(t, format)
		s.RollBytes = 2 << 10
		c, random := newTrial(t, s, people), rand.New(rand.NewPCG(3, 3))
		c.topic.Stream = true
		c.start()
		var want []string
		for round := range 6 {
			before := len(s.finished())
			want = append(want, c.events(fmt.Sprint(round, "-"), 4000)...)
			harness.Eventually(t, func() error {
				if len(s.finished()) == before {
					return errors.New("no file has appeared")
				}
				return nil
			})
			must(t, os.Rename(filepath.Join(s.root, s.Path), filepath.Join(s.root, fmt.Sprint("moved", round))))
			time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond) // only varies where the kill lands
			c.replicas[0].Kill()
			s.changes()
			c.replicas[0].Start()
		}
		c.holds(0, want...)
	})
}

func TestFilesAreNotWrittenAgainOnAnotherDisk(t *testing.T) {
	t.Parallel()
	first, second := newFileStore(t, spec.JSONLines), newFileStore(t, spec.JSONLines)
	c := newTrial(t, first, people)
	c.topic.Stream = true
	c.start()
	want := c.events("a", 100)
	c.holds(0, want...)
	stray := c.deploy.AddReplica(c.service, second.Settings()...)
	c.awaitStatus(stray, func(s *api.UnitStatus) bool { return s.Problem.GetCode() == "sink.other_disk" })
	want = append(want, c.events("b", 100)...)
	stray.Stop()
	if c.holds(0, want...); len(second.finished()) > 0 {
		t.Fatalf("the other disk has %v", second.finished())
	}

	// The first disk is lost.
	c.replicas[0].Stop()
	stray.Start()
	c.replicas[0], c.store = stray, second
	c.flushFails("sink.other_disk", "BRAID_FILE_ROOT", "--accept")
	c.pipeline.Accepted++
	c.apply()
	c.holds(0, want...)
	c.expectNotice("may repeat rows")

	// A sink that is removed and added again begins anew.
	c.pause()
	c.tearDown()
	second.Drop()
	c.resume()
	c.holds(0, want...)
}

// A test cannot shorten a topic, so this one moves a checkpoint past its end.
func TestFilesStopWhenTheTopicIsRewound(t *testing.T) {
	t.Parallel()
	s := newFileStore(t, spec.JSONLines)
	c := newTrial(t, s, people)
	c.topic.Stream, c.topic.Partitions = true, 1
	c.start()
	want := c.events("a", 10)
	c.holds(0, want...)
	c.pause()
	checkpoints, _ := filepath.Glob(filepath.Join(s.root, ".braid", "*", "0", "value-*"))
	for _, path := range checkpoints {
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, regexp.MustCompile(`"offset":\d+`).ReplaceAll(text, []byte(`"offset":50`)), 0o600))
	}
	c.resume()
	c.flushFails("sink.topic_rewound", "--accept")
	later := c.events("b", 100)
	if c.flushFails("sink.topic_rewound"); len(s.Names()) != len(want) {
		t.Fatalf("the stopped sink has %d rows, want %d", len(s.Names()), len(want))
	}
	c.pipeline.Accepted++
	c.apply()
	c.holds(0, slices.Concat(want, want, later)...)
}

func TestFilesLifecycle(t *testing.T) {
	t.Parallel()
	s := newFileStore(t, spec.JSONLines)
	s.IdleSeconds = 1
	c := newTrial(t, s, people)
	if response := c.check(); len(response.Problems) > 0 || len(response.Claims) != 1 || !strings.HasPrefix(response.Changes[0], "create") {
		t.Fatalf("check says %v", response)
	}
	if made, _ := os.ReadDir(s.root); len(made) > 0 {
		t.Fatalf("check made %v", made)
	}
	s.Plant(0, 1)
	c.expectProblems("sink.not_empty")
	c.sink.Adopt, c.want[-1] = true, "planted"
	c.start().putRange(0, 10, "idle")
	harness.Eventually(t, func() error {
		if n := len(s.changes()); n != 11 {
			return fmt.Errorf("%d rows are in finished files", n)
		}
		return nil
	})

	// A draft is finished in the format and with the columns that it began with.
	c.pause()
	c.sink.Files.IdleSeconds, c.sink.Files.Format = 900, spec.Parquet
	c.remove(3)
	c.commit()
	c.resume()
	c.awaitWrites(c.replicas[0], func() { c.putRange(5, 20, "draft") })
	c.sink.Files.Format, c.topic.Schema.Columns = spec.JSONLines, append(slices.Clone(people.Columns), column("added", row.Int32))
	c.apply()
	c.putRange(15, 25, "late")
	c.converged(0)
	c.expectTrace(c.record(idKey(4711), row.Row{text("traced")}), "braid.folder", "file-sink")
	c.want[4711] = "traced"

	id := c.pipeline.ID
	c.pipeline.ID = "other"
	c.expectProblems("sink.other_writer")
	c.pipeline.ID = id
	c.awaitWrites(c.replicas[0], func() { c.putRange(30, 31, "unfinished") })
	c.pause()
	c.tearDown()
	if n := len(s.changes()); n != 39 || s.Leftovers() > 0 {
		t.Fatalf("tearing down leaves %d rows and %d entries of bookkeeping", n, s.Leftovers())
	}
}

// BenchmarkFilesService loads a topic through the real service. Run it with -benchtime 1000000x.
func BenchmarkFilesService(b *testing.B) {
	for _, format := range fileFormats {
		b.Run(format, func(b *testing.B) {
			s := newFileStore(b, format)
			s.RollBytes = 128 << 20
			c := trial{newRig(b, harness.Shared(b), s.Sink(), orders, append(s.Settings(), "BRAID_PROFILE_DIR="+os.Getenv("BRAID_PROFILE_DIR"))...), s}
			c.topic.Stream = true
			c.measureLoad(b)
		})
	}
}

func TestFilesTellOfANewForeignColumnOnce(t *testing.T) {
	t.Parallel()
	s := newFileStore(t, spec.JSONLines)
	r := newRig(t, harness.Shared(t), s.Sink(), people, s.Settings()...)
	r.applyForeign()
	r.writeAlso(column("city", row.Text))
	for partition := range int32(r.topic.Partitions) {
		r.write(r.record(idKey(r.idsIn(partition, 1)[0]), texts("new", "Oslo")))
	}
	r.flush(0)
	notices := r.status(r.replicas[0]).GetNotices()
	if len(notices) != 1 || !strings.Contains(notices[0].What, `["city"], which are left out`) {
		t.Fatalf("got the notices %v, want one about city", notices)
	}
}
