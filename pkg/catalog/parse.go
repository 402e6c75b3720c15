package catalog

import (
	"encoding/json"
	"fmt"

	"braid/pkg/problem"
	"braid/pkg/spec"
)

// ParsePipeline reads the pipeline_json of a request.
func ParsePipeline(text string) (*spec.Pipeline, error) {
	var p spec.Pipeline
	err := CheckVersion([]byte(text), spec.Version)
	if err == nil {
		err = json.Unmarshal([]byte(text), &p)
	}
	if err != nil {
		return nil, problem.From(fmt.Errorf("pipeline_json: %w", err), "api.request")
	}
	return &p, nil
}
