package verify

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"braid/pkg/store"
)

func TestMergeMeetsEachKeyOnceInOrder(t *testing.T) {
	s, err := store.Open(vfs.NewMem(), "")
	require.NoError(t, err)
	defer s.Close()
	d, random := &disk{Store: s}, rand.New(rand.NewPCG(1, 0))
	for range 300 {
		shelves, model := []*shelf{d.newShelf(), d.newShelf()}, map[string][2]string{}
		for n := range random.IntN(12) {
			key, side := fmt.Sprint(random.IntN(12)), random.IntN(2)
			values := model[key]
			values[side] = fmt.Sprint(n)
			shelves[side].set([]byte(key), []byte(values[side]))
			model[key] = values
		}
		var keys []string
		require.NoError(t, merge(t.Context(), shelves[0], shelves[1], func(key, a, b []byte) error {
			require.Equal(t, model[string(key)], [2]string{string(a), string(b)})
			keys = append(keys, string(key))
			return nil
		}))
		require.Equal(t, slices.Sorted(maps.Keys(model)), keys)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	right := d.newShelf()
	right.set([]byte("k"), []byte("v"))
	require.ErrorIs(t, merge(ctx, d.newShelf(), right, func(_, _, _ []byte) error { return nil }), context.Canceled)
}
