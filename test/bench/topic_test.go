package bench

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	jsoniter "github.com/json-iterator/go"

	"braid/test/harness"
)

// partitions is Braid's default, which every contender gets.
const partitions = 4

func (t *trial) newAdmin() *kafka.AdminClient {
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": t.servers.KafkaBrokers, "log_level": 3})
	t.must(err)
	return admin
}

func (t *trial) admin() *kafka.AdminClient {
	admin := t.newAdmin()
	t.Cleanup(admin.Close)
	return admin
}

// makeTopics returns once the topics have leaders.
func (t *trial) makeTopics(names ...string) {
	for _, name := range names {
		t.servers.MakeTopic(name, partitions, "compact")
	}
	harness.Eventually(t, func() error {
		admin := t.newAdmin() // a client remembers that a topic was not there
		defer admin.Close()
		_, err := endOffsets(admin, kafka.IsolationLevelReadUncommitted, names...)
		return err
	})
}

// endOffsets adds up the topics' ends, by partition.
func endOffsets(admin *kafka.AdminClient, level kafka.IsolationLevel, topics ...string) (ends [partitions]int64, err error) {
	wanted := map[kafka.TopicPartition]kafka.OffsetSpec{}
	for _, topic := range topics {
		for partition := range int32(partitions) {
			wanted[kafka.TopicPartition{Topic: &topic, Partition: partition}] = kafka.LatestOffsetSpec
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	listed, err := admin.ListOffsets(ctx, wanted, kafka.SetAdminIsolationLevel(level))
	for partition, info := range listed.ResultInfos {
		if info.Error.Code() != kafka.ErrNoError {
			return [partitions]int64{}, info.Error
		}
		ends[partition.Partition] += int64(info.Offset)
	}
	return ends, err
}

// topic is an output of JSON records, whose committed ends are watched.
type topic struct {
	t     *trial
	name  string
	admin *kafka.AdminClient
	// rowOf hashes a value's row, or returns 0 for a delete.
	rowOf func(*jsoniter.Iterator) uint64

	history []sample
	rows    map[uint64]uint64 // by key
	// next is where reading goes on, and needed is past the last record that changed a row.
	next, needed [partitions]int64
}

type sample struct {
	at   time.Time
	ends [partitions]int64
}

func (t *trial) topic(name string, rowOf func(*jsoniter.Iterator) uint64) *topic {
	t.makeTopics(name)
	return &topic{t: t, name: name, admin: t.admin(), rowOf: rowOf, history: []sample{{}}, rows: map[uint64]uint64{}}
}

// afterOf is the rowOf of Debezium's events.
func afterOf(in *jsoniter.Iterator) uint64 {
	for name := in.ReadObject(); name != ""; name = in.ReadObject() {
		if name == "after" && in.WhatIsNext() == jsoniter.ObjectValue {
			return hashJSON(in)
		}
		in.Skip()
	}
	return 0
}

func (o *topic) lastWrite() time.Time {
	time.Sleep(20 * time.Millisecond)
	if ends, err := endOffsets(o.admin, kafka.IsolationLevelReadCommitted, o.name); err == nil && ends != o.history[len(o.history)-1].ends {
		o.history = append(o.history, sample{time.Now(), ends})
	}
	return o.history[len(o.history)-1].at
}

func (o *topic) read() (d digest, since time.Time) {
	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": o.t.servers.KafkaBrokers, "group.id": o.name, "enable.auto.commit": false, "log_level": 3,
		"isolation.level": "read_committed", "enable.partition.eof": true, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10,
	})
	o.t.must(err)
	defer consumer.Close()
	var unread []kafka.TopicPartition
	for partition, next := range o.next {
		unread = append(unread, kafka.TopicPartition{Topic: &o.name, Partition: int32(partition), Offset: kafka.Offset(next)})
	}
	o.t.must(consumer.Assign(unread))
	in := jsoniter.NewIterator(jsoniter.ConfigDefault)
	for ctx := o.t.ctx(); len(unread) > 0 && ctx.Err() == nil; {
		switch event := consumer.Poll(100).(type) {
		case *kafka.Message:
			o.apply(event, in)
		case kafka.PartitionEOF:
			unread = slices.DeleteFunc(unread, func(p kafka.TopicPartition) bool { return p.Partition == event.Partition })
		}
	}
	for _, row := range o.rows {
		if row != 0 {
			d.add(row)
		}
	}
	for _, s := range slices.Backward(o.history) {
		for partition, end := range s.ends {
			if end < o.needed[partition] {
				return d, since
			}
		}
		since = s.at
	}
	return d, since
}

func (o *topic) apply(record *kafka.Message, in *jsoniter.Iterator) {
	key, row, at := hashText(string(record.Key)), uint64(0), record.TopicPartition
	if record.Value != nil {
		row = o.rowOf(in.ResetBytes(record.Value))
	}
	if o.next[at.Partition] = int64(at.Offset) + 1; o.rows[key] != row {
		o.rows[key], o.needed[at.Partition] = row, o.next[at.Partition]
	}
}

// produce writes a query's rows of key and value in a transaction, and returns what commits it.
func (t *trial) produce(topic string, db *harness.PostgresDB, query string) (commit func() time.Time) {
	producer, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers": t.servers.KafkaBrokers, "log_level": 3, "transactional.id": harness.UniqueName(), "transaction.timeout.ms": 300_000,
		"partitioner": "murmur2_random", "compression.type": "lz4", "linger.ms": 50, "batch.size": 256 << 10, "retry.backoff.ms": 10,
		"queue.buffering.max.messages": 0, "go.delivery.reports": false,
	})
	t.must(err)
	t.Cleanup(producer.Close)
	t.must(producer.InitTransactions(t.ctx()))
	t.must(producer.BeginTransaction())
	to := kafka.TopicPartition{Topic: &topic, Partition: kafka.PartitionAny}
	t.each(db, query, func(columns [][]byte) {
		err = cmp.Or(err, producer.Produce(&kafka.Message{TopicPartition: to, Key: columns[0], Value: columns[1]}, nil))
	})
	t.must(err)
	producer.Flush(int(deadline.Milliseconds()))
	return func() time.Time {
		now := time.Now()
		t.must(producer.CommitTransaction(t.ctx()))
		return now
	}
}
