package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// A map is the model: reads see the open batch, and a restart only what was committed.
func TestStoreMatchesAMap(t *testing.T) {
	random, fs := rand.New(rand.NewPCG(1, 0)), vfs.NewMem()
	s, err := Open(fs, "")
	require.NoError(t, err)
	committed, open := map[string]string{}, map[string]string{}
	for step := range 5000 {
		prefix := fmt.Sprint("a key longer than the sorted head ", random.IntN(3))
		key := fmt.Sprint(prefix, random.IntN(20))
		switch random.IntN(20) {
		case 0:
			require.NoError(t, s.Commit())
			committed = maps.Clone(open)
		case 1:
			if step%10 == 0 {
				require.NoError(t, s.Close())
				s, err = Open(fs, "")
				require.NoError(t, err)
			}
			s.Abandon()
			open = maps.Clone(committed)
		case 2, 3, 4:
			s.Delete([]byte(key))
			delete(open, key)
		case 5, 6:
			var want, got []string
			for _, k := range slices.Sorted(maps.Keys(open)) {
				if strings.HasPrefix(k, prefix) {
					want = append(want, k+"="+open[k])
				}
			}
			for k, v := range s.Scan([]byte(prefix), false) {
				got = append(got, string(k)+"="+string(v))
			}
			require.Equal(t, want, got, "step %d", step)
		default:
			value, found := s.Get(nil, []byte(key))
			want, present := open[key]
			require.Equal(t, []any{want, present}, []any{string(value), found}, "step %d", step)
			open[key] = strings.Repeat("v", step%7)
			s.Set([]byte(key), []byte(open[key]))
		}
	}
	require.NoError(t, s.Close())
}
