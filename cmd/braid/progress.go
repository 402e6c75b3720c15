package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"braid/pkg/api"
)

const (
	// A command that ends before its first sample shows no progress, and asks control for none.
	sampleAtTerminal = time.Second / 2
	sampleElsewhere  = time.Second
	// A log gets lines after firstLines, and then every linesEvery.
	firstLines = 2 * time.Second
	linesEvery = 10 * time.Second
	// samplePatience keeps a slow answer from freezing the figures for long.
	samplePatience = 5 * time.Second

	mostSteps = 10
	barWidth  = 22
	// narrowestBar is the least room in which a bar says anything.
	narrowestBar = 8
)

// screenRows returns the height of a terminal that can move its cursor, and 0 for any other stream.
func screenRows(stream io.Writer) int {
	if file, ok := stream.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return height
		}
	}
	return 0
}

// withProgress shows on standard error how far work has got, and has cleared any bars when it returns.
func (c *cli) withProgress(ctx context.Context, steps func(context.Context) []step, work func() error) error {
	if c.json {
		return work()
	}
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	defer func() { stop(); <-stopped }()
	go func() {
		defer close(stopped)
		every, most, show := sampleElsewhere, mostSteps, (&lines{out: c.errOut, due: time.Now().Add(firstLines)}).show
		if rows := screenRows(c.errOut); rows > 2 {
			b := &bars{screen: mpb.New(mpb.WithOutput(c.errOut))}
			defer b.clear()
			every, most, show = sampleAtTerminal, min(mostSteps, rows-2), b.show
		}
		var history gauges
		for {
			select {
			case <-time.After(every):
			case <-ctx.Done():
				return
			}
			if now := steps(ctx); ctx.Err() == nil {
				show(foremost(history.read(time.Now(), now), now, most))
			}
		}
	}()
	return work()
}

// foremost keeps to a number of readings, and then prefers those of the steps that have begun.
func foremost(readings []reading, steps []step, most int) []reading {
	extra := len(readings) - most
	if extra <= 0 {
		return readings
	}
	for i := len(steps) - 1; i >= 0 && len(readings) > most; i-- {
		if steps[i].rows == 0 && steps[i].behind == 0 {
			readings = slices.Delete(readings, i, i+1)
		}
	}
	return append(readings[:most], reading{name: fmt.Sprintf("and %d more", extra), percent: -1})
}

// catchingUp returns the steps of a pipeline that someone waits for.
func (c *cli) catchingUp(ctx context.Context, pipeline string) (steps []step) {
	ctx, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	response, _ := c.GetStatus(ctx, &api.GetStatusRequest{Name: pipeline}) // the call that waits reports any fault
	for _, p := range response.GetPipelines() {
		steps = append(steps, pipelineSteps(p)...)
	}
	return steps
}

// awaiting is withProgress for a call that returns once a pipeline is up to date.
func (c *cli) awaiting(ctx context.Context, pipeline string, call func() error) error {
	return c.withProgress(ctx, func(ctx context.Context) []step {
		if steps := c.catchingUp(ctx, pipeline); len(steps) > 0 {
			return steps
		}
		return []step{{name: "waiting for " + pipeline + " to catch up"}}
	}, call)
}

// lines shows progress in a log: seldom, and only if it has changed.
type lines struct {
	out   io.Writer
	due   time.Time
	shown string
}

func (l *lines) show(readings []reading) {
	var text strings.Builder
	for _, r := range readings {
		text.WriteString(r.label() + "\n")
	}
	if now := time.Now(); !now.Before(l.due) && text.String() != l.shown {
		l.shown, l.due = text.String(), now.Add(linesEvery)
		fmt.Fprint(l.out, l.shown)
	}
}

// bars shows progress at a terminal. Each bar is a row of the screen, and draws whichever reading it was last given.
type bars struct {
	screen *mpb.Progress
	rows   []*barRow
}

type barRow struct {
	bar     *mpb.Bar
	reading atomic.Pointer[reading]
}

func (b *bars) show(readings []reading) {
	for ; len(b.rows) > len(readings); b.rows = b.rows[:len(b.rows)-1] {
		b.rows[len(b.rows)-1].bar.Abort(true)
	}
	for i, r := range readings {
		if i < len(b.rows) {
			b.rows[i].reading.Store(&r)
			continue
		}
		row := &barRow{}
		row.reading.Store(&r)
		var err error
		if row.bar, err = b.screen.Add(0, row, mpb.AppendDecorators(decor.Any(row.label))); err != nil {
			return // the terminal has gone
		}
		b.rows = append(b.rows, row)
	}
}

func (b *bars) clear() {
	b.show(nil)
	b.screen.Wait()
}

func (r *barRow) label(decor.Statistics) string { return r.reading.Load().label() }

// Fill implements mpb.BarFiller. The words come first, and the bar has what room they leave.
func (r *barRow) Fill(w io.Writer, room decor.Statistics) error {
	if room.AvailableWidth < narrowestBar {
		return nil
	}
	_, err := io.WriteString(w, drawBar(r.reading.Load().percent, min(barWidth, room.AvailableWidth)))
	return err
}

// drawBar gives an empty bar for work of unknown size.
func drawBar(percent int64, width int) string {
	var bar strings.Builder
	style := mpb.BarStyle()
	if percent < 0 {
		style = style.Padding(" ")
	}
	_ = style.Build().Fill(&bar, decor.Statistics{AvailableWidth: width, Total: 100, Current: max(0, percent)}) // a Builder never fails
	return bar.String()
}
