// Package join keeps one stage of a plan current, with no knowledge of Kafka.
//
// For each root row the engine stores the row, the index entries that its last
// rendering read, and the key and hash of each record that it produced. A
// change to any input marks the roots that read it; each is rendered once per
// batch, and only records that differ are written.
//
// Invariant: at every Commit, a root that is not in the backlog has stored
// hashes equal to a rendering of the stored inputs. The caller keeps them equal
// to the output too: it commits the output first, and after a restart passes
// all output that the store may have missed to Restore.
package join

import (
	"encoding/binary"
	"slices"

	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/store"
)

// Layout changes whenever the keys or values below do. The store is a cache: one of another layout is deleted.
const Layout = 1

// The first byte of a key says what follows. A root is a shard and the identity of a key.
const (
	rootSpace   = 'r' // root → record
	lookupSpace = 'l' // input, index, index key, identity → row
	readerSpace = 'd' // input, index, index key, root
	groupSpace  = 'g' // root, input, the plan's own key → the plan's own value
	foldSpace   = 'f' // shard, identity → row
	markSpace   = 'm' // task, root
	taskSpace   = 't' // task → the prefix of the keys that end in its roots
	shardSpace  = 's' // shard
	noteSpace   = 'n' // the caller's own key and value
)

// Size bounds a batch.
type Size struct{ Roots, Bytes int }

// Usual suits a batch that is rendered at once.
var Usual = Size{Roots: 20_000, Bytes: 4 << 20}

// Engine runs a replica's shards of one stage. It serves one goroutine.
// A batch is any number of Apply or Restore calls, then Hold or Render, then Commit.
type Engine struct {
	stage   *plan.Stage
	store   *store.Store
	kept    []int32
	dirty   dirtySet
	members members
	backlog backlog
	lookups lookups
	draft   draft
	nulls   plan.Renderer
	notes   *store.Space
	// groups has a space for each input, which is moved to the group in hand.
	groups []*store.Space
	// key, value and stored are scratch space.
	key, value, stored []byte
}

// New drops what the store holds of other shards, and takes up the given ones as of the first Commit.
func New(s *store.Store, stage *plan.Stage, shards []int32) (*Engine, error) {
	e := &Engine{stage: stage, store: s, notes: s.Space([]byte{noteSpace})}
	var lost []int32
	for key := range s.Committed([]byte{shardSpace}, nil) {
		if shard := shardOf(key[1:]); slices.Contains(shards, shard) {
			e.kept = append(e.kept, shard)
		} else {
			lost = append(lost, shard)
		}
	}
	for _, shard := range lost {
		if err := e.drop(shard); err != nil {
			return nil, err
		}
	}
	for _, shard := range shards {
		s.SetBlind(appendShard([]byte{shardSpace}, shard), nil)
	}
	e.lookups = lookups{store: s, stage: stage, cache: s.Cache()}
	for range stage.Inputs {
		e.groups = append(e.groups, s.Space(nil))
	}
	e.backlog.open(s)
	if e.draft.open(e); stage.NewNullRenderer != nil {
		e.nulls = stage.NewNullRenderer()
	}
	return e, s.Err()
}

// drop forgets a shard. Its reader entries go root by root, as the shard comes
// last in those keys. A crash midway leaves some, which only cause needless renderings.
func (e *Engine) drop(shard int32) error {
	for _, space := range []byte{shardSpace, rootSpace, groupSpace, foldSpace} {
		e.store.DeletePrefix(appendShard([]byte{space}, shard))
	}
	for key, value := range e.store.Snapshot(appendShard([]byte{rootSpace}, shard)) {
		if e.moveReads(row.Borrow(key[1:]), parseRecord(value).reads, nil); e.Full(Usual) {
			if err := e.store.Commit(); err != nil {
				return err
			}
		}
	}
	return e.store.Commit()
}

const shardBytes = 4

func appendShard(dst []byte, shard int32) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(shard))
}

func shardOf(root []byte) int32 { return int32(binary.BigEndian.Uint32(root)) }

// Kept returns the shards that the store already held. The inputs and output of the others must be read from their start.
func (e *Engine) Kept() []int32 { return e.kept }

// Notes is space for the caller, committed with each batch.
func (e *Engine) Notes() *store.Space { return e.notes }

