package mssql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/keyset"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// maxParameters stays well under the server's 2,100, and keeps a lookup cheap to plan.
const maxParameters = 500

// yielding makes Braid, and not the application, the victim of any deadlock between them.
const yielding = "SET DEADLOCK_PRIORITY LOW; "

// reader reads a table as it is defined at the time of one call.
type reader struct {
	*source
	decoder
	name capture.TableName
	key  []column // in the order of the index
}

func (s *source) reader(ctx context.Context, table int) (*reader, error) {
	schema := s.tables[table].Topic.Schema
	r := &reader{source: s, name: capture.NameOf(s.tables[table])}
	r.decoder = decoder{table: r.name.String(), wanted: schema.Columns}
	columns, err := s.columns(ctx, r.name)
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 {
		return nil, tableMissing(r.name)
	}
	for i, wanted := range schema.Columns {
		c, ok := named(columns, wanted.Name)
		if !ok {
			return nil, problem.New("mssql.column_missing", "table %s no longer has column %s", r.name, wanted.Name).
				WithFix("apply the pipeline without that column")
		}
		r.add(i, c)
	}
	r.key = primaryKey(columns)
	if len(r.key) != len(schema.Key) || slices.ContainsFunc(r.key, func(c column) bool { return row.Index(schema.Key, c.name) < 0 }) {
		r.key = nil
		for _, k := range schema.Key {
			c, _ := named(columns, k.Name)
			c.descending = false
			r.key = append(r.key, c)
		}
	}
	return r, nil
}

// run passes a query's rows to each, and returns the last of them and their count.
func (r *reader) run(ctx context.Context, q *statement, each capture.RowFunc) (last row.Row, count int, stopped bool, err error) {
	last = make(row.Row, len(r.wanted))
	err = r.each(ctx, q, func() bool {
		count++
		stopped = !each(last, r.decode(last))
		return !stopped
	}, r.targets()...)
	if err != nil {
		return nil, 0, false, fmt.Errorf("read %s: %w", r.name, err)
	}
	// A policy or mask that came before the read is there after it.
	return last, count, stopped, r.guard(ctx)
}

// Split cuts a table whose key starts with an integer at even distances. Any other is one range.
func (s *source) Split(ctx context.Context, table int, _ string, n int) ([]capture.Range, error) {
	r, err := s.reader(ctx, table)
	if err != nil {
		return nil, err
	}
	if err := s.countRows(ctx, r.name); err != nil {
		return nil, err
	}
	first := r.key[0]
	kind := first.rowType().Kind
	var low, high int64
	if n > 1 && kind.IsInt() && !first.nullable && !first.descending {
		from := "(" + quote(first.name) + ") FROM " + quoteTable(r.name)
		if err := s.one(ctx, query(yielding).add("SELECT ISNULL((SELECT MIN", from, "), 0), ISNULL((SELECT MAX", from, "), 0)"), &low, &high); err != nil {
			return nil, fmt.Errorf("split %s: %w", r.name, err)
		}
	}
	return keyset.Even(kind, low, high, n), nil
}

// Read runs at READ COMMITTED, which locks a row only while reading it. NOLOCK could skip rows.
func (s *source) Read(ctx context.Context, table int, encoded capture.Range, limit int, each capture.RowFunc) (capture.Range, error) {
	r, err := s.reader(ctx, table)
	if err != nil {
		return nil, err
	}
	bounds := keyset.Decode(encoded)
	q := query(yielding)
	var marks []keyset.Mark
	var order []string
	for i, c := range r.key {
		name := "t." + quote(c.name)
		if i < len(bounds.After) {
			marks = append(marks, keyset.MarkOf(name, c.parameter(q, bounds.After[i]), c.descending))
		}
		if c.descending {
			name += " DESC"
		}
		order = append(order, name)
	}
	var through string
	if !bounds.Through.IsNull() {
		through = "t." + quote(r.key[0].name) + " <= " + r.key[0].parameter(q, bounds.Through)
	}
	q.add("SELECT TOP (", q.bind(limit), ") ", r.selectList(), " FROM ", quoteTable(r.name), " t WHERE ",
		keyset.Past(marks, through), " ORDER BY ", strings.Join(order, ", "))
	last, count, stopped, err := r.run(ctx, q, each)
	if err != nil {
		return nil, err
	}
	if count < limit && !stopped {
		return nil, s.countRows(ctx, r.name)
	}
	bounds.After = nil
	for _, c := range r.key {
		bounds.After = append(bounds.After, last[row.Index(r.wanted, c.name)])
	}
	return bounds.Encode(), nil
}

func (s *source) Lookup(ctx context.Context, table int, keys []row.Row, each capture.RowFunc) error {
	r, err := s.reader(ctx, table)
	if err != nil {
		return err
	}
	keyColumns := s.tables[table].Topic.Schema.Key
	for batch := range slices.Chunk(keys, max(maxParameters/len(r.key), 1)) {
		q := query(yielding).add("SELECT ", r.selectList(), " FROM ", quoteTable(r.name), " t WHERE ")
		condition := keyset.AnyOf(batch, len(r.key), func(key row.Row, i int) keyset.Mark {
			c := r.key[i]
			return keyset.MarkOf("t."+quote(c.name), c.parameter(q, key[row.Index(keyColumns, c.name)]), false)
		})
		if _, _, stopped, err := r.run(ctx, q.add(condition), each); err != nil || stopped {
			return err
		}
	}
	return nil
}

// Duplicate implements capture.Auditor.
func (s *source) Duplicate(ctx context.Context, table int) (key row.Row, err error) {
	r, err := s.reader(ctx, table)
	if err != nil {
		return nil, err
	}
	keyColumns := s.tables[table].Topic.Schema.Key
	d := decoder{table: r.table, wanted: keyColumns}
	var names, ids []string
	for _, c := range r.key {
		d.add(row.Index(keyColumns, c.name), c)
		names, ids = append(names, "t."+quote(c.name)), append(ids, strconv.Itoa(c.id))
	}
	var unique bool
	if err := s.one(ctx, query(`
		SELECT TOP (1) 1 FROM sys.indexes i WHERE object_id = OBJECT_ID(@p1) AND is_unique = 1 AND has_filter = 0 AND is_disabled = 0 AND NOT EXISTS (
			SELECT 1 FROM sys.index_columns k WHERE k.object_id = i.object_id AND k.index_id = i.index_id AND k.key_ordinal > 0 AND k.column_id NOT IN (`, quoteTable(r.name)).
		add(strings.Join(ids, ", "), "))"), &unique); err != nil || unique {
		return nil, err
	}
	err = s.each(ctx, query(yielding).add("SELECT TOP (1) ", d.selectList(), " FROM ", quoteTable(r.name), " t GROUP BY ", strings.Join(names, ", "), " HAVING COUNT(*) > 1"),
		func() bool {
			key = make(row.Row, len(keyColumns))
			_ = d.decode(key) // a value that cannot be read is there as it came
			return true
		}, d.targets()...)
	return key, err
}
