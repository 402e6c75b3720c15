package sink

import (
	"context"
	"slices"
	"time"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/secret"
	"braid/pkg/service"
	"braid/pkg/spec"
)

const (
	codeOtherWriter = "sink.other_writer"
	codeNotEmpty    = "sink.not_empty"
)

// streamKey stands in for the key of a stream's records, which may repeat or be absent.
var streamKey = []row.Column{
	{Name: "topic", Type: row.Of(row.Text), NotNull: true},
	{Name: "partition", Type: row.Of(row.Int32), NotNull: true},
	{Name: "offset", Type: row.Of(row.Int64), NotNull: true},
}

func appends(t spec.Topic) bool { return t.Stream || len(t.Schema.Key) == 0 }

// schemaOf returns a topic's rows as a target sees them.
func schemaOf(t spec.Topic) row.Schema {
	if appends(t) {
		return row.Schema{Key: streamKey, Columns: t.Schema.Columns}
	}
	return t.Schema
}

// binding is one sink of a pipeline, with its target open.
type binding struct {
	driver Driver
	sink   spec.Sink
	topic  spec.Topic
	owner  Owner
	target Target
}

// withTarget opens a sink's target for the length of f, and keeps its password out of any error.
func withTarget(s *service.Service, driver Driver, p *spec.Pipeline, name string, f func(*binding) error) error {
	i := slices.IndexFunc(p.Sinks, func(s spec.Sink) bool { return s.Name == name && s.Kind == driver.Kind })
	if i < 0 {
		return problem.New("sink.unknown", "pipeline %s has no %s sink %q", p.Name, driver.Kind, name).WithFix("name one of its sinks")
	}
	b := &binding{driver: driver, sink: p.Sinks[i], owner: Owner{s.Cluster.Prefix, p.Name, p.ID, name}}
	topics := p.Topics()
	if i := slices.IndexFunc(topics, func(t spec.Topic) bool { return t.Name == b.sink.From }); i >= 0 {
		b.topic = topics[i]
	}
	url, err := s.Key.Open(b.sink.Connection)
	if err != nil {
		return err
	}
	if b.target, err = driver.Open(url, b.sink); err != nil {
		return secret.ScrubError(err, url)
	}
	defer b.target.Close()
	return secret.ScrubError(f(b), url)
}

// String names the target for messages.
func (b *binding) String() string { return b.driver.Noun + " " + b.target.Name() }

func (b *binding) state(ctx context.Context) (State, error) {
	state, err := b.target.State(ctx)
	if err == nil && state.Ledger != nil && state.Ledger.Version > version {
		err = problem.New("format.newer", "the checkpoints of %s are stored in format %d, and this release reads up to %d", b, state.Ledger.Version, version).
			WithFix("run the newer release of Braid that wrote them")
	}
	return state, err
}

func (b *binding) owns(state State) bool { return state.Ledger != nil && state.Ledger.Owner == b.owner }

// mayTake returns a problem unless the sink may begin to fill a target that
// it does not own. It reports whether that target holds rows.
func (b *binding) mayTake(ctx context.Context, state State) (adopts bool, err error) {
	empty, err := b.target.Empty(ctx)
	if err != nil {
		return false, err
	}
	if l := state.Ledger; l != nil && l.Owner.PipelineID != b.owner.PipelineID {
		silence := time.Since(state.lastWritten())
		if silence < abandonedAfter || !empty && !b.sink.Adopt {
			return false, problem.New(codeOtherWriter, "%s is written by sink %s of another pipeline, %s in the deployment with prefix %s",
				b, l.Owner.Sink, l.Owner.Pipeline, l.Owner.Prefix).
				WithFix("choose another %s, or delete that pipeline; if it is gone for good, set `adopt: true`, which works once it has been silent for %v",
					b.driver.Noun, abandonedAfter)
		}
	}
	if !empty && !b.sink.Adopt {
		effect := "replaces or deletes them all"
		if appends(b.topic) {
			effect = "appends the stream beside them"
		}
		return false, problem.New(codeNotEmpty, "%s holds %s that this sink did not write, or that were left by `braid delete`", b, b.driver.Rows).
			WithFix("set `adopt: true` on the sink, which %s; or choose an empty %s", effect, b.driver.Noun)
	}
	return !empty, nil
}

func (b *binding) basis(topicID string, partitions int, targetID string) Basis {
	return Basis{b.topic.Name, topicID, partitions, keySignature(b.topic), targetID, b.sink.DropSubMilliseconds}
}
