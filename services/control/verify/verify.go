// Package verify compares a pipeline's sinks with its source databases, and mends what differs.
//
// It reads each table from its database, evaluates the views from scratch,
// and lays the result beside each sink. That read is not of one moment, so what
// differs is at first only suspect. Rounds follow: flush the pipeline, apply
// the change records written since the run began, compare the suspects again.
//
// A sink that appends has no keys, and is compared with its topic instead.
//
// Invariant: a key is reported only if it differs in two rounds in a row, and
// from before the first one's flush until after the second one's, neither its
// expected row changed nor its topic had a record for it. A row that does not
// change during the run is expected as its database has it, whatever any topic
// or cache says. All that grows with the data is on disk, in sorted files.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/fleet"
)

const (
	progressEvery = time.Second / 2
	// mendPatience bounds one call of a repair.
	mendPatience = 2 * time.Minute
)

// Job is what a run needs.
type Job struct {
	Request *api.VerifyRequest
	// Pipeline must have been flushed, so that its first load is over.
	Pipeline *spec.Pipeline
	Cluster  *bus.Cluster
	Registry format.Registry
	Fleet    *fleet.Fleet
	// Dir is the run's own folder, which it makes and removes.
	Dir string
	// Flush returns once all that the sources have committed is in the sinks, or parked.
	Flush    func(context.Context) error
	Letters  func(context.Context) ([]*deadletter.Letter, error)
	Progress func(*api.VerifyProgress)
}

// run is one verification. It serves one goroutine.
type run struct {
	Job
	excerpts *spec.Excerpts
	limit    int
	disk     *disk
	// relations and stages come after those that they read.
	relations []*relation
	stages    []*stage
	byTopic   map[string]*relation
	audits    []*audit
	causes    causes
	report    *api.VerifyReport
	scans     int

	doing           string
	rows, rowsShown int64
	estimate        int64
	shownAt         time.Time
}

// Run verifies a pipeline. What differs is in the report, and an error means that it could not tell.
func Run(ctx context.Context, job Job) (_ *api.VerifyReport, err error) {
	v := &run{
		Job: job, excerpts: job.Pipeline.Excerpts(), limit: int(min(cmp.Or(job.Request.Limit, defaultLimit), maxLimit)),
		byTopic: map[string]*relation{}, causes: causes{standing: map[causeID]*cause{}}, report: &api.VerifyReport{Name: job.Pipeline.Name},
	}
	defer func() { err = errors.Join(err, os.RemoveAll(job.Dir)) }()
	v.disk = newDisk(job.Dir, "rows-", defaultBudget)
	if v.disk.check(os.MkdirAll(job.Dir, 0o700)); v.disk.err != nil {
		return nil, v.disk.err
	}
	// The disk's first failure sticks, so a report that it spoilt is never returned.
	defer func() { err = cmp.Or(v.disk.close(), err) }()
	return v.report, v.verify(ctx)
}

func (v *run) verify(ctx context.Context) error {
	exams, err := v.scope()
	if err != nil {
		return err
	}
	if err := v.followAll(ctx); err != nil {
		return err
	}
	// The first sink is read while the sources are.
	if len(exams) > 0 && exams[0].unit != "" {
		first := exams[0].side.(*sinkSide)
		first.early = first.startScan(ctx)
		defer first.early.close()
	}
	if err := v.load(ctx); err != nil {
		return err
	}
	if err := v.examine(ctx, exams); err != nil {
		return err
	}
	if v.Request.Repair {
		before, _, err := v.summarize(ctx, exams)
		if err != nil {
			return err
		}
		if err := v.repair(ctx, exams); err != nil {
			return err
		}
		if len(v.report.Repairs) > 0 {
			v.report.BeforeRepair = before
		}
	}
	if err := v.auditAll(ctx); err != nil {
		return err
	}
	return v.conclude(ctx, exams)
}

// load reads the tables and evaluates the views.
func (v *run) load(ctx context.Context) error {
	for _, r := range v.relations {
		if r.source != nil && !r.topic.Foreign {
			if err := v.readTable(ctx, r); err != nil {
				return err
			}
		}
	}
	for _, s := range v.stages {
		v.beginOver(s.output.inputs, "evaluating %s", s.output.name())
		if err := s.evaluate(ctx); err != nil {
			return err
		}
	}
	return v.readLetters(ctx)
}

func (v *run) flush(ctx context.Context) error {
	v.begin("waiting for the pipeline to catch up")
	if err := v.Flush(ctx); err != nil {
		return err
	}
	return v.readLetters(ctx)
}

// begin starts a step that progress shows.
func (v *run) begin(format string, args ...any) { v.beginOver(nil, format, args...) }

// beginOver starts a step that goes through the expected rows of some relations.
func (v *run) beginOver(relations []*relation, format string, args ...any) {
	v.doing, v.rows, v.estimate = fmt.Sprintf(format, args...), 0, 0
	for _, r := range relations {
		v.estimate += r.expected.writes
	}
	v.show()
}

func (v *run) count(rows int) {
	const between = 100 // rows, since the clock is slower than one of them
	if v.rows += int64(rows); v.rows-v.rowsShown >= between {
		if v.rowsShown = v.rows; time.Since(v.shownAt) >= progressEvery {
			v.show()
		}
	}
}

func (v *run) show() {
	v.rowsShown, v.shownAt = v.rows, time.Now()
	v.Progress(&api.VerifyProgress{Doing: v.doing, Rows: v.rows, RowsEstimated: v.estimate})
}

// replica returns the connection to a live replica of a unit's service.
func (v *run) replica(ctx context.Context, u spec.Unit) (*grpc.ClientConn, error) {
	conn, err := fleet.Any(ctx, v.Fleet, u.Service, func(ctx context.Context, conn *grpc.ClientConn) (*grpc.ClientConn, error) {
		_, err := api.NewStageServiceClient(conn).Sync(ctx, &api.SyncRequest{})
		return conn, err
	})
	return conn, about(u, err)
}

// holders calls every replica of a unit's service once, and returns the answers
// of those that run a share of it. What a lost share leaves undone shows in the next exam.
func holders[T any](ctx context.Context, v *run, u spec.Unit, call fleet.Call[T]) (answers []T, err error) {
	err = fleet.Absent(u.Service)
	for _, a := range fleet.All(ctx, v.Fleet, v.Fleet.Members(u.Service), mendPatience, call, nil) {
		if err = a.Err; problem.As(err) != nil {
			return nil, about(u, err)
		} else if err == nil {
			answers = append(answers, a.Value)
		}
	}
	if len(answers) > 0 {
		return answers, nil
	}
	return nil, about(u, err)
}

// about returns the error of a call as a problem that names the unit.
func about(u spec.Unit, err error) error {
	if err == nil {
		return nil
	}
	if p := problem.As(api.FromStatus(err)); p != nil {
		return problem.New(p.Code, "%s: %s", u.Name, p.What).WithFix("%s", p.Fix)
	}
	return problem.New("verify.interrupted", "%s: %s", u.Name, status.Convert(err).Message()).
		WithFix("see that %s is running and can reach its database, then verify again", u.Service)
}
