package service

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"braid/pkg/bus"
)

const (
	restTick = time.Second / 2
	// A process rests once it has used under a tenth of a core for restAfter, and wakes at a fifth.
	restAfter    = 3 * time.Second
	restBelow    = restTick / 10
	wakeAbove    = restTick / 5
	releaseEvery = time.Minute
)

// tuneGarbageCollector lets garbage reach about 20 MB plus 40% of the live heap:
// a small heap is not collected all the time, and a large one does not double.
func tuneGarbageCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		paceCollections([]metrics.Sample{{Name: "/gc/heap/live:bytes"}})
	}
}

// paceCollections sets the next collection's goal, and runs again after it.
func paceCollections(live []metrics.Sample) {
	// The runtime takes no heap to be smaller than leastHeap.
	const allowance, leastHeap = 20 << 20, 4 << 20
	metrics.Read(live)
	debug.SetGCPercent(40 + int(100*allowance/max(live[0].Value.Uint64(), leastHeap)))
	runtime.AddCleanup(new(*byte), paceCollections, live)
}

// restWhenIdle makes a quiet process cheap, until ctx ends. It gives free memory
// back, at growing intervals because workers drop their caches in their own time.
// It also runs Go on one processor: with a spare one, each of the Kafka client's
// timed waits keeps the runtime's monitor thread polling for ten milliseconds.
func restWhenIdle(ctx context.Context) error {
	processors, used := runtime.GOMAXPROCS(0), processorTime()
	resting, quiet, releaseAt := false, time.Duration(0), restAfter
	for bus.Sleep(ctx, restTick) == nil {
		switch spent := processorTime() - used; {
		case resting && spent > wakeAbove:
			runtime.GOMAXPROCS(processors)
			fallthrough
		case !resting && spent > restBelow:
			resting, quiet, releaseAt = false, 0, restAfter
		default:
			quiet += restTick
		}
		if quiet >= releaseAt {
			resting, releaseAt = true, quiet+min(quiet, releaseEvery)
			runtime.GOMAXPROCS(1)
			// The first collection only ages what pools hold.
			runtime.GC()
			debug.FreeOSMemory()
			releaseNative()
		}
		used = processorTime()
	}
	return nil
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
