package sink

import (
	"context"
	"fmt"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// SetUp returns what service.Main needs to run the sinks of these kinds.
func SetUp(kinds ...Driver) func(context.Context, *service.Service) (service.Work, error) {
	return func(_ context.Context, s *service.Service) (service.Work, error) {
		e := &engine{service: s, drivers: kinds}
		api.RegisterSinkServiceServer(s.Server, e)
		host := stage.NewHost(s, e)
		api.RegisterTargetRowsServiceServer(s.Server, &rowsServer{engine: e, host: host})
		return host.Run, nil
	}
}

// engine is a stage.Engine, and SinkService.
type engine struct {
	api.UnimplementedSinkServiceServer
	service *service.Service
	drivers drivers
}

func (e *engine) Units(p *spec.Pipeline) []stage.Unit {
	var units []stage.Unit
	for _, s := range p.Sinks {
		if driver, runs := e.drivers.of(s); runs {
			units = append(units, stage.Unit{
				Unit: s.Unit(), Config: configOf(p, s), Reads: []string{s.From}, Shared: s.From,
				NewWorker: func(task *stage.Task) stage.Worker { return &worker{task: task, driver: driver, name: s.Name} },
			})
		}
	}
	return units
}

func configOf(p *spec.Pipeline, s spec.Sink) any { return []any{s, p.Topic(s.From)} }

func (e *engine) withTarget(pipelineJSON, sink string, f func(*binding) error) error {
	p, err := catalog.ParsePipeline(pipelineJSON)
	if err != nil {
		return err
	}
	return withTarget(e.service, e.drivers, p, sink, f)
}

func (e *engine) CheckSink(ctx context.Context, request *api.CheckSinkRequest) (*api.CheckSinkResponse, error) {
	response := &api.CheckSinkResponse{}
	err := e.withTarget(request.PipelineJson, request.Sink, func(b *binding) error {
		claim, err := b.target.Check(ctx, b.schema)
		if claim == "" {
			return err
		}
		response.Claims = []string{claim}
		problems := problem.All(err, "sink.unchecked")
		// Where the target is unfit, a failure to read it says nothing new.
		if response.Changes, err = b.foresee(ctx); len(problems) == 0 || isOwnership(err) {
			problems = append(problems, problem.All(err, "sink.unchecked")...)
		}
		return problems.Err()
	})
	problems := problem.All(err, "sink.unchecked")
	for i, p := range problems {
		if p.Code == "sink.unchecked" {
			problems[i] = p.WithFix("see that the database is running, and that the URL's host, port and TLS options suit it")
		}
	}
	response.Problems = api.NewProblems(problems)
	return response, ctx.Err()
}

func isOwnership(err error) bool {
	p := problem.As(err)
	return p != nil && (p.Code == codeNotEmpty || p.Code == codeOtherWriter)
}

// foresee says what running the sink would do to its target.
func (b *binding) foresee(ctx context.Context) ([]string, error) {
	state, err := b.state(ctx)
	if err != nil {
		return nil, err
	}
	rewrite := fmt.Sprintf("rewrite %s, and delete its %s that %s lacks", b, b.driver.Rows, b.topic.Name)
	if b.appends {
		rewrite = fmt.Sprintf("append all of %s to %s", b.topic.Name, b)
	} else if b.sink.Shared {
		rewrite = fmt.Sprintf("write all of %s into %s", b.topic.Name, b)
	}
	var changes []string
	if state.TargetID == "" {
		changes = append(changes, "create "+b.String())
	}
	if !b.owns(state) {
		adopts, err := b.mayTake(ctx, state)
		if adopts {
			changes = append(changes, "adopt and "+rewrite)
		}
		return changes, err
	}
	was := state.Ledger.Basis
	if why, _ := was.change(b.basis(was.TopicID, was.Partitions, state.TargetID), b.driver.Noun); why != "" && state.TargetID != "" {
		changes = append(changes, rewrite+": "+why)
	}
	return changes, nil
}

func (e *engine) TearDownSink(ctx context.Context, request *api.TearDownSinkRequest) (*api.TearDownSinkResponse, error) {
	return &api.TearDownSinkResponse{}, e.withTarget(request.PipelineJson, request.Sink, func(b *binding) error {
		state, err := b.state(ctx)
		if err == nil && b.owns(state) {
			err = b.target.TearDown(ctx, *state.Ledger)
		}
		if err != nil {
			return err
		}
		return b.moveOut(ctx, e.service.Catalog)
	})
}
