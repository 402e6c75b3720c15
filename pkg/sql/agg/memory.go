package agg

import (
	"bytes"
	"iter"

	"github.com/google/btree"
)

// Memory is a plan.Group for an aggregate that lasts for one rendering.
type Memory struct{ tree *btree.BTreeG[pair] }

type pair struct{ key, value []byte }

// NewMemory returns an empty group.
func NewMemory() Memory {
	const degree = 8
	return Memory{btree.NewG(degree, func(a, b pair) bool { return bytes.Compare(a.key, b.key) < 0 })}
}

// Clear empties the group.
func (m Memory) Clear() { m.tree.Clear(true) }

// Get implements plan.Group.
func (m Memory) Get(key []byte) ([]byte, bool) {
	p, found := m.tree.Get(pair{key: key})
	return p.value, found
}

// Set implements plan.Group.
func (m Memory) Set(key, value []byte) {
	both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	m.tree.ReplaceOrInsert(pair{both[:len(key):len(key)], both[len(key):]})
}

// Delete implements plan.Group.
func (m Memory) Delete(key []byte) { m.tree.Delete(pair{key: key}) }

// Scan implements plan.Group.
func (m Memory) Scan(prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		m.tree.AscendGreaterOrEqual(pair{key: prefix}, func(p pair) bool { return bytes.HasPrefix(p.key, prefix) && yield(p.key, p.value) })
	}
}
