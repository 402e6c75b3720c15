package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/fleet"
)

type unitID struct{ pipeline, unit string }

// survey is what the replicas say of some pipelines' units.
type survey struct {
	// partitions has how many each unit's replicas share. It lacks the units of views that stand still.
	partitions map[unitID]int
	shares     map[unitID][]*api.UnitStatus
	// live has the services of which some replica has answered.
	live map[string]bool
}

// survey asks the replicas about their units, until every partition of the running pipelines is spoken for.
func (c *Coordinator) survey(ctx context.Context, definitions ...*catalog.Definition) *survey {
	s := &survey{partitions: map[unitID]int{}, shares: map[unitID][]*api.UnitStatus{}, live: map[string]bool{}}
	var names []string
	for _, d := range definitions {
		if s.expect(&d.Pipeline); d.State == spec.Running {
			names = append(names, services(d.Units())...)
		}
	}
	only := ""
	if len(definitions) == 1 {
		only = definitions[0].Name
	}
	fleet.All(ctx, c.fleet, c.fleet.Members(names...), statusPatience, fleet.ListUnits(only), func(answers []fleet.Answer[[]*api.UnitStatus]) bool {
		s.add(answers[len(answers)-1])
		return !slices.ContainsFunc(definitions, func(d *catalog.Definition) bool {
			return d.State == spec.Running && slices.ContainsFunc(d.Units(), func(u spec.Unit) bool {
				id := unitID{d.Name, u.Name}
				return held(s.shares[id]) < s.partitions[id]
			})
		})
	})
	return s
}

func (s *survey) expect(p *spec.Pipeline) {
	topics := map[string]spec.Topic{}
	for _, t := range p.Topics() {
		topics[t.Name] = t
	}
	for _, source := range p.Sources {
		s.partitions[unitID{p.Name, source.Unit().Name}] = 1
	}
	for _, v := range p.Views {
		for i := 0; i < len(v.Stages) && v.Broken == nil; i++ {
			n := 1
			root, declared := v.Declared(v.Stages[i].Inputs[0])
			if !declared {
				root = topics[v.Stages[i].Inputs[0]]
			}
			if root.Sharded() {
				n = root.Partitions
			}
			s.partitions[unitID{p.Name, v.Unit(i).Name}] = n
		}
	}
	for _, sink := range p.Sinks {
		s.partitions[unitID{p.Name, sink.Unit().Name}] = topics[sink.From].Partitions
	}
}

func (s *survey) add(a fleet.Answer[[]*api.UnitStatus]) {
	if a.Err == nil {
		s.live[a.Member.Service] = true
	}
	for _, share := range a.Value {
		if id := (unitID{share.Pipeline, share.Unit}); share.State != api.UnitState_UNIT_STATE_STANDBY {
			s.shares[id] = append(s.shares[id], share)
		}
	}
}

func held(shares []*api.UnitStatus) int {
	partitions := map[int32]bool{}
	for _, s := range shares {
		for _, p := range s.Partitions {
			partitions[p] = true
		}
	}
	return len(partitions)
}

// summarize sums up a unit, and returns what holds it up, if that is a fault.
func (s *survey) summarize(pipeline string, u spec.Unit) (summary *api.UnitSummary, cause *problem.Error) {
	summary = &api.UnitSummary{Unit: u.Name, State: Running}
	id := unitID{pipeline, u.Name}
	want, runs := s.partitions[id]
	if !runs {
		summary.State = Broken
		return summary, nil
	}
	if !s.live[u.Service] {
		summary.State = Stalled
		return summary, fleet.Absent(u.Service)
	}
	found := s.shares[id]
	slices.SortFunc(found, func(a, b *api.UnitStatus) int { return cmp.Compare(a.Replica, b.Replica) })
	for _, s := range found {
		state := strings.TrimPrefix(s.State.String(), "UNIT_STATE_")
		if slices.Index(unitStates, state) > slices.Index(unitStates, summary.State) {
			summary.State, cause = state, s.Problem.Err()
		}
		summary.Detail = cmp.Or(summary.Detail, s.Detail)
		summary.Replicas = append(summary.Replicas, s.Replica)
		summary.Records += s.Records
		summary.RecordsPerSecond += s.RecordsPerSecond
		summary.LagRecords += s.LagRecords
		summary.RetainedBytes += s.RetainedBytes
		summary.StateBytes += s.StateBytes
		summary.DeadLetters += s.DeadLetters
		summary.Tables = append(summary.Tables, s.Tables...)
		summary.Notices = append(summary.Notices, s.Notices...)
	}
	if n := held(found); n < want && cause == nil {
		summary.State, summary.Detail = Starting, fmt.Sprintf("%d of %d partitions wait for a live replica to take them up", want-n, want)
	}
	return summary, cause
}
