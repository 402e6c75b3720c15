package sink

import (
	"context"
	"encoding/binary"
	"slices"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// picker identifies the records of a shared sink that their keys alone do not tell enough about.
type picker struct {
	*binding
	// projections give the key's columns of each shape.
	projections map[*format.Shape]*format.Projection
}

// pick is identify for a delete that is passed over, and for a record whose value has the key. It reports whether c is one of those.
func (t *translator) pick(ctx context.Context, c *Change) (done bool, err error) {
	p, r := t.picker, &c.record
	byValue := len(p.sink.ValueKey) > 0
	if !byValue && r.Value != nil && !p.topic.Envelope {
		return false, nil
	}
	var shape *format.Shape
	switch shape, t.row, err = t.decoder.Value(ctx, t.row[:0], r.Value); {
	case err == nil && shape == nil:
	case !byValue:
		return false, nil
	case err == nil:
		if t.key, err = p.key(t.key[:0], shape, t.row); err == nil {
			c.identity = t.keep(row.AppendIdentity(t.scratch[:0], t.key...))
			c.ID = t.keep(t.codec.ID(t.scratch[:0], t.key))
			return true, nil
		}
	}
	if c.fault = problem.As(err); err != nil && c.fault == nil {
		return true, err
	}
	// Its place is its identity, so that it does not hide an earlier change of the same key.
	place := binary.BigEndian.AppendUint32(append(t.scratch[:0], unreadableKey), uint32(r.ID))
	c.Action, c.identity = Keep, t.keep(binary.BigEndian.AppendUint64(place, uint64(r.Offset)))
	return true, nil
}

func (p *picker) key(dst row.Row, shape *format.Shape, values row.Row) (row.Row, error) {
	project := p.projections[shape]
	if project == nil {
		if len(p.projections) >= mostShapes {
			clear(p.projections)
		}
		project, _ = format.Project(shape, p.sink.ValueKey) // a missing column is NULL
		p.projections[shape] = project
	}
	key, err := project.Apply(dst, values)
	if i := slices.IndexFunc(key, row.Value.IsNull); i >= 0 && err == nil {
		err = problem.New("sink.null_key", "a record has no value in column %q, which identifies its row", p.sink.ValueKey[i].Name).
			WithFix("have its producer set that column, or choose another key")
	}
	return key, err
}
