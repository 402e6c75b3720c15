package sink

import (
	"context"
	"fmt"
	"slices"
	"time"

	"braid/pkg/problem"
	"braid/pkg/release"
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

// drivers are the kinds of sink that one service runs.
type drivers []Driver

func (ds drivers) of(s spec.Sink) (Driver, bool) {
	if i := slices.IndexFunc(ds, func(d Driver) bool { return d.Kind == s.Kind }); i >= 0 {
		return ds[i], true
	}
	return Driver{}, false
}

// binding is one sink of a pipeline, with its target open.
type binding struct {
	driver Driver
	sink   spec.Sink
	topic  spec.Topic
	owner  Owner
	target Target
	// appends says that each record adds a row, and schema is the rows as the target sees them.
	appends bool
	schema  row.Schema
}

// withTarget opens a sink's target for the length of f, and keeps its password out of any error.
func withTarget(s *service.Service, ds drivers, p *spec.Pipeline, name string, f func(*binding) error) error {
	i := slices.IndexFunc(p.Sinks, func(s spec.Sink) bool {
		_, runs := ds.of(s)
		return runs && s.Name == name
	})
	if i < 0 {
		return problem.New("sink.unknown", "pipeline %s has no sink %q that this service runs", p.Name, name).WithFix("name one of its sinks")
	}
	driver, _ := ds.of(p.Sinks[i])
	b := &binding{driver: driver, sink: p.Sinks[i], owner: Owner{s.Cluster.Prefix, p.Name, p.ID, name}}
	topics := p.Topics()
	if i := slices.IndexFunc(topics, func(t spec.Topic) bool { return t.Name == b.sink.From }); i >= 0 {
		b.topic = b.sink.Input(topics[i])
	}
	switch b.appends, b.schema = b.sink.Appends(b.topic), b.topic.Schema; {
	case driver.Flat:
		b.schema = b.sink.Schema(b.topic)
	case b.appends:
		b.schema.Key = streamKey
	}
	url, err := s.Key.Open(b.sink.Connection)
	if err != nil {
		return err
	}
	if b.target, err = driver.Open(url, b.sink, Input{Schema: b.schema, Appends: b.appends, Foreign: b.topic.Foreign, Accepted: p.Accepted, Cluster: s.Cluster}); err != nil {
		return secret.ScrubError(err, url)
	}
	defer b.target.Close()
	return secret.ScrubError(f(b), url)
}

// String names the target for messages.
func (b *binding) String() string { return b.driver.Noun + " " + b.target.Name() }

func (b *binding) state(ctx context.Context) (State, error) {
	state, err := b.target.State(ctx)
	// A newer format is the likely cause of a failure to decode the rest, so it comes first.
	if newest := state.newestVersion(); newest > version {
		return state, release.CheckFormat("the bookkeeping of "+b.String(), newest, version)
	}
	return state, err
}

func (b *binding) owns(state State) bool { return state.Ledger != nil && state.Ledger.Owner == b.owner }

// mayTake returns a problem unless the sink may begin to fill a target that
// it does not own. It reports whether that target holds rows which become the sink's.
func (b *binding) mayTake(ctx context.Context, state State) (adopts bool, err error) {
	empty, err := b.target.Empty(ctx)
	if err != nil {
		return false, err
	}
	empty = empty || b.sink.Shared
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
		if b.appends {
			effect = "appends beside them"
		}
		return false, problem.New(codeNotEmpty, "%s holds %s that this sink did not write, or that were left by `braid delete`", b, b.driver.Rows).
			WithFix("set `adopt: true` on the sink, which %s; or choose an empty %s", effect, b.driver.Noun)
	}
	return !empty, nil
}

func (b *binding) basis(topicID string, partitions int, targetID string) Basis {
	basis := Basis{b.topic.Name, topicID, partitions, keySignature(streamKey), targetID, b.sink.DropSubMilliseconds, ""}
	if !b.appends {
		if basis.Key = keySignature(b.schema.Key); b.sink.Verbatim {
			basis.Key += " verbatim" // the same key stands for another _id
		}
		if b.sink.NestedID {
			basis.Key += " nested"
		}
		if len(b.sink.Columns) > 0 {
			basis.Columns = fmt.Sprintf("%q", slices.Sorted(slices.Values(b.sink.Columns)))
		}
	}
	return basis
}

// bind lets a Binder look at its target.
func (b *binding) bind(ctx context.Context, alter bool) error {
	if binder, needs := b.target.(Binder); needs {
		return binder.Bind(ctx, alter)
	}
	return nil
}
