package bus

import (
	"cmp"
	"context"
	"errors"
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
	return c.ends.get(ctx, partitions, func(ctx context.Context, partitions []Partition) (map[Partition]int64, error) {
		return c.listOffsets(ctx, kafka.OffsetEnd, partitions)
	})
}

// Starts returns the offsets below which the partitions' records have expired.
func (c *Cluster) Starts(ctx context.Context, partitions ...Partition) (Offsets, error) {
	return c.starts.get(ctx, partitions, func(ctx context.Context, partitions []Partition) (map[Partition]int64, error) {
		return c.listOffsets(ctx, kafka.OffsetBeginning, partitions)
	})
}

// checkHanging returns a problem if a transaction is still open below ends, which were taken longer ago than one may last.
// Braid does not abort it: its writer may have been told that it committed.
func (r *Reader) checkHanging(ends Offsets) error {
	stable, err := askOffsets(r.consumer, kafka.OffsetEnd, ends.Partitions())
	for p, offset := range stable {
		if offset < ends[p] {
			return problem.New("kafka.hanging_transaction", "a transaction has been open for over %s in topic %s, and hides the records behind it", hangsAfter, p.Topic).
				WithFix("list it with `kafka-transactions.sh find-hanging`, end it with `kafka-transactions.sh abort`, then run `braid verify --repair`")
		}
	}
	return err
}

func (c *Cluster) listOffsets(ctx context.Context, which kafka.Offset, partitions []Partition) (Offsets, error) {
	topics := make([]string, len(partitions))
	for i, p := range partitions {
		topics[i] = p.Topic
	}
	// A new partition has no leader for a moment.
	for began := time.Now(); ; {
		ends, err := call(ctx, c, "read offsets", func(context.Context) (Offsets, error) { return askOffsets(c.asker, which, partitions) })
		if err == nil || time.Since(began) > timeout/4 || Sleep(ctx, 2*time.Millisecond+time.Since(began)/8) != nil {
			return ends, err
		}
		// The client goes on naming a leader that has changed, until it is asked to describe the topic.
		if _, err := c.Describe(ctx, topics...); err != nil {
			return nil, err
		}
	}
}

// askOffsets returns the partitions' starts or ends, at the client's isolation level. The admin
// client's call for this frees its request twice if metadata arrives while it looks for a leader.
func askOffsets(client *kafka.Consumer, which kafka.Offset, partitions []Partition) (Offsets, error) {
	offsets := Offsets{}
	for _, p := range partitions {
		offsets[p] = int64(which)
	}
	answers, err := client.OffsetsForTimes(offsets.list(), int(timeout.Milliseconds()))
	if err != nil {
		return nil, topicError(partitions[0].Topic, err)
	}
	for _, tp := range answers {
		if tp.Error != nil || tp.Offset < 0 {
			return nil, topicError(*tp.Topic, cmp.Or(tp.Error, errors.New("no broker knows the partition")))
		}
		offsets[partitionOf(tp)] = int64(tp.Offset)
	}
	return offsets, nil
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
