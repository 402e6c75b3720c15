// Control stores pipeline definitions, coordinates the stages, and serves the console
// and the Schema Registry, REST Proxy and Kafka Connect APIs. Data flows on while it is down.
package main

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"

	"golang.org/x/sync/errgroup"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/registry"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/services/control/connectapi"
	"braid/services/control/console"
	"braid/services/control/coordinator"
	"braid/services/control/registryapi"
	"braid/services/control/restproxy"
	"braid/services/control/statements"
)

func main() { service.Main(spec.Control, "7400", setUp) }

func setUp(_ context.Context, s *service.Service) (service.Work, error) {
	c := coordinator.New(s)
	if err := c.RemoveLeftovers(); err != nil {
		service.LogError("cannot remove the files of an earlier verification", err)
	}
	api.RegisterControlServiceServer(s.Server, c)
	c.Observe()
	guard := s.Security.Guard
	proxy, err := listen(s, "BRAID_PROXY_LISTEN", "127.0.0.1:8082", guard(restproxy.New(s.Cluster, s.Catalog, s.Registry)), true)
	if err != nil {
		return nil, err
	}
	sql := statements.New(c)
	api.RegisterStatementServiceServer(s.Server, sql)
	jobs := []service.Work{proxy, c.Supervise, sql.Sweep}
	if store, own := s.Registry.(*registry.Store); own {
		serve, err := listen(s, "BRAID_REGISTRY_LISTEN", "127.0.0.1:8081", guard(registryapi.New(store)), false)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, serve)
	}
	connectors, err := connectapi.New(c)
	if err != nil {
		return nil, err
	}
	serve, err := listen(s, "BRAID_CONNECT_LISTEN", "127.0.0.1:8083", guard(connectors), true)
	if err != nil {
		return nil, err
	}
	page, err := console.New(c, s.Security, os.Getenv("BRAID_TRACES_URL"))
	if err != nil {
		return nil, err
	}
	show, err := listen(s, "BRAID_CONSOLE_LISTEN", "127.0.0.1:8084", page, true)
	if err != nil {
		return nil, err
	}
	jobs = append(jobs, serve, show)
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, job := range jobs {
			group.Go(func() error { return job(ctx) })
		}
		return group.Wait()
	}, nil
}

// listen opens the address that a variable gives, and returns the work of serving a guarded HTTP API there.
// An optional API is left out if no address is set and its usual one is taken, as by the server that it stands in for.
func listen(s *service.Service, variable, usual string, guarded http.Handler, optional bool) (service.Work, error) {
	listener, err := s.Security.Listen(variable, cmp.Or(os.Getenv(variable), usual))
	if p := problem.As(err); p != nil && p.Code == "config.listen" && optional && os.Getenv(variable) == "" {
		service.LogError("going on without the API of "+variable, err)
		return func(context.Context) error { return nil }, nil
	} else if err != nil {
		return nil, err
	}
	slog.Info("listening for HTTP", "address", listener.Addr().String(), "setting", variable)
	return func(ctx context.Context) error { return s.ServeUnguarded(ctx, listener, guarded) }, nil
}
