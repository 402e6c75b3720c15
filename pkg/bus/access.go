package bus

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/pkg/problem"
)

// Denied is the code of a request that Kafka's ACLs or policies do not allow.
const Denied = "kafka.denied"

var (
	// The client gives a cut connection the same codes as a refusal.
	cutShort  = regexp.MustCompile(`(?i)transport failure|timed out|disconnected|connection reset`)
	plainWord = regexp.MustCompile(`^[\w.@-]+$`)
)

// Refused gives the problem of a broker that this replica's TLS or SASL settings do not suit.
func (c *Cluster) Refused() <-chan *problem.Error { return c.refused }

// refusal returns the problem of a client error that trying again will not mend, or nil.
func refusal(err kafka.Error) *problem.Error {
	switch text := err.Error(); {
	case strings.Contains(text, "certificate verify failed"):
		return problem.New("tls.untrusted", "the certificate of Kafka is not trusted: %v", err).
			WithFix("set BRAID_KAFKA_SSL_CA_LOCATION to the PEM file of the authority that signed it, and connect by a name that the certificate has")
	case strings.Contains(text, "alert bad certificate") || strings.Contains(text, "alert certificate") || strings.Contains(text, "alert unknown ca"):
		return problem.New("kafka.login", "Kafka refuses this client's certificate: %v", err).
			WithFix("set BRAID_KAFKA_SSL_CERTIFICATE_LOCATION and BRAID_KAFKA_SSL_KEY_LOCATION to one that the brokers trust")
	case err.Code() == kafka.ErrAuthentication && !cutShort.MatchString(text):
		return problem.New("kafka.login", "Kafka refuses the login: %v", err).
			WithFix("correct BRAID_KAFKA_SASL_USERNAME, BRAID_KAFKA_SASL_PASSWORD or BRAID_KAFKA_SASL_MECHANISM")
	}
	return nil
}

// explainDenial makes a problem of an error that says an ACL is missing, and returns any other as it is.
func (c *Cluster) explainDenial(err error) error {
	switch clientError(err).Code() {
	case kafka.ErrGroupAuthorizationFailed, kafka.ErrTransactionalIDAuthorizationFailed:
		return problem.New(Denied, "Kafka denies Braid: %v", err).WithFix("%s", c.Grants(nil, nil, nil))
	}
	return err
}

// Policy returns the topic's cleanup.policy.
func (t Topic) Policy() string {
	if t.Expires {
		return "delete"
	}
	return "compact"
}

// Flags returns the topic's settings as kafka-topics.sh takes them.
func (t Topic) Flags() string {
	return fmt.Sprintf("--partitions %d --config cleanup.policy=%s --config max.message.bytes=%d", t.Partitions, t.Policy(), maxBatch)
}

// Grants words what an administrator has to do, so that a Braid that may not create
// topics has the missing ones, all that is under its prefix, and those that it writes and reads.
func (c *Cluster) Grants(missing []Topic, written, read []string) string {
	principal := "PRINCIPAL"
	if user := c.Properties["sasl.username"]; plainWord.MatchString(user) {
		principal = "User:" + user
	}
	lines := []string{"have an administrator run these, each with --bootstrap-server:"}
	for _, t := range missing {
		lines = append(lines, "kafka-topics.sh --create --if-not-exists --topic "+t.Name+" "+t.Flags())
	}
	allow := func(resources string, operations ...string) {
		lines = append(lines, "kafka-acls.sh --add --allow-principal "+principal+" --operation "+strings.Join(operations, " --operation ")+" "+resources)
	}
	internal, own := c.Name(), []string{"Read", "Write", "Delete", "DescribeConfigs"}
	allow("--resource-pattern-type prefixed --topic "+internal, own...)
	allow("--resource-pattern-type prefixed --group "+internal, "Read", "Delete")
	allow("--resource-pattern-type prefixed --transactional-id "+internal, "Write")
	for _, name := range written {
		if !strings.HasPrefix(name, internal) {
			allow("--topic "+name, own...)
		}
	}
	for _, name := range read {
		allow("--topic "+name, "Read", "DescribeConfigs")
	}
	return strings.Join(lines, "\n")
}
