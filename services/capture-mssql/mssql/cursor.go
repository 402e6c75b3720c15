package mssql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/pkg/arena"
	"braid/pkg/capture"
	"braid/pkg/format"
	"braid/pkg/keyset"
	"braid/pkg/row"
)

const (
	// A page of one change table ends at whichever of these comes first.
	pageRows  = 4000
	pageBytes = 1 << 20
	// With many tables, pages are smaller, so that all together have about this much.
	allPagesBytes = 16 << 20
)

const commandID = "__$command_id"

// cursor reads one capture instance in pages.
type cursor struct {
	decoder
	instance   instance
	candidates []instance // those it was chosen from
	index      int        // of the table
	hasCommand bool       // servers without the 2016 updates have no __$command_id
	key        []int
	large      []largeColumn
	unknown    []int

	limit   int
	bytes   int      // that end a page
	read    position // everything up to here is in pending, or has been returned
	pending []capture.Change
}

// largeColumn is a column that an update's before image leaves out when unchanged.
type largeColumn struct{ index, ordinal int }

// cursor opens the best of a table's instances.
func (s *source) cursor(ctx context.Context, table int, candidates []instance) (*cursor, error) {
	name, topic := capture.NameOf(s.tables[table]), s.tables[table].Topic
	db, err := s.database(ctx)
	if err != nil {
		return nil, err
	}
	columns, err := s.columns(ctx, name)
	if err != nil {
		return nil, err
	}
	columns = slices.DeleteFunc(columns, func(c column) bool { return row.Index(topic.Schema.Columns, c.name) < 0 })
	captured, err := s.capturedColumns(ctx, candidates)
	if err != nil {
		return nil, err
	}
	in, ordinals := fullest(candidates, captured, columns)
	stored, err := s.columns(ctx, in.table())
	if err != nil {
		return nil, err
	}
	if len(stored) == 0 {
		return nil, fmt.Errorf("the change table %s has just been dropped", in.table())
	}
	c := &cursor{decoder: decoder{table: name.String(), wanted: topic.Schema.Columns}, instance: in, candidates: candidates, index: table}
	c.bytes = min(pageBytes, allPagesBytes/len(s.tables))
	c.limit = max(pageRows*c.bytes/pageBytes, 2)
	_, c.hasCommand = named(stored, commandID)
	for i, wanted := range c.wanted {
		now, _ := named(columns, wanted.Name)
		logged, _ := named(stored, wanted.Name)
		isKey := row.Index(topic.Schema.Key, wanted.Name) >= 0
		switch {
		case isKey && ordinals[wanted.Name] == 0:
			return nil, columnNotCaptured(name, wanted.Name, candidates)
		case isKey:
			c.key = append(c.key, i)
		case ordinals[wanted.Name] == 0 || db.damages(now) || !logged.rowType().Equal(wanted.Type):
			c.unknown = append(c.unknown, i)
			continue
		}
		if c.add(i, logged); logged.large() {
			c.large = append(c.large, largeColumn{i, ordinals[wanted.Name]})
		}
	}
	return c, nil
}

// page is the query for the rows after c.read, up to a position at the edge of a transaction.
func (c *cursor) page(through position) *statement {
	q := query("")
	bindLSN := func(l lsn) string { return "CAST(" + q.bind(l[:]) + " AS binary(10))" }
	const commit = "t.[__$start_lsn]"
	from := bindLSN(c.read.commit())
	marks := []keyset.Mark{keyset.MarkOf(commit, from, false)}
	limit := commit + " <= "
	if through.operation() == opStart {
		limit = commit + " < "
	}
	limit += bindLSN(through.commit())

	command, mask := "0", "NULL"
	order := []string{commit, "t.[__$seqval]", "t.[__$operation]"}
	if c.hasCommand {
		command = "t." + quote(commandID)
		order = slices.Insert(order, 1, command)
	}
	if len(c.large) > 0 {
		mask = "t.[__$update_mask]"
	}
	if op := c.read.operation(); op != opStart && op != opEnd {
		if c.hasCommand {
			marks = append(marks, keyset.MarkOf(command, q.bind(c.read.command()), false))
		}
		marks = append(marks, keyset.MarkOf("t.[__$seqval]", bindLSN(c.read.seqval()), false), keyset.MarkOf("t.[__$operation]", q.bind(int32(op)), false))
	}
	where := keyset.Past(marks, limit)
	if c.read.operation() == opStart {
		where = commit + " >= " + from + " AND " + limit
	}
	return q.add("SELECT TOP (", q.bind(c.limit), ") t.[__$start_lsn], ", command, ", t.[__$seqval], t.[__$operation], ", mask, ", m.tran_end_time, ", c.selectList(),
		" FROM ", quoteTable(c.instance.table()), " t LEFT JOIN cdc.lsn_time_mapping m ON m.start_lsn = t.[__$start_lsn]",
		" WHERE ", where, " ORDER BY ", strings.Join(order, ", "))
}

