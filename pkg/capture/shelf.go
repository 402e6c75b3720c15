package capture

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// shelvedRecord is the size from which a cached record gets a file of its own.
// In the store it would pass through write buffers, compactions and a block cache.
const shelvedRecord = 16 << 10

// shelf keeps the cache's largest records. A file only ever gets a record that Kafka
// has committed, and one that a crash has torn or left behind fails its checksum.
// A key is a table's idPrefix and whatever follows it.
type shelf struct {
	dir string
	// used says that there may be files.
	used bool
	// changes has what the next commit writes: a part of pending, or no bytes for a removal.
	changes map[string]extent
	pending []byte
	read    bytes.Buffer
}

type extent struct{ from, to int }

func openShelf(dir string) *shelf {
	_, err := os.Stat(dir)
	return &shelf{dir: dir, used: err == nil, changes: map[string]extent{}}
}

func (s *shelf) tableDir(prefix []byte) string {
	topic, _, _ := bytes.Cut(prefix, []byte{0})
	return filepath.Join(s.dir, fmt.Sprintf("%.8x", sha256.Sum256(topic)))
}

func (s *shelf) path(key []byte) string {
	hash := sha256.Sum256(key)
	return filepath.Join(s.tableDir(key), fmt.Sprintf("%x", hash[:1]), fmt.Sprintf("%x", hash[1:16]))
}

// put returns the record's checksum.
func (s *shelf) put(key, record []byte) uint32 {
	s.changes[string(key)] = extent{len(s.pending), len(s.pending) + len(record)}
	s.pending, s.used = append(s.pending, record...), true
	return crc32.ChecksumIEEE(record)
}

func (s *shelf) remove(key []byte) {
	if s.used {
		s.changes[string(key)] = extent{}
	}
}

// get returns a record, which is good until the next get, or nil if the shelf does not have it whole.
func (s *shelf) get(key []byte, checksum uint32) []byte {
	s.read.Reset()
	if at, changed := s.changes[string(key)]; changed {
		s.read.Write(s.pending[at.from:at.to])
	} else if file, err := os.Open(s.path(key)); err == nil {
		_, _ = s.read.ReadFrom(file) // the checksum tells
		file.Close()
	}
	if s.read.Len() == 0 || crc32.ChecksumIEEE(s.read.Bytes()) != checksum {
		return nil
	}
	return s.read.Bytes()
}

func (s *shelf) commit() error {
	for key, at := range s.changes {
		if err := replaceFile(s.path([]byte(key)), s.pending[at.from:at.to]); err != nil {
			return fmt.Errorf("local cache: %w", err)
		}
	}
	clear(s.changes)
	if s.pending = s.pending[:0]; cap(s.pending) > 2*keptBuffer {
		s.pending, s.read = nil, bytes.Buffer{}
	}
	return nil
}

// replaceFile removes the file if data is empty. It writes in place, because file systems flush a file that is emptied or renamed over.
func replaceFile(path string, data []byte) error {
	if len(data) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}

// clear removes a table's files.
func (s *shelf) clear(prefix []byte) error { return os.RemoveAll(s.tableDir(prefix)) }
