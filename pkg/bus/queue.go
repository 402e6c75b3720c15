package bus

/*
#include <stdint.h>
#include <stdlib.h>

// These are from librdkafka's public interface. The Go client links the library, but does not share its header.
enum { EVENT_FETCH = 0x2, EVENT_ERROR = 0x8 };
typedef struct { int err; void *topic; int32_t partition; void *value; size_t value_size; void *key; size_t key_size; int64_t offset; } message;
typedef struct { char *topic; int32_t partition; int64_t offset; } place;
void *rd_kafka_queue_poll(void *queue, int wait);
void rd_kafka_queue_yield(void *queue);
int rd_kafka_event_type(const void *event);
const message *rd_kafka_event_message_next(void *event);
int rd_kafka_event_error(void *event);
const char *rd_kafka_event_error_string(void *event);
int rd_kafka_event_error_is_fatal(void *event);
place *rd_kafka_event_topic_partition(void *event);
void rd_kafka_event_destroy(void *event);
void rd_kafka_topic_partition_destroy(place *p);
const char *rd_kafka_topic_name(const void *topic);
int rd_kafka_message_headers(const message *m, void **headers);
int rd_kafka_header_get_last(const void *headers, const char *name, const void **value, size_t *size);

// A longer call into C would have Go hand its processor to another thread.
enum { HAUL_RECORDS = 32 };

typedef struct { void *event; const message *m; const void *trace; size_t trace_size; } fetched;

// haul is some records, and the event that ended them, if that was no record.
typedef struct { int count; void *other; fetched records[HAUL_RECORDS]; } haul;

static haul *take(void *queue, int records, int64_t bytes, const char *trace_header) {
	haul *h = malloc(sizeof *h);
	if (!h) abort();
	h->count = 0;
	h->other = NULL;
	while (h->count < records && bytes > 0) {
		void *event = rd_kafka_queue_poll(queue, 0), *headers;
		if (rd_kafka_event_type(event) != EVENT_FETCH) {
			h->other = event;
			break;
		}
		fetched *f = &h->records[h->count++];
		*f = (fetched){event, rd_kafka_event_message_next(event)};
		if (rd_kafka_message_headers(f->m, &headers) == 0) {
			rd_kafka_header_get_last(headers, trace_header, &f->trace, &f->trace_size);
		}
		bytes -= f->m->key_size + f->m->value_size;
	}
	return h;
}

static void release(haul *h) {
	for (int i = 0; i < h->count; i++) rd_kafka_event_destroy(h->records[i].event);
	if (h->other) rd_kafka_event_destroy(h->other);
	free(h);
}
*/
import "C"

import (
	"context"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/pkg/arena"
)

// blockBytes is the most memory that records share, and so that keeping one of them holds.
const blockBytes = 32 << 10

// longWait suits a wait that has only its context to look after. Each that ends without an event costs processor time.
const longWait = 10 * time.Second

var nativeTraceHeader = C.CString(traceHeader)

// queue is the library's queue behind a consumer's Poll. Poll cannot be interrupted, and takes
// four calls into C and seven allocations for each record, more than a sink needs to translate it.
type queue struct {
	consumer *kafka.Consumer
	native   unsafe.Pointer
	bytes    arena.Of[byte]
}

// queueOf reads a field that the client does not export. The queue is good until the consumer is closed.
func queueOf(c *kafka.Consumer) *queue {
	native := reflect.ValueOf(c).Elem().FieldByName("handle").FieldByName("rkq").UnsafePointer()
	return &queue{consumer: c, native: native, bytes: arena.Of[byte]{Block: blockBytes}}
}

// next returns the next event, or nil once the wait is over or ctx has ended.
func (q *queue) next(ctx context.Context, wait time.Duration) kafka.Event {
	woken := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		C.rd_kafka_queue_yield(q.native)
		close(woken)
	})
	event := q.consumer.Poll(int(wait.Milliseconds()))
	if !stop() {
		<-woken // or the caller might close the consumer under it
	}
	return event
}

// moreEvents is an event that says only that others may follow.
type moreEvents struct{}

func (moreEvents) String() string { return "more events" }

// drain appends records that have already arrived, within a limit, and counts their bytes. It returns what followed them, as Poll would.
func (q *queue) drain(dst []Record, limit Limit) (_ []Record, size int, next kafka.Event, err error) {
	most := min(limit.Records, C.HAUL_RECORDS)
	haul := C.take(q.native, C.int(most), C.int64_t(limit.Bytes), nativeTraceHeader)
	defer C.release(haul)
	var topic unsafe.Pointer
	var name string
	for _, f := range haul.records[:haul.count] {
		m := f.m
		if m.topic != topic {
			topic, name = m.topic, C.GoString(C.rd_kafka_topic_name(m.topic))
		}
		if m.err != 0 {
			return dst, size, nil, fmt.Errorf("read %s: %w", name, kafka.NewError(kafka.ErrorCode(m.err), "", false))
		}
		r := Record{Partition: Partition{name, int32(m.partition)}, Offset: int64(m.offset), Key: q.copy(m.key, m.key_size), Value: q.copy(m.value, m.value_size)}
		if f.trace != nil {
			r.Trace = C.GoStringN((*C.char)(f.trace), C.int(f.trace_size))
		}
		dst, size = append(dst, r), size+len(r.Key)+len(r.Value)
	}
	if haul.other != nil {
		next = eventOf(haul.other)
	} else if int(haul.count) == most || size >= limit.Bytes {
		next = moreEvents{}
	}
	return dst, size, next, nil
}

// copy keeps NULL apart from empty.
func (q *queue) copy(p unsafe.Pointer, size C.size_t) []byte {
	if p == nil {
		return nil
	}
	return q.bytes.Copy(unsafe.Slice((*byte)(p), size))
}

// eventOf gives the two kinds of event, other than records, that a reader acts on.
func eventOf(event unsafe.Pointer) kafka.Event {
	if C.rd_kafka_event_type(event) != C.EVENT_ERROR {
		return moreEvents{}
	}
	if code := kafka.ErrorCode(C.rd_kafka_event_error(event)); code != kafka.ErrPartitionEOF {
		return kafka.NewError(code, C.GoString(C.rd_kafka_event_error_string(event)), C.rd_kafka_event_error_is_fatal(event) != 0)
	}
	end := C.rd_kafka_event_topic_partition(event)
	if end == nil {
		return moreEvents{}
	}
	defer C.rd_kafka_topic_partition_destroy(end)
	return kafka.PartitionEOF{Topic: new(C.GoString(end.topic)), Partition: int32(end.partition), Offset: kafka.Offset(end.offset)}
}
