package sink

import (
	"context"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// flattener gives the rows of a Flat driver: whatever columns a record was
// written with, its row has those of the sink's schema. It serves one goroutine.
type flattener struct {
	*binding
	codec Codec
	// unknown is called with the columns of a shape that the topic's definition lacks, or has with another type.
	unknown func(ctx context.Context, added []string) error
	layouts map[*format.Shape]*layout
	// keyAt is the place in a row of each of the topic's key columns, and -1, like the other two, for none.
	keyAt               []int
	deletedAt, offsetAt int
	row                 row.Row
}

// layout is how the records of one shape are written.
type layout struct {
	// project is nil for a delete.
	project *format.Projection
	encode  Encode
}

func (b *binding) newFlattener(codec Codec) *flattener {
	f := &flattener{binding: b, codec: codec, layouts: map[*format.Shape]*layout{}, deletedAt: -1, offsetAt: -1}
	if !b.topic.Keyed() {
		return f
	}
	for _, c := range b.topic.Schema.Key {
		f.keyAt = append(f.keyAt, row.Index(b.schema.Columns, c.Name))
	}
	if b.appends {
		f.deletedAt, f.offsetAt = row.Index(b.schema.Columns, spec.DeletedColumn), row.Index(b.schema.Columns, spec.OffsetColumn)
	}
	return f
}

// logsDelete reports whether a record with no row is appended as a delete. In an envelope a delete is
// an event and then a tombstone. Braid always writes the tombstone, and compaction spares it; others may leave it out.
func (f *flattener) logsDelete(tombstone bool) bool {
	return f.deletedAt >= 0 && (!f.topic.Envelope || tombstone != f.topic.Foreign)
}

// flatten returns a record's row and its encoder. The shape is nil for a delete. The error is a problem if the record is at fault.
func (f *flattener) flatten(ctx context.Context, shape *format.Shape, key, values row.Row, offset int64) (row.Row, Encode, error) {
	l, err := f.layouts[shape], error(nil)
	if l == nil {
		if l, err = f.compile(ctx, shape); err != nil {
			return nil, nil, err
		}
	}
	if l.project == nil {
		f.row = append(f.row[:0], make(row.Row, len(f.schema.Columns))...)
	} else if f.row, err = l.project.Apply(f.row[:0], values); err != nil {
		return nil, nil, err
	}
	for i, at := range f.keyAt {
		if at >= 0 {
			f.row[at] = key[i]
		}
	}
	if f.deletedAt >= 0 {
		f.row[f.deletedAt] = row.NewBool(shape == nil)
	}
	if f.offsetAt >= 0 {
		f.row[f.offsetAt] = row.NewInt(row.Int64, offset)
	}
	return f.row, l.encode, nil
}

func (f *flattener) compile(ctx context.Context, shape *format.Shape) (*layout, error) {
	l, columns := &layout{}, f.schema.Columns
	if shape != nil {
		added, retyped := f.news(shape)
		described := f.topic.Value == format.Avro || f.topic.Value == format.JSONSchema && f.sink.Shared
		if f.driver.Widens && f.topic.Foreign && described && len(f.sink.Columns) == 0 {
			columns, added = slices.Concat(columns, added), nil
		}
		if f.unknown != nil && (len(added) > 0 || retyped) {
			if err := f.unknown(ctx, row.Names(added)); err != nil {
				return nil, err
			}
		}
		// A record from before a column was added has NULL there.
		l.project, _ = format.Project(shape, columns)
	}
	if len(f.layouts) >= mostShapes {
		clear(f.layouts)
	}
	l.encode, f.layouts[shape] = f.codec.Compile(columns), l
	return l, nil
}

// news compares a shape with the topic's definition.
func (f *flattener) news(shape *format.Shape) (added []row.Column, retyped bool) {
	known := slices.Concat(f.topic.Schema.Columns, f.topic.Schema.Key)
	for _, c := range shape.Columns {
		i := slices.IndexFunc(known, func(k row.Column) bool {
			return k.Name == c.Name || f.topic.Foreign && strings.EqualFold(k.Name, c.Name)
		})
		if c.NotNull = false; i < 0 {
			added = append(added, c)
		} else if !known[i].Type.Equal(c.Type) {
			retyped = true
		}
	}
	return added, retyped
}

// meetColumns keeps a sink that has yet to hear of a new column from dropping its values.
func (s *session) meetColumns(ctx context.Context, added []string) error {
	if !s.topic.Foreign {
		return s.confirmSpec(ctx)
	}
	if len(added) == 0 || len(s.sink.Columns) > 0 {
		return nil
	}
	if _, told := s.leftOut.LoadOrStore(strings.Join(added, "\x00"), true); !told {
		s.task.Notice("records of %s have the columns %q, which are left out: apply the pipeline again, with any `columns` of that topic brought up to date", s.topic.Name, added)
	}
	return nil
}

// encodeFlat sets the action and row of a change from its decoded value.
func (t *translator) encodeFlat(ctx context.Context, c *Change, shape *format.Shape, values row.Row) (err error) {
	if t.streamID != "" && t.flat.keyAt != nil {
		t.key, err = t.decoder.Key(ctx, t.key[:0], c.record.Key)
	}
	var encode Encode
	if err == nil {
		values, encode, err = t.flat.flatten(ctx, shape, t.key, values, c.record.Offset)
	}
	if err == nil {
		t.put(c, encode, values)
	} else if c.Action, c.fault = Keep, problem.As(err); c.fault == nil {
		return err
	}
	return nil
}
