package jointest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"braid/pkg/join"
	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/store"
)

type stage struct {
	world    *World
	view     string
	plan     *plan.Stage
	inputs   []*topic
	output   *topic
	replicas [maxReplicas]*replica
	owners   [shards]int
	// consumed is the group's committed offsets in a stream.
	consumed [shards]int
	failures map[string]error
	// The output below stale was written by an earlier plan, with staleShape.
	stale      [shards]int
	staleShape []row.Column
}

// position is committed with each of a replica's batches.
type position struct {
	Inputs [][shards]int
	// Output is, for each shard, how much of the output the store reflects.
	Output [shards][shards]int
}

type replica struct {
	*stage
	store  *store.Store
	engine *join.Engine
	shards []int32
	at     position
	// budget is how many more records the batch takes.
	budget int
}

var positionKey = []byte("position")

func (s *stage) close() {
	for i := range s.replicas {
		s.wipe(i)
	}
}

func (s *stage) wipe(i int) {
	if r := s.replicas[i]; r != nil {
		_ = r.store.Close() // it is in memory, and unwanted
		s.replicas[i] = nil
	}
}

func (s *stage) churn() error {
	random := s.world.random
	i := s.owners[random.IntN(shards)]
	switch random.IntN(16) {
	case 0:
		s.wipe(i)
	case 1:
		for _, t := range append(slices.Clone(s.inputs), s.output) {
			t.compact()
		}
	case 2:
		s.owners[random.IntN(shards)] = random.IntN(maxReplicas)
		for _, r := range s.replicas {
			if r != nil {
				r.engine = nil
			}
		}
	default:
		r, err := s.replica(i)
		if err == nil && random.IntN(4) == 0 {
			err = r.store.Save() // so that reads meet both the disk and the buffer
		}
		if err == nil && random.IntN(32) == 0 {
			_, err = r.engine.Rest()
		}
		if err != nil {
			return err
		}
		return r.batch(1+random.IntN(8), random.IntN(8) == 0)
	}
	return nil
}

