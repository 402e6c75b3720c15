package mongo

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/pkg/mongodb"
	"braid/pkg/sink"
)

var (
	// errRehearsed aborts a transaction that only looks for rejects.
	errRehearsed = errors.New("the transaction was a rehearsal")
	// errCleared is usual where another partition has just given up a unique value.
	errCleared = errors.New("a document was refused, and then was not")
)

// writer commits one partition's batches.
type writer struct {
	*target
	session *mongo.Session
	ledger  sink.Ledger
	guess   guess
	command []byte
}

func (w *writer) Close() { abandon(w.session) }

// fence stores a checkpoint, if that is still this writer's.
func (w *writer) fence(next *sink.Checkpoint) mongo.WriteModel {
	// The count makes each update a change, and only a change conflicts with a claim.
	return &mongo.UpdateOneModel{Filter: w.holder(&w.ledger, next), Update: bson.M{"$set": next, "$inc": bson.M{"transactions": int64(1)}}}
}

// hold returns ErrFenced unless each fence finds its checkpoint.
func (t *target) hold(ctx context.Context, fences ...mongo.WriteModel) error {
	if len(fences) == 0 {
		return nil
	}
	result, err := t.checkpoints.BulkWrite(ctx, fences)
	if err == nil && int(result.MatchedCount) < len(fences) {
		return sink.ErrFenced
	}
	return err
}

// fenced runs f in a transaction that starts with the writer's fence.
func (w *writer) fenced(ctx context.Context, next *sink.Checkpoint, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return persist(ctx, func() error {
		return transact(ctx, w.session, func(ctx context.Context) error {
			if err := w.hold(ctx, w.fence(next)); err != nil {
				return err
			}
			return f(ctx)
		})
	})
}

func (w *writer) Apply(ctx context.Context, changes []*sink.Change, next sink.Checkpoint) (rejects []sink.Reject, err error) {
	if small(changes) && !w.ledger.Sweeping {
		if err := w.share(ctx, changes, &next); !errors.Is(err, errAlone) {
			w.guess.passed(sink.With(changes, sink.Put), next.Loaded)
			return nil, w.explain("write documents", err)
		}
	}
	const tries = 5
	for range tries {
		if rejects, err = w.apply(ctx, changes, next); !errors.Is(err, errCleared) {
			break
		}
	}
	return rejects, err
}

func (w *writer) apply(ctx context.Context, changes []*sink.Change, next sink.Checkpoint) ([]sink.Reject, error) {
	puts, deletes := sink.With(changes, sink.Put), sink.With(changes, sink.Delete)
	try := func(deletes []*sink.Change, put func(context.Context) error) (*refusal, error) {
		err := w.fenced(ctx, &next, func(ctx context.Context) (err error) {
			if _, err = w.send(ctx, w.sink.Collection, remove, deletes); err == nil {
				err = put(ctx)
			}
			if err == nil && w.ledger.Sweeping {
				_, err = w.send(ctx, marksName(w.ledger.Round), mark, slices.Concat(puts, sink.With(changes, sink.Keep)))
			}
			return err
		})
		if refused, ok := errors.AsType[*refusal](err); ok && refused.change.Action == sink.Put {
			return refused, nil
		} else if errors.Is(err, errNotNew) {
			return nil, err
		}
		return nil, w.explain("write documents", err)
	}
	refused, err := (*refusal)(nil), errNotNew
	for errors.Is(err, errNotNew) {
		refused, err = try(deletes, func(ctx context.Context) error { return w.put(ctx, puts) })
	}
	w.guess.passed(puts, next.Loaded)
	if refused != nil && refused.Code == codeDuplicateKey && len(puts) > 1 {
		// With all their old versions gone first, the order of the batch's documents cannot matter.
		refused, err = try(slices.Concat(deletes, puts), func(ctx context.Context) error {
			_, err := w.send(ctx, w.sink.Collection, insert, puts)
			return err
		})
	}
	if refused == nil {
		return nil, err
	}
	rejects, err := w.findRejects(ctx, deletes, puts, &next)
	if err == nil && len(rejects) == 0 {
		err = errCleared
	}
	return rejects, w.explain("write documents", err)
}

// findRejects goes through the documents once, in transactions that it
// aborts. Each shows only its first error, so they are short where errors are dense.
func (w *writer) findRejects(ctx context.Context, deletes, puts []*sink.Change, next *sink.Checkpoint) (rejects []sink.Reject, err error) {
	for window := len(puts); len(puts) > 0; {
		tried := puts[:min(window, len(puts))]
		err := w.fenced(ctx, next, func(ctx context.Context) (err error) {
			if _, err = w.send(ctx, w.sink.Collection, remove, deletes); err == nil {
				_, err = w.send(ctx, w.sink.Collection, replace, tried)
			}
			if err == nil {
				err = errRehearsed
			}
			return err
		})
		refused, _ := errors.AsType[*refusal](err)
		switch {
		case errors.Is(err, errRehearsed):
			puts, window = puts[len(tried):], 2*window
		case refused != nil && refused.change.Action == sink.Put:
			rejects = append(rejects, sink.Reject{Change: refused.change, Problem: refused.problem(w.Name()), Holder: w.holderOf(ctx, refused)})
			passed := slices.Index(tried, refused.change) + 1
			puts, window = puts[passed:], 2*passed
		default:
			return nil, err
		}
	}
	return rejects, nil
}

// holderOf returns the _id of the document that has the unique value which another wants, if it can be found.
func (w *writer) holderOf(ctx context.Context, refused *refusal) []byte {
	values, ok := refused.Raw.Lookup("keyValue").DocumentOK()
	if !ok {
		return nil
	}
	elements, _ := values.Elements()
	var filter bson.D
	for _, e := range elements {
		filter = append(filter, bson.E{Key: e.Key(), Value: bson.M{"$eq": e.Value()}})
	}
	ctx, cancel := context.WithTimeout(ctx, mongodb.ConnectWithin)
	defer cancel()
	holder, err := w.documents.FindOne(ctx, filter, options.FindOne().SetProjection(idOnly)).Raw()
	if err != nil {
		return nil
	}
	return idOf(holder)
}

// Sweep marks each document before it deletes it. Another partition's writer
// that is storing the same key marks it too, so one of the two transactions
// conflicts and is repeated.
func (w *writer) Sweep(ctx context.Context, ids [][]byte, next sink.Checkpoint) (int, error) {
	candidates := make([]*sink.Change, len(ids))
	for i, id := range ids {
		candidates[i] = &sink.Change{Action: sink.Delete, ID: id}
	}
	var unmarked []*sink.Change
	err := w.fenced(ctx, &next, func(ctx context.Context) error {
		marked, err := w.send(ctx, marksName(w.ledger.Round), mark, candidates)
		if err != nil {
			return err
		}
		unmarked = unmarked[:0]
		for _, i := range marked.added {
			unmarked = append(unmarked, candidates[i])
		}
		_, err = w.send(ctx, w.sink.Collection, remove, unmarked)
		return err
	})
	if err != nil {
		return 0, w.explain("sweep documents", err)
	}
	return len(unmarked), nil
}
