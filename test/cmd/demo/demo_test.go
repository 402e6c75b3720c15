package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

// user runs the stack's programs as someone at a shell would.
type user struct {
	t     *testing.T
	stack *stack.Stack
}

// newUser starts what `make up` does on free ports, which ends with the test.
func newUser(t *testing.T) *user {
	s, err := stack.Open(t.TempDir())
	if err == nil {
		s.Ports, err = stack.FreePorts()
	}
	if err != nil {
		t.Fatal(err)
	}
	if !harness.Shared(t).Simulated() {
		s.RealMSSQL = harness.MSSQL(t).URL
	}
	for _, program := range slices.Concat(stack.Services, []string{stack.MSSQL, stack.TraceRelay, "braid", "stack", "demo"}) {
		s.Bin = filepath.Dir(harness.Binary(t, program))
	}
	t.Cleanup(func() {
		if t.Failed() {
			for _, name := range stack.Services {
				t.Logf("the end of the log of %s:\n%s", name, s.Process(name).LogTail(25))
			}
		}
		if err := s.Destroy(); err != nil {
			t.Error(err)
		}
	})
	usual := slices.DeleteFunc(s.Names(), func(name string) bool { return slices.Contains(stack.OnRequest, name) })
	if err := s.Start(t.Context(), usual...); err != nil {
		t.Fatal(err)
	}
	return &user{t, s}
}

func (u *user) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), "bash", "-ec", "source \"$0\"\n"+script, filepath.Join(u.stack.Dir, "env"))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "BRAID_CACHE=" + filepath.Join(harness.Tool(u.t, "psql"), "../../..")}
	return cmd
}

func (u *user) run(script string) string {
	u.t.Helper()
	out, err := u.command(script).CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// expectOrders waits for the pipeline, and then checks which orders match a filter.
func (u *user) expectOrders(filter, want string) {
	u.t.Helper()
	u.run("braid wait orders --timeout 2m")
	ids := u.run(fmt.Sprintf(`mongoexport --quiet --uri "$MONGO_URL" -d ordersdb -c orders -q '%s' --sort '{"_id": 1}' --type csv -f _id --noHeaderLine`, filter))
	if got := strings.Join(strings.Fields(ids), " "); got != want {
		u.t.Fatalf("the orders that match %s are %q, want %q", filter, got, want)
	}
}

func (u *user) expectText(text string, wanted ...string) {
	u.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			u.t.Fatalf("%q is missing from:\n%s", want, text)
		}
	}
}

// expectTrace checks that the link in the demo's output leads to a trace through every stage.
func (u *user) expectTrace(output string) (id string) {
	u.t.Helper()
	link := regexp.MustCompile(`(http://\S+)/trace/(\w+)`).FindStringSubmatch(output)
	if link == nil {
		u.t.Fatalf("no link to a trace in:\n%s", output)
	}
	traces, err := searchTraces(u.t.Context(), link[1]+"/api/traces/"+link[2])
	if err != nil || len(traces) != 1 {
		u.t.Fatalf("%s leads to %d traces: %v", link[0], len(traces), err)
	}
	u.expectText(fmt.Sprint(traces[0].Processes), "capture-mssql", "joiner", "mongo-sink")
	return link[2]
}

func TestDemo(t *testing.T) {
	u := newUser(t)
	const all, joined = "1 2 3 4 5 6 7 8 9 10 11 12", `{"surname": {"$ne": null}, "price": {"$ne": null}}`

	first := u.run("stack up && demo")
	u.expectText(first, u.stack.Addresses().DescribeMSSQL(), u.stack.ConsoleURL(), `"surname": "Lovelace"`, `"productname": "Brass slide rule"`, `"48.00"`)
	u.expectOrders(joined, all)
	u.expectOrders(`{"surname": "Lovelace"}`, "1 4 10")

	joiner := u.run("stack pid joiner")
	second := u.run("stack up && demo")
	u.expectText(second, `"surname": "Byron"`)
	u.expectOrders(joined, all)
	if u.expectTrace(first) == u.expectTrace(second) {
		t.Error("the second run shows the first run's trace")
	}
	if u.run("stack pid joiner") != joiner {
		t.Error("'up' restarted a service that had not changed")
	}

	toPaste := regexp.MustCompile(`(?m)^  (source|sqlcmd|braid|mongoexport|grpcurl) .*$`).FindAllString(second, -1)
	u.expectText(u.run(strings.Join(toPaste, "\n")), `"surname":"King"`, "RUNNING")
	u.expectOrders(`{"surname": "King"}`, "1 4 10")

	u.run(`psql "$POSTGRES_URL" -c 'UPDATE products SET price = 52.25 WHERE id = 3'`)
	u.expectOrders(`{"price": {"$numberDecimal": "52.25"}}`, "1 5 12")
	u.run(`sqlcmd -b -Q 'DELETE FROM dbo.Orders WHERE id = 2'`)
	u.expectOrders(`{"_id": {"$lte": 3}}`, "1 3")

	u.keepOrderingUntil("placed order 14")
	u.expectOrders(`{"_id": {"$in": [13, 14]}, "price": {"$ne": null}}`, "13 14")

	u.run("BRAID_SECRET_MINE=mine stack start control")
	environment, _ := os.ReadFile("/proc/" + strings.TrimSpace(u.run("stack pid control")) + "/environ")
	u.expectText(string(environment), "BRAID_SECRET_MINE=mine\x00")

	if u.stack.RealMSSQL == "" { // the simulator forgets its tables when it stops
		u.expectText(u.run("stack kill mssql-sim && stack start mssql-sim && demo"), "starts afresh")
		u.expectOrders(joined, all)
	}
}

// keepOrderingUntil runs 'demo -keep' until it prints some text, and then presses Ctrl-C.
func (u *user) keepOrderingUntil(text string) {
	u.t.Helper()
	cmd := u.command("exec timeout 120 demo -keep 2>&1")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		u.t.Fatal(err)
	}
	var printed strings.Builder
	for lines := bufio.NewScanner(out); lines.Scan(); {
		fmt.Fprintln(&printed, lines.Text())
		if strings.Contains(lines.Text(), text) {
			_ = cmd.Process.Signal(os.Interrupt) // Wait reports the outcome
		}
	}
	if err := cmd.Wait(); err != nil {
		u.t.Fatalf("demo -keep: %v\n%s", err, &printed)
	}
}
