package joiner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/pkg/bus"
)

func TestAStageAtRestHurriesOnceItHasRecords(t *testing.T) {
	var a activity
	a.note(nil)
	if got := a.patience(busyWait); got != bus.IdleWait {
		t.Errorf("at rest it waits %v", got)
	}
	a.note(make([]bus.Record, 1))
	if got := a.patience(busyWait); got != busyWait {
		t.Errorf("with a batch in hand it waits %v", got)
	}
}

func TestASinksWindowFollowsItsRate(t *testing.T) {
	var sink sinkPace
	start := time.Now()
	room := func(seconds int, taken, lag int64) int64 {
		return sink.room(start.Add(time.Duration(seconds)*time.Second), taken, lag)
	}
	require.EqualValues(t, firstWindow, room(0, 0, 0))
	require.EqualValues(t, 10_000, room(1, 40_000, 20_000), "a quick sink may lag further")
	require.Negative(t, room(2, 41_000, 20_000), "than a slow one")
	require.Negative(t, room(4, 41_000, 20_000))
	require.Positive(t, room(5, 41_000, 20_000), "one that stands still holds nothing up")
	require.Negative(t, room(6, 42_000, 20_000), "until it moves again")
	require.EqualValues(t, firstWindow, room(60, 62_000, 0), "the time between two rewrites is no measure")
}
