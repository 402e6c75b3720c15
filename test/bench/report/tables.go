package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"braid/test/bench"
)

var names = map[string]string{bench.Braid: "Braid", bench.Streams: "Kafka Streams", bench.Flink: "Flink SQL", bench.Connect: "Kafka Connect"}

// section is a heading and a table, or nothing if the table has no lines.
func section(title, note string, header []string, lines [][]string) string {
	if len(lines) == 0 {
		return ""
	}
	text := "## " + title + "\n\n"
	if note != "" {
		text += note + "\n\n"
	}
	for i, line := range append([][]string{header}, lines...) {
		text += "| " + strings.Join(line, " | ") + " |\n"
		if i == 0 {
			text += strings.Repeat("|---", len(header)) + "|\n"
		}
	}
	return text + "\n"
}

func met(ok bool) string {
	if ok {
		return "yes"
	}
	return "**no**"
}

func (all results) markdown() string {
	table := all.suite("Table")
	return all.sideBySide() + table.idle() + table.limits() + table.processes() +
		all.suite("Connectors").connectors() + all.suite("Wide").wide() + all.failures()
}

func (all results) sideBySide() string {
	var lines [][]string
	for _, c := range all.comparisons() {
		line := []string{c.work}
		for _, contender := range append([]string{bench.Braid}, peers...) {
			cell := ""
			if runs := len(c.runs[contender]); runs > 0 {
				if cell = number(c.of(contender)) + " " + c.unit; runs != 3 {
					cell += fmt.Sprintf(" (%d)", runs)
				}
			}
			line = append(line, cell)
		}
		ratio, verdict := "", "not known"
		if c.ratio() > 0 {
			ratio, verdict = "**"+number(c.ratio())+"x**", met(c.ratio() >= c.target)
		}
		target := fmt.Sprint(c.target, "x")
		if c.target == 0 {
			target, verdict = "", ""
		}
		lines = append(lines, append(line, ratio, target, verdict))
	}
	return section("Side by side", "![Braid beside the better peer]("+chartFile+")\n\n"+
		"Figures are medians of three runs, or of the number in brackets. End to end, each Java joiner runs between Debezium and MongoDB's sink on Kafka Connect.",
		[]string{"Work", "Braid", names[bench.Streams], names[bench.Flink], names[bench.Connect], "Better peer / Braid", "Target", "Met"}, lines)
}

func (all results) idle() string {
	runs := all.latest("idle", bench.Braid)
	if len(runs) == 0 {
		return ""
	}
	resident, busy := runs.median(figure("MB")), runs.median(figure("%-of-core"))
	return section("At rest", "These are the four services together, with the pipeline loaded.", []string{"What", "Braid", "Target", "Met"}, [][]string{
		{"Resident memory", number(resident) + " MB", "under 150 MB", met(resident < 150)},
		{"The part of it that is not the programs' own files", number(runs.median(figure("anonymous-MB"))) + " MB", "", ""},
		{"CPU", number(busy) + "% of a core", "under 2%", met(busy < 2)},
	})
}

func (all results) limits() string {
	var lines [][]string
	for _, l := range [][4]string{
		{"first-load", "First load", "mongo-inserts", "MongoDB inserts"},
		{"sink-empty", "Sink alone, new documents", "mongo-inserts", "MongoDB inserts"},
		{"backlog", "Backlog", "mongo-replaces", "MongoDB replaces"},
		{"parents", "Parent changes", "mongo-replaces", "MongoDB replaces"},
		{"sink-updates", "Sink alone, updates", "mongo-replaces", "MongoDB replaces"},
		{"capture-snapshot", "Capture's snapshot", "postgres-copy", "PostgreSQL's binary `COPY`"},
		{"capture-log", "Capture's log", "postgres-decode", "PostgreSQL's log decoding"},
	} {
		if own, alone := all.latest(l[0], bench.Braid).median(rate), all.latest(l[2], bench.Alone).median(rate); own > 0 && alone > 0 {
			lines = append(lines, []string{l[1], number(own), l[3], number(alone), fmt.Sprintf("%.0f%%", 100*own/alone)})
		}
	}
	return section("What the databases do alone", "", []string{"Work", "Braid, rows/s", "Limit", "Alone, rows/s", "Braid's share"}, lines)
}

