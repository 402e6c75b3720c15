package bus

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCallersShareARequestButNotItsTroubles(t *testing.T) {
	const failing, hanging = -1, -2
	for odd, requestsWanted := range map[int]int{0: 2, failing: 13, hanging: 13} {
		synctest.Test(t, func(t *testing.T) {
			var g gatherer[int, time.Time]
			var mu sync.Mutex
			requests := 0
			ask := func(_ context.Context, keys []int) (map[int]time.Time, error) {
				mu.Lock()
				requests++
				mu.Unlock()
				answers := map[int]time.Time{}
				for _, key := range keys {
					answers[key] = time.Now()
				}
				if time.Sleep(5 * time.Millisecond); slices.Contains(keys, hanging) {
					time.Sleep(timeout)
				} else if slices.Contains(keys, failing) {
					return nil, errors.New("refused")
				}
				return answers, nil
			}
			var callers sync.WaitGroup
			for _, key := range []int{100, odd, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10} {
				callers.Go(func() {
					called := time.Now()
					answers, err := g.get(t.Context(), []int{key}, ask)
					if assert.Equal(t, key == failing, err != nil); key >= 0 {
						assert.Len(t, answers, 1)
						assert.False(t, answers[key].Before(called), "the answer is older than the call")
						assert.Less(t, time.Since(called), 2*sharedPatience)
					}
				})
				time.Sleep(time.Microsecond)
			}
			callers.Wait()
			assert.Equal(t, requestsWanted, requests)
		})
	}
}
