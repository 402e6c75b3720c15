package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"braid/pkg/problem"
)

func TestEachServiceGetsPortsOfItsOwn(t *testing.T) {
	t.Setenv("BRAID_LISTEN", "")
	t.Setenv("BRAID_ADVERTISE", "[::1]:17400")
	t.Setenv("BRAID_METRICS_LISTEN", ":9464")
	got, err := addressSettings(slices.Index(services, "joiner"))
	if want := []string{"BRAID_LISTEN=127.0.0.1:7403", "BRAID_ADVERTISE=[::1]:17403", "BRAID_METRICS_LISTEN=:9467"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, wrong := range []string{"7400", "localhost", "localhost:0", "localhost:http", "localhost:65530"} {
		t.Setenv("BRAID_LISTEN", wrong)
		if _, err := addressSettings(0); problem.As(err) == nil || !strings.Contains(err.Error(), "BRAID_LISTEN="+wrong) {
			t.Errorf("%s: %v", wrong, err)
		}
	}
}

func TestTheUsersOwnStateSettingsStand(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("XDG_STATE_HOME", dir)
	t.Setenv("BRAID_KEY", "mine")
	t.Setenv("BRAID_FILE_ROOT", "mine")
	t.Setenv("BRAID_DATA_DIR", "")
	got, err := stateSettings("")
	if err != nil || !slices.Equal(got, []string{"BRAID_DATA_DIR=" + filepath.Join(dir, "braid", "cache")}) {
		t.Errorf("got %q, %v", got, err)
	}
	if made, err := os.ReadDir(filepath.Join(dir, "braid")); err != nil || len(made) > 0 {
		t.Errorf("made %v, %v", made, err)
	}
}

func TestJournal(t *testing.T) {
	const failure = `{"time":"2027-01-02T15:04:05.1Z","level":"ERROR","msg":"cannot run","service":"joiner","n":9007199254740993,"code":"a.b","error":"no","fix":"yes"}` + "\n"
	for _, c := range []struct {
		asJSON     bool
		line, want string
	}{
		{false, failure, "2027-01-02 15:04:05 ERROR joiner: cannot run: no [a.b] n=9007199254740993\n    fix: yes\n"},
		{true, failure, failure},
		{false, "panic: oh", " joiner: panic: oh\n"},
		{false, "null\n", " joiner: null\n"},
		{true, "panic: oh\n", `"msg":"panic: oh","service":"joiner"`},
	} {
		var out strings.Builder
		if newJournal(&out, c.asJSON).pass("joiner", []byte(c.line)); !strings.Contains(out.String(), c.want) {
			t.Errorf("%q gave %q", c.line, &out)
		}
	}
}
