package stack

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStack(t *testing.T) *Stack {
	t.Helper()
	s, err := Open(filepath.Join(t.TempDir(), "it's a stäck"))
	check(t, err)
	s.Ports, err = FreePorts()
	check(t, err)
	t.Cleanup(func() { check(t, s.Destroy()) })
	return s
}

func TestRealMSSQL(t *testing.T) {
	const simulator = "sqlserver://sa:pw@127.0.0.1:1433?database=crm"
	for _, c := range []struct{ name, given, want string }{
		{"unset", "", ""},
		{"from a sourced env file", simulator, ""},
		{"with a database", "sqlserver://u:pw@127.0.0.1:9?database=mine", "sqlserver://u:pw@127.0.0.1:9?database=mine"},
		{"without a database", "sqlserver://u:pw@127.0.0.1:9?encrypt=true", "sqlserver://u:pw@127.0.0.1:9?database=crm&encrypt=true"},
		{"on master", "sqlserver://u:pw@127.0.0.1:9?database=Master", "sqlserver://u:pw@127.0.0.1:9?database=crm"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("BRAID_SIMULATOR_URL", simulator)
			t.Setenv("MSSQL_URL", c.given)
			if got, err := RealMSSQL(); got != c.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
	t.Setenv("MSSQL_URL", "sqlserver://u:100%secret@127.0.0.1:9")
	if _, err := RealMSSQL(); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a malformed URL must be refused without showing its password; got %v", err)
	}
}

func TestEnvFileKeepsTextAsText(t *testing.T) {
	s := newStack(t)
	s.RealMSSQL = "sqlserver://u:it's$HOME;@127.0.0.1:9?database=a&encrypt=true"
	check(t, s.save())
	out, err := exec.Command("sh", "-c", `. "$0" && printf '%s\n' "$MSSQL_URL" "$SQLCMDPASSWORD" "$(command -v grpcurl)"`, s.envFile()).Output()
	check(t, err)
	if want := fmt.Sprintf("%s\nit's$HOME;\n%s/bin/grpcurl\n", s.RealMSSQL, s.Dir); string(out) != want {
		t.Errorf("got:\n%swant:\n%s", out, want)
	}
	if slices.Contains(s.Names(), MSSQL) {
		t.Error("a stack with a real SQL Server has a simulator")
	}
}

func TestTakenPortStartsNothing(t *testing.T) {
	s := newStack(t)
	other, err := net.Listen("tcp", s.addr(Mongo))
	check(t, err)
	defer other.Close()
	err = s.Start(t.Context(), Postgres, Mongo)
	if want := fmt.Sprintf("port %d, which mongo needs, is taken by another program", s.Ports[Mongo]); !errors.Is(err, ErrPortTaken) || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if s.Exists() {
		t.Error("the stack was created")
	}
}

func TestFolderWithOtherFilesIsLeftAlone(t *testing.T) {
	s := newStack(t)
	file := filepath.Join(s.Dir, "notes.txt")
	check(t, os.Mkdir(s.Dir, 0o755))
	check(t, os.WriteFile(file, nil, 0o644))
	if err := s.Start(t.Context(), Jaeger); err == nil || !strings.Contains(err.Error(), "holds other files") {
		t.Errorf("got %v", err)
	}
	check(t, s.Destroy())
	if !exists(file) {
		t.Error("the user's file was removed")
	}
}

func TestReusedPidIsNotOurs(t *testing.T) {
	p := &Process{Name: "old", dir: t.TempDir()}
	check(t, os.Mkdir(filepath.Dir(p.pidFile()), 0o755))
	check(t, os.WriteFile(p.pidFile(), fmt.Appendf(nil, "%d 1\n", os.Getpid()), 0o644))
	if pid := p.Pid(); pid != 0 {
		t.Errorf("a pid file from before a reboot yields pid %d", pid)
	}
}

func TestEarlyExitShowsTheLog(t *testing.T) {
	port, err := FreePort()
	check(t, err)
	p := &Process{Name: "broken", dir: t.TempDir(), argv: []string{"sh", "-c", "echo bad setting; exit 1"}, ready: accepts(port)}
	if err := p.Start(t.Context()); err == nil || !strings.HasSuffix(err.Error(), "bad setting") {
		t.Errorf("got %v", err)
	}
}

func TestMongoFollowsNewPorts(t *testing.T) {
	s := newStack(t)
	check(t, s.Start(t.Context(), Mongo))
	check(t, s.Process(Mongo).Kill())
	var err error
	s.Ports, err = FreePorts()
	check(t, err)
	check(t, s.Start(t.Context(), Mongo))
}

func TestProbeDoesNotTakeThePortWhileChildrenStart(t *testing.T) {
	port, err := FreePort()
	check(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 50 {
			_ = exec.Command("true").Run()
		}
	}()
	for {
		if !portFree(port) {
			t.Fatal("an earlier probe holds the port")
		}
		select {
		case <-done:
			return
		default:
		}
	}
}
