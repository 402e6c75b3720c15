package mongo

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/capture"
	"braid/pkg/format"
	"braid/pkg/mongodb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// collection is a captured table: how its documents are read, and become rows.
type collection struct {
	name       capture.TableName
	appendOnly bool
	// columns are those of a row. The one at keyAt is the _id.
	columns []spec.Field
	keyAt   int
	keys    mongodb.Keys
	// tops has the top-level fields that columns are in, and topOf the place there of each column's, or -1 for the whole document.
	tops  map[string]int
	topOf []int
	// projection keeps just tops, and is nil if that cannot be said.
	projection bson.D
	stages     []bson.Raw
	// step is how many documents a lookup asks for at once. It follows their size.
	step atomic.Int64
}

func newCollection(t spec.Table) (*collection, error) {
	c := &collection{
		name: capture.NameOf(t), appendOnly: t.Topic.Stream, keyAt: -1, keys: mongodb.Keys{StringsFirst: t.Declared, Style: t.Topic.Document.Style},
		tops: map[string]int{},
	}
	c.step.Store(firstStep)
	projectable := true
	for i, column := range t.Topic.Schema.Columns {
		at := slices.IndexFunc(t.Fields, func(f spec.Field) bool { return f.Name == column.Name })
		if at < 0 {
			return nil, problem.New("api.request", "column %q of %s is not among its fields", column.Name, c.name)
		}
		f := t.Fields[at]
		if c.columns = append(c.columns, f); row.Index(t.Topic.Schema.Key, f.Name) == 0 {
			c.keyAt = i
		}
		if len(f.Path) == 0 {
			c.topOf, projectable = append(c.topOf, -1), false
			continue
		}
		top := f.Path[0]
		if _, known := c.tops[top]; !known {
			c.tops[top], c.projection = len(c.tops), append(c.projection, bson.E{Key: top, Value: 1})
		}
		c.topOf, projectable = append(c.topOf, c.tops[top]), projectable && !strings.ContainsAny(top, ".$")
	}
	if !projectable {
		c.projection = nil
	}
	if c.keyAt < 0 {
		return nil, problem.New("api.request", "%s has no column for _id", c.name)
	}
	if t.Pipeline != "" {
		var parsed struct{ Stages []bson.Raw }
		if err := bson.UnmarshalExtJSON([]byte(`{"stages":`+t.Pipeline+`}`), false, &parsed); err != nil {
			return nil, problem.New("mongo.pipeline", "the pipeline of %s is not Extended JSON: %v", c.name, err).
				WithFix(`write such values as {$oid: "24 digits"}, {$date: "2024-02-29T12:00:00Z"} or {$numberDecimal: "1.50"}`)
		}
		c.stages = parsed.Stages
	}
	return c, nil
}

// key returns an _id as the key's type. One that the type cannot hold is text, which no topic takes in its place.
func (c *collection) key(m *maker, id mongodb.Value) (row.Value, bool) {
	t := &c.columns[c.keyAt].Type
	if n, whole := id.Whole(); whole && t.Kind.IsInt() {
		if v, fits := format.Convert(t, row.NewInt(row.Int64, n)); fits {
			return v, true
		}
	}
	if data, is := uuidOf(id); is && t.Kind == row.UUID {
		return row.NewString(row.UUID, m.keep(row.Borrow(data))), true
	}
	return row.NewString(row.Text, m.take(c.keys.Append(m.text, id))), t.Kind == row.Text
}

// id is the inverse of key.
func (c *collection) id(key row.Value) mongodb.Value {
	switch {
	case key.Kind().IsInt():
		return mongodb.Long(key.Int())
	case key.Kind() == row.UUID:
		return mongodb.Value{Type: bson.TypeBinary, Data: bsoncore.AppendBinary(nil, bson.TypeBinaryUUID, []byte(key.Str()))}
	}
	return c.keys.ParseKey(key.Str())
}

func uuidOf(v mongodb.Value) ([]byte, bool) {
	if v.Type != bson.TypeBinary {
		return nil, false
	}
	subtype, data := v.Binary()
	return data, subtype == bson.TypeBinaryUUID && len(data) == len(uuid.UUID{})
}

// fill makes r the row of a document.
func (c *collection) fill(m *maker, r row.Row, document mongodb.Value) (bad *problem.Error) {
	m.tops = append(m.tops[:0], make([]mongodb.Value, len(c.tops))...)
	for members, left := document.Members(), len(c.tops); left > 0 && members.Next(); {
		if i, wanted := c.tops[members.Name]; wanted && m.tops[i].Type == 0 {
			m.tops[i], left = members.Value, left-1
		}
	}
	for i := range c.columns {
		f, v, fits := &c.columns[i], document, true
		if len(f.Path) > 0 {
			v, fits = descend(m.tops[c.topOf[i]], f.Path[1:])
		}
		switch {
		case i == c.keyAt:
			r[i], fits = c.key(m, v)
		case len(f.Path) == 0 && f.Type.Kind == row.Bytes:
			r[i] = row.NewString(row.Bytes, m.keep(row.Borrow(v.Data)))
		case len(f.Path) == 0 && c.keys.Style != "":
			var text []byte
			text, fits = mongodb.AppendStyledJSON(m.text, v, c.keys.Style)
			r[i] = row.NewString(row.JSON, m.take(text))
		case fits:
			r[i], fits = m.convert(&f.Type, v)
		}
		if fits {
			continue
		}
		if i != c.keyAt {
			r[i] = m.asGiven(v)
		}
		if bad == nil {
			bad = c.misfit(f, v)
		}
	}
	return bad
}

// descend follows a path through documents, and arrays by number. What is missing or null has no members.
// It reports false, with the value that is in the way, if that is anything else.
func descend(v mongodb.Value, path []string) (mongodb.Value, bool) {
	for _, name := range path {
		switch {
		case isNull(v):
			return mongodb.Value{}, true
		case v.Type == bson.TypeEmbeddedDocument, v.Type == bson.TypeArray && strings.Trim(name, "0123456789") == "":
			v = v.Get(name)
		default:
			return v, false
		}
	}
	return v, true
}

func (c *collection) misfit(f *spec.Field, v mongodb.Value) *problem.Error {
	if _, spelt := mongodb.AppendJSON(nil, v); !spelt {
		return problem.New("mongo.not_utf8", "column %q of %s: the document has a name or string that is not UTF-8", f.Name, c.name).
			WithFix("correct the document")
	}
	what := fmt.Sprintf("column %q of %s is declared %s, which cannot hold this document's %s", f.Name, c.name, f.Type, v.Type)
	if len(f.Path) > 1 {
		what += " at or on the way to " + strings.Join(f.Path, ".")
	}
	return problem.New("mongo.type", "%s", what).WithFix("correct the document, or declare a type that holds it, such as text")
}
