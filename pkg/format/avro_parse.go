package format

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"braid/pkg/row"
)

// mostNodes bounds a schema's size with every reference to a named type written out.
const mostNodes = 200_000

var (
	errTooDeep   = fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	errTooLarge  = fmt.Errorf("it has more than %d parts", mostNodes)
	errUndefined = errors.New("it refers to a type that it does not define")
)

// avroParser turns the schema of any producer into nodes.
type avroParser struct {
	named map[string]*node
	// sizes has the node counts of the named types that are complete.
	sizes map[*node]int
	count int
	err   error
}

func parseAvro(text string) (*node, error) {
	schema, err := avro.Parse(text, avro.WithLaxNames(nil))
	if err != nil {
		return nil, err
	}
	p := avroParser{named: map[string]*node{}, sizes: map[*node]int{}}
	n := p.parse(schema.Root(), "", 0)
	return n, p.err
}

func (p *avroParser) fail(err error) *node {
	p.err = err
	return nullNode
}

func (p *avroParser) parse(s *avro.SchemaNode, namespace string, depth int) *node {
	if p.count++; p.count > mostNodes {
		return p.fail(errTooLarge)
	} else if depth > maxDepth {
		return p.fail(errTooDeep)
	}
	switch s.Type {
	case "null":
		return nullNode
	case "union":
		branches := make([]*node, len(s.Branches))
		for i := range s.Branches {
			branches[i] = p.parse(&s.Branches[i], namespace, depth)
			if b := branches[i]; b.name == textName && i > 0 && branches[i-1].wire != wireNull {
				b.typ = branches[i-1].typ
			}
		}
		return unionOf(branches...)
	case "array":
		return arrayOf(p.parse(s.Items, namespace, depth+1))
	case "map":
		return &node{wire: wireMap, typ: row.Of(row.JSON), elem: p.parse(s.Values, namespace, depth+1)}
	case "record", "error":
		return p.record(s, depth)
	case "enum":
		return p.define(s, &node{wire: wireEnum, typ: row.Type{Kind: row.Text, Flavor: row.Enum, Labels: s.Symbols}, symbols: s.Symbols})
	case "fixed":
		n := avroLeaf(wireBytes, s)
		if n.wire, n.size = wireFixed, s.Size; s.LogicalType == "uuid" && s.Size == 16 {
			n.typ = row.Of(row.UUID)
		}
		return p.define(s, n)
	}
	if w := slices.Index(avroNames[:], s.Type); w >= 0 {
		return avroLeaf(wire(w), s)
	}
	return p.reference(s.Type, namespace)
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (p *avroParser) define(s *avro.SchemaNode, n *node) *node {
	p.named[fullName(s.Namespace, s.Name)], p.sizes[n] = n, 1
	return n
}

func (p *avroParser) reference(name, namespace string) *node {
	n := p.named[fullName(namespace, name)]
	if n == nil {
		n = p.named[name]
	}
	size, complete := p.sizes[n]
	switch p.count += size; {
	case n == nil:
		return p.fail(errUndefined)
	case p.count > mostNodes:
		return p.fail(errTooLarge)
	case !complete:
		return &node{wire: wireRecursion, typ: row.Of(row.JSON), elem: n}
	}
	return n
}

func (p *avroParser) record(s *avro.SchemaNode, depth int) *node {
	n, before := newRecord(fullName(s.Namespace, s.Name)), p.count
	p.named[n.name] = n
	for i := range s.Fields {
		f := &s.Fields[i]
		of := p.parse(&f.Type, n.name[:max(strings.LastIndexByte(n.name, '.'), 0)], depth+1)
		name, renamed := f.Props[nameNote].(string)
		if !renamed {
			name = f.Name
		}
		t := of.typ
		if note, ok := f.Props[typeNote]; ok {
			t = noted(t, marshal(note))
		}
		n.add(name, f.Name, t, of)
	}
	p.sizes[n] = p.count - before
	return n.finishRecord()
}

func avroLeaf(w wire, s *avro.SchemaNode) *node {
	name, _ := s.Props["connect.name"].(string)
	parameters := map[string]string{}
	given, _ := s.Props["connect.parameters"].(map[string]any)
	for key, value := range given {
		parameters[key], _ = value.(string)
	}
	switch {
	case s.LogicalType == "decimal" && s.Precision > 0:
		name, parameters["scale"], parameters[precisionParameter] = decimalName, strconv.Itoa(s.Scale), strconv.Itoa(s.Precision)
	case name == "":
		name = s.LogicalType
	}
	n := namedLeaf(w, name, parameters)
	if narrow, _ := s.Props["connect.type"].(string); n.typ.Kind == row.Int32 && (narrow == "int16" || narrow == "int8") {
		n.typ.Kind = row.Int16
	}
	return n
}
