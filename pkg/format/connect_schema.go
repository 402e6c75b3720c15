package format

import (
	"encoding/json"
	"fmt"
	"slices"

	"braid/pkg/row"
)

// connectType is a schema as Kafka Connect's JSON converter writes it.
type connectType struct {
	Type       string            `json:"type"`
	Fields     []connectType     `json:"fields,omitzero"`
	Items      *connectType      `json:"items,omitempty"`
	Optional   bool              `json:"optional"`
	Name       string            `json:"name,omitempty"`
	Version    int               `json:"version,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Field      *string           `json:"field,omitempty"`
}

var connectNames = [...]string{
	wireBool: "boolean", wireInt: "int32", wireLong: "int64", wireFloat: "float", wireDouble: "double",
	wireBytes: "bytes", wireString: "string", wireArray: "array", wireMap: "map", wireRecord: "struct",
}

func connectSchema(n *node) string { return marshal(describeConnect(n)) }

func describeConnect(slot *node) connectType {
	n := slot.natural()
	t := connectType{Type: connectNames[n.wire], Optional: slot.nullable(), Name: n.name, Version: n.version, Parameters: n.parameters()}
	switch {
	case n.wire == wireRecord:
		t.Fields = make([]connectType, len(n.fields))
		for i, f := range n.fields {
			t.Fields[i] = describeConnect(f.node)
			t.Fields[i].Field = &f.name
		}
	case n.wire == wireArray:
		t.Items = new(describeConnect(n.elem))
	case n.typ.Kind == row.Int16:
		t.Type = "int16"
	case n.needsNote():
		if t.Parameters == nil {
			t.Parameters = map[string]string{}
		}
		t.Parameters[typeNote] = marshal(n.typ)
	}
	return t
}

func parseConnect(text []byte) (*node, error) {
	var t connectType
	if err := json.Unmarshal(text, &t); err != nil {
		return nil, err
	}
	return t.slot(0)
}

func (t *connectType) slot(depth int) (*node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	n, err := t.node(depth)
	if err != nil || !t.Optional {
		return n, err
	}
	return unionOf(nullNode, n), nil
}

func (t *connectType) node(depth int) (*node, error) {
	switch w := slices.Index(connectNames[:], t.Type); {
	case t.Type == "int8" || t.Type == "int16":
		return leafOf(row.Of(row.Int16)), nil
	case w <= 0 || wire(w) == wireArray && t.Items == nil:
		return nil, fmt.Errorf("its type %q is unknown or incomplete", t.Type)
	case wire(w) == wireMap:
		return &node{wire: wireMap, typ: row.Of(row.JSON)}, nil
	case wire(w) == wireArray:
		elem, err := t.Items.slot(depth + 1)
		if err != nil {
			return nil, err
		}
		return arrayOf(elem), nil
	case wire(w) == wireRecord:
		return t.record(depth)
	default:
		if noted, ok := parseNote(t.Parameters[typeNote]); ok && t.Name == textName && wire(w) == wireString {
			return textOf(noted), nil
		}
		n := namedLeaf(wire(w), t.Name, t.Parameters)
		n.typ = noted(n.typ, t.Parameters[typeNote])
		return n, nil
	}
}

func (t *connectType) record(depth int) (*node, error) {
	n := newRecord(t.Name)
	for i := range t.Fields {
		f := &t.Fields[i]
		if f.Field == nil {
			return nil, fmt.Errorf("field %d of a struct has no name", i+1)
		}
		of, err := f.slot(depth + 1)
		if err != nil {
			return nil, err
		}
		n.add(*f.Field, "", of.typ, of)
	}
	return n.finishRecord(), nil
}
