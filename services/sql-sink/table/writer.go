package table

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"braid/pkg/sink"
)

const (
	// leastBulk is the smallest batch for which the database's loader saves more than it costs.
	leastBulk = 100
	// sampleSize is how many of a batch's keys are looked up to guess whether all are new.
	sampleSize = 24
	// waryBatches is how many batches follow a wrong guess before the next guess.
	waryBatches = 8
	// mostEchoes bounds the values in one query's list.
	mostEchoes = 500
)

// writer commits one partition's batches.
type writer struct {
	*target
	*Layout
	conn   Conn
	tag    string
	ledger sink.Ledger
	// fresh is set while rows turn out to be new. Loading them is several times
	// faster than merging, and a wrong guess only aborts the transaction.
	fresh bool
	wary  int
}

func (w *writer) Close() {
	w.tags.Delete(w.tag)
	w.conn.Close()
}

// fenced runs f in a transaction that first stores the checkpoint, if that is still this writer's.
func (w *writer) fenced(ctx context.Context, next *sink.Checkpoint, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return w.transact(ctx, w.conn, func() error {
		if err := w.update(ctx, w.conn, "state = "+w.stored(next), w.holder(&w.ledger, next)); err != nil {
			return err
		}
		if err := f(ctx); err != nil {
			return err
		}
		// The writes have locked the table's definition by now.
		return w.unaltered(ctx, w.conn)
	})
}

func (w *writer) unaltered(ctx context.Context, c Conn) error {
	signature, err := c.Sign(ctx, w.name)
	if err == nil && signature != w.signature {
		return sink.ErrFenced
	}
	return err
}

// failed explains an error, which may be only a sign that the table was altered or that this writer was evicted.
func (w *writer) failed(ctx context.Context, what string, next *sink.Checkpoint, err error) error {
	if err == nil || errors.Is(err, sink.ErrFenced) {
		return err
	}
	if errors.Is(w.ask(ctx, what, func(ctx context.Context, c Conn) error {
		if state, _, err := w.readEntries(ctx, c, w.holder(&w.ledger, next)); err == nil && len(state.Checkpoints) == 0 {
			return sink.ErrFenced
		}
		return w.unaltered(ctx, c)
	}), sink.ErrFenced) {
		return sink.ErrFenced
	}
	return w.explain(what, err)
}

func (w *writer) Apply(ctx context.Context, changes []*sink.Change, next sink.Checkpoint) (rejects []sink.Reject, err error) {
	if w.outgrown.Load() {
		return nil, sink.ErrFenced
	}
	deletes, puts := sink.With(changes, sink.Delete), sink.With(changes, sink.Put)
	attempt := func(write func(context.Context) error) error {
		return w.fenced(ctx, &next, func(ctx context.Context) error {
			if w.ledger.Sweeping {
				if err := w.mark(ctx, idsOf(slices.Concat(puts, sink.With(changes, sink.Keep))), ""); err != nil {
					return err
				}
			}
			return write(ctx)
		})
	}
	atOnce := func(upsert bool) error {
		return attempt(func(ctx context.Context) error {
			if _, err := w.remove(ctx, idsOf(deletes)); err != nil {
				return err
			}
			return w.put(ctx, puts, Mode{Upsert: upsert, Bulk: len(puts) >= leastBulk})
		})
	}
	guessed := w.Keys > 0 && len(puts) >= leastBulk && w.looksNew(ctx, puts)
	if err = atOnce(w.Keys > 0 && !guessed); guessed && refused(err) {
		if !w.fresh {
			w.wary = waryBatches
		}
		w.fresh, err = false, atOnce(true)
	} else if guessed {
		w.fresh = true
	}
	if refused(err) {
		err = attempt(func(ctx context.Context) (err error) {
			if rejects, err = w.sift(ctx, slices.Concat(deletes, puts)); err == nil && len(rejects) > 0 {
				return errRejected
			}
			return err
		})
	}
	if errors.Is(err, errRejected) {
		// Rows that were encoded for another definition prove nothing.
		return rejects, w.explain("write rows", w.unaltered(ctx, w.conn))
	}
	return nil, w.failed(ctx, "write rows", &next, err)
}

func idsOf(changes []*sink.Change) [][]byte {
	ids := make([][]byte, len(changes))
	for i, c := range changes {
		ids[i] = c.ID
	}
	return ids
}

