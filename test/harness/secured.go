package harness

import (
	"context"
	"errors"
	"os/exec"
	"testing"

	"golang.org/x/sync/errgroup"

	"braid/test/stack"
)

// On returns servers that the test's package has started for itself.
func On(t testing.TB, addresses stack.Addresses) *Servers {
	return &Servers{Addresses: addresses, t: t}
}

// StartWithTLS starts replicas, and returns once their own health commands succeed.
func (d *Deployment) StartWithTLS(replicas ...*Replica) {
	d.t.Helper()
	var starting errgroup.Group
	for _, replica := range replicas {
		process := replica.process
		process.ProbeByHealthCommand()
		starting.Go(func() error { return process.Start(background) })
	}
	must(d.t, starting.Wait())
}

// Run runs the replica's program to its end, with further NAME=value settings and arguments. All its output is in Stderr.
func (r *Replica) Run(settings []string, args ...string) Result {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(background, Patience)
	defer cancel()
	cmd := r.process.Command(ctx, args...)
	cmd.Env = append(cmd.Env, settings...)
	out, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		must(r.t, err)
	}
	return Result{Stderr: string(out), Code: cmd.ProcessState.ExitCode()}
}
