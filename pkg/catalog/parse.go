package catalog

import (
	"encoding/json"

	"braid/pkg/problem"
	"braid/pkg/release"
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
	if err := release.Decode("pipeline_json", []byte(text), spec.Version, &p); err != nil {
		return nil, problem.From(err, "api.request")
	}
	return &p, nil
}
