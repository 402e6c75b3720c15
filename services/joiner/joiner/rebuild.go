package joiner

import (
	"context"

	"braid/pkg/api"
	"braid/pkg/stage"
)

// Rebuilder is RebuildService.
type Rebuilder struct {
	api.UnimplementedRebuildServiceServer
	Host *stage.Host
}

// RebuildStage returns once the stage's worker has ended, so that any later Flush meets the next one.
func (r Rebuilder) RebuildStage(ctx context.Context, request *api.RebuildStageRequest) (*api.RebuildStageResponse, error) {
	return &api.RebuildStageResponse{}, r.Host.Do(ctx, request.Pipeline, request.Unit, func(running context.Context, _ *stage.Task, w stage.Worker) error {
		w.(*worker).askRebuild()
		<-running.Done()
		return ctx.Err()
	})
}
