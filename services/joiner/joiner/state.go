package joiner

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"braid/pkg/bus"
	"braid/pkg/join"
	"braid/pkg/plan"
	"braid/pkg/store"
)

// What the joiner keeps in the engine's notes.
const (
	positionNote   = "p"
	faultNote      = "f" // and a letter's ID
	incompleteNote = "x" // and the same
)

// position says what the store reflects. It commits with every batch.
type position struct {
	// Identity is all that must be the same for the store to be of use.
	Identity string
	// Inputs has the offsets of each of the stage's inputs.
	Inputs []offsets
	Shards map[int32]*shardPosition
	// FreshAt is a time before which every record of the inputs and the output had
	// been read. Once it is older than tombstones live, deletes may have been missed.
	FreshAt time.Time
	// StoppedAt is the pipeline's Accepted count when the stage stopped over its position in a stream.
	StoppedAt *int64
}

type shardPosition struct {
	Output offsets
	// Loaded says that the shard has once been brought to the ends of whole inputs.
	Loaded bool
}

// offsets are those of one topic.
type offsets map[int32]int64

func (o offsets) advance(topic string, to bus.Offsets) {
	for id := range o {
		o[id] = max(o[id], to[bus.Partition{Topic: topic, ID: id}])
	}
}

// lower adds the offsets to from, where they are below what is there.
func (o offsets) lower(topic string, from bus.Offsets) {
	for id, offset := range o {
		p := bus.Partition{Topic: topic, ID: id}
		if other, found := from[p]; !found || offset < other {
			from[p] = offset
		}
	}
}

// state is the stage's local cache.
type state struct {
	*join.Engine
	position
	// tombstoneLife is the least among the stage's topics.
	tombstoneLife time.Duration

	// store is nil unless it is open. Status measures it.
	store atomic.Pointer[store.Store]
}

// openState opens the store, or starts a new one if that is missing, damaged, stale or another stage's.
func (w *worker) openState(ctx context.Context) error {
	s := &w.state
	names := append(slices.Clone(w.spec().Inputs), w.spec().Output.Name)
	retentions, err := w.task.Cluster.Retentions(ctx, names...)
	if err != nil {
		return err
	}
	identity := fmt.Sprint(join.Layout, w.stage.Fingerprint)
	s.tombstoneLife = retentions[names[0]].Tombstones
	for _, name := range names {
		identity += fmt.Sprint(w.task.Topics[name])
		s.tombstoneLife = min(s.tombstoneLife, retentions[name].Tombstones)
	}
	err = s.open(w.task.Dir, w.stage, w.task.Lease.Partitions)
	if err == nil && s.Identity == identity && s.stale() {
		w.task.Notice("the cache is older than tombstones live: rebuilding it")
	}
	if err != nil || s.Identity != "" && (s.Identity != identity || s.stale()) {
		if err := s.discard(w.task.Dir); err != nil {
			return err
		}
		if err := s.open(w.task.Dir, w.stage, w.task.Lease.Partitions); err != nil {
			return err
		}
	}
	if s.Identity == "" {
		s.position = position{Identity: identity, FreshAt: time.Now(), Inputs: make([]offsets, len(w.stage.Inputs))}
	}
	w.adoptShards()
	return nil
}

// stale goes by the wall clock, which also runs while the machine sleeps.
func (s *state) stale() bool { return time.Since(s.FreshAt.Round(0)) > s.tombstoneLife }

func (s *state) open(dir string, stage *plan.Stage, shards []int32) error {
	opened, err := store.Open(nil, dir)
	if err != nil {
		return err
	}
	s.store.Store(opened)
	if s.Engine, err = join.New(opened, stage, shards); err != nil {
		return err
	}
	s.position = position{}
	if stored, found := s.Notes().Get([]byte(positionNote)); found {
		return json.Unmarshal(stored, &s.position)
	}
	return opened.Err()
}

// adoptShards leaves in the position exactly the partitions that this replica reads, with new shards at their start.
func (w *worker) adoptShards() {
	s := &w.state
	shards := map[int32]*shardPosition{}
	for _, shard := range w.task.Lease.Partitions {
		if shards[shard] = s.Shards[shard]; !slices.Contains(s.Kept(), shard) {
			shards[shard] = &shardPosition{Output: offsets{}}
			for _, id := range w.outputInfo.All() {
				shards[shard].Output[id] = 0
			}
		}
	}
	s.Shards = shards
	for i, in := range w.inputs {
		mine := offsets{}
		for _, id := range in.info.All() {
			if shard := in.shardOf(id); in.Role == plan.Lookup || slices.Contains(s.Kept(), shard) {
				mine[id] = s.Inputs[i][id]
			} else if shards[shard] != nil {
				mine[id] = 0
			}
		}
		s.Inputs[i], in.offsets = mine, mine
	}
}

func (s *state) loaded() bool {
	for _, shard := range s.Shards {
		if !shard.Loaded {
			return false
		}
	}
	return true
}

func (s *state) commit() error {
	stored, err := json.Marshal(&s.position)
	if err != nil {
		return err
	}
	s.Notes().Set([]byte(positionNote), stored)
	return s.Commit()
}

func (s *state) diskBytes() int64 {
	if open := s.store.Load(); open != nil {
		return open.DiskBytes()
	}
	return 0
}

func (s *state) close() error {
	if open := s.store.Swap(nil); open != nil {
		return open.Close()
	}
	return nil
}

func (s *state) discard(dir string) error {
	_ = s.close() // its files are about to go
	return os.RemoveAll(dir)
}
