package sink

import (
	"context"
	"errors"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
)

var errAllFound = errors.New("every record has a later one")

// makeRoom keeps faults that the topic has already put behind it from stopping the sink.
// If the changes' faults would overfill the box, it looks ahead, and forgets each letter and
// fault whose key has a later record, as compaction might have. The caller holds the box.
func (l *lane) makeRoom(ctx context.Context, changes []*Change) error {
	box := l.letters.box
	needed := box.Len()
	for _, c := range changes {
		if c.fault != nil && box.Find(c.identity) == nil {
			needed++
		}
	}
	if needed <= deadletter.MaxLetters || l.appends {
		return nil
	}
	type key struct {
		partition int32
		bytes     string
	}
	type failure struct {
		offset int64
		id     []byte
		change *Change
	}
	failures := make(map[key]failure, needed)
	for _, letter := range box.Letters() {
		if l.reads(letter) {
			failures[key{letter.Partition, string(letter.RecordKey)}] = failure{letter.Offset, letter.ID, nil}
		}
	}
	for _, c := range changes {
		if c.fault != nil {
			failures[key{c.record.ID, string(c.record.Key)}] = failure{c.record.Offset, c.identity, c}
		}
	}
	_, err := l.task.Cluster.ReadToEnd(ctx, l.offsets(), func(records []bus.Record) error {
		for i := range records {
			r := &records[i]
			if f, failed := failures[key{r.ID, string(r.Key)}]; failed && r.Offset > f.offset {
				delete(failures, key{r.ID, string(r.Key)})
				if box.Clear(f.id); f.change != nil {
					f.change.Action, f.change.fault = Keep, nil
				}
			}
		}
		if len(failures) == 0 {
			return errAllFound
		}
		return nil
	})
	if err != nil && !errors.Is(err, errAllFound) {
		return err
	}
	return box.Commit(ctx)
}
