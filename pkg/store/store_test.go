package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// model is what a store should hold, beside the store.
type model struct {
	*testing.T
	*rand.Rand
	fs    *vfs.MemFS
	store *Store
	// committed is as of the last Commit. In open and blind, nil is a deletion.
	committed   map[string]string
	open, blind map[string]*string
	doomed      []string
	// history has the commits that a crash may go back to.
	history []map[string]string
	// young keeps the store from being reopened or rested, which ends its sieves.
	young bool
}

var testPrefixes = []string{"a", "a\x00", "b", "b prefix of several heads ", "c\xff", "\x00"}

func (m *model) prefix() string { return testPrefixes[m.IntN(len(testPrefixes))] }

func (m *model) key() string {
	return m.prefix() + strings.Repeat("\x00", m.IntN(2)) + fmt.Sprint(m.IntN(1+m.IntN(300)))
}

func (m *model) value() *string {
	size := m.IntN(4)
	switch chance := m.IntN(400); {
	case chance < 100:
		return nil
	case chance == 100:
		size = chunkBytes - 20 + m.IntN(40)
	case chance < 120:
		size = longLengths - 2 + m.IntN(4)
	}
	return new(strings.Repeat(fmt.Sprint(m.IntN(10)), size))
}

func overlay(base map[string]string, writes map[string]*string) map[string]string {
	base = maps.Clone(base)
	for key, value := range writes {
		if delete(base, key); value != nil {
			base[key] = *value
		}
	}
	return base
}

func (m *model) write() {
	key, value := m.key(), m.value()
	writes, set, remove := m.open, m.store.Set, m.store.Delete
	_, isOpen := m.open[key]
	if _, isBlind := m.blind[key]; isBlind || !isOpen && m.IntN(2) == 0 {
		writes, set, remove = m.blind, m.store.SetBlind, m.store.DeleteBlind
	}
	if writes[key] = value; value == nil {
		remove([]byte(key))
	} else {
		set([]byte(key), []byte(*value))
	}
}

func (m *model) commit() {
	require.NoError(m, m.store.Commit())
	m.committed = maps.Clone(m.committed)
	for _, prefix := range m.doomed {
		maps.DeleteFunc(m.committed, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	}
	m.committed = overlay(overlay(m.committed, m.blind), m.open)
	m.history = append(m.history, m.committed)
	m.abandon()
}

func (m *model) abandon() {
	m.open, m.blind, m.doomed = map[string]*string{}, map[string]*string{}, nil
}

func (m *model) reopen() {
	var err error
	m.store, err = Open(m.fs, "store")
	require.NoError(m, err)
	m.abandon()
}

func (m *model) crash() {
	survivor := m.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * m.IntN(3), RNG: m.Rand})
	require.NoError(m, m.store.Close())
	m.fs = survivor
	m.reopen()
	m.committed = map[string]string{}
	for _, prefix := range testPrefixes {
		for key, value := range m.store.Scan([]byte(prefix)) {
			m.committed[string(key)] = string(value)
		}
	}
	require.True(m, slices.ContainsFunc(m.history, func(past map[string]string) bool { return maps.Equal(past, m.committed) }),
		"a crash left what no commit since the last save did")
	m.saved()
}

func (m *model) saved() { m.history = []map[string]string{m.committed} }

func keysOf(all map[string]string, prefix, from string) (keys []string) {
	for key := range all {
		if strings.HasPrefix(key, prefix) && key >= from {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (m *model) requireScan(want map[string]string, prefix string, scan iter.Seq2[[]byte, []byte], meanwhile func()) {
	var keys []string
	for key, value := range scan {
		keys = append(keys, string(key))
		require.True(m, want[string(key)] == string(value), "key %q", key)
		meanwhile()
	}
	require.Equal(m, keysOf(want, prefix, ""), keys)
}

func (m *model) step() {
	prefix := m.prefix()
	switch chance := m.IntN(200); {
	case chance == 2, chance <= 3 && m.young:
		require.NoError(m, m.store.Save())
		m.saved()
	case chance == 0:
		require.NoError(m, m.store.Close())
		m.reopen()
		m.saved()
	case chance == 1:
		m.crash()
	case chance == 3:
		_, err := m.store.Rest()
		require.NoError(m, err)
	case chance == 4:
		m.requireScan(m.committed, prefix, m.store.Snapshot([]byte(prefix)), func() {
			if m.write(); m.IntN(20) == 0 {
				m.commit()
			}
		})
	case chance < 7:
		m.store.Abandon()
		m.abandon()
	case chance < 11:
		prefix += fmt.Sprint(m.IntN(4))[:m.IntN(2)]
		m.store.DeletePrefix([]byte(prefix))
		m.doomed = append(m.doomed, prefix)
	case chance < 35:
		m.commit()
	case chance < 45:
		m.requireScan(overlay(m.committed, m.open), prefix, m.store.Scan([]byte(prefix)), func() {})
	case chance < 55:
		var keys []string
		from := m.key()
		for key := range m.store.Committed([]byte(prefix), []byte(from)) {
			keys = append(keys, string(key))
		}
		require.Equal(m, keysOf(m.committed, prefix, from), keys)
	case chance < 100:
		key := m.key()
		want, present := m.committed[key]
		if written, isOpen := m.open[key]; isOpen {
			want, present = *cmp.Or(written, new("")), written != nil
		}
		value, found := m.store.Get(nil, []byte(key))
		require.True(m, want == string(value) && present == found, "key %q", key)
	default:
		for range 1 + m.IntN(1+m.IntN(20)) {
			m.write()
		}
	}
}

// Reads see the open batch, a restart what was committed, and a crash some whole commit since the last save.
func TestStoreMatchesAMap(t *testing.T) {
	defer func(limit int64) { bufferBudget.limit = limit }(bufferBudget.limit)
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			bufferBudget.limit = 256 << 10 << (2 * seed)
			m := &model{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), fs: vfs.NewCrashableMem(), committed: map[string]string{}}
			m.reopen()
			m.saved()
			for step := range 4000 {
				m.young = step < 1000
				m.step()
			}
			require.NoError(t, m.store.Close())
			require.Zero(t, bufferBudget.total.Load()+sieveBudget.total.Load())
		})
	}
}

