package mssqlsim

import (
	"slices"
	"time"

	"github.com/google/btree"
)

// record is a stored row. Slot 0 is a hidden row number. A record is never
// changed once stored, so results can be sent after the server's lock is released.
type record = []any

// entry is one key of an index. While owner is set, the key is locked and
// pending is what that transaction sees.
type entry struct {
	key       record
	committed record
	pending   record
	owner     *transaction

	// A search position is an entry outside the tree: it lies just before (-1)
	// or just after (+1) every key that starts with its first depth columns.
	depth int
	side  int
}

// index keeps a table's rows in key order. Descending columns are stored ascending.
type index struct {
	id         int64
	name       string
	columns    []*column
	descending []bool
	unique     bool
	primary    bool
	constraint bool
	clustered  bool

	slots  []int // the columns' slots, then the row number unless unique
	orders []ordering
	tree   *btree.BTreeG[*entry]
}

// clear empties the index and takes in its columns' present types.
func (x *index) clear() {
	x.slots, x.orders = nil, nil
	for _, c := range x.columns {
		x.slots, x.orders = append(x.slots, c.slot), append(x.orders, c.typ.ordering())
	}
	if !x.unique {
		x.slots, x.orders = append(x.slots, 0), append(x.orders, ordering{class: cInt})
	}
	x.tree = btree.NewG(32, func(a, b *entry) bool { return x.compare(a, b) < 0 })
}

func (x *index) compare(a, b *entry) int {
	for i, slot := range x.slots {
		aEnds, bEnds := a.side != 0 && a.depth == i, b.side != 0 && b.depth == i
		switch {
		case aEnds && bEnds:
			return a.side - b.side
		case aEnds:
			return a.side
		case bEnds:
			return -b.side
		}
		if c := x.orders[i].compare(a.key[slot], b.key[slot]); c != 0 {
			return c
		}
	}
	return a.side - b.side
}

// load adds a committed row, and reports whether its key was free.
func (x *index) load(r record) bool {
	_, taken := x.tree.ReplaceOrInsert(&entry{key: r, committed: r})
	return !taken
}

type readMode uint8

const (
	readLocking   readMode = iota // waits for writers
	readVersioned                 // sees the last committed version
	readDirty                     // sees uncommitted rows
)

// transaction is a set of locked entries, and the changes that its commit will log.
type transaction struct {
	began    time.Time
	writes   []write
	changes  []change
	waitsFor *transaction
	ended    chan struct{}
}

// write is what undoing one change to an entry restores.
type write struct {
	index   *index
	entry   *entry
	pending record
	owner   *transaction
}

type savepoint struct{ writes, changes int }

func newTransaction() *transaction {
	return &transaction{began: serverNow(), ended: make(chan struct{})}
}

// see returns the version of an entry that tx reads, or nil.
func (tx *transaction) see(e *entry, mode readMode) record {
	switch {
	case e.owner == nil:
		return e.committed
	case e.owner == tx || mode == readDirty:
		return e.pending
	case mode == readVersioned:
		return e.committed
	}
	tx.waitsFor = e.owner
	panic(errBlocked)
}

// put locks key in x, stores r (nil deletes), and returns what was there.
func (tx *transaction) put(x *index, key, r record) (previous record) {
	e := &entry{key: key}
	if found, ok := x.tree.Get(e); ok {
		e, previous = found, tx.see(found, readLocking)
	} else {
		x.tree.ReplaceOrInsert(e)
	}
	tx.writes = append(tx.writes, write{x, e, e.pending, e.owner})
	e.pending, e.owner = r, tx
	return previous
}

func (tx *transaction) mark() savepoint { return savepoint{len(tx.writes), len(tx.changes)} }

func (tx *transaction) undo(to savepoint) {
	for _, w := range slices.Backward(tx.writes[to.writes:]) {
		w.entry.pending, w.entry.owner = w.pending, w.owner
		if w.owner == nil && w.entry.committed == nil {
			w.index.tree.Delete(w.entry)
		}
	}
	tx.writes, tx.changes = tx.writes[:to.writes], tx.changes[:to.changes]
}

func (tx *transaction) rollback() {
	tx.undo(savepoint{})
	tx.commit()
}

func (tx *transaction) commit() {
	for _, w := range tx.writes {
		e := w.entry
		if e.owner == nil {
			continue
		}
		if e.committed, e.pending, e.owner = e.pending, nil, nil; e.committed == nil {
			w.index.tree.Delete(e)
		} else {
			e.key = e.committed
		}
	}
	logCommit(tx)
	close(tx.ended)
}
