package chaos

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// outcome is how a fault went.
type outcome struct {
	fault
	healed time.Time
	// takeover runs from the fault until a fresh change arrives, with the fault still in force. It is zero unless measured.
	takeover time.Duration
	// recovery runs from the healing until a fresh change arrives. It includes the wait for the round's other faults, unless last is set.
	recovery time.Duration
	last     bool
}

func (o outcome) String() string {
	if o.takeover > 0 {
		return fmt.Sprintf("%s %s (takeover %.1f s, %.1f s)", o.name, o.target, o.takeover.Seconds(), o.recovery.Seconds())
	}
	return fmt.Sprintf("%s %s (%.1f s)", o.name, o.target, o.recovery.Seconds())
}

// report returns the tables of docs/faults.md.
func report(outcomes []outcome) string {
	all, last, takeovers := map[string][]time.Duration{}, map[string][]time.Duration{}, map[string][]time.Duration{}
	for _, o := range outcomes {
		name := o.name
		if name == "restart" || name == "stop" {
			name += " " + o.target
		}
		if all[name] = append(all[name], o.recovery); o.last {
			last[name] = append(last[name], o.recovery)
		}
		if o.takeover > 0 {
			takeovers[name] = append(takeovers[name], o.takeover)
		}
	}
	text := "| Fault | Count | Median | Worst | Healed last | Median | Worst |\n|---|---|---|---|---|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text += fmt.Sprintf("| %s | %s | %s |\n", name, summary(all[name]), summary(last[name]))
	}
	text += "\n| Takeover after | Count | Median | Worst |\n|---|---|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(takeovers)) {
		text += fmt.Sprintf("| %s | %s |\n", name, summary(takeovers[name]))
	}
	return text
}

func summary(times []time.Duration) string {
	if len(times) == 0 {
		return "0 | |"
	}
	slices.Sort(times)
	return fmt.Sprintf("%d | %.1f | %.1f", len(times), times[len(times)/2].Seconds(), slices.Max(times).Seconds())
}
