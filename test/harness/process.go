package harness

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"braid/test/stack"
)

// Process controls a replica or a private server. Its methods fail the test on an error.
type Process struct {
	t       testing.TB
	process *stack.Process
}

// Start runs the process unless it is running, and returns once it answers.
// It keeps its address, data and log across restarts.
func (p *Process) Start() {
	p.t.Helper()
	must(p.t, p.process.Start(background))
}

// Stop shuts the process down cleanly, and fails the test if it has to be killed.
func (p *Process) Stop() {
	p.t.Helper()
	must(p.t, p.process.Stop())
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	p.t.Helper()
	must(p.t, p.process.Kill())
}

// Freeze suspends the process, as a long pause or a lost network would.
func (p *Process) Freeze() {
	p.t.Helper()
	must(p.t, p.process.Signal(syscall.SIGSTOP))
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() {
	p.t.Helper()
	must(p.t, p.process.Signal(syscall.SIGCONT))
}

// Pid returns the process's id, or 0 when it is not running.
func (p *Process) Pid() int { return p.process.Pid() }

// PeakRSS returns the most memory that the running process has held since it last started, in bytes.
func (p *Process) PeakRSS() int64 {
	p.t.Helper()
	peak, err := p.process.PeakRSS()
	must(p.t, err)
	return peak
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.process.LogFile())
	return string(text)
}

// SetEnv adds or replaces NAME=value settings for the next Start.
func (p *Process) SetEnv(settings ...string) { p.process.Env = append(p.process.Env, settings...) }

// Replica is one process of a Braid service.
type Replica struct {
	Process
	// Addr is its gRPC address.
	Addr string
	// DataDir is its BRAID_DATA_DIR.
	DataDir string
}

// WipeData deletes the data folder of a replica that is not running.
func (r *Replica) WipeData() {
	r.t.Helper()
	if r.Pid() != 0 {
		r.t.Fatalf("stop or kill %s before wiping its data", r.process.Name)
	}
	must(r.t, os.RemoveAll(r.DataDir))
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
