package stack

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// Root returns the checkout that this program was built from.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Tools installs the pinned servers and clients unless they are installed, and returns their folder.
func Tools() (string, error) { return installTools() }

// OperationsTools is Tools for Prometheus, kustomize and kubernetes-validate, which only tests use.
func OperationsTools() (string, error) { return install("--operations") }

var installTools = sync.OnceValues(func() (string, error) { return install() })

func install(args ...string) (string, error) {
	script := exec.Command(filepath.Join(Root(), "test", "stack", "tools", "install.sh"), args...)
	script.Stderr = os.Stderr
	out, err := script.Output()
	if err != nil {
		return "", errors.New("the local stack's programs are not installed")
	}
	return strings.TrimSpace(string(out)), nil
}

// Build compiles the named programs of this repository into dir.
func Build(dir string, names ...string) error {
	args := []string{"build", "-ldflags=-w", "-o", dir + string(filepath.Separator)}
	for _, name := range names {
		args = append(args, mainPackage(name))
	}
	build := exec.Command("go", args...)
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", strings.Join(names, ", "), err, out)
	}
	return nil
}

func mainPackage(name string) string {
	for _, parent := range []string{"cmd", "test/cmd"} {
		if exists(filepath.Join(Root(), parent, name)) {
			return "./" + parent + "/" + name
		}
	}
	return "./services/" + name
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
