// Package jointest runs whole plans on the joiner's engine, in one process and
// without Kafka, while it restarts, wipes, compacts and rebalances at random.
package jointest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"braid/pkg/plan"
	"braid/pkg/row"
)

const (
	shards      = 3
	maxReplicas = 3
)

// Record is a row of a relation or of a view.
type Record struct{ Key, Value row.Row }

type entry struct {
	Record
	deleted bool
	// compacted entries keep their offsets, and are never read.
	compacted bool
}

type topic struct {
	schema     row.Schema
	stream     bool
	partitions [shards][]entry
	// width is how many key values choose the partition.
	width int
	// taken is how much of each partition Take has given.
	taken [shards]int
}

func shardOf(key row.Row) int32 { return int32(xxhash.Sum64(row.Append(nil, key...)) % shards) }

func clone(r row.Row) row.Row { return row.Decode(row.Row{}, row.Append(nil, r...)) }

func (t *topic) append(key, value row.Row, deleted bool) {
	shard := shardOf(key[:t.width])
	t.partitions[shard] = append(t.partitions[shard], entry{Record: Record{clone(key), clone(value)}, deleted: deleted})
}

// compact hides every entry that a later one replaces.
func (t *topic) compact() {
	for _, entries := range t.partitions {
		seen := map[string]bool{}
		for i := len(entries) - 1; i >= 0 && !t.stream; i-- {
			key := string(row.Append(nil, entries[i].Key...))
			entries[i].compacted, seen[key] = seen[key], true
		}
	}
}

// World is topics, and replicas of the stages that read and write them.
type World struct {
	random *rand.Rand
	topics map[string]*topic
	stages []*stage
}

// New returns a world with an empty topic for each relation. All its choices follow from the seed.
func New(seed uint64, relations ...plan.Relation) *World {
	w := &World{random: rand.New(rand.NewPCG(seed, 0)), topics: map[string]*topic{}}
	for _, r := range relations {
		w.topics[r.Topic] = &topic{schema: r.Schema, stream: r.Stream, width: len(r.Schema.Key)}
	}
	return w
}

// SetView runs a plan that writes the named topic, which later plans may read.
// If an earlier plan with the same key wrote that topic, this one takes over its records.
func (w *World) SetView(name string, p *plan.Plan) {
	w.stages = slices.DeleteFunc(w.stages, func(s *stage) bool {
		if s.view == name {
			s.close()
		}
		return s.view == name
	})
	outputs := map[*plan.Stage]*topic{}
	for _, ps := range p.Stages {
		s := &stage{world: w, view: name, plan: ps, failures: map[string]error{}}
		s.output = &topic{schema: ps.Schema, stream: ps.Mode == plan.Stream, width: len(ps.Schema.Key)}
		if old := w.topics[name]; old != nil && ps == p.Output() {
			old.compact()
			s.stale, s.staleShape = old.ends(), old.schema.Columns
			s.output.partitions = old.partitions
		}
		for _, in := range ps.Inputs {
			t := w.topics[in.Topic]
			if in.From != nil {
				t = outputs[in.From]
			}
			if in.Role == plan.Members {
				t.width = in.GroupWidth
			}
			s.inputs = append(s.inputs, t)
		}
		outputs[ps], w.stages = s.output, append(w.stages, s)
	}
	w.topics[name] = outputs[p.Output()]
}

func (t *topic) ends() (ends [shards]int) {
	for i, entries := range t.partitions {
		ends[i] = len(entries)
	}
	return ends
}

// Put writes a row of a relation: its key, and a value for each of its schema's columns.
func (w *World) Put(topic string, key, value row.Row) { w.topics[topic].append(key, value, false) }

// Delete writes a tombstone.
func (w *World) Delete(topic string, key row.Row) { w.topics[topic].append(key, nil, true) }

// Churn does a little work in random stages, in small batches, with faults between.
func (w *World) Churn() error {
	for range w.random.IntN(2 * len(w.stages)) {
		s := w.stages[w.random.IntN(len(w.stages))]
		if err := s.churn(); err != nil {
			return err
		}
	}
	return nil
}

// Settle runs every stage until it has nothing left to do. It returns the
// errors of the roots that stand failed, if any.
func (w *World) Settle() error {
	var failures []error
	for _, s := range w.stages {
		if err := s.settle(); err != nil {
			return err
		}
		failures = slices.AppendSeq(failures, maps.Values(s.failures))
	}
	return errors.Join(failures...)
}

// Rows returns what a topic holds: the latest record of each key, in key order, or all of a stream.
func (w *World) Rows(name string) []Record {
	t := w.topics[name]
	t.compact()
	var records []Record
	for _, e := range slices.Concat(t.partitions[:]...) {
		if !e.compacted && !e.deleted {
			records = append(records, e.Record)
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return slices.CompareFunc(a.Key, b.Key, row.Compare) })
	return records
}

// Take returns the records that a topic has had since the last call, by partition. A tombstone's Value is nil.
func (w *World) Take(name string) (records []Record) {
	t := w.topics[name]
	for p, entries := range t.partitions {
		for _, e := range entries[t.taken[p]:] {
			if e.deleted {
				e.Value = nil
			}
			records = append(records, e.Record)
		}
	}
	t.taken = t.ends()
	return records
}

// Written returns how many records and tombstones a topic has had.
func (w *World) Written(name string) int { return len(slices.Concat(w.topics[name].partitions[:]...)) }

// Close releases the stores.
func (w *World) Close() {
	for _, s := range w.stages {
		s.close()
	}
}
