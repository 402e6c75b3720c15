// Package files is the target of package sink that appends to rolling files.
//
// Invariant: a record that its partition's checkpoint has passed is in exactly
// one place: the committed part of that partition's draft, a file that the
// checkpoint lists as ready, or a finished file. A ready file becomes a finished
// one by a rename, so it happens once whoever tries, and no writer ever
// looks for a finished file again.
//
// Every path is resolved inside the root, symbolic links included.
package files

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

// RootVariable is the setting that names the folder which all files stay inside.
const RootVariable = "BRAID_FILE_ROOT"

const (
	// workFolder is beside the sinks' folders, so that users can move or delete those whole.
	workFolder = ".braid"
	ledgerName = "ledger"

	// The operator's umask narrows these.
	fileMode   = 0o666
	folderMode = 0o777
)

// Driver returns files under a root folder, which it makes, as a kind of sink.
func Driver(root string) sink.Driver {
	_ = os.MkdirAll(root, folderMode) // each sink reports a root that cannot be used
	return sink.Driver{
		Kind: spec.File, Noun: "folder", Rows: "files", Flat: true, Local: RootVariable,
		// Each batch costs three waits for the disk.
		Batch: sink.BatchSize{Changes: 16_000, Bytes: 4 << 20, Pause: 20 * time.Millisecond},
		Open: func(_ string, s spec.Sink, in sink.Input) (sink.Target, error) {
			return open(root, s.Files, in.Schema.Columns)
		},
	}
}

// target is one folder.
type target struct {
	spec.Files
	columns []row.Column
	root    *os.Root
	// work holds the ledger's cell, and one for each partition.
	work string
}

func open(root string, settings spec.Files, columns []row.Column) (sink.Target, error) {
	const fix = "set " + RootVariable + " for file-sink to a folder that it can write, the same one for all its replicas"
	if root == "" {
		return nil, problem.New("files.no_root", "file-sink has no folder to write in").WithFix(fix)
	}
	if !fs.ValidPath(settings.Path) || strings.Contains("/"+settings.Path, "/.") {
		return nil, problem.New("files.path", "path %q is not that of a folder inside %s", settings.Path, RootVariable).WithFix("write it as logs/app")
	}
	opened, err := os.OpenRoot(root)
	if err != nil {
		return nil, problem.New("files.no_root", "file-sink cannot use its %s: %v", RootVariable, err).WithFix(fix)
	}
	sum := sha256.Sum256([]byte(settings.Path))
	return &target{Files: settings, columns: columns, root: opened, work: fmt.Sprintf("%s/%x", workFolder, sum[:16])}, nil
}

func (t *target) Name() string { return t.Path }

func (t *target) Close() { _ = t.root.Close() }

func (t *target) cell(name string) *cell { return &cell{root: t.root, dir: path.Join(t.work, name)} }

func (t *target) partitionCell(id int32) *cell { return t.cell(strconv.Itoa(int(id))) }

// explain turns what only an operator can mend into a problem.
func (t *target) explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return problem.New("files.disk_full", "folder %s: %v", t.Path, err).WithFix("move finished files away, or enlarge the disk; the sink goes on by itself")
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return problem.New("files.unwritable", "folder %s: %v", t.Path, err).
			WithFix("let file-sink's user (id %d) write it, and %s in %s", os.Getuid(), workFolder, RootVariable)
	}
	return err
}

func (t *target) Check(_ context.Context, schema row.Schema) (string, error) {
	work, err := t.checkFolder(workFolder)
	if err != nil {
		return "", err
	}
	disk, err := t.checkFolder(t.Path)
	switch {
	case err != nil:
		return "", err
	case disk != work:
		err = problem.New("files.other_disk", "folder %s is on another file system than %s, so a file cannot appear in it at once", t.Path, RootVariable).
			WithFix("mount the disk at %s itself", RootVariable)
	case len(schema.Columns) == 0:
		err = problem.New("files.columns", "there is no column to write to folder %s", t.Path).WithFix("mend the sink's `columns`")
	case t.Format == spec.Parquet && row.Index(schema.Columns, exactColumn) >= 0:
		err = problem.New("files.columns", "the column name %s is Braid's own", exactColumn).WithFix("rename it in a view")
	}
	return "folder " + t.Path, err
}

// checkFolder tests that a folder can be made and written, and returns its device.
func (t *target) checkFolder(name string) (device any, err error) {
	info, err := t.root.Stat(name)
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		return t.checkFolder(path.Dir(name))
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, t.explain(err)
	}
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is a file", name)
	}
	if err != nil {
		return nil, problem.New("files.path", "folder %s cannot be used: %v", t.Path, err).
			WithFix("choose a path of folders that stays inside %s; a symbolic link must be relative", RootVariable)
	}
	const writeAndSearch = 0o3
	return info.Sys().(*syscall.Stat_t).Dev, t.explain(syscall.Access(path.Join(t.root.Name(), name), writeAndSearch))
}

