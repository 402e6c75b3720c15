package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"braid/pkg/problem"
	"braid/pkg/row"
)

// layout says how the tuples of one relation in the log become a table's rows.
// It follows the log's own description, since the catalog may be ahead of that.
type layout struct {
	table   int
	columns []row.Column
	stream  bool
	// fields has an entry for each column of a tuple.
	fields []field
	// unknown lists the table's columns that the tuples lack, or have in another type.
	unknown []int
	// keyless says why the tuples do not name their rows, or is nil.
	keyless *problem.Error
	// expected says that the log describes the relation just as the catalog did when the stream opened.
	expected bool
}

type field struct {
	// at is its place in a row, or -1 if it is not captured.
	at  int
	key bool
	// reread says that capture replaces the value, so it need not be readable.
	reread bool
}

// layouts makes layouts for a source's tables, as they were when its stream opened.
type layouts struct {
	source    *source
	relations []*relation
}

// layoutOf returns nil for a relation that is not captured.
func (l *layouts) layoutOf(ctx context.Context, m *pglogrepl.RelationMessage) (*layout, error) {
	table, err := l.tableOf(ctx, m.RelationID)
	if table < 0 || err != nil {
		return nil, err
	}
	topic := l.source.Source.Tables[table].Topic
	if r := l.relations[table]; r.describes(m) {
		made := newLayout(table, topic.Schema, topic.Stream, m, r.types)
		made.expected = true
		return made, nil
	}
	oids := make([]uint32, len(m.Columns))
	for i, c := range m.Columns {
		oids[i] = c.DataType
	}
	types, err := l.source.loadTypes(ctx, oids)
	if err != nil {
		return nil, err
	}
	return newLayout(table, topic.Schema, topic.Stream, m, types), nil
}

// holds reports whether a relation is the table or one of its partitions.
func (r *relation) holds(oid uint32) bool {
	return r.OID == oid || slices.ContainsFunc(r.leaves, func(l leaf) bool { return l.OID == oid })
}

func (r *relation) describes(m *pglogrepl.RelationMessage) bool {
	return r.holds(m.RelationID) && slices.EqualFunc(r.columns, m.Columns, func(c column, logged *pglogrepl.RelationMessageColumn) bool {
		return c.Name == logged.Name && c.Type == logged.DataType && c.Modifier == logged.TypeModifier
	})
}

// tableOf returns the table that a relation is, or is a partition of, or -1.
func (l *layouts) tableOf(ctx context.Context, oid uint32) (int, error) {
	partitioned := false
	for i, r := range l.relations {
		if r == nil {
			continue
		}
		if r.holds(oid) {
			return i, nil
		}
		partitioned = partitioned || r.Partitioned
	}
	if !partitioned {
		return -1, nil
	}
	// It may be a partition that the transaction being read has just made.
	if err := l.source.awaitStreamed(ctx); err != nil {
		return -1, err
	}
	ancestors, err := collect(ctx, l.source, pgx.RowTo[uint32], "SELECT relid::oid FROM pg_partition_ancestors($1::oid)", oid)
	return slices.IndexFunc(l.relations, func(r *relation) bool { return r != nil && slices.Contains(ancestors, r.OID) }), err
}

func newLayout(table int, schema row.Schema, stream bool, m *pglogrepl.RelationMessage, types types) *layout {
	l := &layout{table: table, columns: schema.Columns, stream: stream}
	known, keys := make([]bool, len(schema.Columns)), 0
	for _, c := range m.Columns {
		f := field{at: row.Index(schema.Columns, c.Name), key: row.Index(schema.Key, c.Name) >= 0}
		if f.at >= 0 {
			known[f.at] = f.key || types.rowType(c.DataType, c.TypeModifier).Equal(schema.Columns[f.at].Type)
			f.reread = !known[f.at] && !stream
		}
		const inIdentity = 1
		if f.key && c.Flags&inIdentity != 0 {
			keys++
		}
		l.fields = append(l.fields, f)
	}
	for i := range known {
		if !known[i] {
			l.unknown = append(l.unknown, i)
		}
	}
	if !stream && keys < len(schema.Key) {
		l.keyless = problem.New("postgres.replica_identity", "some of its changes were logged without its key")
	}
	return l
}
