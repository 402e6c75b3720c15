package capture

import (
	"context"
	"encoding/json"
	"slices"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// server is CaptureService.
type server struct {
	api.UnimplementedCaptureServiceServer
	*engine
	host *stage.Host
}

func (s *server) DescribeSource(ctx context.Context, request *api.DescribeSourceRequest) (*api.DescribeSourceResponse, error) {
	var source spec.Source
	if err := json.Unmarshal([]byte(request.SourceJson), &source); err != nil {
		return nil, problem.New("api.request", "source_json is not a source: %v", err)
	}
	source.Tables = nil
	var wanted []TableName
	for _, name := range request.Tables {
		wanted = append(wanted, TableName{name.Schema, name.Name})
	}
	response := &api.DescribeSourceResponse{Connector: s.driver.Connector}
	return response, s.with(ctx, nil, source, func(db Source) error {
		identity, err := db.Identify(ctx)
		if err != nil {
			return err
		}
		response.Database = identity.Database
		names, err := db.List(ctx)
		if err != nil {
			return err
		}
		for _, name := range names {
			response.Names = append(response.Names, name.message())
		}
		if request.ForeignKeys {
			if response.ForeignKeys, err = foreignKeys(ctx, db); err != nil {
				return err
			}
		}
		if len(wanted) == 0 {
			return nil
		}
		found, err := db.Describe(ctx, wanted)
		if err != nil {
			return err
		}
		for i, name := range wanted {
			if d, exists := found[name]; exists {
				message, err := d.message(request.Tables[i])
				if err != nil {
					return err
				}
				response.Tables = append(response.Tables, message)
			}
		}
		return nil
	})
}

func (d Description) message(name *api.TableName) (*api.TableDescription, error) {
	schema, err := json.Marshal(d.Schema)
	message := &api.TableDescription{Name: name, SchemaJson: string(schema), RowsEstimated: d.Rows, Unavailable: map[string]*api.Problem{}}
	for column, why := range d.Unavailable {
		message.Unavailable[column] = api.NewProblem(why)
	}
	return message, err
}

func (s *server) CheckSource(ctx context.Context, request *api.CheckSourceRequest) (*api.CheckSourceResponse, error) {
	var report Report
	err := s.withSourceOf(ctx, request.PipelineJson, request.Source, func(db Source) (err error) {
		report, err = db.Check(ctx)
		if err == nil {
			err = report.Problems.Err()
		}
		return err
	})
	response := &api.CheckSourceResponse{Changes: report.Changes, Claims: report.Claims}
	if problem.As(err) != nil {
		response.Problems, err = api.NewProblems(problem.All(err, "")), nil
	}
	return response, err
}

func (s *server) TearDownSource(ctx context.Context, request *api.TearDownSourceRequest) (*api.TearDownSourceResponse, error) {
	return &api.TearDownSourceResponse{}, s.withSourceOf(ctx, request.PipelineJson, request.Source, func(db Source) error { return db.TearDown(ctx) })
}

func (s *server) StartSnapshot(ctx context.Context, request *api.StartSnapshotRequest) (*api.StartSnapshotResponse, error) {
	unit := spec.Source{Name: request.Source}.Unit().Name
	if request.IfNeeded { // a snapshot that is needed has started by itself
		return &api.StartSnapshotResponse{}, nil
	}
	return &api.StartSnapshotResponse{}, s.host.Do(ctx, request.Pipeline, unit, func(ctx context.Context, _ *stage.Task, w stage.Worker) error {
		return w.(*worker).startSnapshot(ctx, request.Table)
	})
}

func (s *server) withSourceOf(ctx context.Context, pipelineJSON, name string, f func(Source) error) error {
	p, source, err := sourceOf(pipelineJSON, name)
	if err != nil {
		return err
	}
	return s.with(ctx, p, source, f)
}

// sourceOf returns the pipeline that a request carries, and one of its sources.
func sourceOf(pipelineJSON, name string) (*spec.Pipeline, spec.Source, error) {
	p, err := catalog.ParsePipeline(pipelineJSON)
	if err != nil {
		return nil, spec.Source{}, err
	}
	i := slices.IndexFunc(p.Sources, func(source spec.Source) bool { return source.Name == name })
	if i < 0 {
		return nil, spec.Source{}, problem.New("api.request", "pipeline %s has no source %s", p.Name, name)
	}
	return p, p.Sources[i], nil
}
