package mongo

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

// MongoDB's limits on a document.
const (
	maxDocument = 16 << 20
	maxDepth    = 100
)

// codec writes rows as BSON. An ID is a whole _id element.
type codec struct {
	key []row.Column
	// dropFine leaves out what a BSON date cannot hold.
	dropFine bool
	// nestedID makes the _id of a one-column key a subdocument too.
	nestedID bool
	json     jsonWriter
	// tooDeep is set by a row whose arrays and objects nest past the limit.
	tooDeep bool
}

// node is a type, compiled.
type node struct {
	typ *row.Type
	// name is a field's, with its closing NUL.
	name   string
	elem   *node
	fields []node
	// instants says that values are timestamps or arrays of them, and anyInstants that those of some field are.
	instants, anyInstants bool
	// asJSON says that an object's names cannot be those of a document.
	asJSON bool
}

func (c *codec) compile(t *row.Type) node {
	n := node{typ: t, instants: !c.dropFine && (t.Kind == row.Timestamp || t.Kind == row.TimestampTZ)}
	if t.Elem != nil {
		n.elem = new(c.compile(t.Elem))
		n.instants = n.elem.instants
	}
	for i := range t.Fields {
		name := t.Fields[i].Name
		field := c.compile(&t.Fields[i].Type)
		field.name = name + "\x00"
		n.fields, n.anyInstants = append(n.fields, field), n.anyInstants || field.instants
		n.asJSON = n.asJSON || !plainName(name) || row.Index(t.Fields, name) != i
	}
	return n
}

// plainName reports whether a nested member can keep its name without being taken for Braid's own.
func plainName(name string) bool {
	return strings.IndexByte(name, 0) < 0 && name != reserved && name != jsonField
}

// item returns the node of an array's item, which may be a further dimension.
func (n *node) item() *node {
	if n.elem == nil {
		return n
	}
	return n.elem
}

func (c *codec) Compile(columns []row.Column) sink.Encode {
	if problems := checkSchema(row.Schema{Key: c.key, Columns: columns}); len(problems) > 0 {
		return func(dst, _ []byte, _ row.Row) ([]byte, *problem.Error) { return dst, problems[0] }
	}
	root := c.compile(&row.Type{Kind: row.Object, Fields: columns})
	idColumn := row.Index(columns, "_id")
	if idColumn >= 0 {
		root.fields[idColumn].instants = false
	}
	return func(dst, id []byte, r row.Row) ([]byte, *problem.Error) {
		start, dst := bsoncore.ReserveLength(dst)
		dst, c.tooDeep = append(dst, id...), false
		for i := range r {
			if i != idColumn {
				dst = c.element(append(append(dst, 0), root.fields[i].name...), len(dst), &root.fields[i], r[i], 1)
			}
		}
		if root.anyInstants {
			dst = appendFineField(dst, root.fields, r)
		}
		dst = endDocument(dst, start)
		if c.tooDeep {
			return dst, problem.New("mongo.too_deep", "the document nests deeper than MongoDB's %d levels", maxDepth).WithFix("flatten it in a view")
		}
		// A replace sends the _id a second time, in a command that may be only a little larger than a document.
		if size := len(dst) - int(start) + max(0, len(id)-8<<10); size > maxDocument {
			return dst, problem.New("mongo.too_large", "the document has %d bytes, and MongoDB takes up to %d", size, maxDocument).
				WithFix("make the row smaller, or leave out its largest column")
		}
		return dst, nil
	}
}

