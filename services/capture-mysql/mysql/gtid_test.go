package mysql

import (
	"slices"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestGTIDSetsAgreeWithPlainLists(t *testing.T) {
	anyGTID := rapid.Custom(func(t *rapid.T) gtid {
		return gtid{series{uuid.UUID{rapid.ByteMax(1).Draw(t, "server")}, rapid.SampledFrom([]string{"", "tag"}).Draw(t, "tag")}, rapid.Int64Range(1, 9).Draw(t, "number")}
	})
	setOf := func(list []gtid) (set gtidSet) {
		for _, g := range list {
			set = set.with(g)
		}
		return set
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b, probe := rapid.SliceOfN(anyGTID, 0, 40).Draw(t, "a"), rapid.SliceOfN(anyGTID, 0, 40).Draw(t, "b"), anyGTID.Draw(t, "probe")
		set := setOf(a)
		require.Equal(t, slices.Contains(a, probe), set.has(probe))
		require.Equal(t, setOf(slices.DeleteFunc(slices.Clone(a), func(g gtid) bool { return slices.Contains(b, g) })), set.minus(setOf(b)))
		parsed, err := parseGTIDs(set.String())
		require.NoError(t, err)
		require.Equal(t, set, parsed)

		at := position{done: set, last: witness{probe, 5}, table: 6, rows: 7, server: uuid.UUID{8}, progress: progress{1, 2, 3}}
		stored, err := parsePosition(at.appendTo(nil))
		require.NoError(t, err)
		require.Equal(t, at, stored)
	})
}
