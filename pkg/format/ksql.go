package format

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"

	"braid/pkg/problem"
	"braid/pkg/row"
)

// Options are the details of a KSQL topic's encodings.
type Options struct {
	// BareValue says that a value of one column is that column alone.
	BareValue bool `json:"bare_value,omitempty"`
	// NullKeys says that a key of several columns is null when they all are, as one of a single column always is.
	NullKeys bool `json:"null_keys,omitempty"`
	// The delimiters are one character each, and commas if empty.
	KeyDelimiter   string `json:"key_delimiter,omitempty"`
	ValueDelimiter string `json:"value_delimiter,omitempty"`
}

// ksqlRecords has the names that ksqlDB gives its Avro records.
var ksqlRecords = map[part]string{
	keyPart:   "io.confluent.ksql.avro_schemas.KsqlDataSourceKey",
	valuePart: "io.confluent.ksql.avro_schemas.KsqlDataSourceSchema",
}

const connectPrefix = "org.apache.kafka.connect.data."

// connectTimes has Avro's logical type for each of Connect's times.
var connectTimes = map[string]string{connectPrefix + "Date": "date", connectPrefix + "Time": "time-millis", connectPrefix + "Timestamp": "timestamp-millis"}

var connectKinds = map[row.Kind]string{row.Date: "Date", row.Time: "Time", row.Timestamp: "Timestamp"}

// Drops reports whether a table leaves out the record with this key, as ksqlDB does if that is null.
func (t *Topic) Drops(key []byte) bool {
	return t.KSQL && (key == nil || t.Key == JSON && string(key) == "null")
}

func (t *Topic) columns(p part) []row.Column {
	if p == keyPart {
		return t.Schema.Key
	}
	return t.Schema.Columns
}

func (t *Topic) delimiter(p part) string {
	if p == keyPart {
		return cmp.Or(t.Options.KeyDelimiter, ",")
	}
	return cmp.Or(t.Options.ValueDelimiter, ",")
}

// bare reports whether a KSQL topic's keys or values, or the values that hold documents, are one column with nothing around it.
func (t *Topic) bare(p part) bool {
	if t.HoldsDocuments() {
		return p == valuePart
	}
	e := t.encoding(p)
	return t.KSQL && len(t.columns(p)) == 1 && e != Protobuf && e != BareProtobuf && (p == keyPart || e == Plain || t.Options.BareValue)
}

func (t *Topic) holdsBareObject(p part) bool {
	return t.bare(p) && t.columns(p)[0].Type.Kind == row.Object
}

// takesNoObject reports whether a JSON object in place of a bare value of this kind can only be a record around it.
func takesNoObject(k row.Kind) bool { return k != row.Object && k != row.Text }

// Holds returns why a KSQL topic's encoding cannot hold these columns, or nil if it can.
func (e Encoding) Holds(columns []row.Column) error {
	switch e {
	case Protobuf, BareProtobuf:
		_, err := protoOf(columns)
		return err
	case Plain, Delimited:
	default:
		return nil
	}
	if e == Plain && len(columns) > 1 {
		return errors.New("it holds only one column")
	}
	for _, c := range columns {
		switch k := c.Type.Kind; {
		case k >= row.Array:
			return inColumn(c.Name, errors.New("it holds no arrays or structs"))
		case e == Plain && k != row.Int32 && k != row.Int64 && k != row.Float64 && k != row.Text && k != row.Bytes:
			return inColumn(c.Name, errors.New("it holds only integers, doubles, text and bytes"))
		}
	}
	return nil
}

// ksqlKey makes e write keys as a foreign topic's producer does, if that has registered their schema.
func (e *Encoder) ksqlKey(ctx context.Context, r Registry) (err error) {
	if t := &e.topic; t.Foreign && t.Key == Avro && !t.holdsBareObject(keyPart) {
		err = e.followKey(ctx, r)
		if p := problem.As(err); p == nil || p.Code != "format.no_subject" {
			e.key.nullable = t.bare(keyPart)
			return err
		}
	}
	e.key, err = e.topic.ksqlSide(ctx, r, keyPart)
	return err
}

func (t *Topic) ksqlSide(ctx context.Context, r Registry, p part) (side, error) {
	encoding, columns := t.encoding(p), t.columns(p)
	bare := t.bare(p)
	s := side{part: p, columns: columns, nullable: bare || p == keyPart && t.Options.NullKeys}
	if err := encoding.Holds(columns); err != nil {
		return s, t.unencodable(p, err)
	}
	if bare {
		columns = []row.Column{{Name: columns[0].Name, Type: columns[0].Type, NotNull: true}}
	}
	l := layout{root: dialect{encoding, encoding == JSON}.record(ksqlRecords[p], columns)}
	asKSQL(l.root)
	var schema string
	switch encoding {
	case Avro:
		if s.syntax, schema = (&avroWriter{}), avroSchema(l.root); bare {
			schema = avroSchema(l.root.fields[0].node)
		}
	case JSON:
		s.syntax = &jsonWriter{}
	case Plain:
		s.syntax = plainWriter{}
	case Delimited:
		s.syntax = delimitedWriter{t.delimiter(p)}
	case Protobuf, BareProtobuf:
		message, _ := protoOf(columns) // Holds has tried that
		if s.syntax = message; encoding == Protobuf {
			schema = message.schema()
		}
	default:
		return s, t.unsupported(p)
	}
	if bare {
		s.syntax = bared(s.syntax, columns[0].Type)
	}
	if schema != "" {
		prefix, err := t.registerFrame(ctx, r, p, schema)
		if err != nil {
			return s, err
		}
		if l.prefix = prefix; encoding == Protobuf {
			l.prefix += firstMessage
		}
	}
	s.layouts = []layout{l}
	return s, nil
}

