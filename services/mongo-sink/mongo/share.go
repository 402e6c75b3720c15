package mongo

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/pkg/sink"
)

// sharedBytes is the most that a batch may bring to a shared transaction.
const sharedBytes = 64 << 10

// errAlone says that a shared transaction stored nothing. Each of its batches then gets one of its own, which finds the cause.
var errAlone = errors.New("the shared transaction was aborted")

// sharing puts the small batches that a collection's partitions have at one moment into one transaction, since
// that costs the server more than a few documents do. The first to come hosts it. Others join while it updates
// its own checkpoint, so none waits for company.
type sharing struct {
	mu sync.Mutex
	// open is the transaction that can still be joined, if any.
	open *shared
}

// shared is one such transaction.
type shared struct {
	changes []*sink.Change
	// fences update the guests' checkpoints.
	fences []mongo.WriteModel
	done   chan struct{}
	err    error
}

// join adds a batch to the open transaction, or opens one for the caller to host.
func (s *sharing) join(changes []*sink.Change, fence mongo.WriteModel) (_ *shared, hosts bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = &shared{changes: slices.Clip(changes), done: make(chan struct{})}
		return s.open, true
	}
	s.open.changes, s.open.fences = append(s.open.changes, changes...), append(s.open.fences, fence)
	return s.open, false
}

func (s *sharing) close(t *shared) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == t {
		s.open = nil
	}
}

// small reports whether a batch may share a transaction, in which nothing is guessed.
func small(changes []*sink.Change) bool {
	if len(changes) >= leastGuess {
		return false
	}
	size := 0
	for _, c := range changes {
		size += len(c.ID) + len(c.Row)
	}
	return size <= sharedBytes
}

// share stores a small batch, or returns errAlone. After any other error the outcome is unknown.
func (w *writer) share(ctx context.Context, changes []*sink.Change, next *sink.Checkpoint) error {
	own := w.fence(next)
	t, hosts := w.sharing.join(changes, own)
	if !hosts {
		<-t.done // the host's time is bounded
		return t.err
	}
	defer close(t.done)
	defer w.sharing.close(t)
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	t.err = transact(ctx, w.session, func(ctx context.Context) error {
		if err := w.hold(ctx, own); err != nil {
			return err
		}
		w.sharing.close(t)
		err := w.hold(ctx, t.fences...)
		if err == nil {
			_, err = w.send(ctx, w.sink.Collection, remove, sink.With(t.changes, sink.Delete))
		}
		if err == nil {
			_, err = w.send(ctx, w.sink.Collection, replace, sink.With(t.changes, sink.Put))
		}
		return err
	})
	_, refused := errors.AsType[*refusal](t.err)
	if refused || errors.Is(t.err, sink.ErrFenced) || mayYetSucceed(t.err) {
		t.err = errAlone
	}
	return t.err
}