func TestRangesThatAreLoadedInOrderDoNotOverlapOnDisk(t *testing.T) {
	s, err := Open(vfs.NewMem(), "")
	require.NoError(t, err)
	const saves, ranges, each = 4, 3, 200
	value := bytes.Repeat([]byte("v"), 2*smallBytes/each)
	key := func(of, n int) []byte { return fmt.Appendf(nil, "r%d-%04d", of, n) }
	for n := range saves * each {
		for of := range ranges {
			s.Set(key(of, n), value)
		}
		if n%each == each-1 {
			require.NoError(t, cmp.Or(s.Commit(), s.Save()))
		}
	}
	require.Zero(t, s.disk.depth)
	count := 0
	for got, stored := range s.Scan([]byte("r")) {
		require.Equal(t, key(count/(saves*each), count%(saves*each)), got)
		require.Equal(t, value, stored)
		count++
	}
	require.Equal(t, saves*ranges*each, count)
	require.NoError(t, s.Close())
}

func TestScansGetTheirFilesMerged(t *testing.T) {
	s, err := Open(vfs.NewMem(), "")
	require.NoError(t, err)
	const saves, groups = 5, 100
	for n := range saves {
		for group := range groups {
			s.Set([]byte{'g', byte(group), byte(n)}, []byte("v"))
		}
		require.NoError(t, cmp.Or(s.Commit(), s.Save()))
	}
	require.Equal(t, saves-1, s.disk.depth)
	for deadline := time.Now().Add(time.Minute); s.disk.depth > 0; s.disk.measure() {
		require.True(t, time.Now().Before(deadline))
		for group := range groups {
			count := 0
			for range s.Scan([]byte{'g', byte(group)}) {
				count++
			}
			require.Equal(t, saves, count)
		}
		require.NoError(t, s.Commit())
	}
	require.NoError(t, s.Close())
}

func TestDeletedKeysAreMergedAwayOnceScansPassThem(t *testing.T) {
	s, err := Open(vfs.NewMem(), "")
	require.NoError(t, err)
	const keys = 50_000
	key := func(n int) []byte { return binary.BigEndian.AppendUint32([]byte{'g'}, uint32(n)) }
	for n := range keys {
		s.SetBlind(key(n), nil)
	}
	require.NoError(t, cmp.Or(s.Commit(), s.Save()))
	for n := range keys - 1 {
		s.DeleteBlind(key(n))
	}
	require.NoError(t, cmp.Or(s.Commit(), s.Save()))
	full := s.disk.bytes
	// The seeks alone would take hundreds of scans to pay for a merge.
	for range 5 {
		require.True(t, s.Holds([]byte{'g'}))
		require.NoError(t, s.Commit())
	}
	require.NotNil(t, s.disk.merged)
	<-s.disk.merged
	s.disk.measure()
	require.Less(t, s.disk.bytes, full/10)
	require.NoError(t, s.Close())
}

func TestStoresShareTheirMemory(t *testing.T) {
	stores, value := make([]*Store, 5), make([]byte, 10<<10)
	for i := range stores {
		var err error
		stores[i], err = Open(vfs.NewMem(), "")
		require.NoError(t, err)
	}
	for n := range 8000 {
		s, key := stores[n%len(stores)], fmt.Append(nil, "k", n)
		s.Set(key, value)
		s.Cache().Set(key, value)
		require.NoError(t, s.Commit())
		cached, _ := s.Cache().Get(key)
		require.Len(t, cached, len(value))
		require.Less(t, bufferBudget.total.Load(), bufferBudget.limit*5/4)
		require.Less(t, cacheBudget.total.Load(), cacheBudget.limit*5/4)
	}
	for _, s := range stores {
		_, err := s.Rest()
		require.NoError(t, err)
		require.Greater(t, s.DiskBytes(), int64(15<<20))
	}
	require.Zero(t, bufferBudget.total.Load()+cacheBudget.total.Load())
	for _, s := range stores {
		require.NoError(t, s.Close())
	}
	require.Nil(t, blockCache.cache)
}

func TestFilesThatVanishAtRestAreDamage(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(nil, dir)
	require.NoError(t, err)
	s.Set([]byte("k"), []byte("v"))
	require.NoError(t, cmp.Or(s.Commit(), s.Save()))
	_, err = s.Rest()
	require.NoError(t, err)
	_, err = Open(nil, dir)
	require.Error(t, err, "a resting store keeps its folder")
	require.NoError(t, os.RemoveAll(dir))
	s.Get(nil, []byte("k"))
	require.ErrorIs(t, s.Close(), ErrDamaged)
}
