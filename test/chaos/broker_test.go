package chaos

import (
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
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

// To a reader, a transaction whose markers the broker has lost is one that stays open.
func TestHangingTransactionIsReported(t *testing.T) {
	t.Parallel()
	servers := harness.Shared(t)
	topic := servers.TopicPrefix()
	servers.MakeTopic(topic, 1, "delete")
	producer, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers": servers.KafkaBrokers, "transactional.id": topic, "transaction.timeout.ms": 300_000, "go.delivery.reports": false,
	})
	require.NoError(t, err)
	defer producer.Close()
	require.NoError(t, producer.InitTransactions(t.Context()))
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic}}, nil))
	producer.Flush(int(patience.Milliseconds()))

	cluster, err := bus.Connect(bus.Config{Brokers: servers.KafkaBrokers})
	require.NoError(t, err)
	defer cluster.Close()
	read := func() error {
		_, err := cluster.ReadToEnd(t.Context(), bus.Start(topic, 0), func([]bus.Record) error { return nil })
		return err
	}
	require.ErrorContains(t, read(), "a transaction has been open for over 30s in topic "+topic)
	require.NoError(t, producer.AbortTransaction(t.Context()))
	require.NoError(t, read())
}
