// Package sink keeps a target, such as a collection, equal to a topic. It is
// the part that all sinks share; a Driver supplies the rest.
//
// Invariant: a partition's checkpoint passes a record only in the transaction
// that stores it, or once it is parked, and only the checkpoint's newest
// claimant can commit. A crash loses and repeats nothing, and a replica that
// has been replaced writes nothing.
//
// The target keeps one Ledger and a Checkpoint for each partition. Reading the
// topic from its start is a round. If the target may hold rows from before
// the round, every batch also marks its keys there, and once all partitions
// are loaded the rows without a mark are swept.
package sink

import (
	"context"
	"errors"
	"time"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// ErrFenced says that the ledger or a checkpoint is no longer what the caller
// knew, and that nothing was written.
var ErrFenced = errors.New("the checkpoint has been taken over")

// Driver is a kind of sink.
type Driver struct {
	// Kind is as in spec.Sink.
	Kind string
	// Noun and Rows are what users call a target and its contents: "collection" and "documents".
	Noun, Rows string
	// Open need not reach the server.
	Open func(url string, s spec.Sink, in Input) (Target, error)
	// Flat says that the target has fixed columns, as a table does. Every row then has exactly
	// those of Input.Schema, in their types, and the key is among them. If the sink
	// appends, there is no key, and IDs are not the Codec's and mean nothing to the target.
	Flat bool
	// Widens says that a Flat target can also take, after those, the columns that the writer of a foreign Avro topic has added.
	Widens bool
	// Local is for targets that lie on a disk of the service's own. It names the setting that says where.
	Local string
	// Batch may be left zero.
	Batch BatchSize
}

// BatchSize shapes a partition's transactions.
type BatchSize struct {
	// A batch stops growing at either of these.
	Changes, Bytes int
	// Span is for a target that rewrites a whole page for each row. Up to so many batches of an upserting sink are
	// sorted together, and then stored one by one, so that a backlog of scattered changes passes each page once.
	Span int
	// Pause follows a batch that was not full, for a target that suffers from many small ones.
	Pause time.Duration
	// Linger is the longest that a batch under half full waits for more, while the input is busy and has not run dry.
	Linger time.Duration
}

// Input is what a target is given.
type Input struct {
	Schema row.Schema
	// Appends says that each Put adds a row, and that there is no Delete and no sweep.
	Appends bool
	// Foreign says that another program writes the topic.
	Foreign bool
	// Accepted is the pipeline's count of `braid resume --accept`.
	Accepted int64
	// Cluster is for a target that has to keep its checkpoints in Kafka.
	Cluster *bus.Cluster
}

// Binder is a Target whose codec depends on what it finds at the server.
type Binder interface {
	// Bind comes before NewCodec, Claim, Scan and Fetch: in each session once the ledger is the
	// sink's own, where it may alter the target to fit the schema, and before reading back, where it may not.
	Bind(ctx context.Context, alter bool) error
}

// Constrained is a Target with a Span in which one row can stand in another's way.
// Its changes are then not sorted across transactions, which could put a row before the one that frees its value.
type Constrained interface {
	// Constrained reports whether that is so now, or cannot be found out.
	Constrained(ctx context.Context) bool
}

// Finisher is a Writer whose rows are durable before its target's readers can see them.
type Finisher interface {
	// Finish shows the rows that are due, or all. It is called every second, and with all for `braid wait`.
	Finish(ctx context.Context, all bool) error
}

// Target is what one sink writes. It is safe for concurrent use. Its errors
// may hold the URL, but no row values other than keys.
type Target interface {
	// Name is for messages.
	Name() string
	// Check tests all that writing rows of this schema needs, and changes
	// nothing. Its error is a problem.List of all that it found, or says why it
	// could not look. claim names the target, the same from any URL.
	Check(ctx context.Context, schema row.Schema) (claim string, err error)
	// Prepare makes the target and the place for its checkpoints, if they are missing.
	Prepare(ctx context.Context) error
	// NewCodec returns a codec for rows with this key.
	NewCodec(key []row.Column) Codec

	// State reads the ledger, then the checkpoints.
	State(ctx context.Context) (State, error)
	// Empty reports whether the target holds no rows.
	Empty(ctx context.Context) (bool, error)
	// Store puts next in place of old, which is nil for none, or returns
	// ErrFenced. In the same transaction it fences every Writer, and makes the
	// checkpoints that are missing. It keeps only the marks of a round that is sweeping.
	Store(ctx context.Context, old *Ledger, next Ledger) error
	// Claim fences a checkpoint's last Writer, and ends any transaction that
	// it left open. It returns the checkpoint as that Writer left it, or
	// ErrFenced if the ledger's revision or the checkpoint's epoch has moved.
	Claim(ctx context.Context, l Ledger, c Checkpoint) (Writer, Checkpoint, error)

	// Count returns the number of rows.
	Count(ctx context.Context) (int64, error)
	// Unmarked reads back the IDs of the rows that a round has not marked, a bounded batch at a time.
	Unmarked(ctx context.Context, round string, each func(ids [][]byte) error) error

	// TearDown removes the ledger, the checkpoints and the marks. The rows stay.
	TearDown(ctx context.Context, l Ledger) error
	Close()
}

// Codec turns rows into the target's own form. It serves one goroutine, and its methods append to dst.
type Codec interface {
	// ID gives the same bytes for the same key, and for different keys, IDs that the target tells apart.
	ID(dst []byte, key row.Row) []byte
	// Compile returns the encoder of rows with these columns.
	Compile(columns []row.Column) Encode
}

// Encode appends the row with this ID, or says why the target cannot hold it.
type Encode func(dst, id []byte, r row.Row) ([]byte, *problem.Error)

// Writer is the right to commit one partition's checkpoint. It serves one
// goroutine. Each call is one transaction, which stores the checkpoint too,
// and returns ErrFenced once that right has passed on.
type Writer interface {
	// Apply stores the changes, which have different IDs and are in key order, or
	// in the topic's if they are appended, and marks them if the ledger was sweeping.
	// If the target refuses some, it stores nothing and returns at least one of those.
	Apply(ctx context.Context, changes []*Change, next Checkpoint) ([]Reject, error)
	// Sweep deletes those of the rows that are still not marked, and counts them.
	Sweep(ctx context.Context, ids [][]byte, next Checkpoint) (int, error)
	Close()
}

// Action is what a change does to its row.
type Action uint8

// The actions.
const (
	Put Action = iota
	Delete
	// Keep leaves a row as it is, because its new version is parked. It is marked all the same.
	Keep
)

// Change is the newest state of one key.
type Change struct {
	Action Action
	// ID and Row come from the Codec.
	ID, Row []byte

	// identity orders changes, and names the key's dead letter.
	identity []byte
	record   bus.Record
	// fault is why the record must be parked.
	fault *problem.Error
}

// Order returns bytes that sort as the changes of a batch do.
func (c *Change) Order() []byte { return c.identity }

// Clash is the code of a Reject for a value that must be unique and that
// another row has. That row may yet change, so these are tried again.
const Clash = "sink.unique"

// Reject is a change that the target refuses.
type Reject struct {
	Change  *Change
	Problem *problem.Error
	// Holder is the ID of the other row in a Clash, if that is known.
	Holder []byte
}
