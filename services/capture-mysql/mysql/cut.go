package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// cutTime is how long Cut looks for a quiet moment. The log waits meanwhile.
const cutTime = 5 * time.Second

// tableCopy is an open transaction. Of those that wrote to the table, it sees exactly the ones in shown.
type tableCopy struct {
	conn   *sql.Conn
	reader *reader
	shown  gtidSet
}

// Cut implements capture.Cutter. MySQL does not say which transactions a view has, but it has all
// that were executed before it, and none that was logged after it. So a view is exact if no
// transaction in between wrote to the table, and Cut takes views until the log shows one to be.
func (s *source) Cut(ctx context.Context, table int) (capture.Copy, error) {
	r, conn, err := s.connect(ctx, table)
	if err != nil {
		return nil, err
	}
	c := &tableCopy{conn: conn, reader: r}
	if err := c.findView(ctx, s); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *tableCopy) findView(ctx context.Context, s *source) error {
	w, err := s.watchWriters(ctx, c.conn, c.reader.name)
	if err != nil {
		return err
	}
	defer w.log.close()
	for deadline := time.Now().Add(cutTime); time.Now().Before(deadline); {
		if c.shown, err = gtids(ctx, c.conn, "gtid_executed"); err != nil {
			return err
		}
		if _, err := c.conn.ExecContext(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
			return err
		}
		status, err := s.logStatus(ctx, c.conn)
		if err == nil {
			err = w.log.readTo(ctx, status.end, w.see)
		}
		if w.writers = slices.DeleteFunc(w.writers, c.shown.has); err != nil || len(w.writers) == 0 {
			return err
		}
	}
	return problem.New("mysql.busy_table", "%s has no key, and is never without a commit under way, so a copy cannot be matched with the log", c.reader.name).
		WithFix("pause its writers for a moment; or: ALTER TABLE %s ADD my_row_id bigint unsigned AUTO_INCREMENT INVISIBLE PRIMARY KEY;", quoteTable(c.reader.name))
}

// writerWatch notes the transactions that may have written to a table.
type writerWatch struct {
	log     *dump
	isTable func(capture.TableName) bool
	current gtid
	writers []gtid
}

// watchWriters opens the log at a place before which every transaction has been executed.
func (s *source) watchWriters(ctx context.Context, conn querier, name capture.TableName) (*writerWatch, error) {
	status, err := s.logStatus(ctx, conn)
	if err != nil {
		return nil, err
	}
	committing, err := gtids(ctx, conn, "gtid_owned")
	if err != nil {
		return nil, err
	}
	if visible, err := await(ctx, conn, committing); err != nil {
		return nil, err
	} else if !visible {
		return nil, errors.New("a transaction is slow to commit")
	}
	log, err := s.dumpFrom(ctx, status.end)
	return &writerWatch{log: log, isTable: func(other capture.TableName) bool { return s.fold(other) == s.fold(name) }}, err
}

func (w *writerWatch) see(e *event) error {
	if e.isGTID() {
		this, err := readWitness(e)
		w.current = this.gtid
		return err
	}
	in := cursor{rest: e.body}
	in.next(8) // a table map's id and flags
	if verb, _ := xaStep(e); verb == "COMMIT" || e.kind == replication.TABLE_MAP_EVENT && w.isTable(readTableName(&in)) {
		w.writers = append(w.writers, w.current)
	}
	return nil
}

// Shown implements capture.Cutter.
func (s *source) Shown(mark []byte) (func(*capture.Change) bool, error) {
	at, err := parsePosition(mark)
	return func(c *capture.Change) bool { return at.done.has(headOf(c.Position).last.gtid) }, err
}

func (c *tableCopy) Mark() []byte { return (&position{done: c.shown}).appendTo(nil) }

func (c *tableCopy) Read(ctx context.Context, each capture.RowFunc) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return c.reader.run(ctx, c.conn, c.reader.selectAll, func(values row.Row, bad *problem.Error, _ []driver.Value) bool {
		more := each(values, bad)
		if !more {
			stop() // instead of draining the rest of the table
		}
		return more
	})
}

// Close ends the transaction, by having the pool drop its connection.
func (c *tableCopy) Close() { _ = c.conn.Raw(func(any) error { return driver.ErrBadConn }) }
