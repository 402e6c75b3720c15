package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"braid/test/stack"
)

// runBeside runs a program beside servers of its own, and removes them afterwards.
func runBeside(ctx context.Context, argv []string) (err error) {
	if len(argv) == 0 {
		return errors.New("run needs a program to run")
	}
	// Inside the checkout, because a temporary folder may be held in memory.
	s, err := stack.Open(filepath.Join(stack.Root(), fmt.Sprint(".stack-run-", os.Getpid())))
	if err != nil {
		return err
	}
	if s.RealMSSQL, err = stack.RealMSSQL(); err != nil {
		return err
	}
	s.RealStarRocks = stack.RealStarRocks()
	if s.Ports, err = stack.FreePorts(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Destroy()) }()
	servers := slices.DeleteFunc(s.Names(), func(name string) bool { return slices.Contains(stack.Services, name) || name == stack.StarRocks })
	if err := start(ctx, s, servers); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, s.Addresses().DescribeMSSQL())

	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	cmd.Env = slices.Concat(os.Environ(), s.Env(), []string{"BRAID_BIN=" + s.Bin})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", argv[0], err)
	}
	return nil
}
