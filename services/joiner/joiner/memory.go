package joiner

import (
	"sync/atomic"
	"time"

	"braid/pkg/bus"
)

// The busy stages of a process share out batches of this size. More than mostSharers would spend their time on commits.
const (
	batchRecords = 12_000
	inputBytes   = 4 << 20
	outputBytes  = 8 << 20
	mostSharers  = 16
)

// restAfter is how long a stage must have been quiet before it gives its memory back.
const restAfter = 5 * time.Second

var busyStages atomic.Int32

// activity is how hard a stage has been working.
type activity struct {
	// busy says that the stage has had a large batch since it last rested.
	busy bool
	// workedAt is when the stage last had records or ended a batch, or zero at rest.
	workedAt time.Time
}

// shareOf returns a stage's part of one of the sizes above.
func shareOf(size int) int { return size / int(min(max(busyStages.Load(), 1), mostSharers)) }

func batchLimit() bus.Limit {
	return bus.Limit{Records: shareOf(batchRecords), Bytes: shareOf(inputBytes)}
}

// note takes a batch of input or output.
func (a *activity) note(records []bus.Record) {
	if len(records) > 0 {
		a.workedAt = time.Now()
	}
	if a.busy {
		return
	}
	bytes := 0
	for i := range records {
		bytes += len(records[i].Value)
	}
	if a.busy = len(records) >= batchRecords/mostSharers || bytes >= inputBytes/mostSharers; a.busy {
		busyStages.Add(1)
	}
}

func (a *activity) end() {
	if a.busy {
		a.busy = false
		busyStages.Add(-1)
	}
}

// rest is called between batches. Once the stage has been quiet for a while, it drops all that it can get back.
func (w *worker) rest() error {
	a := &w.activity
	if a.workedAt.IsZero() || time.Since(a.workedAt) < restAfter {
		return nil
	}
	a.end()
	w.output.records, w.output.arena = nil, nil
	rested, err := w.state.Rest()
	if w.state.store.Load().Saved() {
		w.upkeep.unsaved = false // or the store would be opened again, only to note the time
	}
	if a.workedAt = time.Now(); rested {
		a.workedAt = time.Time{}
	}
	return err
}

// patience returns how long to wait for records. A stage at rest does not hurry.
func (a *activity) patience(wait time.Duration) time.Duration {
	if wait > 0 && a.workedAt.IsZero() {
		return bus.IdleWait
	}
	return wait
}

// commitState ends a batch in the store.
func (w *worker) commitState() error {
	w.activity.workedAt = time.Now()
	return w.state.commit()
}
