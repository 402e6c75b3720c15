package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"braid/pkg/problem"
)

// services are in the order of their usual ports, from controlAddress on.
var services = []string{controlService, "capture-postgres", "capture-mssql", "joiner", "mongo-sink", "capture-mongo", "capture-mysql", "sql-sink", "file-sink"}

const controlService, controlAddress = "control", "127.0.0.1:7400"

// ownAddresses are the variables that no two services can share. Each names control's, and the others count up from its port.
var ownAddresses = []string{"BRAID_LISTEN", "BRAID_ADVERTISE", "BRAID_METRICS_LISTEN"}

func (c *cli) serve() *cobra.Command {
	var kafka, dir string
	command := &cobra.Command{
		Use:   "serve [SERVICE...]",
		Short: "Run Braid's services on this machine, until interrupted",
		Long: `Runs Braid's services on this machine, restarts any that dies, and stops them all on Ctrl-C or SIGTERM.
They get this command's environment, such as the BRAID_SECRET_* that a pipeline file names.

With no argument it runs them all: ` + strings.Join(services, ", ") + ".",
		ValidArgsFunction: cobra.FixedCompletions(services, cobra.ShellCompDirectiveNoFileComp),
		Args: func(_ *cobra.Command, args []string) error {
			for _, name := range args {
				if !slices.Contains(services, name) {
					return fmt.Errorf("%q is none of the services %s", name, strings.Join(services, ", "))
				}
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			c.began = true
			children, err := findChildren(args)
			if err != nil {
				return err
			}
			shared, err := stateSettings(dir)
			if err != nil {
				return err
			}
			if kafka != "" {
				shared = append(shared, "KAFKA_BROKERS="+kafka)
			}
			return (&supervisor{env: append(os.Environ(), shared...), log: newJournal(c.errOut, c.json)}).run(command.Context(), children)
		},
	}
	command.Flags().StringVar(&kafka, "kafka", "", "Kafka's bootstrap servers, in place of KAFKA_BROKERS (default 127.0.0.1:9092)")
	command.Flags().StringVar(&dir, "dir", "", "the folder for the key, the caches and file sinks' output (default ~/.local/state/braid)")
	return command
}

// findChildren returns the named services, or all for none, with control last.
func findChildren(names []string) ([]child, error) {
	dir, err := servicesFolder()
	if err != nil {
		return nil, err
	}
	var children []child
	for offset, name := range slices.Backward(services) {
		if len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		next := child{name: name, program: filepath.Join(dir, name)}
		if next.env, err = addressSettings(offset); err != nil {
			return nil, err
		}
		if _, err := os.Stat(next.program); err != nil {
			return nil, problem.New("serve.not_installed", "the program of service %s is missing: %v", name, err).
				WithFix("keep bin/ and libexec/ together as `make install` or the archive has them; a symbolic link to braid works from anywhere")
		}
		children = append(children, next)
	}
	return children, nil
}

// servicesFolder is libexec/braid of an installation, or else braid's own folder, as in a checkout. It is never searched for on PATH.
func servicesFolder() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", problem.New("serve.not_installed", "cannot tell where braid is installed: %v", err)
	}
	installed := filepath.Join(self, "..", "..", "libexec", "braid")
	if _, err := os.Stat(installed); err == nil {
		return installed, nil
	}
	return filepath.Dir(self), nil
}

// addressSettings returns ownAddresses for the service that is offset ports above control.
func addressSettings(offset int) (settings []string, err error) {
	most := 65536 - len(services)
	for _, variable := range ownAddresses {
		address := os.Getenv(variable)
		if variable == "BRAID_LISTEN" {
			address = cmp.Or(address, controlAddress)
		} else if address == "" {
			continue
		}
		host, digits, _ := net.SplitHostPort(address) // a mistake leaves no digits
		port, err := strconv.Atoi(digits)
		if err != nil || port < 1 || port > most {
			return nil, problem.New("config.listen", "%s=%s is not a host and a port from 1 to %d", variable, address, most).
				WithFix("write control's address as host:port; the other services take the next %d ports", len(services)-1)
		}
		settings = append(settings, variable+"="+net.JoinHostPort(host, strconv.Itoa(port+offset)))
	}
	return settings, nil
}

// stateSettings makes the state folder, and points at it those settings that the user has left out.
func stateSettings(dir string) (settings []string, err error) {
	defer func() {
		if err != nil {
			err = problem.New("serve.dir", "cannot keep Braid's state: %v", err).WithFix("give --dir a folder that this user can write")
		}
	}()
	if dir == "" {
		if dir, err = usualStateFolder(); err != nil {
			return nil, err
		}
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for variable, name := range map[string]string{"BRAID_DATA_DIR": "cache", "BRAID_FILE_ROOT": "files"} {
		if os.Getenv(variable) == "" {
			settings = append(settings, variable+"="+filepath.Join(dir, name))
		}
	}
	if os.Getenv("BRAID_KEY") != "" || os.Getenv("BRAID_KEY_FILE") != "" {
		return settings, nil
	}
	key := filepath.Join(dir, "key")
	return append(settings, "BRAID_KEY_FILE="+key), makeKey(key)
}

func usualStateFolder() (string, error) {
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "braid"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "braid"), err
}

// makeKey writes a deployment key unless there is one. The file appears whole, and never replaces another.
func makeKey(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".key")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(rand.Text() + rand.Text() + "\n")
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
