// Package capture copies a database's tables into Kafka topics and keeps them
// current from its log. A database supplies a Driver. Transactions, snapshots,
// recovery, dead letters, tracing and the gRPC calls are written here, once.
//
// Invariant: a position is committed in the same Kafka transaction as the
// records before it, and the database hears of it only afterwards. A crash
// therefore neither loses nor repeats a change.
package capture

import (
	"context"
	"errors"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// Driver is a kind of database.
type Driver struct {
	// Connector is Debezium's name for it.
	Connector string
	// Open connects. Its errors, and all that the Source returns, are cleared
	// of passwords by the caller. As everywhere, a *problem.Error (or a
	// problem.List) lasts until someone acts, and any other error is retried.
	Open func(context.Context, Config) (Source, error)
	// Retained is Stream.Retained for a source with no Stream open. It is nil if the database keeps no log for its readers.
	Retained func(context.Context, Source) (int64, error)
}

// Config says what to open.
type Config struct {
	// Source lists the captured tables. A table is known by its index in
	// Source.Tables, and its rows have the columns of its Topic.Schema, in that
	// order and matched by name. Topic.Stream means that only inserts count.
	Source spec.Source
	// URL has its secrets filled in.
	URL string
	// Name is for what the source makes in the database: at most 50 lower-case
	// letters, digits and underscores, which no other source of any pipeline
	// has. It is empty when the source is opened only to be described.
	Name string
}

// Source is an open database. It is safe for concurrent use, and all of it
// works with no Stream open.
type Source interface {
	// Identify says which database this is.
	Identify(ctx context.Context) (Identity, error)
	// List returns every table that a user might mean.
	List(ctx context.Context) ([]TableName, error)
	// Describe returns those of the tables that exist, as they are now. It is called every few seconds.
	Describe(ctx context.Context, names []TableName) (map[TableName]Description, error)
	// Check tests every prerequisite and changes nothing. Its error means that it could not check.
	Check(ctx context.Context) (Report, error)

	// SetUp makes the database log the changes of the configured tables. Every worker calls it first.
	SetUp(ctx context.Context) error
	// TearDown removes all that SetUp and Begin made, if it is there.
	TearDown(ctx context.Context) error

	// Begin returns a position to stream from when there is none, or it is
	// lost. Any Read that starts later shows every change before that position.
	// It may be called again, if a crash came before the position was stored.
	Begin(ctx context.Context) (Position, error)
	// Stream opens the log just after a position, and evicts any earlier
	// reader. The position may have been stored under another set of tables.
	Stream(ctx context.Context, from Position) (Stream, error)

	// Split divides a table, or one of its Description.Parts if part is not
	// empty, into one to n ranges that hold every key there can be.
	Split(ctx context.Context, table int, part string, n int) ([]Range, error)
	// Read passes up to limit rows from the start of a range to each, in the
	// database's order of keys, and stops early after a row for which each
	// returns false. It returns the rest of the range, or nil if none is left.
	//
	// The rows are committed, and show every change that the Stream had
	// returned before the call. They may show later ones too, and need not all
	// be from one moment. Read holds no lock for long.
	Read(ctx context.Context, table int, r Range, limit int, each RowFunc) (rest Range, err error)
	// Lookup passes those rows that have one of the keys to each, in any order.
	// It takes any number of keys, and makes the same promises as Read.
	Lookup(ctx context.Context, table int, keys []row.Row, each RowFunc) error

	// Close follows that of the Stream.
	Close()
}

// RowFunc takes a row, which is valid only during the call, and reports
// whether it wants more. If a value cannot be read, bad says why, and the row
// has what the database gave in its place, as Text or Bytes.
type RowFunc func(r row.Row, bad *problem.Error) (more bool)

// Range is a run of a table's keys, in a form that only its Source reads. It is stored, and is never empty.
type Range []byte

// Position is a place in the log, between any two changes even of one
// transaction, in a form that only its Source reads. It is stored, and is never empty.
type Position []byte

// The errors, wrapped with their reasons, by which Source.Stream and Stream.Next refuse a position.
var (
	// ErrLost says that the log no longer reaches back to the position. Capture begins anew and copies every table.
	ErrLost = errors.New("the position is lost")
	// ErrRewound says that the database has never reached the position, as after a restore. Capture stops.
	ErrRewound = errors.New("the database is behind the position")
	// ErrReplaced says that the position is another database's, where Identify cannot tell. Capture stops. Only Source.Stream returns it.
	ErrReplaced = errors.New("the URL leads to another database than before")
)

// Stream is an open log. Next serves one goroutine; the other methods may be called beside it.
type Stream interface {
	// Next waits for changes, and returns them as soon as no more are at hand,
	// or once it has about a thousand or a megabyte. They are committed, in the
	// order of their commits, and each comes once. The caller keeps them.
	// While the tables are idle, it returns Progress as the log moves on.
	// After a short batch, the next call comes a few milliseconds later.
	Next(ctx context.Context) ([]Change, error)
	// Acknowledge says that nothing up to the position will be asked for again. It does not block.
	Acknowledge(Position)
	// Fence returns a position past everything committed before the call, which
	// Next then reaches by itself. It may take seconds; calls never overlap.
	Fence(ctx context.Context) (Position, error)
	// Reached reports whether a position from Next is at or past a fence.
	Reached(at, fence Position) bool
	// Retained returns the bytes of log that the database keeps for this reader, or 0.
	Retained(ctx context.Context) (int64, error)
	// Close is called once no other call is running.
	Close()
}

// Kind is what a Change tells.
type Kind uint8

// The kinds of change.
const (
	// Progress has only a Position.
	Progress Kind = iota
	Insert
	// Update may change the key.
	Update
	Delete
	// Truncate says that some or all of a table's rows were removed. Capture copies the table again.
	Truncate
	// Lost says that some changes of one table are missing here, while the
	// other tables are whole. Capture copies that table again.
	Lost
	// Reshaped says that a table's definition may have changed. Capture describes it before going on.
	Reshaped
)

// Change is one entry of the log.
type Change struct {
	Kind  Kind
	Table int
	// Position is where to resume once this change is stored.
	Position Position
	// Before is the old row of a Delete, and of an Update if it is known or the
	// key changed. It has at least the key, and NULL for what is unknown.
	Before row.Row
	// After is the new row of an Insert or Update. It always has the key.
	After row.Row
	// Unchanged lists the columns of After that the log left out because they
	// kept their values. Capture fills them in.
	Unchanged []int
	// Unknown lists the columns of After that the entry lacks, or has in another
	// type, because it is older than they are. Capture reads them from the table.
	Unknown []int
	// Bad is as for a RowFunc, about After. For Lost, its What gives the reason.
	Bad    *problem.Error
	Source format.Source
}

// Cutter is a Source that can tell exactly which changes a copy shows. Only
// such a source can have an append-only table with no key; any other refuses one in Check.
type Cutter interface {
	// Cut fixes a view of a table that shows every change that the Stream had
	// returned before the call. Split has been called for the table.
	Cut(ctx context.Context, table int) (Copy, error)
	// Shown returns the test of whether the copy with this Mark shows an Insert.
	Shown(mark []byte) (func(*Change) bool, error)
}

// Copy is a table as it was at one moment.
type Copy interface {
	// Mark names the moment. It is stored.
	Mark() []byte
	// Read passes every row to each, which may block.
	Read(ctx context.Context, each RowFunc) error
	Close()
}

// Auditor is a Source that can tell whether the columns that a pipeline names as a table's key are unique.
type Auditor interface {
	// Duplicate returns a key that several rows have, or nil. It may scan the table, unless an index rules that out.
	Duplicate(ctx context.Context, table int) (row.Row, error)
}

// Partitioner is a Source that can tell cheaply that one of a table's Description.Parts has no rows.
type Partitioner interface {
	// Vacant may be false when in doubt.
	Vacant(ctx context.Context, part string) (bool, error)
}

// Identity says which database a URL leads to.
type Identity struct {
	// Database is its name.
	Database string
	// ID is the same from any URL and after a failover, and differs for any other database.
	ID string
}

// TableName is a table's exact name.
type TableName struct{ Schema, Name string }

// String gives "schema.table".
func (n TableName) String() string { return spec.Table{Schema: n.Schema, Name: n.Name}.String() }

// NameOf returns a captured table's name.
func NameOf(t spec.Table) TableName { return TableName{t.Schema, t.Name} }

// Description is a table as the database has it.
type Description struct {
	// Schema has every column that can be captured, and the primary key if there is one.
	Schema row.Schema
	// Unavailable says why each other column cannot. Status shows those that a table which is captured whole goes without.
	Unavailable map[string]*problem.Error
	// Rows is an estimate.
	Rows int64
	// Parts name the pieces of a captured table that can come and go, rows and
	// all, with nothing in the log: its partitions, or the table itself if it
	// can be dropped and made again. Capture copies a part that is new, and the
	// whole table when one is gone. A source may leave this empty.
	Parts []string
	// Origins has, by name, what tells a captured column from another that had
	// its name and type. Capture copies the table when one changes. It too may be empty.
	Origins map[string]string
	// Stamp may be zero.
	Stamp Stamp
}

// Stamp shows a conversion of values that kept their type. Either half alone
// changes for harmless reasons. Capture copies the table once both have.
type Stamp struct {
	// Definition changes when a captured column is altered in any way.
	Definition string `json:"definition"`
	// Storage changes when the rows are written anew.
	Storage string `json:"storage"`
}

// Report is what Check found.
type Report struct {
	// Problems each have the SQL that mends them as their fix.
	Problems problem.List
	// Changes say what SetUp and Begin would make or alter, a line each.
	Changes []string
	// Claims name what only one source may use, the same from any URL.
	Claims []string
}
