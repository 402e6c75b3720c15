package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	parents, children = "parents", "children"
	// Rows 1 to pulses of each table are only ever updated, several times a second, to show how fresh the sinks are.
	pulses = 8
	// The other ids come from these ranges, which start half full.
	parentIDs, childIDs = 600, 4000
	largeNote           = 6000
)

// rowID names a row of either source.
type rowID struct {
	source, table string
	id            int
}

// change is one entry of a row's history. Every statement stamps its rows with a new, higher version.
type change struct {
	op      string // as in a change event
	version int64  // 0 for a delete
	noted   int64  // the version that wrote a parent's note
}

// writer is a source's only writer, so it knows each row's whole history.
type writer struct {
	source string
	// transact runs statements in one transaction, and committed returns the number of the last one.
	transact  func(ctx context.Context, statements string) error
	committed func(ctx context.Context) (int64, error)
	clock     *atomic.Int64
	random    *rand.Rand

	journal    map[rowID][]change
	statements []string
}

// isLarge says that a parent's note is too large for PostgreSQL to log it unchanged.
func isLarge(id int) bool { return id > pulses && id%10 == 0 }

// note does not compress, and starts with the version that wrote it.
func note(id int, version int64) string {
	text := append(strconv.AppendInt(nil, version, 10), ':')
	if isLarge(id) {
		for random := rand.New(rand.NewPCG(uint64(id), uint64(version))); len(text) < largeNote; {
			text = strconv.AppendUint(text, random.Uint64(), 36)
		}
	}
	return string(text)
}

func (w *writer) last(table string, id int) change {
	history := w.journal[rowID{w.source, table, id}]
	if len(history) == 0 {
		return change{}
	}
	return history[len(history)-1]
}

func (w *writer) exists(table string, id int) bool { return w.last(table, id).version != 0 }

func (w *writer) record(table string, id int, c change) {
	row := rowID{w.source, table, id}
	w.journal[row] = append(w.journal[row], c)
}

func (w *writer) add(format string, args ...any) {
	w.statements = append(w.statements, fmt.Sprintf(format, args...))
}

func (w *writer) pick(table string) int {
	if table == parents {
		return pulses + 1 + w.random.IntN(parentIDs)
	}
	return pulses + 1 + w.random.IntN(childIDs)
}

func (w *writer) insert(table string, id, parent int, op string) {
	v := w.clock.Add(1)
	if table == parents {
		w.add("INSERT INTO parents VALUES (%d, %d, '%s')", id, v, note(id, v))
	} else {
		w.add("INSERT INTO children VALUES (%d, %d, %d, %d)", id, v, parent, w.random.IntN(100))
	}
	w.record(table, id, change{op, v, v})
}

// update gives the rows that match a new version. set is empty, or further assignments after a comma.
func (w *writer) update(table, set, where string, ids ...int) {
	v := w.clock.Add(1)
	w.add("UPDATE %s SET v = %d%s WHERE %s", table, v, set, where)
	for _, id := range ids {
		w.record(table, id, change{"u", v, w.last(table, id).noted})
	}
}

// seed makes the rows that the first snapshot finds.
func (w *writer) seed(ctx context.Context) error {
	for id := 1; id <= pulses+childIDs; id++ {
		parent := id
		if id > pulses {
			if parent = w.pick(parents); w.random.IntN(2) == 0 {
				continue
			}
		}
		if id <= pulses+parentIDs {
			w.insert(parents, id, 0, "r")
		}
		w.insert(children, id, parent, "r")
	}
	return w.commit(ctx)
}

func (w *writer) pulse() {
	ids := make([]int, pulses)
	for i := range ids {
		ids[i] = i + 1
	}
	for _, table := range []string{parents, children} {
		w.update(table, "", fmt.Sprint("id <= ", pulses), ids...)
	}
}

// mutate adds one statement of a random kind.
func (w *writer) mutate() {
	table := []string{parents, children, children}[w.random.IntN(3)]
	id, other, parent := w.pick(table), w.pick(table), w.pick(parents)
	where := fmt.Sprint("id = ", id)
	switch kind := w.random.IntN(10); {
	case !w.exists(table, id):
		w.insert(table, id, parent, "c")
	case kind < 3:
		w.add("DELETE FROM %s WHERE %s", table, where)
		w.record(table, id, change{op: "d"})
	// A large value under a changed key is beyond the promise of each change once: see docs/capture.md.
	case kind < 5 && !w.exists(table, other) && (table == children || !isLarge(id) && !isLarge(other)):
		v, noted := w.clock.Add(1), w.last(table, id).noted
		w.add("UPDATE %s SET id = %d, v = %d WHERE %s", table, other, v, where)
		w.record(table, id, change{op: "d"})
		w.record(table, other, change{"c", v, noted})
	case kind < 7 && table == parents:
		v := w.clock.Add(1)
		w.add("UPDATE parents SET v = %d, note = '%s' WHERE %s", v, note(id, v), where)
		w.record(table, id, change{"u", v, v})
	case table == parents:
		w.update(table, "", where, id)
	case kind < 7:
		w.update(table, fmt.Sprint(", parent = ", parent), where, id)
	case kind < 9:
		w.update(table, ", amount = amount + 1", where, id)
	default:
		var ids []int
		for next := id; next <= id+20; next++ {
			if w.exists(table, next) {
				ids = append(ids, next)
			}
		}
		w.update(table, ", amount = amount + 1", fmt.Sprintf("id BETWEEN %d AND %d", id, id+20), ids...)
	}
}

// commit runs the statements exactly once. After an error, the table progress says whether they committed.
func (w *writer) commit(ctx context.Context) error {
	n := w.clock.Add(1)
	w.add("UPDATE progress SET n = %d", n)
	statements := strings.Join(w.statements, "; ")
	w.statements = nil
	for err, deadline := w.transact(ctx, statements), time.Now().Add(patience); err != nil; {
		if time.Now().After(deadline) {
			return err
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
		switch last, unknown := w.committed(ctx); {
		case unknown != nil:
		case last == n:
			return nil
		default:
			err = w.transact(ctx, statements)
		}
	}
	return nil
}

// run commits a transaction of about size statements at each tick, until stop ends.
func (w *writer) run(ctx, stop context.Context, size int) error {
	for n := 0; sleep(stop, 100*time.Millisecond); n++ {
		if n%2 == 0 {
			w.pulse()
		}
		statements := 1 + w.random.IntN(2*size)
		if w.random.IntN(100) == 0 {
			statements += 200
		}
		for range statements {
			w.mutate()
		}
		if err := w.commit(ctx); err != nil {
			return fmt.Errorf("write to %s: %w", w.source, err)
		}
	}
	return nil
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
