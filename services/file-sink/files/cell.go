package files

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"braid/pkg/sink"
)

// cell is a folder that holds one value, which only someone who has seen it can replace.
//
// The value is in the file value-ID, and an empty file head-ID says which. To
// replace it is to rename that head, which fails if another has done so first.
// A lock would not do, as a frozen process would keep it.
type cell struct {
	root *os.Root
	dir  string
	// id is that of the value last read or written.
	id string
}

const headPrefix, valuePrefix = "head-", "value-"

func (c *cell) file(name string) string { return path.Join(c.dir, name) }

// create makes the cell, or returns ErrFenced if there is one.
func (c *cell) create(value any) error {
	draft := cell{c.root, c.dir + "-" + rand.Text(), rand.Text()}
	if err := c.root.Mkdir(draft.dir, folderMode); err != nil {
		return err
	}
	err := errors.Join(draft.write(draft.id, value), c.root.WriteFile(draft.file(headPrefix+draft.id), nil, fileMode), syncFolder(c.root, draft.dir))
	if err == nil {
		err = c.root.Rename(draft.dir, c.dir)
	}
	if err == nil {
		return syncFolder(c.root, path.Dir(c.dir))
	}
	_ = c.root.RemoveAll(draft.dir) // a draft that stays is never read
	if errors.Is(err, fs.ErrExist) {
		return sink.ErrFenced
	}
	return err
}

// read returns the names of the cell's other files. Its error is fs.ErrNotExist if there is no cell.
func (c *cell) read(value any) (names []string, err error) {
	// A listing can miss a head that is being renamed, and a value can go before it is opened.
	const tries = 100
	for range tries {
		entries, err := fs.ReadDir(c.root.FS(), c.dir)
		if err != nil {
			return nil, err
		}
		var heads []string
		names = names[:0]
		for _, e := range entries {
			if id, isHead := strings.CutPrefix(e.Name(), headPrefix); isHead {
				heads = append(heads, id)
			} else {
				names = append(names, e.Name())
			}
		}
		if len(heads) != 1 {
			continue
		}
		text, err := c.root.ReadFile(c.file(valuePrefix + heads[0]))
		if c.id = heads[0]; err == nil {
			return names, json.Unmarshal(text, value)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the bookkeeping in %s has lost a file", c.dir)
}

// replace durably stores a value in place of the one last seen, or returns ErrFenced.
func (c *cell) replace(value any) error {
	was, next := c.id, rand.Text()
	err := c.write(next, value)
	if err == nil {
		err = c.root.Rename(c.file(headPrefix+was), c.file(headPrefix+next))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return sink.ErrFenced
	} else if err != nil {
		return err
	}
	c.id = next
	if err := syncFolder(c.root, c.dir); err != nil {
		return err
	}
	c.discard(valuePrefix + was)
	return nil
}

func (c *cell) write(id string, value any) error {
	f, err := c.newFile(valuePrefix + id)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(value), f.Sync(), f.Close())
}

func (c *cell) newFile(name string) (*os.File, error) {
	return c.root.OpenFile(c.file(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
}

// fencedIfGone returns ErrFenced for a missing file if the value last seen has been
// replaced, since a later claimant removes what it has finished. Otherwise the file is lost.
func (c *cell) fencedIfGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if _, head := c.root.Lstat(c.file(headPrefix + c.id)); errors.Is(head, fs.ErrNotExist) {
			return sink.ErrFenced
		}
	}
	return err
}

// discard removes files that no value refers to. The next claimant tries again for any that stay.
func (c *cell) discard(names ...string) {
	for _, name := range names {
		_ = c.root.Remove(c.file(name))
	}
}

func syncFolder(root *os.Root, name string) error {
	dir, err := root.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// makeFolder returns once a folder and all above it would outlast a power cut.
func makeFolder(root *os.Root, name string) error {
	err := root.MkdirAll(name, folderMode)
	for err == nil && name != "." {
		name = path.Dir(name)
		err = syncFolder(root, name)
	}
	return err
}
