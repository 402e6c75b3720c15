package capture

import (
	"fmt"
	"testing"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/release"
	"braid/pkg/spec"
)

// What a newer release has made in a database is not this one's to judge or remove.
func TestAPipelineOfANewerReleaseIsRefused(t *testing.T) {
	newer := fmt.Sprintf(`{"version": %d, "name": "p", "sources": [{"name": "db"}]}`, spec.Version+1)
	want := problem.As(release.CheckFormat("it", spec.Version+1, spec.Version)).Code

	checked, err := new(server).CheckSource(t.Context(), &api.CheckSourceRequest{PipelineJson: newer, Source: "db"})
	if err != nil || len(checked.Problems) != 1 || checked.Problems[0].Code != want {
		t.Errorf("check gave %v and %v, want problem %s", checked, err, want)
	}
	_, err = new(server).TearDownSource(t.Context(), &api.TearDownSourceRequest{PipelineJson: newer, Source: "db"})
	if p := problem.As(err); p == nil || p.Code != want {
		t.Errorf("tear-down gave %v, want problem %s", err, want)
	}
}
