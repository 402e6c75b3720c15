package bus

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/pkg/problem"
)

// Topic is a topic that Braid makes.
type Topic struct {
	Name       string
	Partitions int
	// Expires leaves the broker's retention in force. Otherwise the topic is compacted.
	Expires bool
}

// TopicInfo describes a topic that exists.
type TopicInfo struct {
	Name string
	// ID changes when the topic is deleted and made again.
	ID         string
	Partitions int
}

// All returns the ids of all the topic's partitions.
func (t TopicInfo) All() []int32 {
	ids := make([]int32, t.Partitions)
	for i := range ids {
		ids[i] = int32(i)
	}
	return ids
}

// Start returns offset zero for all the topic's partitions.
func (t TopicInfo) Start() Offsets { return Start(t.Name, t.All()...) }

// Whole returns all the topic's partitions.
func (t TopicInfo) Whole() []Partition { return t.Start().Partitions() }

// Retention is how a topic forgets.
type Retention struct {
	// Policy is its cleanup.policy.
	Policy string
	// Tombstones is how long a delete stays readable.
	Tombstones time.Duration
}

var requestTimeout = kafka.SetAdminRequestTimeout(timeout)

// Describe returns those of the topics that exist.
func (c *Cluster) Describe(ctx context.Context, names ...string) (map[string]TopicInfo, error) {
	return c.descriptions.get(ctx, names, c.describe)
}

func (c *Cluster) describe(ctx context.Context, names []string) (map[string]TopicInfo, error) {
	found := map[string]TopicInfo{}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return call(ctx, c, "describe topics", func(ctx context.Context) (map[string]TopicInfo, error) {
		result, err := c.admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames(names), requestTimeout)
		for _, d := range result.TopicDescriptions {
			switch d.Error.Code() {
			case kafka.ErrNoError:
				found[d.Name] = TopicInfo{Name: d.Name, ID: d.TopicID.String(), Partitions: len(d.Partitions)}
			case kafka.ErrUnknownTopicOrPart:
			default:
				return nil, topicError(d.Name, d.Error)
			}
		}
		return found, err
	})
}

// Retentions returns how each of the topics forgets.
func (c *Cluster) Retentions(ctx context.Context, names ...string) (map[string]Retention, error) {
	var resources []kafka.ConfigResource
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		resources = append(resources, kafka.ConfigResource{Type: kafka.ResourceTopic, Name: name})
	}
	return call(ctx, c, "read topic settings", func(ctx context.Context) (map[string]Retention, error) {
		results, err := c.admin.DescribeConfigs(ctx, resources, requestTimeout)
		found := map[string]Retention{}
		for _, r := range results {
			if r.Error.Code() != kafka.ErrNoError {
				return nil, topicError(r.Name, r.Error)
			}
			life, err := strconv.ParseInt(r.Config["delete.retention.ms"].Value, 10, 64)
			if err != nil {
				return nil, fmt.Errorf("delete.retention.ms of %s: %w", r.Name, err)
			}
			const century = 100 * 365 * 24 * 3600 * 1000
			found[r.Name] = Retention{r.Config["cleanup.policy"].Value, time.Duration(min(life, century)) * time.Millisecond}
		}
		return found, err
	})
}

// Ensure makes those of the topics that are missing, and describes them all.
func (c *Cluster) Ensure(ctx context.Context, topics ...Topic) (map[string]TopicInfo, error) {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	var created time.Time
	for deadline := time.Now().Add(timeout); ; {
		found, err := c.Describe(ctx, names...)
		if err != nil {
			return nil, err
		}
		missing := slices.DeleteFunc(slices.Clone(topics), func(t Topic) bool { return found[t.Name].ID != "" })
		if len(missing) == 0 {
			return found, nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("topic %s has not appeared in Kafka", missing[0].Name)
		}
		// A broker learns of a new topic a moment after the controller has made it.
		if since := time.Since(created); since < time.Second {
			err = Sleep(ctx, 2*time.Millisecond+since/4)
		} else {
			_, err = c.creations.get(ctx, missing, c.createOnce)
			created = time.Now()
		}
		if err != nil {
			return nil, err
		}
	}
}

// createOnce makes topics that may be listed more than once.
func (c *Cluster) createOnce(ctx context.Context, topics []Topic) (map[Topic]bool, error) {
	topics = slices.SortedFunc(slices.Values(topics), func(a, b Topic) int { return strings.Compare(a.Name, b.Name) })
	topics = slices.CompactFunc(topics, func(a, b Topic) bool { return a.Name == b.Name })
	return call(ctx, c, "create topics", func(ctx context.Context) (map[Topic]bool, error) { return nil, c.create(ctx, topics, false) })
}

// Rehearse returns the error that making the topics would give, and makes none.
func (c *Cluster) Rehearse(ctx context.Context, topics ...Topic) error {
	_, err := call(ctx, c, "test creating topics", func(ctx context.Context) (bool, error) { return true, c.create(ctx, topics, true) })
	return err
}

func (c *Cluster) create(ctx context.Context, topics []Topic, validateOnly bool) error {
	cluster, err := c.admin.DescribeCluster(ctx, requestTimeout)
	if err != nil {
		return err
	}
	replicas := min(3, len(cluster.Nodes))
	specs := make([]kafka.TopicSpecification, len(topics))
	for i, t := range topics {
		specs[i] = kafka.TopicSpecification{Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: replicas, Config: map[string]string{
			"cleanup.policy":      t.Policy(),
			"max.message.bytes":   strconv.Itoa(maxBatch),
			"min.insync.replicas": strconv.Itoa(max(1, replicas-1)),
		}}
	}
	results, err := c.admin.CreateTopics(ctx, specs, requestTimeout, kafka.SetAdminOperationTimeout(timeout), kafka.SetAdminValidateOnly(validateOnly))
	return firstError(results, err, kafka.ErrTopicAlreadyExists)
}

// DeleteTopics returns once the topics are gone.
func (c *Cluster) DeleteTopics(ctx context.Context, names ...string) error {
	for {
		found, err := c.Describe(ctx, names...)
		if err != nil || len(found) == 0 {
			return err
		}
		var left []string
		for name := range found {
			left = append(left, name)
		}
		if _, err := call(ctx, c, "delete topics", func(ctx context.Context) (bool, error) {
			results, err := c.admin.DeleteTopics(ctx, left, requestTimeout, kafka.SetAdminOperationTimeout(timeout))
			return true, firstError(results, err, kafka.ErrUnknownTopicOrPart)
		}); err != nil {
			return err
		}
	}
}

func firstError(results []kafka.TopicResult, err error, harmless kafka.ErrorCode) error {
	for _, r := range results {
		if code := r.Error.Code(); code != kafka.ErrNoError && code != harmless {
			return topicError(r.Topic, r.Error)
		}
	}
	return err
}

func topicError(topic string, err error) error {
	switch clientError(err).Code() {
	case kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed, kafka.ErrPolicyViolation:
		return problem.New(Denied, "Kafka denies a request about topic %s: %v", topic, err).
			WithFix("have the topic made and access granted: `braid check` lists the topics and ACLs")
	case kafka.ErrTopicException:
		return problem.New("kafka.topic_name", "Kafka refuses the topic name %s: %v", topic, err).WithFix("choose another name or topic_prefix")
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}
