package main

import (
	"slices"

	"braid/test/bench"
)

// comparison is one line of the main table. Less is better in all of them.
type comparison struct {
	work, unit string
	// target is how many times less Braid's figure should be than the better peer's, or 0 for a line that only explains another.
	target float64
	figure func(bench.Result) float64
	runs   map[string]results
}

var (
	peers        = []string{bench.Streams, bench.Flink, bench.Connect}
	pipelineRows = []string{"first-load", "backlog", "parents"}
)

func (c comparison) of(contender string) float64 { return c.runs[contender].median(c.figure) }

// best is the better peer's figure, or 0 if no peer has one.
func (c comparison) best() (best float64) {
	for _, peer := range peers {
		if figure := c.of(peer); figure > 0 && (best == 0 || figure < best) {
			best = figure
		}
	}
	return best
}

// ratio is 0 unless Braid and a peer both have a figure.
func (c comparison) ratio() float64 {
	if c.of(bench.Braid) <= 0 {
		return 0
	}
	return c.best() / c.of(bench.Braid)
}

func (all results) comparisons() (lines []comparison) {
	table := all.suite("Table")
	add := func(work, unit string, target float64, figure func(bench.Result) float64, runs func(contender string) results) {
		c := comparison{work, unit, target, figure, map[string]results{}}
		for _, contender := range append([]string{bench.Braid}, peers...) {
			if found := runs(contender); len(found) > 0 {
				c.runs[contender] = found
			}
		}
		if len(c.runs) > 0 {
			lines = append(lines, c)
		}
	}
	row := func(name string) func(string) results {
		return func(contender string) results { return table.latest(name, contender) }
	}
	timed := func(name, before, after string, target float64) {
		if some := table.where(func(r bench.Result) bool { return r.Row == name }); len(some) > 0 {
			add(before+whole(some[len(some)-1].Size)+after, "s", target, seconds, row(name))
		}
	}
	timed("first-load", "First load of ", " joined documents", 6)
	timed("backlog", "Backlog of ", " scattered changes", 4)
	timed("parents", "Parent changes that rewrite ", " documents", 3)
	add("Commit to document at 1,000 changes/s, p50", "ms", 1, figure("p50-ms"), row("latency"))
	add("Commit to document at 1,000 changes/s, p99", "ms", 1, figure("p99-ms"), row("latency"))
	add("Commit to document at 20 changes/s, p50", "ms", 0, figure("p50-ms"), row("lone-change"))
	add("Peak memory of the whole pipeline", "MB", 5, peak, table.peaks)
	timed("capture-snapshot", "Capture alone: snapshot of ", " rows", 3)
	timed("capture-log", "Capture alone: ", " changes from the log", 2)
	timed("joiner", "Joiner alone: ", " orders", 3)
	timed("sink-empty", "Sink alone: ", " new documents", 3)
	timed("sink-updates", "Sink alone: ", " scattered updates", 3)
	return lines
}

// peaks returns, for each round that finished them all, the end-to-end row that took the most memory.
func (all results) peaks(contender string) (peaks results) {
	byRound := map[int]results{}
	for _, row := range pipelineRows {
		for _, r := range all.latest(row, contender) {
			byRound[r.Round] = append(byRound[r.Round], r)
		}
	}
	for _, rows := range byRound {
		if len(rows) == len(pipelineRows) {
			peaks = append(peaks, slices.MaxFunc(rows, func(a, b bench.Result) int { return int(peak(a) - peak(b)) }))
		}
	}
	return peaks
}
