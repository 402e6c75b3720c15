// Package bus is Braid's use of Kafka: topics, transactional writers, readers
// that know how far they are, shared ownership of partitions, and small logs.
//
// Invariant: a Reader returns only committed records, and its position passes
// an offset only once every record before it has been returned. After any
// error, a Reader or Writer is closed and a new one made.
package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/pkg/problem"
)

const (
	// MaxRecord is the most bytes of key and value that one record may have.
	MaxRecord = 32 << 20
	// maxBatch leaves room for framing around the largest record.
	maxBatch = MaxRecord + 1<<20
	// timeout bounds transactions and single requests, and so how long a dead process holds others up.
	timeout = 10 * time.Second
)

// Config says how to reach Kafka, and who is asking.
type Config struct {
	Brokers string
	// Prefix starts the name of every internal topic, group and transactional id.
	Prefix string
	// Instance names this replica, the same after a restart.
	Instance string
	// Properties are librdkafka's, for TLS and SASL.
	Properties map[string]string
}

// Cluster is a connection to Kafka. It is safe for concurrent use.
type Cluster struct {
	Config
	// Busy is notified each time that a reader finds many records waiting.
	Busy Signal
	// asker makes the requests that are not about records, and reads none. admin shares its handle.
	asker *kafka.Consumer
	admin *kafka.AdminClient

	sender, forwarder sender
	// readers counts those that are open.
	readers atomic.Int32
	// closing is held for reading by each use of the asker.
	closing       sync.RWMutex
	refused       chan *problem.Error
	stopListening context.CancelFunc

	starts, ends gatherer[Partition, int64]
	descriptions gatherer[string, TopicInfo]
	creations    gatherer[Topic, bool]
}

// Connect does not wait for a broker: the first call that needs one does.
func Connect(config Config) (*Cluster, error) {
	c := &Cluster{Config: config, refused: make(chan *problem.Error, 1)}
	var err error
	// A producer would not do: it crashes if it asks for the offsets of a group whose coordinator has moved.
	if c.asker, err = c.newConsumer(kafka.ConfigMap{"isolation.level": "read_uncommitted"}); err != nil {
		return nil, err
	}
	if c.admin, err = kafka.NewAdminClientFromConsumer(c.asker); err != nil {
		return nil, errors.Join(fmt.Errorf("make Kafka admin client: %w", err), c.asker.Close())
	}
	var open context.Context
	open, c.stopListening = context.WithCancel(context.Background())
	go func(events *queue) {
		for c.using(func() error { c.notice(events.next(open, longWait)); return open.Err() }) == nil {
			continue
		}
	}(queueOf(c.asker))
	return c, nil
}

// using runs f unless the cluster is closed, and keeps it open meanwhile.
func (c *Cluster) using(f func() error) error {
	c.closing.RLock()
	defer c.closing.RUnlock()
	if c.asker.IsClosed() {
		return errors.New("the connection is closed")
	}
	return f()
}

// notice passes on a client's event, if that is an error.
func (c *Cluster) notice(event kafka.Event) {
	if err, ok := event.(kafka.Error); ok {
		logClientError(err)
		if p := refusal(err); p != nil {
			select {
			case c.refused <- p:
			default:
			}
		}
	}
}

// Close waits for calls that were abandoned, then releases the connection.
func (c *Cluster) Close() {
	c.stopListening()
	c.closing.Lock()
	defer c.closing.Unlock()
	_ = c.asker.Close() // it is in no group, and so has nothing to lose
}

// Name returns an internal name under the deployment's prefix.
func (c *Cluster) Name(parts ...string) string { return c.Prefix + "." + strings.Join(parts, ".") }

