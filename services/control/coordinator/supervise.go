package coordinator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/services/control/fleet"
	"braid/services/control/transition"
)

const (
	// busyEvery is how often the supervisor looks while any pipeline needs it to. Otherwise it waits for a change.
	busyEvery = time.Second
	// retryEvery paces clean-ups that fail, and looks at whether a broken view fits again.
	retryEvery  = 5 * time.Second
	retireAfter = time.Minute
)

// supervisor runs jobs in the background, so that a slow one holds up no other.
type supervisor struct {
	*Coordinator
	running sync.WaitGroup
	// silent says since when each replica has not answered. One job alone uses it.
	silent map[catalog.Member]time.Time
	// needy says whether each stored pipeline has a clean-up to finish, or stands still in part.
	needy map[*catalog.Definition]bool

	mu sync.Mutex
	// due says when each job may next start. While one runs, that is never.
	due map[string]time.Time
}

// Supervise looks after all pipelines until ctx ends. Every step of it is harmless when repeated.
func (c *Coordinator) Supervise(ctx context.Context) error {
	s := &supervisor{Coordinator: c, due: map[string]time.Time{}}
	defer s.running.Wait()
	for {
		changed, pause := c.Catalog.Changed(), retireAfter/4
		if s.look(ctx) {
			pause = busyEvery
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// start runs a job, unless it is running or ended less than rest ago.
func (s *supervisor) start(ctx context.Context, job string, rest time.Duration, work func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.due, func(_ string, due time.Time) bool { return due.Before(now) })
	if _, resting := s.due[job]; resting {
		return
	}
	s.due[job] = now.AddDate(100, 0, 0)
	s.running.Go(func() {
		if err := work(); err != nil && ctx.Err() == nil {
			service.LogError("cannot "+job, err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.due[job] = time.Now().Add(rest)
	})
}

// look starts the jobs that are due, and reports whether any pipeline needs looking after.
func (s *supervisor) look(ctx context.Context) (busy bool) {
	all, needy := []string{spec.Control}, map[*catalog.Definition]bool{}
	for _, d := range s.Catalog.Pipelines() {
		all = append(all, services(d.Units())...)
		needs, known := s.needy[d]
		if !known {
			record, err := transition.Read(d)
			needs = err != nil || len(record.Chores) > 0 || len(standstills(record)) > 0
		}
		if needy[d] = needs; needs {
			busy = true
			s.start(ctx, "look after pipeline "+d.Name, retryEvery, func() error { return s.lookAfter(ctx, d) })
		}
	}
	s.needy = needy
	for _, m := range s.fleet.Members(all[1:]...) {
		s.start(ctx, "follow "+m.Service+" at "+m.Address, 0, func() error { return s.follow(ctx, m) })
	}
	s.start(ctx, "look for connectors' new tables", retireAfter/6, func() error { return s.findNewTables(ctx) })
	s.start(ctx, "retire dead replicas", retireAfter/6, func() error { return s.retire(ctx, all) })
	return busy
}

// lookAfter finishes a pipeline's clean-ups, and mends what stands still for want of a table or column.
func (s *supervisor) lookAfter(ctx context.Context, d *catalog.Definition) error {
	record, err := transition.Read(d)
	if err != nil {
		return err
	}
	if len(standstills(record)) > 0 {
		err = s.refresh(ctx, d.Name)
	}
	if len(record.Chores) > 0 {
		left, cleanErr := s.cleanUp(ctx, d.Name, false)
		err = errors.Join(err, cleanErr, left.Err())
	}
	return err
}

// follow resolves again each pipeline that a replica finds outdated, for as long as that replica is listed.
func (s *supervisor) follow(ctx context.Context, m catalog.Member) error {
	for s.Catalog.Lists(m) {
		// The call ends when the replica does, which status shows and retire deals with.
		fleet.Ask(ctx, s.fleet, m, func(call context.Context, conn *grpc.ClientConn) (response *api.WatchOutdatedResponse, err error) {
			stream, err := api.NewStageServiceClient(conn).WatchOutdated(call, &api.WatchOutdatedRequest{})
			for err == nil {
				response, err = stream.Recv()
				for _, name := range response.GetPipelines() {
					s.start(ctx, "follow the tables of pipeline "+name, busyEvery, func() error { return s.refresh(ctx, name) })
				}
			}
			return nil, err
		})
		if err := bus.Sleep(ctx, busyEvery); err != nil {
			return err
		}
	}
	return nil
}

func (s *supervisor) retire(ctx context.Context, services []string) error {
	answers := fleet.All(ctx, s.fleet, s.fleet.Members(services...), replicaPatience, func(ctx context.Context, conn *grpc.ClientConn) (*healthpb.HealthCheckResponse, error) {
		return healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{})
	}, nil)
	silent := map[catalog.Member]time.Time{}
	defer func() { s.silent = silent }()
	for _, a := range slices.DeleteFunc(answers, func(a fleet.Answer[*healthpb.HealthCheckResponse]) bool { return a.Err == nil }) {
		if since := cmp.Or(s.silent[a.Member], time.Now()); time.Since(since) < retireAfter {
			silent[a.Member] = since
		} else if err := s.fleet.Retire(ctx, a.Member); err != nil {
			return err
		}
	}
	return nil
}
