// Control stores pipeline definitions, coordinates the stages, and serves the
// Schema Registry API. Data flows on while it is down.
package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"braid/pkg/api"
	"braid/pkg/registry"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/services/control/coordinator"
	"braid/services/control/registryapi"
)

const registryListen = "BRAID_REGISTRY_LISTEN"

func main() { service.Main(spec.Control, "7400", setUp) }

func setUp(_ context.Context, s *service.Service) (service.Work, error) {
	c := coordinator.New(s)
	if err := c.RemoveLeftovers(); err != nil {
		service.LogError("cannot remove the files of an earlier verification", err)
	}
	api.RegisterControlServiceServer(s.Server, c)
	store, own := s.Registry.(*registry.Store)
	if !own {
		return c.Supervise, nil
	}
	listener, err := s.Security.Listen(registryListen, cmp.Or(os.Getenv(registryListen), "127.0.0.1:8081"))
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: s.Security.Guard(registryapi.New(store)), TLSConfig: s.Security.Server.Clone(),
		ReadTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return c.Supervise(ctx) })
		group.Go(func() error {
			defer context.AfterFunc(ctx, func() { server.Close() })()
			if server.TLSConfig != nil {
				return server.ServeTLS(listener, "", "")
			}
			return server.Serve(listener)
		})
		if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}, nil
}
