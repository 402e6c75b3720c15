package main

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"braid/pkg/api"
)

const clearScreen = "\x1b[H\x1b[2J"

func (c *cli) status() *cobra.Command {
	var watch bool
	command := c.command("status [NAME]", "Show state, lag, rates, snapshot progress and errors", 0, 1, func(ctx context.Context, args []string) error {
		for first := true; ; first = false {
			response, err := c.GetStatus(ctx, &api.GetStatusRequest{Name: args[0]})
			if watch && ctx.Err() != nil {
				return nil
			}
			if watch && !c.json && isTerminal(c.out) {
				c.printf(clearScreen)
			}
			if err == nil {
				err = c.show(response, func() { c.printStatus(response) })
			} else if problems := c.explainError(err); !first && problems[0].Code == "control.unreachable" {
				// A watch outlasts a restart of control.
				c.fail(problems)
				err = nil
			}
			if err != nil || !watch {
				return err
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	})
	command.Flags().BoolVarP(&watch, "watch", "w", false, "show it again every second")
	return command
}

func (c *cli) printStatus(response *api.GetStatusResponse) {
	printProblems(c.out, "", response.Problems)
	if len(response.Pipelines) == 0 {
		c.printf("There are no pipelines. Create one with `braid apply -f FILE`.\n")
	}
	for i, p := range response.Pipelines {
		if i > 0 {
			c.printf("\n")
		}
		c.printf("%s: %s\n", p.Name, p.State)
		c.printUnits(p.Units)
		for _, u := range p.Units {
			for _, n := range u.Notices {
				c.printf("  %s %s: %s\n", n.Time.AsTime().Local().Format(time.DateTime), u.Unit, n.What)
			}
		}
		printProblems(c.out, "  ", p.Problems)
	}
}

func (c *cli) printUnits(units []*api.UnitSummary) {
	if len(units) == 0 {
		return
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  UNIT\tSTATE\tREPLICAS\tRECORDS\tPER SECOND\tLAG\t")
	for _, u := range units {
		// In lower case, so that a search for the pipeline's state finds only that.
		fmt.Fprintf(table, "  %s\t%s\t%d\t%s\t%s\t%s\t%s\n", u.Unit, strings.ToLower(u.State), len(u.Replicas),
			humanize.Comma(u.Records), humanize.Comma(int64(u.RecordsPerSecond+0.5)), humanize.Comma(u.LagRecords), remarks(u))
	}
	table.Flush()
	for line := range strings.Lines(text.String()) {
		c.printf("%s\n", strings.TrimRight(line, " \n"))
	}
	for _, u := range units {
		for _, t := range u.Tables {
			if progress := snapshotProgress(t); progress != "" {
				c.printf("  %s: %s %s\n", u.Unit, t.Table, progress)
			}
		}
	}
}

func remarks(u *api.UnitSummary) string {
	var parts []string
	if u.Detail != "" {
		parts = append(parts, u.Detail)
	}
	if u.DeadLetters > 0 {
		parts = append(parts, humanize.Comma(u.DeadLetters)+" parked")
	}
	if u.RetainedBytes > 0 {
		parts = append(parts, size(u.RetainedBytes)+" of log kept")
	}
	if u.StateBytes > 0 {
		parts = append(parts, size(u.StateBytes)+" of state")
	}
	return strings.Join(parts, "; ")
}

func snapshotProgress(t *api.TableStatus) string {
	switch t.Snapshot {
	case api.SnapshotState_SNAPSHOT_STATE_COPYING:
		progress := "is being copied: " + humanize.Comma(t.RowsCopied) + " rows"
		if t.RowsEstimated > t.RowsCopied {
			progress += fmt.Sprintf(" of about %s (%d%%)", humanize.Comma(t.RowsEstimated), 100*t.RowsCopied/t.RowsEstimated)
		}
		return progress
	case api.SnapshotState_SNAPSHOT_STATE_SWEEPING:
		return "is copied; rows that have gone are being removed"
	}
	return ""
}
