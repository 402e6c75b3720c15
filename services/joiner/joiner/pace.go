package joiner

import (
	"context"
	"slices"
	"time"

	"braid/pkg/bus"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

const (
	// sinkWindow is how far a sink may lag before the backlog waits for it.
	sinkWindow = 8000
	// sinkPatience is how long a sink may stand still before it is taken to be down.
	sinkPatience = 3 * time.Second
)

// pacer drains the backlog no faster than the sinks downstream take it. The
// joiner is quicker than they are, and a fresh change would otherwise queue in
// Kafka behind a large rewrite. Nothing but latency depends on it.
type pacer struct {
	task  *stage.Task
	topic string
	sinks map[string]sinkSighting
}

type sinkSighting struct {
	offsets bus.Offsets
	at      time.Time
}

func (p *pacer) allows(ctx context.Context) bool {
	pipeline := p.task.Catalog.Pipeline(p.task.Pipeline.Name)
	if pipeline == nil {
		return true
	}
	fed := []string{p.topic}
	for _, view := range pipeline.Views {
		for _, s := range view.Stages {
			if slices.ContainsFunc(s.Inputs, func(name string) bool { return slices.Contains(fed, name) }) {
				fed = append(fed, s.Output.Name)
			}
		}
	}
	return !slices.ContainsFunc(pipeline.Sinks, func(sink spec.Sink) bool {
		return slices.Contains(fed, sink.From) && p.busy(ctx, &pipeline.Pipeline, sink)
	})
}

// busy reports whether a sink is both behind and at work.
func (p *pacer) busy(ctx context.Context, pipeline *spec.Pipeline, sink spec.Sink) bool {
	cluster, topic := p.task.Cluster, pipeline.Topic(sink.From)
	partitions := bus.Start(topic.Name, bus.TopicInfo{Partitions: topic.Partitions}.All()...)
	offsets, err := cluster.GroupOffsets(ctx, pipeline.Group(cluster.Prefix, sink.Unit()), partitions)
	if err != nil {
		return false
	}
	ends, err := cluster.Ends(ctx, partitions.Partitions()...)
	behind := err == nil && offsets.Behind(ends) > sinkWindow
	if last, seen := p.sinks[sink.Name]; !seen || !behind || last.offsets.Behind(offsets) > 0 {
		if p.sinks == nil {
			p.sinks = map[string]sinkSighting{}
		}
		p.sinks[sink.Name] = sinkSighting{offsets, time.Now()}
	}
	return behind && time.Since(p.sinks[sink.Name].at) < sinkPatience
}
