package coordinator

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/stage"
	"braid/services/control/transition"
)

// findings is what CheckSource and CheckSink both answer.
type findings interface {
	GetProblems() []*api.Problem
	GetChanges() []string
	GetClaims() []string
}

// checkDatabases has every source and sink checked by its service, and notes their claims.
func (c *Coordinator) checkDatabases(ctx context.Context, p *proposal) {
	type check struct {
		unit  spec.Unit
		call  func(context.Context, *grpc.ClientConn) (findings, error)
		found findings
		err   error
	}
	var checks []*check
	stored, excerpts := catalog.PipelineJSON(p.record.Pipeline), p.record.Pipeline.Excerpts()
	for _, s := range p.record.Pipeline.Sources {
		if s.Kind != spec.Kafka {
			checks = append(checks, &check{unit: s.Unit(), call: func(ctx context.Context, conn *grpc.ClientConn) (findings, error) {
				return api.NewCaptureServiceClient(conn).CheckSource(ctx, &api.CheckSourceRequest{PipelineJson: stored, Source: s.Name})
			}})
		}
	}
	for _, s := range p.record.Pipeline.Sinks {
		checks = append(checks, &check{unit: s.Unit(), call: func(ctx context.Context, conn *grpc.ClientConn) (findings, error) {
			return api.NewSinkServiceClient(conn).CheckSink(ctx, &api.CheckSinkRequest{PipelineJson: catalog.PipelineJSON(excerpts.Sink(s)), Sink: s.Name})
		}})
	}
	atOnce(len(checks), func(i int) {
		k := checks[i]
		k.found, k.err = askService(ctx, c, k.unit.Service, k.call)
	})
	p.record.Claims = map[string][]string{}
	for _, k := range checks {
		problems := about(k.unit.Name, k.err)
		if k.err == nil {
			for _, found := range k.found.GetProblems() {
				problems = append(problems, about(k.unit.Name, found.Err())...)
			}
			for _, line := range k.found.GetChanges() {
				p.note(k.unit.Name + ": " + line)
			}
			p.record.Claims[k.unit.Name] = k.found.GetClaims()
		}
		for _, found := range problems {
			p.problems = append(p.problems, found.At(p.places[k.unit.Name]))
		}
	}
}

// checkTopics tests that the topics which the pipeline does not have yet can be its own.
func (c *Coordinator) checkTopics(ctx context.Context, p *proposal) error {
	var owned []string
	if p.was != nil {
		owned = p.was.Owned(c.Cluster.Prefix)
	}
	var all, missing []bus.Topic
	var names []string
	for _, t := range transition.Written(&p.record.Pipeline, c.Cluster.Prefix) {
		all, names = append(all, stage.TopicOf(t)), append(names, t.Name)
	}
	existing, err := c.Cluster.Describe(ctx, names...)
	for _, t := range all {
		if info, exists := existing[t.Name]; !exists {
			missing = append(missing, t)
		} else if err == nil && !slices.Contains(owned, t.Name) {
			err = c.checkAdoptable(ctx, p, t, info)
		}
	}
	if err == nil && len(missing) > 0 {
		err = c.Cluster.Rehearse(ctx, missing...)
	}
	found := problem.As(err)
	if found == nil {
		return err
	}
	if found.Code == bus.Denied {
		var foreign []string
		for _, t := range p.record.Pipeline.Topics() {
			if t.Foreign {
				foreign = append(foreign, t.Name)
			}
		}
		for _, v := range p.record.Pipeline.Views {
			for _, t := range v.Reads {
				foreign = append(foreign, t.Name)
			}
		}
		found = found.WithFix("%s", c.Cluster.Grants(missing, names, foreign))
	}
	p.problems = append(p.problems, found.At(p.record.File.Name.Place))
	return nil
}

// checkAdoptable accepts a topic that exists only if an administrator seems to have made it for Braid.
func (c *Coordinator) checkAdoptable(ctx context.Context, p *proposal, want bus.Topic, info bus.TopicInfo) error {
	ends, err := c.Cluster.Ends(ctx, info.Whole()...)
	if err != nil {
		return err
	}
	retentions, err := c.Cluster.Retentions(ctx, want.Name)
	if err != nil {
		return err
	}
	refusal := problem.New("topic.foreign", "topic %s exists, and Braid did not make it", want.Name).At(p.places[want.Name])
	switch {
	case bus.Offsets{}.Behind(ends) > 0 && p.record.File.Statement().TakesOver != info.ID:
		p.problems = append(p.problems, refusal.WithFix("it has been written to: choose another name or topic_prefix, or delete the topic"))
	case info.Partitions != want.Partitions || retentions[want.Name].Policy != want.Policy():
		p.problems = append(p.problems, refusal.WithFix("choose another name or topic_prefix; if it is meant for Braid, make it with %s", want.Flags()))
	case p.record.File.Statement().TakesOver == info.ID:
		p.note("the query goes on in topic " + want.Name + ", which a dropped one left")
	default:
		p.note("topic " + want.Name + " exists and is empty: it becomes the pipeline's, and is deleted with it")
	}
	return nil
}
