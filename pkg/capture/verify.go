package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"braid/pkg/api"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// rowsServer is SourceRowsService.
type rowsServer struct {
	api.UnimplementedSourceRowsServiceServer
	*engine
	host *stage.Host
}

// keyedTable returns the place among a source's tables of the one with this topic.
func keyedTable(source spec.Source, topic string) (int, error) {
	i := slices.IndexFunc(source.Tables, func(t spec.Table) bool { return t.Topic.Name == topic && !t.Topic.Stream })
	if i < 0 {
		return 0, problem.New("api.request", "source %s has no keyed table with topic %s", source.Name, topic)
	}
	return i, nil
}

func (s *rowsServer) ReadTable(request *api.ReadTableRequest, stream api.SourceRowsService_ReadTableServer) error {
	p, source, err := sourceOf(request.PipelineJson, request.Source)
	if err != nil {
		return err
	}
	ctx := stream.Context()
	index, err := keyedTable(source, request.Topic)
	if err != nil {
		return err
	}
	return s.with(ctx, p, source, func(db Source) error {
		name := NameOf(source.Tables[index])
		described, _ := db.Describe(ctx, []TableName{name}) // only progress needs it, and the read reports any fault
		if err := stream.Send(&api.ReadTableResponse{RowsEstimated: described[name].Rows}); err != nil {
			return err
		}
		ranges, err := db.Split(ctx, index, "", 1)
		for _, r := range ranges {
			if err == nil {
				err = sendRange(db, index, source.Tables[index].Topic.Schema, r, stream)
			}
		}
		return err
	})
}

// sendRange sends only between reads, so a slow caller keeps nothing open in the database.
func sendRange(db Source, table int, schema row.Schema, rest Range, stream api.SourceRowsService_ReadTableServer) (err error) {
	keyAt := schema.KeyPlaces()
	for limit := firstLimit; len(rest) > 0; {
		var rows []*api.KeyedRow
		var data []byte
		if rest, err = db.Read(stream.Context(), table, rest, limit, func(r row.Row, bad *problem.Error) bool {
			start := len(data)
			for _, i := range keyAt {
				data = row.Append(data, r[i])
			}
			middle := len(data)
			data = row.Append(data, r...)
			rows = append(rows, &api.KeyedRow{Key: data[start:middle], Value: data[middle:], Problem: api.NewProblem(bad)})
			return len(data) < chunkBytes
		}); err != nil {
			return err
		}
		if err := stream.Send(&api.ReadTableResponse{Rows: rows}); err != nil {
			return err
		}
		limit = max(1, min(limit*limitGrowth, maxLimit/4, len(rows)*(chunkBytes/2)/max(1, len(data))))
	}
	return nil
}

func (s *rowsServer) EmitRows(ctx context.Context, request *api.EmitRowsRequest) (*api.EmitRowsResponse, error) {
	unit := spec.Source{Name: request.Source}.Unit().Name
	return &api.EmitRowsResponse{}, s.host.Do(ctx, request.Pipeline, unit, func(ctx context.Context, _ *stage.Task, running stage.Worker) error {
		w := running.(*worker)
		index, err := keyedTable(w.source, request.Topic)
		if err != nil {
			return err
		}
		decoder := format.NewDecoder(format.NativeTopic(w.source.Tables[index].Topic.Topic), nil)
		keys := make([]row.Row, len(request.Keys))
		for i, key := range request.Keys {
			if keys[i], err = decoder.Key(ctx, nil, key); err != nil {
				return err
			}
		}
		return w.ask(ctx, func(s *session, done chan struct{}) error {
			err := s.emitCurrent(s.tables[index], keys)
			if err == nil {
				close(done)
			}
			return err
		})
	})
}

// emitCurrent writes each key's row as the table has it now, or its tombstone.
// The loop runs it, so the rows are no older than any record written so far,
// and any change that is still to come from the log follows them.
func (s *session) emitCurrent(t *table, keys []row.Row) error {
	if err := s.commit(); err != nil {
		return err
	}
	source := format.Source{Nanos: time.Now().UnixNano()}
	emit := func(event format.Event, bad *problem.Error) error {
		event.Source = source
		if err := s.emit(t, event, bad, ""); err != nil {
			return err
		}
		if t.cache.put(t.encoder.key, t.encoder.value, false); s.isFull() {
			return s.commit()
		}
		return nil
	}
	found := map[string]bool{}
	var failed error
	err := s.db.Lookup(s.ctx, t.index, keys, func(r row.Row, bad *problem.Error) bool {
		found[string(row.AppendIdentity(nil, t.keyOf(nil, r)...))] = true
		failed = emit(format.Event{Op: format.Read, After: r}, bad)
		return failed == nil
	})
	err = errors.Join(failed, err)
	for _, key := range keys {
		if err == nil && !found[string(row.AppendIdentity(nil, key...))] {
			err = emit(format.Event{Op: format.Delete, Before: t.rowOf(key)}, nil)
		}
	}
	if err != nil {
		return fmt.Errorf("write rows of %s again: %w", t.name, err)
	}
	return s.commit()
}
