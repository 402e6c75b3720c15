package format_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/format"
	"braid/pkg/format/formattest"
	"braid/pkg/row"
)

func TestOnlySkipsTheOtherColumns(t *testing.T) {
	for _, encoding := range []format.Encoding{format.Avro, format.JSON, format.JSONSchema} {
		registry, topic, event := &formattest.Registry{}, orders(encoding), anOrder(t, "19.99")
		e, d := must(format.NewEncoder(ctx, topic, registry))(t), format.NewDecoder(topic, registry)
		d.Only([]row.Column{{Name: "QUANTITY"}, topic.Schema.Columns[4]})
		key := must(d.Key(ctx, nil, must(e.Key(nil, event.After[:1]))(t)))(t)
		require.Equal(t, event.After[:1], key, encoding)
		shape, got, err := d.Value(ctx, nil, must(e.Event(nil, event))(t))
		require.NoError(t, err)
		require.Equal(t, row.Names(topic.Schema.Columns), row.Names(shape.Columns), encoding)
		require.Equal(t, row.Row{{}, event.After[1], {}, {}, event.After[4]}, got, encoding)
	}
}
