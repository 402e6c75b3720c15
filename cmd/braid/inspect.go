package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"braid/pkg/api"
	"braid/pkg/problem"
)

func (c *cli) tail() *cobra.Command {
	request := &api.TailRequest{}
	command := c.command("tail NAME [VIEW|TABLE|SINK]", "Print the changes of a view or table, or those that a sink reads, as JSON lines", 1, 2, func(ctx context.Context, args []string) error {
		request.Name, request.Relation = args[0], args[1]
		request.FromBeginning = request.FromBeginning || request.ToEnd
		stream, err := c.Tail(ctx, request)
		for err == nil {
			var change *api.TailResponse
			if change, err = stream.Recv(); change.GetJson() != "" {
				_, err = fmt.Fprintln(c.out, change.Json)
			} else if err == nil && !request.FromBeginning {
				fmt.Fprintln(c.errOut, "Waiting for changes; --from-beginning shows earlier ones too.")
			}
		}
		if errors.Is(err, io.EOF) || ctx.Err() != nil {
			return nil
		}
		return err
	})
	command.Flags().BoolVar(&request.FromBeginning, "from-beginning", false, "start at the topic's first record")
	command.Flags().BoolVar(&request.ToEnd, "no-follow", false, "print all that the topic holds now, and stop")
	command.Flags().Uint32VarP(&request.Limit, "limit", "n", 0, "stop after so many changes")
	return command
}

func (c *cli) explain() *cobra.Command {
	return c.command("explain NAME [VIEW]", "Show each view's key, plan, indexes and state size", 1, 2, func(ctx context.Context, args []string) error {
		response, err := c.Explain(ctx, &api.ExplainRequest{Name: args[0], View: args[1]})
		if err != nil {
			return err
		}
		return c.show(response, func() {
			if len(response.Views) == 0 {
				c.printf("%s has no views\n", args[0])
			}
			for _, v := range response.Views {
				c.printView(v)
			}
		})
	})
}

func (c *cli) printView(v *api.ViewPlan) {
	kind := "table"
	if v.Stream {
		kind = "stream"
	}
	c.printf("view %s: a %s in topic %s\n  key: %s\n  columns: %s\n", v.Name, kind, v.Topic, cmp.Or(strings.Join(v.Key, ", "), "none"), strings.Join(v.Columns, ", "))
	if v.Broken != nil {
		printProblems(c.out, "  ", []*api.Problem{v.Broken})
	}
	list := func(label string, lines []string) {
		for _, line := range lines {
			c.printf("    %s%s\n", label, line)
		}
	}
	for i, s := range v.Stages {
		c.printf("  stage %d of %d, %s, with %s of state\n", i+1, len(v.Stages), s.Unit, size(s.StateBytes))
		list("", s.Steps)
		list("input: ", s.Inputs)
		list("index: ", s.Indexes)
	}
}

func (c *cli) deadLetters() *cobra.Command {
	var retry, discard bool
	var timeout time.Duration
	command := c.command("deadletters NAME [ID]", "List the parked records, or show one whole", 1, 2, func(ctx context.Context, args []string) error {
		name, id := args[0], args[1]
		switch {
		case retry && id != "":
			return problem.New("cli.usage", "--retry tries all dead letters").WithFix("leave out the id")
		case retry:
			var response *api.RetryDeadLettersResponse
			if err := c.awaiting(ctx, name, func() (err error) {
				response, err = c.RetryDeadLetters(ctx, &api.RetryDeadLettersRequest{Name: name, Timeout: durationpb.New(timeout)})
				return err
			}); err != nil {
				return err
			}
			return c.say(response, "%s: no dead letters are left", name)
		case discard:
			response, err := c.DiscardDeadLetters(ctx, &api.DiscardDeadLettersRequest{Name: name, Id: id})
			if err != nil {
				return err
			}
			return c.say(response, "%s: dead letters discarded: %d", name, response.Discarded)
		}
		response, err := c.ListDeadLetters(ctx, &api.ListDeadLettersRequest{Name: name, Id: id})
		if err != nil {
			return err
		}
		return c.show(response, func() {
			if len(response.Letters) == 0 {
				c.printf("%s: no dead letters\n", name)
			}
			for _, l := range response.Letters {
				c.printLetter(l, id != "")
			}
		})
	})
	command.Flags().BoolVar(&retry, "retry", false, "try them all again, and wait for the outcome")
	command.Flags().BoolVar(&discard, "discard", false, "forget them, or the one named, without carrying the records")
	command.MarkFlagsMutuallyExclusive("retry", "discard")
	return timeoutFlag(command, &timeout)
}

func (c *cli) printLetter(l *api.DeadLetter, whole bool) {
	c.printf("%s  %s  %s parked key %s of %s (%s)\n", l.Id, l.Time.AsTime().Local().Format(time.DateTime), l.Unit, l.Key, l.Topic, size(l.Size))
	printProblems(c.out, "  ", []*api.Problem{l.Problem})
	if !whole {
		return
	}
	c.printf("  partition %d, offset %d\n", l.Partition, l.Offset)
	if l.RowJson != "" {
		c.printf("  row: %s\n", l.RowJson)
	} else {
		c.printf("  key: %q\n  value: %q\n", l.RecordKey, l.RecordValue)
	}
}
