package mssql

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"braid/pkg/capture"
)

// database is the connected database, as this login sees it.
type database struct {
	name, guid, collation, user string
	cdc, readOnly               bool
	readsCDC                    bool // or will, once there is a schema cdc
}

func (s *source) database(ctx context.Context) (db database, err error) {
	err = s.one(ctx, query(`
		SELECT name, CAST(service_broker_guid AS char(36)), ISNULL(collation_name, ''), USER_NAME(), is_cdc_enabled,
			ISNULL(IIF(is_cdc_enabled = 1, HAS_PERMS_BY_NAME('cdc', 'SCHEMA', 'SELECT'), HAS_PERMS_BY_NAME(QUOTENAME(name), 'DATABASE', 'SELECT')), 0),
			IIF(CAST(DATABASEPROPERTYEX(name, 'Updateability') AS nvarchar(128)) = 'READ_ONLY', 1, 0)
		FROM sys.databases WHERE name = DB_NAME()`),
		&db.name, &db.guid, &db.collation, &db.user, &db.cdc, &db.readsCDC, &db.readOnly)
	return db, err
}

// table is a user table.
type table struct {
	capture.TableName
	id      int
	tracked bool
}

// userTables lists the tables on which the login has any permission. Names are
// matched here and not by the server, whose collation may ignore case.
func (s *source) userTables(ctx context.Context) (map[capture.TableName]table, error) {
	var t table
	all := map[capture.TableName]table{}
	return all, s.each(ctx, query(`
		SELECT s.name, t.name, t.object_id, t.is_tracked_by_cdc
		FROM sys.tables t JOIN sys.schemas s ON s.schema_id = t.schema_id
		WHERE t.is_ms_shipped = 0`),
		func() bool { all[t.TableName] = t; return true }, &t.Schema, &t.Name, &t.id, &t.tracked)
}

func (s *source) List(ctx context.Context) (names []capture.TableName, err error) {
	all, err := s.userTables(ctx)
	for name := range all {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b capture.TableName) int { return strings.Compare(a.String(), b.String()) })
	return names, err
}

// columnsWhere lists, for each table or change table, the columns whose object_id meets a condition.
func (s *source) columnsWhere(ctx context.Context, condition string, args ...any) (map[int][]column, error) {
	var id int
	var c column
	all := map[int][]column{}
	return all, s.each(ctx, query(`
		SELECT c.object_id, c.column_id, c.name, ISNULL(TYPE_NAME(IIF(c.user_type_id > 255 AND c.system_type_id <> 240, c.system_type_id, c.user_type_id)), 'CLR'),
			c.max_length, c.precision, c.scale, ISNULL(c.collation_name, ''), c.is_nullable, c.is_computed,
			ISNULL(k.key_ordinal, 0), ISNULL(k.is_descending_key, 0)
		FROM (SELECT * FROM sys.columns WHERE object_id `+condition+`) c
		LEFT JOIN sys.indexes i ON i.object_id = c.object_id AND i.is_primary_key = 1
		LEFT JOIN sys.index_columns k ON k.object_id = c.object_id AND k.index_id = i.index_id AND k.column_id = c.column_id
		ORDER BY c.object_id, c.column_id`, args...),
		func() bool { all[id] = append(all[id], c); return true },
		&id, &c.id, &c.name, &c.typeName, &c.length, &c.precision, &c.scale, &c.collation, &c.nullable, &c.computed, &c.keyOrdinal, &c.descending)
}

// columns lists the columns of a table or change table; none if it does not exist.
func (s *source) columns(ctx context.Context, name capture.TableName) ([]column, error) {
	all, err := s.columnsWhere(ctx, "= OBJECT_ID(@p1)", quoteTable(name))
	for _, columns := range all {
		return columns, err
	}
	return nil, err
}

// among is the condition of being one of some objects, of which there may be more than a query has parameters.
func among[T any](objects []T, id func(T) int) string {
	list := []string{"0"}
	for _, o := range objects {
		list = append(list, strconv.Itoa(id(o)))
	}
	return "IN (" + strings.Join(list, ", ") + ")"
}

func named(columns []column, name string) (column, bool) {
	if i := slices.IndexFunc(columns, func(c column) bool { return c.name == name }); i >= 0 {
		return columns[i], true
	}
	return column{}, false
}

func primaryKey(columns []column) []column {
	key := slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c.keyOrdinal == 0 })
	slices.SortFunc(key, func(a, b column) int { return a.keyOrdinal - b.keyOrdinal })
	return key
}

// instance is a capture instance. Two are equal unless cleanup or DDL came between them.
type instance struct {
	id          int // of the change table
	changeTable string
	source      capture.TableName
	created     time.Time
	start       lsn // zero until the capture job establishes it
	lastDDL     lsn
}

// instances lists the database's capture instances, oldest first.
func (s *source) instances(ctx context.Context) (all []instance, err error) {
	var in instance
	err = s.each(ctx, query(`
		SELECT c.object_id, OBJECT_NAME(c.object_id), SCHEMA_NAME(t.schema_id), t.name, c.create_date, c.start_lsn,
			(SELECT MAX(h.ddl_lsn) FROM cdc.ddl_history h WHERE h.object_id = c.object_id)
		FROM cdc.change_tables c JOIN sys.tables t ON t.object_id = c.source_object_id
		ORDER BY c.create_date, c.object_id`),
		func() bool { all = append(all, in); return true },
		&in.id, &in.changeTable, &in.source.Schema, &in.source.Name, &in.created, &in.start, &in.lastDDL)
	return all, err
}

func instancesOf(all []instance, name capture.TableName) (of []instance) {
	for _, in := range all {
		if in.source == name {
			of = append(of, in)
		}
	}
	return of
}

func (in instance) table() capture.TableName {
	return capture.TableName{Schema: "cdc", Name: in.changeTable}
}

// capturedColumn is a row of cdc.captured_columns. Its ordinal is its place in the update mask.
type capturedColumn struct {
	name        string
	id, ordinal int
}

// capturedColumns lists the columns of each of some instances, by its id.
func (s *source) capturedColumns(ctx context.Context, instances []instance) (map[int][]capturedColumn, error) {
	if len(instances) == 0 {
		return nil, nil
	}
	var id int
	var c capturedColumn
	all := map[int][]capturedColumn{}
	return all, s.each(ctx, query(`SELECT object_id, column_name, ISNULL(column_id, 0), column_ordinal FROM cdc.captured_columns WHERE object_id `).
		add(among(instances, func(in instance) int { return in.id })),
		func() bool { all[id] = append(all[id], c); return true }, &id, &c.name, &c.id, &c.ordinal)
}

// fullest picks the instance that captures the most of some columns, and the newer of equals, with the
// ordinals of those columns. A column that was dropped and added again has another id, and is not captured.
func fullest(instances []instance, captured map[int][]capturedColumn, columns []column) (best instance, ordinals map[string]int) {
	for _, in := range instances {
		found := map[string]int{}
		for _, logged := range captured[in.id] {
			if c, ok := named(columns, logged.name); ok && c.id == logged.id && !c.computed {
				found[c.name] = logged.ordinal
			}
		}
		if len(found) >= len(ordinals) {
			best, ordinals = in, found
		}
	}
	return best, ordinals
}