// fill reads the next page into pending. zone is the server's offset from UTC.
func (c *cursor) fill(ctx context.Context, s *source, through position, zone time.Duration) error {
	var commit, seqval lsn
	var command, operation, mask, committed cell
	var before row.Row
	values, positions := arena.Of[row.Value]{Block: 4096}, arena.Of[byte]{Block: 8 << 10}
	var fault error
	count, size, cut, read := 0, 0, false, c.read
	err := s.each(ctx, c.page(through), func() bool {
		id, hasID := command.value.(int64)
		op, _ := operation.value.(int64)
		if !hasID || op < opDelete || op > opAfter || before != nil && op != opAfter {
			fault = fmt.Errorf("unexpected operation or command id in the commit at %s", commit)
			return false
		}
		r := row.Row(values.Take(len(c.wanted)))
		bad := c.decode(r)
		for i := range r {
			size += r[i].Size()
		}
		if count++; op == opBefore {
			before = r
			return true
		}
		read = positionOf(commit, int32(id), seqval, byte(op))
		change := capture.Change{
			Kind: capture.Insert, Table: c.index, Position: positions.Copy(read[:]), After: r, Unknown: c.unknown, Bad: bad,
			Source: format.Source{Commit: commit, Change: seqval, Serial: 1},
		}
		if t, ok := committed.value.(time.Time); ok {
			change.Source.Nanos = t.Add(-zone).UnixNano()
		}
		switch op {
		case opDelete:
			change.Kind, change.Before, change.After, change.Unknown, change.Bad = capture.Delete, r, nil, nil, nil
		case opAfter:
			bits, _ := mask.value.([]byte)
			c.restoreLarge(before, r, bits)
			change.Kind, change.Before, change.Source.Serial, before = capture.Update, before, 2, nil
		}
		c.push(change)
		cut = size >= c.bytes
		return !cut
	}, c.targets(&commit, &command, &seqval, &operation, &mask, &committed)...)
	if err == nil {
		err = fault
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", c.instance.table(), err)
	}
	// A before image at the end of a page is read again with its after image.
	if c.read = read; count < c.limit && !cut {
		c.read = through
	}
	if count > 0 {
		// Ask for about what fits, so that few rows are sent in vain.
		c.limit = min(max(count*(c.bytes*7/8)/size, 2), pageRows)
	}
	return nil
}

// push adds a change to pending. A deferred update of one row, logged as a
// delete and an insert of the same key, becomes the update that it was.
func (c *cursor) push(change capture.Change) {
	if last := len(c.pending) - 1; last >= 0 && change.Kind == capture.Insert {
		old := &c.pending[last]
		if old.Kind == capture.Delete && old.Source.Commit == change.Source.Commit && old.Source.Change == change.Source.Change &&
			!slices.ContainsFunc(c.key, func(i int) bool { return old.Before[i] != change.After[i] }) {
			change.Kind, change.Before, change.Source.Serial = capture.Update, old.Before, 2
			*old = change
			return
		}
	}
	c.pending = append(c.pending, change)
}

// restoreLarge copies into a before image the large values that the update did not change.
func (c *cursor) restoreLarge(before, after row.Row, mask []byte) {
	for _, l := range c.large {
		// The mask's first columns are in its last byte.
		at := len(mask) - 1 - (l.ordinal-1)/8
		if before != nil && at >= 0 && mask[at]&(1<<((l.ordinal-1)%8)) == 0 {
			before[l.index] = after[l.index]
		}
	}
}
