package format

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"braid/pkg/row"
)

// mostCached bounds the schemas that a Decoder keeps.
const mostCached = 1024

var (
	errNoKey      = errors.New("the record has no key")
	errNoEnvelope = errors.New("it is not a change event with the members op and after")
	errOp         = errors.New("its op is not r, c, u or d; a truncate or a message cannot be applied to rows")
	errNoAfter    = errors.New("it is not a delete, yet has no row")
)

// reading is a writer's schema, compiled for one side of a topic.
type reading struct {
	root *node
	// image is the record of the row itself, or nil if the row is one bare value.
	image *node
	shape *Shape
	// key converts a key to the topic's types.
	key *Projection
	// message is set in place of root for Protobuf.
	message *protoMessage
}

// newReading compiles root. A schema that is not a record stands for one column, named after the part.
func newReading(t *Topic, p part, root *node) (r *reading, err error) {
	r = &reading{root: root, shape: &Shape{foreign: t.Foreign, ksql: t.KSQL}}
	if root.natural().isObject() && !t.holdsBareObject(p) {
		r.image = root.natural()
	}
	if p == valuePart && t.Envelope {
		if r.image = imageOf(root.natural()); r.image == nil {
			return nil, errNoEnvelope
		}
	}
	if r.shape.Columns = []row.Column{{Name: string(p), Type: root.typ, NotNull: !root.nullable()}}; r.image != nil {
		r.shape.Columns = r.image.typ.Fields
	} else if t.bare(p) {
		r.shape.Columns[0].Name = t.columns(p)[0].Name
	}
	if p == keyPart {
		if r.key, err = projectKey(r.shape, t.Schema.Key); err != nil {
			return nil, fmt.Errorf("it has the columns %q, not %q", row.Names(r.shape.Columns), row.Names(t.Schema.Key))
		}
	}
	return r, nil
}

// Decoder reads the records of one topic. Its methods append to dst, and the
// values that they give may share memory with the record.
type Decoder struct {
	topic       Topic
	registry    Registry
	keys, value schemas
	// shape is the topic's own, for formats whose records do not name a schema.
	shape   *Shape
	source  *node
	avro    avroReader
	json    jsonReader
	scratch row.Row
	// partial has the shapes of JSON records that lack some of the topic's columns.
	partial map[string]*Shape
	// outline is room for the names and kinds of a loose record's members.
	outline []byte
	// wanted is nil unless Only was called.
	wanted map[string]bool
}

// schemas caches the readings of one side, by the id or the text of their schema.
type schemas struct {
	part     part
	known    map[string]*reading
	last     *reading
	lastName string
	// declared reads JSON that has no schema.
	declared *reading
	// framed says that a schema's id precedes the JSON.
	framed bool
}

func (s *schemas) find(name []byte) *reading {
	if s.last == nil || s.lastName != string(name) {
		r := s.known[string(name)]
		if r == nil {
			return nil
		}
		s.last, s.lastName = r, string(name)
	}
	return s.last
}

func (s *schemas) keep(name []byte, r *reading) {
	if s.known == nil || len(s.known) >= mostCached {
		s.known = map[string]*reading{}
	}
	s.known[string(name)] = r
}

// NewDecoder returns a reader of the topic.
func NewDecoder(t Topic, r Registry) *Decoder {
	if t.HoldsDocuments() {
		t.Schema.Columns = documentValue
	}
	keys, value := schemas{part: keyPart, framed: t.Key == FramedJSON}, schemas{part: valuePart, framed: t.Value == FramedJSON}
	if keys.framed {
		t.Key = JSON
	}
	if value.framed {
		t.Value = JSON
	}
	d := &Decoder{
		topic: t, registry: r,
		keys: keys, value: value,
		shape: &Shape{Columns: t.Schema.Columns, foreign: t.Foreign},
		json:  jsonReader{foreign: t.Foreign, ksql: t.KSQL},
	}
	if t.Value == Native && t.Envelope {
		d.source = sourceOf(t.Origin, Native)
	}
	return d
}

// Only lets the decoder skip the value columns that are not among these: it may
// give NULL for them, and not notice that they are unsound. Call it before any record is read.
func (d *Decoder) Only(columns []row.Column) {
	d.wanted = map[string]bool{}
	for _, c := range columns {
		d.wanted[foldCase(c.Name)] = true
	}
}

// foldCase gives the same for names that a Projection may take to be the same.
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// narrow marks the columns of a value's reading that are not wanted.
func (d *Decoder) narrow(p part, r *reading) {
	if d.wanted == nil || p != valuePart || r.image == nil {
		return
	}
	for i := range r.image.fields {
		r.image.fields[i].unused = !d.wanted[foldCase(r.image.fields[i].name)]
	}
}

