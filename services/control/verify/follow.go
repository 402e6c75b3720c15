package verify

import (
	"context"
	"maps"
	"slices"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// feed follows a relation's topic.
type feed struct {
	position bus.Offsets
	reader   *recordReader
	// encoder gives a key's own bytes, and so its partition. It is nil where others write the topic.
	encoder *format.Encoder
	// mirror, once it is needed, holds the last record of each key. strays holds
	// those that lie outside their key's partition, which only another writer puts there.
	mirror, strays *shelf

	key, values        row.Row
	encoded, canonical []byte
}

// followAll notes where the topics of the tables and views end now, which must come before any database is read.
// A topic that others write is read whole, as it is the source.
func (v *run) followAll(ctx context.Context) error {
	followed := slices.DeleteFunc(slices.Clone(v.relations), func(r *relation) bool { return r.view != nil && r.view.Topic().Name != r.topic.Name })
	var names []string
	for _, r := range followed {
		names = append(names, r.topic.Name)
	}
	found, err := v.Cluster.Describe(ctx, names...)
	if err != nil {
		return err
	}
	var own []bus.Partition
	for _, r := range followed {
		r.feed = &feed{position: found[r.topic.Name].Start(), reader: newRecordReader(&r.topic, v.Registry, r.topic.Schema.Columns)}
		if r.topic.Foreign {
			r.feed.position, err = v.mirror(ctx, r)
			r.expected = r.feed.mirror
		} else {
			own = append(own, r.feed.position.Partitions()...)
			r.feed.encoder, err = format.NewKeyEncoder(ctx, r.topic.Topic, v.Registry)
		}
		if err != nil {
			return err
		}
	}
	ends, err := v.Cluster.Ends(ctx, own...)
	v.moveTo(ends)
	return err
}

func (v *run) moveTo(offsets bus.Offsets) {
	for p, offset := range offsets {
		v.byTopic[p.Topic].feed.position[p] = offset
	}
}

// mirror reads a followed topic from its start. Each round then keeps the copy current.
func (v *run) mirror(ctx context.Context, r *relation) (bus.Offsets, error) {
	v.begin("reading topic %s", r.topic.Name)
	r.feed.mirror, r.feed.strays = v.disk.newShelf(), v.disk.newShelf()
	start := bus.Offsets{}
	for p := range r.feed.position {
		start[p] = 0
	}
	return v.read(ctx, start, false)
}

// catchUp reads what the followed topics have gained.
func (v *run) catchUp(ctx context.Context) error {
	from := bus.Offsets{}
	for _, r := range v.relations {
		if r.feed != nil {
			maps.Copy(from, r.feed.position)
		}
	}
	to, err := v.read(ctx, from, true)
	v.moveTo(to)
	return err
}

func (v *run) read(ctx context.Context, from bus.Offsets, fresh bool) (bus.Offsets, error) {
	return v.Cluster.ReadToEnd(ctx, from, func(records []bus.Record) error {
		for i := range records {
			// A record that cannot be read is a dead letter of whatever reads the topic.
			if err := v.take(ctx, v.byTopic[records[i].Topic], &records[i], fresh); err != nil && problem.As(err) == nil {
				return err
			}
		}
		v.count(len(records))
		return v.disk.err
	})
}

// take deals with one record. Only a fresh one, written since the run began, can change what is expected of a database's table.
func (v *run) take(ctx context.Context, r *relation, record *bus.Record, fresh bool) (err error) {
	f := r.feed
	if f.key, err = f.reader.Key(ctx, f.key[:0], record.Key); err != nil {
		return err
	}
	identity := r.identify(f.key)
	f.encoded = row.Append(f.encoded[:0], f.key...)
	e := entry{key: f.encoded, value: record.Value, record: *record}
	if fresh {
		r.move(identity, e.key)
	}
	var deleted bool
	var unreadable error
	if f.values, deleted, unreadable = f.reader.row(ctx, f.values[:0], record.Value); unreadable != nil && problem.As(unreadable) == nil {
		return unreadable
	} else if deleted {
		e.value = nil
	}
	if f.encoder != nil {
		if f.canonical, err = f.encoder.Key(f.canonical[:0], f.key); err != nil {
			return err
		}
		if bus.PartitionOf(f.canonical, r.topic.Partitions) != record.ID {
			if f.strays != nil {
				// A delete stays on the shelf too, with an empty value.
				e.value = append([]byte{}, e.value...)
				r.store(f.strays, row.Append(identity, row.NewInt(row.Int32, int64(record.ID))), e)
			}
			return nil
		}
	}
	if f.mirror != nil {
		r.store(f.mirror, identity, e)
	}
	if fresh && r.source != nil && !r.topic.Foreign && unreadable == nil {
		if e = (entry{key: e.key}); !deleted {
			f.canonical = row.Append(f.canonical[:0], f.values...)
			e.value = f.canonical
		}
		r.expect(identity, e)
		v.causes.clear(r.topic.Name, row.Borrow(identity))
	}
	return unreadable
}
