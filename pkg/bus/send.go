package bus

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/pkg/problem"
)

// senderRest is long enough for any record that was sent to have arrived or timed out.
const senderRest = timeout + time.Second

// sender has a producer only while it is in use, because an idle one still wakes ten times a second.
type sender struct {
	mu       sync.Mutex
	producer *kafka.Producer
	lastUse  time.Time
}

func (s *sender) send(c *Cluster, records []Record, delivered chan kafka.Event) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.producer == nil {
		if s.producer, err = c.newProducer(kafka.ConfigMap{"linger.ms": 0}); err != nil {
			return err
		}
		go s.closeAtRest()
	}
	for i := 0; i < len(records) && err == nil; i++ {
		m := records[i].message()
		m.Opaque = i
		// A producer that has failed for good takes nothing, and so comes to rest and is replaced.
		if err = produce(s.producer, &m, delivered); err == nil {
			s.lastUse = time.Now()
		}
	}
	return err
}

func (s *sender) closeAtRest() {
	for wait := senderRest; wait > 0; {
		time.Sleep(wait)
		s.mu.Lock()
		// Records still count here until their senders have been told of them.
		if wait = senderRest - time.Since(s.lastUse); s.producer.Len() > 0 {
			wait = senderRest
		} else if wait <= 0 {
			go s.producer.Close()
			s.producer = nil
		}
		s.mu.Unlock()
	}
}

// Send writes records outside any transaction, and returns once the brokers have them all.
func (c *Cluster) Send(ctx context.Context, records ...Record) error {
	return c.sender.deliver(ctx, c, records, func(int, kafka.TopicPartition) {})
}

// RecordRefused is the code of a record that its topic's settings do not allow.
const RecordRefused = "kafka.record_refused"

// Forward is Send for the records of users, and sets the partition and offset that each got.
// It has a producer of its own, so that their topics hold up none of Braid's.
func (c *Cluster) Forward(ctx context.Context, records []Record) error {
	err := c.forwarder.deliver(ctx, c, records, func(i int, at kafka.TopicPartition) {
		records[i].ID, records[i].Offset = at.Partition, int64(at.Offset)
	})
	switch clientError(err).Code() {
	case kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge:
		return problem.New(RecordRefused, "%v", err).WithFix("send less, or raise the topic's max.message.bytes")
	case kafka.ErrInvalidRecord:
		return problem.New(RecordRefused, "%v", err).WithFix("if the topic is compacted, give every record a key")
	case kafka.ErrTopicAuthorizationFailed:
		return problem.New(Denied, "%v", err).WithFix("have an administrator let Braid write the topic")
	}
	return err
}

// deliver tells arrived where each of the records went.
func (s *sender) deliver(ctx context.Context, c *Cluster, records []Record, arrived func(int, kafka.TopicPartition)) error {
	if len(records) == 0 {
		return nil
	}
	delivered := make(chan kafka.Event, len(records))
	if err := s.send(c, records, delivered); err != nil {
		return err
	}
	for range records {
		select {
		case event := <-delivered:
			if m, ok := event.(*kafka.Message); ok && m.TopicPartition.Error != nil {
				return fmt.Errorf("write to topic %s: %w", *m.TopicPartition.Topic, m.TopicPartition.Error)
			} else if ok {
				arrived(m.Opaque.(int), m.TopicPartition)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
