package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"braid/pkg/capture"
	"braid/pkg/postgresdb"
)

// relation is a table as the catalog has it. The queries here take no lock on it.
type relation struct {
	relationRow
	columns []column
	// leaves hold its rows: its partitions, or itself.
	leaves []leaf
	types  types
	// published is nil unless a DBA's publication has all of it.
	published *published
}

type relationRow struct {
	OID          uint32
	Schema, Name string
	Partitioned  bool
	Key          []string
	Deferrable   bool
	// These are about the role that Braid connects as.
	Owned, Usable, Readable, Filtered bool
	// Memberships changes when the table leaves one of the source's publications, even if it comes back.
	Memberships string
}

type column struct {
	Table    uint32
	Number   int16
	Name     string
	Type     uint32
	Modifier int32
	NotNull  bool
	// Generated is "s" for stored, "v" for virtual, or empty.
	Generated string
	Readable  bool
	// Altered is the transaction that last changed its definition.
	Altered string
}

type leaf struct {
	Root, OID    uint32
	Schema, Name string
	// Logged is false for an unlogged or foreign table.
	Logged bool
	// Full says that the log has whole old rows. Otherwise it has the columns of Identity.
	Full     bool
	Identity []string
	File     uint32
	Rows     int64
	// Attached lists the transactions that attached it, and the partitions above it.
	Attached string
}

func (r *relation) name() capture.TableName { return capture.TableName{Schema: r.Schema, Name: r.Name} }

func (r *relation) quoted() string { return postgresdb.Quote(r.Schema, r.Name) }

// only names the table with its partitions, but without the tables that inherit from it.
func (r *relation) only() string {
	if r.Partitioned {
		return r.quoted()
	}
	return "ONLY " + r.quoted()
}

func (r *relation) column(name string) *column {
	if i := slices.IndexFunc(r.columns, func(c column) bool { return c.Name == name }); i >= 0 {
		return &r.columns[i]
	}
	return nil
}

// indexColumns lists the key columns of the index i.
const indexColumns = `ARRAY(
	SELECT attname::text FROM unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, place)
	JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum WHERE place <= i.indnkeyatts ORDER BY place)`

const relationsQuery = `
	SELECT c.oid, nspname, relname, relkind = 'p', ` + indexColumns + `, NOT coalesce(i.indimmediate, true),
		pg_has_role(relowner, 'USAGE'), has_schema_privilege(n.oid, 'USAGE'), has_table_privilege(c.oid, 'SELECT'), row_security_active(c.oid),
		coalesce((SELECT string_agg(r.oid::text, ',' ORDER BY r.oid) FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
			WHERE prrelid = c.oid AND pubname = ANY($3::text[])), '')
	FROM (SELECT DISTINCT * FROM unnest($1::text[], $2::text[])) wanted(schema, name)
	JOIN pg_namespace n ON nspname = schema
	JOIN pg_class c ON relnamespace = n.oid AND relname = name AND relkind IN ('r', 'p')
	LEFT JOIN pg_index i ON indrelid = c.oid AND indisprimary`

const columnsQuery = `
	SELECT attrelid, attnum, attname, atttypid, atttypmod, attnotnull, attgenerated::text, coalesce(has_column_privilege(attrelid, attnum, 'SELECT'), false), xmin::text
	FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum`

const leavesQuery = `
	WITH RECURSIVE tree(root, oid, attached) AS (
		SELECT oid, oid, '' FROM unnest($1::oid[]) oid
		UNION ALL SELECT root, inhrelid, attached || ' ' || pg_inherits.xmin::text FROM tree JOIN pg_inherits ON inhparent = tree.oid
			JOIN pg_class c ON c.oid = inhrelid AND relispartition WHERE NOT inhdetachpending)
	SELECT root, c.oid, nspname, relname, relkind = 'r' AND relpersistence = 'p', relreplident = 'f', ` + indexColumns + `, relfilenode,
		greatest(reltuples::bigint, 0, CASE WHEN reltuples <= 0 THEN pg_stat_get_live_tuples(c.oid) END), attached
	FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
	LEFT JOIN pg_index i ON indrelid = c.oid AND indisvalid AND indimmediate
		AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)
	WHERE relkind <> 'p' ORDER BY c.oid`

// loadRelations returns those of the tables that exist.
func (s *source) loadRelations(ctx context.Context, names []capture.TableName) (map[capture.TableName]*relation, error) {
	var schemas, tables []string
	for _, name := range names {
		schemas, tables = append(schemas, name.Schema), append(tables, name.Name)
	}
	rows, err := collect(ctx, s, pgx.RowToStructByPos[relationRow], relationsQuery, schemas, tables, s.publications())
	if err != nil {
		return nil, fmt.Errorf("describe tables: %w", err)
	}
	found, byOID := map[capture.TableName]*relation{}, map[uint32]*relation{}
	var oids, typeOIDs []uint32
	for _, row := range rows {
		r := &relation{relationRow: row}
		found[r.name()], byOID[r.OID], oids = r, r, append(oids, r.OID)
	}
	columns, err := collect(ctx, s, pgx.RowToStructByPos[column], columnsQuery, oids)
	if err != nil {
		return nil, fmt.Errorf("describe columns: %w", err)
	}
	for _, c := range columns {
		byOID[c.Table].columns, typeOIDs = append(byOID[c.Table].columns, c), append(typeOIDs, c.Type)
	}
	leaves, err := collect(ctx, s, pgx.RowToStructByPos[leaf], leavesQuery, oids)
	if err != nil {
		return nil, fmt.Errorf("describe partitions: %w", err)
	}
	for _, l := range leaves {
		byOID[l.Root].leaves = append(byOID[l.Root].leaves, l)
	}
	types, err := s.loadTypes(ctx, typeOIDs)
	if err != nil {
		return nil, fmt.Errorf("describe types: %w", err)
	}
	publication, err := s.loadPublication(ctx)
	if err != nil {
		return nil, fmt.Errorf("describe the publication: %w", err)
	}
	for _, r := range found {
		r.types, r.published = types, publication.of(r)
	}
	return found, nil
}

// loadCaptured returns the configured tables in order, with nil for one that is gone.
func (s *source) loadCaptured(ctx context.Context) ([]*relation, error) {
	names := s.TableNames()
	found, err := s.loadRelations(ctx, names)
	relations := make([]*relation, len(names))
	for i, name := range names {
		relations[i] = found[name]
	}
	return relations, err
}
