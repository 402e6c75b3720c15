package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// ErrOffsetGone says that a reader's position is not in its topic: the records
// there have expired, or the topic was cut short or made again.
var ErrOffsetGone = errors.New("the position is no longer in the topic")

const (
	// IdleWait suits a Poll whose caller has nothing else to do. Each wait that ends without a record costs processor time.
	IdleWait  = time.Second
	briefWait = 100 * time.Millisecond
	// busyBatch is the number of records from which a Poll makes its cluster Busy, as a full one does.
	busyBatch = 500
)

// A broker holds a fetch until it has a record, or for one of these times. The long one makes an idle
// reader cheap. Under load it would stall a partition that was left out of a fetch because the queue was full.
const (
	busyFetchMillis, restingFetchMillis = 100, 1000
	// restAfter is how long a reader goes without a record before it changes to the long one.
	restAfter = 8 * time.Second
	// Beyond manyReaders in a process, each starts with the long one. Their empty fetches would otherwise keep a broker busy.
	manyReaders = 24
)

// Limit bounds a batch.
type Limit struct{ Records, Bytes int }

// Reader reads chosen partitions from chosen offsets. It serves one goroutine.
type Reader struct {
	cluster         *Cluster
	consumer        *kafka.Consumer
	queue           *queue
	fetchWaitMillis int
	position        Offsets
	batch           []Record
	// askAgain is set while a transaction marker may still follow the last record.
	askAgain   bool
	lastRecord time.Time
	// filled says that the last batch reached its limit.
	filled bool
}

// NewReader starts reading at the given offsets. Zero means the first record there is.
func (c *Cluster) NewReader(from Offsets) (*Reader, error) {
	if c.readers.Load() >= manyReaders {
		return c.newReader(from, restingFetchMillis)
	}
	return c.newReader(from, busyFetchMillis)
}

func (c *Cluster) newReader(from Offsets, fetchWaitMillis int) (*Reader, error) {
	r := &Reader{cluster: c, fetchWaitMillis: fetchWaitMillis, position: Offsets{}, lastRecord: time.Now()}
	maps.Copy(r.position, from)
	if err := r.connect(); err != nil {
		return nil, err
	}
	return r, nil
}

// connect gives the reader a new client, at its position.
func (r *Reader) connect() error {
	c := r.cluster
	consumer, err := c.newConsumer(kafka.ConfigMap{
		"auto.offset.reset":    "error",
		"enable.partition.eof": true,
		"fetch.wait.max.ms":    r.fetchWaitMillis,
		// Prefetched records live in C memory, at some 300 bytes each.
		"fetch.queue.backoff.ms":     5,
		"fetch.error.backoff.ms":     50,
		"fetch.max.bytes":            1 << 20,
		"max.partition.fetch.bytes":  128 << 10,
		"queued.min.messages":        20_000,
		"queued.max.messages.kbytes": 8 << 10,
	})
	if err != nil {
		return err
	}
	// A client that has yet to learn a partition's leader takes half a second to find its start, so it is told if that is quick.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second/2)
	defer cancel()
	starts, _ := c.Starts(ctx, slices.DeleteFunc(r.position.Partitions(), func(p Partition) bool { return r.position[p] != 0 })...)
	list := r.position.list()
	for i := range list {
		if start, known := starts[partitionOf(list[i])]; known {
			list[i].Offset = kafka.Offset(start)
		} else if list[i].Offset == 0 {
			list[i].Offset = kafka.OffsetBeginning
		}
	}
	if err := consumer.Assign(list); err != nil {
		go consumer.Close()
		return err
	}
	if c.readers.Add(1); r.consumer != nil {
		r.Close()
	}
	r.consumer, r.queue = consumer, queueOf(consumer)
	return nil
}

// Add starts reading more partitions. It takes a new client, as one that is running looks for new topics only once a second.
func (r *Reader) Add(from Offsets) error {
	if len(from) == 0 {
		return nil
	}
	maps.Copy(r.position, from)
	return r.connect()
}

// Close releases the reader, without waiting for the broker.
func (r *Reader) Close() {
	r.cluster.readers.Add(-1)
	go r.consumer.Close() // it is in no group, and so has nothing to lose
}

// Position returns, for each partition, the offset after all that Poll has
// returned. It moves over transaction markers and compacted records.
func (r *Reader) Position() Offsets { return maps.Clone(r.position) }