func (c *Cluster) settings(layers ...kafka.ConfigMap) *kafka.ConfigMap {
	m := kafka.ConfigMap{
		"bootstrap.servers":        c.Brokers,
		"client.id":                "braid-" + c.Instance,
		"log_level":                0,    // failures also come as events, which go to the JSON log
		"log.queue":                true, // keeps fatal ones, which no level silences, off standard error
		"allow.auto.create.topics": false,
		"enable.metrics.push":      false,
		"socket.nagle.disable":     true,
		"socket.keepalive.enable":  true,
		"socket.timeout.ms":        int(timeout.Milliseconds()) - 100,
		"reconnect.backoff.max.ms": 1000,
		// A new client waits half of this between its first broker and the next.
		"reconnect.backoff.ms": 20,
		// A transaction that follows another at once waits this long for the markers of the first.
		"retry.backoff.ms":                        2,
		"topic.metadata.refresh.fast.interval.ms": 20,
	}
	for _, layer := range layers {
		maps.Copy(m, layer)
	}
	for name, value := range c.Properties {
		m[name] = value
	}
	return &m
}

func (c *Cluster) newProducer(extra kafka.ConfigMap) (*kafka.Producer, error) {
	p, err := kafka.NewProducer(c.settings(kafka.ConfigMap{
		"enable.idempotence":           true,
		"partitioner":                  "murmur2_random",
		"compression.type":             "lz4",
		"message.max.bytes":            maxBatch,
		"message.timeout.ms":           int(timeout.Milliseconds()),
		"batch.size":                   256 << 10,
		"queue.buffering.max.kbytes":   maxBatch >> 10,
		"queue.buffering.max.messages": 20_000,
		"go.events.channel.size":       64,
		"go.produce.channel.size":      1,
		// The client copies these out of every delivered record, even if it then reports nothing.
		"go.delivery.report.fields": "none",
	}, extra))
	if err != nil {
		return nil, fmt.Errorf("make Kafka producer: %w", err)
	}
	go func() {
		for event := range p.Events() {
			c.notice(event)
		}
	}()
	// The client asks for its producer id or its coordinator once a broker that it has learnt of answers, and otherwise half a second later.
	for range 2 {
		_, _ = p.GetMetadata(nil, false, int(timeout.Milliseconds()/20))
	}
	return p, nil
}

func (c *Cluster) newConsumer(extra kafka.ConfigMap) (*kafka.Consumer, error) {
	consumer, err := kafka.NewConsumer(c.settings(kafka.ConfigMap{
		"group.id":                 c.Name("reader"), // required by the client, even if it is never joined
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"isolation.level":          "read_committed",
	}, extra))
	if err != nil {
		return nil, fmt.Errorf("make Kafka consumer: %w", err)
	}
	return consumer, nil
}

// clientError returns the client's error within err, or one that has no code.
func clientError(err error) kafka.Error {
	e, _ := errors.AsType[kafka.Error](err)
	return e
}

var lastLogged struct {
	sync.Mutex
	at time.Time
}

// logClientError logs a fault that the client keeps trying to mend, at most once a second.
func logClientError(err kafka.Error) {
	lastLogged.Lock()
	defer lastLogged.Unlock()
	if time.Since(lastLogged.at) > time.Second {
		lastLogged.at = time.Now()
		if p := refusal(err); p != nil {
			slog.Error("Kafka connection refused", "code", p.Code, "error", p.What, "fix", p.Fix)
			return
		}
		slog.Warn("Kafka connection trouble", "error", err.Error())
	}
}

// call runs an admin request, which must bound itself, and stops waiting for
// it when ctx ends. The client is not safe to cancel in mid-request.
func call[T any](ctx context.Context, c *Cluster, what string, request func(context.Context) (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	if err := ctx.Err(); err != nil {
		return none, err
	}
	go func() {
		done <- c.using(func() (err error) {
			result, err = request(context.WithoutCancel(ctx))
			return err
		})
	}()
	select {
	case err := <-done:
		if err != nil {
			return none, fmt.Errorf("%s in Kafka at %s: %w", what, c.Brokers, err)
		}
		return result, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Sleep waits for d, or returns ctx's error when that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
