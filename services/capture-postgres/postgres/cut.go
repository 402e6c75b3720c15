package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// tableCopy is an open transaction, whose snapshot is the cut between the copy and the log.
type tableCopy struct {
	conn     *pgxpool.Conn
	reader   *reader
	snapshot string
}

// Cut implements capture.Cutter.
func (s *source) Cut(ctx context.Context, table int) (capture.Copy, error) {
	r, err := s.settledReader(ctx, table)
	if err != nil {
		return nil, err
	}
	c := &tableCopy{reader: r}
	if c.conn, err = s.pool.Acquire(ctx); err != nil {
		return nil, err
	}
	// The lock comes first: a table that is rewritten after a snapshot is taken looks empty to it.
	if _, err = c.conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK "+r.only()+" IN ACCESS SHARE MODE"); err == nil {
		err = c.conn.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&c.snapshot)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Shown implements capture.Cutter.
func (s *source) Shown(mark []byte) (func(*capture.Change) bool, error) {
	snapshot, err := parseSnapshot(string(mark))
	return func(c *capture.Change) bool { return snapshot.shows(uint32(c.Source.TxID)) }, err
}

func (c *tableCopy) Mark() []byte { return []byte(c.snapshot) }

func (c *tableCopy) Read(ctx context.Context, each capture.RowFunc) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	more := true
	err := c.reader.query().rows(ctx, c.conn.Conn().PgConn(), func(values row.Row, bad *problem.Error, _ [][]byte) bool {
		if more = each(values, bad); !more {
			stop() // instead of draining the rest of the table
		}
		return more
	})
	if !more {
		return nil
	}
	return err
}

// Close ends the transaction: the pool closes a connection that is in one.
func (c *tableCopy) Close() { c.conn.Release() }
