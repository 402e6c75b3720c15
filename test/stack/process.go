package stack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
	probeTimeout = 3 * time.Second
	pollInterval = 25 * time.Millisecond
)

// Process is one long-running program. All that is known about a running one is
// in its pid file, so any later command can control what an earlier one started.
type Process struct {
	// Name names the process in messages, and its pid and log files.
	Name string
	// Env holds the program's settings as NAME=value; of two with one name, the later wins.
	Env []string

	dir        string // holds run/NAME.pid and logs/NAME.log
	argv       []string
	ports      []int
	user       *syscall.Credential
	detached   bool           // outlives the program that starts it
	service    bool           // one of Braid's own
	stopSignal syscall.Signal // SIGTERM when zero
	prepare    func(context.Context) error
	ready      func(context.Context) error
}

// LogFile is where the process's output goes, across restarts.
func (p *Process) LogFile() string { return filepath.Join(p.dir, "logs", p.Name+".log") }

func (p *Process) pidFile() string { return filepath.Join(p.dir, "run", p.Name+".pid") }

// Pid returns the id of the running process, or 0.
func (p *Process) Pid() int {
	saved, _ := os.ReadFile(p.pidFile())
	pidText, born, _ := strings.Cut(strings.TrimSpace(string(saved)), " ")
	pid, err := strconv.Atoi(pidText)
	if err != nil || born == "" || birth(pid) != born {
		return 0
	}
	return pid
}

// birth tells a process from a later one with the same id. It is empty once the
// process has let go of its files and ports.
func birth(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	const state, threads, startTime = 0, 17, 19 // fields after the command name
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startTime || fields[state] == "Z" && fields[threads] == "1" {
		return ""
	}
	return fields[startTime]
}

// Start runs the program unless it is running, and returns once it answers.
func (p *Process) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if p.Pid() == 0 {
		if err := p.checkPorts(); err != nil {
			return err
		}
		if p.prepare != nil {
			if err := p.prepare(ctx); err != nil {
				return fmt.Errorf("prepare %s: %w", p.Name, err)
			}
		}
		if err := p.launch(); err != nil {
			return fmt.Errorf("start %s: %w", p.Name, err)
		}
	}
	return p.awaitReady(ctx)
}

// ErrPortTaken means that another program listens where a process of the stack should.
var ErrPortTaken = errors.New("is taken by another program")

func (p *Process) checkPorts() error {
	var taken []error
	for _, port := range p.ports {
		if !portFree(port) {
			taken = append(taken, fmt.Errorf("port %d, which %s needs, %w", port, p.Name, ErrPortTaken))
		}
	}
	return errors.Join(taken...)
}

func (p *Process) launch() error {
	for _, file := range []string{p.LogFile(), p.pidFile()} {
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(p.LogFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := command(context.Background(), p.user, p.argv...)
	cmd.Env = append(cmd.Env, p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	// Linux shares the processor between sessions first. With one each, the many
	// services of a test run would starve the servers, MongoDB above all.
	cmd.SysProcAttr.Setsid = p.detached || !p.service
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid
	if !p.detached {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the starting thread ends, so hold that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // the pid file and the log say how it went
	}()
	if err := <-started; err != nil {
		return err
	}
	pid := cmd.Process.Pid
	return os.WriteFile(p.pidFile(), fmt.Appendf(nil, "%d %s\n", pid, birth(pid)), 0o644)
}

// command keeps the caller's settings, such as PGPORT or BRAID_TOKEN, away from the program.
func command(ctx context.Context, user *syscall.Credential, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	cmd.Env = []string{}
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "JAVA_TOOL_OPTIONS"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// Command prepares one run of the process's program, with its settings and further arguments.
func (p *Process) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := command(ctx, p.user, p.argv...)
	cmd.Args, cmd.Env = append(cmd.Args, args...), append(cmd.Env, p.Env...)
	return cmd
}

// runOnce runs a set-up program to its end.
func runOnce(ctx context.Context, user *syscall.Credential, argv ...string) error {
	if out, err := command(ctx, user, argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(argv[0]), err, out)
	}
	return nil
}

func (p *Process) awaitReady(ctx context.Context) error {
	for {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		err := p.ready(probe)
		cancel()
		switch {
		case p.Pid() == 0:
			return fmt.Errorf("%s stopped while starting. The end of %s:\n%s", p.Name, p.LogFile(), p.LogTail(15))
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%s does not answer (%w). The end of %s:\n%s", p.Name, err, p.LogFile(), p.LogTail(15))
		}
		time.Sleep(4 * pollInterval)
	}
}

// ErrKilled means that a process did not end when asked to, and was killed.
var ErrKilled = errors.New("was killed")

// Stop asks the process to end and returns once it has.
func (p *Process) Stop() error {
	signal := p.stopSignal
	if signal == 0 {
		signal = syscall.SIGTERM
	}
	// A frozen process has to run to handle the signal.
	if err := errors.Join(p.Signal(signal), p.Signal(syscall.SIGCONT)); err != nil {
		return err
	}
	if eventually(func() bool { return p.Pid() == 0 }) {
		return nil
	}
	if err := p.Kill(); err != nil {
		return err
	}
	return fmt.Errorf("%s did not stop within %s and %w", p.Name, stopTimeout, ErrKilled)
}

// Kill ends the process as a crash would and returns once it is gone.
func (p *Process) Kill() error {
	// PostgreSQL does not start again while a child of its last run lives.
	children := childrenOf(p.Pid())
	if err := p.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	gone := eventually(func() bool {
		for child, born := range children {
			if birth(child) != born || syscall.Kill(child, syscall.SIGKILL) != nil {
				delete(children, child)
			}
		}
		return p.Pid() == 0 && len(children) == 0
	})
	if !gone {
		return fmt.Errorf("%s is still running after SIGKILL", p.Name)
	}
	return nil
}

// childrenOf returns the id and birth of each running child of a process.
func childrenOf(pid int) map[int]string {
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	children := map[int]string{}
	for _, field := range strings.Fields(string(list)) {
		if child, err := strconv.Atoi(field); err == nil {
			if born := birth(child); born != "" {
				children[child] = born
			}
		}
	}
	return children
}

// Signal sends a signal to the process if it is running.
func (p *Process) Signal(signal syscall.Signal) error {
	pid := p.Pid()
	if pid == 0 {
		return nil
	}
	if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal %s (pid %d): %w", p.Name, pid, err)
	}
	return nil
}

// eventually reports whether done comes true within stopTimeout.
func eventually(done func() bool) bool {
	for deadline := time.Now().Add(stopTimeout); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// PeakRSS returns the most memory that the running process has held, in bytes.
func (p *Process) PeakRSS() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	if err != nil {
		return 0, fmt.Errorf("%s is not running", p.Name)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("read the peak memory of %s: %w", p.Name, err)
	}
	return kib << 10, nil
}

// LogTail returns the last lines of the process's output.
func (p *Process) LogTail(lines int) string {
	text, _ := os.ReadFile(p.LogFile())
	all := strings.Split(strings.TrimRight(string(text), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// accepts is the readiness probe of a program that listens only once it is ready.
func accepts(port int) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", Loopback(port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