func (all results) processes() string {
	services, servers := []string{"control", "capture-postgres", "joiner", "mongo-sink"}, []string{"postgres", "kafka", "mongo"}
	var lines [][]string
	for _, row := range slices.Concat(pipelineRows, []string{"latency"}) {
		runs := all.latest(row, bench.Braid)
		if len(runs) == 0 {
			continue
		}
		line := []string{row}
		for _, name := range services {
			line = append(line, fmt.Sprintf("%s s, %.0f MB",
				number(runs.median(func(r bench.Result) float64 { return r.Own[name].CPU })), runs.median(func(r bench.Result) float64 { return r.Own[name].PeakMB })))
		}
		for _, name := range servers {
			line = append(line, number(runs.median(func(r bench.Result) float64 { return r.Servers[name].CPU }))+" s")
		}
		lines = append(lines, line)
	}
	return section("Where Braid's time goes", "This is each process's CPU time, and each service's peak memory.", slices.Concat([]string{"Work"}, services, servers), lines)
}

func (all results) connectors() string {
	var lines [][]string
	for _, row := range all.rows() {
		for _, size := range all.sizes(row) {
			runs := all.of(row, bench.Braid, size)
			own, peer, alone := runs.median(seconds), all.of(row, bench.Connect, size).median(seconds), all.of(row, bench.Alone, size).median(seconds)
			if own == 0 {
				continue
			}
			against := []string{"", "", "", ""}
			if peer > 0 {
				against = []string{number(peer) + " s", number(peer/own) + "x as fast", "2x", met(peer >= 2*own)}
			} else if alone > 0 {
				against = []string{number(alone) + " s", number(own/alone) + "x as long", "within 1.5x", met(own <= 1.5*alone)}
			}
			lines = append(lines, append([]string{row, whole(size), number(own) + " s", number(runs.median(rate)), number(runs.median(peak)) + " MB"}, against...))
		}
	}
	return section("Other sources and sinks", "A source's peer is its connector, and a SQL sink's is its database's bulk loader. Memory includes `control`.",
		[]string{"Work", "Rows", "Braid", "Rows/s", "Peak memory", "Peer", "Braid is", "Target", "Met"}, lines)
}

func (all results) wide() string {
	var lines [][]string
	for _, row := range all.rows() {
		sizes := all.sizes(row)
		small, large := all.of(row, bench.Braid, sizes[0]), all.of(row, bench.Braid, sizes[len(sizes)-1])
		both := func(figure func(bench.Result) float64) string {
			if len(sizes) == 1 {
				return number(large.median(figure))
			}
			return number(small.median(figure)) + " → " + number(large.median(figure))
		}
		size, growth := whole(sizes[0]), ""
		if len(sizes) == 2 {
			size, growth = size+" → "+whole(sizes[1]), number(large.median(seconds)/small.median(seconds))+"x"
		}
		var notes []string
		for _, name := range slices.Sorted(maps.Keys(large[0].Figures)) {
			notes = append(notes, name+" "+both(figure(name)))
		}
		if strings.HasSuffix(row, ": status") {
			notes = append(notes, "within 200 ms: "+met(large.median(seconds) <= 0.2))
		}
		if input, ok := strings.CutSuffix(row, ": verify"); ok {
			notes = append(notes, "within the load's time: "+met(large.median(seconds) <= all.of(input+": load", bench.Braid, large[0].Size).median(seconds)))
		}
		lines = append(lines, []string{row, size, both(seconds), growth, both(cpu), both(peak), strings.Join(notes, "; ")})
	}
	return section("Other inputs", "Each is measured at two sizes ten times apart. CPU and memory are those of Braid's services together.",
		[]string{"Input and work", "Size", "Seconds", "Growth", "CPU seconds", "Peak MB", "Also"}, lines)
}

func (all results) failures() string {
	var lines [][]string
	for _, r := range all.where(func(r bench.Result) bool { return r.Error != "" }) {
		lines = append(lines, []string{r.Row, r.Contender, fmt.Sprint(r.Round), strings.ReplaceAll(fmt.Sprintf("%.200s", r.Error), "|", `\|`)})
	}
	return section("Trials that failed", "", []string{"Scenario", "Contender", "Round", "Cause"}, lines)
}
