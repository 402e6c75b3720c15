package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/keyset"
	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// lookupKeys is the most keys in one query.
const lookupKeys = 200

// reader builds the queries of one table.
type reader struct {
	name    capture.TableName
	columns []*column
	key     []keyColumn
	// selectAll reads the captured columns, and order sorts them by the key.
	selectAll, order string
}

func (s *source) reader(ctx context.Context, table int) (*reader, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.readers[table]; r != nil {
		return r, nil
	}
	name, schema := capture.NameOf(s.Source.Tables[table]), s.Source.Tables[table].Topic.Schema
	found, err := s.loadTables(ctx, []capture.TableName{name})
	if err != nil {
		return nil, err
	}
	t, r := found[name], &reader{name: name}
	if t == nil {
		return nil, fmt.Errorf("table %s does not exist", name)
	}
	for _, want := range schema.Columns {
		c := t.column(want.Name)
		if c == nil || c.rowType().Kind != want.Type.Kind {
			return nil, fmt.Errorf("table %s no longer has the column %s %s", name, want.Name, want.Type)
		}
		if err := s.charsets.prepare(ctx, &c.sqlType); err != nil {
			return nil, err
		}
		r.columns = append(r.columns, c)
	}
	r.plan(schema, t.key)
	s.readers[table] = r
	return r, nil
}

// forgetReader makes the next read of a table look at its definition again.
func (s *source) forgetReader(table int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.readers, table)
}

func (r *reader) plan(schema row.Schema, primary []keyPart) {
	parts, hint := primary, " FORCE INDEX (PRIMARY)"
	if len(parts) == 0 || len(parts) != len(schema.Key) || slices.ContainsFunc(parts, func(p keyPart) bool { return row.Index(schema.Key, p.name) < 0 }) {
		parts, hint = nil, ""
		for _, c := range schema.Key {
			parts = append(parts, keyPart{name: c.Name})
		}
	}
	var list, order []string
	for _, c := range r.columns {
		list = append(list, c.selected())
	}
	for _, part := range parts {
		at, name := row.Index(schema.Columns, part.name), mysqldb.Quote(part.name)
		k := keyColumn{column: r.columns[at], descending: part.descending, at: at, inKey: row.Index(schema.Key, part.name)}
		if k.isLabelled() {
			k.rankAt, list = len(list), append(list, "CONCAT(CAST("+name+" AS UNSIGNED))")
		}
		if k.descending {
			name += " DESC"
		}
		r.key, order = append(r.key, k), append(order, name)
	}
	r.selectAll, r.order = "SELECT "+strings.Join(list, ", ")+" FROM "+quoteTable(r.name)+hint, " ORDER BY "+strings.Join(order, ", ")
}

