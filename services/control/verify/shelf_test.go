package verify

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/problem"
)

func TestShelvesBehaveAsOrderedMaps(t *testing.T) {
	for seed := range uint64(12) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		d := newDisk(dir, "", budget{pending: 4 << 10 << (seed % 6), merging: int(seed%4) * aheadBytes})
		shelves, model := []*shelf{d.newShelf(), d.newShelf()}, map[string][2]string{}
		// Keys share long starts, are starts of each other, and are now and then longer than a block.
		randomKey := func() string {
			return strings.Repeat("k", []int{0, 1, 20, 20, 20, 20, 20, 3 * blockBytes * (random.IntN(40) / 39)}[random.IntN(8)]) + fmt.Sprint(random.IntN(900))
		}
		for n := range 8000 {
			key, side := randomKey(), random.IntN(2)
			values := model[key]
			switch op := random.IntN(1000); {
			case op < 2:
				for range 50 {
					key = randomKey()
					require.Equal(t, model[key][side], string(shelves[side].get([]byte(key))), "seed %d", seed)
				}
				continue
			case op < 200:
				values[side] = ""
			default:
				values[side] = strings.Repeat(fmt.Sprint(n), 1+random.IntN(30))
			}
			shelves[side].set([]byte(key), []byte(values[side]))
			if model[key] = values; values == [2]string{} {
				delete(model, key)
			}
		}
		var keys []string
		require.NoError(t, merge(t.Context(), shelves[0], shelves[1], func(key, a, b []byte) error {
			require.Equal(t, model[string(key)], [2]string{string(a), string(b)}, "seed %d", seed)
			keys = append(keys, string(key))
			return nil
		}))
		require.Equal(t, slices.Sorted(maps.Keys(model)), keys, "seed %d", seed)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, merge(ctx, d.newShelf(), shelves[1], func(_, _, _ []byte) error { return nil }), context.Canceled)
		require.NoError(t, d.close())
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestAFailedDiskIsNeverTakenForAnEmptyOne(t *testing.T) {
	for _, damage := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 3) }} {
		s := newDisk(t.TempDir(), "", budget{}).newShelf()
		s.set([]byte("key"), []byte("value"))
		require.NoError(t, damage(s.piles[0].path))
		require.Equal(t, "verify.disk", problem.As(s.each(t.Context(), func(_, _ []byte) error { return nil })).Code)
	}
}
