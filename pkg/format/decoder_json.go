package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"braid/pkg/row"
)

var errWrapper = errors.New(`it is not {"schema": ..., "payload": ...}`)

// openJSON finds a record's schema and points the reader at its payload.
func (d *Decoder) openJSON(s *schemas, data []byte) (*reading, error) {
	t, in := &d.topic, &d.json
	var schema []byte
	if s.framed {
		if len(data) < frameSize || data[0] != 0 {
			return nil, errFrame
		}
		data = data[frameSize:]
	} else if t.encoding(s.part) == JSONSchema {
		var err error
		if schema, data, err = d.unwrap(s, data); err != nil {
			return nil, err
		}
	} else if d.mayBeWrapped(data) {
		if its, payload, err := d.unwrap(s, data); err == nil {
			schema, data = its, payload
		}
	}
	in.reset(data)
	if schema == nil || string(schema) == "null" {
		if in.nestedJSON = t.Foreign && !t.Envelope; t.Loose && s.part == valuePart {
			return d.loosely(s, data)
		}
		return d.declared(s), nil
	}
	in.nestedJSON = false
	if r := s.find(schema); r != nil {
		return r, nil
	}
	root, err := parseConnect(schema)
	if err != nil {
		return nil, fmt.Errorf("its schema: %w", err)
	}
	r, err := newReading(t, s.part, root)
	if err == nil {
		d.narrow(s.part, r)
		s.keep(schema, r)
	}
	return r, err
}

// mayBeWrapped reports whether a foreign record that was expected bare starts as Connect's JSON does. Read as bare, it would be all NULLs.
func (d *Decoder) mayBeWrapped(data []byte) bool {
	first := bytes.TrimLeftFunc(data, func(r rune) bool { return r == '{' || r <= ' ' })
	return d.topic.Foreign && (bytes.HasPrefix(first, []byte(`"schema"`)) || bytes.HasPrefix(first, []byte(`"payload"`))) &&
		!slices.ContainsFunc(d.topic.Schema.Columns, func(c row.Column) bool {
			return strings.EqualFold(c.Name, "schema") || strings.EqualFold(c.Name, "payload")
		})
}

// unwrap splits Connect's JSON. A record that starts as the last one did needs no parsing for that.
func (d *Decoder) unwrap(s *schemas, data []byte) (schema, payload []byte, err error) {
	if rest, ok := bytes.CutPrefix(data, []byte(schemaMember)); ok && s.last != nil && len(rest) > len(s.lastName) {
		schema, rest = rest[:len(s.lastName)], rest[len(s.lastName):]
		if rest, ok = bytes.CutPrefix(rest, []byte(payloadMember)); ok && string(schema) == s.lastName {
			if payload, ok = bytes.CutSuffix(rest, []byte("}")); ok {
				return schema, payload, nil
			}
		}
		schema, payload = nil, nil
	}
	in := &d.json
	in.reset(data)
	err = in.object(func(name []byte) (err error) {
		switch string(name) {
		case "schema":
			schema, err = in.raw()
		case "payload":
			payload, err = in.raw()
		default:
			err = errWrapper
		}
		return err
	})
	if err == nil && (schema == nil || payload == nil) {
		err = errWrapper
	}
	return schema, payload, in.end(err)
}

// declared returns the reading of JSON that has no schema but the topic's.
func (d *Decoder) declared(s *schemas) *reading {
	if s.declared != nil {
		return s.declared
	}
	shape := d.shape
	if s.part == keyPart {
		shape = &Shape{Columns: d.topic.Schema.Key}
	}
	image := dialect{JSON, true}.record("", shape.Columns)
	same, _ := Project(shape, shape.Columns)
	s.declared = &reading{root: image, image: image, shape: shape, key: same}
	if d.topic.bare(s.part) && (s.part == valuePart || !takesNoObject(shape.Columns[0].Type.Kind)) {
		s.declared.root, s.declared.image = image.fields[0].node, nil
	}
	d.narrow(s.part, s.declared)
	return s.declared
}

