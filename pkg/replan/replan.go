// Package replan makes the plan of a stored view again. A plan is code, so only its fingerprints are stored.
package replan

import (
	"slices"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/sql"
	"braid/pkg/sql/ksql"
)

// View makes the plan that control made when it stored the view.
func View(p *spec.Pipeline, view spec.View) (*plan.Plan, error) {
	made, err := planOf(p, view)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(made.Stages, view.Stages, func(a *plan.Stage, b spec.Stage) bool { return a.Fingerprint == b.Output.Generation }) {
		return nil, problem.New("view.replan", "this service plans view %s differently from the control that stored it", view.Name).
			WithFix("run the same release of both, and apply the pipeline again")
	}
	return made, nil
}

func planOf(p *spec.Pipeline, view spec.View) (*plan.Plan, error) {
	if view.Dialect != spec.KSQL {
		return sql.Plan(view.SQL, slices.DeleteFunc(p.Relations(), func(r plan.Relation) bool { return r.Topic == view.Topic().Name }))
	}
	q, err := ksql.PlanScript(view.SQL)
	if err != nil {
		return nil, err
	}
	return q.Plan, nil
}
