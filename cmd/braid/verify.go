package main

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"braid/pkg/api"
)

// verdicts words each verdict, and says whether the command succeeds with it.
var verdicts = map[string]struct {
	text string
	ok   bool
}{
	"equal":           {"equal to its sources", true},
	"partly_verified": {"no difference found, but not all of it could be verified", true},
	"different":       {"DIFFERENT from its sources", false},
	"unverified":      {"nothing in it can be verified", false},
}

func (c *cli) verify() *cobra.Command {
	request := &api.VerifyRequest{}
	var timeout time.Duration
	command := c.command("verify NAME", "Compare the sinks with the source databases", 1, 1, func(ctx context.Context, args []string) error {
		request.Name, request.Timeout = args[0], durationpb.New(timeout)
		report, err := c.awaitReport(ctx, request)
		if err != nil {
			return err
		}
		if err := c.show(report, func() { c.printReport(report, request.Repair) }); err != nil || verdicts[report.Verdict].ok {
			return err
		}
		return errShown
	})
	command.Flags().BoolVar(&request.Repair, "repair", false, "mend the keys that differ, and compare again")
	command.Flags().Uint32VarP(&request.Limit, "limit", "n", 20, "name so many keys of each sink; all are counted")
	return timeoutFlag(command, &timeout)
}

// awaitReport shows the latest progress until the report comes.
func (c *cli) awaitReport(ctx context.Context, request *api.VerifyRequest) (report *api.VerifyReport, err error) {
	var latest atomic.Pointer[api.VerifyProgress]
	steps := func(ctx context.Context) []step {
		p := latest.Load()
		if p == nil {
			return nil
		}
		steps := []step{{name: p.Doing, rows: p.Rows, estimate: p.RowsEstimated}}
		if p.Rows == 0 && p.RowsEstimated == 0 { // it may be waiting for the pipeline
			steps = append(steps, c.catchingUp(ctx, request.Name)...)
		}
		return steps
	}
	err = c.withProgress(ctx, steps, func() error {
		stream, err := c.Verify(ctx, request)
		for err == nil && report == nil {
			var response *api.VerifyResponse
			response, err = stream.Recv()
			report = response.GetReport()
			latest.Store(response.GetProgress())
		}
		return err
	})
	return report, err
}

func (c *cli) printReport(report *api.VerifyReport, repaired bool) {
	for _, comparison := range report.BeforeRepair {
		c.printComparison(comparison)
	}
	for _, line := range report.Repairs {
		c.printf("repair: %s\n", line)
	}
	if len(report.BeforeRepair) > 0 {
		c.printf("after the repair:\n")
	}
	var mendable, appended int64
	for _, comparison := range report.Comparisons {
		c.printComparison(comparison)
		if wrong := comparison.Missing + comparison.Extra + comparison.Differing; comparison.Appended {
			appended += wrong
		} else {
			mendable += wrong
		}
	}
	if report.Parked > 0 {
		c.printf("other parked records: %d\n", report.Parked)
		c.printDifferences(report.ParkedKeys, report.Parked)
	}
	for _, u := range report.Unverified {
		c.printf("%s: NOT VERIFIED: %s\n", u.Copy, u.Why)
	}
	for _, note := range report.Notes {
		c.printf("note: %s\n", note)
	}
	c.printf("%s: %s\n", report.Name, verdicts[report.Verdict].text)
	if mendable > 0 && !repaired {
		c.printf("  fix: run `braid verify %s --repair`\n", report.Name)
	}
	if appended > 0 {
		c.printf("  fix: a repair changes no appended row; mend those yourself, or give the sink a new table or folder, which is filled from the topic\n")
	}
}

func (c *cli) printComparison(x *api.Comparison) {
	wrong := x.Missing + x.Extra + x.Differing + x.Parked
	switch {
	case wrong > 0:
		c.printf("%s: %d rows; %d missing, %d extra, %d differing, %d parked\n", x.Copy, x.Rows, x.Missing, x.Extra, x.Differing, x.Parked)
	case x.Undecided > 0:
		c.printf("%s: %d rows, no difference found\n", x.Copy, x.Rows)
	default:
		c.printf("%s: %d rows, all equal\n", x.Copy, x.Rows)
	}
	c.printDifferences(x.Differences, wrong)
	if x.Undecided > 0 {
		c.printf("  undecided, as they never held still: %d, such as %s\n", x.Undecided, strings.Join(x.UndecidedKeys, ", "))
	}
}

func (c *cli) printDifferences(differences []*api.Difference, total int64) {
	for _, d := range differences {
		c.printf("  %-9s %s", strings.ToLower(strings.TrimPrefix(d.Kind.String(), "DIFFERENCE_KIND_")), d.Key)
		if len(d.Fields) > 0 {
			c.printf(": %s", strings.Join(d.Fields, ", "))
		}
		if c.printf("\n"); d.Cause != nil {
			printProblems(c.out, "    ", []*api.Problem{d.Cause})
		}
	}
	if more := total - int64(len(differences)); more > 0 {
		c.printf("  and %d more; --limit names more of them\n", more)
	}
}
