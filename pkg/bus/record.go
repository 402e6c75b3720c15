package bus

import (
	"maps"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// ByKey is the partition ID that lets Java's partitioner choose.
const ByKey = kafka.PartitionAny

const traceHeader = "traceparent"

// Partition names one partition of a topic.
type Partition struct {
	Topic string
	ID    int32
}

// Record is one Kafka record. A nil Value is a tombstone.
type Record struct {
	Partition
	Offset     int64
	Key, Value []byte
	// Trace is a W3C traceparent. Only sampled records have one.
	Trace string
}

// Offsets holds, for each partition, the offset of the next record.
type Offsets map[Partition]int64

// Start returns offset zero for the given partitions of a topic.
func Start(topic string, ids ...int32) Offsets {
	o := make(Offsets, len(ids))
	for _, id := range ids {
		o[Partition{topic, id}] = 0
	}
	return o
}

// Partitions returns the partitions that o has an offset for.
func (o Offsets) Partitions() []Partition { return slices.Collect(maps.Keys(o)) }

// Behind returns by how many offsets o falls short of target.
func (o Offsets) Behind(target Offsets) (n int64) {
	for p, offset := range target {
		n += max(0, offset-o[p])
	}
	return n
}

func (o Offsets) list() []kafka.TopicPartition {
	list := make([]kafka.TopicPartition, 0, len(o))
	for p, offset := range o {
		list = append(list, kafka.TopicPartition{Topic: &p.Topic, Partition: p.ID, Offset: kafka.Offset(offset)})
	}
	return list
}

func partitionOf(tp kafka.TopicPartition) Partition { return Partition{*tp.Topic, tp.Partition} }

func (r *Record) message() kafka.Message {
	m := kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &r.Topic, Partition: r.ID}, Key: r.Key, Value: r.Value}
	if r.Trace != "" {
		m.Headers = []kafka.Header{{Key: traceHeader, Value: []byte(r.Trace)}}
	}
	return m
}

func recordOf(m *kafka.Message) Record {
	r := Record{Partition: partitionOf(m.TopicPartition), Offset: int64(m.TopicPartition.Offset), Key: m.Key, Value: m.Value}
	for _, h := range m.Headers {
		if h.Key == traceHeader {
			r.Trace = string(h.Value)
		}
	}
	return r
}
