package coordinator

import (
	"cmp"
	"context"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/services/control/starter"
)

// Draft implements ControlService.
func (c *Coordinator) Draft(ctx context.Context, request *api.DraftRequest) (*api.DraftResponse, error) {
	existing, _, err := c.current(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	text, notes, err := starter.Write(ctx, request, c.Key, c.describeSource)
	if err != nil {
		return nil, err
	}
	if existing != nil {
		notes = append(notes, "there is already a pipeline "+existing.Name+", which applying this file would replace")
	}
	response := &api.DraftResponse{File: &api.PipelineFile{Name: cmp.Or(request.FileName, request.Name+".yaml"), Text: text}, Notes: notes}
	checked, err := c.Check(ctx, &api.CheckRequest{File: response.File})
	if response.Problems = checked.GetProblems(); err != nil {
		response.Problems = api.NewProblems(problem.All(err, "control.unavailable"))
	}
	return response, nil
}
