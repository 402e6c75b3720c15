package joiner

import (
	"context"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// router gives the shard that holds a root's key.
type router func(key row.Row) int32

// routerOf returns the router of one of the view's stages.
func (w *worker) routerOf(ctx context.Context, index int) (router, error) {
	root := w.task.Pipeline.Input(w.view, w.view.Stages[index].Inputs[0])
	if !root.Sharded() || root.Stream {
		return func(row.Row) int32 { return 0 }, nil
	}
	var encoded []byte
	if w.plan.Stages[index].Inputs[0].Role == plan.Members {
		return func(group row.Row) int32 {
			encoded = row.Append(encoded[:0], group...)
			return bus.PartitionOf(encoded, root.Partitions)
		}, nil
	}
	encoder, err := format.NewKeyEncoder(ctx, root.Topic, w.task.Registry)
	return func(key row.Row) int32 {
		// A key that the root's topic cannot hold is no root's, and may go anywhere.
		var err error
		if encoded, err = encoder.Key(encoded[:0], key); problem.As(err) == nil && err != nil {
			w.fail(err)
		}
		return bus.PartitionOf(encoded, root.Partitions)
	}, err
}

// outputRouter returns the partition for each of the stage's records. Members go to the shard of their root or group.
func (w *worker) outputRouter(ctx context.Context) (router, error) {
	for i, reader := range w.plan.Stages {
		for _, in := range reader.Inputs {
			if in.From == w.stage && in.Role == plan.Members {
				route, err := w.routerOf(ctx, i)
				return func(key row.Row) int32 { return route(key[:in.GroupWidth]) }, err
			}
		}
	}
	return func(row.Row) int32 { return bus.ByKey }, nil
}
