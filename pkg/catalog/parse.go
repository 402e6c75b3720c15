package catalog

import (
	"encoding/json"
	"fmt"

	"braid/pkg/problem"
	"braid/pkg/spec"
)

// PipelineJSON returns the pipeline_json of a request.
func PipelineJSON(p spec.Pipeline) string {
	text, err := json.Marshal(p)
	if err != nil {
		panic(err) // a spec is plain data
	}
	return string(text)
}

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
