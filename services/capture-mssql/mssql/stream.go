package mssql

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"braid/pkg/capture"
)

const (
	batchChanges = 1000
	batchBytes   = 1 << 20
	// lookInterval is how often the stream looks at what can change with no new commit.
	lookInterval = 2 * time.Second
)

// stream merges the tables' change tables in commit order. It works in windows:
// every table is read up to one bound, and within a window from one instance.
type stream struct {
	*source
	watch *jobWatch
	// scanned is a position below which a fence has shown capture to be complete. It may lie past the newest captured commit.
	scanned atomic.Pointer[position]

	at      position // of the last change returned
	through position // the window's bound
	zone    time.Duration
	newest  lsn       // the last captured commit, when the window opened
	guarded time.Time // when policies and masks were last looked for
	// unconfirmed says that change tables were read since the instances were last compared with known.
	unconfirmed bool
	reshaped    []capture.Change // to return before anything else
	known       []instance       // of the captured tables, when the cursors were opened
	cursors     []*cursor        // for each table; nil where no instance covers the window
}

// capturedInstances lists the instances of the captured tables, each of which must have one.
func (s *source) capturedInstances(ctx context.Context) (own []instance, err error) {
	all, err := s.instances(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range s.tables {
		of := instancesOf(all, capture.NameOf(t))
		if len(of) == 0 {
			return nil, tableNotCaptured(capture.NameOf(t))
		}
		own = append(own, of...)
	}
	return own, nil
}

// lastStart is the lowest position that every instance covers. It may lie past every captured commit.
func (s *source) lastStart(ctx context.Context) (position, error) {
	for watch := s.watchJob(); ; {
		instances, err := s.capturedInstances(ctx)
		if err != nil {
			return position{}, err
		}
		if !slices.ContainsFunc(instances, instance.pending) {
			last := endOf(lsn{})
			for _, in := range instances {
				last = later(last, startOf(in.start))
			}
			return last, nil
		}
		if err := watch.idle(ctx); err != nil {
			return position{}, err
		}
	}
}

// Begin waits for capture to catch up, so that the log does not repeat what a quiet table's copy shows.
func (s *source) Begin(ctx context.Context) (capture.Position, error) {
	start, err := s.lastStart(ctx)
	if err != nil {
		return nil, err
	}
	newest, err := s.awaitCapture(ctx)
	if err != nil {
		return nil, err
	}
	p := later(start, endOf(newest))
	return p[:], nil
}

// Stream evicts nobody: change tables keep no state about their readers.
func (s *source) Stream(ctx context.Context, from capture.Position) (capture.Stream, error) {
	if len(from) != len(position{}) {
		return nil, fmt.Errorf("%w: it is not a SQL Server position", capture.ErrLost)
	}
	st := &stream{source: s, watch: s.watchJob(), at: position(from)}
	if err := st.openWindow(ctx); err != nil {
		return nil, err
	}
	return st, nil
}

func (st *stream) Fence(ctx context.Context) (capture.Position, error) {
	if err := st.guard(ctx); err != nil {
		return nil, err
	}
	fence, err := st.Begin(ctx)
	if err == nil {
		scanned := position(fence)
		st.scanned.Store(&scanned)
	}
	return fence, err
}

func (st *stream) Reached(at, fence capture.Position) bool { return bytes.Compare(at, fence) >= 0 }

// Acknowledge does nothing: cleanup goes by age, not by what was read.
func (st *stream) Acknowledge(capture.Position) {}

func (st *stream) Retained(context.Context) (int64, error) { return 0, nil }

func (st *stream) Close() {}

func (st *stream) Next(ctx context.Context) ([]capture.Change, error) {
	for {
		changes, err := st.step(ctx)
		if err != nil {
			// Pages may be half read.
			st.through = st.at
			return nil, err
		}
		if len(changes) > 0 {
			st.at = position(changes[len(changes)-1].Position)
			return changes, nil
		}
	}
}

// step does one thing towards the next changes.
func (st *stream) step(ctx context.Context) ([]capture.Change, error) {
	if changes := st.reshaped; len(changes) > 0 {
		st.reshaped = nil
		return changes, nil
	}
	if time.Since(st.guarded) > lookInterval {
		if err := st.guard(ctx); err != nil {
			return nil, err
		}
		st.guarded = time.Now()
	}
	if !st.at.less(st.through) {
		if err := st.openWindow(ctx); err != nil || st.at.less(st.through) || len(st.reshaped) > 0 {
			return nil, err
		}
		return nil, st.awaitNews(ctx)
	}
	for _, c := range st.cursors {
		for c != nil && len(c.pending) == 0 && c.read.less(st.through) {
			if err := c.fill(ctx, st.source, st.through, st.zone); err != nil {
				return nil, err
			}
			st.unconfirmed = true
		}
	}
	if st.unconfirmed {
		if intact, err := st.intact(ctx); err != nil || !intact {
			return nil, err
		}
		st.unconfirmed = false
	}
	changes, exhausted := st.merge()
	if exhausted {
		changes = st.closeWindow(changes)
	}
	return changes, nil
}

// awaitNews polls with one small query until there is a new commit or fence, or the instances are due to be looked at.
func (st *stream) awaitNews(ctx context.Context) error {
	for began := time.Now(); time.Since(began) < lookInterval; {
		if err := st.watch.idle(ctx); err != nil {
			return err
		}
		if scanned := st.scanned.Load(); scanned != nil && st.at.less(*scanned) {
			break
		}
		if p, err := st.progress(ctx); err != nil || p.newest != st.newest {
			return err
		}
	}
	return nil
}

// intact confirms that neither cleanup nor DDL has touched the instances since
// the window opened. If one has, what was read is dropped and the window ends.
func (st *stream) intact(ctx context.Context) (bool, error) {
	now, err := st.capturedInstances(ctx)
	if err != nil || slices.Equal(now, st.known) {
		return err == nil, err
	}
	st.through = st.at
	return false, nil
}

// merge takes changes in order until a cursor needs its next page, and reports whether the window has no more.
func (st *stream) merge() (changes []capture.Change, exhausted bool) {
	active := make([]*cursor, 0, len(st.cursors))
	count := 1
	for _, c := range st.cursors {
		if c != nil && len(c.pending) > 0 {
			active, count = append(active, c), count+len(c.pending)
		}
	}
	changes = make([]capture.Change, 0, min(count, batchChanges))
	byNext := func(a, b *cursor) int { return bytes.Compare(a.pending[0].Position, b.pending[0].Position) }
	slices.SortStableFunc(active, byNext)
	for size := 0; len(active) > 0 && len(changes) < batchChanges && size < batchBytes; {
		c := active[0]
		changes = append(changes, c.pending[0])
		for _, v := range c.pending[0].After {
			size += v.Size()
		}
		if c.pending = c.pending[1:]; len(c.pending) > 0 {
			at, _ := slices.BinarySearchFunc(active[1:], c, byNext)
			copy(active, active[1:at+1])
			active[at] = c
			continue
		}
		if c.pending = nil; c.read.less(st.through) {
			break
		}
		active = active[1:]
	}
	return changes, len(active) == 0
}
