package format

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/row"
)

// wire is how a value is laid out, in Avro's terms.
type wire uint8

const (
	wireNull wire = iota
	wireBool
	wireInt
	wireLong
	wireFloat
	wireDouble
	wireBytes
	wireString
	wireFixed
	wireEnum
	wireArray
	wireMap
	wireRecord
	wireUnion
	wireRecursion // a record inside itself
	wireNumber    // a decimal as a JSON number
)

var avroNames = [...]string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "fixed", "enum", "array", "map", "record"}

// maxDepth bounds the nesting of schemas and of values.
const maxDepth = 100

// node is a compiled schema: a wire layout and the row type that it stands
// for. Avro's and Connect's schemas are printed from nodes and parsed into
// them, and all reading and writing follows them.
type node struct {
	wire wire
	typ  row.Type
	// name is a record's full name, or another type's logical name.
	name    string
	version int
	// unit is the nanoseconds in one step of a time that is an integer.
	unit int64
	// precision and scale are those of a decimal's bytes.
	precision, scale int
	size             int // of a fixed
	symbols          []string
	elem             *node
	fields           []field
	byName           map[string]int
	// point says that a whole double is written with ".0" in JSON.
	point bool

	// A union has branches. The other three index them, and are -1 when absent.
	branches                []*node
	nullAt, valueAt, textAt int
}

type field struct {
	name     string
	avroName string
	jsonKey  string // the name in quotes, and a colon
	// preset is a value that is the same in every record, as it is written.
	preset string
	// direct is the kind of the values that need no conversion, or Null. In Avro, branch precedes them.
	direct row.Kind
	branch string
	// unused says that a decoder skips the field, and gives NULL.
	unused bool
	*node
}

var nullNode = &node{wire: wireNull, typ: row.Of(row.JSON)}

// unionOf stands for its one branch that is neither null nor the text form.
// A union of several such branches is read as JSON.
func unionOf(branches ...*node) *node {
	n := &node{wire: wireUnion, typ: row.Of(row.JSON), branches: branches, nullAt: -1, valueAt: -1, textAt: -1}
	values := 0
	for i, b := range branches {
		switch {
		case b.wire == wireNull:
			n.nullAt = i
		case b.name == textName && n.valueAt >= 0 && sameKinds(&b.typ, &branches[n.valueAt].typ):
			n.textAt = i
		default:
			n.valueAt = i
			values++
		}
	}
	if values == 1 {
		n.typ = branches[n.valueAt].typ
	} else {
		n.valueAt, n.textAt = -1, -1
	}
	return n
}

func arrayOf(elem *node) *node {
	return &node{wire: wireArray, typ: row.ArrayOf(elem.typ), elem: elem}
}

func textOf(t row.Type) *node {
	return &node{wire: wireString, typ: t, name: textName, unit: unitOf(t.Precision)}
}

func newRecord(name string) *node {
	return &node{wire: wireRecord, typ: row.Type{Kind: row.Object}, name: name, byName: map[string]int{}}
}

// add appends a field of type t, which is n's type or a more detailed one.
func (n *node) add(name, avroName string, t row.Type, of *node) {
	n.byName[name] = len(n.fields)
	f := field{name: name, avroName: avroName, jsonKey: string(row.AppendJSONString(nil, name)) + ":", node: of}
	if leaf := of.natural(); leaf.typ.Kind.IsInt() && (leaf.wire == wireInt || leaf.wire == wireLong) || leaf.typ.Kind == row.Text && leaf.wire == wireString {
		if f.direct = leaf.typ.Kind; leaf != of {
			f.branch = string(binary.AppendVarint(nil, int64(of.valueAt)))
		}
	}
	n.fields = append(n.fields, f)
	n.typ.Fields = append(n.typ.Fields, row.Column{Name: name, Type: t, NotNull: !of.nullable()})
}

func (n *node) nullable() bool { return n.wire == wireNull || n.wire == wireUnion && n.nullAt >= 0 }

// natural returns the branch that holds a union's ordinary values, or n itself.
func (n *node) natural() *node {
	if n.wire == wireUnion && n.valueAt >= 0 {
		return n.branches[n.valueAt]
	}
	return n
}

func (n *node) isObject() bool { return n.wire == wireRecord && n.typ.Kind == row.Object }

// sameKinds reports whether every value of the well-formed type u is laid out as one of t.
func sameKinds(t, u *row.Type) bool {
	return t.Kind == u.Kind && (u.Kind != row.Array || t.Elem != nil && sameKinds(t.Elem, u.Elem)) &&
		slices.EqualFunc(t.Fields, u.Fields, func(a, b row.Column) bool { return sameKinds(&a.Type, &b.Type) })
}

// dialect says how row types become nodes.
type dialect struct {
	encoding Encoding
	// wide allows NULL everywhere, and text where the natural type has gaps.
	wide bool
}

func (d dialect) record(name string, columns []row.Column) *node {
	n := newRecord(name)
	for i, avroName := range avroFieldNames(columns) {
		c := columns[i]
		n.add(c.Name, avroName, c.Type, d.slot(name+"."+avroName+"Record", c.Type, c.NotNull))
	}
	return n
}

// slot returns the node of a field or an array's element. If that holds a record, name names it.
func (d dialect) slot(name string, t row.Type, notNull bool) *node {
	var n *node
	switch t.Kind {
	case row.Object:
		n = d.record(name, t.Fields)
	case row.Array:
		n = arrayOf(d.slot(name, *t.Elem, false))
	case row.Decimal:
		if n = leafOf(t); d.encoding == JSON {
			n = &node{wire: wireNumber, typ: t}
		}
	default:
		n = leafOf(t)
	}
	switch widen := d.wide && d.hasGaps(t); {
	case widen && d.encoding == JSONSchema: // Connect has no unions
		return unionOf(nullNode, textOf(t))
	case widen:
		return unionOf(nullNode, n, textOf(t))
	case d.wide || !notNull:
		return unionOf(nullNode, n)
	}
	return n
}

// hasGaps reports whether t has values that only its text form holds.
func (d dialect) hasGaps(t row.Type) bool {
	switch t.Kind {
	case row.Decimal, row.Date, row.Time, row.Timestamp:
		return true
	case row.Float32, row.Float64:
		return d.encoding != Avro
	case row.Array:
		return t.Elem.Kind < row.Array
	}
	return false
}

// avroFieldNames keeps the names that Avro allows, and adjusts the others so that all differ.
func avroFieldNames(columns []row.Column) []string {
	names := make([]string, len(columns))
	taken := map[string]bool{}
	for i, c := range columns {
		if avroName(c.Name) == c.Name && !taken[c.Name] {
			names[i], taken[c.Name] = c.Name, true
		}
	}
	for i, c := range columns {
		if names[i] != "" {
			continue
		}
		base := avroName(c.Name)
		name := base
		for n := 2; taken[name]; n++ {
			name = base + "_" + strconv.Itoa(n)
		}
		names[i], taken[name] = name, true
	}
	return names
}

func avroName(name string) string {
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		name = "_" + name
	}
	return strings.Map(func(c rune) rune {
		if c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' {
			return c
		}
		return '_'
	}, name)
}

func avroNamespace(dotted string) string {
	parts := strings.Split(dotted, ".")
	for i, p := range parts {
		parts[i] = avroName(p)
	}
	return strings.Join(parts, ".")
}
