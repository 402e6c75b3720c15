package service

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"braid/pkg/bus"
)

const (
	restTick = time.Second
	// A process rests once it has used under a tenth of a core for restAfter, and wakes at a fifth.
	restAfter    = 3 * time.Second
	restBelow    = restTick / 10
	wakeAbove    = restTick / 5
	releaseEvery = 5 * time.Minute
)

// ballast counts as live heap, but is never touched and so takes no memory.
var ballast []byte

// tuneGarbageCollector lets garbage reach about 20 MB plus 40% of the live heap:
// a small heap is not collected all the time, and a large one does not double.
func tuneGarbageCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 48<<20)
		// Go clears the whole of it, which makes it resident, if any of its pages has been used before.
		releasePages(ballast)
		debug.SetGCPercent(40)
	}
}

// restWhenIdle makes a quiet process cheap, until ctx ends. It gives free memory
// back, at growing intervals because pools and workers drop what they hold in their own time.
// It also runs Go on one processor: with a spare one, each of the Kafka client's
// timed waits keeps the runtime's monitor thread polling for ten milliseconds.
// A burst of records brings the others back at once.
func restWhenIdle(ctx context.Context, bursts *bus.Signal) error {
	processors, used := runtime.GOMAXPROCS(0), processorTime()
	quiet, releaseAt := time.Duration(0), restAfter
	// woken is nil unless the process is resting.
	var woken <-chan struct{}
	for {
		burst := false
		select {
		case <-time.After(restTick):
		case <-woken:
			burst = true
		case <-ctx.Done():
			return nil
		}
		switch resting, spent := woken != nil, processorTime()-used; {
		case resting && (burst || spent > wakeAbove):
			runtime.GOMAXPROCS(processors)
			fallthrough
		case !resting && spent > restBelow:
			woken, quiet, releaseAt = nil, 0, restAfter
		default:
			quiet += restTick
		}
		if quiet >= releaseAt {
			woken, releaseAt = bursts.Changed(), quiet+min(2*quiet, releaseEvery)
			runtime.GOMAXPROCS(1)
			debug.FreeOSMemory()
			releaseNative()
		}
		used = processorTime()
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
