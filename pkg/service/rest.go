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
			resting, releaseAt = true, quiet+min(2*quiet, releaseEvery)
			runtime.GOMAXPROCS(1)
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
