package coordinator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/service"
	"braid/pkg/spec"
	"braid/services/control/fleet"
	"braid/services/control/transition"
)

const (
	idleEvery = time.Second
	// The supervisor looks more often while someone waits, and for a while after any change.
	eagerEvery, eagerFor = 100 * time.Millisecond, 5 * time.Second
	// retryEvery paces clean-ups that fail, and looks at whether a broken view fits again.
	retryEvery  = 5 * time.Second
	retireAfter = time.Minute
)

// asksForRefresh reports whether a unit's problem is that the stored spec is out of date.
func asksForRefresh(code string) bool {
	return code == "source.schema_changed" || code == "view.replan"
}

// supervisor runs jobs in the background, so that a slow one holds up no other.
type supervisor struct {
	*Coordinator
	running sync.WaitGroup
	// silent says since when each replica has not answered. One job alone uses it.
	silent map[catalog.Member]time.Time

	mu sync.Mutex
	// due says when each job may next start. While one runs, that is never.
	due map[string]time.Time
}

// Supervise looks after all pipelines until ctx ends. Every step of it is harmless when repeated.
func (c *Coordinator) Supervise(ctx context.Context) error {
	s := &supervisor{Coordinator: c, due: map[string]time.Time{}}
	defer s.running.Wait()
	for lastChange := time.Now(); ; {
		changed := c.Catalog.Changed()
		s.look(ctx)
		pause := idleEvery
		if c.waiting.Load() > 0 || time.Since(lastChange) < eagerFor {
			pause = eagerEvery
		}
		select {
		case <-changed:
			lastChange = time.Now()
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

func (s *supervisor) look(ctx context.Context) {
	all, followed := []string{spec.Control}, []string{}
	for _, d := range s.Catalog.Pipelines() {
		if all = append(all, services(d.Units())...); d.State == spec.Running {
			withoutSinks := spec.Pipeline{Sources: d.Sources, Views: d.Views}
			followed = append(followed, services(withoutSinks.Units())...)
		}
		s.start(ctx, "look after pipeline "+d.Name, retryEvery, func() error { return s.lookAfter(ctx, d) })
	}
	for _, m := range s.fleet.Members(followed...) {
		s.start(ctx, "follow "+m.Address, eagerEvery/2, func() error { return s.follow(ctx, m) })
	}
	s.start(ctx, "retire dead replicas", retireAfter/6, func() error { return s.retire(ctx, all) })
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

// follow gives the sources and views of one replica what they ask for.
func (s *supervisor) follow(ctx context.Context, m catalog.Member) error {
	only := []catalog.Member{m}
	for _, u := range fleet.All(ctx, s.fleet, only, replicaPatience, fleet.ListUnits(""), nil)[0].Value {
		if asksForRefresh(u.Problem.GetCode()) {
			s.start(ctx, "follow the tables of pipeline "+u.Pipeline, idleEvery, func() error { return s.refresh(ctx, u.Pipeline) })
		}
		for _, t := range u.Tables {
			if t.Snapshot != api.SnapshotState_SNAPSHOT_STATE_NEEDED {
				continue
			}
			request := &api.StartSnapshotRequest{Pipeline: u.Pipeline, Source: strings.TrimPrefix(u.Unit, "source."), Table: t.Table, IfNeeded: true}
			s.start(ctx, "start copying "+u.Pipeline+"."+request.Source+"."+t.Table+" at "+m.Address, eagerEvery, func() error {
				return fleet.All(ctx, s.fleet, only, databasePatience, startSnapshot(request), nil)[0].Err
			})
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
