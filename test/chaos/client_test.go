package chaos

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/pkg/bus"
	"braid/test/harness"
)

// Looking for a leader while other metadata arrives is where the Kafka client has freed memory twice.
func TestOffsetsAreAskedForWhileTopicsComeAndGo(t *testing.T) {
	t.Parallel()
	servers := harness.Shared(t)
	prefix := servers.TopicPrefix()
	cluster, err := bus.Connect(bus.Config{Brokers: servers.KafkaBrokers, Prefix: prefix})
	require.NoError(t, err)
	defer cluster.Close()
	ctx, stop := context.WithCancel(t.Context())
	var asking sync.WaitGroup
	defer asking.Wait()
	defer stop()
	name := func(n int) string { return fmt.Sprint(prefix, ".", n%3) }
	for n := range 6 {
		asking.Go(func() {
			for bus.Sleep(ctx, 10*time.Millisecond) == nil {
				_, _ = cluster.Ends(ctx, bus.Start(name(n), 0, 1).Partitions()...) // the topic may be gone
			}
		})
	}
	for n := range 9 {
		last := bus.Partition{Topic: name(n), ID: 1}
		require.NoError(t, cluster.DeleteTopics(ctx, last.Topic))
		_, err := cluster.Ensure(ctx, bus.Topic{Name: last.Topic, Partitions: 2})
		require.NoError(t, err)
		ends, err := cluster.Ends(ctx, last)
		require.NoError(t, err)
		require.Equal(t, bus.Offsets{last: 0}, ends)
	}
}
