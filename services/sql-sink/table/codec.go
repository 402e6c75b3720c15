package table

import (
	"strconv"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
)

// An ID is one of these bytes, and then the key's fields, or the text of a key that the table cannot hold.
const (
	storable   = 'k'
	unstorable = '!'
)

// finest is the precision of a timestamp that no database has a type for.
const finest = 9

type codec struct {
	target *target
	layout *Layout
	key    []row.Column
}

func (t *target) NewCodec(key []row.Column) sink.Codec {
	return &codec{target: t, layout: t.layout.Load(), key: key}
}

func (c *codec) ID(dst []byte, key row.Row) []byte {
	out := append(dst, storable)
	for i, v := range key[:c.layout.Keys] {
		if i > 0 {
			out = append(out, '\t')
		}
		var ok bool
		if out, ok = c.appendField(out, i, &c.key[i].Type, v); !ok {
			return append(append(dst, unstorable), key.String()...)
		}
	}
	return out
}

func (c *codec) Compile(columns []row.Column) sink.Encode {
	l := c.layout
	c.target.meet(l, columns)
	at := make([]int, len(l.sources))
	for i, name := range l.sources {
		at[i] = row.Index(columns, name)
	}
	return func(dst, id []byte, r row.Row) ([]byte, *problem.Error) {
		start, next := len(dst), 0
		if l.Keys > 0 && id[0] == storable {
			dst, next = append(dst, id[1:]...), l.Keys
		}
		for i := next; i < len(at); i++ {
			if i > 0 {
				dst = append(dst, '\t')
			}
			var v row.Value
			var from *row.Type
			if at[i] >= 0 {
				v, from = r[at[i]], &columns[at[i]].Type
			}
			var ok bool
			if dst, ok = c.appendField(dst, i, from, v); !ok {
				return dst, c.refusal(i, from, v)
			}
		}
		if size := len(dst) - start; size > l.table.MostRowBytes {
			return dst, problem.New("sql.too_large", "the row takes %d bytes, and %s accepts %d", size, l.syntax.Server, l.table.MostRowBytes).
				WithFix("leave its largest column out with `columns`; or in MySQL, raise max_allowed_packet and run `braid deadletters --retry`")
		}
		return dst, nil
	}
}

// appendField adds a value of the layout's ith column, if that holds it exactly.
func (c *codec) appendField(dst []byte, i int, from *row.Type, v row.Value) ([]byte, bool) {
	column, start := c.layout.Columns[i], len(dst)
	switch k, direct := v.Kind(), column.writesDirectly(v.Kind()); {
	case v.IsNull():
		return append(dst, null...), !column.NotNull
	case direct && k.IsInt() && column.holdsInt(v.Int()):
		return strconv.AppendInt(dst, v.Int(), 10), true
	case direct && k == row.Text && ordinary(v.Str()) && column.holdsLength(v.Str()):
		return append(dst, v.Str()...), true
	case direct && k == row.Decimal && column.holdsDigits(v):
		return row.AppendText(dst, v), true
	case v.Zone() != 0 && column.Type.Kind != row.Text && c.layout.made[i] && !c.target.input.Foreign:
		// No type says whether its instants remember their zones.
		c.target.outgrow(c.layout, row.Column{Name: c.layout.sources[i], Type: row.Type{Kind: row.TimestampTZ, Precision: finest}})
	}
	dst, ok := column.appendPlain(dst, from, v)
	if ok && i < c.layout.Keys && v.Kind() == row.Text && from.Flavor != row.Char && column.Type.Kind != row.Bytes {
		// Otherwise the keys "7" and "07" would be one row.
		ok = string(dst[start:]) == v.Str()
	}
	return escapeFrom(dst, start), ok
}

func (c *codec) refusal(i int, from *row.Type, v row.Value) *problem.Error {
	column := c.layout.Columns[i]
	if v.IsNull() {
		return problem.New("sql.null", "column %q of %s is NOT NULL, and the row has NULL there", column.Name, c.target.Name()).
			WithFix("correct the row at the source, use COALESCE in a view, or let the column be NULL")
	}
	return problem.New(codeInexact, "column %q of %s is %s, which cannot hold the row's %s exactly", column.Name, c.target.Name(), column.SQL, from).
		WithFix(inexactFix)
}

const (
	codeInexact = "sql.inexact"
	inexactFix  = "correct the row at the source, convert the value in a view, or give the column a type that holds it, such as text"
)

// meet notes the columns that the writer of a foreign topic has added.
func (t *target) meet(l *Layout, columns []row.Column) {
	for _, c := range columns {
		known := false
		for _, name := range l.sources {
			known = known || name == c.Name || l.syntax.FoldsColumns && strings.EqualFold(name, c.Name)
		}
		if !known {
			t.outgrow(l, c)
		}
	}
}

// outgrow ends the layout's session before it stores another row. The next one makes room for the column.
func (t *target) outgrow(l *Layout, c row.Column) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.outgrown.Store(true)
	if i := row.Index(t.columns, c.Name); i >= 0 {
		t.columns[i].Type = c.Type
	} else {
		t.columns = append(t.columns, c)
	}
}
