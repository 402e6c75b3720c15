package sqltest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"braid/pkg/format"
	"braid/pkg/join/jointest"
	"braid/pkg/row"
)

type registry struct{ schemas []string }

func (r *registry) Register(_ context.Context, _, schema string) (int, error) {
	r.schemas = append(r.schemas, schema)
	return len(r.schemas), nil
}

func (r *registry) Schema(_ context.Context, id int) (string, error) { return r.schemas[id-1], nil }

// checkAvro checks that a view's records come back unchanged from its topic.
func checkAvro(schema row.Schema, records []jointest.Record) error {
	topic, schemas := format.Topic{Name: "view", Schema: schema, Key: format.Avro, Value: format.Avro}, &registry{}
	encoder, err := format.NewEncoder(ctx, topic, schemas)
	if err != nil {
		return err
	}
	decoder := format.NewDecoder(topic, schemas)
	for _, r := range records {
		keyBytes, keyErr := encoder.Key(nil, r.Key)
		valueBytes, valueErr := encoder.Row(nil, r.Value)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return err
		}
		key, keyErr := decoder.Key(ctx, nil, keyBytes)
		shape, value, valueErr := decoder.Value(ctx, nil, valueBytes)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return err
		}
		projection, err := format.Project(shape, schema.Columns)
		if err == nil {
			value, err = projection.Apply(nil, value)
		}
		if err != nil || !slices.Equal(key, r.Key) || !slices.Equal(value, r.Value) {
			return errors.Join(fmt.Errorf("%s %s comes back from Avro as %s %s", r.Key, r.Value, key, value), err)
		}
	}
	return nil
}
