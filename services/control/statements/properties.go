package statements

import (
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/sql/ksql"
	"braid/services/control/resolve"
)

// The properties that have an effect.
const (
	offsetReset = "auto.offset.reset"
	topicPrefix = "ksql.output.topic.name.prefix"
)

// The values of offsetReset.
const earliest, latest = "earliest", "latest"

// tuning are the properties that change only how ksqlDB does its work.
var tuning = []string{
	"cache.max.bytes.buffering", "statestore.cache.max.bytes", "commit.interval.ms", "processing.guarantee", "num.stream.threads",
	"num.standby.replicas", "max.task.idle.ms", "replication.factor", "topology.optimization", "ksql.query.pull.table.scan.enabled",
	"ksql.query.pull.stream.enabled", "compression.type", "linger.ms", "batch.size", "acks", "max.poll.records", "max.poll.interval.ms",
	"fetch.min.bytes", "fetch.max.wait.ms", "session.timeout.ms", "request.timeout.ms", "poll.ms", "buffered.records.per.partition",
}

// properties are what a session has set.
type properties map[string]string

// propertyName drops the prefixes under which ksqlDB passes a property on to Kafka's clients.
func propertyName(written string) string {
	name := strings.TrimPrefix(strings.ToLower(written), "ksql.streams.")
	return strings.TrimPrefix(strings.TrimPrefix(name, "consumer."), "producer.")
}

func (p properties) set(statement *ksql.Set) error {
	name, value := propertyName(statement.Name), statement.Value
	if known := append([]string{offsetReset, topicPrefix}, tuning...); !slices.Contains(known, name) {
		return problem.New("sql.property", "Braid has no property '%s'", statement.Name).WithFix("%s", problem.Suggest(name, known))
	}
	if statement.Unset {
		delete(p, name)
		return nil
	}
	if name == offsetReset {
		if value = strings.ToLower(value); value != earliest && value != latest {
			return problem.New("sql.property", "%s cannot be '%s'", name, statement.Value).WithFix("use '%s' or '%s'", earliest, latest)
		}
	}
	p[name] = value
	return nil
}

// outputTopic returns the name of the topic that a query fills.
func (p properties) outputTopic(c *ksql.Create) string {
	name, given := resolve.TopicOf(c)
	if given {
		return name
	}
	return p[topicPrefix] + name
}
