package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/types/known/durationpb"

	"braid/pkg/api"
	"braid/pkg/problem"
)

const (
	// mostRead is more than control takes, which says so.
	mostRead       = 4 << 20
	defaultTimeout = 10 * time.Minute
	abandonHelp    = "give up on what cannot be cleaned up, as when a database is gone for good"
)

func fileFlag(command *cobra.Command, name *string) *cobra.Command {
	command.Flags().StringVarP(name, "file", "f", "", "the pipeline file, or - for standard input")
	cobra.CheckErr(command.MarkFlagRequired("file"))
	cobra.CheckErr(command.MarkFlagFilename("file", "yaml", "yml"))
	return command
}

func timeoutFlag(command *cobra.Command, timeout *time.Duration) *cobra.Command {
	command.Flags().DurationVar(timeout, "timeout", defaultTimeout, "how long to wait, such as 30s; 0 for no limit")
	completeFlag(command, "timeout")
	return command
}

// readFile reads UTF-8, or UTF-16 with a byte order mark.
func (c *cli) readFile(name string) (*api.PipelineFile, error) {
	unreadable := func(err error) error {
		return problem.New("file.unreadable", "%v", err).WithFix("name a pipeline file after -f")
	}
	in := c.in
	if name == "-" {
		name = "stdin"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return nil, unreadable(err)
		}
		defer file.Close()
		in = file
	}
	content, err := io.ReadAll(transform.NewReader(io.LimitReader(in, mostRead), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, unreadable(err)
	}
	// Each byte that is not UTF-8 has become U+FFFD, which control points out.
	return &api.PipelineFile{Name: strings.ToValidUTF8(name, "?"), Text: strings.ToValidUTF8(string(content), "\ufffd")}, nil
}

func (c *cli) printChanges(changes []*api.Change) {
	for _, change := range changes {
		mark := ""
		if change.Destructive {
			mark = " (destructive)"
		}
		c.printf("  %-8s%s%s\n", change.Action, change.What, mark)
	}
}

func (c *cli) check() *cobra.Command {
	var name string
	return fileFlag(c.command("check -f FILE", "Test a pipeline file and its databases, and say what apply would do", 0, 0, func(ctx context.Context, _ []string) error {
		file, err := c.readFile(name)
		if err != nil {
			return err
		}
		response, err := c.Check(ctx, &api.CheckRequest{File: file})
		if err != nil {
			return err
		}
		err = c.show(response, func() {
			switch {
			case len(response.Problems) > 0:
				printProblems(c.errOut, "", response.Problems)
			case len(response.Changes) == 0:
				c.printf("%s: no problems, and nothing would change\n", response.Name)
			default:
				c.printf("%s: no problems; apply would do this:\n", response.Name)
				c.printChanges(response.Changes)
			}
		})
		if len(response.Problems) > 0 {
			return errShown
		}
		return err
	}), &name)
}

func (c *cli) apply() *cobra.Command {
	var name string
	request := &api.ApplyRequest{}
	command := c.command("apply -f FILE", "Check a pipeline file, then create or update its pipeline", 0, 0, func(ctx context.Context, _ []string) (err error) {
		if request.File, err = c.readFile(name); err != nil {
			return err
		}
		response, err := c.Apply(ctx, request)
		if err != nil {
			return err
		}
		return c.show(response, func() {
			c.printf("%s: %s\n", response.Name, response.Outcome)
			c.printChanges(response.Changes)
			c.printLeft(response.Left, request.Abandon)
		})
	})
	command.Flags().BoolVar(&request.AllowDestructive, "allow-destructive", false, "allow removals, and changes of key or format")
	command.Flags().BoolVar(&request.Abandon, "abandon", false, abandonHelp)
	return fileFlag(command, &name)
}

func (c *cli) printLeft(left []*api.Problem, abandoned bool) {
	switch {
	case len(left) == 0:
	case abandoned:
		fmt.Fprintln(c.errOut, "Abandoned, and to be removed by hand should it come back:")
	default:
		fmt.Fprintln(c.errOut, "Not cleaned up yet. Control goes on trying, unless you repeat the command with --abandon:")
	}
	printProblems(c.errOut, "  ", left)
}

func (c *cli) wait() *cobra.Command {
	var timeout time.Duration
	return timeoutFlag(c.command("wait NAME", "Return once all that the sources have committed is in the sinks", 1, 1, func(ctx context.Context, args []string) error {
		var response *api.WaitResponse
		if err := c.awaiting(ctx, args[0], func() (err error) {
			response, err = c.Wait(ctx, &api.WaitRequest{Name: args[0], Timeout: durationpb.New(timeout)})
			return err
		}); err != nil {
			return err
		}
		return c.say(response, "%s: up to date", args[0])
	}), &timeout)
}

func (c *cli) pause() *cobra.Command {
	return c.command("pause NAME", "Stop a pipeline, keeping its place", 1, 1, func(ctx context.Context, args []string) error {
		response, err := c.Pause(ctx, &api.PauseRequest{Name: args[0]})
		if err != nil {
			return err
		}
		return c.say(response, "%s: paused; PostgreSQL sources keep their log until it resumes", args[0])
	})
}

func (c *cli) resume() *cobra.Command {
	var accept bool
	command := c.command("resume NAME", "Let a paused or stopped pipeline go on", 1, 1, func(ctx context.Context, args []string) error {
		response, err := c.Resume(ctx, &api.ResumeRequest{Name: args[0], Accept: accept})
		if err != nil {
			return err
		}
		return c.say(response, "%s: resumed", args[0])
	})
	command.Flags().BoolVar(&accept, "accept", false, "accept what the pipeline stopped to protect data from")
	return command
}

func (c *cli) delete() *cobra.Command {
	var yes, abandon bool
	command := c.command("delete NAME", "Remove a pipeline with its slots, topics and checkpoints; sinks keep their data", 1, 1, func(ctx context.Context, args []string) error {
		if !yes && !c.confirm(ctx, "Delete pipeline "+args[0]+" with its topics and slots? Its sinks keep their data.") {
			return problem.New("cli.declined", "nothing was deleted")
		}
		response, err := c.Delete(ctx, &api.DeleteRequest{Name: args[0], Abandon: abandon})
		if err != nil {
			return err
		}
		return c.show(response, func() {
			c.printf("%s: deleted\n", args[0])
			c.printLeft(response.Left, true)
		})
	})
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask, even at a terminal")
	command.Flags().BoolVar(&abandon, "abandon", false, abandonHelp)
	return command
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// confirm asks only at a terminal.
func (c *cli) confirm(ctx context.Context, question string) bool {
	if !isTerminal(c.in) {
		return true
	}
	fmt.Fprint(c.errOut, question+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.in).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

func (c *cli) snapshot() *cobra.Command {
	return c.command("snapshot NAME TABLE", "Copy one table again while changes keep flowing", 2, 2, func(ctx context.Context, args []string) error {
		response, err := c.Snapshot(ctx, &api.SnapshotRequest{Name: args[0], Table: args[1]})
		if err != nil {
			return err
		}
		return c.say(response, "%s: copying %s; `braid wait %[1]s` shows how far, and returns once that is done", args[0], response.Table)
	})
}
