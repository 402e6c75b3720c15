package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"braid/test/stack"
)

// serverPids has the servers of the stack that BRAID_STACK names.
var serverPids = sync.OnceValue(func() map[string]int {
	pids := map[string]int{}
	if s, err := stack.Open(stack.DefaultDir()); err == nil {
		for _, name := range stack.Servers {
			if pid := s.Process(name).Pid(); pid != 0 {
				pids[name] = pid
			}
		}
	}
	return pids
})

func proc(pid int, file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // a process that has ended counts as nothing
	return string(text)
}

// procNumber returns the number after a label.
func procNumber(pid int, file, label string) (n float64) {
	_, rest, _ := strings.Cut(proc(pid, file), label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func megabytes(pid int, label string) float64 { return procNumber(pid, "status", label) * 1024 / 1e6 }

// cpuSeconds includes the process's children, ended or not, since PostgreSQL works in those.
func cpuSeconds(pid int) (seconds float64) {
	const firstTime, times, ticksPerSecond = 11, 4, 100
	stat := proc(pid, "stat")
	if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > firstTime+times {
		for _, field := range fields[firstTime:][:times] {
			ticks, _ := strconv.ParseFloat(field, 64)
			seconds += ticks / ticksPerSecond
		}
	}
	for field := range strings.FieldsSeq(proc(pid, fmt.Sprintf("task/%d/children", pid))) {
		child, _ := strconv.Atoi(field)
		seconds += cpuSeconds(child)
	}
	return seconds
}

// ownCPU returns the CPU seconds of the contender's processes, and fails the trial if one has ended.
func (t *trial) ownCPU() (seconds float64) {
	for name, pid := range t.own {
		if proc(pid(), "stat") == "" {
			t.Fatalf("%s has ended", name)
		}
		seconds += cpuSeconds(pid())
	}
	return seconds
}

// awaitCalm gives the contender time to finish starting, which is when it uses under a third of a core.
func (t *trial) awaitCalm() {
	const step = 500 * time.Millisecond
	for range 30 {
		before := t.ownCPU()
		if time.Sleep(step); t.ownCPU()-before < step.Seconds()/3 {
			return
		}
	}
}

// meter measures every process from a moment on.
type meter struct {
	t     *trial
	began time.Time
	cpu   map[int]float64
}

func (t *trial) meter() *meter {
	m := &meter{t: t, cpu: map[int]float64{}}
	for _, pid := range t.own {
		m.cpu[pid()] = cpuSeconds(pid())
		// This resets the peak. Where it cannot, the peak is the process's whole life's.
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid()), []byte("5"), 0)
	}
	for _, pid := range serverPids() {
		m.cpu[pid] = cpuSeconds(pid)
	}
	m.began = time.Now()
	return m
}

func (m *meter) result(row string, size int, took time.Duration) Result {
	r := m.t.base
	r.Row, r.Size, r.Seconds = row, size, took.Seconds()
	r.Figures, r.Own, r.Servers = map[string]float64{}, map[string]Usage{}, map[string]Usage{}
	for name, pid := range m.t.own {
		r.Own[name] = Usage{CPU: cpuSeconds(pid()) - m.cpu[pid()], PeakMB: megabytes(pid(), "VmHWM:")}
	}
	for name, pid := range serverPids() {
		if used := cpuSeconds(pid) - m.cpu[pid]; used >= 0.05 {
			r.Servers[name] = Usage{CPU: used}
		}
	}
	return r
}

// idle records what the contender uses at rest.
func (t *trial) idle(row string, size int) {
	time.Sleep(*rest)
	r := t.timed(row, size, func() { time.Sleep(*rest / 3) })
	r.Figures["%-of-core"] = 100 * r.Total().CPU / r.Seconds
	for name, pid := range t.own {
		r.Own[name] = Usage{CPU: r.Own[name].CPU, PeakMB: megabytes(pid(), "VmRSS:")}
		r.Figures["anonymous-MB"] += megabytes(pid(), "RssAnon:")
		r.Figures["threads"] += procNumber(pid(), "status", "Threads:")
	}
	r.Figures["MB"] = r.Total().PeakMB
	t.record(r)
}
