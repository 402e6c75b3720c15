package main

import (
	"bufio"
	"context"
	"errors"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"braid/pkg/problem"
)

const (
	// A service that dies is started again after a pause, which doubles for as long as its runs are shorter than the longest.
	shortestPause, longestPause = time.Second / 4, 30 * time.Second
	// killAfter is longer than all the steps of a service's own shutdown.
	killAfter = 20 * time.Second
)

// child is a service to run, with the settings that are its alone.
type child struct {
	name, program string
	env           []string
}

// supervisor keeps services running.
//
// Invariant: no child outlives run. Once a child has served it is restarted
// whatever ends it; one that fails before then has a wrong setting, and ends them all.
type supervisor struct {
	env []string
	log *journal
}

// run returns nil once ctx has ended and the children have stopped.
func (s *supervisor) run(ctx context.Context, children []child) error {
	group, ctx := errgroup.WithContext(ctx)
	// The first goes alone, so that what is wrong for all is said once. The last is
	// control, so that a command which reaches it finds every other service there.
	last := max(1, len(children)-1)
	for _, wave := range [][]child{children[:1], children[1:last], children[last:]} {
		var starting sync.WaitGroup
		for _, c := range wave {
			starting.Add(1)
			started := sync.OnceFunc(starting.Done)
			group.Go(func() error {
				// The context ends as this returns an error, and the next wave must see that.
				context.AfterFunc(ctx, started)
				return s.keep(ctx, c, started)
			})
		}
		if starting.Wait(); ctx.Err() != nil {
			return group.Wait()
		}
	}
	s.log.Info("ready", "services", len(children))
	return group.Wait()
}

// keep runs a child until ctx ends, and calls started whenever it has begun to serve.
func (s *supervisor) keep(ctx context.Context, c child, started func()) error {
	// A child is told to stop when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	served := false
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := s.runOnce(ctx, c, func() {
			served = true
			started()
		})
		exit, ran := errors.AsType[*exec.ExitError](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case !served && err != nil && (!ran || exit.Exited()):
			return problem.New("serve.failed", "%s could not start: %v", c.name, err).WithFix("mend the cause, which its log gives, and run `braid serve` again")
		case err == nil:
			err = errors.New("it was told to stop")
		}
		if time.Since(began) > longestPause {
			pause = shortestPause
		}
		s.log.Warn("restarting "+c.name, "error", err, "after", pause.String())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *supervisor) runOnce(ctx context.Context, c child, serving func()) error {
	cmd := exec.CommandContext(ctx, c.program)
	cmd.Env, cmd.SysProcAttr = slices.Concat(s.env, c.env), childAttributes()
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, killAfter
	output, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	cmd.Stdout = cmd.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	s.log.Info("started "+c.name, "pid", cmd.Process.Pid)
	// Its own log says when it serves. A health check might be answered by whatever else holds the port.
	for lines := bufio.NewReader(output); err == nil; {
		var line []byte
		if line, err = lines.ReadBytes('\n'); len(line) > 0 && s.log.pass(c.name, line) == "serving" {
			serving()
		}
	}
	return cmd.Wait()
}
