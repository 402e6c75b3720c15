package install

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/release"
	"braid/test/harness"
	"braid/test/manual"
	"braid/test/stack"
)

// documented returns the first command of a page that starts with some words.
func documented(t *testing.T, page, start string) string {
	t.Helper()
	for _, block := range manual.Blocks(t, page, "sh") {
		for line := range strings.Lines(block.Text) {
			if strings.HasPrefix(line, start) {
				return line
			}
		}
	}
	t.Fatalf("%s has no command that starts with %q", page, start)
	return ""
}

// sh runs a script in the user's home. Its make packages the programs that the other tests run, and leaves them alone.
func (u *user) sh(script string) string {
	u.t.Helper()
	const function = `make() { command make --no-print-directory -C "$CHECKOUT" --assume-old programs BIN="$BUILT" "$@"; }` + "\n"
	return manual.Run(u.t, u.home, append(slices.Clone(u.env), "CHECKOUT="+stack.Root(), "BUILT="+u.built), function+script)
}

func names(paths []string) (names []string) {
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

// requireWhole checks what an installation or an archive holds.
func requireWhole(t *testing.T, prefix string) {
	t.Helper()
	commands, services := glob(t, prefix, "bin/*"), glob(t, prefix, "libexec/braid/*")
	require.Equal(t, []string{"braid"}, names(commands))
	require.ElementsMatch(t, stack.Services, names(services))
	for _, program := range slices.Concat(commands, services) {
		ask := exec.Command(program, "--version")
		ask.Env = []string{}
		said, err := ask.Output()
		require.NoError(t, err, program)
		assert.Regexp(t, "^"+filepath.Base(program)+" "+release.Number+` \(.*\)\n$`, string(said))
	}
	for _, file := range []string{"README.md", "LICENSE", "docs/install.md", "examples/orders/pipeline.yaml", "deploy/Dockerfile", "proto/braid/v1/control.proto"} {
		assert.FileExists(t, filepath.Join(prefix, "share/doc/braid", file))
	}
}

func requireMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, want, info.Mode().Perm(), path)
}

func TestInstallAndServe(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	prefix := filepath.Join(u.home, ".local")
	u.sh(documented(t, "README.md", "make install"))
	requireWhole(t, prefix)
	serve := strings.Replace(documented(t, "README.md", "braid serve"), "localhost:9092", u.kafka, 1)

	// As a user of psql may have it.
	address, err := url.Parse(u.db.URL)
	require.NoError(t, err)
	password, _ := address.User.Password()
	u.env = append(u.env, "PGPASSWORD="+password)

	first := u.serve(serve)
	assert.Regexp(t, `control: listening for HTTP address="127\.0\.0\.1:\d+" setting="BRAID_CONSOLE_LISTEN"`, first.log())
	u.startPipeline()
	address.User = url.User(address.User.Username())
	assert.Contains(t, u.sh("braid init unlent --source '"+address.String()+"' || true"), "[postgres.refused]")
	caches := glob(t, prefix, "state/braid/cache/*/joiner-*")
	require.Len(t, caches, 1)
	requireMode(t, caches[0], 0o700)
	key := filepath.Join(prefix, "state/braid/key")
	requireMode(t, key, 0o600)
	assert.NotContains(t, first.log(), strings.TrimSpace(read(t, key)))

	// A second one on the same ports says so once, and leaves the first alone.
	second := u.start(serve)
	require.Equal(t, 1, second.exitCode())
	assert.Equal(t, 1, strings.Count(second.log(), "[config.listen]"), second.log())
	assert.Contains(t, second.log(), "[serve.failed]")

	require.NoError(t, syscall.Kill(first.children(stack.Joiner)[0], syscall.SIGKILL))
	eventuallySays(t, first.log, `restarting joiner: signal: killed(?s:.*)joiner: serving`)
	u.rename("after a crash")

	// Installing again replaces the programs under the running services.
	u.sh(`make install PREFIX='~/.local'`)
	require.NoError(t, first.cmd.Process.Signal(syscall.SIGTERM))
	require.Zero(t, first.exitCode())
	assert.Len(t, first.children(`\S+`), len(stack.Services)+1)
	require.NoError(t, first.childrenGone())

	// The key that sealed the password is still there. Not even kill -9 leaves a service behind.
	require.NoError(t, os.Chmod(caches[0], 0o755))
	third := u.serve(serve)
	requireMode(t, caches[0], 0o700)
	u.rename("after a restart")
	require.NoError(t, third.cmd.Process.Kill())
	harness.Eventually(t, third.childrenGone)

	u.sh(documented(t, "docs/install.md", "make uninstall"))
	assert.Empty(t, slices.Concat(glob(t, prefix, "bin/*"), glob(t, prefix, "libexec/*"), glob(t, prefix, "share/doc/*")))
	assert.FileExists(t, key)
}

func TestInstallStagesUnderDestDir(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`make install DESTDIR="$HOME/it's staged" PREFIX="$HOME/final"`)
	requireWhole(t, filepath.Join(u.home, "it's staged", u.home, "final"))
	assert.NoDirExists(t, filepath.Join(u.home, "final"))

	// On its own, braid has no services to run, and takes none from the PATH.
	u.sh(`mkdir -p .local/bin && mv "it's staged$HOME/final/bin/braid" .local/bin`)
	alone := u.start(`braid serve --kafka ` + u.kafka)
	require.Equal(t, 1, alone.exitCode())
	assert.Contains(t, alone.log(), "[serve.not_installed]")
}

func TestInstallLeavesOutTheUsersOwnFiles(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.sh(`mkdir source && cd source
		tar -C "$CHECKOUT" -cf - README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs examples deploy proto cmd/braid services/joiner/main.go | tar -xof -
		package() { BIN="$BUILT" DESTDIR= PREFIX="$HOME/$1" deploy/package.sh install; }
		package unpacked
		git init --quiet && git add .
		mkdir deploy/mine && echo token=mine | tee deploy/mine/secrets.env examples/mine.yaml
		package cloned
		diff -r "$HOME"/{unpacked,cloned}/share`)
	assert.FileExists(t, filepath.Join(u.home, "cloned/share/doc/braid/cmd/braid/pipeline.schema.json"))
}

func TestArchive(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// Compressing would take longer than all the rest, and tar reads either.
	u.sh(`make dist DIST="$HOME" COMPRESS=cat`)
	name := strings.Join([]string{"braid", release.Number, runtime.GOOS, runtime.GOARCH}, "-")
	u.sh(documented(t, "docs/install.md", "sha256sum") + documented(t, "docs/install.md", "tar "))
	requireWhole(t, filepath.Join(u.home, name))

	u.sh("mkdir -p .local/bin\n" + documented(t, "docs/install.md", "ln -s"))
	server := u.serve("braid serve control capture-postgres joiner file-sink --kafka " + u.kafka)
	u.startPipeline()
	require.NoError(t, server.cmd.Process.Signal(os.Interrupt))
	require.Zero(t, server.exitCode())
	assert.Len(t, server.children(`\S+`), 4)
	require.NoError(t, server.childrenGone())
}
