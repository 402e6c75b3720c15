package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

var usual = spec.Files{Path: "out/app", Format: spec.JSONLines, Folders: spec.Daily, RollBytes: 1 << 20, RollSeconds: 600, IdleSeconds: 60}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bench is a folder with a ledger of one partition.
type bench struct {
	*target
	t      *testing.T
	ledger sink.Ledger
}

func newBench(t *testing.T, settings spec.Files) *bench {
	opened, err := open(t.TempDir(), settings, []row.Column{{Name: "n", Type: row.Of(row.Int32)}})
	must(t, err)
	t.Cleanup(opened.Close)
	b := &bench{opened.(*target), t, sink.Ledger{Version: 1, Revision: "a", Basis: sink.Basis{Partitions: 1}}}
	must(t, b.Prepare(t.Context()))
	must(t, b.Store(t.Context(), nil, b.ledger))
	return b
}

func (b *bench) claim() (*writer, error) {
	state, err := b.State(b.t.Context())
	if err != nil {
		return nil, err
	}
	w, _, err := b.Claim(b.t.Context(), b.ledger, state.Checkpoints[0])
	if err != nil {
		return nil, err
	}
	b.t.Cleanup(w.Close)
	return w.(*writer), nil
}

func (b *bench) mustClaim() *writer {
	w, err := b.claim()
	must(b.t, err)
	return w
}

// lines returns the changes for the n records after a writer's checkpoint. Each is its own offset.
func lines(w *writer, n int) (changes []*sink.Change, next sink.Checkpoint) {
	for next = w.Checkpoint; len(changes) < n; next.Offset++ {
		changes = append(changes, &sink.Change{Row: fmt.Appendf(nil, "%07d\n", next.Offset)})
	}
	return changes, next
}

func (b *bench) apply(w *writer, n int) error {
	changes, next := lines(w, n)
	_, err := w.Apply(b.t.Context(), changes, next)
	return err
}

// expect wants the finished files, in order of name, to hold the first n records. It returns their paths.
func (b *bench) expect(n int) (paths []string) {
	b.t.Helper()
	var got, want []byte
	must(b.t, fs.WalkDir(b.root.FS(), b.Path, func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			var text []byte
			text, err = b.root.ReadFile(name)
			got, paths = append(got, text...), append(paths, name)
		}
		return err
	}))
	for i := range n {
		want = fmt.Appendf(want, "%07d\n", i)
	}
	if !slices.Equal(got, want) {
		b.t.Fatalf("%d files hold %d bytes, want the %d of %d records", len(paths), len(got), len(want), n)
	}
	return paths
}

// A writer stops after each step of a batch that finishes its file. It wakes once its heir is done.
func TestStopAtEveryStep(t *testing.T) {
	for stop := range 5 {
		b := newBench(t, usual)
		zombie := b.mustClaim()
		must(t, b.apply(zombie, 10))
		changes, next := lines(zombie, 5)
		steps := []func() error{
			func() error { return zombie.add(changes) },
			zombie.seal,
			func() error {
				zombie.Checkpoint = next
				return zombie.cell.replace(zombie.progress)
			},
			func() error { return zombie.show(zombie.Ready[0]) },
		}
		for _, step := range steps[:stop] {
			must(t, step())
		}
		heir, stored := b.mustClaim(), 10
		if stop >= 3 {
			stored = 15
		}
		if b.expect(stored); heir.Checkpoint.Offset != int64(stored) {
			t.Fatalf("after %d steps the heir starts at %d, want %d", stop, heir.Checkpoint.Offset, stored)
		}
		must(t, b.apply(heir, 20-stored))
		must(t, heir.finish(true))
		var err error
		for _, step := range steps[stop:] {
			if err == nil {
				err = step()
			}
		}
		if (stop < 3) != errors.Is(err, sink.ErrFenced) {
			t.Fatalf("after %d steps the zombie gets %v", stop, err)
		}
		b.expect(20)
		if left, err := b.mustClaim().cell.read(new(progress)); err != nil || len(left) != 1 {
			t.Fatalf("a claim leaves %v: %v", left, err)
		}
	}
}

