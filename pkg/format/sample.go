package format

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/go-faster/jx"

	"braid/pkg/row"
)

// LearnValue adds to a JSON topic's Schema the columns that one record's value has, and
// reports whether it could read them. A column takes the type that it was last seen with.
func (t *Topic) LearnValue(value []byte) bool {
	root := t.schemaOf(valuePart, value)
	if root == nil || !root.natural().isObject() {
		return false
	}
	record := root.natural()
	if t.Envelope = t.Value == JSONSchema && isEnvelope(root); t.Envelope {
		record = imageOf(record)
	}
	places := make(map[string]int, len(t.Schema.Columns))
	for i, c := range t.Schema.Columns {
		places[c.Name] = i
	}
	for _, c := range record.typ.Fields {
		c.NotNull = false // another record's schema may allow it
		if i, known := places[c.Name]; !known {
			t.Schema.Columns = append(t.Schema.Columns, c)
		} else if t.Value == JSONSchema || c.Type.Kind != row.JSON { // without a schema, a null is taken for json
			t.Schema.Columns[i] = c
		}
	}
	return true
}

// LearnKey sets a topic's key to that of one record's JSON key, and reports whether it could read that.
func (t *Topic) LearnKey(key []byte) bool {
	root := t.schemaOf(keyPart, key)
	if root != nil {
		t.Schema.Key = slices.Clone(recordOf(root, keyPart).typ.Fields)
	}
	return root != nil
}

// schemaOf returns the schema that some JSON carries, or that its members suggest, or else nil.
func (t *Topic) schemaOf(p part, data []byte) *node {
	d := NewDecoder(Topic{Name: t.Name, Foreign: true, Extended: t.Extended}, nil)
	if t.encoding(p) == JSONSchema {
		schema, _, err := d.unwrap(&d.value, data)
		if err != nil {
			return nil
		}
		root, _ := parseConnect(schema)
		return root
	}
	if d.json.reset(data); d.json.Next() != jx.Object {
		if kind, err := d.json.kindOfNext(); d.json.end(err) == nil && kind != row.JSON {
			return leafOf(row.Of(kind))
		}
	} else if r, err := d.loosely(&d.value, data); err == nil {
		return r.root
	}
	return nil
}

// loosely returns the reading of a JSON object that has a column for each of its members, and points the reader at it.
func (d *Decoder) loosely(s *schemas, data []byte) (*reading, error) {
	in := &d.json
	in.reset(data)
	d.outline = append(d.outline[:0], 0) // no schema starts so
	err := in.object(func(name []byte) error {
		d.outline = append(binary.AppendUvarint(d.outline, uint64(len(name))), name...)
		kind, err := in.kindOfNext()
		if d.topic.Extended {
			kind = row.JSON
		}
		d.outline = append(d.outline, byte(kind))
		return err
	})
	if err = in.end(err); err != nil {
		return nil, err
	}
	in.reset(data)
	if r := s.find(d.outline); r != nil {
		return r, nil
	}
	columns := columnsOfOutline(d.outline[1:])
	image := dialect{JSON, true}.record("", columns)
	r := &reading{root: image, image: image, shape: &Shape{Columns: columns, foreign: true}}
	s.keep(d.outline, r)
	return r, nil
}

func columnsOfOutline(outline []byte) (columns []row.Column) {
	places := map[string]int{}
	for len(outline) > 0 {
		size, at := binary.Uvarint(outline)
		end := at + int(size)
		name, kind := string(outline[at:end]), row.Kind(outline[end])
		if i, repeated := places[name]; repeated {
			columns[i].Type = row.Of(row.JSON)
		} else {
			places[name], columns = len(columns), append(columns, row.Column{Name: name, Type: row.Of(kind)})
		}
		outline = outline[end+1:]
	}
	return columns
}

// kindOfNext consumes a value, and returns text, bigint or boolean if it is one of those, and otherwise json.
func (r *jsonReader) kindOfNext() (row.Kind, error) {
	token := r.Next()
	text, err := r.raw()
	switch token {
	case jx.String:
		return row.Text, err
	case jx.Bool:
		return row.Bool, err
	case jx.Number:
		if _, notWhole := strconv.ParseInt(row.Borrow(text), 10, 64); notWhole == nil {
			return row.Int64, err
		}
	}
	return row.JSON, err
}
