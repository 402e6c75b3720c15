package coordinator

import (
	"context"
	"slices"

	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/connect"
	"braid/services/control/pipefile"
	"braid/services/control/transition"
)

// proposeMatched is proposeFile for a connector, whose sink may stand for one on each topic that matches a pattern.
func (c *Coordinator) proposeMatched(ctx context.Context, file *pipefile.File) (*proposal, error) {
	if !connect.HasTopicPattern(file) {
		return c.proposeFile(ctx, file, nil)
	}
	topics, err := c.matchingTopics(ctx, file)
	if err != nil {
		return nil, err
	}
	_, was, err := c.current(ctx, file.Name.Value)
	if err != nil {
		return nil, err
	}
	var running []spec.Sink
	if was != nil {
		running = was.Pipeline.Sinks
	}
	p, err := c.proposeFile(ctx, connect.Expand(*file, topics, running), nil)
	if err != nil {
		return nil, err
	}
	if p.record.File = *file; len(topics) == 0 {
		p.record.Pending = problem.List{problem.New("topic.no_match", "no topic matches %s", file.Sinks[0].Match).
			WithFix("create one, or correct topics.regex, which must match all of its name")}
	}
	return p, nil
}

func (c *Coordinator) matchingTopics(ctx context.Context, file *pipefile.File) ([]string, error) {
	topics, err := c.Cluster.ListTopics(ctx)
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return connect.Matching(file, c.Cluster.Name(), names), err
}

// hasNewTopics reports whether a topic that a running connector does not read has come to match its pattern.
func (c *Coordinator) hasNewTopics(ctx context.Context, r *transition.Record) bool {
	if !connect.HasTopicPattern(&r.File) || r.Wanted != spec.Running {
		return false
	}
	topics, _ := c.matchingTopics(ctx, &r.File) // Kafka's absence shows in the status
	return slices.ContainsFunc(topics, func(topic string) bool {
		return !slices.ContainsFunc(r.Pipeline.Sinks, func(s spec.Sink) bool { return s.From == topic })
	})
}
