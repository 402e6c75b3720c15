package capture

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"braid/pkg/store"
)

// batchBytes is the size at which a store's batch is due to be committed.
const batchBytes = 1 << 20

// disk is a source's folder, for what is too large for memory and can be had again from the topics. Most sources never use it.
type disk struct {
	dir string
	// cache is nil until a table needs it. Its batch is committed after each Kafka transaction.
	cache     *store.Store
	shelf     *shelf
	scratches int
}

func (d *disk) cacheDir() string   { return filepath.Join(d.dir, "cache") }
func (d *disk) scratchDir() string { return filepath.Join(d.dir, "scratch") }

func (d *disk) openCache() (err error) {
	if d.cache != nil {
		return nil
	}
	if d.cache, err = store.Open(nil, d.cacheDir()); err != nil && os.RemoveAll(d.cacheDir()) == nil {
		d.cache, err = store.Open(nil, d.cacheDir())
	}
	d.shelf = openShelf(filepath.Join(d.cacheDir(), "shelf"))
	return err
}

func (d *disk) isFull() bool {
	return d.cache != nil && d.cache.BatchBytes()+len(d.shelf.pending) > 4*batchBytes
}

func (d *disk) commit() error {
	if d.cache == nil {
		return nil
	}
	if err := d.shelf.commit(); err != nil {
		return err
	}
	return d.cache.Commit()
}

// close removes a cache that has failed.
func (d *disk) close() {
	if d.cache == nil {
		return
	}
	if err := d.cache.Close(); err != nil {
		slog.Warn("removing the cache", "error", errors.Join(err, os.RemoveAll(d.cacheDir())))
	}
}

// scratch is a store that starts empty and is thrown away.
type scratch struct {
	*store.Store
	dir string
}

func (d *disk) newScratch() (*scratch, error) {
	if d.scratches++; d.scratches == 1 {
		if err := os.RemoveAll(d.scratchDir()); err != nil {
			return nil, err
		}
	}
	dir := filepath.Join(d.scratchDir(), strconv.Itoa(d.scratches))
	opened, err := store.Open(nil, dir)
	if err != nil {
		return nil, err
	}
	return &scratch{opened, dir}, nil
}

// settle keeps the open batch small, and returns the store's failure.
func (s *scratch) settle() error {
	if s.BatchBytes() > batchBytes {
		return s.Commit()
	}
	return s.Err()
}

// discard does nothing to a nil scratch.
func (s *scratch) discard() {
	if s == nil {
		return
	}
	if err := errors.Join(s.Close(), os.RemoveAll(s.dir)); err != nil {
		slog.Warn("cannot remove a scratch folder", "error", err)
	}
}
