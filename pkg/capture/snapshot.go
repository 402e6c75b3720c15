package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"braid/pkg/bus"
	"braid/pkg/catalog"
	"braid/pkg/problem"
	"braid/pkg/row"
)

const (
	// readers is how many chunks a source reads at once.
	readers = 3
	// A range's first chunk is short, since nothing is known of its rows' width. Each next one may be longer by a factor.
	firstLimit  = 16
	limitGrowth = 16
	maxLimit    = 50_000
)

// copier is the part of a session that runs snapshots.
type copier struct {
	// copying has the tables that have a Snapshot, smallest first.
	copying []*table
	// finished has those whose snapshots are done, until their loads are recorded.
	finished           []*table
	splitting, reading int
	sweeping           bool
	// watched is the memory of all watches.
	watched int
}

// span is what is left of a range.
type span struct {
	Rest Range `json:"rest"`

	busy    bool
	limit   int
	encoder *encoder
}

// run is one session's work on one snapshot. When a snapshot starts over, the results of its old run are dropped.
type run struct {
	ctx    context.Context
	cancel context.CancelFunc
	// busy is set while the table is being split or swept.
	busy bool
	// fence is the one that follows the last chunk.
	fence int
	appender
}

func (s *session) enlist(t *table) {
	if !slices.Contains(s.copying, t) {
		s.copying = append(s.copying, t)
		slices.SortStableFunc(s.copying, func(a, b *table) int { return cmp.Compare(a.estimate, b.estimate) })
	}
}

// copyAgain starts a table's snapshot from the beginning, even if one is under way.
func (s *session) copyAgain(t *table) error {
	if err := s.commit(); err != nil {
		return err
	}
	ends, err := s.topicEnds(t)
	if err != nil {
		return err
	}
	s.resetSnapshot(t, ends)
	s.enlist(t)
	return nil
}

// topicEnds returns the end offsets of the topics that may need a sweep. None of their records may be uncommitted.
func (s *session) topicEnds(tables ...*table) (bus.Offsets, error) {
	var partitions []bus.Partition
	for _, t := range tables {
		if !t.topic.Stream {
			partitions = append(partitions, t.info.Whole()...)
		}
	}
	return s.task.Cluster.Ends(s.ctx, partitions...)
}

// resetSnapshot gives a table a snapshot with everything left to do.
func (s *session) resetSnapshot(t *table, topicEnds bus.Offsets) {
	fresh := &snapshot{Unsplit: []string{""}}
	if old := t.Snapshot; old != nil {
		fresh.Trailing, fresh.Accepted, fresh.Cut = old.Trailing, old.Accepted, old.Cut
	}
	ends := t.info.Start()
	for p := range ends {
		ends[p] = topicEnds[p]
	}
	if t.info.Start().Behind(ends) > 0 {
		fresh.SweepBelow = listOf(ends)
	}
	t.Snapshot, t.Copied, s.stateChanged = fresh, 0, true
	t.endRun()
}

func (t *table) endRun() {
	if t.run != nil {
		t.run.cancel()
		t.run.keys.discard()
		t.run = nil
	}
}

// advanceSnapshots starts the next step of each snapshot: catch up, split, read, fence, sweep, finish.
func (s *session) advanceSnapshots() error {
	for _, t := range slices.Clone(s.copying) {
		if err := s.catchUp(t); err != nil {
			return err
		}
		if t.Snapshot.Trailing {
			continue
		}
		if t.run == nil {
			// Chunks do not pass through the cache, which catches up when it is next needed.
			t.run, t.cache = &run{}, nil
			t.run.ctx, t.run.cancel = context.WithCancel(s.ctx)
			if err := s.prepareAppends(t); err != nil {
				return err
			}
		}
		var err error
		switch snap, r := t.Snapshot, t.run; {
		case r.busy:
		case len(snap.Unsplit) > 0:
			s.split(t)
		case len(snap.Spans) > 0:
			err = s.readSpans(t)
		case r.fence == 0:
			r.fence = s.fences.want()
		case r.fence > s.fences.passed:
		case len(snap.SweepBelow) > 0:
			err = s.startSweep(t)
		default:
			s.finish(t)
		}
		if err != nil {
			return err
		}
	}
	if len(s.finished) == 0 {
		return nil
	}
	return s.recordLoads()
}

