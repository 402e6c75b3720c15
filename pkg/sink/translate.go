package sink

import (
	"context"
	"encoding/binary"
	"slices"

	"braid/pkg/arena"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

const (
	// blockSize is the unit in which memory for encoded rows is allocated.
	blockSize = 64 << 10
	// mostShapes bounds the compiled encoders that a translator keeps.
	mostShapes = 1024
)

// These start the identities that are not a key's. No key's starts with either.
const (
	unreadableKey = 0xfe
	streamRecord  = 0xff
)

// placeBytes is the length of an appended record's identity, less the topic's id that ends it.
const placeBytes = 1 + 4 + 8

// translator turns records into changes. It serves one goroutine.
type translator struct {
	decoder *format.Decoder
	codec   Codec
	// streamID is the topic's id if it is appended.
	streamID string
	encoders map[*format.Shape]Encode
	// flat is set for a Flat driver.
	flat *flattener
	// picker is set for an upserting sink that takes its key from values, or passes over deletes.
	picker *picker

	key, row row.Row
	scratch  []byte
	kept     arena.Of[byte]
}

func (b *binding) translatorOf(topic format.Topic, r format.Registry) *translator {
	t := &translator{decoder: format.NewDecoder(topic, r), codec: b.target.NewCodec(b.schema.Key), encoders: map[*format.Shape]Encode{}}
	t.kept.Block = blockSize
	if b.driver.Flat {
		t.flat = b.newFlattener(t.codec)
	}
	if !b.appends && (b.sink.KeepDeleted || len(b.sink.ValueKey) > 0) {
		t.picker = &picker{binding: b, projections: map[*format.Shape]*format.Projection{}}
	}
	return t
}

func (s *session) newTranslator() *translator {
	t := s.translatorOf(s.topic.Topic, s.task.Registry)
	if t.flat != nil {
		t.flat.unknown = s.meetColumns
	}
	if s.appends {
		t.streamID = s.ledger.Basis.TopicID
	}
	return t
}

// translate completes changes that have only their records, and returns their size.
func (t *translator) translate(ctx context.Context, changes []Change) (size int, err error) {
	for i := range changes {
		if err := t.complete(ctx, &changes[i]); err != nil {
			return 0, err
		}
		size += changes[i].size()
	}
	return size, nil
}

// complete identifies and encodes a change.
func (t *translator) complete(ctx context.Context, c *Change) error {
	if err := t.identify(ctx, c); err != nil {
		return err
	}
	return t.encode(ctx, c)
}

// identify sets the identity and ID of a change from its record.
func (t *translator) identify(ctx context.Context, c *Change) (err error) {
	r := &c.record
	if t.picker != nil {
		if done, err := t.pick(ctx, c); done || err != nil {
			return err
		}
	}
	if t.streamID != "" {
		// A letter brings its identity along, which outlives the topic.
		if c.identity == nil {
			place := binary.BigEndian.AppendUint32(append(t.scratch[:0], streamRecord), uint32(r.ID))
			c.identity = t.keep(append(binary.BigEndian.AppendUint64(place, uint64(r.Offset)), t.streamID...))
		}
		topicID := row.Borrow(c.identity[placeBytes:])
		t.key = append(t.key[:0], row.NewString(row.Text, topicID), row.NewInt(row.Int32, int64(r.ID)), row.NewInt(row.Int64, r.Offset))
		if t.flat != nil {
			c.ID = c.identity
			return nil
		}
	} else if t.key, err = t.decoder.Key(ctx, t.key[:0], r.Key); err == nil {
		c.identity = t.keep(row.AppendIdentity(t.scratch[:0], t.key...))
	} else if c.fault = problem.As(err); c.fault != nil {
		c.Action, c.identity = Keep, slices.Concat([]byte{unreadableKey}, r.Key)
		if r.Value == nil {
			c.fault = nil // what it deletes was parked, never written
		}
		return nil
	} else {
		return err
	}
	c.ID = t.keep(t.codec.ID(t.scratch[:0], t.key))
	return nil
}

// encode sets the action and row of the change that was identified last.
func (t *translator) encode(ctx context.Context, c *Change) error {
	if c.ID == nil {
		return nil
	}
	shape, values, err := t.decoder.Value(ctx, t.row[:0], c.record.Value)
	switch t.row = values; {
	case err != nil:
		if c.Action, c.fault = Keep, problem.As(err); c.fault == nil {
			return err
		}
	case t.flat != nil && (shape != nil || t.flat.logsDelete(c.record.Value == nil)):
		return t.encodeFlat(ctx, c, shape, values)
	case shape == nil && t.streamID != "":
		c.Action = Keep
	case shape == nil:
		c.Action = Delete
	default:
		t.put(c, t.encoder(shape), values)
	}
	return nil
}

func (t *translator) put(c *Change, encode Encode, values row.Row) {
	var encoded []byte
	if encoded, c.fault = encode(t.scratch[:0], c.ID, values); c.fault != nil {
		c.Action = Keep
	} else {
		c.Row = t.keep(encoded)
	}
}

func (t *translator) encoder(shape *format.Shape) Encode {
	encode := t.encoders[shape]
	if encode == nil {
		if len(t.encoders) >= mostShapes {
			clear(t.encoders)
		}
		encode = t.codec.Compile(shape.Columns)
		t.encoders[shape] = encode
	}
	return encode
}

// keep returns lasting bytes for those that were appended to scratch.
func (t *translator) keep(b []byte) []byte {
	if len(b) > blockSize/4 {
		t.scratch = nil
		return b
	}
	t.scratch = b
	return t.kept.Copy(b)
}

// describe gives a change's key, for people.
func (t *translator) describe(ctx context.Context, c *Change) string {
	again := Change{record: c.record, identity: c.identity}
	if t.identify(ctx, &again) != nil || again.ID == nil {
		return "(unreadable)"
	}
	return t.key.String()
}
