package mongo

import (
	"context"
	"sync"
	"sync/atomic"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// Next returns at one of these.
const (
	mostChanges = 1000
	mostBytes   = 512 << 10
)

// stream turns the feed's events into changes. The feed runs a batch ahead, so the server works on both at once.
type stream struct {
	source  *source
	batches chan batch
	stop    context.CancelFunc
	feeding sync.WaitGroup
	// fenced is the entry of the last fence.
	fenced atomic.Uint64

	at position
	// current has been passed on up to done. window is nil once all of it has.
	current batch
	window  *window
	done    int

	// The rest is the memory of the changes that Next is making.
	maker
	values  row.Row
	changes []capture.Change
}

// Stream implements capture.Source. A change stream has no place on the server, and so no earlier reader to evict.
func (s *source) Stream(ctx context.Context, from capture.Position) (capture.Stream, error) {
	at, err := parsePosition(from)
	if err != nil {
		return nil, err
	}
	if watched := s.watchedHash(); at.watched != watched {
		at.watched, at.event = watched, 0
	}
	if err := s.checkHistory(ctx, at); err != nil {
		return nil, err
	}
	s.streamed.Store(uint64(max(at.at, at.entry)))
	st := &stream{source: s, at: at, batches: make(chan batch)}
	st.fenced.Store(uint64(at.entry))
	f := newFeed(s, at.token)
	ctx, st.stop = context.WithCancel(context.WithoutCancel(ctx))
	st.feeding.Go(func() {
		defer f.close()
		for b := (batch{}); b.err == nil; {
			b = f.next(ctx)
			select {
			case st.batches <- b:
			case <-ctx.Done():
				return
			}
		}
	})
	return st, nil
}

// Next implements capture.Stream.
func (s *stream) Next(ctx context.Context) ([]capture.Change, error) {
	for s.changes = nil; len(s.changes) == 0; {
		if s.window == nil {
			if err := s.receive(ctx); err != nil {
				return nil, err
			}
		}
		events := s.current.events
		most := min(len(events)-s.done, mostChanges) + 1
		s.changes, s.values, s.text = make([]capture.Change, 0, most), nil, make([]byte, 0, min(most*512, mostBytes))
		for ; s.done < len(events) && len(s.changes) < mostChanges && len(s.text) < mostBytes; s.done++ {
			if err := s.window.complete(ctx, s.done); err != nil {
				return nil, err
			}
			s.add(s.done)
			events[s.done].version = version{}
		}
		if s.done == len(events) {
			s.finishBatch()
		}
	}
	return s.changes, nil
}

func (s *stream) receive(ctx context.Context) error {
	select {
	case s.current = <-s.batches:
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.current.err != nil {
		return s.current.err
	}
	end, err := momentOf(s.current.token)
	if err != nil {
		return err
	}
	s.source.streamed.Store(max(s.source.streamed.Load(), uint64(end)))
	s.window, s.done = newWindow(s.source, s.current.events), 0
	return nil
}

// finishBatch moves on to where the server has read to, which it does even while the collections are idle.
func (s *stream) finishBatch() {
	was, b := s.at, s.current
	s.at.drained = b.drained || was.drained && was.token == b.token
	s.at.token, s.at.entry = b.token, moment(s.fenced.Load())
	s.at.at, _ = momentOf(b.token) // receive has read it
	if s.at != was {
		s.push(capture.Change{Kind: capture.Progress})
	}
	s.current, s.window = batch{}, nil
}

func (s *stream) push(c capture.Change) {
	start := len(s.text)
	s.text = s.at.appendTo(s.text)
	c.Position = s.text[start:len(s.text):len(s.text)]
	s.changes = append(s.changes, c)
}

func (s *stream) newRow(c *collection) row.Row {
	n := len(c.columns)
	if len(s.values) < n {
		s.values = make(row.Row, n*min(cap(s.changes), 64))
	}
	r := s.values[:n:n]
	s.values = s.values[n:]
	return r
}

// add passes on the event at a place of the batch.
func (s *stream) add(i int) {
	events := s.current.events
	e := &events[i]
	c, change := s.source.collections[e.table], capture.Change{Table: e.table}
	if change.Source.Nanos = e.millis * 1e6; e.millis == 0 {
		change.Source.Nanos = int64(e.at>>32) * 1e9
	}
	lost := func(why string) { change.Kind, change.Bad = capture.Lost, problem.New("mongo.lost", "%s", why) }
	switch {
	case e.operation == vanished:
		// If the collection is still gone, that stops it before it is copied as an empty one.
		s.push(capture.Change{Kind: capture.Reshaped, Table: e.table})
		lost("it was dropped, renamed or replaced")
	case c.appendOnly && e.operation != inserted:
	case e.operation == deleted, e.absent() && len(c.stages) > 0 && e.operation == updated:
		change.Kind, change.Before = capture.Delete, s.newRow(c)
		change.Before[c.keyAt], _ = c.key(&s.maker, e.id)
	case e.absent() && c.appendOnly:
		lost("a document was too large for its event, and has since been deleted")
	case e.absent():
		// Either its delete follows, or the pipeline leaves it out.
	default:
		if change.Kind = capture.Update; e.operation == inserted {
			change.Kind = capture.Insert
		}
		change.After = s.newRow(c)
		change.Bad = e.fill(c, &s.maker, change.After)
	}
	// A rename can concern two collections, and the position passes it with the second.
	if i+1 == len(events) || events[i+1].token != e.token {
		s.at.token, s.at.at, s.at.event, s.at.drained = e.token, e.at, e.at, false
	}
	s.push(change)
}

// Acknowledge implements capture.Stream. The oplog keeps what it has room for, whoever reads it.
func (s *stream) Acknowledge(capture.Position) {}

// Fence implements capture.Stream. It is the oplog's own last entry, so an idle server need write nothing for the stream to get there.
func (s *stream) Fence(ctx context.Context) (capture.Position, error) {
	entry, err := s.source.newestEntry(ctx)
	if err != nil {
		return nil, err
	}
	s.fenced.Store(uint64(entry))
	return pastAll(entry).appendTo(nil), nil
}

// Reached implements capture.Stream.
func (s *stream) Reached(at, fence capture.Position) bool {
	a, _ := parsePosition(at) // both are this stream's own
	f, _ := parsePosition(fence)
	return a.entry >= f.entry && (a.at > f.at || a.at == f.at && a.drained)
}

// Retained implements capture.Stream.
func (s *stream) Retained(context.Context) (int64, error) { return 0, nil }

// Close implements capture.Stream.
func (s *stream) Close() {
	s.stop()
	s.feeding.Wait()
}
