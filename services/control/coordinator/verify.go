package coordinator

import (
	"context"
	"os"
	"path/filepath"
	"reflect"

	"braid/pkg/api"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
	"braid/pkg/spec"
	"braid/services/control/verify"
)

func (c *Coordinator) verifyDir() string { return filepath.Join(c.DataDir, "verify") }

// RemoveLeftovers deletes the files of a verification that a crash cut short. Call it before serving.
func (c *Coordinator) RemoveLeftovers() error { return os.RemoveAll(c.verifyDir()) }

// Verify implements ControlService. A replica runs one at a time, which bounds its memory.
func (c *Coordinator) Verify(request *api.VerifyRequest, stream api.ControlService_VerifyServer) error {
	ctx := stream.Context()
	progress := func(p *api.VerifyProgress) {
		_ = stream.Send(&api.VerifyResponse{News: &api.VerifyResponse_Progress{Progress: p}}) // a failure also ends ctx
	}
	if _, _, err := c.find(ctx, request.Name); err != nil {
		return err
	}
	progress(&api.VerifyProgress{Doing: "waiting for any other verification to end"})
	unlock, err := c.lock(ctx, c.verifyDir())
	if err != nil {
		return err
	}
	defer unlock()
	progress(&api.VerifyProgress{Doing: "waiting for the pipeline to catch up"})
	p, err := c.settled(ctx, request)
	if err != nil {
		return err
	}
	report, err := verify.Run(ctx, verify.Job{
		Request: request, Pipeline: p, Cluster: c.Cluster, Registry: c.Registry, Fleet: c.fleet, Dir: c.verifyDir(), Progress: progress,
		Letters: func(ctx context.Context) ([]*deadletter.Letter, error) { return c.listLetters(ctx, p) },
		Flush: func(ctx context.Context) error {
			now, err := c.settled(ctx, request)
			if err == nil && !reflect.DeepEqual(now, p) {
				return problem.New("verify.changed", "pipeline %s, or one of its tables, was changed during the verification", p.Name).WithFix("verify it again")
			}
			return err
		},
	})
	if err != nil {
		return err
	}
	return stream.Send(&api.VerifyResponse{News: &api.VerifyResponse_Report{Report: report}})
}

// settled waits as Wait does, except that dead letters are no failure, and returns the pipeline that it waited for.
func (c *Coordinator) settled(ctx context.Context, request *api.VerifyRequest) (*spec.Pipeline, error) {
	for {
		d, _, err := c.find(ctx, request.Name)
		if err != nil {
			return nil, err
		}
		err = c.wait(ctx, request.Name, request.Timeout.AsDuration())
		if err != nil && !OnlyParked(err) {
			return nil, err
		}
		if c.Catalog.Pipeline(request.Name) == d {
			return &d.Pipeline, nil
		}
	}
}
