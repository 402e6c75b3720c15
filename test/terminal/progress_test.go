package terminal

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/test/harness"
)

// slowControl is a control whose work goes on until the test has seen it, however busy the machine is.
type slowControl struct {
	api.UnimplementedControlServiceServer
	addr  string
	polls atomic.Int64
	end   chan struct{}
}

func startSlowControl(t *testing.T) *slowControl {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c, server := &slowControl{addr: listener.Addr().String(), end: make(chan struct{})}, grpc.NewServer()
	api.RegisterControlServiceServer(server, c)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	t.Cleanup(server.Stop)
	return c
}

func (c *slowControl) hold(ctx context.Context) error {
	select {
	case <-c.end:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *slowControl) GetStatus(context.Context, *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	done := 1000 * c.polls.Add(1)
	return &api.GetStatusResponse{Pipelines: []*api.PipelineStatus{{Name: "p", State: "SNAPSHOTTING", Units: []*api.UnitSummary{
		{Unit: "source.db", State: "LOADING", Tables: []*api.TableStatus{
			{Table: "public.done", Snapshot: api.SnapshotState_SNAPSHOT_STATE_DONE},
			{Table: "public.orders", Snapshot: api.SnapshotState_SNAPSHOT_STATE_COPYING, RowsCopied: 500_000 + done, RowsEstimated: 1_000_000},
		}},
		{Unit: "sink.out", State: "RUNNING", LagRecords: 900_000 - done, RecordsPerSecond: 1234},
	}}}}, nil
}

func (c *slowControl) Wait(ctx context.Context, _ *api.WaitRequest) (*api.WaitResponse, error) {
	return &api.WaitResponse{}, c.hold(ctx)
}

func (c *slowControl) ListNames(ctx context.Context, _ *api.ListNamesRequest) (*api.ListNamesResponse, error) {
	return &api.ListNamesResponse{}, c.hold(ctx)
}

func (c *slowControl) Verify(_ *api.VerifyRequest, stream api.ControlService_VerifyServer) error {
	for rows := int64(500_000); ; rows += 100 {
		progress := &api.VerifyProgress{Doing: "comparing sink out", Rows: rows, RowsEstimated: 1_000_000}
		if err := stream.Send(&api.VerifyResponse{News: &api.VerifyResponse_Progress{Progress: progress}}); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(stream.Context(), 100*time.Millisecond)
		err := c.hold(ctx)
		if cancel(); err == nil {
			return stream.Send(&api.VerifyResponse{News: &api.VerifyResponse_Report{Report: &api.VerifyReport{Name: "p", Verdict: "equal"}}})
		}
	}
}

func (c *slowControl) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.CommandContext(t.Context(), harness.Binary(t, "braid"), args...)
	command.Env = []string{"BRAID_ADDR=" + c.addr, "TERM=xterm"}
	return command
}

// transcript is what a running command has written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) await(t *testing.T, pattern string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if text := s.String(); !regexp.MustCompile(pattern).MatchString(text) {
			return fmt.Errorf("no %s in %q", pattern, text[max(0, len(text)-1000):])
		}
		return nil
	})
}

// atTerminal starts a command on a pseudo-terminal, but for any stream that it has already. finish returns its exit code.
func atTerminal(t *testing.T, command *exec.Cmd, columns uint16) (shown *transcript, finish func() int) {
	t.Helper()
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 24, Cols: columns})
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	shown, drained := &transcript{}, make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(shown, terminal) // it fails once the command has gone
	}()
	return shown, func() int {
		_ = command.Wait() // the code tells
		<-drained
		return command.ProcessState.ExitCode()
	}
}

var erasure = regexp.MustCompile(`^\x1b\[(\d+)A\x1b\[J`)

