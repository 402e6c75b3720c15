package join

import (
	"bytes"
	"encoding/binary"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/store"
)

// preloadedBytes is the size up to which a changed row is cached before anything asks for it.
const preloadedBytes = 1 << 10

// lookups holds the Lookup inputs. Every index entry has the whole row, so a probe is one read.
type lookups struct {
	store *store.Store
	stage *plan.Stage
	// cache has the answers to recent probes.
	cache *store.Cache
	// The rest is scratch space.
	key, was, now, id, probe []byte
	oldRow                   row.Row
}

// appendProbe starts a probe: an input and one of its indexes. The index key follows.
func appendProbe(dst []byte, input, index int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(input)), uint64(index-plan.Primary))
}

func (l *lookups) storeKey(probe, id []byte) []byte {
	l.key = append(append(append(l.key[:0], lookupSpace), probe...), id...)
	return l.key
}

// find returns the encoded rows that a probe matches, which are good until the next apply.
func (l *lookups) find(probe []byte, index int) []byte {
	if rows, hit := l.cache.Get(probe); hit {
		return rows
	}
	if l.now = l.now[:0]; index == plan.Primary {
		l.now, _ = l.store.Get(l.now, l.storeKey(probe, nil))
	} else {
		for _, value := range l.store.Scan(l.storeKey(probe, nil)) {
			l.now = append(l.now, value...)
		}
	}
	l.cache.Set(probe, l.now)
	rows, _ := l.cache.Get(probe)
	return rows
}

// apply stores a change, and passes each probe whose answer it alters to changed.
func (l *lookups) apply(c Change, changed func(probe []byte)) {
	input := &l.stage.Inputs[c.Input]
	l.id = row.AppendIdentity(l.id[:0], c.Row[:len(input.Key)]...)
	l.probe = append(appendProbe(l.probe[:0], c.Input, plan.Primary), l.id...)
	l.was, _ = l.store.Get(l.was[:0], l.storeKey(l.probe, nil))
	if l.now = l.now[:0]; !c.Deleted {
		l.now = row.Append(l.now, c.Row...)
	}
	if bytes.Equal(l.was, l.now) {
		return
	}
	l.write(nil, l.now)
	if len(l.now) <= preloadedBytes {
		l.cache.Set(l.probe, l.now)
	}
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
	l.cache.Forget(l.probe)
	if stored := l.storeKey(l.probe, id); len(value) == 0 {
		l.store.Delete(stored)
	} else {
		l.store.Set(stored, value)
	}
}
