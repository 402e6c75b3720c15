package format

import (
	"context"
	"encoding/binary"
	"fmt"

	"braid/pkg/problem"
	"braid/pkg/row"
)

// Infer returns t as a foreign Avro topic, with the Schema and Envelope that
// its newest registered schemas describe. If t's Key is set and is not Avro,
// or no key schema is registered, it keeps the key columns that t has.
func Infer(ctx context.Context, t Topic, r Catalog) (Topic, error) {
	_, value, err := latest(ctx, &t, valuePart, r)
	if err != nil {
		return t, err
	} else if value == nil {
		return t, t.unregistered(valuePart)
	}
	t.Foreign, t.Value, t.Envelope = true, Avro, isEnvelope(value)
	values, err := newReading(&t, valuePart, value)
	if err != nil {
		return t, t.undecodable(valuePart, err)
	}
	if t.Schema.Columns = values.shape.Columns; t.Key != "" && t.Key != Avro {
		return t, nil
	}
	return InferKey(ctx, t, r)
}

func isEnvelope(root *node) bool {
	_, hasBefore := root.natural().byName["before"]
	return hasBefore && imageOf(root.natural()) != nil
}

// InferKey returns t with the Avro key that is registered for it, if there is one.
func InferKey(ctx context.Context, t Topic, r Catalog) (Topic, error) {
	_, key, err := latest(ctx, &t, keyPart, r)
	if key != nil {
		t.Key, t.Schema.Key = Avro, recordOf(key, keyPart).typ.Fields
	}
	return t, err
}

// latest returns the newest schema of one side of a topic, or nil.
func latest(ctx context.Context, t *Topic, p part, r Catalog) (int, *node, error) {
	id, err := r.Latest(ctx, t.subject(p))
	if err != nil {
		return 0, nil, fmt.Errorf("look up subject %s: %w", t.subject(p), err)
	} else if id == 0 {
		return 0, nil, nil
	}
	root, err := fetch(ctx, t, p, r, id, parseAvro)
	return id, root, err
}

func (t *Topic) unregistered(p part) error {
	return problem.New("format.no_subject", "topic %s: the schema registry has no subject %s", t.Name, t.subject(p)).
		WithFix("produce a record first, set BRAID_REGISTRY_URL to the producer's registry, or give the topic's %s_format and columns", p)
}

// recordOf returns root's record, or else a record of root alone, which Avro writes the same way.
func recordOf(root *node, p part) *node {
	if root.natural().isObject() {
		return root.natural()
	}
	n := newRecord("")
	n.add(string(p), "", root.typ, root)
	return n
}

// followKey makes e write keys as a foreign topic's producer does.
func (e *Encoder) followKey(ctx context.Context, r Registry) error {
	t := &e.topic
	catalog, ok := r.(Catalog)
	if !ok {
		return t.unregistered(keyPart)
	}
	id, root, err := latest(ctx, t, keyPart, catalog)
	if err != nil {
		return err
	} else if root == nil {
		return t.unregistered(keyPart)
	}
	record := recordOf(root, keyPart)
	l, columns := layout{root: record, prefix: frame(id)}, record.typ.Fields
	if root.wire == wireUnion && record == root.natural() {
		l.prefix += string(binary.AppendVarint(nil, int64(root.valueAt)))
	}
	e.key = side{part: keyPart, columns: columns, syntax: &avroWriter{}, layouts: []layout{l}}
	if root.wire == wireBytes && root.typ.Kind == row.Bytes {
		e.key.syntax = plainWriter{}
	}
	e.foreignKey, err = projectKey(&Shape{Columns: t.Schema.Key, foreign: true}, columns)
	return err
}
