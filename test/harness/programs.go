package harness

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"braid/test/stack"
)

// Tool returns the path of a pinned program, such as "python", "psql" or "grpcurl".
func Tool(t testing.TB, name string) string {
	t.Helper()
	tools, err := stack.Tools()
	must(t, err)
	return filepath.Join(tools, "bin", name)
}

// OperationsTool returns the path of "prometheus", "kustomize" or "kubernetes-validate".
func OperationsTool(t testing.TB, name string) string {
	t.Helper()
	tools, err := stack.OperationsTools()
	must(t, err)
	return filepath.Join(tools, "bin", name)
}

var built struct {
	sync.Mutex
	names []string
}

// Binary returns the path of one of this repository's programs. It comes from
// BRAID_BIN, which 'make test' sets, or is built once per test run.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv("BRAID_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	dir := filepath.Join(stack.Root(), "bin")
	built.Lock()
	defer built.Unlock()
	if !slices.Contains(built.names, name) {
		// The tests of several packages run at the same time.
		must(t, os.MkdirAll(dir, 0o755))
		lock, err := os.Create(filepath.Join(dir, "."+name+".lock"))
		must(t, err)
		defer lock.Close()
		must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
		must(t, stack.Build(dir, name))
		built.names = append(built.names, name)
	}
	return filepath.Join(dir, name)
}
