// Package stage runs a service's units of every pipeline. It follows the
// catalog, makes topics, shares partitions between replicas, starts a fresh
// worker after any fault, and serves StageService.
//
// Invariant: a replica runs at most one worker of a unit at a time. Workers
// keep nothing in memory across a fault: each starts from what is durable, so
// a crash, a rebalance, a changed pipeline and an error all take the same path.
package stage

import (
	"context"
	"sync/atomic"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/pkg/telemetry"
)

// Engine is a kind of stage.
type Engine interface {
	// Units returns the units of a running pipeline that this service runs.
	Units(p *spec.Pipeline) []Unit
}

// Unit says how to run a part of a pipeline.
type Unit struct {
	spec.Unit
	// Config is all of the pipeline that the unit depends on. When its JSON changes, the unit starts afresh.
	Config any
	// Writes are made if they are missing. Reads are waited for. The unit
	// starts afresh when any of them is deleted or made again.
	Writes []bus.Topic
	Reads  []string
	// Shared is the one of those topics whose partitions the replicas share
	// out. If it is empty, one replica at a time runs the whole unit.
	Shared string
	// NewWorker must not block.
	NewWorker func(*Task) Worker
}

// Worker is one attempt at running a replica's share of a unit.
type Worker interface {
	// Run works until ctx ends or something fails. A *problem.Error shows the
	// unit as failed, any other error as retrying; a new worker follows either.
	Run(ctx context.Context) error
	// Flush returns once all that the input held at the call is passed on and
	// durable, any first load included. It may be called as soon as the worker
	// exists, from several goroutines. ctx also ends when Run returns.
	Flush(ctx context.Context) error
	// Status fills in what only the worker knows. It may be called as Flush may,
	// and must be quick. The state is RUNNING unless it says LOADING.
	Status(ctx context.Context, status *api.UnitStatus)
}

// Task is what a worker is given.
type Task struct {
	*service.Service
	// Pipeline is as it was when the unit last started afresh.
	Pipeline *spec.Pipeline
	Unit     spec.Unit
	// Lease has at least one partition.
	Lease *bus.Lease
	// Topics describes all that the unit writes and reads.
	Topics map[string]bus.TopicInfo
	// Dir is the unit's folder for caches. It may not exist yet, and is removed with the unit.
	Dir string

	runner      *runner
	deadLetters atomic.Int64
}

// Healthy says that the worker has got past whatever stopped the one before
// it. Until then, status goes on showing that fault.
func (t *Task) Healthy() { t.runner.setFault(nil) }

// Count adds to the records written.
func (t *Task) Count(n int) { t.runner.records.Add(int64(n)) }

// Delivered says that a sink has stored a sampled change, which has the given traceparent.
func (t *Task) Delivered(trace string) {
	if age, known := telemetry.SinceCommit(trace); known {
		t.runner.latency.Add(age)
	}
}

// SetDeadLetters reports how many records this worker's share has parked.
func (t *Task) SetDeadLetters(n int) { t.deadLetters.Store(int64(n)) }

// Notice logs a recovery that the worker made by itself, and shows it in status.
func (t *Task) Notice(format string, args ...any) { t.runner.notice(format, args...) }

// Outdated reports whether a unit's error says that control must resolve its pipeline again.
func Outdated(err error) bool {
	p := problem.As(err)
	return p != nil && (p.Code == "source.schema_changed" || p.Code == "view.replan")
}

// TopicOf returns how to make one of a pipeline's topics.
func TopicOf(t spec.Topic) bus.Topic {
	return bus.Topic{Name: t.Name, Partitions: t.Partitions, Expires: t.Stream}
}
