package mssqlsim

import (
	"slices"
	"time"
)

// The values of __$operation.
const (
	opDelete int64 = iota + 1
	opInsert
	opBefore
	opAfter
)

// change is one row's entry in the log.
type change struct {
	instances []*instance // those that existed when it was made
	operation int64       // opAfter stands for the pair
	row       record
	before    record
	seqval    lsn
}

// commit is a transaction in the log that the capture job has yet to read.
type commit struct {
	at           lsn
	began, ended time.Time
	changes      []change
	ddl          *ddl
	enables      *instance
}

// ddl is an ALTER TABLE in the log.
type ddl struct {
	instances []*instance
	columns   []*column // the table's, afterwards
	command   string
}

func (tx *transaction) logRows(t *table, operation int64, rows []record) {
	for i := 0; i < len(rows) && len(t.instances) > 0; i++ {
		tx.changes = append(tx.changes, change{instances: t.instances, operation: operation, row: rows[i], seqval: t.db.nextLSN()})
	}
}

// logUpdates logs a deferred update as all its deletes and then all its inserts.
// Where a row keeps its key the two share a sequence value, which therefore goes backwards.
func (tx *transaction) logUpdates(t *table, before, after []record, deferred bool) {
	if len(t.instances) == 0 {
		return
	}
	first := len(tx.changes)
	if !deferred {
		tx.logRows(t, opAfter, after)
		for i := range before {
			tx.changes[first+i].before = before[i]
		}
		return
	}
	tx.logRows(t, opDelete, before)
	tx.logRows(t, opInsert, after)
	deletes, inserts := tx.changes[first:], tx.changes[first+len(before):]
	for i := range before {
		if len(before) == 1 || t.mainIndex().compare(&entry{key: before[i]}, &entry{key: after[i]}) == 0 {
			inserts[i].seqval = deletes[i].seqval
		}
	}
}

// logCommit hands a transaction's changes to the capture job of each database that it wrote.
func logCommit(tx *transaction) {
	byDatabase := map[*database][]change{}
	for _, c := range tx.changes {
		db := c.instances[0].source.db
		byDatabase[db] = append(byDatabase[db], c)
	}
	for db, changes := range byDatabase {
		if db.cdc != nil {
			db.cdc.log = append(db.cdc.log, commit{at: db.nextLSN(), began: tx.began, ended: serverNow(), changes: changes})
		}
	}
}

func (t *table) logDDL(command string) {
	if len(t.instances) > 0 {
		now := serverNow()
		t.db.cdc.log = append(t.db.cdc.log, commit{at: t.db.nextLSN(), began: now, ended: now, ddl: &ddl{t.instances, slices.Clone(t.columns), command}})
	}
}

// harvest writes a commit to the change tables.
func (c *capture) harvest(tx commit) {
	if tx.enables != nil {
		// No mapping row is written, so the instance's start exceeds the maximum LSN.
		tx.enables.established = true
		return
	}
	at, first, id := tx.at.bytes(), tx.at, []byte{0}
	if len(tx.changes) > 0 {
		first, id = tx.changes[0].seqval, tx.at.bytes()[2:8]
	}
	for i, ch := range tx.changes {
		for _, in := range ch.instances {
			in.write(at, int64(i+1), ch)
		}
	}
	if tx.ddl != nil {
		for _, in := range tx.ddl.instances {
			retyped := in.follow(tx.ddl.columns)
			c.history = append(c.history, record{in.source.id, in.changeTable.id, bit(retyped), tx.ddl.command, at, tx.ended})
		}
	}
	c.mapping.indexes[0].load(record{nil, at, tx.began, tx.ended, id, first.bytes()})
}

func (in *instance) write(at []byte, command int64, ch change) {
	mask, differs := make([]byte, (len(in.captured)+7)/8), false
	changed := func(col *column) bool {
		return ch.operation != opAfter || col.computed == nil && !identical(ch.before[col.slot], ch.row[col.slot])
	}
	for i, col := range in.captured {
		if changed(col) {
			mask[len(mask)-1-i/8] |= 1 << (i % 8)
			differs = true
		}
	}
	add := func(operation int64, source record) {
		r := in.changeTable.newRecord()
		r[1], r[3], r[4], r[5], r[len(r)-1] = at, ch.seqval.bytes(), operation, mask, command
		for i, col := range in.captured {
			withheld := col.computed != nil || col.dropped ||
				col.typ.legacyLOB() && (operation == opDelete || operation == opBefore) ||
				col.typ.length == maxLength && operation == opBefore && !changed(col)
			if !withheld {
				r[firstCaptured+i] = source[col.slot]
			}
			if col.typ.utf8() {
				r[firstCaptured+i] = cast(r[firstCaptured+i], col.typ, capturedType(col.typ))
			}
		}
		in.changeTable.indexes[0].load(r)
	}
	if differs && ch.operation == opAfter {
		add(opBefore, ch.before)
	}
	if differs {
		add(ch.operation, ch.row)
	}
}

// follow applies an ALTER TABLE: a dropped column is NULL from now on, a new type
// reaches the change table, and a new column is ignored. It reports whether a type changed.
func (in *instance) follow(columns []*column) (retyped bool) {
	for i, old := range in.captured {
		now := *old
		if j := slices.IndexFunc(columns, func(c *column) bool { return c.slot == old.slot }); j >= 0 {
			now = *columns[j]
		} else {
			now.dropped = true
		}
		if now.typ != old.typ {
			slot := firstCaptured + i
			rows := in.changeTable.records(nil)
			for j, r := range rows {
				rows[j] = slices.Clone(r)
				rows[j][slot] = cast(r[slot], old.typ, now.typ)
			}
			in.changeTable.columns[slot-1].typ, retyped = capturedType(now.typ), true
			in.changeTable.reload(rows)
		}
		in.captured[i] = &now
	}
	return retyped
}
