package join

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/VictoriaMetrics/fastcache"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/store"
)

// All engines share one cache of recent probes, outside Go's heap. Each has its
// own keys in it, since it also holds what a batch wrote but never committed.
var (
	probeCache = sync.OnceValue(func() *fastcache.Cache { return fastcache.New(32 << 20) })
	engines    atomic.Uint32
)

// lookups holds the Lookup inputs. Every index entry has the whole row, so a probe is one read.
type lookups struct {
	store *store.Store
	stage *plan.Stage
	cache *fastcache.Cache
	// key is the engine's number, lookupSpace, and then scratch space.
	key                 []byte
	was, now, id, probe []byte
	oldRow              row.Row
}

const engineBytes = 4

func (l *lookups) open(s *store.Store, stage *plan.Stage) {
	l.store, l.stage, l.cache = s, stage, probeCache()
	l.key = append(binary.BigEndian.AppendUint32(nil, engines.Add(1)), lookupSpace)
}

// appendProbe starts a probe: an input and one of its indexes. The index key follows.
func appendProbe(dst []byte, input, index int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(input)), uint64(index-plan.Primary))
}

// keys returns a probe's key in the cache and, with a row's identity, in the store.
func (l *lookups) keys(probe, id []byte) (cached, stored []byte) {
	l.key = append(append(l.key[:engineBytes+1], probe...), id...)
	return l.key[:len(l.key)-len(id)], l.key[engineBytes:]
}

// find appends the encoded rows that a probe matches.
func (l *lookups) find(dst, probe []byte, index int) []byte {
	cached, stored := l.keys(probe, nil)
	start := len(dst)
	dst, hit := l.cache.HasGet(dst, cached)
	if hit {
		return dst
	}
	if index == plan.Primary {
		dst, _ = l.store.Get(dst, stored)
	} else {
		for _, value := range l.store.Scan(stored, false) {
			dst = append(dst, value...)
		}
	}
	l.cache.Set(cached, dst[start:])
	return dst
}

// apply stores a change, and passes each probe whose answer it alters to changed.
func (l *lookups) apply(c Change, changed func(probe []byte)) {
	input := &l.stage.Inputs[c.Input]
	l.id = row.AppendIdentity(l.id[:0], c.Row[:len(input.Key)]...)
	l.probe = append(appendProbe(l.probe[:0], c.Input, plan.Primary), l.id...)
	l.was, l.now = l.find(l.was[:0], l.probe, plan.Primary), l.now[:0]
	if !c.Deleted {
		l.now = row.Append(l.now, c.Row...)
	}
	if bytes.Equal(l.was, l.now) {
		return
	}
	l.write(nil, l.now)
	cached, _ := l.keys(l.probe, nil)
	l.cache.Set(cached, l.now)
	changed(l.probe)

	l.oldRow = row.Decode(l.oldRow[:0], l.was)
	for i, index := range input.Indexes {
		move := func(r row.Row, value []byte) {
			var indexed bool
			if l.probe, indexed = index.Key(appendProbe(l.probe[:0], c.Input, i), r); indexed {
				l.write(l.id, value)
				changed(l.probe)
			}
		}
		if len(l.was) > 0 {
			move(l.oldRow, nil)
		}
		if !c.Deleted {
			move(c.Row, l.now)
		}
	}
}

// write sets the row under the current probe, or removes it if value is empty.
func (l *lookups) write(id, value []byte) {
	cached, stored := l.keys(l.probe, id)
	l.cache.Del(cached)
	if len(value) == 0 {
		l.store.Delete(stored)
	} else {
		l.store.Set(stored, value)
	}
}