// Poll waits up to wait for a record, then takes what has already arrived, up
// to the limit. The next call reuses the slice, but never the records' bytes.
// The position can move when no record is returned.
func (r *Reader) Poll(ctx context.Context, wait time.Duration, limit Limit) ([]Record, error) {
	clear(r.batch)
	r.batch = r.batch[:0]
	if r.askAgain {
		r.lastRecord, wait = time.Now(), min(wait, 10*time.Millisecond)
	} else if time.Since(r.lastRecord) > time.Second {
		r.batch = nil // a quiet reader holds no memory
	}
	if err := r.changePace(wait); err != nil {
		return nil, err
	}
	for size := 0; len(r.batch) < limit.Records && size < limit.Bytes; wait = 0 {
		var next kafka.Event
		var err error
		if drained := 0; len(r.batch) > 0 {
			r.batch, drained, next, err = r.queue.drain(r.batch, Limit{limit.Records - len(r.batch), limit.Bytes - size})
			size += drained
		} else if next = r.queue.next(ctx, wait); next == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		switch event := next.(type) {
		case *kafka.Message:
			if event.TopicPartition.Error != nil {
				return nil, fmt.Errorf("read %s: %w", *event.TopicPartition.Topic, event.TopicPartition.Error)
			}
			record := recordOf(event)
			r.batch, size = append(r.batch, record), size+len(record.Key)+len(record.Value)
		case kafka.PartitionEOF:
			r.advance(kafka.TopicPartition(event))
		case kafka.Error:
			if err := readError(event); err != nil {
				return nil, err
			}
		case nil:
			return r.batch, r.settle()
		}
	}
	r.filled = true
	return r.batch, r.settle()
}

// changePace takes a new client when the reader comes to rest or is busy again, as a client's fetch wait is fixed.
func (r *Reader) changePace(wait time.Duration) error {
	filled := r.filled
	switch r.filled = false; {
	case r.fetchWaitMillis == restingFetchMillis && filled:
		r.fetchWaitMillis = busyFetchMillis
	case r.fetchWaitMillis == busyFetchMillis && wait >= IdleWait && time.Since(r.lastRecord) > restAfter:
		r.fetchWaitMillis = restingFetchMillis
	default:
		return nil
	}
	return r.connect()
}

// settle asks the client for its position, which has passed the markers that it swallowed.
func (r *Reader) settle() error {
	if len(r.batch) == 0 && !r.askAgain {
		return nil
	}
	if len(r.batch) >= busyBatch || r.filled {
		r.cluster.Busy.Notify()
	}
	r.askAgain = len(r.batch) > 0
	positions, err := r.consumer.Position(r.position.list())
	for _, tp := range positions {
		r.advance(tp)
	}
	return err
}

func (r *Reader) advance(tp kafka.TopicPartition) {
	p := partitionOf(tp)
	r.position[p] = max(r.position[p], int64(tp.Offset))
}

func readError(err kafka.Error) error {
	switch code := err.Code(); {
	case code == kafka.ErrAutoOffsetReset || code == kafka.ErrOffsetOutOfRange || code == kafka.ErrLogTruncation:
		return fmt.Errorf("%w: %w", ErrOffsetGone, err)
	case err.IsFatal() || code > kafka.ErrNoError || code == kafka.ErrUnknownTopic || code == kafka.ErrUnknownPartition || code == kafka.ErrBadMsg:
		return fmt.Errorf("read from Kafka: %w", err)
	}
	logClientError(err)
	return nil
}

// ReadToEnd passes every record from the given offsets up to the partitions'
// present ends, and maybe a few more, to each. It returns where it stopped.
func (c *Cluster) ReadToEnd(ctx context.Context, from Offsets, each func([]Record) error) (Offsets, error) {
	ends, err := c.Ends(ctx, from.Partitions()...)
	if err != nil || from.Behind(ends) == 0 {
		return from, err
	}
	r, err := c.newReader(from, busyFetchMillis)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for checked := time.Now(); r.position.Behind(ends) > 0; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if len(r.batch) == 0 && time.Since(checked) > hangsAfter {
			if err := r.checkHanging(ends); err != nil {
				return nil, err
			}
			checked = time.Now()
		}
		batch, err := r.Poll(ctx, briefWait, Limit{Records: 10_000, Bytes: 4 << 20})
		if err != nil {
			return nil, err
		}
		if err := each(batch); err != nil {
			return nil, err
		}
	}
	return r.position, nil
}
