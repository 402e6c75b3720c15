package bus

import (
	"context"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// ListTopics returns the names and partition counts of all topics, by name. They have no IDs.
func (c *Cluster) ListTopics(ctx context.Context) ([]TopicInfo, error) {
	return call(ctx, c, "list topics", func(context.Context) ([]TopicInfo, error) {
		metadata, err := c.admin.GetMetadata(nil, true, int(timeout.Milliseconds()))
		if err != nil {
			return nil, err
		}
		var topics []TopicInfo
		for name, t := range metadata.Topics {
			topics = append(topics, TopicInfo{Name: name, Partitions: len(t.Partitions)})
		}
		slices.SortFunc(topics, func(a, b TopicInfo) int { return strings.Compare(a.Name, b.Name) })
		return topics, nil
	})
}

// KeepRecords stops a topic's records from expiring.
func (c *Cluster) KeepRecords(ctx context.Context, topic string) error {
	resource := kafka.ConfigResource{Type: kafka.ResourceTopic, Name: topic}
	for _, limit := range []string{"retention.ms", "retention.bytes"} {
		resource.Config = append(resource.Config, kafka.ConfigEntry{Name: limit, Value: "-1", IncrementalOperation: kafka.AlterConfigOpTypeSet})
	}
	_, err := call(ctx, c, "change a topic's retention", func(ctx context.Context) (bool, error) {
		results, err := c.admin.IncrementalAlterConfigs(ctx, []kafka.ConfigResource{resource}, requestTimeout)
		if err == nil && results[0].Error.Code() != kafka.ErrNoError {
			err = topicError(topic, results[0].Error)
		}
		return true, err
	})
	return err
}
