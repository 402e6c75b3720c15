package verify

import (
	"context"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// relation is a table, or the output of a stage. Its shelves are by the identity of a key.
type relation struct {
	topic spec.Topic
	// source is a table's, and view that of a stage's output.
	source *spec.Source
	view   *spec.View
	// inputs are those of the stage. If byRoot is set, each row has the key of its row in the first.
	inputs []*relation
	byRoot bool

	// expected holds the rows that follow from the sources. Where others write the topic, it is the mirror.
	expected *shelf
	// moved holds the keys whose expected row has changed, or that have had a record, in this round.
	moved *shelf
	// feed is nil unless the topic is followed.
	feed *feed

	identity, scratch []byte
}

// entry is a row on a shelf. Its key is encoded by row.Append, and so is its
// value, except in a mirror, where that is a record's own.
type entry struct {
	key, value []byte
	// record places a mirror's entry in its topic.
	record bus.Record
}

func (e *entry) append(dst []byte) []byte {
	dst = protowire.AppendBytes(protowire.AppendBytes(dst, e.key), e.value)
	if e.record.Key == nil {
		return dst
	}
	return append(protowire.AppendVarint(protowire.AppendVarint(dst, uint64(e.record.ID)), uint64(e.record.Offset)), e.record.Key...)
}

// parseEntry returns an entry with no value for nil.
func parseEntry(b []byte) (e entry) {
	if b == nil {
		return e
	}
	e.key, b = cut(b)
	if e.value, b = cut(b); len(b) > 0 {
		partition, n := protowire.ConsumeVarint(b)
		offset, m := protowire.ConsumeVarint(b[n:])
		e.record = bus.Record{Partition: bus.Partition{ID: int32(partition)}, Offset: int64(offset), Key: b[n+m:], Value: e.value}
	}
	return e
}

// identify returns a key's identity, good until the next call. It is never empty.
func (r *relation) identify(key row.Row) []byte {
	r.identity = row.AppendIdentity(append(r.identity[:0], 0), key...)
	return r.identity
}

func (r *relation) identifyEncoded(key []byte) []byte { return r.identify(row.Decode(nil, key)) }

// store puts an entry on a shelf, or removes it if it has no value.
func (r *relation) store(s *shelf, identity []byte, e entry) {
	if e.value == nil {
		s.delete(identity)
		return
	}
	r.scratch = e.append(r.scratch[:0])
	s.set(identity, r.scratch)
}

// expect sets a key's expected row.
func (r *relation) expect(identity []byte, e entry) {
	r.store(r.expected, identity, e)
	r.move(identity, e.key)
}

// move does nothing before the first round.
func (r *relation) move(identity, key []byte) {
	if r.moved != nil {
		r.store(r.moved, identity, entry{key: key, value: []byte{}})
	}
}

// upstream adds the relation to a set, with all that it follows from.
func (r *relation) upstream(set map[*relation]bool) {
	if !set[r] {
		set[r] = true
		for _, in := range r.inputs {
			in.upstream(set)
		}
	}
}

// recordReader turns a topic's values into chosen columns.
type recordReader struct {
	*format.Decoder
	topic       *spec.Topic
	columns     []row.Column
	projections map[*format.Shape]projection
	written     row.Row
}

type projection struct {
	*format.Projection
	missing error
}

func newRecordReader(topic *spec.Topic, registry format.Registry, columns []row.Column) *recordReader {
	return &recordReader{Decoder: format.NewDecoder(topic.Topic, registry), topic: topic, columns: columns, projections: map[*format.Shape]projection{}}
}

// row appends the columns of a value, or reports that it is a delete.
func (d *recordReader) row(ctx context.Context, dst row.Row, value []byte) (_ row.Row, deleted bool, err error) {
	var shape *format.Shape
	if shape, d.written, err = d.Value(ctx, d.written[:0], value); err != nil || shape == nil {
		return dst, err == nil, err
	}
	p, known := d.projections[shape]
	if !known {
		// Others may leave a column out of a record, and mean NULL.
		if p.Projection, p.missing = format.Project(shape, d.columns); d.topic.Foreign {
			p.missing = nil
		}
		d.projections[shape] = p
	}
	if p.missing != nil {
		return dst, false, p.missing
	}
	dst, err = p.Apply(dst, d.written)
	return dst, false, err
}

// expectedReader returns the reader of the relation's expected values.
func (r *relation) expectedReader(registry format.Registry, columns []row.Column) *recordReader {
	topic := r.topic
	if !topic.Foreign {
		topic.Topic = format.NativeTopic(topic.Topic)
	}
	return newRecordReader(&topic, registry, columns)
}

// find returns a shelf's entry for an encoded key, which may be empty for none.
func (r *relation) find(s *shelf, key []byte) entry {
	if len(key) == 0 {
		return entry{}
	}
	return parseEntry(s.get(r.identifyEncoded(key)))
}

// name is for people.
func (r *relation) name() string {
	if r.view != nil {
		return "view " + r.view.Name
	}
	at := slices.IndexFunc(r.source.Tables, func(t spec.Table) bool { return t.Topic.Name == r.topic.Name })
	return r.source.Name + "." + r.source.Tables[at].String()
}
