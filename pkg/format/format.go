// Package format writes and reads the records of Kafka topics.
//
// Invariant: what an Encoder writes, a Decoder gives back identically, and a
// key's bytes depend only on the topic's name and the key's names, types and
// values. Records follow Debezium. A record with a value that Debezium's type
// cannot hold is written with a second, wide schema that also allows the
// value's text form.
//
// An Encoder or Decoder serves one goroutine. Their errors are
// *problem.Errors when the record is at fault; any other error comes from
// reaching the registry, and the call can be repeated.
package format

import (
	"context"
	"fmt"

	"braid/pkg/problem"
)

// Registry gives Avro and Protobuf schemas their ids. Topics with neither need none.
type Registry interface {
	// Register adds schema to subject if it is new there, and returns its id.
	// It does not refuse a schema for being incompatible with earlier ones.
	Register(ctx context.Context, subject, schema string) (int, error)
	// Schema returns the schema with this id, or a *problem.Error if there is none.
	Schema(ctx context.Context, id int) (string, error)
}

// Catalog is a Registry that can also say what other programs have registered.
type Catalog interface {
	Registry
	// Latest returns the id of a subject's newest version, or 0 if there is no such subject.
	Latest(ctx context.Context, subject string) (int, error)
}

// part is one half of a record, spelled as in a subject's name.
type part string

const (
	keyPart   part = "key"
	valuePart part = "value"
)

func (t *Topic) subject(p part) string { return t.Name + "-" + string(p) }

func (t *Topic) encoding(p part) Encoding {
	if p == keyPart {
		return t.Key
	}
	return t.Value
}

func (t *Topic) unsupported(p part) error {
	fix := "use avro, json or json_schema"
	if p == keyPart {
		fix += ", or plain for a key of one simple column"
	}
	return problem.New("format.unsupported", "topic %s: its %ss cannot have the format %q", t.Name, p, t.encoding(p)).
		WithFix("%s", fix)
}

func (t *Topic) undecodable(p part, cause error) error {
	return problem.New("format.undecodable", "topic %s: a record's %s cannot be read as %s: %v", t.Name, p, t.encoding(p), cause).
		WithFix("check the topic's %s_format, envelope and columns against what its producer writes", p)
}

func (t *Topic) unencodable(p part, cause error) error {
	return problem.New("format.unencodable", "topic %s: a record's %s cannot be written as %s: %v", t.Name, p, t.encoding(p), cause).
		WithFix("correct the value in its source, or leave the column out")
}

func inColumn(name string, cause error) error { return fmt.Errorf("column %q: %w", name, cause) }
