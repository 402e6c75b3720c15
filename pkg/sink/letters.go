package sink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"braid/pkg/bus"
	"braid/pkg/deadletter"
)

// retryBytes bounds the parked records that a lane tries at once.
const retryBytes = 4 << 20

// letters is the dead-letter box that a session's lanes share.
type letters struct {
	mu  sync.Mutex
	box *deadletter.Box
	// clashed is notified when a clash is parked.
	clashed bus.Signal
}

// list returns copies of the letters that pass a test.
func (s *letters) list(test func(*deadletter.Letter) bool) []*deadletter.Letter {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []*deadletter.Letter
	for _, l := range s.box.Letters() {
		if test(l) {
			list = append(list, new(*l))
		}
	}
	return list
}

// clear removes the letters of the changes that have no fault, which must be stored already.
func (s *letters) clear(ctx context.Context, changes []*Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.box.Len() == 0 {
		return nil
	}
	for _, c := range changes {
		if c.fault == nil {
			s.box.Clear(c.identity)
		}
	}
	return s.box.Commit(ctx)
}

// park makes a letter durable for each change that has a fault.
func (l *lane) park(ctx context.Context, changes []*Change) (err error) {
	if !slices.ContainsFunc(changes, func(c *Change) bool { return c.fault != nil }) {
		return nil
	}
	l.letters.mu.Lock()
	defer l.letters.mu.Unlock()
	if err := l.makeRoom(ctx, changes); err != nil {
		return err
	}
	box := l.letters.box
	for _, c := range changes {
		if c.fault == nil {
			continue
		}
		r := &c.record
		if old := box.Find(c.identity); old != nil && old.Partition == r.ID && old.Offset == r.Offset && *old.Problem == *c.fault {
			continue
		}
		letter := deadletter.Letter{
			ID: c.identity, Shard: l.partition.ID, Key: l.translator.describe(ctx, c), Problem: c.fault,
			Topic: r.Topic, Partition: r.ID, Offset: r.Offset, RecordKey: r.Key, Value: r.Value,
		}
		if isClash(&letter) {
			err = box.Hold(letter)
			l.letters.clashed.Notify()
		} else {
			err = box.Park(letter)
		}
		if err != nil {
			return err
		}
	}
	return box.Commit(ctx)
}

// inGroups calls f with the lane's letters that pass a test, a bounded group at a time.
func (l *lane) inGroups(test func(*deadletter.Letter) bool, f func([]*deadletter.Letter) error) error {
	letters := l.behind(l.letters.list(func(letter *deadletter.Letter) bool { return letter.Shard == l.partition.ID && test(letter) }))
	for len(letters) > 0 {
		n := 0
		for size := 0; n < len(letters) && size < retryBytes; n++ {
			size += letters[n].Size
		}
		if err := f(letters[:n]); err != nil {
			return err
		}
		clear(letters[:n])
		letters = letters[n:]
	}
	return nil
}

// retryLetters tries the letters from before the session. A table's letter
// may have been overtaken, so the topic is asked instead. A stream's never is,
// and may be the record's only copy.
func (l *lane) retryLetters(ctx context.Context) error {
	return l.inGroups(func(*deadletter.Letter) bool { return true }, func(group []*deadletter.Letter) error {
		find := l.fromTopic
		if l.appends {
			find = l.fromLetters
		}
		changes, err := find(ctx, group)
		if err != nil {
			return err
		}
		return l.commit(ctx, newest(changes), l.checkpoint, nil)
	})
}

// reads reports whether a letter is from the sink's topic as it is now defined.
func (s *session) reads(l *deadletter.Letter) bool {
	return l.Unit == s.task.Unit.Name && l.Topic == s.topic.Name && (l.ID[0] == streamRecord) == s.appends
}

// fromLetters returns the changes that the letters themselves hold.
func (l *lane) fromLetters(ctx context.Context, letters []*deadletter.Letter) ([]*Change, error) {
	if err := deadletter.LoadValues(ctx, l.task.Cluster, l.task.Pipeline.DeadLetterTopic(l.owner.Prefix), letters...); err != nil {
		return nil, err
	}
	changes := make([]*Change, len(letters))
	for i, letter := range letters {
		c := &Change{identity: letter.ID, record: bus.Record{Partition: l.partition, Offset: letter.Offset, Key: letter.RecordKey, Value: letter.Value}}
		if changes[i] = c; !l.reads(letter) {
			c.Action = Keep
		} else if err := l.translator.complete(ctx, c); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// fromTopic returns the last change within the checkpoint's extent for each letter's
// key. Where there is none, the change does nothing but clear the letter.
func (l *lane) fromTopic(ctx context.Context, letters []*deadletter.Letter) ([]*Change, error) {
	latest := map[string]*Change{}
	from := l.checkpoint.Offset
	for _, letter := range letters {
		latest[string(letter.ID)] = &Change{Action: Keep, identity: letter.ID}
		from = min(from, letter.Offset)
	}
	if l.sink.Shared {
		// Its topic may be a stream, from which the record has expired.
		held, err := l.fromLetters(ctx, letters)
		if err != nil {
			return nil, err
		}
		for i, c := range held {
			if key := string(letters[i].ID); string(c.identity) == key {
				latest[key] = c
			}
		}
	}
	scan := func(records []bus.Record) error {
		for _, r := range records {
			c := Change{record: r}
			if err := l.translator.identify(ctx, &c); err != nil {
				return err
			}
			if known := latest[string(c.identity)]; known != nil && r.Offset < l.checkpoint.extent() {
				// Copies, so that one small change does not hold a whole block.
				c.identity, c.ID = known.identity, slices.Clone(c.ID)
				c.record.Key, c.record.Value = slices.Clone(r.Key), slices.Clone(r.Value)
				*known = c
			}
		}
		return nil
	}
	var err error
	if from < l.checkpoint.Offset {
		if _, err = l.task.Cluster.ReadToEnd(ctx, bus.Offsets{l.partition: from}, scan); errors.Is(err, bus.ErrOffsetGone) {
			_, err = l.task.Cluster.ReadToEnd(ctx, bus.Offsets{l.partition: 0}, scan)
		}
	}
	for _, c := range latest {
		if err == nil && c.ID != nil {
			// The translator holds the key of the record that it last identified.
			err = l.translator.complete(ctx, c)
		}
	}
	return slices.Collect(maps.Values(latest)), err
}