// A claimant stops before it has copied the last writer's draft, and the next one finishes and removes that.
func TestAMissingDraftFencesOnlyAClaimantThatWasReplaced(t *testing.T) {
	b := newBench(t, usual)
	must(t, b.apply(b.mustClaim(), 10))
	slow := &writer{target: b.target, cell: b.partitionCell(0)}
	_, err := slow.cell.read(&slow.progress)
	must(t, err)
	must(t, slow.commit())
	heir := b.mustClaim()
	if err := slow.finish(true); !errors.Is(err, sink.ErrFenced) {
		t.Fatalf("the replaced claimant gets %v", err)
	}
	b.expect(10)

	must(t, b.apply(heir, 10))
	must(t, b.root.Remove(heir.cell.file(heir.Draft.Name)))
	if _, err := b.claim(); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a claim after the draft was lost gives %v", err)
	}
}

func TestRivalsWriteEachRecordOnce(t *testing.T) {
	settings := usual
	settings.RollBytes, settings.Folders = 1024, spec.NoFolders
	b := newBench(t, settings)
	var rivals sync.WaitGroup
	for range 3 {
		rivals.Go(func() {
			for range 15 {
				w, err := b.claim()
				for i := 0; i < 3 && err == nil; i++ {
					err = b.apply(w, 50)
				}
				if err != nil && !errors.Is(err, sink.ErrFenced) {
					t.Error(err)
				}
			}
		})
	}
	rivals.Wait()
	b.expect(int(b.mustClaim().Checkpoint.Offset))
}

func TestRolling(t *testing.T) {
	settings := usual
	settings.RollBytes, settings.Folders = 1024, spec.Hourly
	b := newBench(t, settings)
	w := b.mustClaim()
	must(t, b.apply(w, 300))
	must(t, w.finish(false))
	if paths := b.expect(256); len(paths) != 2 || strings.Count(paths[0], "/") != 4 || !strings.HasSuffix(paths[0], ".jsonl") {
		t.Fatalf("a batch of 2,400 bytes gives %v", paths)
	}
	for i, age := range []func(){
		func() { w.touched = w.touched.Add(-time.Minute) },
		func() { w.opened = w.opened.Add(-10 * time.Minute) },
		func() { w.Folders = spec.Monthly }, // the present's folder is another, as when its period ends
	} {
		if w.due(w.opened) {
			t.Fatalf("file %d is due at once", i)
		}
		if age(); i == 2 {
			b.expect(301)
			must(t, b.root.RemoveAll("out")) // users may do that
		}
		must(t, w.finish(false))
		if i < 2 {
			b.expect(300 + i)
			must(t, b.apply(w, 1))
		}
	}
	if hourly, _ := fs.Glob(b.root.FS(), "out/app/*/*/*.jsonl"); len(hourly) != 1 {
		t.Fatalf("the end of a period leaves %v", hourly)
	}
	must(t, b.apply(w, 1))
	must(t, b.TearDown(t.Context(), b.ledger))
	work, _ := fs.Glob(b.root.FS(), workFolder+"/*")
	if finished, _ := fs.Glob(b.root.FS(), "out/app/*/*.jsonl"); len(finished) != 1 || len(work) > 0 {
		t.Fatalf("tearing down leaves %v and %v", finished, work)
	}
}

func TestPathsStayInsideTheRoot(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	must(t, os.Symlink(outside, filepath.Join(root, "absolute")))
	must(t, os.Symlink("../"+filepath.Base(outside), filepath.Join(root, "relative")))
	must(t, os.WriteFile(filepath.Join(root, "file"), nil, fileMode))
	for _, path := range []string{"absolute", "relative/a/b", "file", "file/a", "../" + filepath.Base(outside), outside, ".braid", "a/./b", ""} {
		settings := usual
		settings.Path = path
		opened, err := open(root, settings, nil)
		if err == nil {
			if _, err = opened.Check(t.Context(), row.Schema{}); opened.Prepare(t.Context()) == nil {
				t.Errorf("%q was made", path)
			}
			opened.Close()
		}
		if p := problem.As(err); p == nil || p.Code != "files.path" {
			t.Errorf("%q gives %v", path, err)
		}
	}
	if made, err := os.ReadDir(outside); err != nil || len(made) > 0 {
		t.Errorf("outside the root are %v: %v", made, err)
	}
	if _, err := open("", usual, nil); !strings.Contains(problem.As(err).Fix, RootVariable) {
		t.Errorf("no root gives %v", err)
	}
}
