// Package manual lets tests run what the documentation tells a reader to type.
//
// Invariant: a test changes only the addresses that it names, and fails if the page no longer has one.
package manual

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/test/stack"
)

// patience bounds a whole script.
const patience = 5 * time.Minute

// Block is a fenced block of code.
type Block struct {
	Page string
	// Line is that of the opening fence, and Heading the last one before it, without its #.
	Line    int
	Heading string
	Text    string
}

// Pages lists the Markdown files at the top and in docs, examples and deploy, relative to the repository's root.
func Pages(t testing.TB) []string {
	t.Helper()
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md", "deploy/*/*.md"} {
		found, err := fs.Glob(os.DirFS(stack.Root()), pattern)
		require.NoError(t, err)
		pages = append(pages, found...)
	}
	return pages
}

// Blocks returns those of a page whose fence starts with a language, such as "sh".
func Blocks(t testing.TB, page, language string) (blocks []Block) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(stack.Root(), page))
	require.NoError(t, err)
	var open *Block
	var heading, indent string
	wanted := false
	for i, line := range strings.Split(string(text), "\n") {
		before, info, fence := strings.Cut(line, "```")
		switch fence = fence && strings.TrimSpace(before) == ""; {
		case fence && open == nil:
			first, _, _ := strings.Cut(info, " ")
			open, indent, wanted = &Block{Page: page, Line: i + 1, Heading: heading}, before, first == language
		case fence:
			if wanted {
				blocks = append(blocks, *open)
			}
			open = nil
		case open != nil:
			open.Text += strings.TrimPrefix(line, indent) + "\n"
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		}
	}
	require.Nil(t, open, "%s leaves a block open", page)
	return blocks
}

// Script joins blocks. addresses are pairs of one that the page has and the one to use in its place.
func Script(t testing.TB, blocks []Block, addresses ...string) string {
	t.Helper()
	require.NotEmpty(t, blocks)
	var script strings.Builder
	for _, b := range blocks {
		script.WriteString(b.Text)
	}
	for i := 0; i < len(addresses); i += 2 {
		require.Contains(t, script.String(), addresses[i])
	}
	return strings.NewReplacer(addresses...).Replace(script.String())
}

// Run runs a script in one bash, with no settings but env, and returns all that it printed. The first command that
// fails ends it and fails the test. Whatever it leaves in its process group is killed when the test ends.
func Run(t testing.TB, dir string, env []string, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// With a pipe, a command left in the background would hold up the wait.
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer log.Close()
	bash := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	bash.Dir, bash.Env, bash.Stdout, bash.Stderr = dir, append([]string{}, env...), log, log
	bash.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, bash.Start())
	t.Cleanup(func() { _ = syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) }) // fails if none is left
	failure := bash.Wait()
	output, err := os.ReadFile(log.Name())
	require.NoError(t, err)
	require.NoError(t, failure, "%s\nprinted:\n%s", script, output)
	return string(output)
}
