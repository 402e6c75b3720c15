package verify

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"google.golang.org/protobuf/encoding/protojson"

	"braid/pkg/api"
	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

func newShop(t *testing.T, orders int, views map[string]string) *shop.Shop {
	t.Helper()
	s := shop.New(t, harness.Shared(t), orders, harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink))
	s.ApplyViews(views)
	s.Settle()
	return s
}

// verify runs the command, and requires its verdict and the exit code that goes with it.
func verify(t *testing.T, d *harness.Deployment, verdict string, flags ...string) *api.VerifyReport {
	t.Helper()
	result := d.Braid(append([]string{"verify", d.Name, "--json"}, flags...)...)
	report := &api.VerifyReport{}
	require.NoError(t, protojson.Unmarshal([]byte(result.Stdout), report), result.Output())
	require.Contains(t, strings.Split(verdict, " or "), report.Verdict, result.Stdout)
	require.Equal(t, map[string]int{"different": 1, "unverified": 1}[report.Verdict], result.Code)
	return report
}

// differences gives a line for each, such as "sink flat: differing 7 name price".
func differences(comparisons []*api.Comparison) (lines []string) {
	for _, c := range comparisons {
		for _, d := range c.Differences {
			kind := strings.ToLower(strings.TrimPrefix(d.Kind.String(), "DIFFERENCE_KIND_"))
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s: %s %s %s", c.Copy, kind, d.Key, cmp.Or(d.Cause.GetCode(), strings.Join(d.Fields, " ")))))
		}
	}
	return lines
}

// byHand runs a MongoDB command, written in Extended JSON, as a careless user would.
func byHand(t *testing.T, db *harness.MongoDB, commands ...string) {
	t.Helper()
	for _, text := range commands {
		var command bson.D
		require.NoError(t, bson.UnmarshalExtJSON([]byte(text), false, &command))
		require.NoError(t, db.DB.RunCommand(t.Context(), command).Err())
	}
}

func units(t *testing.T, d *harness.Deployment) []*api.UnitSummary {
	t.Helper()
	status := &api.GetStatusResponse{}
	require.NoError(t, protojson.Unmarshal([]byte(d.MustBraid("status", d.Name, "--json")), status))
	return status.Pipelines[0].Units
}

// written returns how many records the sinks have stored. MongoDB's own log leaves out a write that changes nothing.
func written(t *testing.T, d *harness.Deployment) (n int64) {
	t.Helper()
	for _, u := range units(t, d) {
		if strings.HasPrefix(u.Unit, "sink.") {
			n += u.Records
		}
	}
	return n
}

// recordsOf returns the first record of each key of an Avro topic whose key is one integer.
func recordsOf(d *harness.Deployment, topic string) map[int64]*kafka.Message {
	records := map[int64]*kafka.Message{}
	for _, m := range d.Servers.ReadTopic(topic) {
		if id, _ := binary.Varint(m.Key[5:]); records[id] == nil {
			records[id] = m
		}
	}
	return records
}

// forge writes a value under a record's key, so many partitions away from that key's own.
func forge(t *testing.T, d *harness.Deployment, like *kafka.Message, value []byte, away int32) {
	t.Helper()
	producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": d.Servers.KafkaBrokers, "log_level": 3, "go.events.channel.size": 16, "go.produce.channel.size": 1})
	require.NoError(t, err)
	defer producer.Close()
	const partitions = 4
	delivered := make(chan kafka.Event, 1)
	to := kafka.TopicPartition{Topic: like.TopicPartition.Topic, Partition: (like.TopicPartition.Partition + away) % partitions}
	require.NoError(t, producer.Produce(&kafka.Message{TopicPartition: to, Key: like.Key, Value: value}, delivered))
	require.NoError(t, (<-delivered).(*kafka.Message).TopicPartition.Error)
}
