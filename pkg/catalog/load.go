package catalog

import (
	"context"
	"encoding/json"
	"fmt"

	"braid/pkg/bus"
	"braid/pkg/spec"
)

// Load is a writer's word that it has committed every row of its share of a
// topic, and removed the rows that should not be there. A reader that sees all
// the shares, then reads the topic to its end, has a whole table.
type Load struct {
	Topic      string `json:"topic"`
	TopicID    string `json:"topic_id"`
	Generation string `json:"generation"`
	// Shard is the writer's share, out of Shards. A capture writes share 0 of 1.
	Shard  int32 `json:"shard"`
	Shards int   `json:"shards"`
	// RootID is, for a stage of a view, the id of the topic whose partitions the shards are.
	RootID string `json:"root_id,omitempty"`
	// ForeignIDs are, for a stage of a view, the ids of the table topics that others write, and Accepted is the pipeline's count.
	ForeignIDs string `json:"foreign_ids,omitempty"`
	Accepted   int64  `json:"accepted,omitempty"`
	// Home is set by a sink whose checkpoints are on a disk, to say which disk has the share. Its Topic is a name that no topic can have.
	Home string `json:"home,omitempty"`
}

func loadName(topic string, shard int32) string { return fmt.Sprintf("%s/%d", topic, shard) }

// MarkLoaded records those of the loads that are not recorded. Call it after the
// commit that completes them, and again at each start in case a crash came between.
func (c *Catalog) MarkLoaded(ctx context.Context, loads ...Load) error {
	var records []bus.Record
	for _, l := range loads {
		if c.LastLoad(l.Topic, l.Shard) == l {
			continue
		}
		name := key(loadKey, loadName(l.Topic, l.Shard))
		if err := c.mayReplace(name); err != nil {
			return err
		}
		value, err := json.Marshal(struct {
			Version int `json:"version"`
			Load
		}{entryVersion, l})
		if err != nil {
			return err
		}
		records = append(records, bus.Record{Partition: bus.Partition{Topic: c.topic}, Key: name, Value: value})
	}
	if len(records) == 0 {
		return nil
	}
	if err := c.cluster.Send(ctx, records...); err != nil {
		return err
	}
	return c.Sync(ctx)
}

// LastLoad returns the latest load of a share of a topic, or the zero Load.
func (c *Catalog) LastLoad(topic string, shard int32) Load {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.loads[loadName(topic, shard)]
}

// Loaded reports whether the topic, as it now exists, holds a whole load of
// its generation. A topic that others write always does. A ksql view declares
// all its topics as such, so for those it matters whether a pipeline is the writer.
func (c *Catalog) Loaded(t spec.Topic, now bus.TopicInfo) bool {
	if t.Foreign && t.KSQL {
		if writer, written := c.Writer(t.Name); writer != nil {
			t = written
		}
	}
	if t.Foreign {
		return true
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	shards := c.loads[loadName(t.Name, 0)].Shards
	for shard := range int32(shards) {
		if l := c.loads[loadName(t.Name, shard)]; l.TopicID != now.ID || l.Generation != t.Generation || l.Shards != shards {
			return false
		}
	}
	return shards > 0
}

// Writer returns the pipeline that has a table or view in a topic, or nil, and the topic as it writes it.
func (c *Catalog) Writer(topic string) (*Definition, spec.Topic) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, d := range c.pipelines {
		for _, t := range d.Topics() {
			if t.Name == topic && !t.Foreign {
				return d, t
			}
		}
	}
	return nil, spec.Topic{}
}

// ForgetLoads removes what is recorded about topics that are being deleted.
func (c *Catalog) ForgetLoads(ctx context.Context, topics ...string) error {
	gone := map[string]bool{}
	for _, topic := range topics {
		gone[topic] = true
	}
	var tombstones []bus.Record
	c.mu.RLock()
	for name, l := range c.loads {
		if gone[l.Topic] {
			tombstones = append(tombstones, bus.Record{Partition: bus.Partition{Topic: c.topic}, Key: key(loadKey, name)})
		}
	}
	c.mu.RUnlock()
	return c.cluster.Send(ctx, tombstones...)
}
