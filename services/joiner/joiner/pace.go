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
	// A sink may lag by what it takes in sinkLead, which keeps its batches full, and always by leastWindow records.
	sinkLead    = 750 * time.Millisecond
	leastWindow = 12_000
	// firstWindow stands until a sink's rate is first taken. It has a second batch ready by the time the first is reported.
	firstWindow = 2 * leastWindow
	// sinkPatience is how long a sink may stand still before it is taken to be down.
	sinkPatience = 3 * time.Second
	// askEvery is how often the sinks are looked at while the backlog waits for them.
	askEvery = 40 * time.Millisecond
)

// pacer drains the backlog no faster than the sinks downstream take it. The
// joiner is quicker than they are, and a fresh change would otherwise queue in
// Kafka behind a large rewrite. Nothing but latency depends on it.
type pacer struct {
	task  *stage.Task
	topic string
	// room is how many more records may be written before the sinks are looked at again.
	room    int64
	askedAt time.Time
	sinks   map[string]*sinkPace
}

func (p *pacer) allows(ctx context.Context) bool {
	if p.room <= 0 {
		if time.Since(p.askedAt) < askEvery {
			return false
		}
		if p.room = p.ask(ctx); p.room <= 0 {
			p.askedAt = time.Now()
		}
	}
	return p.room > 0
}

// ask returns the least room among the sinks that the topic feeds.
func (p *pacer) ask(ctx context.Context) (room int64) {
	room = firstWindow
	pipeline := p.task.Catalog.Pipeline(p.task.Pipeline.Name)
	if pipeline == nil {
		return room
	}
	fed := []string{p.topic}
	for _, view := range pipeline.Views {
		for _, s := range view.Stages {
			if slices.ContainsFunc(s.Inputs, func(name string) bool { return slices.Contains(fed, name) }) {
				fed = append(fed, s.Output.Name)
			}
		}
	}
	for _, sink := range pipeline.Sinks {
		if slices.Contains(fed, sink.From) {
			room = min(room, p.roomOf(ctx, &pipeline.Pipeline, sink))
		}
	}
	return room
}

func (p *pacer) roomOf(ctx context.Context, pipeline *spec.Pipeline, sink spec.Sink) int64 {
	cluster, topic := p.task.Cluster, pipeline.Topic(sink.From)
	partitions := bus.TopicInfo{Name: topic.Name, Partitions: topic.Partitions}.Start()
	offsets, err := cluster.GroupOffsets(ctx, pipeline.Group(cluster.Prefix, sink.Unit()), partitions)
	if err != nil {
		return leastWindow
	}
	ends, err := cluster.Ends(ctx, partitions.Partitions()...)
	if err != nil {
		return leastWindow
	}
	if p.sinks[sink.Name] == nil {
		p.sinks[sink.Name] = &sinkPace{}
	}
	return p.sinks[sink.Name].room(time.Now(), partitions.Behind(offsets), offsets.Behind(ends))
}

// sinkPace follows one sink.
type sinkPace struct {
	// moved is when the sink was last seen at work or not behind, and measured when its rate was last taken.
	moved, measured sighting
	window          int64
}

type sighting struct {
	at time.Time
	// taken is the sum of the sink's offsets.
	taken int64
}

// room returns how many records may be written for a sink that lags by so many.
func (s *sinkPace) room(now time.Time, taken, lag int64) int64 {
	seen := sighting{now, taken}
	if s.window == 0 {
		s.moved = seen
	}
	if elapsed := now.Sub(s.measured.at); elapsed >= sinkPatience {
		s.measured, s.window = seen, firstWindow
	} else if elapsed >= sinkLead/2 {
		lead := float64(taken-s.measured.taken) * sinkLead.Seconds() / elapsed.Seconds()
		s.measured, s.window = seen, max(leastWindow, int64(lead))
	}
	if lag < s.window || taken != s.moved.taken {
		s.moved = seen
	}
	if now.Sub(s.moved.at) >= sinkPatience {
		return leastWindow
	}
	return s.window - lag
}
