package coordinator

import (
	"context"
	"fmt"
	"strings"

	"braid/pkg/api"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/replan"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/resolve"
)

var roles = map[plan.Role]string{plan.Root: "shared out between replicas", plan.Lookup: "held whole by each replica", plan.Members: "split by parent"}

// Explain implements ControlService.
func (c *Coordinator) Explain(ctx context.Context, request *api.ExplainRequest) (*api.ExplainResponse, error) {
	d, _, err := c.find(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	answers := c.survey(ctx, d)
	response := &api.ExplainResponse{}
	var names []string
	for _, v := range d.Views {
		if names = append(names, v.Name); request.View == "" || strings.EqualFold(request.View, v.Name) {
			explained, err := explain(&d.Pipeline, v, answers)
			if err != nil {
				return nil, err
			}
			response.Views = append(response.Views, explained)
		}
	}
	if request.View != "" && len(response.Views) == 0 {
		return nil, problem.New("view.unknown", "pipeline %s has no view %q", d.Name, request.View).WithFix("%s", problem.Suggest(request.View, names))
	}
	return response, nil
}

func explain(p *spec.Pipeline, v spec.View, answers *survey) (*api.ViewPlan, error) {
	t := v.Topic()
	explained := &api.ViewPlan{
		Name: v.Name, Topic: t.Name, Stream: t.Stream, Broken: api.NewProblem(v.Broken),
		Key: resolve.Spell(t.Schema.Key), Columns: resolve.Spell(t.Schema.Columns),
	}
	if v.Broken != nil {
		return explained, nil
	}
	planned, err := replan.View(p, v)
	if err != nil {
		return nil, err
	}
	for i, stage := range planned.Stages {
		summary, _ := answers.summarize(p.Name, v.Unit(i))
		shown := &api.StagePlan{Unit: summary.Unit, Steps: stage.Describe, StateBytes: summary.StateBytes}
		for j, in := range stage.Inputs {
			topic := v.Stages[i].Inputs[j]
			columns := strings.Join(append(row.Names(in.Key), row.Names(in.Columns)...), ", ")
			shown.Inputs = append(shown.Inputs, fmt.Sprintf("%s (%s), %s", topic, columns, roles[in.Role]))
			for _, index := range in.Indexes {
				shown.Indexes = append(shown.Indexes, topic+" by "+index.Describe)
			}
		}
		explained.Stages = append(explained.Stages, shown)
	}
	return explained, nil
}
