package harness

import "github.com/confluentinc/confluent-kafka-go/v2/kafka"

// MakeTopic makes a topic as another program would, with "delete" or "compact" for its cleanup policy.
func (s *Servers) MakeTopic(topic string, partitions int, policy string) {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	results, err := admin.CreateTopics(background, []kafka.TopicSpecification{
		{Topic: topic, NumPartitions: partitions, Config: map[string]string{"cleanup.policy": policy}},
	})
	must(s.t, err)
	if results[0].Error.Code() != kafka.ErrNoError {
		must(s.t, results[0].Error)
	}
}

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
