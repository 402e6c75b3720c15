package format

import (
	"context"

	"braid/pkg/row"
)

// JSONStyle is a way to write BSON as JSON. The zero value is relaxed Extended JSON.
type JSONStyle string

// The styles of the formatters of MongoDB's connector.
const (
	// LegacyJSON marks every long, and has dates as milliseconds.
	LegacyJSON JSONStyle = "legacy"
	// CanonicalJSON marks the type of every number.
	CanonicalJSON JSONStyle = "canonical"
	// SimpleJSON has plain strings for ObjectIds, dates, decimals and bytes.
	SimpleJSON JSONStyle = "simple"
)

// Document says that a collection's values are strings of JSON, as MongoDB's connector writes by
// default. Its rows are then two texts: the document's key as JSON, and the document. It is zero for any other topic.
type Document struct {
	Style JSONStyle `json:"style"`
	// Events puts each document in a change event, and gives a delete one too.
	Events bool `json:"events,omitempty"`
}

// The columns of such a topic's rows.
const (
	documentKeyAt = iota
	documentAt
	documentWidth
)

var documentValue = []row.Column{{Name: string(valuePart), Type: row.Of(row.Text), NotNull: true}}

// HoldsDocuments reports whether Document is set.
func (t *Topic) HoldsDocuments() bool { return t.Document.Style != "" }

// documentSide writes values that are one string.
func (t *Topic) documentSide(ctx context.Context, r Registry) (side, error) {
	s := side{part: valuePart, columns: documentValue}
	l := layout{root: dialect{encoding: t.Value}.record("", documentValue)}
	switch text := l.root.fields[0].node; t.Value {
	case Avro:
		prefix, err := t.registerFrame(ctx, r, valuePart, avroSchema(text))
		if err != nil {
			return s, err
		}
		s.syntax, l.prefix = &avroWriter{}, prefix
	case JSONSchema:
		s.syntax, l.prefix, l.suffix = &bareWriter{}, schemaMember+connectSchema(text)+payloadMember, "}"
	case JSON:
		s.syntax = &bareWriter{}
	case Text:
		s.syntax = plainWriter{text: true}
	default:
		return s, t.unsupported(valuePart)
	}
	s.layouts = []layout{l}
	return s, nil
}

// An update is told as a replace, so that the one event which compaction keeps has all of the document.
var documentOperations = map[Op]string{Read: "insert", Create: "insert", Update: "replace", Delete: "delete"}

// document is Event for a topic that holds documents.
func (e *Encoder) document(dst []byte, event *Event) ([]byte, error) {
	t, r := &e.topic, event.After
	if event.Op == Delete {
		if r = event.Before; !t.Document.Events {
			return nil, nil
		}
	}
	if len(r) != documentWidth {
		return dst, t.unencodable(valuePart, errWidth)
	}
	text := r[documentAt].Str()
	if t.Document.Events {
		out := append(append(e.text[:0], `{"operationType":"`...), documentOperations[event.Op]...)
		out = row.AppendJSONString(append(out, `","ns":{"db":`...), t.Origin.Schema)
		out = row.AppendJSONString(append(out, `,"coll":`...), t.Origin.Table)
		if out = append(append(out, `},"documentKey":`...), r[documentKeyAt].Str()...); event.Op != Delete {
			out = append(append(out, `,"fullDocument":`...), text...)
		}
		out = append(out, '}')
		if text = row.Borrow(out); cap(out) <= keptText {
			e.text = out
		}
	}
	e.scratch = append(e.scratch[:0], row.NewString(row.Text, text))
	return e.write(dst, &e.value, e.scratch, nil)
}

// keptText bounds the room that an Encoder keeps for the next event.
const keptText = 1 << 20
