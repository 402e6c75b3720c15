package harness

import "github.com/confluentinc/confluent-kafka-go/v2/kafka"

// MakeTopic makes a topic as another program would, with "delete" or "compact" for its cleanup policy.
func (s *Servers) MakeTopic(topic string, partitions int, policy string) {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	results, err := admin.CreateTopics(background, []kafka.TopicSpecification{
		{Topic: topic, NumPartitions: partitions, Config: map[string]string{"cleanup.policy": policy}},
	})
	must(s.t, err)
	must(s.t, failure(results[0].Error))
}

// DeleteTopic deletes a topic, as an administrator might by mistake.
func (s *Servers) DeleteTopic(topic string) {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	results, err := admin.DeleteTopics(background, []string{topic})
	must(s.t, err)
	must(s.t, failure(results[0].Error))
}

// ConfigureTopic changes some of a topic's settings.
func (s *Servers) ConfigureTopic(topic string, settings map[string]string) {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	resource := kafka.ConfigResource{Type: kafka.ResourceTopic, Name: topic}
	for name, value := range settings {
		resource.Config = append(resource.Config, kafka.ConfigEntry{Name: name, Value: value, IncrementalOperation: kafka.AlterConfigOpTypeSet})
	}
	results, err := admin.IncrementalAlterConfigs(background, []kafka.ConfigResource{resource})
	must(s.t, err)
	must(s.t, failure(results[0].Error))
}

// ExpireRecords removes all the records of a topic whose cleanup policy is delete, as time would.
func (s *Servers) ExpireRecords(topic string, partitions int) {
	s.t.Helper()
	s.AwaitTransactions(topic)
	admin := s.admin()
	defer admin.Close()
	for id := range int32(partitions) {
		Eventually(s.t, func() error {
			result, err := admin.DeleteRecords(background, []kafka.TopicPartition{{Topic: &topic, Partition: id, Offset: kafka.OffsetEnd}})
			if err != nil {
				return err
			}
			return result.DeleteRecordsResults[0].TopicPartition.Error
		})
	}
}

// ExpireGroup removes a consumer group's offsets once it has no members, as time would.
func (s *Servers) ExpireGroup(group string) {
	s.t.Helper()
	admin := s.admin()
	defer admin.Close()
	Eventually(s.t, func() error {
		result, err := admin.DeleteConsumerGroups(background, []string{group})
		if err != nil {
			return err
		}
		return failure(result.ConsumerGroupResults[0].Error)
	})
}