// catchUp starts a trailing snapshot over once the log has passed a fence, so that its sweep covers all that the log wrote.
func (s *session) catchUp(t *table) error {
	switch {
	case !t.Snapshot.Trailing:
	case t.trailFence == 0:
		t.trailFence = s.fences.want()
	case t.trailFence <= s.fences.passed:
		if err := s.copyAgain(t); err != nil {
			return err
		}
		t.Snapshot.Trailing = false
	}
	return nil
}

func (s *session) split(t *table) {
	if s.splitting >= readers {
		return
	}
	r, part := t.run, t.Snapshot.Unsplit[0]
	r.busy = true
	s.splitting++
	n := readers
	if len(t.keyAt) == 0 {
		n = 1
	}
	var ranges []Range
	s.spawn(func() (err error) {
		ranges, err = s.db.Split(r.ctx, t.index, part, n)
		return err
	}, func(err error) error {
		s.splitting--
		if r.busy = false; t.run != r {
			return nil
		}
		if err != nil {
			return fmt.Errorf("plan the copy of %s: %w", t.name, err)
		}
		for _, rest := range ranges {
			t.Snapshot.Spans = append(t.Snapshot.Spans, &span{Rest: rest})
		}
		t.Snapshot.Unsplit, s.stateChanged = t.Snapshot.Unsplit[1:], true
		return nil
	})
}

func (s *session) readSpans(t *table) error {
	for _, sp := range t.Snapshot.Spans {
		if sp.busy || s.reading >= readers {
			continue
		}
		if sp.encoder == nil {
			sp.encoder = t.newEncoder()
		}
		sp.busy = true
		s.reading++
		if len(t.keyAt) == 0 {
			return s.copyKeyless(t, sp)
		}
		s.readChunk(t, sp, sp.Rest, cmp.Or(sp.limit, firstLimit))
	}
	return nil
}

func (s *session) readChunk(t *table, sp *span, from Range, limit int) {
	r, w, c := t.run, t.watch(), t.newChunk()
	var rest Range
	s.spawn(func() (err error) {
		var failed error
		rest, err = s.db.Read(r.ctx, t.index, from, limit, func(values row.Row, bad *problem.Error) bool {
			failed = c.addRow(sp.encoder, values, bad)
			return failed == nil && !c.isFull()
		})
		return errors.Join(failed, err)
	}, func(err error) error {
		s.unwatch(t, w)
		s.reading--
		if sp.busy = false; t.run != r {
			return nil
		}
		if err != nil {
			return fmt.Errorf("copy %s: %w", t.name, err)
		}
		sp.limit = max(1, min(limit*limitGrowth, maxLimit, c.rows*(chunkBytes*3/4)/max(1, c.bytes)))
		s.moveSpan(t, sp, rest, c.rows)
		// The database works on the next chunk while this one is written.
		if rest != nil && s.copying[0] == t {
			if err := s.readSpans(t); err != nil {
				return err
			}
		}
		if t.topic.Stream {
			return s.writeChunk(t, c, r.keys.addNew)
		}
		return s.writeChunk(t, c, w.untouched)
	})
}

// moveSpan records a chunk that is written in this transaction.
func (s *session) moveSpan(t *table, sp *span, rest Range, rows int) {
	if sp.Rest = rest; len(rest) == 0 {
		t.Snapshot.Spans = slices.DeleteFunc(t.Snapshot.Spans, func(other *span) bool { return other == sp })
	}
	t.Copied += int64(rows)
	s.stateChanged = true
}

func (s *session) finish(t *table) {
	t.Snapshot, s.stateChanged = nil, true
	s.copying, s.finished = slices.DeleteFunc(s.copying, func(other *table) bool { return other == t }), append(s.finished, t)
	t.endRun()
}

// recordLoads commits, and then tells readers that the finished tables are whole.
func (s *session) recordLoads() error {
	if err := s.commit(); err != nil {
		return err
	}
	loads := make([]catalog.Load, len(s.finished))
	for i, t := range s.finished {
		loads[i] = catalog.Load{Topic: t.topic.Name, TopicID: t.TopicID, Generation: t.Generation, Shards: 1}
	}
	s.finished = nil
	return s.task.Catalog.MarkLoaded(s.ctx, loads...)
}
