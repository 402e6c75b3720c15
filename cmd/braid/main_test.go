package main

import (
	"strings"
	"testing"
)

func TestReadFileDecodes(t *testing.T) {
	for written, want := range map[string]string{
		"a: é":                            "a: é",
		"\xef\xbb\xbfa: é":                "a: é",
		"\xff\xfea\x00:\x00 \x00\xe9\x00": "a: é",
		"\xfe\xff\x00a\x00:\x00 \x00\xe9": "a: é",
		"a: \xe9":                         "a: \ufffd",
		"\xef\xbb\xbfa: \xe9":             "a: \ufffd",
	} {
		if file, err := (&cli{in: strings.NewReader(written)}).readFile("-"); err != nil || file.Text != want {
			t.Errorf("%q: got %v, %v", written, file, err)
		}
	}
}

// None of these gets as far as calling control.
func TestWrongUse(t *testing.T) {
	for _, c := range []struct {
		args, says string
		code       int
	}{
		{"aply", "apply", exitUsage},
		{"apply", `"file" not set`, exitUsage},
		{"wait p --timeout 5", "missing unit", exitUsage},
		{"snapshot p", "usage: braid snapshot NAME TABLE", exitUsage},
		{"wait", "an argument is missing", exitUsage},
		{"init p postgres://u:pw@db", "too many arguments [cli.usage]", exitUsage},
		{"completion ksh", "name a shell", exitUsage},
		{"__complete serve control join", "joiner", 0},
		{"deadletters p --retry --discard", "retry", exitUsage},
		{"deadletters p abc --retry", "leave out the id", exitUsage},
		{"serve joyner", "none of the services control, capture-postgres", exitUsage},
		{"check -f absent.yaml", "no such file", exitProblem},
		{"check --json -f absent.yaml", `{"problems":[{"code":"file.unreadable"`, exitProblem},
	} {
		var out strings.Builder
		code := (&cli{out: &out, errOut: &out}).run(t.Context(), strings.Fields(c.args))
		if code != c.code || !strings.Contains(out.String(), c.says) {
			t.Errorf("braid %s exited with %d, want %d and %q: %s", c.args, code, c.code, c.says, &out)
		}
	}
}
