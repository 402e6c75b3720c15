package keysort

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, count := range []int{0, 1, 3, 100, 20_000} {
		keys, got := make([][]byte, count), make([]uint32, count)
		for i := range keys {
			for range random.IntN(14) {
				keys[i] = append(keys[i], "\x00\x00\x00\x01\xff"[random.IntN(5)])
			}
			got[i] = uint32(i)
		}
		want := slices.Clone(got)
		slices.SortStableFunc(want, func(a, b uint32) int { return bytes.Compare(keys[a], keys[b]) })
		random.Shuffle(count, func(i, j int) { got[i], got[j] = got[j], got[i] })
		Sort(got, func(i uint32) []byte { return keys[i] })
		require.Equal(t, want, got)
	}
}
