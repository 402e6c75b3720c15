// Package deadletter parks the records that a stage cannot carry, whole, in a
// pipeline's compacted dead-letter topic.
//
// Invariant: a letter is durable before the position passes its record. Each
// parking has a key of its own, so a replica that has been replaced can only
// clear the letter that it knew, never a later one.
package deadletter

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/release"
)

const (
	version = 1
	// A letter is a JSON record under its name, and its value in parts of this
	// size under name/1, name/2 and so on, since it may be too large for Kafka.
	partSize = 512 << 10
)

// Letter is one parked record.
type Letter struct {
	Version int       `json:"version"`
	Unit    string    `json:"unit"`
	Time    time.Time `json:"time"`
	// ID is how the unit knows the record's key. It has one letter for an ID.
	ID []byte `json:"id"`
	// Shard is the one of the unit's partitions whose holder looks after the letter.
	Shard int32 `json:"shard"`
	// Key is the record's key, for people.
	Key     string         `json:"key"`
	Problem *problem.Error `json:"problem"`
	// Topic, Partition and Offset say where the record came from, or was bound for.
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// RecordKey and Value are the record itself. Size is the length of Value.
	RecordKey []byte `json:"record_key,omitempty"`
	Value     []byte `json:"-"`
	Size      int    `json:"size"`

	name string
}

// Stop returns the problem with which a stage stops at the letter's record.
func (l *Letter) Stop() *problem.Error {
	return problem.New(l.Problem.Code, "%s, key %s: %s", l.Topic, l.Key, l.Problem.What).WithFix("%s", l.Problem.Fix)
}

func (l *Letter) parts() int { return (l.Size + partSize - 1) / partSize }

func (l *Letter) partKey(part int) []byte { return fmt.Appendf(nil, "%s/%d", l.name, part+1) }

// records returns the letter's records. The head comes last, so a letter that shows is whole.
func (l *Letter) records(topic string) ([]bus.Record, error) {
	var records []bus.Record
	at := bus.Partition{Topic: topic}
	for part := range slices.Chunk(l.Value, partSize) {
		records = append(records, bus.Record{Partition: at, Key: l.partKey(len(records)), Value: part})
	}
	head, err := json.Marshal(l)
	return append(records, bus.Record{Partition: at, Key: []byte(l.name), Value: head}), err
}

func (l *Letter) tombstones(topic string) []bus.Record {
	at := bus.Partition{Topic: topic}
	records := []bus.Record{{Partition: at, Key: []byte(l.name)}}
	for part := range l.parts() {
		records = append(records, bus.Record{Partition: at, Key: l.partKey(part)})
	}
	return records
}

// List returns the letters in a topic, oldest first, without their values.
func List(ctx context.Context, cluster *bus.Cluster, topic string) ([]*Letter, error) {
	letters, unreadable := map[string]*Letter{}, map[string]error{}
	_, err := cluster.ReadToEnd(ctx, bus.Start(topic, 0), func(batch []bus.Record) error {
		for _, r := range batch {
			l := &Letter{name: string(r.Key)}
			delete(unreadable, l.name)
			if delete(letters, l.name); r.Value == nil || strings.Contains(l.name, "/") {
				continue
			}
			// One that cannot be read matters only if no later record removes it.
			if err := release.Decode(fmt.Sprintf("the dead letter at offset %d of %s", r.Offset, topic), r.Value, version, l); err != nil {
				unreadable[l.name] = err
			} else {
				letters[l.name] = l
			}
		}
		return nil
	})
	if err == nil && len(unreadable) > 0 {
		return nil, unreadable[slices.Min(slices.Collect(maps.Keys(unreadable)))]
	}
	return slices.SortedFunc(maps.Values(letters), func(a, b *Letter) int { return a.Time.Compare(b.Time) }), err
}

// LoadValues fills in the values of letters that List returned.
func LoadValues(ctx context.Context, cluster *bus.Cluster, topic string, letters ...*Letter) error {
	named := map[string]*Letter{}
	for _, l := range letters {
		l.Value, named[l.name] = make([]byte, l.Size), l
	}
	_, err := cluster.ReadToEnd(ctx, bus.Start(topic, 0), func(batch []bus.Record) error {
		for _, r := range batch {
			name, number, _ := strings.Cut(string(r.Key), "/")
			if part, _ := strconv.Atoi(number); named[name] != nil && part >= 1 && part <= named[name].parts() {
				copy(named[name].Value[(part-1)*partSize:], r.Value)
			}
		}
		return nil
	})
	return err
}

// Discard removes letters that List returned, without carrying their records.
func Discard(ctx context.Context, cluster *bus.Cluster, topic string, letters ...*Letter) error {
	var tombstones []bus.Record
	for _, l := range letters {
		tombstones = append(tombstones, l.tombstones(topic)...)
	}
	return cluster.Send(ctx, tombstones...)
}
