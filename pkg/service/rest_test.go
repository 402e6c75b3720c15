package service

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGarbageIsBoundedAtAnySize(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	tuneGarbageCollector()
	for _, size := range []int{8 << 20, 200 << 20, 8 << 20} {
		held := make([]byte, size)
		runtime.GC()
		require.Eventually(t, func() bool {
			heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}}
			metrics.Read(heap)
			live, goal := float64(heap[0].Value.Uint64()), float64(heap[1].Value.Uint64())
			if allowance := (goal - 1.4*live) / (1 << 20); allowance < 15 || allowance > 25 {
				runtime.GC()
				return false
			}
			return true
		}, time.Minute, 10*time.Millisecond, "with %d bytes held", size)
		runtime.KeepAlive(held)
	}
}
