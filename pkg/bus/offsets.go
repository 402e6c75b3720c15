package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/pkg/problem"
)

// hangsAfter leaves a transaction time to expire, and the broker ten seconds to notice.
const hangsAfter = 3 * timeout

// Ends returns the partitions' high watermarks. Everything that was committed
// before the call lies below them, even behind a transaction that is still open.
func (c *Cluster) Ends(ctx context.Context, partitions ...Partition) (Offsets, error) {
	return c.listOffsets(ctx, kafka.LatestOffsetSpec, kafka.IsolationLevelReadUncommitted, partitions)
}

// Starts returns the offsets below which the partitions' records have expired.
func (c *Cluster) Starts(ctx context.Context, partitions ...Partition) (Offsets, error) {
	return c.listOffsets(ctx, kafka.EarliestOffsetSpec, kafka.IsolationLevelReadUncommitted, partitions)
}

// checkHanging returns a problem if a transaction is still open below ends, which were taken longer ago than one may last.
// Braid does not abort it: its writer may have been told that it committed.
func (c *Cluster) checkHanging(ctx context.Context, ends Offsets) error {
	stable, err := c.listOffsets(ctx, kafka.LatestOffsetSpec, kafka.IsolationLevelReadCommitted, ends.Partitions())
	for p, offset := range stable {
		if offset < ends[p] {
			return problem.New("kafka.hanging_transaction", "a transaction has been open for over %s in topic %s, and hides the records behind it", hangsAfter, p.Topic).
				WithFix("list it with `kafka-transactions.sh find-hanging`, end it with `kafka-transactions.sh abort`, then run `braid verify --repair`")
		}
	}
	return err
}

func (c *Cluster) listOffsets(ctx context.Context, which kafka.OffsetSpec, isolation kafka.IsolationLevel, partitions []Partition) (Offsets, error) {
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
			result, err := c.admin.ListOffsets(ctx, request, requestTimeout, kafka.SetAdminIsolationLevel(isolation))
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
