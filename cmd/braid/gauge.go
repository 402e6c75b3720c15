package main

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"braid/pkg/api"
)

// rateWindow is how far back a rate looks. Rows come in chunks, so a shorter one would jump about.
const rateWindow = 10 * time.Second

// step is one piece of work, as it stands. It has rows, or a backlog, or neither.
type step struct {
	name string
	// rows have been dealt with, of about estimate if that is known.
	rows, estimate int64
	// behind is a backlog that may still grow, and rate what its unit writes in a second.
	behind int64
	rate   float64
}

// reading is a step with what follows from its history.
type reading struct {
	name string
	// percent is negative if it is not known.
	percent int64
	figures string
}

// label is the reading without a bar.
func (r reading) label() string {
	if r.figures == "" {
		return r.name
	}
	return r.name + ": " + r.figures
}

type sample struct {
	at time.Time
	// place grows as the work gets done.
	place int64
}

type gauge struct {
	samples []sample
	// peak is the largest backlog seen.
	peak int64
}

// gauges hold the history of each step that is under way, by name.
type gauges map[string]*gauge

// read takes the steps as they are now, and forgets any others.
func (all *gauges) read(now time.Time, steps []step) []reading {
	kept, readings := gauges{}, make([]reading, len(steps))
	for i, s := range steps {
		if kept[s.name] = (*all)[s.name]; kept[s.name] == nil {
			kept[s.name] = &gauge{}
		}
		readings[i] = kept[s.name].read(now, s)
	}
	*all = kept
	return readings
}

func (g *gauge) read(now time.Time, s step) reading {
	if n := len(g.samples); n > 0 && s.behind == 0 && s.rows < g.samples[n-1].place { // it has started again
		g.samples = nil
	}
	g.samples, g.peak = append(g.samples, sample{now, s.rows - s.behind}), max(g.peak, s.behind)
	for len(g.samples) > 2 && now.Sub(g.samples[1].at) >= rateWindow {
		g.samples = g.samples[1:]
	}
	var pace float64
	if first := g.samples[0]; now.After(first.at) {
		pace = float64(s.rows-s.behind-first.place) / now.Sub(first.at).Seconds()
	}

	r := reading{name: printable(s.name), percent: -1}
	rate, left := pace, int64(0)
	switch {
	case s.behind > 0:
		rate, left, r.percent = s.rate, s.behind, 100*(g.peak-s.behind)/g.peak
		r.figures = humanize.Comma(s.behind) + " behind"
	case s.estimate > s.rows:
		left, r.percent = s.estimate-s.rows, 100*s.rows/s.estimate
		r.figures = fmt.Sprintf("%s of about %s rows (%d%%)", humanize.Comma(s.rows), humanize.Comma(s.estimate), r.percent)
	case s.rows > 0:
		r.figures = humanize.Comma(s.rows) + " rows"
	default:
		return r
	}
	if rate >= 0.5 {
		r.figures += ", " + humanize.Comma(int64(rate+0.5)) + "/s"
	}
	if left > 0 && pace > 0 {
		r.figures += ", " + timeLeft(float64(left)/pace) + " left"
	}
	return r
}

func timeLeft(seconds float64) string {
	switch d := time.Duration(min(seconds, 1e9) * float64(time.Second)); {
	case d > 99*time.Hour:
		return "over 99h"
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	default:
		return max(time.Second, d.Round(time.Second)).String()
	}
}

// printable keeps a table's name from moving the cursor.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, name)
}

// snapshotSteps returns the tables that a unit is copying.
func snapshotSteps(u *api.UnitSummary) (steps []step) {
	for _, t := range u.Tables {
		switch name := strings.TrimPrefix(u.Unit, "source.") + "." + t.Table; t.Snapshot {
		case api.SnapshotState_SNAPSHOT_STATE_COPYING:
			steps = append(steps, step{name: "copying " + name, rows: t.RowsCopied, estimate: t.RowsEstimated})
		case api.SnapshotState_SNAPSHOT_STATE_SWEEPING:
			steps = append(steps, step{name: "removing rows that have gone from " + name})
		}
	}
	return steps
}

// pipelineSteps returns what keeps a pipeline from being up to date, in the order that data flows.
func pipelineSteps(p *api.PipelineStatus) (steps []step) {
	for _, u := range p.Units {
		steps = append(steps, snapshotSteps(u)...)
		switch state := strings.ToLower(u.State); {
		case u.LagRecords > 0 && (state == "running" || state == "loading"):
			steps = append(steps, step{name: u.Unit, behind: u.LagRecords, rate: u.RecordsPerSecond})
		case u.Detail != "":
			steps = append(steps, step{name: u.Unit + ": " + u.Detail})
		case state != "running" && state != "loading":
			steps = append(steps, step{name: u.Unit + ": " + state})
		}
	}
	return steps
}
