package files

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

// format is a kind of file.
type format struct {
	// compile gives the form that rows have in a draft.
	compile func([]row.Column) sink.Encode
	// convert writes a draft's rows as a file. It is nil if the draft is that file already.
	convert func(dst io.Writer, src *io.SectionReader, columns []row.Column) error
	// read passes a file's rows to each until that returns false, and respeller turns a draft's row into the same bytes.
	read      func(file *os.File, each func(row []byte) bool) error
	respeller func([]row.Column) func(dst, row []byte) []byte
}

var formats = map[string]format{
	spec.JSONLines: {compile: compileJSON, read: readLines, respeller: respellLines},
	spec.Parquet:   {compile: compileParquet, convert: writeParquet, read: readParquet, respeller: respellParquet},
}

// folderLayouts spell a time as a folder, by the setting `folders`.
var folderLayouts = map[string]string{spec.Monthly: "2006-01", spec.Daily: "2006-01-02", spec.Hourly: "2006-01-02/15"}

// progress is the value of a partition's cell, whose folder also has the files that it names.
type progress struct {
	Checkpoint sink.Checkpoint `json:"checkpoint"`
	Draft      *draft          `json:"draft,omitempty"`
	// Ready files are complete. One that is no longer there has been moved to its place.
	Ready []piece `json:"ready,omitempty"`
	// Series is in the name of each of the partition's files, with its number from 1. Finished counts those, ready ones included.
	Series   string `json:"series,omitempty"`
	Finished int64  `json:"finished,omitempty"`
}

// piece is a file in a cell, and the path under the root at which its rows will appear.
type piece struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// draft is the file that rows are added to. Its format and columns may be those of an earlier definition.
type draft struct {
	piece
	// Bytes are the committed ones. Whatever follows them was written by a claimant that then crashed or was fenced.
	Bytes   int64        `json:"bytes"`
	Format  string       `json:"format"`
	Columns []row.Column `json:"columns,omitempty"`
}

// writer commits one partition's batches.
type writer struct {
	*target
	cell *cell
	progress
	// file is the draft, if this writer began it, at the time opened.
	file            *os.File
	buffer          *bufio.Writer
	opened, touched time.Time
	// spent are files that the next commit leaves unused.
	spent []string
}

// takeOver fences a partition's last writer, if its checkpoint is the expected one, and finishes its files.
func (t *target) takeOver(id int32, expected func(sink.Checkpoint) bool) (*writer, error) {
	for {
		w := &writer{target: t, cell: t.partitionCell(id)}
		// Whoever made these files is fenced once the claim has succeeded. That would not hold for a later listing.
		names, err := w.cell.read(&w.progress)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !expected(w.Checkpoint) {
			return nil, sink.ErrFenced
		} else if err != nil {
			return nil, err
		}
		w.Checkpoint.Epoch++
		if err = w.commit(); errors.Is(err, sink.ErrFenced) {
			continue // the last writer got one more batch in
		} else if err != nil {
			return nil, err
		}
		w.cell.discard(slices.DeleteFunc(names, func(name string) bool { return w.Draft != nil && name == w.Draft.Name })...)
		return w, w.finish(true)
	}
}

func (w *writer) Close() {
	if w.file != nil {
		_ = w.file.Close() // all that counts was synced
	}
}

func (w *writer) Sweep(context.Context, [][]byte, sink.Checkpoint) (int, error) { return 0, errNoSweep }

func (w *writer) Apply(_ context.Context, changes []*sink.Change, next sink.Checkpoint) ([]sink.Reject, error) {
	err := w.add(changes)
	if err == nil {
		w.Checkpoint = next
		err = w.commit()
	}
	return nil, w.explain(err)
}

func (w *writer) Finish(_ context.Context, all bool) error { return w.explain(w.finish(all)) }

func (w *writer) finish(all bool) error {
	if w.Draft == nil || !all && !w.due(time.Now()) {
		return nil
	}
	if err := w.seal(); err != nil {
		return err
	}
	return w.commit()
}

func (w *writer) folderAt(t time.Time) string {
	return path.Join(w.Path, t.UTC().Format(folderLayouts[w.Folders]))
}

