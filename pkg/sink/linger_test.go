package sink

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

// joined is what a partition gets of one joiner transaction: a sorted run from each of four shards, all over the same keys.
func joined(from, to, count int) *chunk {
	var c chunk
	for shard := range 4 {
		for i := shard; i < count; i += 4 {
			c.changes = append(c.changes, Change{identity: binary.BigEndian.AppendUint32(nil, uint32(from+i*(to-from)/count))})
		}
	}
	return &c
}

func TestOnlyARewriteClimbs(t *testing.T) {
	climbs := func(chunks ...*chunk) bool {
		b := batch{limit: usualBatch}
		for _, c := range chunks {
			b.add(c)
		}
		return b.climbs()
	}
	require.True(t, climbs(joined(0, 20_000, 2000), joined(20_000, 40_000, 2000)))
	require.False(t, climbs(joined(0, 1_000_000, 4000)), "one scattered batch")
	require.False(t, climbs(joined(0, 1_000_000, 2000), joined(0, 1_000_000, 2000)), "two of them")
	require.False(t, climbs(joined(0, 2000, 200), joined(2000, 4000, 200)), "too few to tell")
}
