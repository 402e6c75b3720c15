package bus

import (
	"context"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// drain depends on the client's insides, so this is the test that a new release of it has to pass.
func TestDrainGivesWhatWasProduced(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	broker, err := kafka.NewMockCluster(1)
	must(err)
	defer broker.Close()
	producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": broker.BootstrapServers(), "enable.idempotence": true})
	must(err)
	defer producer.Close()
	const each = 600
	want, from, delivered := map[Partition][]Record{}, Offsets{}, make(chan kafka.Event, 2*each)
	for _, p := range []Partition{{"a", 0}, {"b", 1}} {
		must(broker.CreateTopic(p.Topic, 2, 1))
		from[p] = 0
		for i := range each {
			forms := [][]byte{nil, {}, fmt.Append(nil, "text ", i)}
			r := Record{Partition: p, Offset: int64(i), Key: forms[i%3], Value: forms[i/3%3]}
			if i%7 == 0 {
				r.Trace = fmt.Sprint("trace ", i)
			}
			m := r.message()
			if i%2 == 0 {
				m.Headers = append(m.Headers, kafka.Header{Key: "other", Value: []byte("x")})
			}
			must(producer.Produce(&m, delivered))
			want[p] = append(want[p], r)
		}
	}
	for range 2 * each {
		must((<-delivered).(*kafka.Message).TopicPartition.Error)
	}

	// read drains until all partitions have ended, or there is an error.
	read := func(from Offsets, limit Limit) (map[Partition][]Record, kafka.ErrorCode) {
		consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
			"bootstrap.servers": broker.BootstrapServers(), "group.id": "g", "enable.auto.commit": false,
			"enable.partition.eof": true, "auto.offset.reset": "error", "fetch.wait.max.ms": 10,
		})
		must(err)
		defer consumer.Close()
		must(consumer.Assign(from.list()))
		got, ended := map[Partition][]Record{}, map[Partition]bool{}
		for deadline := time.Now().Add(time.Minute); len(ended) < len(from); {
			if time.Now().After(deadline) {
				t.Fatalf("only %v have ended", ended)
			}
			records, size, next, err := queueOf(consumer).drain(nil, limit)
			must(err)
			if n := len(records); n > limit.Records || n > 0 && size-len(records[n-1].Key)-len(records[n-1].Value) >= limit.Bytes {
				t.Fatalf("%d records of %d bytes are over %v", n, size, limit)
			}
			for _, r := range records {
				got[r.Partition] = append(got[r.Partition], r)
			}
			switch event := next.(type) {
			case kafka.PartitionEOF:
				ended[partitionOf(kafka.TopicPartition(event))] = true
				if event.Offset != each {
					t.Fatalf("the end is %v", event)
				}
			case kafka.Error:
				if readError(event) != nil {
					return nil, event.Code()
				}
			case nil:
				time.Sleep(time.Millisecond)
			}
		}
		positions, err := consumer.Position(from.list())
		must(err)
		for _, at := range positions {
			if at.Offset != each {
				t.Fatalf("the client's position is %v", at)
			}
		}
		return got, kafka.ErrNoError
	}
	for _, limit := range []Limit{{1000, 1 << 20}, {7, 30}} {
		if got, code := read(from, limit); !reflect.DeepEqual(got, want) {
			t.Fatalf("within %v, the records differ (%v)", limit, code)
		}
	}
	if _, code := read(Offsets{{"a", 0}: 2 * each}, Limit{10, 1000}); code != kafka.ErrAutoOffsetReset {
		t.Fatalf("reading past the end gives %v", code)
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{"group.id": "g", "log_level": 0})
	if err != nil {
		t.Fatal(err)
	}
	defer consumer.Close()
	for _, after := range []time.Duration{0, 20 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(t.Context(), after)
		began := time.Now()
		event := queueOf(consumer).next(ctx, 2*time.Minute)
		if event != nil || ctx.Err() == nil || time.Since(began) > time.Minute {
			t.Errorf("after %v the wait gave %v, and the context %v", time.Since(began), event, ctx.Err())
		}
		cancel()
	}
}
