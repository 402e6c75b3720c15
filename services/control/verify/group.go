package verify

import (
	"errors"
	"os"

	"braid/pkg/plan"
	"braid/pkg/sql/agg"
	"braid/pkg/store"
)

// entryBytes is what an entry costs in memory beside its key and value.
const entryBytes = 80

// group is the state of one group at a time. It moves to a store if it outgrows its memory.
type group struct {
	plan.Group
	memory agg.Memory
	limit  int
	// bytes is no less than what memory holds.
	bytes int
	dir   string
	store *store.Store
}

func newGroup(dir string, limit int) *group {
	memory := agg.NewMemory()
	return &group{Group: memory, memory: memory, dir: dir, limit: limit}
}

func (g *group) Set(key, value []byte) {
	g.bytes += len(key) + len(value) + entryBytes
	g.Group.Set(key, value)
}

// bound is called after each member.
func (g *group) bound() (err error) {
	if g.bytes < g.limit {
		return nil
	}
	if g.bytes = 0; g.store != nil {
		return g.store.Commit()
	}
	for key, value := range g.memory.Scan(nil) {
		g.bytes += len(key) + len(value) + entryBytes
	}
	if g.bytes < g.limit/2 {
		return nil
	}
	if g.store, err = store.Open(nil, g.dir); err != nil {
		return err
	}
	g.Group = g.store.Space([]byte{'g'})
	for key, value := range g.memory.Scan(nil) {
		g.Group.Set(key, value)
	}
	g.memory.Clear()
	return nil
}

// clear makes it ready for the next group, and returns any failure that spoilt this one.
func (g *group) clear() (err error) {
	if g.store != nil {
		err = errors.Join(g.store.Close(), os.RemoveAll(g.dir))
	}
	g.memory.Clear()
	g.Group, g.store, g.bytes = g.memory, nil, 0
	return err
}
