package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/pkg/stage"
	"braid/services/control/fleet"
)

// schemaPatience is how long a source may go on reporting a change that looking at its tables does not show.
const schemaPatience = 15 * time.Second

var errTimeout = errors.New("the time is up")

// Wait implements ControlService.
func (c *Coordinator) Wait(ctx context.Context, request *api.WaitRequest) (*api.WaitResponse, error) {
	return &api.WaitResponse{}, c.waitThrough(ctx, request.Name, request.Timeout.AsDuration())
}

func (c *Coordinator) wait(ctx context.Context, name string, timeout time.Duration) error {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeoutCause(ctx, timeout, errTimeout)
		defer cancel()
	}
	for {
		f := &flush{Coordinator: c}
		d, err := c.runnable(limited, name)
		if err == nil {
			err = f.run(limited, d)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case limited.Err() != nil:
			return f.timedOut(ctx, name, timeout)
		case problem.As(err) != nil:
			// The problem may be one that a newer definition has dealt with.
			if d == nil || c.Catalog.Pipeline(name) == d {
				return err
			}
		case !errors.Is(err, errOvertaken):
			// Kafka is out of reach, which may pass. Running out of time shows in the next round.
			_ = bus.Sleep(limited, time.Second/4)
		}
	}
}

// runnable returns a pipeline all of whose parts should be running, having first tried to mend any that are not.
func (c *Coordinator) runnable(ctx context.Context, name string) (*catalog.Definition, error) {
	for mended := false; ; mended = true {
		d, record, err := c.find(ctx, name)
		if err != nil {
			return nil, err
		}
		if err := mustRun(record); err != nil {
			return nil, err
		}
		switch stopped := standstills(record); {
		case len(stopped) > 0 && mended:
			return nil, stopped
		case len(stopped) > 0:
			err = c.refresh(ctx, name)
		case d.State == spec.Running:
			return d, nil
		default:
			var left problem.List
			if left, err = c.cleanUp(ctx, name, false); len(left) > 0 && c.Catalog.Pipeline(name) == d {
				err = left
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

// flush is one pass over the units of one definition.
type flush struct {
	*Coordinator
	units []*unitFlush
}

type unitFlush struct {
	spec.Unit
	after []*unitFlush
	done  chan struct{}
	// These are read once the pass has ended.
	letters int64
	refusal error
}

func (f *flush) run(ctx context.Context, d *catalog.Definition) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		cancel(cmp.Or(f.Catalog.Until(ctx, func() bool { return f.Catalog.Pipeline(d.Name) != d }), errOvertaken))
	}()

	f.order(&d.Pipeline)
	group, running := errgroup.WithContext(ctx)
	for _, u := range f.units {
		group.Go(func() error { return f.unit(running, d.Name, u) })
	}
	if err := group.Wait(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	// Parked records count only now: everything else has arrived, and a later version may have cleared them.
	if !slices.ContainsFunc(f.units, func(u *unitFlush) bool { return u.letters > 0 }) {
		return nil
	}
	letters, err := f.listLetters(ctx, &d.Pipeline)
	return cmp.Or(err, parked(d.Name, letters).Err())
}

// order lists the units, each to wait for those that write what it reads.
func (f *flush) order(p *spec.Pipeline) {
	writers := map[string]*unitFlush{}
	add := func(unit spec.Unit, reads ...string) *unitFlush {
		u := &unitFlush{Unit: unit, done: make(chan struct{})}
		for _, topic := range reads {
			if writer := writers[topic]; writer != nil {
				u.after = append(u.after, writer)
			}
		}
		f.units = append(f.units, u)
		return u
	}
	for _, s := range p.Sources {
		if s.Kind != spec.Kafka {
			u := add(s.Unit())
			for _, t := range s.Tables {
				writers[t.Topic.Name] = u
			}
		}
	}
	for _, v := range p.Views {
		for i, s := range v.Stages {
			writers[s.Output.Name] = add(v.Unit(i), s.Inputs...)
		}
	}
	for _, s := range p.Sinks {
		add(s.Unit(), s.From)
	}
}

// unit flushes one unit once its inputs are. An answer from any time after that counts, whoever holds the partition now.
func (f *flush) unit(ctx context.Context, pipeline string, u *unitFlush) error {
	for _, input := range u.after {
		select {
		case <-input.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	covered := map[int32]bool{}
	var changedAt time.Time
	err := fleet.Insist(ctx, f.fleet, u.Service, func(ctx context.Context, conn *grpc.ClientConn) (*api.FlushResponse, error) {
		return api.NewStageServiceClient(conn).Flush(ctx, &api.FlushRequest{Pipeline: pipeline, Unit: u.Name})
	}, func(a fleet.Answer[*api.FlushResponse]) (bool, error) {
		switch p := problem.As(a.Err); {
		case a.Err == nil:
			u.letters += a.Value.DeadLetters
			for _, partition := range a.Value.Partitions {
				covered[partition] = true
			}
			return len(covered) >= int(a.Value.PartitionCount), nil
		case p == nil:
			if ctx.Err() == nil {
				u.refusal = a.Err
			}
			return false, nil
		case stage.Outdated(p):
			if changedAt = cmp.Or(changedAt, time.Now()); time.Since(changedAt) < schemaPatience {
				return false, f.refresh(ctx, pipeline)
			}
		}
		return false, about(u.Name, a.Err)
	})
	if err == nil {
		close(u.done)
	}
	return err
}

// timedOut says which unit the pass was waiting for, and why.
func (f *flush) timedOut(ctx context.Context, name string, timeout time.Duration) error {
	p := problem.New("wait.timeout", "gave up after %s, waiting for Kafka or for a clean-up", timeout).
		WithFix("run `braid status %s`, or wait with a longer --timeout", name)
	i := slices.IndexFunc(f.units, func(u *unitFlush) bool {
		select {
		case <-u.done:
			return false
		default:
			return true
		}
	})
	d := f.Catalog.Pipeline(name)
	if i < 0 || d == nil {
		return p
	}
	u := f.units[i]
	summary, cause := f.survey(ctx, d).summarize(d.Name, u.Unit)
	why := progress(summary)
	if cause != nil {
		why, p.Fix = cause.What, cmp.Or(cause.Fix, p.Fix)
	} else if u.refusal != nil && summary.State == Starting {
		why += ": " + u.refusal.Error()
	}
	p.What = fmt.Sprintf("gave up after %s, waiting for %s: %s", timeout, u.Name, why)
	return p
}

// progress words how far a unit is.
func progress(u *api.UnitSummary) string {
	parts := []string{"it is " + strings.ToLower(u.State)}
	if u.Detail != "" {
		parts = append(parts, u.Detail)
	}
	for _, t := range u.Tables {
		if t.Snapshot != api.SnapshotState_SNAPSHOT_STATE_DONE {
			parts = append(parts, fmt.Sprintf("has copied %d rows of %s", t.RowsCopied, t.Table))
		}
	}
	if u.LagRecords > 0 {
		parts = append(parts, fmt.Sprintf("%d records behind", u.LagRecords))
	}
	return strings.Join(parts, ", ")
}
