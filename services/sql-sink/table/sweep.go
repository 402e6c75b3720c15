package table

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

// sweepBatch is how many rows one statement marks, and one transaction sweeps.
const sweepBatch = 2000

// Digest stands for a text of any length.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func marksOf(ids [][]byte) []string {
	marks := make([]string, len(ids))
	for i, id := range ids {
		marks[i] = Digest(row.Borrow(id))
	}
	return marks
}

// mark adds the marks that are missing. sweeper is empty for rows that are written.
func (w *writer) mark(ctx context.Context, ids [][]byte, sweeper string) error {
	marks := marksOf(ids)
	// In one order, so that a writer and the sweeper cannot deadlock.
	slices.Sort(marks)
	head, tail := "("+w.Literal(w.name.Table)+","+w.Literal(w.ledger.Round)+",'", "','"+sweeper+"')"
	for some := range slices.Chunk(marks, sweepBatch) {
		if _, err := w.conn.Exec(ctx, "INSERT INTO "+w.marks()+" (target, round, mark, sweeper) VALUES "+
			head+strings.Join(some, tail+","+head)+tail+w.SkipDuplicates); err != nil {
			return err
		}
	}
	return nil
}

// unmarked returns the IDs that have no mark but the sweeper's own.
func (t *target) unmarked(ctx context.Context, c Conn, round string, ids [][]byte, sweeper string) ([][]byte, error) {
	marks, marked := marksOf(ids), map[string]bool{}
	err := c.Query(ctx, "SELECT mark, sweeper FROM "+t.marks()+" WHERE "+t.ours()+" AND round = "+t.Literal(round)+" AND mark IN ('"+strings.Join(marks, "','")+"')",
		func(fields [][]byte) error {
			marked[string(fields[0])] = string(fields[1]) != sweeper
			return nil
		})
	var left [][]byte
	for i, id := range ids {
		if !marked[marks[i]] {
			left = append(left, id)
		}
	}
	return left, err
}

func (t *target) Unmarked(ctx context.Context, round string, each func(ids [][]byte) error) error {
	const what = "look for rows to sweep"
	l := t.layout.Load()
	var ids [][]byte
	flush := func() error {
		var left [][]byte
		err := t.ask(ctx, what, func(ctx context.Context, c Conn) (err error) {
			left, err = t.unmarked(ctx, c, round, ids, "nobody")
			return err
		})
		if ids = ids[:0]; err != nil || len(left) == 0 {
			return err
		}
		return each(left)
	}
	err := t.with(ctx, what, func(c Conn) error {
		return c.Query(ctx, l.selecting(l.Keys), func(texts [][]byte) error {
			if ids = append(ids, l.idOf(nil, texts)); len(ids) < sweepBatch {
				return nil
			}
			return flush()
		})
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	return flush()
}

// Sweep marks each row before it deletes it. Another partition's writer that
// is storing the same key marks it first too, so one of the two waits for the other.
func (w *writer) Sweep(ctx context.Context, ids [][]byte, next sink.Checkpoint) (deleted int, err error) {
	sweeper := rand.Text()
	err = w.fenced(ctx, &next, func(ctx context.Context) error {
		if err := w.mark(ctx, ids, sweeper); err != nil {
			return err
		}
		left, err := w.unmarked(ctx, w.conn, w.ledger.Round, ids, sweeper)
		if err == nil {
			deleted, err = w.remove(ctx, left)
		}
		return err
	})
	if refused(err) {
		return 0, problem.New("sql.sweep", "%s has rows that its topic lacks, and %s refuses to delete them: %v", w.Name(), w.Server, err).
			WithFix("delete the rows that refer to them, or drop that constraint or trigger")
	} else if err != nil {
		return 0, w.failed(ctx, "sweep rows", &next, err)
	}
	return deleted, nil
}