// run passes each row of a query to each, with what the driver gave for it, until that returns false.
// It goes to the driver itself, since database/sql would copy every value.
func (r *reader) run(ctx context.Context, conn *sql.Conn, query string, each func(row.Row, *problem.Error, []driver.Value) bool) error {
	err := conn.Raw(func(raw any) error {
		rows, err := raw.(driver.QueryerContext).QueryContext(ctx, query, nil)
		if err != nil {
			return err
		}
		defer rows.Close()
		given, values := make([]driver.Value, len(rows.Columns())), make(row.Row, len(r.columns))
		var text memory
		for more := true; more; {
			if err := rows.Next(given); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			var bad *problem.Error
			for i, c := range r.columns {
				var ok bool
				if values[i], ok = c.fromQuery(given[i], &text); !ok {
					bad = c.badValue(c.name)
				}
			}
			more = each(values, bad, given)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", r.name, err)
	}
	return nil
}

// connect returns a table's reader, and a connection that sees all that has been streamed.
func (s *source) connect(ctx context.Context, table int) (*reader, *sql.Conn, error) {
	r, err := s.reader(ctx, table)
	if err != nil {
		return nil, nil, err
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := s.awaitStreamed(ctx, conn); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return r, conn, nil
}

// Split cuts a table whose key starts with an integer at even distances. Any other is one range.
func (s *source) Split(ctx context.Context, table int, _ string, n int) ([]capture.Range, error) {
	// The reader is made anew once the catalog shows whatever DDL has made this copy necessary.
	if err := s.awaitStreamed(ctx, s.db); err != nil {
		return nil, err
	}
	s.forgetReader(table)
	r, err := s.reader(ctx, table)
	if err != nil {
		return nil, err
	}
	var low, high int64
	if n > 1 && len(r.key) > 0 && (r.key[0].kind.IsInt() || r.key[0].code == typeBig) && r.key[0].code != typeYear && !r.key[0].descending {
		query := fmt.Sprintf("SELECT COALESCE(LEAST(MIN(%[1]s), ~0 >> 1), 0), COALESCE(LEAST(MAX(%[1]s), ~0 >> 1), 0) FROM %s", mysqldb.Quote(r.key[0].name), quoteTable(r.name))
		if err := eachRow(ctx, s.db, query, nil, &low, &high); err != nil {
			return nil, fmt.Errorf("split %s: %w", r.name, err)
		}
	}
	return keyset.Even(row.Int64, low, high, n), nil
}

// Read implements capture.Source. One SELECT sees one moment, and locks no row.
func (s *source) Read(ctx context.Context, table int, encoded capture.Range, limit int, each capture.RowFunc) (rest capture.Range, err error) {
	r, conn, err := s.connect(ctx, table)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	span := keyset.Decode(encoded)
	var marks []keyset.Mark
	for i, v := range span.After[:min(len(span.After), len(r.key))] {
		marks = append(marks, r.key[i].mark(v))
	}
	var through string
	if !span.Through.IsNull() {
		through = mysqldb.Quote(r.key[0].name) + " <= " + r.key[0].literal(span.Through)
	}
	query, count := r.selectAll+" WHERE "+keyset.Past(marks, through)+r.order+" LIMIT "+strconv.Itoa(limit), 0
	err = r.run(ctx, conn, query, func(values row.Row, bad *problem.Error, given []driver.Value) bool {
		if count++; each(values, bad) && count < limit {
			return true
		}
		span.After = nil
		for _, k := range r.key {
			span.After = append(span.After, k.bookmark(given, values))
		}
		rest = span.Encode()
		return false
	})
	return rest, err
}

// Lookup implements capture.Source.
func (s *source) Lookup(ctx context.Context, table int, keys []row.Row, each capture.RowFunc) error {
	r, conn, err := s.connect(ctx, table)
	if err != nil {
		return err
	}
	defer conn.Close()
	more := true
	for some := range slices.Chunk(keys, lookupKeys) {
		condition := keyset.AnyOf(some, len(r.key), func(key row.Row, i int) keyset.Mark { return r.key[i].mark(key[r.key[i].inKey]) })
		err := r.run(ctx, conn, r.selectAll+" WHERE "+condition, func(values row.Row, bad *problem.Error, _ []driver.Value) bool {
			more = each(values, bad)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// Duplicate implements capture.Auditor. Keys that the column's collation takes as equal count as one, since a copy could not page between them.
func (s *source) Duplicate(ctx context.Context, table int) (key row.Row, err error) {
	r, conn, err := s.connect(ctx, table)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	names := row.Names(s.Source.Tables[table].Topic.Schema.Key)
	keys := &reader{name: r.name, columns: make([]*column, len(names))}
	list, literals := make([]string, len(names)), make([]string, len(names))
	for _, k := range r.key {
		keys.columns[k.inKey], list[k.inKey], literals[k.inKey] = k.column, k.selected(), mysqldb.Literal(k.name)
	}
	unique := false
	err = eachRow(ctx, conn, "SELECT 1 FROM information_schema.statistics WHERE table_schema = "+mysqldb.Literal(r.name.Schema)+" AND table_name = "+mysqldb.Literal(r.name.Name)+
		" AND NOT non_unique GROUP BY index_name HAVING COUNT(*) = SUM(column_name IN ("+strings.Join(literals, ", ")+"))", func() { unique = true })
	if err != nil || unique {
		return nil, err
	}
	query := "SELECT " + strings.Join(list, ", ") + " FROM " + quoteTable(r.name) + " GROUP BY " + mysqldb.QuoteAll(names) + " HAVING COUNT(*) > 1 LIMIT 1"
	err = keys.run(ctx, conn, query, func(values row.Row, _ *problem.Error, _ []driver.Value) bool {
		key = values.Clone()
		return false
	})
	return key, err
}
