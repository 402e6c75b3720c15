package safety

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

func TestKafkaRefusalsNameCauseAndFix(t *testing.T) {
	s := servers(t)
	control := s.Deploy(harness.Only(), harness.Env(kafkaUser(t, harness.UniqueName(), "right-planted")...)).NewReplica(stack.Control)
	for setting, texts := range map[string][]string{
		"BRAID_KAFKA_SASL_PASSWORD=wrong-planted":    {"kafka.login", "BRAID_KAFKA_SASL_PASSWORD"},
		"BRAID_KAFKA_SASL_MECHANISM=PLAIN":           {"kafka.login", "SCRAM-SHA-512"},
		"BRAID_KAFKA_SSL_CA_LOCATION=" + stranger.CA: {"tls.untrusted", "BRAID_KAFKA_SSL_CA_LOCATION"},
		"BRAID_KAFKA_SSL_CA_LOCATION=/no/such/file":  {"config.kafka", "ssl.ca.location"},
	} {
		result := control.Run([]string{setting})
		expect(t, result, 1, texts...)
		assert.NotContains(t, result.Output(), "planted")
	}
}

func TestPipelineRunsOnWhatAnAdministratorWasToldToMake(t *testing.T) {
	s := servers(t)
	pg, target := s.Postgres(), s.Mongo()
	pg.Exec(`CREATE TABLE people (id int PRIMARY KEY, name text); CREATE TABLE orders (id int PRIMARY KEY, person int);
		INSERT INTO people VALUES (1, 'Ada'); INSERT INTO orders VALUES (1, 1), (2, 1)`)
	d := s.Deploy(harness.Only(), harness.Env(kafkaUser(t, harness.UniqueName(), "sesame")...))

	refused := d.NewReplica(stack.Control).Run(nil)
	expect(t, refused, 1, "kafka.denied")
	var last struct{ Fix string }
	lines := strings.Split(strings.TrimSpace(refused.Output()), "\n")
	require.NoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &last))
	administer(t, s, last.Fix)
	d.Service(stack.Control).Start()
	for _, service := range withoutMSSQL[1:] {
		d.AddReplica(service)
	}

	file := copyOf(d, pg, target, `SELECT p.id, p.name, (SELECT count(*) FROM store.public.orders o WHERE o.person = p.id) AS orders FROM store.public.people p`)
	checked := d.Braid("check", "-f", d.File(file))
	expect(t, checked, 1, "kafka.denied")
	administer(t, s, checked.Output())
	d.Apply(file)
	d.Wait(d.Name)
	pg.Exec(`UPDATE people SET name = 'Bo'; INSERT INTO orders VALUES (3, 1)`)
	d.Wait(d.Name)
	assert.Equal(t, []string{`{"_id":1,"id":1,"name":"Bo","orders":3}`}, target.JSON("copy"))
	expect(t, d.Braid("tail", d.Name, "--no-follow"), 0, "Bo")
	for _, service := range withoutMSSQL {
		assert.NotContains(t, strings.ToLower(d.Service(service).Log()), "authorization failed")
	}

	// A changed key deletes the view's topic, and only the administrator can make it again.
	file = copyOf(d, pg, target, "SELECT name, count(*) AS n FROM store.public.people GROUP BY name")
	administer(t, s, d.Braid("check", "-f", d.File(file)).Output())
	d.Apply(file, "--allow-destructive")
	expect(t, d.Braid("wait", d.Name), 1, "kafka.denied", "braid check")
	administer(t, s, d.Braid("check", "-f", d.File(file)).Output())
	d.Wait(d.Name)
	assert.Equal(t, []string{`{"_id":"Bo","name":"Bo","n":1}`}, target.JSON("copy"))
	for _, command := range []string{"verify", "deadletters", "pause", "resume", "delete"} {
		d.MustBraid(command, d.Name)
	}
	harness.Eventually(t, func() error {
		if left := fmt.Sprint(s.Topics(d.Name)); left != fmt.Sprintf("[%s.catalog %[1]s.schemas]", d.Prefix) {
			return fmt.Errorf("these topics are left: %s", left)
		}
		return nil
	})
}

// administer does what the kafka-topics.sh and kafka-acls.sh lines in a text say, without starting Java for each.
func administer(t *testing.T, s *harness.Servers, text string) {
	var topics []kafka.TopicSpecification
	var acls kafka.ACLBindings
	for line := range strings.Lines(text) {
		words, flags := strings.Fields(line), map[string][]string{}
		for i := 1; i+1 < len(words); i++ {
			flags[words[i]] = append(flags[words[i]], words[i+1])
		}
		if strings.Contains(line, "kafka-topics.sh") {
			topics = append(topics, topicOf(t, flags))
		} else if strings.Contains(line, "kafka-acls.sh") {
			acls = append(acls, aclsOf(t, flags)...)
		}
	}
	require.NotEmpty(t, topics, text)
	granted, err := kafkaAdmin.CreateACLs(t.Context(), acls)
	require.NoError(t, err)
	for _, result := range granted {
		require.Equal(t, kafka.ErrNoError, result.Error.Code(), result.Error)
	}
	_, err = kafkaAdmin.CreateTopics(t.Context(), topics)
	require.NoError(t, err)
	// The broker learns of them in order, so it has the ACLs once it has the topics.
	harness.Eventually(t, func() error {
		for _, topic := range topics {
			if len(s.Topics(topic.Topic)) == 0 {
				return fmt.Errorf("there is no topic %s", topic.Topic)
			}
		}
		return nil
	})
}

func topicOf(t *testing.T, flags map[string][]string) kafka.TopicSpecification {
	partitions, err := strconv.Atoi(flags["--partitions"][0])
	require.NoError(t, err)
	topic := kafka.TopicSpecification{Topic: flags["--topic"][0], NumPartitions: partitions, Config: map[string]string{}}
	for _, setting := range flags["--config"] {
		name, value, _ := strings.Cut(setting, "=")
		topic.Config[name] = value
	}
	return topic
}

func aclsOf(t *testing.T, flags map[string][]string) (acls kafka.ACLBindings) {
	// The Go client has no name for this resource type, which librdkafka knows.
	const transactionalID = kafka.ResourceType(5)
	// Create is not among them.
	operations := map[string]kafka.ACLOperation{
		"Read": kafka.ACLOperationRead, "Write": kafka.ACLOperationWrite, "Delete": kafka.ACLOperationDelete, "DescribeConfigs": kafka.ACLOperationDescribeConfigs,
	}
	acl := kafka.ACLBinding{
		Principal: flags["--allow-principal"][0], Host: "*", PermissionType: kafka.ACLPermissionTypeAllow, ResourcePatternType: kafka.ResourcePatternTypeLiteral,
	}
	if flags["--resource-pattern-type"] != nil {
		acl.ResourcePatternType = kafka.ResourcePatternTypePrefixed
	}
	for flag, resource := range map[string]kafka.ResourceType{"--topic": kafka.ResourceTopic, "--group": kafka.ResourceGroup, "--transactional-id": transactionalID} {
		if flags[flag] != nil {
			acl.Type, acl.Name = resource, flags[flag][0]
		}
	}
	for _, operation := range flags["--operation"] {
		require.Contains(t, operations, operation)
		acl.Operation = operations[operation]
		acls = append(acls, acl)
	}
	return acls
}
