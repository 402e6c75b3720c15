package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"braid/pkg/arena"
	"braid/pkg/capture"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

var errMalformed = errors.New("the server sent a malformed replication message")

type layoutSource interface {
	layoutOf(context.Context, *pglogrepl.RelationMessage) (*layout, error)
}

// decoder turns the messages of pgoutput's protocol 1 into changes.
type decoder struct {
	at      position
	catalog layoutSource
	layouts map[uint32]*layout
	// began is told of each transaction.
	began func(xid uint32)

	// awaiting says that at.last must be the next transaction. repeated says that the open one was passed on whole before.
	awaiting, repeated bool

	inTransaction bool
	source        format.Source
	// seen counts the transaction's messages about rows.
	seen uint64

	changes []capture.Change
	bytes   arena.Of[byte]
	values  arena.Of[row.Value]
}

func newDecoder(at position, catalog layoutSource, began func(uint32)) *decoder {
	return &decoder{
		at: at, catalog: catalog, layouts: map[uint32]*layout{}, began: began,
		bytes: arena.Of[byte]{Block: 64 << 10}, values: arena.Of[row.Value]{Block: 1024},
	}
}

func (d *decoder) takeChanges() []capture.Change {
	taken := d.changes
	d.changes = make([]capture.Change, 0, len(taken))
	return taken
}

func (d *decoder) position() capture.Position { return d.at.appendTo(d.bytes.Take(positionSize)[:0]) }

func (d *decoder) add(c capture.Change) {
	c.Position = d.position()
	d.changes = append(d.changes, c)
}

// resume returns where to read from: early enough to see whether the server's
// history, as far as a slot confirmed to there still has it, is the one that led to the position.
func (d *decoder) resume(confirmed pglogrepl.LSN) pglogrepl.LSN {
	if d.at.last.commit == 0 {
		return d.at.lsn
	}
	d.awaiting = confirmed <= d.at.last.commit
	return min(d.at.lsn, d.at.last.commit)
}

func (d *decoder) errOtherHistory() error {
	return fmt.Errorf("%w: capture had read to %s, and the server's log now has other transactions before that", capture.ErrRewound, max(d.at.lsn, d.at.last.commit))
}

// keepalive takes the server's word that it has sent every commit before lsn, unless one is missing.
func (d *decoder) keepalive(lsn pglogrepl.LSN) error {
	if d.awaiting && lsn > d.at.last.commit {
		return d.errOtherHistory()
	}
	d.idleAt(lsn)
	return nil
}

// idleAt moves the position past every commit before lsn.
func (d *decoder) idleAt(lsn pglogrepl.LSN) {
	if d.inTransaction || lsn <= d.at.lsn {
		return
	}
	if d.at.lsn = lsn; d.at.commit < lsn {
		d.at.commit, d.at.done = 0, 0
	}
	if n := len(d.changes); n > 0 {
		d.changes[n-1].Position = d.position()
	} else {
		d.add(capture.Change{Kind: capture.Progress})
	}
}

// decode reads one message. Values share its memory.
func (d *decoder) decode(ctx context.Context, lsn pglogrepl.LSN, message []byte) error {
	in := cursor{rest: message}
	switch kind := in.byte(); kind {
	case 'B':
		commit, micros, xid := in.uint64(), in.uint64(), in.uint32()
		this := witness{pglogrepl.LSN(commit), micros}
		if d.repeated = this.commit < d.at.lsn; (d.awaiting || d.repeated) && this != d.at.last {
			return d.errOtherHistory()
		}
		d.at.last, d.awaiting = this, false
		d.source = format.Source{CommitLSN: int64(commit), Nanos: (int64(micros) + epoch*1e6) * 1e3, TxID: int64(xid)}
		d.inTransaction, d.seen = true, 0
		d.began(xid)
	case 'C':
		in.next(9) // flags, and where the commit record starts
		d.inTransaction = false
		d.idleAt(pglogrepl.LSN(in.uint64()))
	case 'R':
		return d.relation(ctx, in)
	case 'I', 'U', 'D', 'T':
		commit := pglogrepl.LSN(d.source.CommitLSN)
		if d.seen++; d.repeated || commit == d.at.commit && d.seen <= d.at.done {
			return nil
		}
		d.source.LSN = int64(lsn)
		before := len(d.changes)
		if kind == 'T' {
			d.truncate(&in)
		} else {
			d.row(kind, &in)
		}
		// Of the tables of one TRUNCATE, only the last passes the message.
		if d.at.commit, d.at.done = commit, d.seen; len(d.changes) > before {
			d.changes[len(d.changes)-1].Position = d.position()
		}
	}
	if in.failed {
		return errMalformed
	}
	return nil
}

