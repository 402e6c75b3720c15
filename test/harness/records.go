package harness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Produce writes records as another program would, from pairs of key and value. An empty one is null.
func (s *Servers) Produce(topic string, keysAndValues ...string) {
	s.t.Helper()
	producer, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers": s.KafkaBrokers, "log_level": 3, "enable.idempotence": true,
		"go.events.channel.size": 16, "go.produce.channel.size": 1,
	})
	must(s.t, err)
	defer producer.Close()
	orNull := func(text string) []byte { return append([]byte(nil), text...) }
	delivered := make(chan kafka.Event, len(keysAndValues))
	for i := 0; i < len(keysAndValues); i += 2 {
		must(s.t, producer.Produce(&kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: kafka.PartitionAny},
			Key:            orNull(keysAndValues[i]), Value: orNull(keysAndValues[i+1]),
		}, delivered))
	}
	for range len(keysAndValues) / 2 {
		must(s.t, (<-delivered).(*kafka.Message).TopicPartition.Error)
	}
}

// ReadTopic returns a topic's committed records up to its present end, by partition and then offset.
func (s *Servers) ReadTopic(topic string) []*kafka.Message {
	s.t.Helper()
	consumer := s.consumer("read_committed")
	defer consumer.Close()
	partitions, err := partitionsAt(consumer, topic, kafka.OffsetBeginning)
	must(s.t, err)
	// Reading to the high watermarks waits out open transactions, which hide committed records behind them.
	ends := s.highWatermarks(topic)
	must(s.t, consumer.Assign(partitions))

	var records []*kafka.Message
	for deadline := time.Now().Add(Patience); len(ends) > 0; {
		if time.Now().After(deadline) {
			s.t.Fatalf("read topic %s: these partitions did not reach these offsets: %v", topic, ends)
		}
		switch event := consumer.Poll(100).(type) {
		case *kafka.Message:
			records = append(records, event)
		case kafka.PartitionEOF:
			if event.Offset >= ends[event.Partition] {
				delete(ends, event.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kafka.Message) int {
		return cmp.Compare(a.TopicPartition.Partition, b.TopicPartition.Partition)
	})
	return records
}

// AwaitTransactions returns once a topic has no open transaction. Kafka answers a commit before
// it writes the markers, each of which takes an offset, so a test that counts offsets must wait.
func (s *Servers) AwaitTransactions(topic string) {
	s.t.Helper()
	all, committed := s.consumer("read_uncommitted"), s.consumer("read_committed")
	defer all.Close()
	defer committed.Close()
	Eventually(s.t, func() error {
		stable, err := endsOf(committed, topic)
		if err != nil {
			return err
		}
		high, err := endsOf(all, topic)
		if err == nil && !maps.Equal(stable, high) {
			err = fmt.Errorf("topic %s ends at %v, and has open transactions from %v", topic, high, stable)
		}
		return err
	})
}

func (s *Servers) consumer(isolation string) *kafka.Consumer {
	s.t.Helper()
	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": s.KafkaBrokers, "group.id": UniqueName(), "enable.auto.commit": false,
		"isolation.level": isolation, "enable.partition.eof": true,
		"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10, "log_level": 3,
	})
	must(s.t, err)
	return consumer
}

func (s *Servers) highWatermarks(topic string) (ends map[int32]kafka.Offset) {
	s.t.Helper()
	consumer := s.consumer("read_uncommitted")
	defer consumer.Close()
	Eventually(s.t, func() (err error) { // a new topic's partitions take a moment to get a leader
		ends, err = endsOf(consumer, topic)
		return err
	})
	return ends
}

// endsOf returns a topic's ends at the client's isolation level. The admin client's call for this can crash the process.
func endsOf(client *kafka.Consumer, topic string) (map[int32]kafka.Offset, error) {
	partitions, err := partitionsAt(client, topic, kafka.OffsetEnd)
	if err != nil {
		return nil, err
	}
	answers, err := client.OffsetsForTimes(partitions, kafkaTimeoutMs)
	ends := map[int32]kafka.Offset{}
	for _, answer := range answers {
		if answer.Error != nil || answer.Offset < 0 {
			return nil, fmt.Errorf("no end is known of %v", answer)
		}
		ends[answer.Partition] = answer.Offset
	}
	return ends, err
}

// partitionsAt lists all of a topic's partitions, each with the given offset.
func partitionsAt(client *kafka.Consumer, topic string, offset kafka.Offset) (partitions []kafka.TopicPartition, err error) {
	metadata, err := client.GetMetadata(&topic, false, kafkaTimeoutMs)
	if err == nil {
		err = failure(metadata.Topics[topic].Error)
	}
	if err != nil {
		return nil, fmt.Errorf("describe topic %s: %w", topic, err)
	}
	for _, partition := range metadata.Topics[topic].Partitions {
		partitions = append(partitions, kafka.TopicPartition{Topic: &topic, Partition: partition.ID, Offset: offset})
	}
	return partitions, nil
}