func (s *stage) settle() error {
	for _, i := range s.owners {
		r, err := s.replica(i)
		for ; err == nil; err = r.batch(1+s.world.random.IntN(50), false) {
			if latest, done := r.engine.Backlog(); latest == done && r.caughtUp() {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replica returns a running replica, after recovering it as the joiner does if it was not.
func (s *stage) replica(i int) (r *replica, err error) {
	if s.replicas[i] == nil {
		r = &replica{stage: s}
		if r.store, err = store.Open(vfs.NewMem(), ""); err != nil {
			return nil, err
		}
		s.replicas[i] = r
	}
	if r = s.replicas[i]; r.engine != nil {
		return r, nil
	}
	r.store.Abandon()
	r.shards = nil
	for shard, owner := range s.owners {
		if owner == i {
			r.shards = append(r.shards, int32(shard))
		}
	}
	if r.engine, err = join.New(r.store, s.plan, r.shards); err != nil {
		return nil, err
	}
	r.at = position{Inputs: make([][shards]int, len(s.inputs))}
	if stored, found := r.engine.Notes().Get(positionKey); found {
		if err := json.Unmarshal(stored, &r.at); err != nil {
			return nil, err
		}
	}
	for _, shard := range r.shards {
		r.recover(shard)
	}
	r.read(-1)
	return r, errors.Join(r.engine.Hold(), r.commit())
}

func (r *replica) recover(shard int32) {
	if !slices.Contains(r.engine.Kept(), shard) {
		r.at.Output[shard] = [shards]int{}
		for i, in := range r.plan.Inputs {
			if in.Role != plan.Lookup {
				r.at.Inputs[i][shard] = 0
			}
		}
	}
	if root := r.plan.Inputs[0]; root.Role == plan.Members && root.GroupWidth == 0 && shard == shardOf(nil) {
		r.engine.Seed(shard)
	}
	for p, entries := range r.output.partitions {
		for offset := r.at.Output[shard][p]; offset < len(entries) && r.plan.Mode != plan.Stream; offset++ {
			e, columns := entries[offset], r.output.schema.Columns
			if offset < r.stale[p] {
				columns = r.staleShape
			}
			if e.deleted {
				e.Value = nil
			}
			if !e.compacted && join.ShardOf(r.plan, e.Key, shardOf) == shard {
				r.engine.Restore(shard, e.Key, e.Value, join.ShapeHash(columns))
			}
		}
	}
}

// unread ranges over the partitions of table inputs that the replica has yet to finish.
func (r *replica) unread() (list [][2]int) {
	for i, in := range r.plan.Inputs {
		for p, end := range r.inputs[i].ends() {
			mine := in.Role == plan.Lookup || slices.Contains(r.shards, int32(p))
			if mine && !r.inputs[i].stream && r.at.Inputs[i][p] < end {
				list = append(list, [2]int{i, p})
			}
		}
	}
	return list
}

func (r *replica) caughtUp() bool {
	return len(r.unread()) == 0 && (r.plan.Mode == plan.Table ||
		!slices.ContainsFunc(r.shards, func(shard int32) bool { return r.consumed[shard] < r.inputs[0].ends()[shard] }))
}

// read applies up to limit records, or all if that is negative, from partitions in random order.
func (r *replica) read(limit int) {
	for list := r.unread(); len(list) > 0 && limit != 0; list, limit = r.unread(), limit-1 {
		pick := list[r.world.random.IntN(len(list))]
		i, p := pick[0], pick[1]
		e := r.inputs[i].partitions[p][r.at.Inputs[i][p]]
		if r.at.Inputs[i][p]++; e.compacted {
			continue
		}
		r.engine.Apply(join.Change{Input: i, Shard: int32(p), Row: r.project(i, e), Deleted: e.deleted})
	}
}

func (r *replica) project(input int, e entry) row.Row {
	projected := slices.Clone(e.Key)
	for _, c := range r.plan.Inputs[input].Columns {
		if !e.deleted {
			projected = append(projected, e.Value[row.Index(r.inputs[input].schema.Columns, c.Name)])
		}
	}
	return projected
}

// batch runs one batch. With crash, its output is committed and its state is not.
func (r *replica) batch(size int, crash bool) error {
	limit := size
	if r.plan.Mode != plan.Table {
		limit = -1
	}
	r.read(limit)
	if r.plan.Mode != plan.Table {
		r.stream(size)
	}
	r.budget = 1 + r.world.random.IntN(2*size)
	if r.engine.Postpone(size/2+r.world.random.IntN(4*size)) == 0 {
		r.engine.Drain(size)
	}
	if err := r.engine.Render(r); err != nil || crash {
		r.engine = nil
		return err
	}
	return r.commit()
}

func (r *replica) stream(limit int) {
	for _, shard := range r.shards {
		entries := r.inputs[0].partitions[shard]
		for ; r.consumed[shard] < len(entries) && limit > 0; limit-- {
			var results []Record
			keep := func(key, value row.Row) error {
				results = append(results, Record{clone(key), clone(value)})
				return nil
			}
			var err error
			e := entries[r.consumed[shard]]
			if e.deleted {
				err = r.engine.StreamNull(e.Key, func(key row.Row) error { return keep(key, nil) })
			} else {
				err = r.engine.Stream(shard, r.project(0, e), keep)
			}
			if r.consumed[shard]++; err != nil {
				r.failures[fmt.Sprint(shard, r.consumed[shard])], results = err, nil
			}
			for _, result := range results {
				r.output.append(result.Key, result.Value, e.deleted)
			}
		}
	}
}

func (r *replica) commit() error {
	for _, shard := range r.shards {
		r.at.Output[shard] = r.output.ends()
	}
	stored, err := json.Marshal(r.at)
	r.engine.Notes().Set(positionKey, stored)
	return errors.Join(err, r.engine.Commit())
}

func (r *replica) Put(key, value row.Row, _ string) error {
	r.output.append(key, value, false)
	r.budget--
	return nil
}

func (r *replica) Delete(key row.Row, _ string) { r.output.append(key, nil, true) }

func (r *replica) Rendered(id string, _ int32, _ row.Row, err error) {
	if delete(r.failures, id); err != nil {
		r.failures[string([]byte(id))] = err
	}
}

func (r *replica) Full() bool { return r.budget <= 0 }