// Full reports whether the batch should end.
func (e *Engine) Full(at Size) bool {
	// A mark takes about three times as much as its root.
	return len(e.dirty.roots) >= at.Roots || len(e.dirty.arena)+3*len(e.dirty.passing)+len(e.members.arena)+e.store.BatchBytes() >= at.Bytes
}

// Commit stores the batch. The records that Render gave must be durable by now.
func (e *Engine) Commit() error { return e.store.Commit() }

// Rest gives memory back between batches, as the store's Rest does.
func (e *Engine) Rest() (rested bool, err error) {
	e.dirty, e.members, e.value, e.stored = dirtySet{}, members{}, nil, nil
	e.lookups.was, e.lookups.now, e.lookups.oldRow = nil, nil, nil
	e.draft.release()
	return e.store.Rest()
}

// Change is a row of an input, or its removal.
type Change struct {
	Input int
	// Shard is that of the root or group. Lookups have none.
	Shard int32
	// Row holds the input's key and then, unless Deleted, its columns.
	Row     row.Row
	Deleted bool
	// Trace goes with the first few records that the change causes.
	Trace string
}

// Apply takes in a change, of which it keeps no memory. Applying a history
// again from any point gives the same state.
func (e *Engine) Apply(c Change) {
	input := &e.stage.Inputs[c.Input]
	key := c.Row[:len(input.Key)]
	switch input.Role {
	case plan.Lookup:
		e.lookups.apply(c, func(probe []byte) { e.markReaders(probe, c.Trace) })
	case plan.Root:
		e.dirty.setRow(e.touch(c.Shard, key, c.Trace), c.Row, !c.Deleted)
	case plan.Members:
		group := key[:input.GroupWidth]
		p := e.dirty.reach(e.rootOf(c.Shard, group), c.Trace)
		if e.stage.Inputs[0].Role == plan.Members && !p.changed {
			e.dirty.setRow(p, group, true)
		}
		e.members.add(p.root, key[len(group):], c)
	}
}

// Seed makes sure that the one group of an aggregate without GROUP BY is rendered, even if it has no members.
func (e *Engine) Seed(shard int32) { e.dirty.setRow(e.touch(shard, nil, ""), nil, true) }

func (e *Engine) touch(shard int32, key row.Row, trace string) *pending {
	return e.dirty.add(e.rootOf(shard, key), trace)
}

func (e *Engine) rootOf(shard int32, key row.Row) []byte {
	e.key = row.AppendIdentity(appendShard(e.key[:0], shard), key...)
	return e.key
}

func (e *Engine) group(root string, input int) *store.Space {
	for e.stage.Inputs[input].Continues {
		input--
	}
	e.key = binary.AppendUvarint(append(append(e.key[:0], groupSpace), root...), uint64(input))
	e.groups[input].Move(e.key)
	return e.groups[input]
}

// Restore tells the engine of a record in the stage's output, in the order of
// the topic. shape is ShapeHash of the value's columns. A nil value is a tombstone.
func (e *Engine) Restore(shard int32, key, value row.Row, shape uint64) {
	if e.stage.Mode == plan.Fold {
		if value != nil {
			e.store.Set(e.foldKey(shard, key), row.Append(nil, value...))
		}
		return
	}
	var room [4]row.Value
	root := appendRootKey(room[:0], e.stage, key)
	p := e.touch(shard, root, "")
	if e.stage.KeepsGroups && value != nil && !p.changed {
		e.dirty.setRow(p, root, true) // once its members' tombstones are gone, only the output tells of an empty group
	}
	e.value = row.Append(e.value[:0], value...)
	o := output{key: e.dirty.keep(key), hash: hashOf(e.value, shape)}
	if value == nil {
		o.hash = absent
	}
	p.restored = append(p.restored, o)
}

// ShardOf returns the shard that writes a key of a Table or Fold stage's output. byRoot gives the shard of a root's key.
func ShardOf(stage *plan.Stage, key row.Row, byRoot func(row.Row) int32) int32 {
	if stage.Mode == plan.Fold {
		return int32(key[len(key)-1].Int())
	}
	return byRoot(appendRootKey(nil, stage, key))
}

func appendRootKey(dst row.Row, stage *plan.Stage, key row.Row) row.Row {
	for _, place := range stage.RootKey {
		dst = append(dst, key[place])
	}
	return dst
}
