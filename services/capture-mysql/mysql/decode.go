package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/replication"

	"braid/pkg/arena"
	"braid/pkg/capture"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// mostLayouts bounds the table maps that are remembered.
const mostLayouts = 4096

// decoder turns events into changes. It is given XA transactions as ordinary ones.
type decoder struct {
	*catalog
	at position
	// expected is the last transaction of the position that the stream began with.
	expected witness
	// altered is told of DDL on a captured table.
	altered func(table int)
	layouts map[string]*layout

	transaction
	// mapped has the transaction's tables by their ids, and counts their rows so far by the hashes of their names.
	mapped map[uint64]*layout
	counts map[uint64]uint64
	// effects has what else it does to each captured table.
	effects map[int]outcome
	// encoded is its position before its first row.
	encoded []byte

	changes []capture.Change
	// copying has the tables whose last word in changes is that they are to be copied again.
	copying []bool
	// prefix starts the name of each transaction of the last one's series.
	prefix string
	bytes  arena.Of[byte]
	values arena.Of[row.Value]
	text   memory
}

// transaction is the one that is being read.
type transaction struct {
	open bool
	// begun says that it lasts until a commit, and is not one statement.
	begun bool
	// repeated says that it was passed on whole before, and skip, unless its rows is 0, up to where it was.
	repeated bool
	skip     struct{ table, rows uint64 }
	// written lists the captured tables that it has rows for.
	written []int
	source  format.Source
}

type outcome struct {
	effect
	why string
}

func newDecoder(c *catalog, at position, altered func(int)) *decoder {
	return &decoder{
		catalog: c, at: at, expected: at.last, altered: altered, layouts: map[string]*layout{},
		mapped: map[uint64]*layout{}, counts: map[uint64]uint64{}, effects: map[int]outcome{}, copying: make([]bool, len(c.targets)),
		bytes: arena.Of[byte]{Block: 64 << 10}, values: arena.Of[row.Value]{Block: 1024},
	}
}

func (d *decoder) takeChanges() []capture.Change {
	taken := d.changes
	d.changes = make([]capture.Change, 0, len(taken))
	clear(d.copying)
	return taken
}

func (d *decoder) position() capture.Position {
	d.encoded = d.at.appendTo(d.encoded[:0])
	return d.bytes.Copy(d.encoded)
}

// decode reads one event. end is the place that the server's log has been read to.
func (d *decoder) decode(ctx context.Context, e *event, end place) (err error) {
	if e.kind == replication.ANONYMOUS_GTID_EVENT {
		return fmt.Errorf("%w: a transaction was logged while gtid_mode was not ON", capture.ErrLost)
	}
	wasOpen := d.open
	switch kind := rowsKind(e.kind); {
	case e.isGTID():
		err = d.begin(e)
	case e.kind == beginEvent:
		d.begun = true
	case e.kind == replication.XID_EVENT:
		d.open = false
	case e.kind == replication.QUERY_EVENT || e.kind == replication.EXECUTE_LOAD_QUERY_EVENT:
		err = d.query(ctx, e)
	case e.kind == replication.INCIDENT_EVENT:
		d.open = d.begun
		d.affectAll("the server has marked a gap in its log")
	case e.kind == gapEvent:
		d.affectAll("an XA transaction has committed whose rows are no longer in the log")
	case d.repeated:
	case e.kind == replication.TABLE_MAP_EVENT:
		err = d.mapTable(ctx, e)
	case kind != capture.Progress:
		err = d.rows(e, kind)
	}
	if err != nil || d.open {
		return err
	}
	return d.settle(wasOpen, end)
}

