package starrocks

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/mysqldb"
	"braid/pkg/sink"
)

// A transaction has one table, so marks are loaded before their rows. The sweeper
// says that it is at work and then reads the marks; a writer marks, and then waits
// for a sweep that is at work. So a row is either spared or written after its delete.

// listLength is how many values a statement lists.
const listLength = 4000

func marksName(round string) string { return "_braid_sweep_" + strings.ToLower(round) }

// markOf is short, as a primary key has at most 128 bytes.
func markOf(id []byte) string {
	sum := sha256.Sum256(id)
	return fmt.Sprintf("%x", sum[:16])
}

func (t *target) createMarks(ctx context.Context, round string) error {
	return t.create(ctx, marksName(round), []string{"`mark` VARCHAR(32) NOT NULL", "`seen` BOOLEAN"}, []string{"mark"})
}

func (t *target) dropMarks(ctx context.Context, round string) error {
	_, err := t.ask(ctx, "DROP TABLE IF EXISTS "+mysqldb.Quote(marksName(round))+" FORCE")
	return err
}

func (w *writer) mark(ctx context.Context, changes []*sink.Change) error {
	var body []byte
	for _, c := range changes {
		if c.Action != sink.Delete {
			body = fmt.Appendf(body, `,{"mark":%q}`, markOf(c.ID))
		}
	}
	if body == nil {
		return nil
	}
	body[0] = '['
	err := w.loadNow(ctx, load{marksName(w.ledger.Round), "`mark`", append(body, ']')})
	if failure := w.journal.sync(ctx); failure != nil {
		return failure
	}
	if _, now, _ := w.target.ledger(); now == nil || now.Revision != w.ledger.Revision {
		return sink.ErrFenced // and the marks may be gone
	} else if err != nil {
		return err
	}
	sweep := func() string {
		var sweeper progress
		_ = w.journal.get(w.slot(0)).decode(&sweeper) // its claimant reports a slot that cannot be read
		return sweeper.Deleting
	}
	if atWork := sweep(); atWork != "" {
		return w.journal.changed.Until(ctx, func() bool { return sweep() != atWork })
	}
	return nil
}

// unmarked returns those of the IDs that a round has not marked.
func (t *target) unmarked(ctx context.Context, round string, ids [][]byte) ([][]byte, error) {
	marks := make([]string, len(ids))
	for i, id := range ids {
		marks[i] = markOf(id)
	}
	found, err := t.askFresh(ctx, "SELECT `mark` FROM "+mysqldb.Quote(marksName(round))+" WHERE `mark` IN ('"+strings.Join(marks, "','")+"')")
	marked := map[string]bool{}
	for _, r := range found {
		marked[r[0]] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id []byte) bool { return marked[markOf(id)] }), err
}

func (t *target) Unmarked(ctx context.Context, round string, each func(ids [][]byte) error) error {
	var batch [][]byte
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		ids, err := t.unmarked(ctx, round, batch)
		if batch = nil; err != nil || len(ids) == 0 {
			return err
		}
		return each(ids)
	}
	if err := t.read(ctx, t.mapping.Load().keysOnly(), "", func(id, _ []byte) error {
		if batch = append(batch, slices.Clone(id)); len(batch) < listLength {
			return nil
		}
		return flush()
	}); err != nil {
		return err
	}
	return flush()
}

func (w *writer) Sweep(ctx context.Context, ids [][]byte, next sink.Checkpoint) (int, error) {
	w.Deleting = rand.Text()
	if err := w.store(ctx); err != nil {
		return 0, err
	}
	ids, err := w.unmarked(ctx, w.ledger.Round, ids)
	if err != nil {
		return 0, err
	}
	deletes := make([]*sink.Change, len(ids))
	for i, id := range ids {
		deletes[i] = &sink.Change{Action: sink.Delete, ID: id}
	}
	return len(deletes), w.commit(ctx, deletes, next)
}

func (t *target) Count(ctx context.Context) (int64, error) {
	result, err := t.askFresh(ctx, "SELECT count(*) FROM "+mysqldb.Quote(t.name))
	if err != nil || len(result) == 0 {
		return 0, err
	}
	return strconv.ParseInt(result[0][0], 10, 64)
}
