package format

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/emicklei/proto"
	"google.golang.org/protobuf/encoding/protowire"

	"braid/pkg/row"
)

// protoOf returns the message that ksqlDB makes of some columns.
func protoOf(columns []row.Column) (*protoMessage, error) {
	m := newProtoMessage()
	for i, c := range columns {
		f := protoField{name: c.Name, number: protowire.Number(i + 1), typ: c.Type}
		if f.repeated = c.Type.Kind == row.Array; f.repeated {
			f.typ = *c.Type.Elem
		}
		var err error
		f.scalar = findScalar(func(s *protoScalar) bool { return s.kind == f.typ.Kind })
		f.message = findKnown(func(k *knownMessage) bool { return k.typ.Kind == f.typ.Kind && k.split != nil })
		switch {
		case avroName(c.Name) != c.Name:
			err = errors.New("its names are made of ASCII letters, digits and underscores")
		case f.typ.Kind == row.Object:
			f.message, err = protoOf(f.typ.Fields)
		case f.scalar == nil && f.message == nil:
			err = errors.New("it holds no arrays of arrays")
		}
		if err != nil {
			return nil, inColumn(c.Name, err)
		}
		m.add(f)
	}
	return m, nil
}

// protoPrinter writes the schema of a message that protoOf made.
type protoPrinter struct {
	strings.Builder
	imports map[string]bool
	count   int
}

func (m *protoMessage) schema() string {
	p := protoPrinter{imports: map[string]bool{}}
	p.message(m, "")
	head := "syntax = \"proto3\";\n\n"
	for _, file := range slices.Sorted(maps.Keys(p.imports)) {
		head += "import " + strconv.Quote(file) + ";\n"
	}
	return head + p.String()
}

// message writes a message, and returns the name that it gave it.
func (p *protoPrinter) message(m *protoMessage, indent string) string {
	p.count++
	name := "ConnectDefault" + strconv.Itoa(p.count)
	fmt.Fprintf(p, "%smessage %s {\n", indent, name)
	for _, f := range m.members {
		var label, typ, options string
		switch {
		case f.message == nil:
			typ = f.scalar.name
		case f.message.known == nil:
			typ = p.message(f.message, indent+"  ")
		default:
			typ, p.imports[f.message.known.file] = f.message.known.name, true
		}
		if f.repeated {
			label = "repeated "
		}
		if f.typ.Kind == row.Decimal {
			p.imports["confluent/meta.proto"] = true
			options = fmt.Sprintf(` [(confluent.field_meta) = {params: [{key: "precision", value: "%d"}, {key: "scale", value: "%d"}]}]`, f.typ.Precision, f.typ.Scale)
		}
		fmt.Fprintf(p, "%s  %s%s %s = %d%s;\n", indent, label, typ, f.name, f.number, options)
	}
	fmt.Fprintf(p, "%s}\n", indent)
	return name
}

// protoParser turns the schema of any producer into messages. It leaves out the fields
// that no column can hold: maps, messages inside themselves, and types of other files.
type protoParser struct {
	// defined holds each *proto.Message and *proto.Enum by its full name, which starts with a dot.
	defined map[string]proto.Visitee
	// compiled has nil for a message that is being compiled.
	compiled map[string]*protoMessage
	// sizes has each message's fields, with every reference written out.
	sizes map[*protoMessage]int
	err   error
}

// parseProtobuf compiles the message at a path of indexes, each among the messages of the one before.
func parseProtobuf(text string, path []int) (*protoMessage, error) {
	depth := 0
	for _, c := range []byte(text) {
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			depth = max(depth-1, 0)
		}
		if depth > maxDepth {
			return nil, errTooDeep
		}
	}
	file, err := proto.NewParser(strings.NewReader(text)).Parse()
	if err != nil {
		return nil, err
	}
	p := protoParser{defined: map[string]proto.Visitee{}, compiled: map[string]*protoMessage{}, sizes: map[*protoMessage]int{}}
	name, elements := "", file.Elements
	for _, e := range elements {
		if pkg, ok := e.(*proto.Package); ok {
			name = "." + pkg.Name
		}
	}
	p.define(name, elements)
	for _, i := range path {
		messages := messagesIn(elements)
		if i < 0 || i >= len(messages) {
			return nil, errIndexes
		}
		name, elements = name+"."+messages[i].Name, messages[i].Elements
	}
	m := p.message(name, elements, 0)
	return m, p.err
}

func messagesIn(elements []proto.Visitee) (messages []*proto.Message) {
	for _, e := range elements {
		if m, ok := e.(*proto.Message); ok && !m.IsExtend {
			messages = append(messages, m)
		}
	}
	return messages
}

