package postgres

import (
	"context"
	"strings"

	"braid/services/sql-sink/table"
)

const stage = "pg_temp._braid_stage"

func (c *conn) Write(ctx context.Context, l *table.Layout, rows [][]byte, mode table.Mode) error {
	list := strings.Join(l.Names(), ", ")
	if mode.Bulk && !mode.Upsert {
		return c.copy(ctx, l.Table+" ("+list+")", rows)
	}
	head, tail, guarded := "INSERT INTO "+l.Table+" AS t ("+list+") OVERRIDING SYSTEM VALUE ", "", false
	if mode.Upsert {
		tail, guarded = onConflict(l)
	}
	run := func(sql string, rows int) error {
		n, err := c.Exec(ctx, sql)
		if err == nil && guarded && n < int64(rows) {
			return &table.Fault{Cause: table.Duplicate, Code: "23505", Detail: "the key"}
		}
		return err
	}
	if !mode.Bulk || !c.temporary {
		return l.Values(head+"VALUES ", rows, tail, run)
	}
	// A session serves one layout, so a stage that it has is right.
	if _, err := c.Exec(ctx, "CREATE TEMPORARY TABLE IF NOT EXISTS "+stage+" ON COMMIT DELETE ROWS AS SELECT "+list+" FROM "+l.Table+" WITH NO DATA"); err != nil {
		return err
	}
	if err := c.copy(ctx, stage, rows); err != nil {
		return err
	}
	return run(head+"SELECT * FROM "+stage+tail, len(rows))
}

func (c *conn) copy(ctx context.Context, into string, rows [][]byte) error {
	_, err := c.pg.CopyFrom(ctx, table.Lines(rows), "COPY "+into+" FROM STDIN")
	return fault(err)
}

// onConflict makes an INSERT an upsert. guarded says that it passes over a row whose key is equal to another's and not the same.
func onConflict(l *table.Layout) (clause string, guarded bool) {
	names := l.Names()
	var set, guards []string
	for i, name := range names {
		if exact := l.Columns[i].Exact; i >= l.Keys {
			set = append(set, name+" = excluded."+name)
		} else if exact != nil {
			guards = append(guards, exact("t."+name)+" = "+exact("excluded."+name))
			if len(names) == l.Keys {
				set = append(set, name+" = t."+name)
			}
		}
	}
	clause = " ON CONFLICT (" + strings.Join(names[:l.Keys], ", ") + ") DO "
	if len(set) == 0 {
		return clause + "NOTHING", false
	}
	if clause += "UPDATE SET " + strings.Join(set, ", "); len(guards) > 0 {
		clause += " WHERE " + strings.Join(guards, " AND ")
	}
	return clause, len(guards) > 0
}