func (d *decoder) begin(e *event) error {
	this, err := readWitness(e)
	switch {
	case err != nil:
		return err
	case d.open:
		return errMalformed
	case this.gtid == d.expected.gtid && this != d.expected:
		return fmt.Errorf("%w: capture had read %s, and the server now has another transaction by that name", capture.ErrRewound, this.gtid)
	case d.at.rows > 0 && this.gtid != d.at.last.gtid && !d.at.done.has(this.gtid):
		return fmt.Errorf("%w: capture had read part of %s, and this server has logged %s before it", capture.ErrLost, d.at.last.gtid, this.gtid)
	}
	d.transaction = transaction{open: true, repeated: d.at.done.has(this.gtid), written: d.written[:0]}
	if d.repeated {
		return nil
	}
	if this.series != d.at.last.series || d.prefix == "" {
		d.prefix = this.series.String() + ":"
	}
	d.at.last, d.skip.table, d.skip.rows = this, d.at.table, d.at.rows
	d.encoded = d.at.appendTo(d.encoded[:0])
	name := d.text.keep(strconv.AppendInt(append(d.text.start(), d.prefix...), this.number, 10))
	d.source = format.Source{Nanos: int64(this.micros) * 1e3, GTID: name, ServerID: int64(e.serverID)}
	clear(d.mapped)
	clear(d.counts)
	return nil
}

func (d *decoder) mapTable(ctx context.Context, e *event) (err error) {
	in := cursor{rest: e.body}
	id, _ := in.uint(6), in.uint(2)
	l := d.layouts[string(in.rest)]
	if l == nil {
		if l, err = d.newLayout(ctx, in.rest); err != nil {
			return err
		}
		if len(d.layouts) >= mostLayouts {
			clear(d.layouts)
		}
		d.layouts[string(in.rest)] = l
	}
	d.mapped[id] = l
	return nil
}

// affect notes something that the transaction does to a table, other than in rows.
func (d *decoder) affect(table int, e effect, why string) {
	if d.targets[table].stream && e != replaced {
		e = reshaped
	}
	if was, noted := d.effects[table]; !noted || e > was.effect {
		d.effects[table] = outcome{e, why}
	}
}

func (d *decoder) affectAll(why string) {
	for table := range d.targets {
		d.affect(table, replaced, why)
	}
}

// settle moves the position to a place between transactions, just after one if ended is set.
func (d *decoder) settle(ended bool, end place) error {
	if ended && d.skip.rows > 0 {
		return fmt.Errorf("%w: capture had read more rows of %s than this server has logged", capture.ErrLost, d.at.last.gtid)
	}
	if ended && d.repeated {
		clear(d.effects)
	}
	reached := end.progress(d.at.progress.stream)
	if !ended && len(d.effects) == 0 && reached == d.at.progress {
		return nil
	}
	if len(d.effects) > 0 {
		d.addEffects()
	}
	// The last change can carry the new position, unless that would make it part of another transaction.
	n := len(d.changes)
	carried := n > 0 && (d.changes[n-1].Kind == capture.Progress || d.at.rows > 0 && ended && d.changes[n-1].Source.GTID == d.source.GTID)
	if ended && !d.repeated {
		d.at.done, d.at.table, d.at.rows = d.at.done.with(d.at.last.gtid), 0, 0
	}
	d.at.progress, d.begun, d.repeated = reached, false, false
	if !carried {
		d.changes = append(d.changes, capture.Change{Kind: capture.Progress})
	}
	d.changes[len(d.changes)-1].Position = d.position()
	return nil
}

// addEffects gives them all the position before the transaction's end, so a crash between two repeats the first.
func (d *decoder) addEffects() {
	at := d.position()
	for _, table := range slices.Sorted(maps.Keys(d.effects)) {
		o := d.effects[table]
		c := capture.Change{Kind: capture.Lost, Table: table, Position: at, Bad: problem.New("mysql.unlogged_change", "%s", o.why)}
		switch {
		case o.effect == truncated:
			c.Kind, c.Bad = capture.Truncate, nil
		case o.effect == reshaped:
			c.Kind, c.Bad = capture.Reshaped, nil
		case d.copying[table]: // that copy starts after this batch is read, so it shows this transaction too
			continue
		default:
			d.changes = append(d.changes, capture.Change{Kind: capture.Reshaped, Table: table, Position: at})
			d.copying[table] = true
		}
		d.altered(table)
		d.changes = append(d.changes, c)
	}
	clear(d.effects)
}
