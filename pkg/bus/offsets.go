package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Ends returns the partitions' high watermarks. Everything that was committed
// before the call lies below them, even behind a transaction that is still open.
func (c *Cluster) Ends(ctx context.Context, partitions ...Partition) (Offsets, error) {
	return c.listOffsets(ctx, kafka.LatestOffsetSpec, partitions)
}

// Starts returns the offsets below which the partitions' records have expired.
func (c *Cluster) Starts(ctx context.Context, partitions ...Partition) (Offsets, error) {
	return c.listOffsets(ctx, kafka.EarliestOffsetSpec, partitions)
}

func (c *Cluster) listOffsets(ctx context.Context, which kafka.OffsetSpec, partitions []Partition) (Offsets, error) {
	if len(partitions) == 0 {
		return Offsets{}, nil
	}
	unique, topics := Offsets{}, make([]string, len(partitions))
	for i, p := range partitions {
		unique[p], topics[i] = 0, p.Topic
	}
	request := map[kafka.TopicPartition]kafka.OffsetSpec{}
	for _, tp := range unique.list() {
		request[tp] = which
	}
	// A new partition has no leader for a moment.
	for deadline := time.Now().Add(timeout / 4); ; {
		ends, err := call(ctx, c, "read offsets", func(ctx context.Context) (Offsets, error) {
			result, err := c.admin.ListOffsets(ctx, request, requestTimeout, kafka.SetAdminIsolationLevel(kafka.IsolationLevelReadUncommitted))
			ends := Offsets{}
			for tp, info := range result.ResultInfos {
				if info.Error.Code() != kafka.ErrNoError {
					return nil, topicError(*tp.Topic, info.Error)
				}
				ends[partitionOf(tp)] = int64(info.Offset)
			}
			if err == nil && len(ends) != len(unique) {
				err = fmt.Errorf("got %d of %d partitions", len(ends), len(unique))
			}
			return ends, err
		})
		if err == nil || time.Now().After(deadline) || Sleep(ctx, 20*time.Millisecond) != nil {
			return ends, err
		}
		// The client goes on naming a leader that has changed, until it is asked to describe the topic.
		if _, err := c.Describe(ctx, topics...); err != nil {
			return nil, err
		}
	}
}

// GroupOffsets returns what a consumer group last committed in the partitions, zero where nothing.
func (c *Cluster) GroupOffsets(ctx context.Context, group string, partitions Offsets) (Offsets, error) {
	request := []kafka.ConsumerGroupTopicPartitions{{Group: group, Partitions: partitions.list()}}
	return call(ctx, c, "read offsets of group "+group, func(ctx context.Context) (Offsets, error) {
		result, err := c.admin.ListConsumerGroupOffsets(ctx, request, requestTimeout)
		committed := Offsets{}
		for _, g := range result.ConsumerGroupsTopicPartitions {
			for _, tp := range g.Partitions {
				committed[partitionOf(tp)] = max(0, int64(tp.Offset))
			}
		}
		return committed, err
	})
}

// DeleteGroups removes consumer groups with their offsets. It fails while one has members.
func (c *Cluster) DeleteGroups(ctx context.Context, groups ...string) error {
	if len(groups) == 0 {
		return nil
	}
	_, err := call(ctx, c, "delete groups", func(ctx context.Context) (bool, error) {
		result, err := c.admin.DeleteConsumerGroups(ctx, groups, requestTimeout)
		for _, r := range result.ConsumerGroupResults {
			if code := r.Error.Code(); code != kafka.ErrNoError && code != kafka.ErrGroupIDNotFound {
				return false, fmt.Errorf("group %s: %w", r.Group, r.Error)
			}
		}
		return true, err
	})
	return err
}
