package harness

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"braid/test/stack"
)

// Deployment is a test's own Braid: the real service binaries, as processes.
type Deployment struct {
	// Name is unique. Use it as, or in, the name of each pipeline and topic:
	// topics and groups whose names contain it are removed when the test ends.
	Name string
	// Prefix is the deployment's BRAID_PREFIX, and Key its BRAID_KEY.
	Prefix, Key string
	// Addr is control's gRPC address.
	Addr string
	// RegistryURL is where control serves the schema registry, and ConnectURL Kafka Connect's API.
	RegistryURL, ConnectURL string
	// ProxyURL is where control serves records over HTTP, and ConsoleURL the console.
	ProxyURL, ConsoleURL string
	// Servers are the servers that it runs beside.
	Servers *Servers

	t        testing.TB
	dir      string
	programs string
	services []string
	env      []string
	replicas map[string][]*Replica
}

// Option changes how Deploy starts the services.
type Option func(*Deployment)

// Only starts just the named services, such as stack.Control.
func Only(services ...string) Option { return func(d *Deployment) { d.services = services } }

// Env gives every service further NAME=value settings, such as secrets.
func Env(settings ...string) Option {
	return func(d *Deployment) { d.env = append(d.env, settings...) }
}

// Programs takes the services and the braid command from a folder, in place of this build's.
func Programs(dir string) Option { return func(d *Deployment) { d.programs = dir } }

func (d *Deployment) binary(name string) string {
	d.t.Helper()
	if d.programs != "" {
		return filepath.Join(d.programs, name)
	}
	return Binary(d.t, name)
}

// Deploy starts one replica of each basic service beside the shared servers.
func Deploy(t testing.TB, options ...Option) *Deployment {
	t.Helper()
	return Shared(t).Deploy(options...)
}

// Deploy starts one replica of each basic service, and returns once all are serving.
// If the test fails, it shows the end of their logs.
func (s *Servers) Deploy(options ...Option) *Deployment {
	s.t.Helper()
	name := s.TopicPrefix()
	d := &Deployment{
		Name: name, Prefix: "_" + name, Key: rand.Text() + rand.Text(), Servers: s,
		t: s.t, dir: s.t.TempDir(), services: stack.Basic, replicas: map[string][]*Replica{},
	}
	for _, option := range options {
		option(d)
	}
	s.t.Cleanup(d.close)
	var starting errgroup.Group
	for _, service := range d.services {
		replica := d.NewReplica(service)
		starting.Go(func() error { return replica.process.Start(background) })
	}
	must(s.t, starting.Wait())
	return d
}

// NewReplica prepares one more replica of a service, with further NAME=value settings, without starting it.
func (d *Deployment) NewReplica(service string, settings ...string) *Replica {
	d.t.Helper()
	spec := stack.Service{
		Name: fmt.Sprint(service, "-", len(d.replicas[service])+1), Dir: d.dir,
		Binary: d.binary(service), Port: FreePort(d.t), Servers: d.Servers.Addresses,
		Env: slices.Concat([]string{"BRAID_PREFIX=" + d.Prefix, "BRAID_KEY=" + d.Key}, d.env, settings),
	}
	if service == stack.Control {
		spec.RegistryPort, spec.ConnectPort = FreePort(d.t), FreePort(d.t)
		spec.ProxyPort, spec.ConsolePort = FreePort(d.t), FreePort(d.t)
		if d.Addr == "" {
			d.ProxyURL, d.ConsoleURL = "http://"+stack.Loopback(spec.ProxyPort), "http://"+stack.Loopback(spec.ConsolePort)
			d.Addr, d.RegistryURL = stack.Loopback(spec.Port), "http://"+stack.Loopback(spec.RegistryPort)
			d.ConnectURL = "http://" + stack.Loopback(spec.ConnectPort)
		}
	}
	replica := &Replica{Process: Process{t: d.t, process: spec.Process()}, Addr: stack.Loopback(spec.Port), DataDir: spec.DataDir()}
	d.replicas[service] = append(d.replicas[service], replica)
	return replica
}

// AddReplica starts one more replica of a service.
func (d *Deployment) AddReplica(service string, settings ...string) *Replica {
	d.t.Helper()
	replica := d.NewReplica(service, settings...)
	replica.Start()
	return replica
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

// Service returns the first replica of a service.
func (d *Deployment) Service(name string) *Replica {
	d.t.Helper()
	if len(d.replicas[name]) == 0 {
		d.t.Fatalf("the deployment has no %s", name)
	}
	return d.replicas[name][0]
}

// FreePort returns a loopback port that no other test will get.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := stack.FreePort()
	must(t, err)
	return port
}

func (d *Deployment) close() {
	for _, replicas := range d.replicas {
		for _, replica := range replicas {
			if err := replica.process.Kill(); err != nil {
				d.t.Errorf("%v", err)
			}
			if log := "\n" + replica.Log(); strings.Contains(log, "\npanic: ") || strings.Contains(log, "\nfatal error: ") {
				d.t.Errorf("%s crashed:%s", replica.process.Name, log)
			}
		}
	}
	if !d.t.Failed() {
		return
	}
	for _, replicas := range d.replicas {
		for _, replica := range replicas {
			d.t.Logf("the end of the log of %s:\n%s", replica.process.Name, replica.process.LogTail(40))
		}
	}
}

// Result is what a run of the braid command printed and returned.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Output returns both streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Command prepares a run of the braid command against this deployment, for
// tests that read its output while it runs. It is killed when ctx ends.
func (d *Deployment) Command(ctx context.Context, args ...string) *exec.Cmd {
	d.t.Helper()
	cmd := exec.CommandContext(ctx, d.binary("braid"), args...)
	cmd.Dir = d.dir
	cmd.Env = append([]string{"BRAID_ADDR=" + d.Addr}, d.env...)
	return cmd
}

// Braid runs the braid command to its end, whatever its exit code.
func (d *Deployment) Braid(args ...string) Result {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(background, 10*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := d.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(d.t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// MustBraid runs the braid command, fails the test unless it succeeds, and returns its standard output.
func (d *Deployment) MustBraid(args ...string) string {
	d.t.Helper()
	result := d.Braid(args...)
	if result.Code != 0 {
		d.t.Fatalf("braid %s exited with %d:\n%s", strings.Join(args, " "), result.Code, result.Output())
	}
	return result.Stdout
}

// File writes a pipeline file and returns the name to give to 'braid -f'.
func (d *Deployment) File(text string) string {
	d.t.Helper()
	const name = "pipeline.yaml"
	must(d.t, os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600))
	return name
}

// Apply runs 'braid apply' on a pipeline file's text, and fails the test unless it succeeds.
func (d *Deployment) Apply(text string, flags ...string) string {
	d.t.Helper()
	return d.MustBraid(append([]string{"apply", "-f", d.File(text)}, flags...)...)
}

// Wait runs 'braid wait', and fails the test unless it succeeds.
func (d *Deployment) Wait(pipeline string) {
	d.t.Helper()
	d.MustBraid("wait", pipeline, "--timeout", Patience.String())
}