// looksNew guesses whether the table lacks all the keys.
func (w *writer) looksNew(ctx context.Context, puts []*sink.Change) bool {
	if w.wary = max(0, w.wary-1); w.fresh || w.wary > 0 {
		return w.fresh
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	sample := make([][]byte, sampleSize)
	for i := range sample {
		sample[i] = puts[i*(len(puts)-1)/(sampleSize-1)].ID
	}
	found, err := w.present(ctx, sample)
	return err == nil && len(found) == 0
}

// present returns those of the IDs that the table has.
func (w *writer) present(ctx context.Context, ids [][]byte) (map[string]bool, error) {
	found := map[string]bool{}
	return found, w.matching(ids, func(condition string) error {
		return w.conn.Query(ctx, w.selecting(w.Keys)+" WHERE "+condition, func(texts [][]byte) error {
			found[string(w.idOf(nil, texts))] = true
			return nil
		})
	})
}

func (w *writer) remove(ctx context.Context, ids [][]byte) (removed int, err error) {
	if len(ids) == 0 {
		return 0, nil
	}
	err = w.matching(ids, func(condition string) error {
		n, err := w.conn.Exec(ctx, "DELETE FROM "+w.Table+" WHERE "+condition)
		removed += int(n)
		return err
	})
	return removed, err
}

func (w *writer) put(ctx context.Context, puts []*sink.Change, mode Mode) error {
	if err := w.echo(ctx, puts); err != nil {
		return err
	}
	rows := make([][]byte, 0, len(puts))
	var unindexed []*sink.Change
	for _, c := range puts {
		if w.Keys > 0 && hasNull(c.ID) {
			unindexed = append(unindexed, c)
		} else {
			rows = append(rows, c.Row)
		}
	}
	if len(unindexed) > 0 {
		added, err := w.updateNullKeyed(ctx, unindexed)
		if err != nil {
			return err
		}
		rows = append(rows, added...)
	}
	if len(rows) == 0 {
		return nil
	}
	return w.conn.Write(ctx, w.Layout, rows, mode)
}

// updateNullKeyed updates the rows that have a NULL in their keys, which no unique index finds. It returns those that are new.
func (w *writer) updateNullKeyed(ctx context.Context, puts []*sink.Change) (added [][]byte, err error) {
	found, err := w.present(ctx, idsOf(puts))
	for _, c := range puts {
		if !found[string(c.ID)] {
			added = append(added, c.Row)
		} else if err == nil && len(w.Columns) > w.Keys {
			set := w.Names()
			for i, field := range bytes.Split(c.Row, tab) {
				set[i] += " = " + w.literal(i, field)
			}
			err = w.matching([][]byte{c.ID}, func(condition string) error {
				_, err := w.conn.Exec(ctx, "UPDATE "+w.Table+" SET "+strings.Join(set[w.Keys:], ", ")+" WHERE "+condition)
				return err
			})
		}
	}
	return added, err
}

// echo has the server read back the values that it may change, and returns a Fault if it does.
func (w *writer) echo(ctx context.Context, puts []*sink.Change) error {
	if !slices.ContainsFunc(w.Columns, func(c *Column) bool { return c.Echo != nil }) {
		return nil
	}
	var list []string
	var columns []*Column
	var fields [][]byte
	size := 0
	flush := func() error {
		if len(list) == 0 {
			return nil
		}
		defer func() { list, columns, fields, size = list[:0], columns[:0], fields[:0], 0 }()
		return w.conn.Query(ctx, "SELECT "+strings.Join(list, " AS e, ")+" AS e", func(texts [][]byte) error {
			for i, text := range texts {
				if !bytes.Equal(columns[i].appendRead(nil, text), fields[i]) {
					return &Fault{Cause: BadValue, Detail: columns[i].Name}
				}
			}
			return nil
		})
	}
	for _, change := range puts {
		rest := change.Row
		for i, c := range w.Columns {
			var field []byte
			if field, rest, _ = bytes.Cut(rest, tab); c.Echo == nil || isNull(field) {
				continue
			}
			echo := c.Echo(w.literal(i, field))
			if size += len(echo); size > statementBytes || len(list) == mostEchoes {
				if err := flush(); err != nil {
					return err
				}
			}
			if echo != "" {
				list, columns, fields = append(list, echo), append(columns, c), append(fields, field)
			}
		}
	}
	return flush()
}
