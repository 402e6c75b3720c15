package store

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// A process has this much memory, however many stores and caches it has.
var (
	bufferBudget = budget{limit: 24 << 20}
	cacheBudget  = budget{limit: 20 << 20}
	sieveBudget  = budget{limit: 8 << 20}
	blockCache   = sharedBlocks{bytes: 16 << 20}
)

// smallBytes is too little to be worth a file, or a say in a budget.
const smallBytes = 128 << 10

// budget is memory that its holders share. None can free another's, so each frees its own when it is told to.
type budget struct {
	limit          int64
	total, holders atomic.Int64
}

// share is what one holder has of a budget.
type share int64

// hold records a holder's bytes, and reports whether it should free them: the
// budget is spent, and the holder has at least half of an even share.
func (s *share) hold(b *budget, bytes int) (over bool) {
	was, now := int64(*s), int64(bytes)
	if now < smallBytes {
		now = 0
	}
	if now != was {
		*s = share(now)
		b.total.Add(now - was)
		b.holders.Add(min(now, 1) - min(was, 1))
	}
	return now > 0 && b.total.Load() > b.limit && 2*now*b.holders.Load() >= b.limit
}

// sharedBlocks is Pebble's block cache, which exists only while a database is open.
type sharedBlocks struct {
	bytes int64
	mu    sync.Mutex
	cache *pebble.Cache
	users int
}

func (b *sharedBlocks) take() *pebble.Cache {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.users++; b.users == 1 {
		b.cache = pebble.NewCache(b.bytes)
	}
	return b.cache
}

func (b *sharedBlocks) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.users--; b.users == 0 {
		b.cache.Unref()
		b.cache = nil
	}
}