// screen returns what a terminal is left with. No line may wrap, or erasing would miss part of it.
func screen(t *testing.T, written string, columns int) string {
	t.Helper()
	var rows []string
	for line := range strings.Lines(written) {
		for m := erasure.FindStringSubmatch(line); m != nil; m = erasure.FindStringSubmatch(line) {
			up, _ := strconv.Atoi(m[1]) // the pattern admits only digits
			require.LessOrEqual(t, up, len(rows), "earlier output is erased")
			rows, line = rows[:len(rows)-up], line[len(m[0]):]
		}
		line = strings.TrimRight(line, "\r\n")
		assert.LessOrEqual(t, utf8.RuneCountInString(line), columns, line)
		rows = append(rows, line)
	}
	return strings.TrimSpace(strings.Join(rows, "\n"))
}

const (
	copying   = `copying db.public.orders: [\d,]+ of about 1,000,000 rows \(\d\d%\), [\d,]+/s, \w+ left`
	comparing = `comparing sink out: [\d,]+ of about 1,000,000 rows \(\d\d%\), [\d,]+/s, \w+ left`
	backlog   = `sink.out: [\d,]+ behind, 1,234/s, \w+ left`
	halfBar   = `\[=+>-+\] `
)

func TestBarsAtATerminal(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		command     string
		columns     uint16
		shows, ends string
	}{
		{"wait", 120, halfBar + copying + `\r\n.*` + backlog, "p: up to date"},
		{"wait", 30, `copying db.public.orders`, "p: up to date"},
		{"verify", 120, halfBar + comparing, "p: equal to its sources"},
	} {
		control := startSlowControl(t)
		shown, finish := atTerminal(t, control.command(t, c.command, "p"), c.columns)
		shown.await(t, c.shows)
		close(control.end)
		assert.Zero(t, finish())
		assert.Equal(t, c.ends, screen(t, shown.String(), int(c.columns)), "the bars are cleared")
	}
}

func TestInterruptClearsBarsAndStdoutStaysClean(t *testing.T) {
	t.Parallel()
	var stdout bytes.Buffer
	command := startSlowControl(t).command(t, "wait", "p")
	command.Stdout = &stdout
	shown, finish := atTerminal(t, command, 120)
	shown.await(t, halfBar)
	require.NoError(t, command.Process.Signal(os.Interrupt))
	assert.Equal(t, 130, finish())
	assert.Empty(t, screen(t, shown.String(), 120))
	assert.Empty(t, stdout.String())
}

func TestWatchShowsBars(t *testing.T) {
	t.Parallel()
	command := startSlowControl(t).command(t, "status", "--watch")
	shown, finish := atTerminal(t, command, 120)
	shown.await(t, halfBar+copying)
	require.NoError(t, command.Process.Signal(os.Interrupt))
	assert.Zero(t, finish())
}

func TestLinesOnAPipe(t *testing.T) {
	t.Parallel()
	control := startSlowControl(t)
	start := func(args ...string) (command *exec.Cmd, stdout, stderr *transcript) {
		command, stdout, stderr = control.command(t, args...), &transcript{}, &transcript{}
		command.Stdout, command.Stderr = stdout, stderr
		require.NoError(t, command.Start())
		return command, stdout, stderr
	}
	machine, machineOut, machineErr := start("wait", "p", "--json")
	wait, waitOut, waitErr := start("wait", "p")
	verify, verifyOut, verifyErr := start("verify", "p")
	waitErr.await(t, `(?m)^`+copying+`\n`+backlog+`\n`)
	verifyErr.await(t, `(?m)^`+comparing+`\n`)
	close(control.end)
	for _, command := range []*exec.Cmd{machine, wait, verify} {
		require.NoError(t, command.Wait())
	}
	assert.Equal(t, "{}\n", machineOut.String()+machineErr.String())
	assert.Equal(t, "p: up to date\n", waitOut.String())
	assert.Equal(t, "p: equal to its sources\n", verifyOut.String())
	assert.NotRegexp(t, `[\x1b\r\[]`, waitErr.String()+verifyErr.String())
}
