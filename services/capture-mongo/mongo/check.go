package mongo

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/pkg/capture"
	"braid/pkg/problem"
)

// Check implements capture.Source. It tries each thing that capture does, so it is right for any kind of role.
func (s *source) Check(ctx context.Context) (report capture.Report, err error) {
	h, err := s.hello(ctx)
	if err != nil {
		return report, err
	}
	var unchecked error
	note := func(err error) {
		if p := problem.As(err); p != nil {
			report.Problems = append(report.Problems, p)
		} else {
			unchecked = errors.Join(unchecked, err)
		}
	}
	if p := h.check(); p != nil {
		note(p)
	}
	found, err := s.specifications(ctx, s.TableNames())
	note(err)
	watchable := h.check() == nil
	for _, c := range s.collections {
		if specification, exists := found[c.name]; exists && specification.Type != "collection" {
			note(problem.New("mongo.collection", "%s is of type %s, which has no change stream", c.name, specification.Type).
				WithFix("capture an ordinary collection; a view's stages can be given as the table's pipeline"))
			watchable = false
		} else {
			note(s.checkReading(ctx, c))
		}
	}
	if watchable && len(s.collections) > 0 {
		note(s.checkWatching(ctx, h.LastWrite.Committed.moment()))
	}
	if len(report.Problems) > 0 {
		return report, nil
	}
	return report, unchecked
}

func (h hello) check() *problem.Error {
	if h.Sharded() {
		return problem.New("mongo.sharded", "this MongoDB is a sharded cluster, where an _id need not be unique and a quiet shard holds the stream back").
			WithFix("capture from a replica set")
	}
	return h.Check("change streams")
}

// checkReading runs a collection's pipeline over no documents, so the server's message can quote none.
func (s *source) checkReading(ctx context.Context, c *collection) error {
	_, _, err := s.fetch(ctx, c, nil, nil)
	if refusal, ok := errors.AsType[mongo.CommandError](err); ok && c.blames(err) {
		return problem.New("mongo.pipeline", "MongoDB refuses the pipeline of %s: %s", c.name, refusal.Message).WithFix("correct that stage")
	}
	return err
}

func (s *source) checkWatching(ctx context.Context, now moment) error {
	changes, err := s.watch(ctx, startAt(now), now, true)
	if err == nil {
		changes.close()
	} else if p := problem.As(err); p != nil && p.Code == "mongo.permission" && s.onlyDatabase() == "" {
		return p.WithFix("%s; or make one source for each database", p.Fix)
	}
	return err
}
