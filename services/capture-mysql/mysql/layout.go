package mysql

import (
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// target is a captured table, as the log's reader needs it.
type target struct {
	// name is folded.
	name   capture.TableName
	schema row.Schema
	stream bool
	// generated says that a captured column is computed from others.
	generated bool
	// parents are the tables whose changes cascade to it, at any remove. Their names are folded.
	parents []capture.TableName
}

// catalog is what the log is read against.
type catalog struct {
	targets  []target
	fold     func(capture.TableName) capture.TableName
	charsets *charsets
	// logsCascades is about the server as it is now.
	logsCascades bool
}

// find returns a captured table's index, or -1.
func (c *catalog) find(name capture.TableName) int {
	name = c.fold(name)
	return slices.IndexFunc(c.targets, func(t target) bool { return t.name == name })
}

// layout says how the rows that follow one table map become a table's rows.
// It goes by the log's description, since the catalog may be ahead of that.
type layout struct {
	tableMap
	// hash is that of the table's name.
	hash uint64
	// unreadable is why its rows cannot even be counted.
	unreadable error
	// table is -1 if it is not captured.
	table int
	// children are the captured tables that its changes cascade to.
	children []int
	// slots has an entry for each field, and fieldOf the field of each captured column, or -1.
	slots   []slot
	fieldOf []int
	// documents counts the JSON fields.
	documents int
}

// slot is where a field goes.
type slot struct {
	// at is its place in a row, or -1.
	at  int
	key bool
	// convert is the column's type, if the field has another and cannot be read from the table instead.
	convert *row.Type
}

// newLayout reads a table map, less its id and flags.
func (c *catalog) newLayout(ctx context.Context, body []byte) (*layout, error) {
	in, l := cursor{rest: body}, &layout{}
	if l.name = c.fold(readTableName(&in)); in.failed {
		return nil, errMalformed
	}
	l.hash, l.table = xxhash.Sum64String(l.name.Schema+"\x00"+l.name.Name), c.find(l.name)
	l.unreadable = l.readFields(&in)
	l.slots = slices.Repeat([]slot{{at: -1}}, len(l.fields))
	l.documents = len(l.where(func(f *field) bool { return f.code == typeJSON }))
	for i, t := range c.targets {
		if slices.Contains(t.parents, l.name) {
			l.children = append(l.children, i)
		}
	}
	if l.table < 0 || l.unreadable != nil {
		return l, nil
	}
	t := &c.targets[l.table]
	l.fieldOf = slices.Repeat([]int{-1}, len(t.schema.Columns))
	for i := range l.fields {
		f := &l.fields[i]
		s := slot{at: row.Index(t.schema.Columns, f.name), key: row.Index(t.schema.Key, f.name) >= 0}
		if s.at < 0 || !l.described {
			continue
		}
		if err := c.prepare(ctx, f); err != nil {
			return nil, err
		}
		want, have := &t.schema.Columns[s.at].Type, f.rowType()
		if want.Kind != have.Kind || want.Precision != have.Precision || want.Scale != have.Scale {
			if s.convert = want; !s.key && len(t.schema.Key) > 0 {
				continue
			}
		}
		l.slots[i], l.fieldOf[s.at] = s, i
	}
	return l, nil
}

func (c *catalog) prepare(ctx context.Context, f *field) (err error) {
	if f.isString() || f.isLabelled() {
		if f.charsetName, err = c.charsets.nameOf(ctx, f.collation); err != nil {
			return err
		}
	}
	if err := c.charsets.prepare(ctx, &f.sqlType); err != nil {
		return err
	}
	for i, label := range f.labels {
		v, _ := f.charset.decode([]byte(label), &memory{}) // one that fails is found when a row has it
		f.labels[i] = v.Str()
	}
	return nil
}

// image says which fields the old or the new rows of an event have. A connection may log fewer than all.
type image struct {
	present bitmap
	count   int
}

func (l *layout) readImage(in *cursor) image {
	i := image{present: in.bitmap(len(l.fields))}
	for f := range l.fields {
		if i.present.has(f) {
			i.count++
		}
	}
	return i
}

// has reports whether the rows of an image have a captured column.
func (l *layout) has(i image, column int) bool {
	return l.fieldOf[column] >= 0 && i.present.has(l.fieldOf[column])
}

// read reads one row into values, or passes it if values is nil. patched has a bit for each JSON field
// that holds only the edits to a document. Their columns are returned. With keysOnly, any other value that is bad stays NULL.
func (l *layout) read(in *cursor, i image, patched bitmap, values row.Row, m *memory, keysOnly bool) (unknown []int, bad *problem.Error) {
	nulls, seen, documents := in.bitmap(i.count), 0, 0
	for n := range l.fields {
		f, s := &l.fields[n], &l.slots[n]
		if f.code == typeJSON {
			documents++
		}
		if !i.present.has(n) {
			continue
		}
		if seen++; nulls.has(seen - 1) {
			continue
		}
		switch raw := f.take(in); {
		case s.at < 0 || values == nil || in.failed:
		case f.code == typeJSON && patched.has(documents-1):
			unknown = append(unknown, s.at)
		default:
			v, ok := f.fromLog(raw, m)
			if ok && s.convert != nil {
				v, ok = capture.Retype(v, s.convert)
			}
			if !ok {
				bad = f.badValue(f.name)
			}
			if ok || s.key || !keysOnly {
				values[s.at] = v
			}
		}
	}
	return unknown, bad
}
