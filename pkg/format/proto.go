package format

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"braid/pkg/row"
)

var (
	errProto   = errors.New("it is not a Protobuf message of its schema")
	errIndexes = errors.New("its message indexes name no message of its schema")
)

// firstMessage is the list of indexes that follows a schema's id, for the first message in that schema.
const firstMessage = "\x00"

// protoMessage is a compiled Protobuf message, and the syntax that writes it.
// A field that is left out reads as its type's zero, unless it tracks presence.
type protoMessage struct {
	members  []protoField
	byNumber map[protowire.Number]int
	// typ is the object of the members.
	typ row.Type
	// known is set for a well-known message that stands for a single value.
	known *knownMessage
}

type protoField struct {
	name   string
	number protowire.Number
	// typ is that of one value, which either scalar or message lays out.
	typ     row.Type
	scalar  *protoScalar
	message *protoMessage
	// labels makes an enum's numbers text.
	labels             map[int64]string
	repeated, presence bool
}

type protoScalar struct {
	name           string
	kind           row.Kind
	wire           protowire.Type
	zigzag, signed bool
}

// protoScalars lists first, for each kind, the scalar that Braid writes.
var protoScalars = []*protoScalar{
	{name: "bool", kind: row.Bool, wire: protowire.VarintType},
	{name: "int32", kind: row.Int32, wire: protowire.VarintType, signed: true},
	{name: "int64", kind: row.Int64, wire: protowire.VarintType, signed: true},
	{name: "double", kind: row.Float64, wire: protowire.Fixed64Type},
	{name: "string", kind: row.Text, wire: protowire.BytesType},
	{name: "bytes", kind: row.Bytes, wire: protowire.BytesType},
	{name: "float", kind: row.Float32, wire: protowire.Fixed32Type},
	{name: "uint32", kind: row.Int64, wire: protowire.VarintType},
	{name: "uint64", kind: row.Int64, wire: protowire.VarintType},
	{name: "sint32", kind: row.Int32, wire: protowire.VarintType, zigzag: true, signed: true},
	{name: "sint64", kind: row.Int64, wire: protowire.VarintType, zigzag: true, signed: true},
	{name: "fixed32", kind: row.Int64, wire: protowire.Fixed32Type},
	{name: "fixed64", kind: row.Int64, wire: protowire.Fixed64Type},
	{name: "sfixed32", kind: row.Int32, wire: protowire.Fixed32Type, signed: true},
	{name: "sfixed64", kind: row.Int64, wire: protowire.Fixed64Type, signed: true},
}

func findScalar(is func(*protoScalar) bool) *protoScalar {
	if i := slices.IndexFunc(protoScalars, is); i >= 0 {
		return protoScalars[i]
	}
	return nil
}

func scalarNamed(name string) *protoScalar {
	return findScalar(func(s *protoScalar) bool { return s.name == name })
}

func newProtoMessage() *protoMessage {
	return &protoMessage{byNumber: map[protowire.Number]int{}, typ: row.Type{Kind: row.Object}}
}

func (m *protoMessage) add(f protoField) {
	t := f.typ
	if f.repeated {
		t = row.ArrayOf(t)
	}
	m.byNumber[f.number] = len(m.members)
	m.members, m.typ.Fields = append(m.members, f), append(m.typ.Fields, row.Column{Name: f.name, Type: t})
}

func (f *protoField) wire() protowire.Type {
	if f.message != nil {
		return protowire.BytesType
	}
	return f.scalar.wire
}

func (m *protoMessage) fields(dst []byte, _ *node, r row.Row) ([]byte, int) {
	for i, v := range r {
		f, ok := &m.members[i], conforms(&m.typ.Fields[i].Type, v, 0)
		switch {
		case !ok || v.IsNull():
		case f.repeated:
			for _, item := range v.Items() {
				if ok = ok && !item.IsNull(); ok {
					dst, ok = f.append(dst, item)
				}
			}
		case f.message != nil || v.Int() != 0 || v.Str() != "": // proto3 leaves out a zero
			dst, ok = f.append(dst, v)
		}
		if !ok {
			return dst, i
		}
	}
	return dst, allFit
}

func (f *protoField) append(dst []byte, v row.Value) ([]byte, bool) {
	dst = protowire.AppendTag(dst, f.number, f.wire())
	switch {
	case f.message != nil:
		var members row.Row
		if f.message.known != nil {
			members = f.message.known.split(f.typ, v)
		} else {
			members = row.Decode(nil, []byte(v.Str()))
		}
		body, misfit := f.message.fields(nil, nil, members)
		return protowire.AppendBytes(dst, body), misfit == allFit
	case f.scalar.wire == protowire.BytesType:
		return protowire.AppendString(dst, v.Str()), true
	case f.scalar.wire == protowire.Fixed64Type:
		return protowire.AppendFixed64(dst, math.Float64bits(v.Float())), true
	}
	return protowire.AppendVarint(dst, uint64(v.Int())), true
}

