package sink

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/sink"
	"braid/test/harness"
	"braid/test/stack"
)

func TestMongoSharedTransactions(t *testing.T) {
	t.Parallel()
	const partitions = 4
	s, ctx := mongoStore{harness.Private(t, stack.Mongo).Mongo(), t}, t.Context()
	target := s.open(t, partitions, false)
	s.Refuse("bad")
	var writers [partitions]sink.Writer
	var claimed [partitions]sink.Checkpoint
	for p := range int32(partitions) {
		writers[p], claimed[p] = target.claim(sink.Checkpoint{Partition: p})
	}
	// together has each partition store a name at an offset. Partition 0 hosts, and the server holds it up until all have joined.
	together := func(offset int64, names ...string) (outcomes [partitions]string) {
		met := s.fail(1, bson.M{"failCommands": bson.A{"update"}, "blockConnection": true, "blockTimeMS": 2000})
		var all sync.WaitGroup
		for p, next := range claimed {
			next.Offset = offset
			all.Go(func() {
				rejects, err := writers[p].Apply(ctx, target.put(p, names[p]), next)
				outcomes[p] = fmt.Sprint(len(rejects), " ", err)
			})
			if p == 0 {
				met()
			}
		}
		all.Wait()
		return outcomes
	}
	offsets := func() (offsets []int64) {
		state, err := target.State(ctx)
		require.NoError(t, err)
		for _, c := range state.Checkpoints {
			offsets = append(offsets, c.Offset)
		}
		return offsets
	}
	const stored, rejected = "0 <nil>", "1 <nil>"
	fenced := "0 " + sink.ErrFenced.Error()

	require.Equal(t, [...]string{stored, stored, stored, stored}, together(1, "a", "a", "a", "a"))
	require.Equal(t, []int64{1, 1, 1, 1}, offsets())
	transactions, err := s.DB.Client().Database("local").Collection("oplog.rs").CountDocuments(ctx, bson.M{"o.applyOps.ns": s.Name + "." + collection})
	require.NoError(t, err)
	require.EqualValues(t, 1, transactions)

	require.Equal(t, [...]string{stored, stored, rejected, stored}, together(2, "b", "b", "bad", "b"))
	require.Equal(t, []int64{2, 2, 1, 2}, offsets())
	require.Equal(t, map[int]string{0: "b", 1: "b", 2: "a", 3: "b"}, s.People())

	heir := target.rival(s)
	heir.claim(claimed[2])
	require.Equal(t, [...]string{stored, stored, fenced, stored}, together(3, "c", "c", "c", "c"))
	require.Equal(t, []int64{3, 3, 1, 3}, offsets())
	require.Equal(t, map[int]string{0: "c", 1: "c", 2: "a", 3: "c"}, s.People())

	heir.claim(claimed[0])
	require.Equal(t, [...]string{fenced, stored, fenced, stored}, together(4, "d", "d", "d", "d"))
	require.Equal(t, map[int]string{0: "c", 1: "d", 2: "a", 3: "d"}, s.People())
}

// A frozen host holds its guests' checkpoints under a session that is written down only in its own.
func TestMongoClaimEndsTheHostsTransaction(t *testing.T) {
	t.Parallel()
	s, ctx := mongoStore{harness.Mongo(t), t}, t.Context()
	target := s.open(t, 3, false)
	_, guest := target.claim(sink.Checkpoint{Partition: 0})
	target.claim(sink.Checkpoint{Partition: 1})
	target.rival(s).claim(sink.Checkpoint{Partition: 2})
	host, stranger := s.freeze(1, 0), s.freeze(2)

	_, c := target.rival(s).claim(guest)
	require.Zero(t, c.Offset)
	require.Error(t, host.CommitTransaction(ctx))
	require.NoError(t, stranger.CommitTransaction(ctx), "another replica's transaction was ended too")
}
