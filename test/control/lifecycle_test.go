package control_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"braid/test/harness"
	"braid/test/stack"
)

func TestEverydayCommands(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	s.start(copied)
	s.holds("out", ada, bo)
	s.reaches("RUNNING", "source.db", "sink.out")

	tail := s.Command(t.Context(), s.on("tail", "people", "--limit", "2")...)
	var changes strings.Builder
	tail.Stdout = &changes
	notices, err := tail.StderrPipe()
	if err != nil || tail.Start() != nil {
		t.Fatal("cannot start tail", err)
	}
	if line, _ := bufio.NewReader(notices).ReadString('\n'); !strings.HasPrefix(line, "Waiting for changes") {
		t.Fatalf("tail said %q", line)
	}

	s.MustBraid(s.on("pause")...)
	s.pg.Exec("UPDATE people SET age = 5 WHERE id = 2; DELETE FROM people WHERE id = 2")
	s.reaches("PAUSED")
	s.expect(1, s.on("wait"), "braid resume")
	s.expect(0, s.with("apply", copied), "unchanged")
	s.holds("out", ada, bo)
	s.MustBraid(s.on("resume")...)
	s.Wait(s.Name)
	s.holds("out", ada)
	if err := tail.Wait(); err != nil || !strings.HasPrefix(changes.String(), `{"op":"update","key":{"id":2},"row":{"id":2,"name":"Bo","age":5},`) ||
		!strings.Contains(changes.String(), "\n"+`{"op":"delete","key":{"id":2},`) {
		t.Errorf("tail printed %s, %v", &changes, err)
	}

	s.expect(1, s.on("snapshot", "public.peple"), `did you mean "db.public.people"?`)
	s.expect(0, s.on("snapshot", "public.people"), "copying db.public.people")
	s.Wait(s.Name)
	if out := s.MustBraid(s.on("tail", "--no-follow")...); strings.Count(out, `{"op":"read","key":{"id":1}`) != 2 {
		t.Errorf("want row 1 read twice, got %s", out)
	}

	if s.subjects() == "[]" {
		t.Error("the registry has no subjects")
	}
	s.expect(0, s.on("delete"), "deleted")
	s.leftNoTrace()
	s.holds("out", ada)
	if got := s.subjects(); got != "[]" {
		t.Errorf("the registry still has %s", got)
	}

	// The name can be used again, but the data is no longer Braid's.
	s.pg.Exec("INSERT INTO people VALUES (2, 'Bo', 4)")
	s.expect(1, s.with("apply", copied), "adopt")
	s.start(copied + "    adopt: true\n")
	s.holds("out", ada, bo)
}

func (s *shop) subjects() string {
	response, err := http.Get(s.RegistryURL + "/subjects")
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return strings.TrimSpace(string(body))
}

func TestControlGoesDown(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	control, sink := s.Service(stack.Control), s.Service(stack.MongoSink)
	s.start(copied)
	control.Kill()
	s.expect(3, []string{"status"}, "cannot reach control at "+s.Addr+": connection refused")
	s.pg.Exec("DELETE FROM people WHERE id = 2")
	s.comesToHold("out", ada)

	// The frozen sink keeps delete from finishing before control is killed.
	control.Start()
	sink.Freeze()
	deleting := s.Command(t.Context(), s.on("delete")...)
	if err := deleting.Start(); err != nil {
		t.Fatal(err)
	}
	s.reaches("DELETING")
	s.expect(1, s.with("apply", copied), "is being deleted")
	control.Kill()
	if err := deleting.Wait(); err == nil {
		t.Fatal("delete succeeded without control")
	}
	sink.Thaw()
	control.Start()
	harness.Eventually(t, func() error {
		if out := s.MustBraid("status"); !strings.Contains(out, "no pipelines") {
			return fmt.Errorf("status says %s", out)
		}
		return nil
	})
	s.leftNoTrace()
}

func TestMissingAndFrozenReplicas(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	s.start(copied)
	s.AddReplica(stack.CapturePostgres).Freeze()
	s.Service(stack.MongoSink).Stop()
	s.reaches("STALLED", "sink.out: no mongo-sink service is running")
	harness.Eventually(t, func() error {
		if result := s.Braid(s.on("wait", "--timeout", "1s")...); result.Code != 4 || !strings.Contains(result.Stderr, "waiting for sink.out: no mongo-sink") {
			return fmt.Errorf("wait exited with %d: %s", result.Code, result.Output())
		}
		return nil
	})

	s.Service(stack.MongoSink).Start()
	s.AddReplica(stack.MongoSink)
	s.pg.Exec("DELETE FROM people WHERE id = 1")
	s.Wait(s.Name)
	s.holds("out", bo)
	s.expect(0, s.with("check", copied), "no problems")
}

func TestDeleteWhenADatabaseIsGone(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	s.start(copied)
	s.pg.AdminExec("ALTER ROLE " + s.pg.Name + " NOLOGIN")
	s.expect(1, s.on("delete"), "cannot clean up after source.db", "--abandon")
	s.reaches("DELETING", "cannot clean up after source.db")
	s.expect(0, s.on("delete", "--abandon"), "deleted", "Abandoned", "slot")
	s.expect(0, []string{"status"}, "no pipelines")
}

func TestTokenGuardsBothAPIs(t *testing.T) {
	t.Parallel()
	s := &shop{t: t, Deployment: harness.Deploy(t, harness.Only(stack.Control), harness.Env("BRAID_TOKEN=open sesame"))}
	s.expect(0, []string{"status"}, "no pipelines")
	stranger := s.Command(t.Context(), "status")
	stranger.Env = append(stranger.Env, "BRAID_TOKEN=")
	if out, err := stranger.CombinedOutput(); err == nil || !strings.Contains(string(out), "set BRAID_TOKEN") {
		t.Errorf("without the token, status gave %s, %v", out, err)
	}
	if got := s.subjects(); !strings.Contains(got, `"error_code":401`) {
		t.Errorf("without the token, the registry gave %s", got)
	}
	s.RegistryURL = strings.Replace(s.RegistryURL, "://", "://braid:open%20sesame@", 1)
	if got := s.subjects(); got != "[]" {
		t.Errorf("with the token, the registry gave %s", got)
	}
}
