// Command stack starts and stops the local stack, whole or one process at a time.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"braid/test/stack"
)

const usage = `Usage: stack [-dir FOLDER] [-offset N] COMMAND

  up                 start what is not running, but for mysql and starrocks-sim, and write FOLDER/env
  down               stop everything, and keep the data
  destroy            stop everything, and remove FOLDER
  status             list the processes
  start NAME...      start a process; returns once it answers
  stop NAME...       stop it cleanly; returns once it has ended
  kill NAME...       end it with SIGKILL; returns once it has ended
  pid NAME           print its process id
  topic NAME...      make a Kafka topic, unless it exists
  run PROGRAM [ARG...]
                     run a program beside throw-away servers on free ports, with their env

Names: %s

`

func main() {
	dir := flag.String("dir", stack.DefaultDir(), "the stack's `folder`; BRAID_STACK sets the default")
	offset := flag.Int("offset", 0, "add `N` to every usual port; the stack remembers it")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, usage, strings.Join(slices.Concat(stack.Servers, stack.Services), " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, *dir, *offset, flag.Arg(0), flag.Args()[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "stack:", strings.ReplaceAll(err.Error(), "\n", "\n       "))
		if errors.Is(err, stack.ErrPortTaken) {
			fmt.Fprintln(os.Stderr, "Stop that program (another checkout's 'make down', or 'docker compose down'), or move the stack to other ports: make up PORT_OFFSET=100")
		}
		os.Exit(1)
	}
}

func dispatch(ctx context.Context, dir string, offset int, command string, args []string) error {
	if command == "run" {
		return runBeside(ctx, args)
	}
	s, err := stack.Open(dir)
	if err != nil {
		return err
	}
	s.Detached = true
	switch command {
	case "start", "stop", "kill", "pid":
		return control(ctx, s, offset, command, args)
	case "topic":
		return makeTopics(ctx, s, args)
	case "up", "down", "destroy", "status":
		if len(args) > 0 {
			return fmt.Errorf("%s takes no arguments, and flags go before it", command)
		}
	default:
		return fmt.Errorf("%q is not a command; see 'stack -h'", command)
	}
	switch command {
	case "up":
		return up(ctx, s, offset)
	case "down":
		return s.Down()
	case "destroy":
		return s.Destroy()
	}
	printStatus(s)
	return nil
}

func up(ctx context.Context, s *stack.Stack, offset int) (err error) {
	if s.RealMSSQL, err = stack.RealMSSQL(); err != nil {
		return err
	}
	s.RealStarRocks = stack.RealStarRocks()
	if err := takeSettings(s, offset); err != nil {
		return err
	}
	usual := slices.DeleteFunc(s.Names(), func(name string) bool { return slices.Contains(stack.OnRequest, name) })
	if err := start(ctx, s, usual); err != nil {
		return err
	}
	printStatus(s)
	fmt.Printf("\nThe stack is up, with its console at %s\nTo use it from this shell: source %s\n", s.ConsoleURL(), s.EnvFileForShell())
	return nil
}

// start also readies the user's own SQL Server, first, since that is the likeliest to fail.
func start(ctx context.Context, s *stack.Stack, names []string) error {
	if s.RealMSSQL != "" {
		if err := stack.EnsureMSSQLDatabase(ctx, s.RealMSSQL); err != nil {
			return fmt.Errorf("%w\nCorrect MSSQL_URL, or unset it to use the simulator", err)
		}
		if err := s.Process(stack.MSSQL).Stop(); err != nil { // left from an earlier 'up'
			return err
		}
	}
	return s.Start(ctx, names...)
}

// takeSettings gives the stack the caller's secrets, and the port offset if one was given.
func takeSettings(s *stack.Stack, offset int) error {
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		if !strings.HasPrefix(name, "BRAID_SECRET_") {
			continue
		}
		plain, isFile := strings.CutSuffix(name, "_FILE")
		if isFile { // the services run in another folder
			var err error
			if value, err = filepath.Abs(value); err != nil {
				return err
			}
		}
		delete(s.Secrets, plain)
		delete(s.Secrets, plain+"_FILE")
		s.Secrets[name] = value
	}
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "offset" })
	if !given {
		return nil
	}
	ports, err := stack.OffsetPorts(offset)
	if err != nil {
		return err
	}
	running := slices.ContainsFunc(s.Names(), func(name string) bool { return s.Process(name).Pid() != 0 })
	if running && !maps.Equal(ports, s.Ports) {
		return errors.New("the stack is running on other ports; run 'make down' first")
	}
	s.Ports = ports
	return nil
}

func control(ctx context.Context, s *stack.Stack, offset int, command string, names []string) error {
	known := strings.Join(s.Names(), ", ")
	if len(names) == 0 {
		return fmt.Errorf("%s needs a name: one of %s", command, known)
	}
	for _, name := range names {
		if !slices.Contains(s.Names(), name) {
			return fmt.Errorf("the stack has no process %q; it has %s", name, known)
		}
	}
	if command == "start" {
		if err := takeSettings(s, offset); err != nil {
			return err
		}
		return s.Start(ctx, names...)
	}
	if !s.Exists() {
		return fmt.Errorf("there is no stack in %s; start one with 'make up'", s.Dir)
	}
	var errs []error
	for _, name := range names {
		switch p := s.Process(name); {
		case command == "stop":
			errs = append(errs, p.Stop())
		case command == "kill":
			errs = append(errs, p.Kill())
		case p.Pid() == 0:
			errs = append(errs, fmt.Errorf("%s is not running", name))
		default:
			fmt.Println(p.Pid())
		}
	}
	return errors.Join(errs...)
}

func printStatus(s *stack.Stack) {
	for _, name := range s.Names() {
		state := "stopped"
		if pid := s.Process(name).Pid(); pid != 0 {
			state = fmt.Sprint("pid ", pid)
		}
		fmt.Printf("%-17s %-16s %s\n", name, stack.Loopback(s.Ports[name]), state)
	}
}
