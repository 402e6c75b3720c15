package statements

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/pkg/sql/ksql"
	"braid/pkg/stage"
	"braid/services/control/coordinator"
	"braid/services/control/pipefile"
)

const (
	// watchEvery is how often a SELECT looks at its pipeline's state, and sweepEvery how often one that nobody runs is looked for.
	watchEvery, sweepEvery = time.Second, 5 * time.Second
	// stalledPatience outlasts a restart of the joiner.
	stalledPatience = 20 * time.Second
	// feederPatience bounds how long a pull query waits for the queries and connectors that feed it.
	feederPatience = 10 * time.Second
	removePatience = time.Minute
)

// query runs a SELECT as a pipeline of its own, and shows what that writes.
func (s *session) query(ctx context.Context, statement *ksql.Select) error {
	query, err := s.plan(statement, statement.From)
	if err != nil {
		return err
	}
	// A join without EMIT CHANGES is the older way to write a push query.
	push, reset := statement.EmitChanges || len(statement.From) > 1, earliest
	if push {
		reset = cmp.Or(s.properties[offsetReset], latest)
	} else if err := s.awaitFeeders(ctx, query.Inputs[0]); err != nil {
		return err
	}
	view, err := s.viewOf(ctx, query, statement.Place, reset)
	if err != nil {
		return err
	}
	name := selectPrefix + strings.ToLower(rand.Text()[:10])
	view.Name.Value, view.Topic.Value = "rows", s.control.Cluster.Name(name, "rows")
	s.told.Clear()
	s.selecting.Store(name, true)
	defer s.selecting.Delete(name)
	defer s.remove(context.WithoutCancel(ctx), name)
	if err := s.apply(ctx, &pipefile.File{
		Name: pipefile.Text{Value: name, Place: statement.Place}, Partitions: 1, Views: []pipefile.View{view},
		Origin: pipefile.Statement{SQL: statement.SQL, Runner: s.control.Address}.Origin(),
	}); err != nil {
		return err
	}
	writer, topic := s.control.Catalog.Writer(view.Topic.Value)
	if writer == nil {
		return errEnded(name)
	}
	if _, err := s.control.Cluster.Ensure(ctx, stage.TopicOf(topic)); err != nil {
		return err
	}
	result, err := s.begin(topic.Schema.Columns, statement.Limit)
	if err != nil {
		return err
	}
	if len(view.Start) > 0 && s.properties[offsetReset] == "" {
		s.note("waiting for new records; SET '%s' = '%s' shows earlier ones too", offsetReset, earliest)
	}

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	watching.Go(func() { fail(s.watch(ctx, name)) })
	if push {
		err = s.follow(ctx, bus.Start(topic.Name, 0), nil, result, changesOf(topic, s.control.Registry))
	} else {
		err = s.pull(ctx, name, topic, result)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return result.end()
}

func errEnded(name string) error {
	return problem.New("sql.ended", "the query's pipeline %s was paused or deleted", name).WithFix("run the SELECT again")
}

// awaitFeeders lets a pull query see what was written before it, unless that takes too long.
func (s *session) awaitFeeders(ctx context.Context, input *ksql.Source) error {
	writer, _ := s.control.Catalog.Writer(input.Topic.Name)
	if writer == nil || writer.State != spec.Running {
		return nil
	}
	_, err := s.control.Wait(ctx, &api.WaitRequest{Name: writer.Name, Timeout: durationpb.New(feederPatience)})
	if p := problem.As(err); p != nil {
		s.note("%s may be behind: %s", input.Name, p.What)
		return nil
	}
	return err
}

// changesOf returns a function that turns a record of a query's topic into a row of its result, or nil.
func changesOf(topic spec.Topic, registry format.Registry) func(context.Context, bus.Record) (*api.ResultRow, error) {
	decoder, schema := format.NewDecoder(topic.Topic, registry), topic.Schema
	return func(ctx context.Context, record bus.Record) (*api.ResultRow, error) {
		shape, values, err := decoder.Value(ctx, nil, record.Value)
		switch {
		case err != nil || shape == nil && topic.Stream:
			return nil, err
		case shape == nil:
			key, err := decoder.Key(ctx, nil, record.Key)
			if err != nil {
				return nil, err
			}
			return deletedRow(schema, key), nil
		}
		projection, _ := format.Project(shape, schema.Columns) // a column that a record leaves out is NULL
		if values, err = projection.Apply(row.Row{}, values); err != nil {
			return nil, err
		}
		return resultRow(schema.Columns, values), nil
	}
}

// pull shows the query's result as of now: a stream's records, or the last of each of a table's keys.
func (s *session) pull(ctx context.Context, name string, topic spec.Topic, result *result) error {
	// A stream's first rows need not wait for its last.
	start, changes := bus.Start(topic.Name, 0), changesOf(topic, s.control.Registry)
	flushed := make(chan error, 1)
	go func() { flushed <- s.control.Flush(ctx, name) }()
	var ends bus.Offsets
	end := func() (bus.Offsets, error) {
		select {
		case err := <-flushed:
			if coordinator.OnlyParked(err) {
				s.noteParked(problem.All(err, ""))
			} else if err != nil {
				return nil, err
			}
			ends, err = s.control.Cluster.Ends(ctx, start.Partitions()...)
			return ends, err
		default:
			return ends, nil
		}
	}
	if topic.Stream {
		return s.follow(ctx, start, end, result, changes)
	}
	// The first pass keeps only an offset for each key, however wide the rows.
	last := map[string]int64{}
	if err := s.follow(ctx, start, end, result, func(_ context.Context, record bus.Record) (*api.ResultRow, error) {
		last[string(record.Key)] = record.Offset
		return nil, nil
	}); err != nil {
		return err
	}
	for _, offset := range last {
		ends[bus.Partition{Topic: topic.Name}] = max(ends[bus.Partition{Topic: topic.Name}], offset+1)
	}
	return s.follow(ctx, start, end, result, func(ctx context.Context, record bus.Record) (*api.ResultRow, error) {
		if offset, seen := last[string(record.Key)]; !seen || offset != record.Offset || record.Value == nil {
			return nil, nil
		}
		return changes(ctx, record)
	})
}

// watch tells of records that a SELECT leaves out, and returns why the query cannot go on.
func (s *session) watch(ctx context.Context, name string) error {
	for alive := time.Now(); ; {
		if err := bus.Sleep(ctx, watchEvery); err != nil {
			return err
		}
		response, err := s.control.GetStatus(ctx, &api.GetStatusRequest{Name: name})
		if d := s.control.Catalog.Pipeline(name); d == nil || d.State != spec.Running {
			return errEnded(name)
		} else if err != nil {
			return err
		}
		status := response.Pipelines[0]
		var problems problem.List
		for _, p := range status.Problems {
			problems = append(problems, p.Err())
		}
		if status.State != coordinator.Stalled {
			alive = time.Now()
		}
		if status.State == coordinator.Failed || time.Since(alive) > stalledPatience {
			return cmp.Or(problems.Err(), errEnded(name))
		}
		s.noteParked(problems)
	}
}

// noteParked passes on why a SELECT has left out records, each reason once.
func (s *session) noteParked(problems problem.List) {
	for _, p := range problems {
		if _, reason, parked := strings.Cut(p.What, " parked "); parked {
			if _, told := s.told.LoadOrStore(reason, true); !told {
				s.note("left out the record with %s", reason)
			}
		}
	}
}

// remove deletes a SELECT's pipeline. If that fails, Sweep tries again.
func (s *Service) remove(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, removePatience)
	defer cancel()
	_, err := s.control.Delete(ctx, &api.DeleteRequest{Name: name})
	if p := problem.As(err); err != nil && !errors.Is(err, context.Canceled) && (p == nil || p.Code != "pipeline.unknown") {
		service.LogError("cannot remove the pipeline of a SELECT", err, "pipeline", name)
	}
}

// Sweep deletes the pipelines of SELECT statements whose replica of control has restarted or gone, until ctx ends.
func (s *Service) Sweep(ctx context.Context) error {
	for {
		for _, d := range s.control.Catalog.Pipelines() {
			if strings.HasPrefix(d.Name, selectPrefix) && d.State != spec.Deleting && s.orphaned(d) {
				s.remove(ctx, d.Name)
			}
		}
		if bus.Sleep(ctx, sweepEvery) != nil {
			return nil
		}
	}
}

func (s *Service) orphaned(d *catalog.Definition) bool {
	_, statement := statementOf(d)
	if statement.Runner == s.control.Address {
		_, running := s.selecting.Load(d.Name)
		return !running
	}
	return statement.Transient() && !s.control.Catalog.Lists(catalog.Member{Service: spec.Control, Address: statement.Runner})
}