func (t *target) Prepare(context.Context) error {
	return t.explain(errors.Join(makeFolder(t.root, t.work), makeFolder(t.root, t.Path)))
}

func (t *target) State(context.Context) (sink.State, error) {
	state, _, err := t.read()
	return state, t.explain(err)
}

// read returns the state, and the progress that each of its checkpoints is part of.
func (t *target) read() (state sink.State, partitions []progress, err error) {
	if _, err := t.root.Stat(t.work); errors.Is(err, fs.ErrNotExist) {
		return state, nil, nil
	}
	// The folder itself has no identity: what was written stays written when it is moved away.
	state.TargetID = path.Base(t.work)
	_, err = t.cell(ledgerName).read(&state.Ledger)
	for id := int32(0); err == nil && int(id) < state.Ledger.Basis.Partitions; id++ {
		var p progress
		if _, err = t.partitionCell(id).read(&p); err == nil {
			state.Checkpoints, partitions = append(state.Checkpoints, p.Checkpoint), append(partitions, p)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return state, partitions, err
}

func (t *target) Empty(context.Context) (bool, error) {
	empty := true
	err := fs.WalkDir(t.root.FS(), t.Path, func(_ string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !strings.HasPrefix(e.Name(), ".") {
			empty = false
			return fs.SkipAll
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return empty, t.explain(err)
}

// Store leaves the writers to be fenced by the claims that follow. What they
// commit until then is as good, since files are never swept.
func (t *target) Store(_ context.Context, old *sink.Ledger, next sink.Ledger) error {
	for id := range int32(next.Basis.Partitions) {
		start := progress{Checkpoint: sink.Checkpoint{Version: next.Version, Partition: id, Written: time.Now()}}
		if err := t.partitionCell(id).create(start); err != nil && !errors.Is(err, sink.ErrFenced) {
			return t.explain(err)
		}
	}
	if old == nil {
		return t.explain(t.cell(ledgerName).create(next))
	}
	ledger, err := t.ledgerAt(old.Revision)
	if err == nil {
		err = t.retire(next.Basis.Partitions, old.Basis.Partitions)
	}
	if err == nil {
		err = ledger.replace(next)
	}
	return t.explain(err)
}

// ledgerAt returns the ledger's cell, or ErrFenced if it has another revision.
func (t *target) ledgerAt(revision string) (*cell, error) {
	var stored sink.Ledger
	c := t.cell(ledgerName)
	_, err := c.read(&stored)
	if errors.Is(err, fs.ErrNotExist) || err == nil && stored.Revision != revision {
		err = sink.ErrFenced
	}
	return c, err
}

func (t *target) Claim(_ context.Context, l sink.Ledger, c sink.Checkpoint) (sink.Writer, sink.Checkpoint, error) {
	if _, err := t.ledgerAt(l.Revision); err != nil {
		return nil, c, t.explain(err)
	}
	w, err := t.takeOver(c.Partition, func(stored sink.Checkpoint) bool { return stored.Epoch == c.Epoch })
	if err != nil {
		return nil, c, t.explain(err)
	}
	return w, w.Checkpoint, nil
}

// retire finishes the files of the partitions in a range, which will have no next writer to do so.
func (t *target) retire(from, to int) error {
	for id := from; id < to; id++ {
		if _, err := t.takeOver(int32(id), func(sink.Checkpoint) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}

func (t *target) TearDown(_ context.Context, l sink.Ledger) error {
	gone := t.work + "-" + rand.Text()
	err := t.retire(0, l.Basis.Partitions)
	if err == nil {
		err = t.root.Rename(t.work, gone)
	}
	if err == nil {
		err = t.root.RemoveAll(gone)
	}
	return t.explain(err)
}

var errNoSweep = errors.New("files are only appended to")

func (t *target) Count(context.Context) (int64, error) { return 0, errNoSweep }

func (t *target) Unmarked(context.Context, string, func([][]byte) error) error { return errNoSweep }

func (t *target) NewCodec([]row.Column) sink.Codec { return codec(formats[t.Format].compile) }

// codec needs no IDs, as it only appends.
type codec func([]row.Column) sink.Encode

func (codec) ID(dst []byte, _ row.Row) []byte { return dst }

func (c codec) Compile(columns []row.Column) sink.Encode { return c(columns) }
