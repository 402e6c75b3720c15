package sink

import (
	"context"
	"errors"
	"maps"
	"slices"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

func (s *rowsServer) RewriteRows(ctx context.Context, request *api.RewriteRowsRequest) (*api.RewriteRowsResponse, error) {
	response := &api.RewriteRowsResponse{}
	return response, s.host.Do(ctx, request.Pipeline, spec.Sink{Name: request.Sink}.Unit().Name, func(_ context.Context, _ *stage.Task, w stage.Worker) error {
		session := w.(*worker).session.Load()
		if session == nil {
			return stage.ErrNotOwner
		}
		if session.appends || len(request.Since) != session.ledger.Basis.Partitions {
			return problem.New("api.request", "topic %s is not a table of %d partitions", session.topic.Name, len(request.Since))
		}
		for _, l := range session.lanes {
			// The session's own context, because a caller that gives up must not end it.
			if err := l.locked(func() error {
				n, err := l.rewrite(session.ctx, request)
				response.Written += int64(n)
				return err
			}); err != nil {
				// The error itself has yet to be cleared of passwords.
				return errors.New("the rows were not stored: `braid status` shows why")
			}
		}
		return nil
	})
}

// rewrite stores the lane's share of a repair, and counts it. An ID alone has no partition, so the first lane deletes those.
func (l *lane) rewrite(ctx context.Context, request *api.RewriteRowsRequest) (int, error) {
	changes := map[string]*Change{}
	since := bus.Offsets{l.partition: request.Since[l.partition.ID]}
	if l.partition.ID == 0 && len(request.DeleteIds) > 0 {
		for _, id := range request.DeleteIds {
			changes[string(id)] = &Change{Action: Delete, ID: id, identity: slices.Concat([]byte{streamRecord}, id)}
		}
		for id, offset := range request.Since {
			since[bus.Partition{Topic: l.topic.Name, ID: id}] = offset
		}
	}
	for _, r := range request.Records {
		if r.Partition != l.partition.ID {
			continue
		}
		c := &Change{record: bus.Record{Partition: l.partition, Offset: r.Offset, Key: r.Key, Value: r.Value}}
		if err := l.translator.complete(ctx, c); err != nil {
			return 0, err
		}
		changes[string(c.ID)] = c
	}
	if len(changes) == 0 {
		return 0, nil
	}
	// A later record mends its key by itself, and must not be undone.
	_, err := l.task.Cluster.ReadToEnd(ctx, since, func(records []bus.Record) error {
		for _, r := range records {
			later := Change{record: r}
			if err := l.translator.identify(ctx, &later); err != nil {
				return err
			}
			delete(changes, string(later.ID))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(changes), l.commit(ctx, newest(slices.Collect(maps.Values(changes))), l.checkpoint, nil)
}
