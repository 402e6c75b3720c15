package joiner

import (
	"context"
	"time"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/join"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// input turns one topic's records into the rows that the stage reads.
type input struct {
	*plan.Input
	number int
	topic  spec.Topic
	info   bus.TopicInfo
	// oneShard says that all partitions belong to shard 0.
	oneShard bool
	// offsets is the input's entry in the state's position.
	offsets offsets
	decoder *format.Decoder
	shapes  map[*format.Shape]projection
	// last is the projection of the last record's shape.
	last    projection
	written row.Row
	row     row.Row
}

type projection struct {
	*format.Projection
	shape *format.Shape
	// missing says which of the stage's columns the records of this shape lack.
	missing error
}

func (w *worker) newInputs() {
	for i, name := range w.spec().Inputs {
		topic := w.task.Pipeline.Input(w.view, name)
		decoder := format.NewDecoder(topic.Topic, w.task.Registry)
		decoder.Only(w.stage.Inputs[i].Columns)
		w.inputs = append(w.inputs, &input{
			Input: &w.stage.Inputs[i], number: i, topic: topic, info: w.task.Topics[name], oneShard: !w.task.Pipeline.Input(w.view, w.spec().Inputs[0]).Sharded(),
			decoder: decoder, shapes: map[*format.Shape]projection{},
		})
	}
}

func (in *input) shardOf(partition int32) int32 {
	if in.oneShard || in.Role == plan.Lookup {
		return 0
	}
	return partition
}

// decode returns a record as a change, which is good until the next call.
func (in *input) decode(ctx context.Context, r *bus.Record) (c join.Change, err error) {
	c = join.Change{Input: in.number, Shard: in.shardOf(r.ID)}
	in.row = in.row[:0]
	if len(in.Key) > 0 {
		if in.row, err = in.decoder.Key(ctx, in.row, r.Key); err != nil {
			return c, err
		}
	}
	c.Row = in.row
	var shape *format.Shape
	if shape, in.written, err = in.decoder.Value(ctx, in.written[:0], r.Value); err != nil || shape == nil {
		c.Deleted = true
		return c, err
	}
	p := in.projectionOf(shape)
	if p.missing != nil {
		return c, p.missing
	}
	if in.row, err = p.Apply(in.row, in.written); err == nil {
		c.Row = in.row
	}
	return c, err
}

func (in *input) projectionOf(shape *format.Shape) *projection {
	p := &in.last
	if p.shape == shape {
		return p
	}
	if *p = in.shapes[shape]; p.shape == nil {
		// Others may leave a column out and mean NULL, and a stream's old records are never written again.
		if p.Projection, p.missing = format.Project(shape, in.Columns); in.topic.Foreign || in.topic.Stream {
			p.missing = nil
		}
		p.shape = shape
		in.shapes[shape] = *p
	}
	return p
}

// startOf returns where to read the given inputs from.
func startOf(inputs []*input) bus.Offsets {
	from := bus.Offsets{}
	for _, in := range inputs {
		in.offsets.lower(in.topic.Name, from)
	}
	return from
}

// apply gives a record of a table to each input that has yet to see it.
func (w *worker) apply(ctx context.Context, r *bus.Record) error {
	trace := w.trace(r)
	for _, in := range w.inputs {
		if in.topic.Name != r.Topic {
			continue
		}
		if from, mine := in.offsets[r.ID]; !mine || r.Offset < from || in.topic.Drops(r.Key) {
			continue
		}
		c, err := in.decode(ctx, r)
		if err != nil && problem.As(err) == nil {
			return err
		}
		if err != nil && r.Value == nil {
			w.faults.noteRecord(in, r, c, nil) // its key cannot be read, so what it deletes was parked, never applied
		} else if w.faults.noteRecord(in, r, c, err); err == nil {
			c.Trace = trace
			w.state.Apply(c)
		}
	}
	return nil
}

// trace starts the span of a sampled record, and returns the context for what follows from it.
func (w *worker) trace(r *bus.Record) string {
	if r.Trace == "" || w.spans.Len() >= maxSpans {
		return ""
	}
	return w.spans.Begin("join "+w.view.Name, r.Trace, time.Now(), "pipeline", w.task.Pipeline.Name, "view", w.view.Name, "input", r.Topic)
}
