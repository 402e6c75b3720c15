package format

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"braid/pkg/row"
)

// registerTimeout bounds the registration of a wide schema, which happens when a record first needs it.
const registerTimeout = 15 * time.Second

// allFit is what a syntax returns in place of the index of a value that its node cannot hold.
const allFit = -1

// syntax writes values as nodes lay them out.
type syntax interface {
	fields(dst []byte, n *node, r row.Row) (_ []byte, misfit int)
}

// eventSyntax is a syntax that values can have, and not only keys.
type eventSyntax interface {
	event(dst []byte, n *node, c *change) (_ []byte, misfit int)
}

// layout is one schema of a topic's keys or values, and what surrounds the data written with it.
type layout struct {
	root           *node
	prefix, suffix string
	// unregistered says that prefix does not have the schema's id yet.
	unregistered bool
}

// side writes a topic's keys or its values.
type side struct {
	part    part
	columns []row.Column
	syntax  syntax
	// layouts are tried in order: Debezium's schema, then the wide one.
	layouts []layout
	// nullable says that a key or value whose columns are all NULL is itself null.
	nullable bool
}

// Encoder writes the records of one topic. Its methods append to dst.
type Encoder struct {
	topic      Topic
	register   func(subject, schema string) (int, error)
	key, value side
	// foreignKey converts a key to the columns of another producer's key schema.
	foreignKey *Projection
	fillers    row.Row
	scratch    row.Row
	change     change
	text       []byte
}

// NewEncoder registers the topic's schemas and returns its writer.
func NewEncoder(ctx context.Context, t Topic, r Registry) (*Encoder, error) {
	e, err := NewKeyEncoder(ctx, t, r)
	if err != nil {
		return nil, err
	}
	if !utf8.ValidString(t.Origin.Connector + t.Origin.Prefix + t.Origin.Database + t.Origin.Schema + t.Origin.Table) {
		return nil, t.unencodable(valuePart, fmt.Errorf("the table's name: %w", errNotUTF8))
	}
	if t.Envelope && (t.Value == Avro || t.Value == JSONSchema) {
		e.fillers = make(row.Row, len(t.Schema.Columns))
		for i, c := range t.Schema.Columns {
			if c.NotNull {
				e.fillers[i] = filler(&c.Type)
			}
		}
	}
	if e.value, err = e.newSide(ctx, r, valuePart, t.Schema.Columns); err != nil {
		return nil, err
	}
	return e, nil
}

// NewKeyEncoder returns an Encoder for Key alone, which gives the same bytes
// as the topic's writer. For a foreign Avro topic it registers nothing and
// uses the newest key schema, for which r must be a Catalog.
func NewKeyEncoder(ctx context.Context, t Topic, r Registry) (*Encoder, error) {
	e := &Encoder{topic: t, register: func(subject, schema string) (int, error) {
		// The Encoder may outlive the call that made it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), registerTimeout)
		defer cancel()
		return r.Register(ctx, subject, schema)
	}}
	var err error
	switch {
	case len(t.Schema.Key) == 0:
	case t.KSQL:
		err = e.ksqlKey(ctx, r)
	case t.Foreign && t.Key == Avro:
		err = e.followKey(ctx, r)
	default:
		e.key, err = e.newSide(ctx, r, keyPart, steady(t.Schema.Key, true))
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Fork returns an Encoder of the same topic for another goroutine, with no call to the registry.
func (e *Encoder) Fork() *Encoder {
	return &Encoder{topic: e.topic, register: e.register, key: e.key.fork(), value: e.value.fork(), foreignKey: e.foreignKey, fillers: e.fillers}
}

func (s side) fork() side {
	switch w := s.syntax.(type) {
	case *avroWriter:
		s.syntax = &avroWriter{speller{spelling: w.spelling}}
	case *jsonWriter:
		s.syntax = &jsonWriter{speller{spelling: w.spelling}}
	case *bareWriter:
		s.syntax = &bareWriter{jsonWriter{speller{spelling: w.spelling}}}
	}
	s.layouts = slices.Clone(s.layouts)
	return s
}

// steady drops the details of key columns that can change while their values
// stay: nullability, enum labels, and the difference between text types.
func steady(columns []row.Column, notNull bool) []row.Column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Type, columns[i].NotNull = steadyType(columns[i].Type), notNull
	}
	return columns
}

func steadyType(t row.Type) row.Type {
	t.Flavor, t.Labels, t.Fields = "", nil, steady(t.Fields, false)
	switch t.Kind {
	case row.Array:
		return row.ArrayOf(steadyType(*t.Elem))
	case row.Time, row.TimeTZ, row.Timestamp, row.TimestampTZ:
		n := leafOf(t)
		return namedLeaf(n.wire, n.name, nil).typ
	}
	return t
}

