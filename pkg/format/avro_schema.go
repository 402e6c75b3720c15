package format

import (
	"encoding/json"
	"strings"

	"braid/pkg/row"
)

// The text that these structs print decides a schema's id, and so the bytes of
// every key. Changing it would move keys between partitions.
type avroType struct {
	Type        string            `json:"type"`
	Name        string            `json:"name,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	Fields      []avroField       `json:"fields,omitzero"`
	Items       any               `json:"items,omitempty"`
	Scale       *int              `json:"scale,omitempty"`
	Precision   int               `json:"precision,omitempty"`
	ConnectType string            `json:"connect.type,omitempty"`
	Version     int               `json:"connect.version,omitempty"`
	Parameters  map[string]string `json:"connect.parameters,omitempty"`
	ConnectName string            `json:"connect.name,omitempty"`
	LogicalType string            `json:"logicalType,omitempty"`
}

type avroField struct {
	Name     string          `json:"name"`
	Type     any             `json:"type"`
	Default  json.RawMessage `json:"default,omitempty"`
	RealName *string         `json:"braid.name,omitempty"`
	RealType *row.Type       `json:"braid.type,omitempty"`
}

func avroSchema(n *node) string { return marshal(avroPrinter{}.describe(n)) }

// avroPrinter holds the names of the records that it has defined.
type avroPrinter map[string]bool

func (defined avroPrinter) describe(n *node) any {
	switch n.wire {
	case wireUnion:
		branches := make([]any, len(n.branches))
		for i, b := range n.branches {
			branches[i] = defined.describe(b)
		}
		return branches
	case wireRecord:
		return defined.record(n)
	}
	t := avroType{Type: avroNames[n.wire], Version: n.version, Parameters: n.parameters(), ConnectName: n.name, LogicalType: connectTimes[n.name]}
	switch {
	case n.wire == wireArray:
		t.Items = defined.describe(n.elem)
	case n.name == decimalName:
		t.Scale, t.Precision, t.LogicalType = &n.scale, n.precision, "decimal"
	case n.typ.Kind == row.Int16:
		t.ConnectType = "int16"
	case n.name == "":
		return t.Type
	}
	return t
}

func (defined avroPrinter) record(n *node) any {
	if defined[n.name] {
		return n.name
	}
	defined[n.name] = true
	dot := strings.LastIndexByte(n.name, '.')
	t := avroType{
		Type: "record", Name: n.name[dot+1:], Namespace: n.name[:dot],
		Fields: make([]avroField, len(n.fields)), Version: n.version, ConnectName: n.name,
	}
	for i, f := range n.fields {
		out := avroField{Name: f.avroName, Type: defined.describe(f.node)}
		if f.nullable() {
			out.Default = json.RawMessage("null")
		}
		if f.name != f.avroName {
			out.RealName = &f.name
		}
		if f.needsNote() {
			out.RealType = &f.typ
		}
		t.Fields[i] = out
	}
	return t
}
