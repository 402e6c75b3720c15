package store

import (
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// All the stores of a process share this much block cache.
const blockCacheBytes = 48 << 20

// Pebble counts memtables against the cache, so a few busy stores would leave
// no room for blocks. The cache is therefore made huge, and all of it that
// memtables and blockCacheBytes do not account for is held in reserve.
const nominalCacheBytes = 1 << 40

type memory struct {
	cache     *pebble.Cache
	mu        sync.Mutex
	memtables int
	release   func()
}

var sharedMemory = sync.OnceValue(func() *memory {
	m := &memory{cache: pebble.NewCache(nominalCacheBytes), release: func() {}}
	m.add(0)
	return m
})

func (m *memory) add(memtables int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.memtables += memtables
	m.release()
	m.release = m.cache.Reserve(nominalCacheBytes - blockCacheBytes - m.memtables)
}

// memoryShare is one store's memtables, as last measured.
type memoryShare struct {
	bytes int
	at    time.Time
}

func (s *memoryShare) measure(db *pebble.DB) {
	if time.Since(s.at) > time.Second/4 {
		memtables := db.Metrics().MemTable
		s.set(int(memtables.Size + memtables.ZombieSize))
		s.at = time.Now()
	}
}

func (s *memoryShare) set(bytes int) {
	if bytes != s.bytes {
		sharedMemory().add(bytes - s.bytes)
		s.bytes = bytes
	}
}
