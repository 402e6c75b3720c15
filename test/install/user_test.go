package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

// user has a home outside the checkout, a Kafka and a database, and no setting but those that keep tests apart.
type user struct {
	t                        *testing.T
	home, built, kafka, name string
	env                      []string
	db                       *harness.PostgresDB
}

func newUser(t *testing.T) *user {
	servers := harness.Shared(t)
	u := &user{t: t, home: filepath.Join(t.TempDir(), "my home"), kafka: servers.KafkaBrokers, name: servers.TopicPrefix(), db: servers.Postgres()}
	require.NoError(t, os.Mkdir(u.home, 0o700))
	for _, program := range append([]string{"braid"}, stack.Services...) {
		u.built = filepath.Dir(harness.Binary(t, program))
	}
	port, err := stack.FreePortRun(len(stack.Services))
	require.NoError(t, err)
	u.env = []string{
		"HOME=" + u.home, "PATH=" + filepath.Join(u.home, ".local/bin") + ":" + os.Getenv("PATH"), "BRAID_PREFIX=_" + u.name,
		"BRAID_LISTEN=" + stack.Loopback(port), "BRAID_ADDR=" + stack.Loopback(port),
	}
	for _, api := range []string{"REGISTRY", "PROXY", "CONNECT", "CONSOLE"} {
		u.env = append(u.env, "BRAID_"+api+"_LISTEN="+stack.Loopback(harness.FreePort(t)))
	}
	return u
}

// startPipeline joins two tables into files, with the database's password written inline.
func (u *user) startPipeline() {
	u.t.Helper()
	u.db.Exec(`CREATE TABLE people (id int PRIMARY KEY, name text); INSERT INTO people VALUES (1, 'Ada');
		CREATE TABLE pets (id int PRIMARY KEY, owner int); INSERT INTO pets VALUES (7, 1)`)
	require.NoError(u.t, os.WriteFile(filepath.Join(u.home, "pets.yaml"), fmt.Appendf(nil, `
name: %s
sources:
  db: {postgres: {url: %q}}
views:
  owned: SELECT pets.id, people.name FROM db.public.pets JOIN db.public.people ON people.id = pets.owner
sinks:
  owned: {from: owned, file: {path: owned}}
`, u.name, u.db.URL), 0o600))
	u.sh("braid apply -f pets.yaml")
	u.requireFiled("Ada")
	u.rename("Grace")
}

func (u *user) rename(to string) {
	u.t.Helper()
	u.db.Exec("UPDATE people SET name = $1", to)
	u.requireFiled(to)
}

func (u *user) requireFiled(name string) {
	u.t.Helper()
	filed := u.sh(fmt.Sprintf("braid wait %s --timeout %s; cat .local/state/braid/files/owned/*/*.jsonl", u.name, harness.Patience))
	require.Equal(u.t, 1, strings.Count(filed, `"id":7,"name":"`+name+`"`), filed)
}

// server is a run of `braid serve`.
type server struct {
	t       *testing.T
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// start runs a command line in the background, until the test ends at the latest.
func (u *user) start(line string) *server {
	u.t.Helper()
	log, err := os.CreateTemp(u.t.TempDir(), "serve")
	require.NoError(u.t, err)
	defer log.Close()
	s := &server{t: u.t, cmd: exec.Command("bash", "-c", "exec "+line), logFile: log.Name(), exited: make(chan struct{})}
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = u.home, u.env, log, log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the signal comes when this thread ends
		defer close(s.exited)
		started <- s.cmd.Start()
		_ = s.cmd.Wait() // exitCode tells
	}()
	require.NoError(u.t, <-started)
	u.t.Cleanup(func() {
		_ = s.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		if s.exitCode(); u.t.Failed() {
			u.t.Logf("the log of %s:\n%s", line, s.log())
		}
	})
	return s
}

// serve is start, and returns once the services are ready.
func (u *user) serve(line string) *server {
	u.t.Helper()
	s := u.start(line)
	eventuallySays(u.t, s.log, `serve: ready|\[serve\.`)
	require.Contains(u.t, s.log(), "serve: ready")
	return s
}

func (s *server) log() string { return read(s.t, s.logFile) }

func (s *server) exitCode() int {
	s.t.Helper()
	select {
	case <-s.exited:
	case <-time.After(harness.Patience):
		s.t.Fatalf("braid serve is still running:\n%s", s.log())
	}
	return s.cmd.ProcessState.ExitCode()
}

// children returns the ids of the processes that it has started for the services that match.
func (s *server) children(pattern string) (pids []int) {
	for _, m := range regexp.MustCompile(`serve: started `+pattern+` pid=(\d+)`).FindAllStringSubmatch(s.log(), -1) {
		pid, err := strconv.Atoi(m[1])
		require.NoError(s.t, err)
		pids = append(pids, pid)
	}
	return pids
}

func (s *server) childrenGone() error {
	for _, pid := range s.children(`\S+`) {
		// A process that has ended has no program, even before it is reaped.
		if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); strings.HasPrefix(program, s.cmd.Dir) {
			return fmt.Errorf("%s is still running", program)
		}
	}
	return nil
}
