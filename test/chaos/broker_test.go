package chaos

import (
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/bus"
	"braid/test/harness"
	"braid/test/stack"
)

// The client remembers a partition's leader epoch for minutes, and a restart raises it.
func TestQuietTopicIsReadableAfterItsLeaderChanges(t *testing.T) {
	t.Parallel()
	servers := harness.Private(t, stack.Kafka)
	cluster, err := bus.Connect(bus.Config{Brokers: servers.KafkaBrokers})
	require.NoError(t, err)
	defer cluster.Close()
	_, err = cluster.Ensure(t.Context(), bus.Topic{Name: "quiet", Partitions: 1})
	require.NoError(t, err)
	readEnd := func() error {
		_, err := cluster.Ends(t.Context(), bus.Partition{Topic: "quiet"})
		return err
	}
	harness.Eventually(t, readEnd)
	servers.Server(stack.Kafka).Kill()
	servers.Server(stack.Kafka).Start()
	harness.Eventually(t, readEnd)
}