// read appends a value for each member. It skips fields that the message does not have.
func (m *protoMessage) read(dst row.Row, data []byte, depth int) (row.Row, error) {
	if depth > maxDepth {
		return dst, errTooDeep
	}
	first := len(dst)
	for i := range m.members {
		dst = append(dst, m.members[i].absent())
	}
	var lists map[int]row.Row
	for len(data) > 0 {
		number, wire, size := protowire.ConsumeField(data)
		if size < 0 {
			return dst, errProto
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		body := data[tagSize:size]
		data = data[size:]
		i, known := m.byNumber[number]
		if !known {
			continue
		}
		f := &m.members[i]
		if f.repeated && wire == protowire.BytesType && f.wire() != wire { // packed
			body, _ = protowire.ConsumeBytes(body)
		} else if wire != f.wire() {
			return dst, inColumn(f.name, errProto)
		}
		for len(body) > 0 {
			v, size, err := f.read(body, depth)
			if err != nil {
				return dst, inColumn(f.name, err)
			}
			if body, dst[first+i] = body[size:], v; f.repeated {
				if lists == nil {
					lists = map[int]row.Row{}
				}
				lists[i] = append(lists[i], v)
			}
		}
	}
	for i, items := range lists {
		dst[first+i] = row.NewList(row.Array, items...)
	}
	return dst, nil
}

func (f *protoField) absent() row.Value {
	switch {
	case f.repeated:
		return row.NewList(row.Array)
	case f.presence || f.message != nil:
		return row.Value{}
	case f.labels != nil:
		return row.NewString(row.Text, f.labels[0])
	}
	return row.NewInt(f.typ.Kind, 0) // which is also the zero of the other scalars
}

// read returns the value that data starts with, and its size.
func (f *protoField) read(data []byte, depth int) (v row.Value, size int, err error) {
	var bits uint64
	var body []byte
	switch f.wire() {
	case protowire.VarintType:
		bits, size = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		bits, size = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var half uint32
		half, size = protowire.ConsumeFixed32(data)
		bits = uint64(half)
	default:
		body, size = protowire.ConsumeBytes(data)
	}
	switch {
	case size < 0:
		err = errProto
	case f.message != nil:
		v, err = f.message.value(&f.typ, body, depth+1)
	case f.labels != nil:
		label, known := f.labels[int64(bits)]
		if v = row.NewString(row.Text, label); !known {
			err = errBranch
		}
	default:
		v, err = f.scalar.value(&f.typ, bits, body)
	}
	return v, size, err
}

func (m *protoMessage) value(t *row.Type, body []byte, depth int) (row.Value, error) {
	members, err := m.read(nil, body, depth)
	if err != nil || m.known == nil {
		return row.NewList(row.Object, members...), err
	}
	v, ok := m.known.join(members)
	if ok && t.Kind == row.Decimal {
		v, ok = fitDecimal(t, v)
	} else if ok {
		v, ok = coerce(t, t, v)
	}
	if !ok {
		return v, notA(t)
	}
	return v, nil
}

func (s *protoScalar) value(t *row.Type, bits uint64, body []byte) (row.Value, error) {
	i := int64(bits)
	if s.zigzag {
		i = protowire.DecodeZigZag(bits)
	}
	switch s.kind {
	case row.Bool:
		return row.NewBool(bits != 0), nil
	case row.Float32:
		return row.NewFloat(s.kind, float64(math.Float32frombits(uint32(bits)))), nil
	case row.Float64:
		return row.NewFloat(s.kind, math.Float64frombits(bits)), nil
	case row.Text:
		return fromString(t, row.Borrow(body))
	case row.Bytes:
		return row.NewString(s.kind, row.Borrow(body)), nil
	case row.Int32:
		i = int64(int32(i))
	}
	if i < 0 && !s.signed {
		return row.Value{}, notA(t)
	}
	return row.NewInt(s.kind, i), nil
}

// openProtobuf finds a record's message, and returns its body.
func (d *Decoder) openProtobuf(ctx context.Context, s *schemas, data []byte) (*reading, []byte, error) {
	t := &d.topic
	if len(data) <= frameSize || data[0] != 0 {
		return nil, nil, t.undecodable(s.part, errFrame)
	}
	// The indexes are their count and then each, in Avro's integers. No indexes stand for the first message.
	in := &d.avro
	in.reset(data[frameSize:])
	var room [8]int
	path := room[:0]
	for count := in.long(); count > 0 && len(path) <= maxDepth; count-- {
		path = append(path, int(in.long()))
	}
	if in.err != nil {
		return nil, nil, t.undecodable(s.part, errIndexes)
	}
	name, body := data[1:frameSize+in.at], data[frameSize+in.at:]
	if r := s.find(name); r != nil {
		return r, body, nil
	}
	if len(path) == 0 {
		path = append(path, 0)
	}
	message, err := fetchProtobuf(ctx, t, s.part, d.registry, int(binary.BigEndian.Uint32(name)), slices.Clone(path))
	if err != nil {
		return nil, nil, err
	}
	r, err := protoReading(t, s.part, message)
	if err != nil {
		return nil, nil, t.undecodable(s.part, err)
	}
	s.keep(name, r)
	return r, body, nil
}

func protoReading(t *Topic, p part, message *protoMessage) (*reading, error) {
	r, err := newReading(t, p, &node{wire: wireRecord, typ: message.typ})
	if err == nil {
		r.message = message
	}
	return r, err
}

func fetchProtobuf(ctx context.Context, t *Topic, p part, r Registry, id int, path []int) (*protoMessage, error) {
	return fetch(ctx, t, p, r, id, func(text string) (*protoMessage, error) { return parseProtobuf(text, path) })
}