func (p *protoParser) define(scope string, elements []proto.Visitee) {
	for _, m := range messagesIn(elements) {
		p.defined[scope+"."+m.Name] = m
		p.define(scope+"."+m.Name, m.Elements)
	}
	for _, e := range elements {
		if enum, ok := e.(*proto.Enum); ok {
			p.defined[scope+"."+enum.Name] = enum
		}
	}
}

func (p *protoParser) message(name string, elements []proto.Visitee, depth int) *protoMessage {
	if m, seen := p.compiled[name]; seen {
		return m
	}
	if depth > maxDepth {
		p.err = errTooDeep
		return nil
	}
	p.compiled[name] = nil
	m := newProtoMessage()
	add := func(written *proto.Field, f protoField) {
		if f.name, f.number = written.Name, protowire.Number(written.Sequence); p.err != nil || !p.resolve(&f, name, written, depth) {
			return
		}
		m.add(f)
		if p.sizes[m] += 1 + p.sizes[f.message]; p.sizes[m] > mostNodes {
			p.err = errTooLarge
		}
	}
	for _, e := range elements {
		switch e := e.(type) {
		case *proto.NormalField:
			add(e.Field, protoField{repeated: e.Repeated, presence: e.Optional})
		case *proto.Oneof:
			for _, choice := range e.Elements {
				if f, ok := choice.(*proto.OneOfField); ok {
					add(f.Field, protoField{presence: true})
				}
			}
		}
	}
	p.compiled[name] = m
	return m
}

// resolve gives f its type, looking in scope and then in each scope around it.
func (p *protoParser) resolve(f *protoField, scope string, written *proto.Field, depth int) bool {
	if f.scalar = scalarNamed(written.Type); f.scalar != nil {
		f.typ = row.Of(f.scalar.kind)
		return true
	}
	name, absolute := strings.CutPrefix(written.Type, ".")
	if f.message = findKnown(func(k *knownMessage) bool { return k.name == name }); f.message != nil {
		if f.typ = f.message.known.typ; f.typ.Kind == row.Decimal {
			f.typ.Precision, f.typ.Scale = protoParameter(written, "precision"), protoParameter(written, "scale")
		}
		return true
	}
	for scope != "" && (absolute || p.defined[scope+"."+name] == nil) {
		scope = scope[:strings.LastIndexByte(scope, '.')]
	}
	switch found := p.defined[scope+"."+name].(type) {
	case *proto.Enum:
		f.scalar, f.typ, f.labels = scalarNamed("int32"), row.Of(row.Text), map[int64]string{}
		for _, e := range slices.Backward(found.Elements) {
			if label, ok := e.(*proto.EnumField); ok {
				f.labels[int64(label.Integer)] = label.Name
			}
		}
		return true
	case *proto.Message:
		if f.message = p.message(scope+"."+name, found.Elements, depth+1); f.message != nil {
			f.typ = f.message.typ
		}
	}
	return f.message != nil
}

// protoParameter returns one of the numbers that Confluent's converter notes on a field, or 0.
func protoParameter(f *proto.Field, name string) int {
	for _, option := range f.Options {
		params, _ := option.Constant.OrderedMap.Get("params")
		for _, pair := range params.Array {
			key, _ := pair.OrderedMap.Get("key")
			value, _ := pair.OrderedMap.Get("value")
			if n, err := strconv.ParseUint(value.Source, 10, 12); err == nil && key.Source == name {
				return int(n)
			}
		}
	}
	return 0
}

// CheckProtobuf returns why text is not a Protobuf schema with a message in it, or nil.
func CheckProtobuf(text string) error {
	_, err := parseProtobuf(text, []int{0})
	if errors.Is(err, errIndexes) {
		return errors.New("it has no message")
	}
	return err
}

// CompareProtobuf returns why the first messages of two schemas cannot read each other's data, or nil.
func CompareProtobuf(a, b string) error {
	old, errOld := parseProtobuf(a, []int{0})
	now, errNow := parseProtobuf(b, []int{0})
	if errOld != nil || errNow != nil {
		return errors.New("one of them is not Protobuf")
	}
	return old.compare(now)
}

func (m *protoMessage) compare(other *protoMessage) error {
	for _, f := range m.members {
		i, shared := other.byNumber[f.number]
		if !shared {
			continue
		}
		switch g := other.members[i]; {
		case f.wire() != g.wire() || (f.message == nil) != (g.message == nil) || f.repeated != g.repeated && f.wire() != protowire.BytesType,
			f.message == nil && (f.scalar.zigzag != g.scalar.zigzag || f.typ.Kind.IsFloat() != g.typ.Kind.IsFloat()):
			return fmt.Errorf("field %d, %s, has another type", f.number, f.name)
		case f.message != nil:
			if err := f.message.compare(g.message); err != nil {
				return err
			}
		}
	}
	return nil
}
