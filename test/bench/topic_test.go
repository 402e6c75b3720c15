package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	jsoniter "github.com/json-iterator/go"

	"braid/test/harness"
)

// partitions is Braid's default, which every contender gets.
const partitions = 4

// watcher asks for the ends of topics. The admin client's call for that can crash the process.
type watcher struct {
	client *kafka.Producer
	topics []string
}

// watch returns once the topics have leaders.
func (t *trial) watch(isolation string, topics ...string) (w watcher) {
	harness.Eventually(t, func() error {
		// A client remembers that a topic was not there, so each try has its own.
		client, err := kafka.NewProducer(&kafka.ConfigMap{
			"bootstrap.servers": t.servers.KafkaBrokers, "log_level": 3, "isolation.level": isolation,
			"go.events.channel.size": 64, "go.produce.channel.size": 1,
		})
		t.must(err)
		w = watcher{client, topics}
		if _, err = w.ends(); err != nil {
			client.Close()
		}
		return err
	})
	t.Cleanup(w.client.Close)
	return w
}

// ends adds up the topics' ends, by partition.
func (w watcher) ends() (ends [partitions]int64, err error) {
	var wanted []kafka.TopicPartition
	for _, topic := range w.topics {
		for partition := range int32(partitions) {
			wanted = append(wanted, kafka.TopicPartition{Topic: &topic, Partition: partition, Offset: kafka.OffsetEnd})
		}
	}
	answers, err := w.client.OffsetsForTimes(wanted, 3000)
	for _, answer := range answers {
		if answer.Error != nil || answer.Offset < 0 {
			return [partitions]int64{}, fmt.Errorf("no end for %v", answer)
		}
		ends[answer.Partition] += int64(answer.Offset)
	}
	return ends, err
}

func (t *trial) makeTopics(names ...string) {
	for _, name := range names {
		t.servers.MakeTopic(name, partitions, "compact")
	}
	t.watch("read_uncommitted", names...)
}

// topic is an output of JSON records, whose committed ends are watched.
type topic struct {
	t       *trial
	name    string
	watcher watcher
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
	return &topic{t: t, name: name, watcher: t.watch("read_committed", name), rowOf: rowOf, history: []sample{{}}, rows: map[uint64]uint64{}}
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
	if ends, err := o.watcher.ends(); err == nil && ends != o.history[len(o.history)-1].ends {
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
