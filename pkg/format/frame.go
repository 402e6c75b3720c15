package format

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
)

// frameSize is the length of what precedes data with a registered schema: a zero byte and the schema's id.
const frameSize = 5

func frame(id int) string { return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id))) }

var errFrame = errors.New("it does not start with a zero byte and a schema id")

// registerFrame registers the schema of a topic's keys or values, and returns what precedes data of that schema.
func (t *Topic) registerFrame(ctx context.Context, r Registry, p part, schema string) (string, error) {
	id, err := r.Register(ctx, t.subject(p), schema)
	if err != nil {
		return "", fmt.Errorf("register the schema of %s: %w", t.subject(p), err)
	}
	return frame(id), nil
}

// fetch compiles the schema that a frame names.
func fetch[T any](ctx context.Context, t *Topic, p part, r Registry, id int, parse func(text string) (*T, error)) (*T, error) {
	text, err := r.Schema(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("topic %s: fetch schema %d: %w", t.Name, id, err)
	}
	compiled, err := parse(text)
	if err != nil {
		return nil, t.undecodable(p, fmt.Errorf("schema %d: %w", id, err))
	}
	return compiled, nil
}
