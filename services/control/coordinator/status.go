package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/fleet"
	"braid/services/control/transition"
)

// statusPatience is how long status waits for Kafka, or for a replica whose answer it needs.
const statusPatience = 2 * time.Second

// The states of units and pipelines.
const (
	starting     = "STARTING"
	loading      = "LOADING"
	snapshotting = "SNAPSHOTTING"
	running      = "RUNNING"
	retrying     = "RETRYING"
	degraded     = "DEGRADED"
	broken       = "BROKEN"
	stalled      = "STALLED"
	failed       = "FAILED"
	paused       = "PAUSED"
	deleting     = "DELETING"
)

// unitStates go from best to worst. A unit is in the worst state of its shares.
var unitStates = []string{running, loading, starting, retrying, failed}

type survey = []fleet.Answer[[]*api.UnitStatus]

// GetStatus implements ControlService.
func (c *Coordinator) GetStatus(ctx context.Context, request *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	response := &api.GetStatusResponse{}
	// Status matters most when Kafka is down, so it does without if it must.
	kafka, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	problems := c.Catalog.Unreadable()
	if c.Catalog.Sync(kafka) != nil {
		problems = append(problems, problem.New("kafka.unreachable", "control cannot read from Kafka at %s", c.Cluster.Brokers).
			WithFix("see that Kafka is running: pipelines go on by themselves once it is"))
	}
	definitions := slices.DeleteFunc(c.Catalog.Pipelines(), func(d *catalog.Definition) bool { return request.Name != "" && d.Name != request.Name })
	if request.Name != "" && len(definitions) == 0 {
		return nil, append(problems, problem.As(c.unknown(request.Name)))
	}
	answers := c.survey(ctx, definitions...)
	for _, d := range definitions {
		status, err := c.status(kafka, d, answers)
		if err != nil {
			return nil, err
		}
		response.Pipelines = append(response.Pipelines, status)
	}
	response.Problems = api.NewProblems(problems)
	return response, nil
}

// survey asks the replicas about their units, until every partition of the running pipelines is spoken for.
func (c *Coordinator) survey(ctx context.Context, definitions ...*catalog.Definition) survey {
	var names []string
	definitions = slices.DeleteFunc(slices.Clone(definitions), func(d *catalog.Definition) bool { return d.State != spec.Running })
	for _, d := range definitions {
		names = append(names, services(d.Units())...)
	}
	only := ""
	if len(definitions) == 1 {
		only = definitions[0].Name
	}
	return fleet.All(ctx, c.fleet, c.fleet.Members(names...), statusPatience, fleet.ListUnits(only), func(answers survey) bool {
		for _, d := range definitions {
			for _, u := range d.Units() {
				if want, stands := extent(&d.Pipeline, u); !stands && held(shares(d.Name, u, answers)) < want {
					return false
				}
			}
		}
		return true
	})
}

// extent returns how many partitions a unit's replicas share, and whether it is of a view that stands still.
func extent(p *spec.Pipeline, u spec.Unit) (partitions int, stands bool) {
	for _, v := range p.Views {
		for i, s := range v.Stages {
			if v.Unit(i) != u {
				continue
			}
			if v.Broken != nil {
				return 0, true
			}
			if root := p.Topic(s.Inputs[0]); root.Sharded() {
				return root.Partitions, false
			}
			return 1, false
		}
	}
	for _, s := range p.Sinks {
		if s.Unit() == u {
			return p.Topic(s.From).Partitions, false
		}
	}
	return 1, false
}

func shares(pipeline string, u spec.Unit, answers survey) (found []*api.UnitStatus) {
	for _, a := range answers {
		for _, s := range a.Value {
			if s.Pipeline == pipeline && s.Unit == u.Name && s.State != api.UnitState_UNIT_STATE_STANDBY {
				found = append(found, s)
			}
		}
	}
	slices.SortFunc(found, func(a, b *api.UnitStatus) int { return cmp.Compare(a.Replica, b.Replica) })
	return found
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
func summarize(p *spec.Pipeline, u spec.Unit, answers survey) (summary *api.UnitSummary, cause *problem.Error) {
	summary = &api.UnitSummary{Unit: u.Name, State: running}
	want, stands := extent(p, u)
	if stands {
		summary.State = broken
		return summary, nil
	}
	if !slices.ContainsFunc(answers, func(a fleet.Answer[[]*api.UnitStatus]) bool { return a.Member.Service == u.Service && a.Err == nil }) {
		summary.State = stalled
		return summary, fleet.Absent(u.Service)
	}
	found := shares(p.Name, u, answers)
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
		summary.State, summary.Detail = starting, fmt.Sprintf("%d of %d partitions wait for a live replica to take them up", want-n, want)
	}
	return summary, cause
}

// standstills says why tables and views of a pipeline stand still.
func standstills(r *transition.Record) problem.List {
	var problems problem.List
	for _, topic := range slices.Sorted(maps.Keys(r.Stopped)) {
		problems = append(problems, r.Stopped[topic])
	}
	for _, v := range r.Pipeline.Views {
		if v.Broken != nil {
			problems = append(problems, v.Broken)
		}
	}
	return problems
}

func (c *Coordinator) status(ctx context.Context, d *catalog.Definition, answers survey) (*api.PipelineStatus, error) {
	record, err := transition.Read(d)
	if err != nil {
		return nil, err
	}
	status := &api.PipelineStatus{Name: d.Name}
	problems := standstills(record)
	lasting := len(problems) > 0
	states := map[string]bool{}
	if d.State == spec.Running {
		for _, u := range d.Units() {
			summary, cause := summarize(&d.Pipeline, u, answers)
			if cause != nil {
				problems = append(problems, about(u.Name, cause)...)
			}
			copying := slices.ContainsFunc(summary.Tables, func(t *api.TableStatus) bool { return t.Snapshot != api.SnapshotState_SNAPSHOT_STATE_DONE })
			states[summary.State], states[loading] = true, states[loading] || copying || summary.State == loading
			status.Units = append(status.Units, summary)
			status.DeadLetters += summary.DeadLetters
		}
	}
	if status.DeadLetters > 0 {
		letters, _ := c.listLetters(ctx, &d.Pipeline) // without Kafka, the count has to do
		problems = append(problems, parked(d.Name, letters)...)
	}
	if left, _ := c.unfinished.Load(d.ID); left != nil && len(record.Chores) > 0 {
		problems = append(problems, left.(problem.List)...)
	}
	switch {
	case record.Wanted == spec.Deleting:
		status.State = deleting
	case record.Wanted == spec.Paused:
		status.State = paused
	case states[failed]:
		status.State = failed
	case states[stalled]:
		status.State = stalled
	case lasting || status.DeadLetters > 0:
		status.State = degraded
	case states[starting] || d.State != spec.Running:
		status.State = starting
	case states[retrying]:
		status.State = degraded
	case states[loading]:
		status.State = snapshotting
	default:
		status.State = running
	}
	status.Problems = api.NewProblems(problems)
	return status, nil
}