// asKSQL gives the times under n Connect's names in place of Debezium's, and its doubles a point.
func asKSQL(n *node) {
	switch n = n.natural(); {
	case n.wire == wireArray:
		asKSQL(n.elem)
	case n.isObject():
		for _, f := range n.fields {
			asKSQL(f.node)
		}
	case connectKinds[n.typ.Kind] != "":
		n.name = connectPrefix + connectKinds[n.typ.Kind]
	default:
		n.point = true
	}
}

// readKSQL reads a key or a value in one of the encodings that only KSQL topics have.
func (d *Decoder) readKSQL(ctx context.Context, s *schemas, dst row.Row, data []byte) (r *reading, _ row.Row, err error) {
	t := &d.topic
	encoding, columns := t.encoding(s.part), t.columns(s.part)
	if encoding == Protobuf {
		if r, data, err = d.openProtobuf(ctx, s, data); err != nil {
			return nil, dst, err
		}
	} else if r = s.declared; r == nil {
		if err := encoding.Holds(columns); err != nil {
			return nil, dst, t.undecodable(s.part, err)
		}
		if r = d.declared(s); encoding == BareProtobuf {
			message, _ := protoOf(columns) // Holds has tried that
			r, _ = protoReading(t, s.part, message)
			s.declared = r
		}
	}
	switch encoding {
	case Protobuf, BareProtobuf:
		dst, err = r.message.read(dst, data, 0)
	case Delimited:
		dst, err = readDelimited(dst, columns, t.delimiter(s.part), row.Borrow(data))
	case Plain:
		var v row.Value
		v, err = readPlain(&columns[0].Type, data)
		dst = append(dst, v)
	default:
		return nil, dst, t.unsupported(s.part)
	}
	if err != nil {
		return nil, dst, t.undecodable(s.part, err)
	}
	return r, dst, nil
}

// parseNearly reads a JSON number as the nearest double, or as an integer without its fraction.
func parseNearly(t *row.Type, text string) (row.Value, error) {
	f, err := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && !t.Kind.IsInt():
		return row.NewFloat(t.Kind, f), nil
	case err == nil && math.Abs(f) < 1<<53 && t.Kind.Fits(int64(f)):
		return row.NewInt(t.Kind, int64(f)), nil
	}
	return row.Value{}, notA(t)
}

// coerce is convert for a KSQL topic. ksqlDB knows Debezium's times only as the
// numbers and text that they are written as, and keeps its own to the millisecond.
func coerce(from, to *row.Type, v row.Value) (row.Value, bool) {
	k := v.Kind()
	switch {
	case k == row.Array && to.Kind == row.Array:
		return convertArray(from, to, v, coerce)
	case k == row.Object && to.Kind == row.Object:
		return convertObject(from, to, v, indexInAnyCase, coerce)
	case k == row.Float32 && to.Kind == row.Float64:
		return row.NewFloat(to.Kind, v.Float()), true
	case k.IsInt() && to.Kind == row.Float64:
		return row.NewFloat(to.Kind, float64(v.Int())), true
	case k.IsInt() && connectKinds[to.Kind] != "":
		return counter(to).fromLong(v.Int())
	case to.Kind.IsInt() && (k == row.Time || k.IsInstant()):
		i, ok := counter(from).toLong(v)
		return row.NewInt(to.Kind, i), ok && to.Kind.Fits(i)
	case to.Kind == row.Text && (k == row.TimeTZ || k == row.TimestampTZ):
		return row.NewString(row.Text, row.Borrow(appendISOTime(nil, v, 0))), true
	case to.Kind == row.Timestamp && (k == row.Timestamp || k == row.TimestampTZ):
		seconds, nanos := v.Instant()
		return row.NewInstant(to.Kind, seconds, nanos-nanos%1e6), !v.IsInfinite()
	case to.Kind == row.Time && k == row.Time:
		return row.NewInt(k, v.Int()-v.Int()%1e6), true
	}
	return convert(from, to, v)
}

// counter returns a node that is good for converting a date or time to and from its count.
func counter(t *row.Type) *node {
	return &node{typ: row.Type{Kind: t.Kind}, unit: unitOf(t.Precision)}
}

// Registered returns the columns of the newest schema of a KSQL topic's keys or
// values, or nil if there is none. A bare one is a single column without a name.
func Registered(ctx context.Context, t Topic, ofKey bool, r Catalog) ([]row.Column, error) {
	p := valuePart
	if ofKey {
		p = keyPart
	}
	if t.encoding(p) == Avro {
		_, root, err := latest(ctx, &t, p, r)
		switch {
		case err != nil || root == nil:
			return nil, err
		case ofKey || t.Options.BareValue || !root.natural().isObject():
			return []row.Column{{Type: root.typ}}, nil
		}
		return root.typ.Fields, nil
	}
	id, err := r.Latest(ctx, t.subject(p))
	if err != nil || id == 0 {
		return nil, err
	}
	message, err := fetchProtobuf(ctx, &t, p, r, id, []int{0})
	if err != nil {
		return nil, err
	}
	return message.typ.Fields, nil
}