func (e *Encoder) newSide(ctx context.Context, r Registry, p part, columns []row.Column) (side, error) {
	t := &e.topic
	s := side{part: p, columns: columns}
	if !wellFormed(&row.Type{Kind: row.Object, Fields: columns}, 0) {
		return s, t.unencodable(p, fmt.Errorf("a column has no type, or %w", errTooDeep))
	}
	if t.KSQL {
		return t.ksqlSide(ctx, r, p)
	} else if p == valuePart && t.HoldsDocuments() {
		return t.documentSide(ctx, r)
	}
	spelling := speller{spelling: spelling{upperUUID: t.Origin.Connector == sqlServer, padded: t.Origin.Connector == postgres && p == valuePart}}
	root := func(wide bool) *node {
		d, namespace := dialect{t.encoding(p), wide}, avroNamespace(t.Name)
		if p == keyPart {
			return d.record(namespace+".Key", columns)
		}
		n := d.record(namespace+".Value", columns)
		if t.Envelope {
			return envelopeOf(namespace, t.Origin, d.encoding, n)
		}
		return n
	}
	switch t.encoding(p) {
	case Avro:
		n := root(false)
		prefix, err := t.registerFrame(ctx, r, p, avroSchema(t.described(p, n)))
		if err != nil {
			return s, err
		}
		s.syntax = &avroWriter{spelling}
		s.layouts = []layout{{root: n, prefix: prefix}, {root: root(true), prefix: frame(0), unregistered: true}}
	case JSON:
		s.syntax, s.layouts = &jsonWriter{spelling}, []layout{{root: root(true)}}
	case JSONSchema:
		s.syntax = &jsonWriter{spelling}
		for _, n := range []*node{root(false), root(true)} {
			s.layouts = append(s.layouts, layout{root: n, prefix: schemaMember + connectSchema(t.described(p, n)) + payloadMember, suffix: "}"})
		}
	case Native:
		s.syntax, s.layouts = nativeWriter{}, []layout{{root: dialect{}.record("", columns)}}
	default:
		if p != keyPart || !t.hasPlainKey() {
			return s, t.unsupported(p)
		}
		s.syntax, s.layouts = plainWriter{text: t.Key == Text}, []layout{{root: dialect{}.record("", columns)}}
	}
	if p == keyPart && t.hasBareKey() {
		s.syntax = bared(s.syntax, columns[0].Type)
	}
	return s, nil
}

// What precedes the schema and the payload in Connect's JSON.
const (
	schemaMember  = `{"schema":`
	payloadMember = `,"payload":`
)

// Key appends a key, given in the order of the schema's Key. It returns nil for a topic with no key.
func (e *Encoder) Key(dst []byte, key row.Row) ([]byte, error) {
	if len(e.topic.Schema.Key) == 0 {
		return nil, nil
	}
	if e.foreignKey != nil && len(key) == len(e.topic.Schema.Key) {
		var err error
		if e.scratch, err = e.foreignKey.Apply(e.scratch[:0], key); err != nil {
			return dst, err
		}
		key = e.scratch
	}
	return e.write(dst, &e.key, key, nil)
}

// Row appends a row. On a topic with an envelope it appends an event that creates the row.
func (e *Encoder) Row(dst []byte, r row.Row) ([]byte, error) {
	if e.topic.Envelope || e.topic.HoldsDocuments() {
		return e.Event(dst, &Event{Op: Create, After: r})
	}
	return e.write(dst, &e.value, r, nil)
}

// Event appends a change event. On a topic without an envelope it appends
// just After, and for a delete returns nil, which is a tombstone. Where Before
// has NULL in a NOT NULL column, a format with schemas gets that type's zero.
func (e *Encoder) Event(dst []byte, event *Event) ([]byte, error) {
	switch {
	case e.topic.HoldsDocuments():
		return e.document(dst, event)
	case event.Op == Delete && !e.topic.Envelope:
		return nil, nil
	case !e.topic.Envelope:
		return e.write(dst, &e.value, event.After, nil)
	case !event.Op.known():
		return dst, e.topic.unencodable(valuePart, errOp)
	}
	c := &e.change
	if c.records[0], c.records[1] = event.Before, event.After; event.Before != nil {
		if len(event.Before) != len(e.value.columns) {
			return dst, e.topic.unencodable(valuePart, errWidth)
		}
		c.records[0] = e.filled(event.Before)
	}
	c.set(&e.topic.Origin, event)
	return e.write(dst, &e.value, event.After, c)
}

var errWidth = errors.New("it does not have one value for each column")

// filled returns before with a filler for each NULL that its schema does not allow.
func (e *Encoder) filled(before row.Row) row.Row {
	e.scratch = append(e.scratch[:0], before...)
	for i := range e.fillers {
		if before[i].IsNull() {
			e.scratch[i] = e.fillers[i]
		}
	}
	return e.scratch
}

// write appends the event c, or else the row r, in the first layout that holds it.
func (e *Encoder) write(dst []byte, s *side, r row.Row, c *change) ([]byte, error) {
	if (c == nil || r != nil) && len(r) != len(s.columns) || s.syntax == nil {
		return dst, e.topic.unencodable(s.part, errWidth)
	}
	if s.nullable && !slices.ContainsFunc(r, func(v row.Value) bool { return !v.IsNull() }) {
		return nil, nil
	}
	if dst == nil {
		dst = []byte{} // a record of no bytes is not a tombstone
	}
	var misfit int
	for i := range s.layouts {
		l := &s.layouts[i]
		out := append(dst, l.prefix...)
		if c != nil {
			out, misfit = s.syntax.(eventSyntax).event(out, l.root, c)
		} else {
			out, misfit = s.syntax.fields(out, l.root, r)
		}
		if misfit != allFit {
			continue
		}
		if l.unregistered {
			id, err := e.register(e.topic.subject(s.part), avroSchema(e.topic.described(s.part, l.root)))
			if err != nil {
				return dst, fmt.Errorf("register the wide schema of %s: %w", e.topic.subject(s.part), err)
			}
			l.prefix, l.unregistered = frame(id), false
			copy(out[len(dst):], l.prefix)
		}
		return append(out, l.suffix...), nil
	}
	column := s.columns[misfit]
	return dst, e.topic.unencodable(s.part, inColumn(column.Name, fmt.Errorf("the format has no form for this value of type %s", column.Type)))
}
