// Package joiner runs the stages of views between Kafka topics, on the engine of package join.
//
// Invariant: a batch's records commit in Kafka, fenced by the consumer group,
// before its state commits locally. Every start takes the same path: read the
// stage's own output from where the state left off, read the inputs to their
// ends, and only then write what differs. That one path serves a crash, a wiped
// disk, a partition gained from another replica, and a changed query.
package joiner

import (
	"braid/pkg/bus"
	"braid/pkg/spec"
	"braid/pkg/stage"
)

// Engine is the joiner's stage.Engine.
type Engine struct{}

// Units returns a unit for each stage of each view that can run.
func (Engine) Units(p *spec.Pipeline) []stage.Unit {
	var units []stage.Unit
	for _, view := range p.Views {
		if view.Broken != nil {
			continue
		}
		config := []any{view}
		for _, s := range view.Stages {
			for _, name := range s.Inputs {
				config = append(config, p.Input(view, name))
			}
		}
		for i, s := range view.Stages {
			unit := stage.Unit{
				Unit: view.Unit(i), Config: config, Writes: []bus.Topic{stage.TopicOf(s.Output)}, Reads: s.Inputs,
				NewWorker: func(task *stage.Task) stage.Worker { return newWorker(task, view, i) },
			}
			if root := p.Input(view, s.Inputs[0]); root.Sharded() {
				unit.Shared = root.Name
			}
			units = append(units, unit)
		}
	}
	return units
}
