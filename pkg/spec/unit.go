package spec

import "slices"

// The services that are not named after a kind of source or sink.
const (
	Control = "control"
	Joiner  = "joiner"
)

// Unit is a part of a pipeline that runs by itself: a source, one stage of a view, or a sink.
type Unit struct {
	// Name is unique within the pipeline, and stays the same when a query changes.
	Name    string
	Service string
}

// Unit returns the unit that captures the source.
func (s Source) Unit() Unit { return Unit{"source." + s.Name, "capture-" + s.Kind} }

// Unit returns the unit that runs one of the view's stages.
func (v View) Unit(stage int) Unit {
	if stage == len(v.Stages)-1 {
		return Unit{"view." + v.Name, Joiner}
	}
	return Unit{"view." + v.Name + "." + v.Stages[stage].Output.Generation, Joiner}
}

// Units returns all the pipeline's units, each after those that feed it.
func (p *Pipeline) Units() []Unit {
	var units []Unit
	for _, s := range p.Sources {
		if s.Kind != Kafka {
			units = append(units, s.Unit())
		}
	}
	for _, v := range p.Views {
		for i := range v.Stages {
			units = append(units, v.Unit(i))
		}
	}
	for _, s := range p.Sinks {
		units = append(units, s.Unit())
	}
	return units
}

// Readers returns the units that read a topic.
func (p *Pipeline) Readers(topic string) []Unit {
	var units []Unit
	for _, v := range p.Views {
		for i, s := range v.Stages {
			if slices.Contains(s.Inputs, topic) {
				units = append(units, v.Unit(i))
			}
		}
	}
	for _, s := range p.Sinks {
		if s.From == topic {
			units = append(units, s.Unit())
		}
	}
	return units
}

// Group returns a unit's consumer group under a deployment's prefix. Its
// transactional ids and internal topics start with the same text.
func (p *Pipeline) Group(prefix string, u Unit) string { return prefix + "." + p.Name + "." + u.Name }

// PositionTopic returns the one-partition topic that holds a source's position.
func (p *Pipeline) PositionTopic(prefix string, s Source) string {
	return p.Group(prefix, s.Unit()) + ".position"
}

// DeadLetterTopic returns the one-partition topic that holds the pipeline's parked records.
func (p *Pipeline) DeadLetterTopic(prefix string) string {
	return prefix + "." + p.Name + ".deadletters"
}
