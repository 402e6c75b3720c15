package coordinator

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/fleet"
	"braid/services/control/resolve"
	"braid/services/control/transition"
)

func errDeleting(name string) error {
	return problem.New("pipeline.deleting", "pipeline %s is being deleted", name).WithFix("run `braid delete %s`, which returns once it is gone", name)
}

// mustRun returns a problem unless the user wants the pipeline to run.
func mustRun(r *transition.Record) error {
	switch name := r.Pipeline.Name; r.Wanted {
	case spec.Deleting:
		return errDeleting(name)
	case spec.Paused:
		return problem.New("pipeline.paused", "pipeline %s is paused", name).WithFix("run `braid resume %s`", name)
	}
	return nil
}

// want stores the state that the user asks for, and returns once the replicas have followed.
func (c *Coordinator) want(ctx context.Context, name string, state spec.State, accept bool) error {
	var units []spec.Unit
	err := c.store(ctx, name, func(d *catalog.Definition, r *transition.Record) (*transition.Record, error) {
		switch {
		case d == nil:
			return nil, c.unknown(name)
		case r.Wanted == spec.Deleting:
			return nil, errDeleting(name)
		case accept:
			r.Pipeline.Accepted++
		}
		if units = d.Units(); r.Wanted == state && r.Halt == "" && !accept {
			return nil, nil
		}
		r.Wanted, r.Halt = state, ""
		return r, nil
	})
	if err == nil {
		c.syncReplicas(ctx, units)
	}
	return err
}

// Pause implements ControlService.
func (c *Coordinator) Pause(ctx context.Context, request *api.PauseRequest) (*api.PauseResponse, error) {
	return &api.PauseResponse{}, c.want(ctx, request.Name, spec.Paused, false)
}

// Resume implements ControlService.
func (c *Coordinator) Resume(ctx context.Context, request *api.ResumeRequest) (*api.ResumeResponse, error) {
	return &api.ResumeResponse{}, c.want(ctx, request.Name, spec.Running, request.Accept)
}

// Delete implements ControlService.
func (c *Coordinator) Delete(ctx context.Context, request *api.DeleteRequest) (*api.DeleteResponse, error) {
	return c.DeleteBut(ctx, request)
}

// DeleteBut is Delete, except that the given topics stay, with their schemas and loads.
func (c *Coordinator) DeleteBut(ctx context.Context, request *api.DeleteRequest, topics ...string) (*api.DeleteResponse, error) {
	if _, _, err := c.find(ctx, request.Name); err != nil {
		return nil, err
	}
	if err := c.store(ctx, request.Name, func(d *catalog.Definition, r *transition.Record) (*transition.Record, error) {
		if d == nil || r.Wanted == spec.Deleting {
			return nil, nil
		}
		r.Delete(c.Cluster.Prefix)
		for i := range r.Chores {
			r.Chores[i].Topics = slices.DeleteFunc(r.Chores[i].Topics, func(topic string) bool { return slices.Contains(topics, topic) })
		}
		return r, nil
	}); err != nil {
		return nil, err
	}
	left, err := c.cleanUp(ctx, request.Name, request.Abandon)
	if err == nil && len(left) > 0 && !request.Abandon {
		err = append(left, problem.New("delete.unfinished", "pipeline %s has stopped, and is not gone yet; control goes on trying", request.Name).
			WithFix("if a database is gone for good, run `braid delete %s --abandon`", request.Name))
	}
	return &api.DeleteResponse{Left: api.NewProblems(left)}, err
}

// Snapshot implements ControlService.
func (c *Coordinator) Snapshot(ctx context.Context, request *api.SnapshotRequest) (*api.SnapshotResponse, error) {
	d, record, err := c.find(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	if err := mustRun(record); err != nil {
		return nil, err
	}
	topic, err := resolve.Find(&d.Pipeline, request.Table)
	if err != nil {
		return nil, err
	}
	for _, s := range d.Sources {
		if i := slices.IndexFunc(s.Tables, func(t spec.Table) bool { return t.Topic.Name == topic.Name }); i >= 0 && !topic.Foreign {
			table := s.Tables[i].String()
			return &api.SnapshotResponse{Table: s.Name + "." + table},
				c.snapshot(ctx, s.Unit(), &api.StartSnapshotRequest{Pipeline: d.Name, Source: s.Name, Table: table})
		}
	}
	return nil, problem.New("snapshot.not_a_table", "%s is not a table of a database", request.Table).WithFix("name one as source.schema.table")
}

// snapshot finds the source's owner. Each replica is asked until one accepts.
func (c *Coordinator) snapshot(ctx context.Context, u spec.Unit, request *api.StartSnapshotRequest) error {
	ctx, cancel := context.WithTimeout(ctx, 3*replicaPatience)
	defer cancel()
	var last error = fleet.Absent(u.Service)
	err := fleet.Insist(ctx, c.fleet, u.Service, startSnapshot(request), func(a fleet.Answer[*api.StartSnapshotResponse]) (bool, error) {
		if last = a.Err; problem.As(a.Err) != nil {
			return false, a.Err
		}
		return a.Err == nil, nil
	})
	if err != nil {
		return about(u.Name, last).Err()
	}
	return nil
}

func startSnapshot(request *api.StartSnapshotRequest) fleet.Call[*api.StartSnapshotResponse] {
	return func(ctx context.Context, conn *grpc.ClientConn) (*api.StartSnapshotResponse, error) {
		return api.NewCaptureServiceClient(conn).StartSnapshot(ctx, request)
	}
}
