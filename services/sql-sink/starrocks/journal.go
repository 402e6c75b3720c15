package starrocks

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"

	"braid/pkg/bus"
	"braid/pkg/sink"
)

// journal is the topic that holds all StarRocks sinks' ledgers and checkpoints,
// each in a slot that only someone who has seen its value can replace.
//
// A slot's value is that of the first record with its highest version. Every
// record has a key of its own, and gets a tombstone only once it has lost or
// been replaced, so compaction never changes which one that is.
type journal struct {
	cluster *bus.Cluster
	topic   string
	changed bus.Signal

	opening sync.Mutex
	log     *bus.Log

	mu    sync.Mutex
	slots map[slot]entry
	// won has the keys that this process is waiting to read back, and whether they took their slots.
	won map[entryKey]bool
}

// slot is a table's ledger, or one of its partitions.
type slot struct {
	Database  string `json:"database"`
	Table     string `json:"table"`
	Partition int32  `json:"partition"`
}

const ledgerSlot = -1

type entryKey struct {
	slot
	Version int64  `json:"version"`
	Nonce   string `json:"nonce"`
}

// entry is a slot as it was seen. Its value is JSON, and nil or null for none.
type entry struct {
	key   entryKey
	value []byte
}

func (e entry) decode(into any) error {
	if e.value == nil {
		return nil
	}
	return json.Unmarshal(e.value, into)
}

// journals has one journal for each *bus.Cluster, which lasts as long as the process.
var journals sync.Map

func journalOf(c *bus.Cluster) *journal {
	j, _ := journals.LoadOrStore(c, &journal{cluster: c, topic: c.Name("starrocks"), slots: map[slot]entry{}, won: map[entryKey]bool{}})
	return j.(*journal)
}

// sync returns once the journal has seen all that was written before the call. Only a writer makes the topic.
func (j *journal) sync(ctx context.Context) error {
	log, err := j.open(ctx, false)
	if log == nil {
		return err
	}
	return log.Sync(ctx)
}

func (j *journal) open(ctx context.Context, create bool) (_ *bus.Log, err error) {
	j.opening.Lock()
	defer j.opening.Unlock()
	if j.log == nil && !create {
		if topics, err := j.cluster.Describe(ctx, j.topic); len(topics) == 0 {
			return nil, err
		}
	}
	if j.log == nil {
		j.log, err = j.cluster.OpenLog(ctx, j.topic, j.apply)
	}
	return j.log, err
}

func (j *journal) apply(r bus.Record) {
	var key entryKey
	if r.Value == nil {
		return
	} else if err := json.Unmarshal(r.Key, &key); err != nil {
		slog.Warn("skipping a record that Braid did not write", "topic", j.topic, "offset", r.Offset)
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if key.Version > j.slots[key.slot].key.Version {
		j.slots[key.slot] = entry{key, r.Value}
		if _, awaited := j.won[key]; awaited {
			j.won[key] = true
		}
		j.changed.Notify()
	}
}

func (j *journal) get(s slot) entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := j.slots[s]
	e.key.slot = s
	return e
}

// replace puts a value in place of an entry. ErrFenced says for certain that it never took effect.
func (j *journal) replace(ctx context.Context, old entry, value any) (entry, error) {
	next := entry{key: entryKey{old.key.slot, old.key.Version + 1, rand.Text()}}
	log, err := j.open(ctx, true)
	if err == nil {
		next.value, err = json.Marshal(value)
	}
	if err != nil {
		return old, err
	}
	j.mu.Lock()
	j.won[next.key] = false
	j.mu.Unlock()
	err = log.Append(ctx, next.key.bytes(), next.value)
	j.mu.Lock()
	won := j.won[next.key]
	delete(j.won, next.key)
	j.mu.Unlock()
	switch {
	case err != nil:
		return old, fmt.Errorf("store a checkpoint in topic %s: %w", j.topic, err)
	case !won:
		j.forget(ctx, next.key)
		return old, sink.ErrFenced
	case old.key.Version > 0:
		j.forget(ctx, old.key)
	}
	return next, nil
}

// forget lets compaction remove a record. One that stays costs only its bytes.
func (j *journal) forget(ctx context.Context, key entryKey) {
	_ = j.cluster.Send(ctx, bus.Record{Partition: bus.Partition{Topic: j.topic}, Key: key.bytes()})
}

func (k entryKey) bytes() []byte {
	text, _ := json.Marshal(k) // strings and numbers cannot fail
	return text
}
