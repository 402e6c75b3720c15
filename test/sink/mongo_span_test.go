package sink

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/bus"
	"braid/test/harness"
)

// A backlog is stored in several transactions, and a crash between them leaves documents ahead of the checkpoint's offset.
func TestMongoSpanNeverGoesBack(t *testing.T) {
	t.Parallel()
	c, s := mongoTrial(t, harness.Shared(t), people)
	c.pipeline.StopOnError = true
	ids := c.start().idsIn(0, 40_000) // more than one span takes of its own accord
	c.put(ids[0], "newest")
	c.converged(0)
	c.pause()
	c.put(ids[0], "outdated")
	for _, id := range ids[1:] {
		c.put(id, "between")
	}
	c.put(ids[0], "newest")
	c.commit()

	first := bus.Partition{Topic: c.topic.Name}
	c.deploy.Servers.AwaitTransactions(c.topic.Name)
	ends, err := c.cluster.Ends(t.Context(), first)
	require.NoError(t, err)
	checkpoints, itsOwn := s.DB.Collection("_braid_checkpoints"), bson.M{"_id.partition": 0}
	_, err = checkpoints.UpdateOne(t.Context(), itsOwn, bson.M{"$set": bson.M{"reach": ends[first], "transactions": int64(0)}})
	require.NoError(t, err)

	c.Refuse("outdated") // writing it would stop the sink
	c.resume()
	c.converged(0)
	var stored struct{ Transactions int64 }
	require.NoError(t, checkpoints.FindOne(t.Context(), itsOwn).Decode(&stored))
	require.GreaterOrEqual(t, stored.Transactions, int64(10), "the span was not stored in parts")
}

// Sorted across transactions, each of these rows would want a value that a later transaction has yet to free.
func TestMongoSpanKeepsUniqueValuesInOrder(t *testing.T) {
	t.Parallel()
	c, s := mongoTrial(t, harness.Shared(t), people)
	ids := c.start().idsIn(0, 24_000)
	for i, id := range ids {
		c.put(id, fmt.Sprint("place ", i))
	}
	c.converged(0)
	s.RequireUniqueNames() // while the sink runs
	for i, id := range slices.Backward(ids) {
		c.put(id, fmt.Sprint("place ", i+1))
	}
	c.converged(0)
}