// Key appends a record's key, in the types of the schema's Key.
func (d *Decoder) Key(ctx context.Context, dst row.Row, key []byte) (row.Row, error) {
	t := &d.topic
	var r *reading
	var err error
	switch {
	case len(t.Schema.Key) == 0:
		return dst, nil
	case key == nil && t.KSQL:
		return append(dst, make(row.Row, len(t.Schema.Key))...), nil
	case key == nil:
		err = errNoKey
	case t.KSQL && t.Key != Avro && t.Key != JSON:
		if r, d.scratch, err = d.readKSQL(ctx, &d.keys, d.scratch[:0], key); err != nil {
			return dst, err
		}
	case t.Key == Avro:
		if r, err = d.openAvro(ctx, &d.keys, key); err != nil {
			return dst, err
		}
		d.scratch, err = d.avroRow(d.scratch[:0], r)
	case t.Key == JSON || t.Key == JSONSchema:
		if r, err = d.openJSON(&d.keys, key); err == nil {
			d.scratch, err = d.jsonKey(d.scratch[:0], r)
		}
	case t.Key == Native:
		d.scratch, err = readNative(d.scratch[:0], t.Schema.Key, key)
	case t.hasPlainKey():
		var v row.Value
		if t.Key == Text {
			v, err = fromString(&t.Schema.Key[0].Type, row.Borrow(key))
		} else {
			v, err = readPlain(&t.Schema.Key[0].Type, key)
		}
		d.scratch = append(d.scratch[:0], v)
	default:
		return dst, t.unsupported(keyPart)
	}
	switch {
	case err != nil:
		return dst, t.undecodable(keyPart, err)
	case r != nil:
		return r.key.Apply(dst, d.scratch)
	}
	return append(dst, d.scratch...), nil
}

// Value appends the row as it is after the record, in the columns and types
// that its writer had. The Shape is nil for a delete event or a tombstone,
// which is a nil value.
func (d *Decoder) Value(ctx context.Context, dst row.Row, value []byte) (*Shape, row.Row, error) {
	if value == nil {
		return nil, dst, nil
	}
	e := Event{After: dst}
	shape, err := d.read(ctx, &e, value, false)
	if err != nil || e.Op == Delete {
		return nil, dst, err
	}
	if d.topic.Foreign {
		if err := d.settleForeign(shape, e.After[len(dst):]); err != nil {
			return nil, dst, err
		}
	}
	return shape, e.After, nil
}

// Event reads a whole record, more slowly than Value. A tombstone gives nil
// for both results, and a row without an envelope an Event with only After.
func (d *Decoder) Event(ctx context.Context, value []byte) (*Shape, *Event, error) {
	if value == nil {
		return nil, nil, nil
	}
	var e Event
	shape, err := d.read(ctx, &e, value, true)
	if err != nil {
		return nil, nil, err
	}
	return shape, &e, nil
}

// read appends to e.After. Unless whole is set, it reads the rest only as far as it must to tell a delete.
func (d *Decoder) read(ctx context.Context, e *Event, value []byte, whole bool) (*Shape, error) {
	t, shape, hasAfter := &d.topic, d.shape, true
	var r *reading
	var err error
	switch t.Value {
	case Avro:
		if r, err = d.openAvro(ctx, &d.value, value); err != nil {
			return nil, err
		}
		if shape = r.shape; t.Envelope {
			hasAfter, err = d.avroEvent(e, r, whole)
		} else {
			e.After, err = d.avroRow(e.After, r)
		}
	case JSON, JSONSchema:
		if r, err = d.openJSON(&d.value, value); err == nil {
			shape, hasAfter, err = d.jsonValue(e, r, whole)
		}
	case Native:
		if t.Envelope {
			hasAfter, err = readNativeEvent(e, t, d.source, value)
		} else {
			e.After, err = readNative(e.After, t.Schema.Columns, value)
		}
	default:
		if t.Value == Text && t.HoldsDocuments() {
			e.After = append(e.After, row.NewString(row.Text, row.Borrow(value)))
			break
		} else if !t.KSQL {
			return nil, t.unsupported(valuePart)
		}
		if r, e.After, err = d.readKSQL(ctx, &d.value, e.After, value); err != nil {
			return nil, err
		}
		shape = r.shape
	}
	if err == nil && !hasAfter && e.Op != Delete {
		err = errNoAfter
	}
	if errors.Is(err, errUnavailable) {
		return nil, t.unavailable(err)
	} else if err != nil {
		return nil, t.undecodable(valuePart, err)
	}
	return shape, nil
}

func parseOp(s string) (Op, error) {
	if len(s) != 1 || !Op(s[0]).known() {
		return 0, errOp
	}
	return Op(s[0]), nil
}

func (op Op) known() bool { return op == Read || op == Create || op == Update || op == Delete }
