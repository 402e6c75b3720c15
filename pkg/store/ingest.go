package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// ingest adds what the families, which are in order, have committed: all of it or none.
// A large family gets files of its own, which overlap no other family's.
func (d *disk) ingest(families []*family) error {
	if err := errors.Join(d.closeIterators(), d.open()); err != nil {
		return err
	}
	files := incoming{disk: d}
	var err error
	for i, f := range families {
		large := f.committed.logBytes >= smallBytes
		if err == nil && (i == 0 || large || families[i-1].committed.logBytes >= smallBytes) {
			// Keys without values are an index, which is scanned.
			err = files.begin(!large || f.committed.hasValues)
		}
		if err == nil {
			err = files.write(f)
		}
	}
	if err = errors.Join(err, files.end()); err == nil {
		err = d.db.Ingest(context.Background(), files.paths)
	}
	d.measure()
	return err
}

// incoming is the files of one ingestion. The last is open.
type incoming struct {
	disk     *disk
	paths    []string
	writer   *sstable.Writer
	filtered bool
}

func (in *incoming) begin(filtered bool) error {
	if err := in.end(); err != nil {
		return err
	}
	d := in.disk
	path := d.fs.PathJoin(d.dir, fmt.Sprint("incoming-", len(in.paths)))
	file, err := d.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	options := d.options.MakeWriterOptions(0, d.db.TableFormat())
	if !filtered {
		options.FilterPolicy = pebble.NoFilterPolicy
	}
	in.paths, in.writer, in.filtered = append(in.paths, path), sstable.NewWriter(objstorageprovider.NewFileWritable(file), options), filtered
	return nil
}

func (in *incoming) end() (err error) {
	if in.writer != nil {
		err, in.writer = in.writer.Close(), nil
	}
	return err
}

// write ends a file after each long stretch of keys that were written in order, as a load does in each of its shards and ranges.
// The next buffer's keys go on from there, so its files overlap none of these, and a read opens only one.
func (in *incoming) write(f *family) (err error) {
	// A file's range deletions hide only the keys of earlier files.
	for _, prefix := range f.cleared {
		if err := in.writer.DeleteRange(prefix, after(nil, prefix)); err != nil {
			return err
		}
	}
	t := &f.committed
	t.runs, t.sorted, t.unsorted = nil, 0, logPlace{} // so that seek makes one run
	var last ref
	ordered := 0
	for _, c := range t.seek(nil, nil, nil) {
		for ; c.key != nil && err == nil; c.next(nil) {
			if c.at < last {
				// The files of one ingestion must not overlap, as a range deletion might.
				if ordered >= smallBytes && len(f.cleared) == 0 {
					if err := in.begin(in.filtered); err != nil {
						return err
					}
				}
				ordered = 0
			}
			if last, ordered = c.at, ordered+len(c.key)+len(c.value); c.deleted {
				err = in.writer.Delete(c.key)
			} else {
				err = in.writer.Set(c.key, c.value)
			}
		}
	}
	return err
}