func (w *writer) due(now time.Time) bool {
	return w.Draft.Bytes >= w.RollBytes || now.Sub(w.opened) >= time.Duration(w.RollSeconds)*time.Second ||
		now.Sub(w.touched) >= time.Duration(w.IdleSeconds)*time.Second || w.folderAt(now) != path.Dir(w.Draft.Path)
}

// add makes the changes' rows durable, in as many files as their size calls for.
func (w *writer) add(changes []*sink.Change) error {
	now, added := time.Now(), false
	for _, c := range changes {
		if c.Action != sink.Put {
			continue
		}
		if w.Draft != nil && (w.Draft.Bytes+int64(len(c.Row)) > w.RollBytes || !added && w.due(now)) {
			if err := w.seal(); err != nil {
				return err
			}
		}
		if w.Draft == nil {
			if err := w.begin(); err != nil {
				return err
			}
		}
		_, _ = w.buffer.Write(c.Row) // Flush reports any failure
		w.Draft.Bytes += int64(len(c.Row))
		added, w.touched = true, now
	}
	if !added {
		return nil
	}
	return w.sync()
}

func (w *writer) sync() error { return errors.Join(w.buffer.Flush(), w.file.Sync()) }

func (w *writer) begin() (err error) {
	w.opened = time.Now()
	id, at := strings.ToLower(rand.Text()[:10]), w.opened.UTC()
	if w.Series == "" {
		w.Series, w.Finished = id, 0
	}
	name := fmt.Sprintf("%s-%06d-p%d-%s-%d.%s", at.Format("20060102-150405"), at.Nanosecond()/1000, w.Checkpoint.Partition, w.Series, w.Finished+1, w.Format)
	w.Draft = &draft{piece: piece{"draft-" + id, path.Join(w.folderAt(at), name)}, Format: w.Format}
	if formats[w.Format].convert != nil {
		w.Draft.Columns = w.columns
	}
	if w.file, err = w.cell.newFile(w.Draft.Name); err != nil {
		return w.cell.fencedIfGone(err)
	}
	if w.buffer == nil {
		w.buffer = bufio.NewWriterSize(nil, bufferSize)
	}
	w.buffer.Reset(w.file)
	return nil
}

const bufferSize = 64 << 10

// seal turns the draft into a ready file, as of the next commit.
func (w *writer) seal() error {
	ready, own := w.Draft.piece, w.file != nil
	if own {
		err := errors.Join(w.sync(), w.file.Close())
		if w.file = nil; err != nil {
			return err
		}
	}
	// Another's draft is copied, because that process may yet wake and add to it.
	if !own || formats[w.Draft.Format].convert != nil {
		ready.Name = "ready-" + rand.Text()
		if err := w.copyDraft(ready.Name); err != nil {
			return w.cell.fencedIfGone(err)
		}
		w.spent = append(w.spent, w.Draft.Name)
	}
	w.Draft, w.Ready, w.Finished = nil, append(w.Ready, ready), w.Finished+1
	return nil
}

func (w *writer) copyDraft(name string) error {
	src, err := w.root.Open(w.cell.file(w.Draft.Name))
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := w.cell.newFile(name)
	if err != nil {
		return err
	}
	if convert := formats[w.Draft.Format].convert; convert != nil {
		err = convert(dst, io.NewSectionReader(src, 0, w.Draft.Bytes), w.Draft.Columns)
	} else {
		_, err = io.CopyN(dst, src, w.Draft.Bytes)
	}
	if err = errors.Join(err, dst.Sync(), dst.Close()); err != nil {
		w.cell.discard(name)
	}
	return err
}

// commit stores the progress, and then shows the ready files.
func (w *writer) commit() error {
	if err := w.cell.replace(w.progress); err != nil {
		return err
	}
	w.cell.discard(w.spent...)
	for _, p := range w.Ready {
		if err := w.show(p); err != nil {
			return err
		}
	}
	w.Ready, w.spent = nil, nil
	return nil
}

// show moves a ready file to its place. Users may remove that folder at any moment.
func (w *writer) show(p piece) (err error) {
	const tries = 5
	from, folder := w.cell.file(p.Name), path.Dir(p.Path)
	for range tries {
		if err = w.root.Rename(from, p.Path); err == nil {
			if err = syncFolder(w.root, folder); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		} else if _, gone := w.root.Lstat(from); errors.Is(gone, fs.ErrNotExist) {
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := makeFolder(w.root, folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}
