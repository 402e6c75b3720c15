package bus

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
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
		if s.producer, err = c.newProducer(kafka.ConfigMap{"linger.ms": 0, "go.delivery.report.fields": "none"}); err != nil {
			return err
		}
		go s.closeAtRest()
		// The client asks for its producer id once a broker that it has learnt of answers, and otherwise half a second later.
		for range 2 {
			_, _ = s.producer.GetMetadata(nil, false, int(timeout.Milliseconds()/20))
		}
	}
	for i := 0; i < len(records) && err == nil; i++ {
		m := records[i].message()
		err = produce(s.producer, &m, delivered)
	}
	s.lastUse = time.Now()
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
	if len(records) == 0 {
		return nil
	}
	delivered := make(chan kafka.Event, len(records))
	if err := c.sender.send(c, records, delivered); err != nil {
		return err
	}
	for range records {
		select {
		case event := <-delivered:
			if m, ok := event.(*kafka.Message); ok && m.TopicPartition.Error != nil {
				return fmt.Errorf("write to topic %s: %w", *m.TopicPartition.Topic, m.TopicPartition.Error)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
