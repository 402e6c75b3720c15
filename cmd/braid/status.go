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
		history, screen := map[string]*gauges{}, screenRows(c.out) > 0
		for first := true; ; first = false {
			response, err := c.GetStatus(ctx, &api.GetStatusRequest{Name: args[0]})
			if watch && ctx.Err() != nil {
				return nil
			}
			if watch && !c.json && isTerminal(c.out) {
				c.printf(clearScreen)
			}
			if err == nil {
				err = c.show(response, func() { c.printStatus(response, history, screen) })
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

// printStatus keeps each pipeline's history, from which a watch has its rates.
func (c *cli) printStatus(response *api.GetStatusResponse, history map[string]*gauges, withBars bool) {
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
		if history[p.Name] == nil {
			history[p.Name] = &gauges{}
		}
		c.printSnapshots(p.Units, history[p.Name], withBars)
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
}

func (c *cli) printSnapshots(units []*api.UnitSummary, history *gauges, withBars bool) {
	var steps []step
	for _, u := range units {
		steps = append(steps, snapshotSteps(u)...)
	}
	for _, r := range history.read(time.Now(), steps) {
		if withBars {
			c.printf("  %s %s\n", drawBar(r.percent, barWidth), r.label())
		} else {
			c.printf("  %s\n", r.label())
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
