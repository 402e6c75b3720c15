// Command joiner keeps each view's topic equal to its SQL over the change topics.
package main

import (
	"context"

	"braid/pkg/api"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/pkg/stage"
	"braid/services/joiner/joiner"
)

func main() {
	service.Main(spec.Joiner, "7403", func(_ context.Context, s *service.Service) (service.Work, error) {
		host := stage.NewHost(s, joiner.Engine{})
		api.RegisterRebuildServiceServer(s.Server, joiner.Rebuilder{Host: host})
		return host.Run, nil
	})
}
