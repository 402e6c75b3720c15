package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// disk is the Pebble database under a store. It is written only by ingesting
// sorted files, made when it is first written, and open only while it is in use.
type disk struct {
	fs     vfs.FS
	dir    string
	lock   *pebble.Lock
	exists bool

	db      *pebble.DB
	options *pebble.Options
	// points serve Get, by a key's first byte, and idle has the iterators that no scan is using. They last until the batch ends.
	points map[byte]*pebble.Iterator
	idle   []*pebble.Iterator
	// bytes is the size of the files, and depth how many of the newest overlap, as last measured.
	bytes int64
	depth int
	// merged is closed once the last merge has ended, or been given up by stopMerge.
	merged    chan struct{}
	stopMerge context.CancelFunc
}

func (d *disk) claim() (err error) {
	if err := d.fs.MkdirAll(d.dir, 0o755); err != nil {
		return err
	}
	if d.lock, err = pebble.LockDirectory(d.dir, d.fs); err != nil {
		return err
	}
	found, err := pebble.Peek(d.dir, d.fs)
	if d.exists = err == nil && found.Exists; d.exists {
		err = d.open()
	}
	if err != nil {
		return errors.Join(err, d.lock.Close())
	}
	return nil
}

func (d *disk) open() (err error) {
	if d.db != nil {
		return nil
	}
	d.options = &pebble.Options{
		FS: d.fs, Lock: d.lock, ErrorIfNotExists: d.exists, Cache: blockCache.take(), Logger: logger{},
		DisableWAL: true, MemTableSize: 32 << 10, FormatMajorVersion: pebble.FormatNewest, MaxOpenFiles: 512,
		// Compaction starts at half this many overlapping files. Filters make up for the rest.
		L0CompactionThreshold: 24, L0StopWritesThreshold: 1000,
	}
	d.options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	for i := range d.options.TargetFileSizes {
		d.options.TargetFileSizes[i] = 8 << 20 // a file's filter is read whole
	}
	d.options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Rewriting files for the sake of reads costs more than it saves where every read precedes a write.
	d.options.Experimental.ReadSamplingMultiplier = -1
	// A few scattered deletes would have a whole family rewritten. mergeIfDue waits until scans suffer from them.
	d.options.Experimental.TombstoneDenseCompactionThreshold = -1
	d.options.EventListener = &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
		slog.Warn("a cache file is damaged", "path", info.Path) // the read fails too, with ErrDamaged
	}}
	d.options.EnsureDefaults()
	if d.db, err = pebble.Open(d.dir, d.options); err != nil {
		d.db = nil
		blockCache.release()
		return err
	}
	d.exists = true
	d.measure()
	return nil
}

// measure reports whether a compaction is running.
func (d *disk) measure() (compacting bool) {
	if d.db == nil {
		return false
	}
	m := d.db.Metrics()
	d.bytes, d.depth = m.Total().TablesSize, int(m.Levels[0].Sublevels)
	return m.Compact.NumInProgress > 0
}

// So much can be merged in the time of one seek in one file, and of one step over a deleted or outdated entry.
const seekBytes, stepBytes = 400, 8

// mergeIfDue merges a family's files in the background, once scans have spent as long on their overlap and their dead entries as that will take.
func (d *disk) mergeIfDue(f *family) error {
	if f.wasted < smallBytes || f.first == 0xff || d.db == nil || d.merging() {
		return nil
	}
	db, from, to := d.db, []byte{f.first}, []byte{f.first + 1}
	if size, err := db.EstimateDiskUsage(from, to); err != nil || f.wasted < int64(size) {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	merged := make(chan struct{})
	f.files, f.wasted, d.merged, d.stopMerge = 1, 0, merged, stop
	go func() {
		defer close(merged)
		defer stop()
		_ = db.Compact(ctx, from, to, false) // a failure leaves the files as they were
	}()
	return nil
}

func (d *disk) merging() bool {
	select {
	case <-d.merged:
		return false
	default:
		return d.merged != nil
	}
}

func (d *disk) close() error {
	if d.db == nil {
		return nil
	}
	if d.merging() {
		d.stopMerge()
		<-d.merged
	}
	err := errors.Join(d.closeIterators(), d.db.Close())
	d.db, d.options = nil, nil
	blockCache.release()
	return err
}

func (d *disk) closeIterators() (err error) {
	for _, it := range d.points {
		err = errors.Join(err, it.Close())
	}
	clear(d.points)
	for _, it := range d.idle {
		err = errors.Join(err, it.Close())
	}
	clear(d.idle)
	d.idle = d.idle[:0]
	return err
}

func (d *disk) newIterator(options *pebble.IterOptions) (*pebble.Iterator, error) {
	if err := d.open(); err != nil {
		return nil, err
	}
	return d.db.NewIter(options)
}

// get returns a value of a family, which is good until the next call.
func (d *disk) get(family byte, key []byte) (value []byte, found bool, err error) {
	// An iterator is quicker than Pebble's Get, which also ignores the filters of the last level.
	// Each family has its own, so that keys which are asked for in order find it in the right block.
	it := d.points[family]
	if it == nil {
		if it, err = d.newIterator(&pebble.IterOptions{UseL6Filters: true}); err != nil {
			return nil, false, err
		}
		d.points[family] = it
	}
	if !it.SeekPrefixGE(key) {
		return nil, false, it.Error()
	}
	value, err = it.ValueAndErr()
	return value, err == nil, err
}

// seek returns an iterator at the first key with the prefix that is not below from. Pass it to release.
func (d *disk) seek(prefix, from []byte) (it *pebble.Iterator, err error) {
	if last := len(d.idle) - 1; last >= 0 {
		it, d.idle = d.idle[last], d.idle[:last]
	} else if it, err = d.newIterator(nil); err != nil {
		return nil, err
	}
	var room [64]byte
	it.SetBounds(prefix, after(room[:0], prefix))
	it.ResetStats()
	it.SeekGE(from)
	return it, nil
}

// release charges the family for the dead entries that the iterator has stepped over.
func (d *disk) release(f *family, it *pebble.Iterator) error {
	steps := it.Stats().ForwardStepCount
	f.wasted += stepBytes * int64(max(0, steps[pebble.InternalIterCall]-steps[pebble.InterfaceCall]))
	d.idle = append(d.idle, it)
	return it.Error()
}

// first appends the first key with the prefix that is not below from, if there is one.
func (d *disk) first(f *family, dst, prefix, from []byte) ([]byte, error) {
	if !d.exists {
		return dst, nil
	}
	it, err := d.seek(prefix, from)
	if err != nil {
		return dst, err
	}
	if it.Valid() {
		dst = append(dst, it.Key()...)
	}
	return dst, d.release(f, it)
}

// after appends the least key above all that start with prefix. It returns nil if there is none.
func after(dst, prefix []byte) []byte {
	for last := len(prefix) - 1; last >= 0; last-- {
		if prefix[last] != 0xff {
			return append(append(dst, prefix[:last]...), prefix[last]+1)
		}
	}
	return nil
}

type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Warn("local cache", "error", fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
