// Package service is what every Braid service does around its own work:
// settings, JSON logs, tracing, metrics, Kafka, the catalog, a gRPC server with
// health and reflection, and a clean stop.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/registry"
	"braid/pkg/release"
	"braid/pkg/telemetry"
)

// stopWithin bounds each step of a shutdown. Stopping is safe at any point, so nothing is worth a long wait.
const stopWithin = 5 * time.Second

// Service is a running replica.
type Service struct {
	Config
	Cluster  *bus.Cluster
	Catalog  *catalog.Catalog
	Registry registry.Registry
	// Server takes the service's own gRPC services.
	Server *grpc.Server
	// Metrics takes the service's own metrics.
	Metrics telemetry.Metrics
}

// Work runs until its context ends.
type Work func(context.Context) error

// Main runs a service and exits. setUp registers its gRPC services and returns
// its background work. With the one argument "health", Main instead asks the
// local replica whether it is serving, and with "--version" it prints the release.
func Main(name, port string, setUp func(context.Context, *Service) (Work, error)) {
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Println(name, release.String())
		return
	}
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)).With("service", name))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	config, err := configFromEnv(name, port)
	switch {
	case err != nil:
	case len(os.Args) == 1:
		err = run(ctx, config, setUp)
	case len(os.Args) == 2 && os.Args[1] == "health":
		err = checkHealth(ctx, config)
	default:
		err = problem.New("config.arguments", "%s takes its settings from the environment", name).
			WithFix("run it with no arguments, or with `health` or `--version`; the manual lists the variables")
	}
	if err != nil && ctx.Err() == nil {
		LogError("cannot run", err)
		os.Exit(1)
	}
	stop()
}

// LogError logs an error, with its code and fix if it is a problem.
func LogError(message string, err error, attributes ...any) {
	if p := problem.As(err); p != nil {
		slog.Error(message, append(attributes, "code", p.Code, "error", p.What, "fix", p.Fix)...)
		return
	}
	slog.Warn(message, append(attributes, "error", err)...)
}

func run(ctx context.Context, config Config, setUp func(context.Context, *Service) (Work, error)) error {
	tuneGarbageCollector()
	// PostgreSQL's driver would send it to whichever host a pipeline names with no password.
	if err := os.Unsetenv("PGPASSWORD"); err != nil {
		return err
	}
	config.keepPrivate()
	listener, err := config.Security.Listen("BRAID_LISTEN", config.Listen)
	if err != nil {
		return err
	}
	stopTracing, err := telemetry.Start(ctx, config.Name, config.Address)
	if err != nil {
		return err
	}
	defer briefly(stopTracing)
	defer startProfile()()
	s := &Service{Config: config, Server: config.Security.NewServer()}
	if err := s.connect(ctx); err != nil {
		return err
	}
	work, err := setUp(ctx, s)
	if err != nil {
		return err
	}
	serveMetrics, err := s.listenForScrapes(ctx)
	if err != nil {
		return err
	}
	healthpb.RegisterHealthServer(s.Server, health.NewServer())
	reflection.Register(s.Server)
	slog.Info("serving", "listen", config.Listen, "address", config.Address, "release", release.Number)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Server.Serve(listener) })
	group.Go(func() error { return work(ctx) })
	group.Go(func() error { return serveMetrics(ctx) })
	group.Go(func() error { return s.stayListed(ctx) })
	group.Go(func() error { return restWhenIdle(ctx, &s.Cluster.Busy) })
	<-ctx.Done()
	s.Server.Stop()
	briefly(func(context.Context) error { return group.Wait() })
	slog.Info("stopped")
	return context.Cause(ctx)
}

func (s *Service) member() catalog.Member { return catalog.Member{Service: s.Name, Address: s.Address} }

// stayListed announces the replica again whenever control has taken it for dead.
func (s *Service) stayListed(ctx context.Context) error {
	for s.Catalog.Until(ctx, func() bool { return !s.Catalog.Lists(s.member()) }) == nil {
		if err := s.Catalog.Announce(ctx, s.member()); err != nil && ctx.Err() == nil {
			LogError("cannot announce this replica", err)
		}
		// Two services that are given one address take it from each other no faster than this.
		if bus.Sleep(ctx, time.Second) != nil {
			break
		}
	}
	briefly(func(ctx context.Context) error { return s.Catalog.Retire(ctx, s.member()) })
	return nil
}

// briefly runs a step of the shutdown, and gives up on it after a while.
func briefly(step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), stopWithin)
	defer cancel()
	go func() {
		defer cancel()
		if err := step(ctx); err != nil && !errors.Is(err, context.Canceled) {
			LogError("while stopping", err)
		}
	}()
	<-ctx.Done()
}

func checkHealth(ctx context.Context, config Config) error {
	conn, err := config.Security.Dial(config.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, stopWithin)
	defer cancel()
	if _, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{}); err != nil {
		cause, fix := config.Security.Unreachable(err)
		return problem.New("service.unhealthy", "%s is not serving at %s: %s", config.Name, config.Address, cause).WithFix("%s", cmp.Or(fix, "see its log"))
	}
	return nil
}
