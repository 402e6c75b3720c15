package harness_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/stack"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestPostgresRoleIsOrdinaryAndLeavesNothing(t *testing.T) {
	t.Parallel()
	var name string
	t.Run("use", func(t *testing.T) {
		db := harness.Postgres(t)
		name = db.Name
		expect(t, db.Strings("SELECT rolsuper || ' ' || rolreplication FROM pg_roles WHERE rolname = current_user"), "false true")
		db.Exec("CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t")
		db.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", name)
	})
	expect(t, harness.Postgres(t).Strings(`
		SELECT datname::text FROM pg_database WHERE datname = $1 UNION ALL
		SELECT rolname FROM pg_roles WHERE rolname = $1 UNION ALL
		SELECT slot_name FROM pg_replication_slots WHERE slot_name = $1`, name))
}

func TestReadTopicSkipsAbortedRecords(t *testing.T) {
	t.Parallel()
	var topic string
	t.Run("use", func(t *testing.T) {
		servers := harness.Shared(t)
		topic = servers.TopicPrefix() + ".topic"
		producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": servers.KafkaBrokers, "transactional.id": topic, "go.delivery.reports": false})
		check(t, err)
		defer producer.Close()
		admin, err := kafka.NewAdminClientFromProducer(producer)
		check(t, err)
		_, err = admin.CreateTopics(t.Context(), []kafka.TopicSpecification{{Topic: topic, NumPartitions: 2, ReplicationFactor: 1}})
		check(t, err)
		check(t, producer.InitTransactions(t.Context()))
		for _, value := range []string{"first", "aborted", "last"} {
			check(t, producer.BeginTransaction())
			check(t, producer.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic}, Value: []byte(value)}, nil))
			producer.Flush(30_000)
			if value == "aborted" {
				check(t, producer.AbortTransaction(t.Context()))
			} else {
				check(t, producer.CommitTransaction(t.Context()))
			}
		}
		var values []string
		for _, record := range servers.ReadTopic(topic) {
			values = append(values, string(record.Value))
		}
		expect(t, values, "first", "last")
	})
	harness.Eventually(t, func() error {
		if left := harness.Shared(t).Topics(topic); len(left) > 0 {
			return fmt.Errorf("%v is left", left)
		}
		return nil
	})
}

func TestPrivateServersKeepTheirDataAcrossACrash(t *testing.T) {
	t.Parallel()
	servers := harness.Private(t, stack.Postgres, stack.Mongo)
	source, target := servers.Postgres(), servers.Mongo()
	source.Exec("CREATE TABLE t AS SELECT 'kept' AS v")
	_, err := target.DB.Collection("c").InsertOne(t.Context(), bson.M{"_id": 1})
	check(t, err)
	for _, name := range []string{stack.Postgres, stack.Mongo} {
		server := servers.Server(name)
		if server.PeakRSS() < 1<<20 {
			t.Errorf("%s has a peak of %d bytes", name, server.PeakRSS())
		}
		server.Kill()
		if server.Pid() != 0 {
			t.Errorf("%s still runs", name)
		}
		server.Start()
	}
	source.Pool.Reset()
	expect(t, source.Strings("SELECT v FROM t"), "kept")
	expect(t, target.JSON("c"), `{"_id":1}`)
}

func TestMSSQLDatabaseHasCDCAndLeavesNothing(t *testing.T) {
	t.Parallel()
	var name string
	t.Run("use", func(t *testing.T) {
		db := harness.MSSQL(t)
		name = db.Name
		db.Exec("CREATE TABLE dbo.T (id int PRIMARY KEY)")
		db.EnableCDC("dbo", "T")
	})
	var left int
	check(t, harness.MSSQL(t).DB.QueryRow("SELECT COUNT(*) FROM sys.databases WHERE name = @p1", name).Scan(&left))
	if left != 0 {
		t.Errorf("database %s is left", name)
	}
}
