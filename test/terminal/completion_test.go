package terminal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/manual"
	"braid/test/stack"
)

// noFiles ends an answer that tells the shell to offer no files.
const noFiles = ":4\n"

// path leads to braid and to the system's programs.
func path(t *testing.T) string {
	t.Helper()
	return "PATH=" + strings.Join([]string{filepath.Dir(harness.Binary(t, "braid")), filepath.Dir(harness.Tool(t, "psql")), os.Getenv("PATH")}, ":")
}

// completes tests what a shell is offered. One press of Tab may run out of time on a busy machine.
func completes(t *testing.T, d *harness.Deployment, want string, line ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := d.MustBraid(append([]string{"__complete"}, line...)...); got != want+noFiles {
			return fmt.Errorf("%q completes to %q, want %q", line, got, want)
		}
		return nil
	})
}

func TestCompletionIsSilentWithoutControl(t *testing.T) {
	t.Parallel()
	frozen := startSlowControl(t)
	for _, addr := range []string{frozen.addr, stack.Loopback(harness.FreePort(t))} {
		command := frozen.command(t, "__complete", "wait", "--addr", addr, "")
		var stderr strings.Builder
		command.Stderr = &stderr
		stdout, err := command.Output()
		require.NoError(t, err)
		assert.Equal(t, noFiles, string(stdout))
		assert.Equal(t, "Completion ended with directive: ShellCompDirectiveNoFileComp\n", stderr.String())
	}
}

func TestScriptsAndSchemaNeedNoControl(t *testing.T) {
	t.Parallel()
	env := []string{path(t), "BRAID_ADDR=" + stack.Loopback(harness.FreePort(t))}
	assert.Equal(t, read(t, committedSchema), manual.Run(t, t.TempDir(), env, "braid schema"))
	assert.Contains(t, manual.Run(t, t.TempDir(), env, "braid completion zsh"), "#compdef braid")
	assert.Contains(t, manual.Run(t, t.TempDir(), env, "braid completion fish"), "complete -c braid")
	// The first function is the one that the script needs of the package bash-completion.
	assert.Equal(t, "mssql mysql mongo\n", manual.Run(t, t.TempDir(), env, `set +e
		_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}") cword=$COMP_CWORD cur=${COMP_WORDS[-1]} prev=${COMP_WORDS[-2]}; }
		source <(braid completion bash)
		COMP_WORDS=(braid init --source-kind m) COMP_CWORD=3
		__start_braid 2>/dev/null
		echo "${COMPREPLY[*]}"`))
}
