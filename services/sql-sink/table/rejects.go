package table

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/sink"
)

const (
	// mostRejects bounds the search in one transaction. The engine comes back with the rest.
	mostRejects = 500
	// mostPasses bounds how often rejects are tried again once other rows have made way.
	mostPasses = 3
)

// errRejected aborts a transaction that has found rejects.
var errRejected = errors.New("some rows were refused")

// culprit is a change that the server refused on its own.
type culprit struct {
	change *sink.Change
	fault  *Fault
}

// sift writes all the changes that the table accepts, and returns the others. The deletes come first.
func (w *writer) sift(ctx context.Context, changes []*sink.Change) ([]sink.Reject, error) {
	var culprits []culprit
	for pass := range mostPasses {
		culprits = nil
		if err := w.bisect(ctx, changes, &culprits); err != nil {
			return nil, err
		}
		waits := func(c culprit) bool { return c.fault.Cause == Duplicate || c.fault.Cause == Reference }
		if len(culprits) >= mostRejects || len(culprits) == len(changes) || !slices.ContainsFunc(culprits, waits) || pass == mostPasses-1 {
			break
		}
		// A chain of rows that each wait for the next comes free in one pass, in one direction or the other.
		changes = nil
		for _, c := range slices.Backward(culprits) {
			changes = append(changes, c.change)
		}
	}
	rejects := make([]sink.Reject, len(culprits))
	for i, c := range culprits {
		rejects[i] = sink.Reject{Change: c.change, Problem: w.problemOf(c.fault)}
		if c.fault.Cause == Duplicate && c.change.Action == sink.Put && w.Keys > 0 {
			var err error
			if rejects[i].Holder, err = w.holderOf(ctx, c.change); err != nil {
				return nil, err
			}
		}
	}
	return rejects, nil
}

func (w *writer) bisect(ctx context.Context, changes []*sink.Change, culprits *[]culprit) error {
	if len(*culprits) >= mostRejects {
		return nil
	}
	fault, err := w.rehearse(ctx, func() error {
		if _, err := w.remove(ctx, idsOf(sink.With(changes, sink.Delete))); err != nil {
			return err
		}
		return w.put(ctx, sink.With(changes, sink.Put), Mode{Upsert: w.Keys > 0})
	})
	switch {
	case fault == nil:
		return err
	case len(changes) > 1:
		if err := w.bisect(ctx, changes[:len(changes)/2], culprits); err != nil {
			return err
		}
		return w.bisect(ctx, changes[len(changes)/2:], culprits)
	case changes[0].Action == sink.Delete && fault.Cause == BadValue:
		// No row has a key that its column cannot read.
		if unreadable, err := w.rehearse(ctx, func() error {
			_, err := w.present(ctx, idsOf(changes))
			return err
		}); unreadable != nil || err != nil {
			return err
		}
	}
	*culprits = append(*culprits, culprit{changes[0], fault})
	return nil
}

// rehearse undoes f if a row is to blame for its failure, and returns that.
func (w *writer) rehearse(ctx context.Context, f func() error) (*Fault, error) {
	_, err := w.conn.Exec(ctx, "SAVEPOINT braid")
	if err == nil {
		err = f()
	}
	var fault *Fault
	if refused(err) {
		fault, _ = errors.AsType[*Fault](err)
		_, err = w.conn.Exec(ctx, "ROLLBACK TO SAVEPOINT braid")
	}
	if err == nil {
		_, err = w.conn.Exec(ctx, "RELEASE SAVEPOINT braid")
	}
	if err != nil {
		return nil, err
	}
	return fault, nil
}

// holderOf returns the ID of another row that has one of the change's unique values, if it can be found.
func (w *writer) holderOf(ctx context.Context, change *sink.Change) (holder []byte, err error) {
	names, fields := w.Names(), bytes.Split(change.Row, tab)
	for _, u := range w.table.Uniques {
		var terms []string
		for i, c := range w.Columns {
			if slices.Contains(u.Columns, c.Name) {
				terms = append(terms, names[i]+" = "+w.literal(i, fields[i]))
			}
		}
		if len(terms) < len(u.Columns) || holder != nil || err != nil {
			continue
		}
		_, err = w.rehearse(ctx, func() error {
			return w.conn.Query(ctx, w.selecting(w.Keys)+" WHERE "+strings.Join(terms, " AND "), func(texts [][]byte) error {
				if id := w.idOf(nil, texts); !bytes.Equal(id, change.ID) {
					holder = id
				}
				return nil
			})
		})
	}
	return holder, err
}

func (w *writer) problemOf(f *Fault) *problem.Error {
	switch {
	case f.Cause == Duplicate:
		return problem.New(sink.Clash, "another row in %s has a value that must be unique, or a key that the table takes as the same: %v", w.Name(), f).
			WithFix("change one of the two rows at the source, or drop the index; if their keys differ only in case, accents or trailing spaces, give the key a binary collation")
	case f.Cause == Reference:
		return problem.New(sink.Dangling, "the change would break a foreign key of %s: %v", w.Name(), f).
			WithFix("the sink tries again by itself; if the other table never catches up, mend its rows or drop the foreign key")
	case f.Code == "":
		return problem.New(codeInexact, "column %q of %s would not give the row's value back as it is", f.Detail, w.Name()).WithFix(inexactFix)
	case f.Cause == BadValue:
		return problem.New(codeInexact, "a column of %s cannot hold the row's value: %s gives %v", w.Name(), w.Server, f).WithFix(inexactFix)
	}
	return problem.New("sql.rejected", "a constraint or trigger of %s refuses the change: %s gives %v", w.Name(), w.Server, f).
		WithFix("correct the row at the source; or change the table, and run `braid deadletters --retry`")
}
