package joiner

import (
	"cmp"
	"context"
	"time"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// renderTime is the longest that a batch goes on rendering.
const renderTime = time.Second / 2

// output is the join.Output. It holds a batch's records until they are all
// rendered, so that the transaction is short however long a rendering takes.
type output struct {
	worker  *worker
	topic   string
	encoder *format.Encoder
	route   router

	records []bus.Record
	arena   []byte
	began   time.Time
	roots   int
}

func (w *worker) openOutput(ctx context.Context) (err error) {
	topic := w.spec().Output
	w.output = output{worker: w, topic: topic.Name}
	w.pace = pacer{task: w.task, topic: topic.Name, sinks: map[string]*sinkPace{}}
	if w.output.encoder, err = format.NewEncoder(ctx, topic.Topic, w.task.Registry); err != nil {
		return err
	}
	w.output.route, err = w.outputRouter(ctx)
	return err
}

func (o *output) reset() {
	if cap(o.arena) > 2*shareOf(outputBytes) {
		o.arena = nil
	}
	clear(o.records)
	o.records, o.arena, o.roots = o.records[:0], o.arena[:0], 0
}

// encode returns the bytes that one of the encoder's methods appends, or nil if it gives nil.
func (o *output) encode(method func([]byte, row.Row) ([]byte, error), r row.Row) ([]byte, error) {
	start := len(o.arena)
	arena, err := method(o.arena, r)
	if err != nil && problem.As(err) == nil {
		o.worker.fail(err)
	}
	if err != nil || arena == nil {
		return nil, err
	}
	o.arena = arena
	return arena[start:], nil
}

func (o *output) Put(key, value row.Row, trace string) (err error) {
	r := bus.Record{Partition: bus.Partition{Topic: o.topic, ID: o.route(key)}, Trace: trace}
	if r.Key, err = o.encode(o.encoder.Key, key); err != nil {
		return err
	}
	if r.Value, err = o.encode(o.encoder.Row, value); err != nil {
		return err
	}
	if r.Value == nil && len(value) == 0 {
		r.Value = []byte{} // a row of no columns is no tombstone
	}
	if p := bus.CheckSize(r.Key, r.Value); p != nil {
		o.worker.faults.oversized = r.Value
		return p
	}
	o.records = append(o.records, r)
	return nil
}

func (o *output) Delete(key row.Row, trace string) {
	if err := o.putNull(key); err != nil {
		o.worker.fail(err)
		return
	}
	o.records[len(o.records)-1].Trace = trace
}

// putNull writes a record that has no value.
func (o *output) putNull(key row.Row) error {
	encoded, err := o.encode(o.encoder.Key, key)
	if err != nil {
		return err
	}
	if p := bus.CheckSize(encoded, nil); p != nil {
		return p
	}
	o.records = append(o.records, bus.Record{Partition: bus.Partition{Topic: o.topic, ID: o.route(key)}, Key: encoded})
	return nil
}

// lastOfEachKey replaces a key's first record with its last, and drops the others. A trace stays with its key.
func lastOfEachKey(records []bus.Record) []bus.Record {
	places, kept := map[string]int{}, records[:0]
	for _, r := range records {
		if i, seen := places[string(r.Key)]; seen {
			r.Trace = cmp.Or(r.Trace, kept[i].Trace)
			kept[i] = r
		} else {
			places[row.Borrow(r.Key)], kept = len(kept), append(kept, r)
		}
	}
	return kept
}

func (o *output) Rendered(id string, shard int32, r row.Row, err error) {
	if o.roots++; o.roots == 1 {
		o.began = time.Now()
	}
	o.worker.faults.noteRoot(id, shard, r, err)
}

func (o *output) large() bool { return len(o.arena) >= shareOf(outputBytes) }

func (o *output) Full() bool {
	return o.large() || o.roots > 0 && o.roots%16 == 0 && time.Since(o.began) > renderTime
}
