package restproxy

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

// The Avro library converts between JSON and binary too, but it drops members
// that the schema lacks, and does not bound what a small input may swell to.

const (
	// frameSize is the length of what precedes Avro data: a zero byte and the schema's id.
	frameSize = 5
	mostDepth = 100
)

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep", mostDepth)

// shape is a schema with its references followed. Logical types play no part in Avro's JSON.
type shape struct {
	kind string
	// tag names the shape as a union's branch.
	tag string
	// parts are a record's fields, a union's branches or an enum's symbols. at finds them by name.
	parts []part
	at    map[string]int
	elem  *shape
	size  int // of a fixed
}

type part struct {
	name string
	*shape
	field *avro.SchemaField
	// fallback is a field's default in binary, once a record has needed it.
	fallback []byte
}

func (s *shape) add(p part) {
	s.at[p.name] = len(s.parts)
	s.parts = append(s.parts, p)
}

// names lists the first few parts, for a message.
func (s *shape) names() string {
	const most = 10
	var names []string
	for i, p := range s.parts {
		if i == most {
			names = append(names, "...")
			break
		}
		names = append(names, p.name)
	}
	return strings.Join(names, ", ")
}

func compile(text string) (*shape, error) {
	schema, err := avro.Parse(text, avro.WithLaxNames(nil))
	if err != nil {
		return nil, err
	}
	return namedShapes{}.compile(schema.Root(), "")
}

// namedShapes holds the types that are defined so far, by full name.
type namedShapes map[string]*shape

func (named namedShapes) compile(n *avro.SchemaNode, namespace string) (_ *shape, err error) {
	s := &shape{kind: n.Type, tag: n.Type}
	switch n.Type {
	case "null", "boolean", "int", "long", "float", "double", "bytes", "string":
	case "array":
		s.elem, err = named.compile(n.Items, namespace)
	case "map":
		s.elem, err = named.compile(n.Values, namespace)
	case "union":
		s.at = map[string]int{}
		for i := range n.Branches {
			branch, err := named.compile(&n.Branches[i], namespace)
			if err != nil {
				return nil, err
			}
			s.add(part{name: branch.tag, shape: branch})
		}
	case "record", "error", "enum", "fixed":
		err = named.define(s, n)
	default:
		if s = named[namespace+"."+n.Type]; s == nil {
			s = named[n.Type]
		}
		if s == nil {
			err = fmt.Errorf("it does not define the type %s", n.Type)
		}
	}
	return s, err
}

func (named namedShapes) define(s *shape, n *avro.SchemaNode) error {
	if s.tag = n.Name; n.Namespace != "" && !strings.Contains(n.Name, ".") {
		s.tag = n.Namespace + "." + n.Name
	}
	named[s.tag], s.size, s.at = s, n.Size, map[string]int{}
	switch n.Type {
	case "enum":
		for _, symbol := range n.Symbols {
			s.add(part{name: symbol})
		}
	case "record", "error":
		s.kind = "record"
		for i := range n.Fields {
			f := &n.Fields[i]
			of, err := named.compile(&f.Type, s.tag[:max(strings.LastIndexByte(s.tag, '.'), 0)])
			if err != nil {
				return err
			}
			s.add(part{name: f.Name, shape: of, field: f})
		}
	}
	return nil
}

// defaultValue returns a field's default in binary.
func (p *part) defaultValue() ([]byte, error) {
	if p.fallback == nil {
		schema, err := p.field.Type.Schema(avro.WithLaxNames(nil))
		if err != nil {
			return nil, err
		}
		if p.fallback, err = schema.AppendEncode([]byte{}, p.field.Default); err != nil {
			return nil, err
		}
	}
	return p.fallback, nil
}