func (d *decoder) relation(ctx context.Context, in cursor) error {
	m := pglogrepl.RelationMessage{RelationID: in.uint32(), Namespace: in.string(), RelationName: in.string(), ReplicaIdentity: in.byte()}
	for n := in.uint16(); n > 0 && !in.failed; n-- {
		m.Columns = append(m.Columns, &pglogrepl.RelationMessageColumn{Flags: in.byte(), Name: in.string(), DataType: in.uint32(), TypeModifier: int32(in.uint32())})
	}
	if in.failed {
		return errMalformed
	}
	l, err := d.catalog.layoutOf(ctx, &m)
	// Every relation is described before its first change, whether or not it has been altered.
	_, again := d.layouts[m.RelationID]
	if d.layouts[m.RelationID] = l; l != nil && (again || !l.expected) {
		d.add(capture.Change{Kind: capture.Reshaped, Table: l.table})
	}
	return err
}

func (d *decoder) layout(in *cursor) *layout {
	l, described := d.layouts[in.uint32()]
	in.failed = in.failed || !described
	return l
}

func (d *decoder) truncate(in *cursor) {
	n := in.uint32()
	in.byte() // options
	var tables []int
	for ; n > 0 && !in.failed; n-- {
		if l := d.layout(in); l != nil && !slices.Contains(tables, l.table) {
			tables = append(tables, l.table)
			d.add(capture.Change{Kind: capture.Truncate, Table: l.table})
		}
	}
}

func (d *decoder) row(kind byte, in *cursor) {
	l := d.layout(in)
	if l == nil || l.stream && kind != 'I' {
		return
	}
	c := capture.Change{Table: l.table, Source: d.source}
	if l.keyless != nil {
		// One copy of the table mends all these changes, since it starts after its identity is whole again.
		c.Kind, c.Bad = capture.Lost, l.keyless
		d.changes = append(d.changes, c)
		for oid, other := range d.layouts {
			if other == l {
				d.layouts[oid] = nil
			}
		}
		return
	}
	tag := in.byte()
	if tag == 'K' || tag == 'O' {
		c.Before = d.values.Take(len(l.columns))
		l.readOld(in, c.Before)
		if kind != 'D' {
			tag = in.byte()
		}
	}
	switch {
	case kind == 'D' && c.Before != nil:
		c.Kind = capture.Delete
	case kind != 'D' && tag == 'N':
		if c.Kind = capture.Update; kind == 'I' {
			c.Kind = capture.Insert
		}
		c.After, c.Unknown = d.values.Take(len(l.columns)), l.unknown
		l.readNew(in, &c)
	default:
		in.failed = true
	}
	d.changes = append(d.changes, c)
}

// readOld leaves NULL for what it cannot read, outside the key.
func (l *layout) readOld(in *cursor, old row.Row) {
	in.expectColumns(len(l.fields))
	for _, f := range l.fields {
		if kind, text := in.value(); kind == 't' && f.at >= 0 && !f.reread {
			if v, bad := parse(&l.columns[f.at], text); bad == nil || f.key {
				old[f.at] = v
			}
		}
	}
}

func (l *layout) readNew(in *cursor, c *capture.Change) {
	in.expectColumns(len(l.fields))
	for _, f := range l.fields {
		switch kind, text := in.value(); {
		case f.at < 0 || f.reread:
		case kind == 't':
			var bad *problem.Error
			if c.After[f.at], bad = parse(&l.columns[f.at], text); bad != nil {
				c.Bad = bad
			}
		case kind != 'u':
		// A value that is stored out of line is never NULL, so NULL in the old row means that it was not sent.
		case c.Before != nil && !c.Before[f.at].IsNull():
			c.After[f.at] = c.Before[f.at]
		default:
			c.Unchanged = append(c.Unchanged, f.at)
		}
	}
}

// cursor reads a message. Past its end it gives zeros, and sets failed.
type cursor struct {
	rest   []byte
	failed bool
}

var zeros [16]byte

func (c *cursor) next(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.failed = nil, true
		return zeros[:min(n, len(zeros))]
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) byte() byte     { return c.next(1)[0] }
func (c *cursor) uint16() uint16 { return binary.BigEndian.Uint16(c.next(2)) }
func (c *cursor) uint32() uint32 { return binary.BigEndian.Uint32(c.next(4)) }
func (c *cursor) uint64() uint64 { return binary.BigEndian.Uint64(c.next(8)) }

func (c *cursor) string() string {
	end := slices.Index(c.rest, 0)
	if end < 0 {
		c.rest, c.failed = nil, true
		return ""
	}
	return string(c.next(end + 1)[:end])
}

func (c *cursor) expectColumns(n int) {
	if int(c.uint16()) != n {
		c.rest, c.failed = nil, true
	}
}

// value returns a column of a tuple: 't' and its text, 'n' for NULL, or 'u' for unchanged.
func (c *cursor) value() (kind byte, text []byte) {
	switch kind = c.byte(); kind {
	case 't':
		text = c.next(int(c.uint32()))
	case 'n', 'u':
	default:
		c.failed = true
	}
	return kind, text
}
