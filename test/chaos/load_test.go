package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	parents, children, progress = "parents", "children", "progress"
	// Rows 1 to pulses of each table are only ever updated, several times a second, to show how fresh the sinks are.
	pulses = 8
	// The other ids come from these ranges, which start half full.
	parentIDs, childIDs = 600, 4000
	largeNote           = 6000
)

// rowID names a row of any source.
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

// statement inserts a row, or updates or deletes those with the ids from first to last.
type statement struct {
	op, table   string
	first, last int
	// set has the columns to write, of which "id" changes the key. bump also adds one to the amount.
	set  bson.D
	bump bool
}

// writer is a source's only writer, so it knows each row's whole history.
type writer struct {
	source string
	database
	clock  *atomic.Int64
	random *rand.Rand

	journal    map[rowID][]change
	statements []statement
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

func (w *writer) add(op, table string, id int, set ...bson.E) *statement {
	w.statements = append(w.statements, statement{op: op, table: table, first: id, last: id, set: set})
	return &w.statements[len(w.statements)-1]
}

func set(column string, value any) bson.E { return bson.E{Key: column, Value: value} }

func (w *writer) pick(table string) int {
	if table == parents {
		return pulses + 1 + w.random.IntN(parentIDs)
	}
	return pulses + 1 + w.random.IntN(childIDs)
}

func (w *writer) insert(table string, id, parent int, op string) {
	v := w.clock.Add(1)
	if table == parents {
		w.add("c", table, id, set("v", v), set("note", note(id, v)))
	} else {
		w.add("c", table, id, set("v", v), set("parent", parent), set("amount", w.random.IntN(100)))
	}
	w.record(table, id, change{op, v, v})
}

// update gives a new version to the rows from first to last.
func (w *writer) update(table string, first, last int, more ...bson.E) *statement {
	v := w.clock.Add(1)
	for id := first; id <= last; id++ {
		if w.exists(table, id) {
			w.record(table, id, change{"u", v, w.last(table, id).noted})
		}
	}
	s := w.add("u", table, first, append(more, set("v", v))...)
	s.last = last
	return s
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
	w.update(parents, 1, pulses)
	w.update(children, 1, pulses)
}

// mutate adds one statement of a random kind.
func (w *writer) mutate() {
	table := []string{parents, children, children}[w.random.IntN(3)]
	id, other, parent := w.pick(table), w.pick(table), w.pick(parents)
	switch kind := w.random.IntN(10); {
	case !w.exists(table, id):
		w.insert(table, id, parent, "c")
	case kind < 3:
		w.add("d", table, id)
		w.record(table, id, change{op: "d"})
	// A large value under a changed key is beyond the promise of each change once: see docs/capture.md.
	case kind < 5 && !w.exists(table, other) && (table == children || !isLarge(id) && !isLarge(other)):
		v, noted := w.clock.Add(1), w.last(table, id).noted
		w.add("u", table, id, set("id", other), set("v", v))
		w.record(table, id, change{op: "d"})
		w.record(table, other, change{"c", v, noted})
	case kind < 7 && table == parents:
		v := w.clock.Add(1)
		w.add("u", table, id, set("v", v), set("note", note(id, v)))
		w.record(table, id, change{"u", v, v})
	case table == parents:
		w.update(table, id, id)
	case kind < 7:
		w.update(table, id, id, set("parent", parent))
	case kind < 9:
		w.update(table, id, id).bump = true
	default:
		w.update(table, id, id+20).bump = true
	}
}

// commit runs the statements in one transaction. For MongoDB it starts another before a document changes
// again, because all its updates in a transaction would show the last version: see docs/mongodb-source.md.
func (w *writer) commit(ctx context.Context) error {
	statements, touched, from := w.statements, map[rowID]bool{}, 0
	w.statements = nil
	for i := 0; i < len(statements) && w.source == docs; i++ {
		rows := statements[i].rows()
		if slices.ContainsFunc(rows, func(row rowID) bool { return touched[row] }) {
			if err := w.once(ctx, statements[from:i]); err != nil {
				return err
			}
			touched, from = map[rowID]bool{}, i
		}
		for _, row := range rows {
			touched[row] = true
		}
	}
	return w.once(ctx, statements[from:])
}

// rows returns those that the statement may change or remove.
func (s statement) rows() (rows []rowID) {
	for id := s.first; id <= s.last; id++ {
		rows = append(rows, rowID{table: s.table, id: id})
	}
	return rows
}

// once runs a transaction exactly once. After an error, the table progress says whether it committed.
func (w *writer) once(ctx context.Context, statements []statement) error {
	n := w.clock.Add(1)
	statements = append(slices.Clip(statements), statement{op: "u", table: progress, first: 1, last: 1, set: bson.D{set("v", n)}})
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
func (w *writer) run(ctx, stop context.Context, tick time.Duration, size int) error {
	for sleep(stop, tick) {
		w.pulse()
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