// element appends v, inside depth documents, and sets the type byte of its element, which is at dst[head].
func (c *codec) element(dst []byte, head int, n *node, v row.Value, depth int) []byte {
	var t bsoncore.Type
	switch kind := v.Kind(); {
	case kind == row.JSON:
		dst, t = c.json.append(dst, v.Str(), depth)
	case kind != row.Array && kind != row.Object:
		dst, t = appendScalar(dst, v)
	case depth >= maxDepth:
		c.tooDeep = true
	case kind == row.Object:
		dst, t = c.object(dst, n, v, depth+1), bsoncore.TypeEmbeddedDocument
	case v.Lower() == 1:
		dst, t = c.array(dst, n.item(), v, depth+1), bsoncore.TypeArray
	default:
		var start int32
		start, dst = bsoncore.ReserveLength(dst)
		dst = bsoncore.AppendInt32Element(dst, reserved+"_lower", int32(v.Lower()))
		dst = c.array(bsoncore.AppendHeader(dst, bsoncore.TypeArray, "items"), n.item(), v, depth+2)
		dst, t = endDocument(dst, start), bsoncore.TypeEmbeddedDocument
	}
	dst[head] = byte(t)
	return dst
}

func (c *codec) array(dst []byte, item *node, v row.Value, depth int) []byte {
	start, dst := bsoncore.ReserveLength(dst)
	for i, value := range v.Items() {
		dst = c.element(appendIndex(append(dst, 0), i), len(dst), item, value, depth)
	}
	return endDocument(dst, start)
}

func (c *codec) object(dst []byte, n *node, v row.Value, depth int) []byte {
	if n.asJSON {
		return appendJSONText(dst, row.Borrow(row.AppendJSON(nil, n.typ, v)))
	}
	start, dst := bsoncore.ReserveLength(dst)
	var buffer [16]row.Value
	members := buffer[:0]
	for _, member := range v.Items() {
		members = append(members, member)
	}
	for i, member := range members {
		dst = c.element(append(append(dst, 0), n.fields[i].name...), len(dst), &n.fields[i], member, depth)
	}
	if n.anyInstants {
		dst = appendFineField(dst, n.fields, members)
	}
	return endDocument(dst, start)
}

// appendFineField adds the _braid field, if any of the values has more than its BSON dates show.
func appendFineField(dst []byte, fields []node, values row.Row) []byte {
	start := int32(-1)
	for i := range values {
		if fields[i].instants && hasFine(values[i]) {
			if start < 0 {
				start, dst = bsoncore.AppendDocumentElementStart(dst, reserved)
			}
			dst = appendFine(append(append(dst, 0), fields[i].name...), len(dst), values[i])
		}
	}
	if start < 0 {
		return dst
	}
	return endDocument(dst, start)
}

func hasFine(v row.Value) bool {
	if v.Kind() == row.Array {
		return slices.ContainsFunc(itemsOf(v), hasFine)
	}
	_, isDate := milliseconds(v)
	_, nanos := v.Instant()
	return !v.IsNull() && isDate && (nanos%1e6 != 0 || v.Zone() != 0)
}

func itemsOf(v row.Value) row.Row {
	items := make(row.Row, 0, v.Len())
	for _, item := range v.Items() {
		items = append(items, item)
	}
	return items
}

// appendFine is element for what a timestamp, or each in an array, has beyond its BSON date.
func appendFine(dst []byte, head int, v row.Value) []byte {
	if !hasFine(v) {
		dst[head] = byte(bsoncore.TypeNull)
		return dst
	}
	start, dst := bsoncore.ReserveLength(dst)
	if v.Kind() == row.Array {
		dst[head] = byte(bsoncore.TypeArray)
		for i, item := range itemsOf(v) {
			dst = appendFine(appendIndex(append(dst, 0), i), len(dst), item)
		}
		return endDocument(dst, start)
	}
	dst[head] = byte(bsoncore.TypeEmbeddedDocument)
	if _, nanos := v.Instant(); nanos%1e6 != 0 {
		dst = bsoncore.AppendInt32Element(dst, "nanos", nanos%1e6)
	}
	if v.Zone() != 0 {
		dst = bsoncore.AppendInt32Element(dst, "zone", int32(v.Zone()))
	}
	return endDocument(dst, start)
}
