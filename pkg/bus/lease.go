package bus

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// session is how long a dead replica keeps its partitions: the least that a broker allows by default.
const session = 6 * time.Second

// Lease is a replica's share of a topic's partitions, for one generation of a
// consumer group. Holding one proves nothing: a frozen process keeps its
// lease after the group has moved on. What it writes must be fenced.
type Lease struct {
	Group string
	Topic string
	// Partitions are in order, and empty for a standby.
	Partitions []int32
	member     *membership
	generation *kafka.ConsumerGroupMetadata
}

// Committed returns the group's offsets in the leased partitions, of those
// that CommitAs made with this note. It waits for any transaction
// that has already sent offsets.
func (l *Lease) Committed(note string) (Offsets, error) {
	committed := Offsets{}
	err := l.member.use(func(c *kafka.Consumer) error {
		list, err := c.Committed(Start(l.Topic, l.Partitions...).list(), int(timeout.Milliseconds()))
		for _, tp := range list {
			if tp.Error != nil {
				return tp.Error
			}
			if tp.Offset >= 0 && tp.Metadata != nil && *tp.Metadata == note {
				committed[partitionOf(tp)] = int64(tp.Offset)
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read offsets of group %s: %w", l.Group, err)
	}
	return committed, nil
}

// Publish commits offsets for the group outside any transaction, so that
// others can see how far this replica is.
func (l *Lease) Publish(consumed Offsets) error {
	if err := l.member.use(func(c *kafka.Consumer) error {
		_, err := c.CommitOffsets(consumed.list())
		return err
	}); err != nil {
		return fmt.Errorf("commit offsets of group %s: %w", l.Group, err)
	}
	return nil
}

// Share joins a consumer group that shares out a topic's partitions, and calls
// hold with each lease that this replica gets. hold must return soon after its
// context ends; the partitions move on only then. Share itself reads no records.
// It returns when ctx ends or the membership fails.
//
// Membership is static, so a replica that restarts after a crash gets its
// partitions back without waiting for its old session to time out.
func (c *Cluster) Share(ctx context.Context, group, topic string, hold func(context.Context, *Lease)) error {
	consumer, err := c.newConsumer(kafka.ConfigMap{
		"group.id":                      group,
		"group.instance.id":             c.Instance,
		"partition.assignment.strategy": "range",
		"session.timeout.ms":            int(session.Milliseconds()),
		"heartbeat.interval.ms":         1000,
		"max.poll.interval.ms":          6 * int(timeout.Milliseconds()),
	})
	if err != nil {
		return err
	}
	m := &membership{group: group, topic: topic, consumer: consumer, release: func() {}}
	defer m.leave()
	err = consumer.Subscribe(topic, func(_ *kafka.Consumer, event kafka.Event) error {
		m.release()
		if assigned, ok := event.(kafka.AssignedPartitions); ok {
			m.accept(ctx, assigned, hold)
			return consumer.Assign(nil)
		}
		return nil
	})
	for events := queueOf(consumer); err == nil && ctx.Err() == nil; {
		switch event := events.next(ctx, longWait).(type) {
		case kafka.Error:
			err = readError(event)
		case nil:
			err = m.failure
		}
	}
	if err != nil {
		return c.explainDenial(fmt.Errorf("stay in group %s: %w", group, err))
	}
	return ctx.Err()
}

type membership struct {
	group, topic string
	// release ends the current lease and waits for its holder.
	release func()
	failure error

	// closing keeps the consumer from being destroyed under a call, which may outlast its lease.
	closing  sync.RWMutex
	consumer *kafka.Consumer
}

func (m *membership) use(call func(*kafka.Consumer) error) error {
	m.closing.RLock()
	defer m.closing.RUnlock()
	return call(m.consumer)
}

func (m *membership) accept(ctx context.Context, assigned kafka.AssignedPartitions, hold func(context.Context, *Lease)) {
	lease := &Lease{Group: m.group, Topic: m.topic, member: m}
	for _, tp := range assigned.Partitions {
		if *tp.Topic != m.topic {
			m.failure = fmt.Errorf("the group still shares out %s", *tp.Topic)
		}
		lease.Partitions = append(lease.Partitions, tp.Partition)
	}
	slices.Sort(lease.Partitions)
	if m.failure == nil {
		lease.generation, m.failure = m.consumer.GetConsumerGroupMetadata()
	}
	if m.failure != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		hold(ctx, lease)
	}()
	m.release = func() {
		cancel()
		<-done
	}
}

// leave gives the partitions up at once. Merely closing a static member would keep them reserved.
func (m *membership) leave() {
	m.release()
	m.failure = context.Canceled
	if m.consumer.Unsubscribe() == nil {
		for range 3 {
			m.consumer.Poll(10)
		}
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		m.closing.Lock()
		defer m.closing.Unlock()
		_ = m.consumer.Close()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}
