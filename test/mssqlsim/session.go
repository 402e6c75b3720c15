package mssqlsim

import (
	"context"
	"slices"
	"time"
)

// variable is a declared variable or a parameter.
type variable struct {
	typ   sqlType
	value any
}

// settings are what SET changes, and a pooled connection's reset clears.
type settings struct {
	noCount        bool
	xactAbort      bool
	isolation      string
	lockTimeout    *time.Duration
	identityInsert *table
}

// session is one connection's state.
type session struct {
	settings
	server *Server
	hangUp context.CancelFunc
	out    *reply
	login  *login
	home   *database // the database named at login
	db     *database

	tx           *transaction
	tranCount    int64
	rowCount     int64
	lastIdentity any

	// These last for one request.
	ctx       context.Context
	variables map[string]*variable
	batch     string
	doneToken byte
	failed    bool
	tryDepth  int
	nesting   int
	caught    *sqlError
}

func (se *session) locked(f func()) {
	se.server.mu.Lock()
	defer se.server.mu.Unlock()
	f()
}

func (se *session) use(db *database) {
	if se.db != nil {
		delete(se.db.sessions, se)
	}
	if se.db = db; db != nil {
		db.sessions[se] = true
	}
}

func (se *session) reset() {
	se.abandon()
	se.settings = settings{isolation: se.isolation}
	se.use(se.home)
}

func (se *session) close() {
	se.abandon()
	se.use(nil)
}

// abandon rolls back any open transaction.
func (se *session) abandon() {
	if se.tx != nil {
		se.tx.rollback()
	}
	se.tx, se.tranCount = nil, 0
}

func (se *session) begin() {
	if se.tranCount++; se.tranCount == 1 {
		se.tx = newTransaction()
		se.out.envTransaction(envBegin)
	}
}

func (se *session) commit() {
	if se.tranCount == 0 {
		panic(newError(3902, "The COMMIT TRANSACTION request has no corresponding BEGIN TRANSACTION."))
	}
	if se.tranCount--; se.tranCount == 0 {
		se.tx.commit()
		se.tx = nil
		se.out.envTransaction(envCommit)
	}
}

func (se *session) rollback() {
	if se.tranCount == 0 {
		panic(newError(3903, "The ROLLBACK TRANSACTION request has no corresponding BEGIN TRANSACTION."))
	}
	se.abandon()
	se.out.envTransaction(envRollback)
}

// atomically runs f under the server's lock, all or nothing. When f meets a row
// that another transaction has locked, it is undone and run again after that one ends.
func (se *session) atomically(f func()) {
	for {
		var holder *transaction
		se.locked(func() { holder = se.attempt(f) })
		if holder == nil {
			return
		}
		se.await(holder)
	}
}

func (se *session) attempt(f func()) (holder *transaction) {
	if se.ctx.Err() != nil {
		panic(errCancelled)
	}
	if se.tranCount == 0 {
		se.tx = newTransaction()
	}
	tx, mark := se.tx, se.tx.mark()
	tx.waitsFor = nil
	err := catch(f)
	if err != nil {
		tx.undo(mark)
	}
	if se.tranCount == 0 {
		tx.commit()
		se.tx = nil
	}
	switch {
	case err == nil:
		return nil
	case err != errBlocked:
		panic(err)
	}
	for other := tx.waitsFor; other != nil; other = other.waitsFor {
		if other == tx {
			tx.waitsFor = nil
			panic(newError(1205, "Transaction was deadlocked on lock resources with another process and has been chosen as the deadlock victim. Rerun the transaction."))
		}
	}
	return tx.waitsFor
}

func (se *session) await(holder *transaction) {
	var timeout <-chan time.Time
	if se.lockTimeout != nil {
		timeout = time.After(*se.lockTimeout)
	}
	select {
	case <-holder.ended:
	case <-se.ctx.Done():
	case <-timeout:
		panic(newError(1222, "Lock request time out period exceeded."))
	}
}

var (
	errBlocked   = newError(0, "blocked by another transaction")
	errCancelled = newError(0, "cancelled by the client")
)

// report sends an error, and rolls back where that error or XACT_ABORT says so.
func (se *session) report(err *sqlError) {
	se.failed = true
	se.out.message(tokenError, err)
	if se.tranCount > 0 && (se.xactAbort || err.endsTransaction()) {
		se.locked(se.rollback)
	}
}

// readMode is how a table read treats rows that other transactions have locked.
func (se *session) readMode(db *database, hints []string) readMode {
	switch {
	case se.isolation == "Snapshot" && !db.allowSnapshot:
		panic(newError(3952, "Snapshot isolation transaction failed accessing database '%s' because snapshot isolation is not allowed in this database. Use ALTER DATABASE to allow snapshot isolation.", db.name))
	case slices.Contains(hints, "ReadCommittedLock"):
		return readLocking
	case se.isolation == "ReadUncommitted", slices.Contains(hints, "NoLock"), slices.Contains(hints, "ReadUncommitted"):
		return readDirty
	case se.isolation == "Snapshot", db.readCommittedSnapshot:
		return readVersioned
	}
	return readLocking
}
