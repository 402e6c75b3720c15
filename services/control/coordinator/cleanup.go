package coordinator

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/transition"
)

// forgetAtOnce bounds the topics whose schemas are being removed.
const forgetAtOnce = 32

// cleanUp does a pipeline's chores, and returns why any of them failed. Those are kept for later, unless abandoned.
func (c *Coordinator) cleanUp(ctx context.Context, name string, abandon bool) (left problem.List, err error) {
	unlock, err := c.lock(ctx, "clean "+name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	d, record, err := c.current(ctx, name)
	if err != nil || d == nil || len(record.Chores) == 0 {
		return nil, err
	}
	// A unit that still ran would make its topics and slots again, and park more records.
	gone, concerned := []spec.Unit{}, d.Units()
	for _, chore := range record.Chores {
		gone = append(gone, chore.Units...)
	}
	c.syncReplicas(ctx, append(concerned, gone...))
	if left = about("Kafka", c.deleteGroups(ctx, d, gone)); len(left) > 0 && !abandon {
		return left, nil
	}
	// That may have taken long enough for another replica of control to finish, and the names to be in use again.
	now, pending, err := c.current(ctx, name)
	if err != nil || now == nil {
		return nil, err
	}
	chores := slices.DeleteFunc(record.Chores, func(chore transition.Chore) bool { return !hasChore(pending.Chores, chore) })
	failures := make([]problem.List, len(chores))
	atOnce(len(chores), func(i int) { failures[i] = c.do(ctx, &d.Pipeline, chores[i]) })
	var done []transition.Chore
	for i, chore := range chores {
		if left = append(left, failures[i]...); len(failures[i]) == 0 || abandon {
			done = append(done, chore)
		}
	}
	c.unfinished.Store(d.ID, left)
	if len(done) == 0 {
		return left, nil
	}
	return left, c.store(ctx, name, func(_ *catalog.Definition, r *transition.Record) (*transition.Record, error) {
		if r != nil {
			r.Chores = slices.DeleteFunc(r.Chores, func(chore transition.Chore) bool { return hasChore(done, chore) })
		}
		return r, nil
	})
}

func hasChore(chores []transition.Chore, chore transition.Chore) bool {
	return slices.ContainsFunc(chores, func(other transition.Chore) bool { return other.ID == chore.ID })
}

// deleteGroups succeeds only once the units have no member left, dead ones having timed out.
func (c *Coordinator) deleteGroups(ctx context.Context, d *catalog.Definition, units []spec.Unit) error {
	var groups []string
	for _, u := range units {
		if group := d.Group(c.Cluster.Prefix, u); !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	for deadline := time.Now().Add(2 * replicaPatience); ; {
		err := c.Cluster.DeleteGroups(ctx, groups...)
		if err == nil || time.Now().After(deadline) || bus.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
		if now := c.Catalog.Pipeline(d.Name); now == nil || now.ID != d.ID || now.State == spec.Running && d.State != spec.Running {
			return nil
		}
	}
}

func (c *Coordinator) do(ctx context.Context, p *spec.Pipeline, chore transition.Chore) problem.List {
	switch {
	case chore.Source != "":
		u := chore.Was.Sources[slices.IndexFunc(chore.Was.Sources, func(s spec.Source) bool { return s.Name == chore.Source })].Unit()
		_, err := askService(ctx, c, u.Service, func(ctx context.Context, conn *grpc.ClientConn) (*api.TearDownSourceResponse, error) {
			return api.NewCaptureServiceClient(conn).TearDownSource(ctx, &api.TearDownSourceRequest{PipelineJson: catalog.PipelineJSON(*chore.Was), Source: chore.Source})
		})
		return about(leftBehind(u, chore), err)
	case chore.Sink != "":
		u := chore.Was.Sinks[slices.IndexFunc(chore.Was.Sinks, func(s spec.Sink) bool { return s.Name == chore.Sink })].Unit()
		_, err := askService(ctx, c, u.Service, func(ctx context.Context, conn *grpc.ClientConn) (*api.TearDownSinkResponse, error) {
			return api.NewSinkServiceClient(conn).TearDownSink(ctx, &api.TearDownSinkRequest{PipelineJson: catalog.PipelineJSON(*chore.Was), Sink: chore.Sink})
		})
		return about(leftBehind(u, chore), err)
	}
	return about("cannot remove topics", c.removeFromKafka(ctx, p, chore))
}

func leftBehind(u spec.Unit, chore transition.Chore) string {
	if len(chore.Claims) == 0 {
		return "cannot clean up after " + u.Name
	}
	return "cannot clean up after " + u.Name + " (" + strings.Join(chore.Claims, ", ") + ")"
}

func (c *Coordinator) removeFromKafka(ctx context.Context, p *spec.Pipeline, chore transition.Chore) error {
	if err := c.Cluster.DeleteTopics(ctx, chore.Topics...); err != nil {
		return err
	}
	var forgetting errgroup.Group
	forgetting.SetLimit(forgetAtOnce)
	forgetting.Go(func() error { return c.Catalog.ForgetLoads(ctx, chore.Topics...) })
	for _, topic := range chore.Topics {
		forgetting.Go(func() error { return c.Registry.Forget(ctx, topic) })
	}
	if err := forgetting.Wait(); err != nil {
		return err
	}
	if p.State == spec.Deleting {
		return nil
	}
	letters, err := c.listLetters(ctx, p)
	if err != nil {
		return err
	}
	letters = slices.DeleteFunc(letters, func(l *deadletter.Letter) bool {
		return !slices.Contains(chore.Topics, l.Topic) && !slices.ContainsFunc(chore.Units, func(u spec.Unit) bool { return u.Name == l.Unit })
	})
	return c.discard(ctx, p, letters)
}
