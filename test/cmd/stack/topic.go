package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/test/stack"
)

// makeTopics makes those of the topics that are missing, with one partition each. The broker makes none by itself.
func makeTopics(ctx context.Context, s *stack.Stack, names []string) error {
	if len(names) == 0 {
		return errors.New("topic needs a name")
	}
	if s.Process(stack.Kafka).Pid() == 0 {
		return errors.New("kafka is not running; start it with 'make up'")
	}
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": s.Addresses().KafkaBrokers, "log_level": 3})
	if err != nil {
		return err
	}
	defer admin.Close()
	var topics []kafka.TopicSpecification
	for _, name := range names {
		topics = append(topics, kafka.TopicSpecification{Topic: name, NumPartitions: 1})
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	results, err := admin.CreateTopics(ctx, topics)
	for _, r := range results {
		if code := r.Error.Code(); code != kafka.ErrNoError && code != kafka.ErrTopicAlreadyExists {
			err = errors.Join(err, fmt.Errorf("make topic %s: %w", r.Topic, r.Error))
		}
	}
	return err
}
