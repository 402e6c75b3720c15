package deadletter

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/stage"
)

// MaxLetters is how many records one worker parks before it stops instead: so
// many failures have a common cause, and parking them all would hide it.
const MaxLetters = 10_000

// Box holds the letters of one worker's share of a unit. It serves one goroutine.
type Box struct {
	task    *stage.Task
	topic   string
	letters map[string]*Letter
	// parked and cleared are the records that have yet to be written.
	parked, cleared []bus.Record
}

// Open loads the letters that the task's partitions look after. A worker
// tries them again when it starts, which is how `braid deadletters` retries.
func Open(ctx context.Context, task *stage.Task) (*Box, error) {
	b := &Box{task: task, topic: task.Pipeline.DeadLetterTopic(task.Cluster.Prefix), letters: map[string]*Letter{}}
	letters, err := List(ctx, task.Cluster, b.topic)
	if err != nil {
		return nil, err
	}
	for _, l := range letters {
		if l.Unit == task.Unit.Name && slices.Contains(task.Lease.Partitions, l.Shard) {
			b.Clear(l.ID)
			b.letters[string(l.ID)] = l
		}
	}
	return b, b.Commit(ctx)
}

// Len returns the number of letters.
func (b *Box) Len() int { return len(b.letters) }

// Letters returns the letters, without their values.
func (b *Box) Letters() []*Letter { return slices.Collect(maps.Values(b.letters)) }

// Find returns the letter with this ID, without its value, or nil.
func (b *Box) Find(id []byte) *Letter { return b.letters[string(id)] }

// Park adds a letter in place of any with its ID, and copies what it needs. The caller sets
// all fields but Version, Unit, Time and Size. It returns the problem if the stage must stop instead.
func (b *Box) Park(l Letter) error {
	if b.task.Pipeline.StopOnError {
		return l.Stop()
	}
	return b.Hold(l)
}

// Hold is Park for a fault that later records may mend, and so does not yet stop the pipeline.
func (b *Box) Hold(l Letter) error {
	if b.Find(l.ID) == nil && b.Len() >= MaxLetters {
		return TooMany(l)
	}
	b.Clear(l.ID)
	l.Version, l.Unit, l.Time, l.Size, l.name = version, b.task.Unit.Name, time.Now().UTC(), len(l.Value), rand.Text()
	l.ID, l.RecordKey, l.Value = bytes.Clone(l.ID), bytes.Clone(l.RecordKey), bytes.Clone(l.Value)
	records, err := l.records(b.topic)
	b.parked, l.Value = append(b.parked, records...), nil
	b.letters[string(l.ID)] = &l
	return err
}

// TooMany returns the problem of a stage that has MaxLetters, and one more.
func TooMany(l Letter) error {
	return problem.New("deadletter.too_many", "%d records have failed already, and so has %s", MaxLetters, l.Stop().What).
		WithFix("%s; the unit goes on by itself once no more than %d keys fail", l.Problem.Fix, MaxLetters)
}

// Clear removes the letter with this ID, if there is one. It is cheap enough to call for every good record.
func (b *Box) Clear(id []byte) {
	if l := b.letters[string(id)]; l != nil {
		delete(b.letters, string(id))
		b.cleared = append(b.cleared, l.tombstones(b.topic)...)
	}
}

// Commit makes the changes durable. Call it before committing a position that passes their records.
func (b *Box) Commit(ctx context.Context) error {
	return b.task.Cluster.Send(ctx, b.Take()...)
}

// Take is Commit for a caller that writes the changes in a transaction of its own.
func (b *Box) Take() (records []bus.Record) {
	// Tombstones go last, so that a crash while replacing a letter leaves two and not none.
	records, b.parked, b.cleared = append(b.parked, b.cleared...), nil, nil
	b.task.SetDeadLetters(b.Len())
	return records
}
