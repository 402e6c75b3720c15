// Package coordinator serves ControlService, and does the work that no command
// waits for: schema changes, connectors' new tables and clean-ups.
//
// Invariant: it keeps nothing that matters in memory. Each decision is stored,
// with the clean-up that it calls for, before anything is done about it, and
// only on top of the definition that it was made from. Control may therefore
// crash at any point, or run as several replicas.
package coordinator

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/services/control/fleet"
	"braid/services/control/resolve"
	"braid/services/control/transition"
)

const (
	// databasePatience bounds a call that a stage answers by asking a database.
	databasePatience = time.Minute
	// replicaPatience is how long a replica has to stop its units. One that is frozen for so long has lost its partitions.
	replicaPatience = 10 * time.Second
	storeAttempts   = 4
	databaseCalls   = 16
)

// errOvertaken says that a pipeline changed while a decision about it was being made.
var errOvertaken = errors.New("the pipeline was changed by another command meanwhile: try again")

// Coordinator is one replica of control.
type Coordinator struct {
	api.UnimplementedControlServiceServer
	*service.Service
	fleet    *fleet.Fleet
	resolver resolve.Resolver
	// locks holds a channel for each piece of work that must not run twice at once.
	locks sync.Map
	// letters holds the last listing of each dead-letter topic that status has shown.
	letters sync.Map
	// unfinished holds, by pipeline ID, why the last clean-up failed.
	unfinished sync.Map
}

// New returns the coordinator of a service.
func New(s *service.Service) *Coordinator {
	c := &Coordinator{Service: s, fleet: fleet.New(s.Catalog, s.Security)}
	c.resolver = resolve.Resolver{World: world{s.Registry, c}, Prefix: s.Cluster.Prefix, Peek: c.peek}
	c.resolver.Written = func(topic string) (spec.Topic, bool) {
		writer, written := s.Catalog.Writer(topic)
		return written, writer != nil
	}
	return c
}

func (c *Coordinator) lock(ctx context.Context, name string) (unlock func(), err error) {
	entry, _ := c.locks.LoadOrStore(name, make(chan struct{}, 1))
	held := entry.(chan struct{})
	select {
	case held <- struct{}{}:
		return func() { <-held }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// current returns a pipeline as it is stored now, or nil for both.
func (c *Coordinator) current(ctx context.Context, name string) (*catalog.Definition, *transition.Record, error) {
	if err := c.Catalog.Sync(ctx); err != nil {
		return nil, nil, err
	}
	d := c.Catalog.Pipeline(name)
	record, err := transition.Read(d)
	return d, record, err
}

// find is current for a pipeline that must exist.
func (c *Coordinator) find(ctx context.Context, name string) (*catalog.Definition, *transition.Record, error) {
	d, record, err := c.current(ctx, name)
	if err == nil && d == nil {
		err = c.unknown(name)
	}
	return d, record, err
}

func (c *Coordinator) unknown(name string) error {
	var names []string
	for _, d := range c.Catalog.Pipelines() {
		names = append(names, d.Name)
	}
	p := problem.New("pipeline.unknown", "there is no pipeline %q", name)
	if len(names) == 0 {
		return p.WithFix("create one with `braid apply -f FILE`")
	}
	return p.WithFix("%s", problem.Suggest(name, names))
}

// store keeps what change makes of a pipeline's record, which is nil if there
// is none. A nil result changes nothing. It tries again if another replica wrote at the same time.
func (c *Coordinator) store(ctx context.Context, name string, change func(*catalog.Definition, *transition.Record) (*transition.Record, error)) error {
	for attempt := 1; ; attempt++ {
		err := c.Catalog.Update(ctx, name, func(d *catalog.Definition) (*catalog.Definition, error) {
			record, err := transition.Read(d)
			if err == nil {
				record, err = change(d, record)
			}
			if err != nil || record == nil {
				return d, err
			}
			return record.Definition()
		})
		if err == nil || problem.As(err) != nil || errors.Is(err, errOvertaken) || attempt == storeAttempts {
			return err
		}
		if err := bus.Sleep(ctx, rand.N(200*time.Millisecond)); err != nil {
			return err
		}
	}
}

func services(units []spec.Unit) []string {
	names := make([]string, len(units))
	for i, u := range units {
		names[i] = u.Service
	}
	return names
}

// syncReplicas returns once every live replica of the units' services runs what is stored.
func (c *Coordinator) syncReplicas(ctx context.Context, units []spec.Unit) {
	fleet.All(ctx, c.fleet, c.fleet.Members(services(units)...), replicaPatience, func(ctx context.Context, conn *grpc.ClientConn) (*api.SyncResponse, error) {
		return api.NewStageServiceClient(conn).Sync(ctx, &api.SyncRequest{})
	}, nil)
}

// askService makes a call that any replica of a service answers by asking a database.
func askService[T any](ctx context.Context, c *Coordinator, service string, call fleet.Call[T]) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, databasePatience)
	defer cancel()
	return fleet.Any(ctx, c.fleet, service, call)
}

// atOnce calls f for each number below n, but with few enough at a time to spare a database's connections.
func atOnce(n int, f func(int)) {
	var calls errgroup.Group
	calls.SetLimit(databaseCalls)
	for i := range n {
		calls.Go(func() error {
			f(i)
			return nil
		})
	}
	_ = calls.Wait() // none fails
}

// about returns err's problems, each saying what it concerns.
func about(subject string, err error) (problems problem.List) {
	for _, p := range problem.All(err, "control.unavailable") {
		named := *p
		named.What = subject + ": " + p.What
		if p.Code == "control.unavailable" {
			named.Fix = "see that the service is running and can reach its database, then try again"
		}
		problems = append(problems, &named)
	}
	return problems
}
