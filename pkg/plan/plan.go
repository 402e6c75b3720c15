// Package plan is the typed plan that a view's SQL lowers to, and the whole
// contract between SQL front ends and the joiner.
//
// A plan is a chain of stages joined by topics. A stage knows nothing of
// changes: it renders one root row, from scratch, against the current rows of
// its other inputs. The joiner notes what each rendering read, and renders
// again when any of that changes.
//
// Invariant: a rendering depends only on its arguments and on what it reads
// through the Reader, so the same inputs always give the same records.
package plan

import (
	"iter"

	"braid/pkg/row"
)

// Relation is a table, view or stream that SQL can name.
type Relation struct {
	// Name is {source, schema, table}, {source, topic} or {view}.
	Name   []string
	Topic  string
	Schema row.Schema
	// Stream marks an append-only relation.
	Stream bool
}

// Plan computes one view.
type Plan struct {
	// Stages come after the stages that they read. The last one writes the view.
	Stages []*Stage
}

// Output returns the stage that writes the view.
func (p *Plan) Output() *Stage { return p.Stages[len(p.Stages)-1] }

// Mode says how a stage's records follow from its root.
type Mode int

// The modes.
const (
	// Table keeps the output equal to the renderings of the current root rows.
	Table Mode = iota
	// Stream renders each record of a stream once, against the other inputs as
	// they are then, and appends the result.
	Stream
	// Fold renders as Stream does, and merges each result into the record that
	// has its key. The joiner fills in the last key column, an Int32, with the
	// root's partition, so that each record has one writer. The output is a table.
	Fold
)

// Stage turns its inputs into one topic.
type Stage struct {
	// Fingerprint is 16 hex digits that change when anything that decides this
	// stage's records or state does: its logic, the names and types of the
	// columns it reads, its input topics, or the fingerprint of a stage it
	// reads. Spacing, comments and columns it does not read leave it alone.
	// It is unique within a plan.
	Fingerprint string
	// Describe says what the stage does, in lines for `braid explain`.
	Describe []string
	Mode     Mode
	// Inputs[0] is the root, whose partitions replicas share. Its role is Root,
	// or Members in a stage that renders groups.
	Inputs []Input
	// Schema is that of the output. Key values may be NULL.
	Schema row.Schema
	// RootKey gives, in a Table stage, the place in the output's key of each
	// value of the root's key (or group key), which must be there unchanged.
	RootKey []int
	// NewRenderer returns a renderer for use by one goroutine.
	NewRenderer func() Renderer
	// NewNullRenderer, if set in a Stream stage, renders the records that have no
	// value, which are otherwise skipped. Its root is the key alone, and it emits only keys.
	NewNullRenderer func() Renderer
	// KeepsGroups says that a group goes on being rendered after it has lost its last member.
	KeepsGroups bool
	// Merge, in a Fold stage, returns the merger of two values with one key.
	Merge func(old, added row.Row) (row.Row, error)
}

// Role says how a stage uses an input.
type Role int

// The roles.
const (
	// Root rows are rendered one at a time.
	Root Role = iota
	// Lookup rows are held whole by every replica, and found through indexes.
	Lookup
	// Members rows come from an earlier stage, which nothing else reads. Their
	// key starts with the key of a root row (in the same types) or of a group,
	// and they go only to the replica that holds it.
	Members
)

// Input is one topic that a stage reads. A topic is in a stage at most once
// per role: a table joined to itself is a Root and a Lookup.
type Input struct {
	Role Role
	// Topic is a Relation's topic. It is empty when From is set.
	Topic string
	// From is an earlier stage.
	From *Stage
	// Key is the whole key of the input's records.
	Key []row.Column
	// Columns are the value columns that the stage reads, found by name. Rows
	// given to the stage hold Key's values and then these.
	Columns []row.Column
	// Indexes are a Lookup's secondary indexes.
	Indexes []Index
	// GroupWidth is how many of a Members input's key columns are the group's
	// key. With 0 there is one group, which is rendered even when it is empty.
	// Otherwise an empty group is rendered when it has just lost its last
	// member, and must then emit nothing, unless the stage KeepsGroups.
	GroupWidth int
	// Continues makes a Members input update the Group of the input before it.
	// Their members' identities must differ.
	Continues bool
	// Update keeps a Members input's group current: the member with this
	// identity now has this row, or is gone if it is nil. The same update may
	// come twice. A group with no members must hold no entries.
	Update func(g Group, identity []byte, member row.Row) error
	// Add, if set, is a cheaper Update for a new member that will never change or go.
	Add func(g Group, member row.Row) error
}

// Index finds a Lookup's rows by something other than their key.
type Index struct {
	// Describe names the indexed columns or expressions.
	Describe string
	// Key appends the row's index key, made by row.AppendKey, or reports that
	// the row can match nothing. It is called from one goroutine per plan.
	Key func(dst []byte, r row.Row) (key []byte, indexed bool)
}

// Primary stands for the index on a Lookup's whole key. It may be used only
// when no key column's type is Distinguishable.
const Primary = -1

// Renderer computes a stage's records.
type Renderer interface {
	// Render emits the records that follow from one root row, each with a
	// different key. When the root is a group, root is its key. The rows passed
	// to emit may be reused once it returns. An error, which should be a
	// *problem.Error, fails this root row alone.
	Render(root row.Row, r Reader, emit func(key, value row.Row)) error
}

// Reader gives a rendering the other inputs, by their place in Stage.Inputs.
// What it returns is read-only, and good until the rendering ends.
type Reader interface {
	// Find appends to dst a Lookup's rows whose index key is probe, in key order.
	Find(dst []row.Row, input, index int, probe []byte) []row.Row
	// Group returns the state that a Members input holds for the root being rendered.
	Group(input int) Group
}

// Group is a private, ordered key-value space for one group of one input.
// It may be larger than memory. It copies what it is given, and what it
// returns is the caller's to keep but not to change.
type Group interface {
	Get(key []byte) (value []byte, found bool)
	Set(key, value []byte)
	Delete(key []byte)
	// Scan ranges over the entries whose keys start with prefix. The group must not change meanwhile.
	Scan(prefix []byte) iter.Seq2[[]byte, []byte]
}
