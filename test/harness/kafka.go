package harness

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/test/stack"
)

const kafkaTimeoutMs = 30_000

// TopicPrefix returns a unique name, and removes every topic and group whose name contains it when the test ends.
func (s *Servers) TopicPrefix() string {
	name := UniqueName()
	s.removeLater(func(a stack.Addresses) string { return a.KafkaBrokers }, func() error { return s.removeFromKafka(name) })
	return name
}

func (s *Servers) admin() *kafka.AdminClient {
	s.t.Helper()
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": s.KafkaBrokers, "log_level": 3})
	must(s.t, err)
	return admin
}

// Topics returns the sorted names of the topics that contain some text.
func (s *Servers) Topics(containing string) []string {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	metadata, err := admin.GetMetadata(nil, true, kafkaTimeoutMs)
	must(s.t, err)
	var topics []string
	for topic := range metadata.Topics {
		if strings.Contains(topic, containing) {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics
}

func (s *Servers) removeFromKafka(containing string) error {
	ctx, cancel := context.WithTimeout(background, kafkaTimeoutMs*time.Millisecond)
	defer cancel()
	admin := s.admin()
	defer admin.Close()
	if topics := s.Topics(containing); len(topics) > 0 {
		if _, err := admin.DeleteTopics(ctx, topics); err != nil {
			return err
		}
	}
	listed, err := admin.ListConsumerGroups(ctx)
	if err != nil {
		return err
	}
	var groups []string
	for _, group := range listed.Valid {
		if strings.Contains(group.GroupID, containing) {
			groups = append(groups, group.GroupID)
		}
	}
	if len(groups) > 0 {
		// A group whose killed members have not timed out is refused; the broker drops it later.
		_, err = admin.DeleteConsumerGroups(ctx, groups)
	}
	return err
}

// ReadTopic returns a topic's committed records up to its present end, by partition and then offset.
func (s *Servers) ReadTopic(topic string) []*kafka.Message {
	s.t.Helper()
	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": s.KafkaBrokers, "group.id": UniqueName(), "enable.auto.commit": false,
		"isolation.level": "read_committed", "enable.partition.eof": true,
		"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10, "log_level": 3,
	})
	must(s.t, err)
	defer consumer.Close()
	metadata, err := consumer.GetMetadata(&topic, false, kafkaTimeoutMs)
	must(s.t, err)
	if problem := metadata.Topics[topic].Error; problem.Code() != kafka.ErrNoError {
		s.t.Fatalf("read topic %s: %v", topic, problem)
	}
	var partitions []kafka.TopicPartition
	for _, partition := range metadata.Topics[topic].Partitions {
		partitions = append(partitions, kafka.TopicPartition{Topic: &topic, Partition: partition.ID, Offset: kafka.OffsetBeginning})
	}
	// Reading to the high watermarks waits out open transactions, which hide committed records behind them.
	ends := s.highWatermarks(partitions)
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

func (s *Servers) highWatermarks(partitions []kafka.TopicPartition) map[int32]kafka.Offset {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	wanted := map[kafka.TopicPartition]kafka.OffsetSpec{}
	for _, partition := range partitions {
		wanted[partition] = kafka.LatestOffsetSpec
	}
	ends := map[int32]kafka.Offset{}
	Eventually(s.t, func() error { // a new topic's partitions take a moment to get a leader
		listed, err := admin.ListOffsets(background, wanted, kafka.SetAdminIsolationLevel(kafka.IsolationLevelReadUncommitted))
		for partition, info := range listed.ResultInfos {
			if info.Error.Code() != kafka.ErrNoError {
				return info.Error
			}
			ends[partition.Partition] = info.Offset
		}
		return err
	})
	return ends
}
