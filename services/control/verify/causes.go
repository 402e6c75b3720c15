package verify

import (
	"context"
	"maps"
	"slices"
	"strings"

	"braid/pkg/api"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
	"braid/pkg/spec"
)

// maxCauses is far above the dead letters at which a unit stops.
const maxCauses = 10 * deadletter.MaxLetters

// place is a key, as people read it, in a topic or a sink's unit.
type place struct{ where, key string }

// cause is why a key cannot be carried.
type cause struct {
	place
	problem *problem.Error
	// since is the round that first met it.
	since int
	// outdated is set until a renewal meets it again.
	outdated bool
	// garbled names the topic of a record that its reader cannot decode. Writing the key again mends that.
	garbled string
}

type causeID struct{ owner, id string }

// causes holds the pipeline's dead letters, and the rows that this run could
// not read or compute, which count even if their letters were discarded.
type causes struct {
	standing map[causeID]*cause
	round    int
}

const letterOwner = "letters"

func (c *causes) set(owner, id string, at place, why *problem.Error) {
	since := c.round
	if old := c.standing[causeID{owner, id}]; old != nil {
		since = old.since
	}
	if len(c.standing) <= maxCauses {
		c.standing[causeID{owner, strings.Clone(id)}] = &cause{place: place{at.where, strings.Clone(at.key)}, problem: why, since: since}
	}
}

func (c *causes) clear(owner, id string) { delete(c.standing, causeID{owner, id}) }

// renew begins to set all of an owner's causes afresh. The function that it returns clears those not set meanwhile.
func (c *causes) renew(owner string) (end func()) {
	for id, one := range c.standing {
		one.outdated = id.owner == owner
	}
	return func() { maps.DeleteFunc(c.standing, func(_ causeID, one *cause) bool { return one.outdated }) }
}

func (c *causes) err() error {
	if len(c.standing) > maxCauses {
		for _, one := range c.standing {
			return problem.New("verify.too_many_failures", "over %d rows cannot be carried, such as key %s of %s: %s", maxCauses, one.key, one.where, one.problem.What).
				WithFix("%s", one.problem.Fix)
		}
	}
	return nil
}

// fresh counts the causes that have yet to outlast a round. They may be passing ones.
func (c *causes) fresh() (n int) {
	for _, one := range c.standing {
		if one.since == c.round {
			n++
		}
	}
	return n
}

// lasting returns the other causes.
func (c *causes) lasting() causeIndex {
	index := causeIndex{}
	for _, one := range c.standing {
		if one.since < c.round {
			index[one.place] = one
		}
	}
	return index
}

// readLetters makes the causes match the dead letters.
func (v *run) readLetters(ctx context.Context) error {
	letters, err := v.Letters(ctx)
	if err != nil {
		return err
	}
	renewed := v.causes.renew(letterOwner)
	for _, l := range letters {
		id := l.Unit + "\x00" + string(l.ID)
		v.causes.set(letterOwner, id, place{whereOf(v.Pipeline, l), l.Key}, l.Problem)
		if one := v.causes.standing[causeID{letterOwner, id}]; one != nil && l.Problem.Code == "format.undecodable" {
			one.garbled = l.Topic
		}
	}
	renewed()
	return v.causes.err()
}

// whereOf returns the topic that lacks a letter's row, or the unit of the sink that does.
func whereOf(p *spec.Pipeline, l *deadletter.Letter) string {
	if slices.ContainsFunc(p.Sinks, func(s spec.Sink) bool { return s.Unit().Name == l.Unit }) {
		return l.Unit
	}
	for _, view := range p.Views {
		for i, s := range view.Stages {
			if view.Unit(i).Name == l.Unit && l.Topic == view.Topic().Name {
				return s.Output.Name
			}
		}
	}
	return l.Topic
}

type causeIndex map[place]*cause

// explain makes a difference a parked one if its key is parked in the copy or on the way there, and returns that cause.
func (index causeIndex) explain(e *exam, s *suspect) *cause {
	key := s.text()
	found := index[place{e.unit, key}]
	for r := e.relation; found == nil; r = r.inputs[0] {
		if found = index[place{r.topic.Name, key}]; !r.byRoot {
			break
		}
	}
	if found != nil && found.garbled != "" && e.unit == "" {
		return nil // the topic itself differs
	}
	if found != nil {
		s.Kind, s.Cause = api.DifferenceKind_DIFFERENCE_KIND_PARKED, api.NewProblem(found.problem)
	}
	return found
}
