package table

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"braid/pkg/sink"
)

var (
	_ sink.Readable = (*target)(nil)
	_ sink.Former   = (*target)(nil)
)

const readingBack = "read rows back"

// Form has the types of the input's columns, as the server respells the values of a column that is altered.
func (t *target) Form() (types string) {
	for _, c := range t.layout.Load().Columns[:len(t.input.Schema.Columns)] {
		types += c.SQL + ","
	}
	return types
}

func (t *target) Scan(ctx context.Context, each func(id, row []byte) error) error {
	return t.with(ctx, readingBack, func(c Conn) error { return t.layout.Load().read(ctx, c, "", each) })
}

func (t *target) Fetch(ctx context.Context, ids [][]byte, each func(id, row []byte) error) error {
	return t.with(ctx, readingBack, func(c Conn) error { return t.layout.Load().fetch(ctx, c, ids, each) })
}

// fetch passes over a key that its column cannot read, which no row has.
func (l *Layout) fetch(ctx context.Context, c Conn, ids [][]byte, each func(id, row []byte) error) error {
	switch err := l.matching(ids, func(condition string) error { return l.read(ctx, c, " WHERE "+condition, each) }); {
	case causeOf(err) != BadValue:
		return err
	case len(ids) == 1:
		return nil
	}
	if err := l.fetch(ctx, c, ids[:len(ids)/2], each); err != nil {
		return err
	}
	return l.fetch(ctx, c, ids[len(ids)/2:], each)
}

func (l *Layout) read(ctx context.Context, c Conn, where string, each func(id, row []byte) error) error {
	var id, fields []byte
	return c.Query(ctx, l.selecting(len(l.Columns))+where, func(texts [][]byte) error {
		id, fields = l.idOf(id[:0], texts), l.appendRead(fields[:0], texts)
		return each(id, fields)
	})
}

func (t *target) Differences(want, have []byte) (names []string) {
	for _, c := range t.layout.Load().Columns {
		var a, b []byte
		a, want, _ = bytes.Cut(want, tab)
		if b, have, _ = bytes.Cut(have, tab); !bytes.Equal(a, b) {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return names
}

var describer = strings.NewReplacer(`\\`, `\`, `\'`, `'`, null, "NULL", "\t", ",")

func (t *target) Describe(id []byte) string {
	text := strings.ToValidUTF8(string(id[min(1, len(id)):]), "\ufffd")
	switch {
	case len(id) == 0 || id[0] != storable:
		return text
	case strings.Contains(text, "\t"):
		text = "(" + text + ")"
	}
	return describer.Replace(text)
}
