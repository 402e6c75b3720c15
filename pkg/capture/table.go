package capture

import (
	"context"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// table is a captured table during a session.
type table struct {
	*tableState
	index    int
	name     string
	spec     spec.Table
	topic    spec.Topic
	info     bus.TopicInfo
	registry format.Registry
	// keyAt has the place of each key column in a row.
	keyAt    []int
	estimate int64
	// encoder serves the loop.
	encoder *encoder
	// parked has the ID of each dead letter, by its record's key.
	parked map[string][]byte
	// watches are those of the chunks that have been started and not yet written.
	watches []*watch
	// trailFence is the fence that a trailing Snapshot waits for, or 0.
	trailFence int
	// run is the work on Snapshot, once that has begun in this session.
	run *run
	// cache is nil unless the store holds the topic's large rows, up to the last one written.
	cache *cache
	// lacks tells of each column that a table which is captured whole goes without.
	lacks []notice
	// audited says that no record has been written since the named key was last checked for duplicates.
	audited bool
}

func newTable(ctx context.Context, task *stage.Task, index int, s spec.Table) (*table, error) {
	t := &table{
		index: index, name: s.String(), spec: s, topic: s.Topic, info: task.Topics[s.Topic.Name],
		registry: task.Registry, keyAt: s.Topic.Schema.KeyPlaces(), parked: map[string][]byte{},
	}
	e, err := format.NewEncoder(ctx, t.topic.Topic, t.registry)
	t.encoder = &encoder{table: t, format: e}
	return t, err
}

// keyOf appends a row's key to dst.
func (t *table) keyOf(dst, r row.Row) row.Row {
	for _, i := range t.keyAt {
		dst = append(dst, r[i])
	}
	return dst
}

// rowOf returns a row that has a key and is otherwise NULL.
func (t *table) rowOf(key row.Row) row.Row {
	r := make(row.Row, len(t.topic.Schema.Columns))
	for k, i := range t.keyAt {
		r[i] = key[k]
	}
	return r
}

func (t *table) sameKey(a, b row.Row) bool {
	for _, i := range t.keyAt {
		if a[i] != b[i] {
			return false
		}
	}
	return true
}

// keptBuffer is the size over which a record's buffer is not used again.
const keptBuffer = 8 << 20

// encoder turns a table's events into records. It serves one goroutine.
type encoder struct {
	table  *table
	format *format.Encoder
	event  format.Event
	keyRow row.Row
	// key and value are the last record, valid until the next.
	key, value []byte
}

// newEncoder is called by the loop, for another goroutine.
func (t *table) newEncoder() *encoder { return &encoder{table: t, format: t.encoder.format.Fork()} }

// encodeKey sets key from a row. A key that cannot be encoded still gets bytes that only it has.
func (e *encoder) encodeKey(r row.Row) (err error) {
	e.keyRow = e.table.keyOf(e.keyRow[:0], r)
	if e.key, err = e.format.Key(e.key[:0], e.keyRow); err != nil {
		e.key = row.Append(e.key[:0], e.keyRow...)
	}
	return err
}

// encode sets key and value. A problem is the row's fault, and any other error the registry's.
func (e *encoder) encode(event format.Event, bad *problem.Error) error {
	subject := event.After
	if event.Op == format.Delete {
		subject = event.Before
	}
	err := e.encodeKey(subject)
	if bad != nil {
		return bad
	}
	if err != nil {
		return err
	}
	e.event = event
	if err = e.encodeValue(); problem.As(err) == nil || event.Before == nil {
		return err
	}
	// The old row must not stand in the way of the new.
	if e.event.Before = nil; event.Op == format.Delete {
		e.event.Before = e.table.rowOf(e.keyRow)
	}
	return e.encodeValue()
}

func (e *encoder) encodeValue() (err error) {
	if cap(e.value) > keptBuffer {
		e.value = nil
	}
	if e.value, err = e.format.Event(e.value[:0], &e.event); err != nil {
		return err
	}
	if p := bus.CheckSize(e.key, e.value); p != nil {
		return p
	}
	return nil
}

// decoder reads a table's records back, in its present columns. It serves one goroutine.
type decoder struct {
	*format.Decoder
	columns     []row.Column
	projections map[*format.Shape]projection
	stored      row.Row
}

type projection struct {
	*format.Projection
	// absent lists the columns that the record's writer did not have.
	absent []int
}

func (t *table) newDecoder() *decoder {
	return &decoder{Decoder: format.NewDecoder(t.topic.Topic, t.registry), columns: t.topic.Schema.Columns, projections: map[*format.Shape]projection{}}
}

// row returns the row in a record, and which columns it lacks. It returns nil for a delete, and for a record that does not fit the columns.
func (d *decoder) row(ctx context.Context, value []byte) (r row.Row, absent []int, err error) {
	var shape *format.Shape
	if shape, d.stored, err = d.Value(ctx, d.stored[:0], value); problem.As(err) != nil {
		return nil, nil, nil
	}
	if err != nil || shape == nil {
		return nil, nil, err
	}
	p, known := d.projections[shape]
	if !known {
		p.Projection, _ = format.Project(shape, d.columns) // its only error is for the absent columns
		for i, c := range d.columns {
			if row.Index(shape.Columns, c.Name) < 0 {
				p.absent = append(p.absent, i)
			}
		}
		d.projections[shape] = p
	}
	if r, err = p.Apply(nil, d.stored); err != nil {
		return nil, nil, nil
	}
	return r, p.absent, nil
}
