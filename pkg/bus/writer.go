package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/pkg/problem"
)

// commitWithin ends a wait that the client would keep up for ever. The broker has given the transaction up by then.
const commitWithin = 2 * timeout

// Writer writes records in transactions, each of which must end within a few
// seconds. It serves one goroutine.
type Writer struct {
	producer *kafka.Producer
	open     bool
	// These are kept here because whatever is passed to the client escapes to the heap.
	record  Record
	message kafka.Message
}

// NewWriter takes over a transactional id. Once it returns, the id's last
// transaction is settled and its previous holder can commit no more.
func (c *Cluster) NewWriter(ctx context.Context, id string) (*Writer, error) {
	p, err := c.newProducer(kafka.ConfigMap{
		"transactional.id":       id,
		"transaction.timeout.ms": int(timeout.Milliseconds()),
		"go.delivery.reports":    false,
		"linger.ms":              20, // a commit does not wait for this
	})
	if err != nil {
		return nil, err
	}
	w := &Writer{producer: p}
	for deadline := time.Now().Add(timeout); ; {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := p.InitTransactions(attempt)
		cancel()
		if err == nil {
			return w, nil
		}
		if !clientError(err).IsRetriable() || ctx.Err() != nil || time.Now().After(deadline) {
			w.Close()
			return nil, c.explainDenial(fmt.Errorf("take over transactional id %s: %w", id, err))
		}
	}
}

// Close abandons any open transaction.
func (w *Writer) Close() {
	if w.open {
		// An abort frees readers now. Should it fail, the id's next holder or the timeout does.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = w.producer.AbortTransaction(ctx)
	}
	go w.producer.Close()
}

// CheckSize returns a problem if a record is larger than MaxRecord.
func CheckSize(key, value []byte) *problem.Error {
	if size := len(key) + len(value); size > MaxRecord {
		return problem.New("kafka.too_large", "the record has %d bytes, and Kafka takes up to %d", size, MaxRecord).
			WithFix("make the row smaller, or leave out its largest column")
	}
	return nil
}

// Write adds a record to the open transaction, or begins one. It copies the
// bytes. Set the record's ID to ByKey unless the partition is chosen.
func (w *Writer) Write(r Record) error {
	if err := w.begin(); err != nil {
		return err
	}
	w.record = r
	w.message = w.record.message()
	return produce(w.producer, &w.message, nil)
}

func produce(p *kafka.Producer, m *kafka.Message, delivered chan kafka.Event) error {
	for {
		err := p.Produce(m, delivered)
		if err == nil {
			return nil
		}
		// A full queue always drains: what is not delivered times out.
		if clientError(err).Code() != kafka.ErrQueueFull {
			return fmt.Errorf("write to topic %s: %w", *m.TopicPartition.Topic, err)
		}
		time.Sleep(time.Millisecond)
	}
}

func (w *Writer) begin() error {
	if w.open {
		return nil
	}
	if err := w.producer.BeginTransaction(); err != nil {
		return fmt.Errorf("begin Kafka transaction: %w", err)
	}
	w.open = true
	return nil
}

// Commit ends the open transaction, if there is one. After an error the
// outcome is unknown until the id is taken over again.
func (w *Writer) Commit() error {
	if !w.open {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitWithin)
	defer cancel()
	if err := w.producer.CommitTransaction(ctx); err != nil {
		return commitError(err)
	}
	w.open = false
	return nil
}

// CommitAs commits the open transaction, or an empty one, with the group's
// offsets, and only if the lease still holds. There must be at least one offset.
func (w *Writer) CommitAs(lease *Lease, consumed Offsets, note string) error {
	if err := w.begin(); err != nil {
		return err
	}
	list := consumed.list()
	for i := range list {
		list[i].Metadata = &note
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitWithin)
	defer cancel()
	if err := w.producer.SendOffsetsToTransaction(ctx, list, lease.generation); err != nil {
		return commitError(err)
	}
	return w.Commit()
}

func commitError(err error) error {
	if clientError(err).Code() == kafka.ErrMsgSizeTooLarge {
		return problem.New("kafka.topic_limit", "a topic refuses a record as too large: %v", err).
			WithFix("set max.message.bytes=%d on the pipeline's topics", maxBatch)
	}
	return fmt.Errorf("commit Kafka transaction: %w", err)
}
