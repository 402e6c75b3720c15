package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"braid/pkg/capture"
	"braid/pkg/postgresdb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

const (
	// A table of at least splitPages is split at the quantiles of about samplePages.
	splitPages  = 512
	samplePages = 64
	// lookupKeys is the most keys in one query.
	lookupKeys = 200
)

// keyRange is a capture.Range. Its keys are in their text forms, and only the server compares them.
type keyRange struct {
	// Leaf, if it is not 0, keeps the range to one partition.
	Leaf    uint32   `json:"leaf,omitempty"`
	After   []string `json:"after,omitempty"`
	Through []string `json:"through,omitempty"`
}

func (r keyRange) encode() capture.Range {
	encoded, _ := json.Marshal(r) // numbers and strings cannot fail
	return encoded
}

// reader builds the queries of one table.
type reader struct {
	*relation
	columns, keyColumns []row.Column
	// keyAt has each key column's place among the columns.
	keyAt    []int
	keyTypes []uint32
	// key lists the key's columns as they are compared.
	key string
	// settled is set once the table's writers have been waited for.
	settled atomic.Bool
}

func newReader(t spec.Table, r *relation) (*reader, error) {
	if r == nil {
		return nil, fmt.Errorf("table %s does not exist", t)
	}
	rd := &reader{relation: r, columns: t.Topic.Schema.Columns, keyColumns: t.Topic.Schema.Key, keyAt: t.Topic.Schema.KeyPlaces()}
	var key []string
	for _, name := range row.Names(t.Topic.Schema.Key) {
		c := r.column(name)
		if c == nil {
			return nil, fmt.Errorf("table %s has no column %s", t, name)
		}
		base, expression := r.types.base(c.Type), postgresdb.Quote(name)
		if base.OID != c.Type { // a domain over an enum has no operators
			expression += "::" + base.SQL
		}
		key, rd.keyTypes = append(key, expression), append(rd.keyTypes, base.OID)
	}
	rd.key = strings.Join(key, ", ")
	return rd, nil
}

func (s *source) reader(ctx context.Context, table int) (*reader, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readers[table] != nil {
		return s.readers[table], nil
	}
	// The catalog's queries cost about as much for one table as for all.
	relations, err := s.loadCaptured(ctx)
	if err != nil {
		return nil, err
	}
	for i, t := range s.Source.Tables {
		if s.readers[i] != nil {
			continue
		}
		if s.readers[i], err = newReader(t, relations[i]); err != nil && i == table {
			return nil, err
		}
	}
	return s.readers[table], nil
}

// settledReader returns a reader once a copy of its table would show all that the log will not.
func (s *source) settledReader(ctx context.Context, table int) (*reader, error) {
	r, err := s.reader(ctx, table)
	if err == nil && s.streaming.Load() && !r.settled.Load() {
		err = s.awaitWriters(ctx, r.relation)
		r.settled.Store(err == nil)
	}
	if err == nil {
		err = s.awaitStreamed(ctx)
	}
	return r, err
}

// query is a SELECT of a table's captured columns.
type query struct {
	*reader
	sample     string
	conditions []string
	tail       string
	arguments  [][]byte
	types      []uint32
}

func (r *reader) query() *query {
	q := &query{reader: r}
	if r.published != nil && r.published.Filter != "" {
		q.conditions = append(q.conditions, "("+r.published.Filter+")")
	}
	return q
}

// bind returns the parameters that stand for a key.
func (q *query) bind(key []string) string {
	names := make([]string, len(key))
	for i, text := range key {
		q.arguments, q.types = append(q.arguments, append([]byte{}, text...)), append(q.types, q.keyTypes[i])
		names[i] = "$" + strconv.Itoa(len(q.arguments))
	}
	return "(" + strings.Join(names, ", ") + ")"
}

// run passes the text of each row of a select list to each, until that returns false.
func (q *query) run(ctx context.Context, conn *pgconn.PgConn, list string, each func([][]byte) bool) error {
	sql := "SELECT " + list + " FROM " + q.only() + q.sample
	if len(q.conditions) > 0 {
		sql += " WHERE " + strings.Join(q.conditions, " AND ")
	}
	result := conn.ExecParams(ctx, sql+q.tail, q.arguments, q.types, nil, nil)
	for result.NextRow() {
		if !each(result.Values()) {
			break
		}
	}
	_, err := result.Close()
	return err
}

// rows is run for the captured columns, parsed. each also gets their text.
func (q *query) rows(ctx context.Context, conn *pgconn.PgConn, each func(row.Row, *problem.Error, [][]byte) bool) error {
	values := make(row.Row, len(q.columns))
	return q.run(ctx, conn, quoteAll(row.Names(q.columns)), func(texts [][]byte) bool {
		var bad *problem.Error
		for i, text := range texts {
			var why *problem.Error
			if text == nil {
				values[i] = row.Value{}
			} else if values[i], why = parse(&q.columns[i], text); why != nil {
				bad = why
			}
		}
		return each(values, bad, texts)
	})
}

func (s *source) withConn(ctx context.Context, f func(*pgconn.PgConn) error) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return f(conn.Conn().PgConn())
}

