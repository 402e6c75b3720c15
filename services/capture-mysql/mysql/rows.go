package mysql

import (
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// cascadesLogged is the flag of a rows event whose server logs what its foreign keys go on to change.
const cascadesLogged = 1 << 4

// rowsKind returns what a rows event does, or Progress for any other event.
func rowsKind(kind replication.EventType) capture.Kind {
	switch kind {
	case replication.WRITE_ROWS_EVENTv1, replication.WRITE_ROWS_EVENTv2:
		return capture.Insert
	case replication.UPDATE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv2, replication.PARTIAL_UPDATE_ROWS_EVENT:
		return capture.Update
	case replication.DELETE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv2:
		return capture.Delete
	}
	return capture.Progress
}

// batch is the rows of one event.
type batch struct {
	*layout
	kind          capture.Kind
	before, after image
	// partial says that each new row may have edits in place of JSON documents.
	partial bool
	// kept lists the columns that only the old rows have, and unknown those that neither has.
	kept, unknown []int
	// incomplete is set if a table with no key to read a row by lacks some of it.
	incomplete *problem.Error
}

func (d *decoder) rows(e *event, kind capture.Kind) error {
	in := cursor{rest: e.body}
	l, flags := d.mapped[in.uint(6)], in.uint(2)
	if l == nil {
		return errMalformed
	}
	for _, child := range l.children {
		if kind != capture.Insert && flags&cascadesLogged == 0 {
			d.affect(child, converted, "a foreign key may have changed it while the server did not log cascades")
		}
	}
	if l.table < 0 && (d.skip.rows == 0 || d.skip.table != l.hash) {
		return nil
	}
	if l.unreadable != nil {
		return l.unreadable
	}
	if !e.owned {
		in.rest = d.bytes.Copy(in.rest)
	}
	if e.kind >= replication.WRITE_ROWS_EVENTv2 {
		in.next(int(in.uint(2)) - 2) // the partition
	}
	if in.packed() != len(l.fields) {
		return errMalformed
	}
	b := batch{layout: l, kind: kind, partial: e.kind == replication.PARTIAL_UPDATE_ROWS_EVENT}
	if kind != capture.Insert {
		b.before = l.readImage(&in)
	}
	if kind != capture.Delete {
		b.after = l.readImage(&in)
	}
	wanted := l.table >= 0 && d.plan(&b)
	d.source.File, d.source.LSN = e.at.file, int64(e.at.offset)
	count := d.counts[l.hash]
	for d.source.Serial = 0; len(in.rest) > 0 && b.before.count+b.after.count > 0; d.source.Serial++ {
		if count++; wanted && d.skip.rows == 0 {
			d.row(&in, &b, count)
			continue
		}
		b.readRow(&in, &capture.Change{}, nil)
		if d.skip.table == l.hash && d.skip.rows == count {
			d.skip.rows = 0
		}
	}
	d.counts[l.hash] = count
	if len(in.rest) > 0 {
		return errMalformed
	}
	if wanted && b.before.count+b.after.count == 0 {
		d.affect(l.table, replaced, "a row was logged without any of its columns")
	}
	return in.err()
}

// plan works out what an event's rows lack, and reports whether they are to be passed on.
func (d *decoder) plan(b *batch) bool {
	t := &d.targets[b.table]
	if t.stream && b.kind != capture.Insert {
		return false
	}
	if !slices.Contains(d.written, b.table) {
		d.written = append(d.written, b.table)
	}
	if !b.described {
		d.affect(b.table, replaced, "some of its changes were logged while binlog_row_metadata was not FULL")
		return false
	}
	naming := b.before
	if b.kind == capture.Insert {
		naming = b.after
	}
	for _, key := range t.schema.Key {
		if !b.has(naming, row.Index(t.schema.Columns, key.Name)) {
			d.affect(b.table, replaced, "some of its changes were logged without its key")
			return false
		}
	}
	for column := range t.schema.Columns {
		switch {
		case b.kind == capture.Delete || b.has(b.after, column):
		case b.has(b.before, column):
			b.kept = append(b.kept, column)
		default:
			if b.unknown = append(b.unknown, column); len(t.schema.Key) == 0 && b.fieldOf[column] >= 0 {
				b.incomplete = problem.New("mysql.row_image", "column %s was left out of the log, and the table has no key to read it by", t.schema.Columns[column].Name).
					WithFix("leave binlog_row_image at FULL in the connections that write to it, then run `braid snapshot`")
			}
		}
	}
	return true
}

// row passes on the table's nth row of the transaction.
func (d *decoder) row(in *cursor, b *batch, n uint64) {
	d.changes = append(d.changes, capture.Change{Kind: b.kind, Table: b.table, Source: d.source, Unknown: b.unknown, Bad: b.incomplete})
	c := &d.changes[len(d.changes)-1]
	if b.kind != capture.Insert {
		c.Before = d.values.Take(len(b.fieldOf))
	}
	if b.kind != capture.Delete {
		c.After = d.values.Take(len(b.fieldOf))
	}
	b.readRow(in, c, &d.text)
	for _, column := range b.kept {
		c.After[column] = c.Before[column]
	}
	d.at.table, d.at.rows = b.hash, n
	c.Position = d.bytes.Copy(d.encoded)
	setRow(c.Position, b.hash, n)
	d.copying[b.table] = false
}

// readRow fills in those of a change's rows that are not nil.
func (b *batch) readRow(in *cursor, c *capture.Change, m *memory) {
	if b.kind != capture.Insert {
		_, _ = b.read(in, b.before, nil, c.Before, m, true) // the old row must not stand in the way of the new
	}
	if b.kind == capture.Delete {
		return
	}
	const hasEdits = 1
	var patched bitmap
	if b.partial && in.packed()&hasEdits != 0 {
		patched = in.bitmap(b.documents)
	}
	unknown, bad := b.read(in, b.after, patched, c.After, m, false)
	if unknown != nil {
		c.Unknown = append(unknown, c.Unknown...)
	}
	if bad != nil {
		c.Bad = bad
	}
}
