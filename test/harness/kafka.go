package harness

import (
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

// failure returns nil for a result that has no error.
func failure(result kafka.Error) error {
	if result.Code() == kafka.ErrNoError {
		return nil
	}
	return result
}

// KafkaBehindProxy starts a private broker, beside the servers that Private
// started, which every client reaches through the proxy.
func (s *Servers) KafkaBehindProxy() (*Process, *Proxy) {
	s.t.Helper()
	s.KafkaBrokers = s.private.Addresses().KafkaBrokers
	proxy := NewProxy(s.t, s.KafkaBrokers)
	broker := &Process{t: s.t, process: s.private.KafkaBehind(proxy.Addr)}
	broker.Start()
	return broker, proxy
}
