package format

import (
	"context"
	"encoding/binary"
	"errors"

	"braid/pkg/row"
)

// openAvro finds a record's schema and points the reader at its data.
func (d *Decoder) openAvro(ctx context.Context, s *schemas, data []byte) (*reading, error) {
	if len(data) < frameSize || data[0] != 0 {
		return nil, d.topic.undecodable(s.part, errFrame)
	}
	d.avro.reset(data[frameSize:])
	name := data[1:frameSize]
	if r := s.find(name); r != nil {
		return r, nil
	}
	root, err := fetch(ctx, &d.topic, s.part, d.registry, int(binary.BigEndian.Uint32(name)), parseAvro)
	if err != nil {
		return nil, err
	}
	r, err := newReading(&d.topic, s.part, root)
	if err != nil {
		return nil, d.topic.undecodable(s.part, err)
	}
	d.narrow(s.part, r)
	s.keep(name, r)
	return r, nil
}

// avroRow reads a key, or a value that has no envelope.
func (d *Decoder) avroRow(dst row.Row, r *reading) (_ row.Row, err error) {
	in := &d.avro
	switch {
	case r.root.wire == wireBytes && r.root.typ.Kind == row.Bytes: // Confluent writes these without a length
		return append(dst, row.NewString(row.Bytes, row.Borrow(in.data))), nil
	case r.image == nil:
		dst = append(dst, in.value(r.root))
		err = in.err
	case in.branch(r.root) != r.image:
		err = errors.New("it is null")
	default:
		dst, err = in.fields(dst, r.image)
	}
	if err == nil && in.at < len(in.data) {
		err = errTrailing
	}
	return dst, err
}

func (d *Decoder) avroEvent(e *Event, r *reading, whole bool) (hasAfter bool, err error) {
	in := &d.avro
	envelope := in.branch(r.root)
	for i := range envelope.fields {
		switch f := &envelope.fields[i]; {
		case f.name == "after" && f.natural() == r.image:
			if hasAfter = in.branch(f.node) == r.image; hasAfter {
				if e.After, err = in.fields(e.After, r.image); !whole && !d.topic.Foreign {
					return true, err
				}
			}
		case f.name == "op":
			if op := in.value(f.node); in.err == nil {
				e.Op, err = parseOp(op.Str())
			}
		case whole && f.name == "before" && f.natural() == r.image:
			if in.branch(f.node) == r.image {
				e.Before, err = in.fields(nil, r.image)
			}
		case whole && f.name == "source" && f.isObject():
			if d.scratch, err = in.fields(d.scratch[:0], f.node); err == nil {
				e.Source = sourceFrom(f.node, d.scratch)
			}
		default:
			in.skip(f.node)
		}
		if err != nil {
			return false, err
		}
	}
	return hasAfter, in.err
}