// jsonKey reads a key's object, or the bare value of a key of one column.
func (d *Decoder) jsonKey(dst row.Row, r *reading) (_ row.Row, err error) {
	in, bare := &d.json, r.root
	if r.image != nil && len(r.image.fields) == 1 && in.Next() != jx.Object {
		bare = r.image.fields[0].node
	} else if r.image != nil {
		if key, ok := in.simpleRecord(dst, r.image); ok {
			return key, nil
		}
		if dst, err = in.fields(dst, r.image); err != nil {
			return dst, err
		}
		// Taking it as NULL would make all such records one row.
		if i := slices.Index(in.matches, absent); i >= 0 && (!d.topic.KSQL || !slices.ContainsFunc(in.matches, func(m byte) bool { return m != absent })) {
			err = fmt.Errorf("it has no member %q", r.image.fields[i].name)
		}
		return dst, in.end(err)
	}
	v, err := in.value(bare)
	return append(dst, v), in.end(err)
}

func (d *Decoder) jsonValue(e *Event, r *reading, whole bool) (shape *Shape, hasAfter bool, err error) {
	in, first := &d.json, len(e.After)
	if shape = r.shape; !d.topic.Envelope {
		if r.image == nil {
			v, err := in.value(r.root)
			e.After = append(e.After, v)
			return shape, true, in.end(err)
		}
		if e.After, hasAfter = in.simpleRecord(e.After, r.image); hasAfter {
			return shape, true, nil
		}
		shape, e.After, err = d.jsonRow(e.After, r)
		return shape, true, in.end(err)
	}
	var beforeShape *Shape
	err = in.object(func(name []byte) (err error) {
		switch isNull := in.Next() == jx.Null; {
		case string(name) == "op":
			op, err := in.StrBytes()
			if err == nil {
				e.Op, err = parseOp(row.Borrow(op))
				return err
			}
			return errOp
		case string(name) == "after" && !isNull:
			hasAfter = true
			shape, e.After, err = d.jsonRow(e.After[:first], r)
		case string(name) == "before" && !isNull && whole:
			beforeShape, e.Before, err = d.jsonRow(nil, r)
		case string(name) == "source" && !isNull && whole:
			if d.scratch, err = in.fields(d.scratch[:0], sourceRecord); err == nil {
				e.Source = sourceFrom(sourceRecord, d.scratch)
			}
		default:
			err = in.skip()
		}
		return err
	})
	switch {
	case err == nil && e.Op == 0:
		err = errNoEnvelope
	case beforeShape != nil && !hasAfter:
		shape = beforeShape
	case beforeShape != shape:
		e.Before = nil
	}
	return shape, hasAfter, in.end(err)
}

// jsonRow reads one row. Braid writes every column that it has, so a member
// that its own record lacks is left out of the Shape instead of being NULL.
func (d *Decoder) jsonRow(dst row.Row, r *reading) (*Shape, row.Row, error) {
	in, first := &d.json, len(dst)
	in.matches = in.matches[:0]
	dst, err := in.fields(dst, r.image)
	if err != nil || d.topic.Foreign || r != d.value.declared || !slices.Contains(in.matches, absent) {
		return r.shape, dst, err
	}
	shape, known := d.partial[string(in.matches)]
	if !known {
		if d.partial == nil || len(d.partial) >= mostCached {
			d.partial = map[string]*Shape{}
		}
		shape = &Shape{}
		d.partial[string(in.matches)] = shape
	}
	out := dst[:first]
	for i, match := range in.matches {
		if match == absent {
			continue
		}
		if out = append(out, dst[first+i]); !known {
			shape.Columns = append(shape.Columns, r.shape.Columns[i])
		}
	}
	return shape, out, nil
}

// end returns err, or else an error if anything but space follows.
func (r *jsonReader) end(err error) error {
	if err == nil && !errors.Is(r.Skip(), io.EOF) {
		return errTrailing
	}
	return err
}
