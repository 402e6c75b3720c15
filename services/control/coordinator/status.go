package coordinator

import (
	"context"
	"maps"
	"slices"
	"time"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/resolve"
	"braid/services/control/transition"
)

// statusPatience is how long status waits for Kafka, or for a replica whose answer it needs.
const statusPatience = 2 * time.Second

const kafkaUnreachable = "kafka.unreachable"

// The states of units and pipelines.
const (
	Starting     = "STARTING"
	Loading      = "LOADING"
	Snapshotting = "SNAPSHOTTING"
	Running      = "RUNNING"
	Retrying     = "RETRYING"
	Degraded     = "DEGRADED"
	Broken       = "BROKEN"
	Stalled      = "STALLED"
	Failed       = "FAILED"
	Paused       = "PAUSED"
	Deleting     = "DELETING"
)

// unitStates go from best to worst. A unit is in the worst state of its shares.
var unitStates = []string{Running, Loading, Starting, Retrying, Failed}

// GetStatus implements ControlService.
func (c *Coordinator) GetStatus(ctx context.Context, request *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	response := &api.GetStatusResponse{}
	// Status matters most when Kafka is down, so it does without if it must.
	kafka, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	problems := c.Catalog.Unreadable()
	if c.Catalog.Sync(kafka) != nil {
		problems = append(problems, problem.New(kafkaUnreachable, "control cannot read from Kafka at %s", c.Cluster.Brokers).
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

// standstills says why tables and views of a pipeline stand still.
func standstills(r *transition.Record) problem.List {
	problems := slices.Clone(r.Pending)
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

func (c *Coordinator) status(ctx context.Context, d *catalog.Definition, answers *survey) (*api.PipelineStatus, error) {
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
			summary, cause := answers.summarize(d.Name, u)
			if cause != nil {
				problems = append(problems, about(u.Name, cause)...)
			}
			copying := slices.ContainsFunc(summary.Tables, func(t *api.TableStatus) bool { return t.Snapshot != api.SnapshotState_SNAPSHOT_STATE_DONE })
			states[summary.State], states[Loading] = true, states[Loading] || copying || summary.State == Loading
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
		status.State = Deleting
	case record.Wanted == spec.Paused:
		status.State = Paused
	case states[Failed]:
		status.State = Failed
	case states[Stalled]:
		status.State = Stalled
	case len(d.Units()) == 0 && len(record.Pending) > 0:
		if status.State = Starting; !resolve.Awaited(record.Pending[0]) {
			status.State = Failed
		}
	case lasting || status.DeadLetters > 0:
		status.State = Degraded
	case states[Starting] || d.State != spec.Running:
		status.State = Starting
	case states[Retrying]:
		status.State = Degraded
	case states[Loading]:
		status.State = Snapshotting
	default:
		status.State = Running
	}
	status.Problems = api.NewProblems(problems)
	return status, nil
}