// Split implements capture.Source.
func (s *source) Split(ctx context.Context, table int, part string, n int) ([]capture.Range, error) {
	r, err := s.settledReader(ctx, table)
	if err != nil {
		return nil, err
	}
	if part != "" {
		oid, err := leafOf(part)
		return []capture.Range{keyRange{Leaf: oid}.encode()}, err
	}
	var oids []uint32
	for _, l := range r.leaves {
		oids = append(oids, l.OID)
	}
	var pages float64
	err = s.pool.QueryRow(ctx, `
		SELECT coalesce(sum(pg_relation_size(oid)), 0) / current_setting('block_size')::float8 FROM unnest($1::oid[]) oid`, oids).Scan(&pages)
	var sample [][]string
	if err == nil && n > 1 && pages >= splitPages {
		sample, err = s.sampleKeys(ctx, r, 100*samplePages/pages)
	}
	if err != nil {
		return nil, err
	}
	var ranges []capture.Range
	var next keyRange
	for i := 1; i < n && len(sample) >= n; i++ {
		next.Through = sample[i*len(sample)/n]
		ranges, next = append(ranges, next.encode()), keyRange{After: next.Through}
	}
	return append(ranges, next.encode()), nil
}

// sampleKeys returns, in order, the keys on a share of the table's pages.
func (s *source) sampleKeys(ctx context.Context, r *reader, percent float64) (keys [][]string, err error) {
	q := r.query()
	q.sample, q.tail = fmt.Sprintf(" TABLESAMPLE SYSTEM (%g)", percent), " ORDER BY "+r.key
	err = s.withConn(ctx, func(conn *pgconn.PgConn) error {
		return q.run(ctx, conn, r.key, func(texts [][]byte) bool {
			keys = append(keys, stringsOf(texts))
			return true
		})
	})
	return keys, err
}

func stringsOf(texts [][]byte) []string {
	list := make([]string, len(texts))
	for i, text := range texts {
		list[i] = string(text)
	}
	return list
}

// Read implements capture.Source.
func (s *source) Read(ctx context.Context, table int, encoded capture.Range, limit int, each capture.RowFunc) (capture.Range, error) {
	var span keyRange
	if err := json.Unmarshal(encoded, &span); err != nil {
		return nil, fmt.Errorf("read a stored range of keys: %w", err)
	}
	r, err := s.settledReader(ctx, table)
	if err != nil {
		return nil, err
	}
	q := r.query()
	if span.Leaf != 0 {
		// The partition is read through its table, since a grant on that does not reach it.
		var bounds string
		if err := s.pool.QueryRow(ctx, "SELECT coalesce(pg_get_partition_constraintdef($1), 'true')", span.Leaf).Scan(&bounds); err != nil {
			return nil, err
		}
		q.conditions = append(q.conditions, "("+bounds+")")
	}
	if span.After != nil {
		q.conditions = append(q.conditions, "("+r.key+") > "+q.bind(span.After))
	}
	if span.Through != nil {
		q.conditions = append(q.conditions, "("+r.key+") <= "+q.bind(span.Through))
	}
	q.tail = fmt.Sprintf(" ORDER BY %s LIMIT %d", r.key, limit)
	count, more, last := 0, false, make([][]byte, len(r.keyAt))
	err = s.withConn(ctx, func(conn *pgconn.PgConn) error {
		return q.rows(ctx, conn, func(values row.Row, bad *problem.Error, texts [][]byte) bool {
			count++
			if more = !each(values, bad) || count == limit; more {
				for k, i := range r.keyAt {
					last[k] = texts[i]
				}
				span.After = stringsOf(last)
			}
			return !more
		})
	})
	if err != nil || !more {
		return nil, err
	}
	return span.encode(), nil
}

// Lookup implements capture.Source.
func (s *source) Lookup(ctx context.Context, table int, keys []row.Row, each capture.RowFunc) error {
	r, err := s.reader(ctx, table)
	if err == nil {
		err = s.awaitStreamed(ctx)
	}
	more := true
	for some := range slices.Chunk(keys, lookupKeys) {
		if err != nil || !more {
			break
		}
		q := r.query()
		tuples := make([]string, len(some))
		for i, key := range some {
			texts := make([]string, len(key))
			for k, v := range key {
				texts[k] = v.String()
			}
			tuples[i] = q.bind(texts)
		}
		q.conditions = append(q.conditions, "("+r.key+") IN ("+strings.Join(tuples, ", ")+")")
		err = s.withConn(ctx, func(conn *pgconn.PgConn) error {
			return q.rows(ctx, conn, func(values row.Row, bad *problem.Error, _ [][]byte) bool {
				more = each(values, bad)
				return more
			})
		})
	}
	return err
}

// Duplicate implements capture.Auditor.
func (s *source) Duplicate(ctx context.Context, table int) (key row.Row, err error) {
	r, err := s.reader(ctx, table)
	if err != nil {
		return nil, err
	}
	var unique bool
	err = s.pool.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_index i WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
			AND `+indexColumns+` <@ $2::text[])`, r.OID, row.Names(r.keyColumns)).Scan(&unique)
	if err == nil && !unique {
		err = s.awaitStreamed(ctx)
	}
	if err != nil || unique {
		return nil, err
	}
	q := r.query()
	q.tail = " GROUP BY " + r.key + " HAVING count(*) > 1 LIMIT 1"
	err = s.withConn(ctx, func(conn *pgconn.PgConn) error {
		return q.run(ctx, conn, r.key, func(texts [][]byte) bool {
			for i, text := range texts {
				v, _ := parse(&r.keyColumns[i], slices.Clone(text))
				key = append(key, v)
			}
			return true
		})
	})
	return key, err
}
