package stage

import (
	"cmp"
	"context"
	"slices"

	"braid/pkg/api"
)

// server is StageService.
type server struct {
	api.UnimplementedStageServiceServer
	host *Host
}

func (s *server) ListUnits(ctx context.Context, request *api.ListUnitsRequest) (*api.ListUnitsResponse, error) {
	return &api.ListUnitsResponse{Units: s.host.Statuses(ctx, request.Pipeline)}, nil
}

func (s *server) Flush(ctx context.Context, request *api.FlushRequest) (*api.FlushResponse, error) {
	response := &api.FlushResponse{}
	return response, s.host.Do(ctx, request.Pipeline, request.Unit, func(ctx context.Context, t *Task, w Worker) error {
		if err := w.Flush(ctx); err != nil {
			return err
		}
		response.Partitions, response.PartitionCount = t.Lease.Partitions, int32(t.Topics[t.Lease.Topic].Partitions)
		response.DeadLetters = t.deadLetters.Load()
		return nil
	})
}

func (s *server) Sync(ctx context.Context, _ *api.SyncRequest) (*api.SyncResponse, error) {
	return &api.SyncResponse{}, s.host.sync(ctx)
}

func (s *server) WatchOutdated(_ *api.WatchOutdatedRequest, stream api.StageService_WatchOutdatedServer) error {
	var err error
	ended := s.host.failed.Until(stream.Context(), func() bool {
		var names []string
		for _, r := range s.host.list("") {
			if r.outdated() {
				names = append(names, r.pipeline.Name)
			}
		}
		if len(names) > 0 {
			err = stream.Send(&api.WatchOutdatedResponse{Pipelines: slices.Compact(names)})
		}
		return err != nil
	})
	return cmp.Or(err, ended)
}

func (s *server) Restart(_ context.Context, request *api.RestartRequest) (*api.RestartResponse, error) {
	for _, r := range s.host.list(request.Pipeline) {
		r.restart()
	}
	return &api.RestartResponse{}, nil
}
