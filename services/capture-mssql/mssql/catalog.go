package mssql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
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

// columns lists the columns of a table or change table; none if it does not exist.
func (s *source) columns(ctx context.Context, name capture.TableName) (all []column, err error) {
	var c column
	err = s.each(ctx, query(`
		SELECT c.column_id, c.name, ISNULL(TYPE_NAME(IIF(c.user_type_id > 255 AND c.system_type_id <> 240, c.system_type_id, c.user_type_id)), 'CLR'),
			c.max_length, c.precision, c.scale, ISNULL(c.collation_name, ''), c.is_nullable, c.is_computed,
			ISNULL(k.key_ordinal, 0), ISNULL(k.is_descending_key, 0)
		FROM sys.columns c
		LEFT JOIN sys.indexes i ON i.object_id = c.object_id AND i.is_primary_key = 1
		LEFT JOIN sys.index_columns k ON k.object_id = c.object_id AND k.index_id = i.index_id AND k.column_id = c.column_id
		WHERE c.object_id = OBJECT_ID(@p1) ORDER BY c.column_id`, quoteTable(name)),
		func() bool { all = append(all, c); return true },
		&c.id, &c.name, &c.typeName, &c.length, &c.precision, &c.scale, &c.collation, &c.nullable, &c.computed, &c.keyOrdinal, &c.descending)
	return all, err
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

// captured gives the update mask's ordinal for each of the columns that an instance
// still captures. A column that was dropped and added again has another id, and is not one.
func (s *source) captured(ctx context.Context, in instance, columns []column) (map[string]int, error) {
	var name string
	var id, ordinal int
	ordinals := map[string]int{}
	return ordinals, s.each(ctx, query(`SELECT column_name, ISNULL(column_id, 0), column_ordinal FROM cdc.captured_columns WHERE object_id = @p1`, in.id),
		func() bool {
			if c, ok := named(columns, name); ok && c.id == id && !c.computed {
				ordinals[name] = ordinal
			}
			return true
		}, &name, &id, &ordinal)
}

// fullest picks the instance that captures the most of some columns, and the newer of equals.
func (s *source) fullest(ctx context.Context, instances []instance, columns []column) (best instance, ordinals map[string]int, err error) {
	for _, in := range instances {
		found, err := s.captured(ctx, in, columns)
		if err != nil {
			return best, nil, err
		}
		if len(found) >= len(ordinals) {
			best, ordinals = in, found
		}
	}
	return best, ordinals, nil
}

func (s *source) Describe(ctx context.Context, names []capture.TableName) (map[capture.TableName]capture.Description, error) {
	db, err := s.database(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := s.userTables(ctx)
	if err != nil {
		return nil, err
	}
	var instances []instance
	if db.cdc && db.readsCDC {
		if instances, err = s.instances(ctx); err != nil {
			return nil, err
		}
	}
	descriptions := map[capture.TableName]capture.Description{}
	for _, name := range names {
		if t, ok := tables[name]; ok {
			if descriptions[name], err = s.describe(ctx, t, instancesOf(instances, name)); err != nil {
				return nil, fmt.Errorf("describe %s: %w", name, err)
			}
		}
	}
	return descriptions, nil
}

// storage counts a table's rows, and names where they are kept. ALTER TABLE ... SWITCH,
// which is not captured, changes that name. So does a rebuild, which cannot be told from it.
func (s *source) storage(ctx context.Context, t table) (name string, rows int64, err error) {
	var id, count int64
	hash := sha256.New()
	err = s.each(ctx, query(`SELECT partition_id, ISNULL(rows, 0) FROM sys.partitions WHERE object_id = @p1 AND index_id < 2 ORDER BY partition_id`, t.id),
		func() bool {
			fmt.Fprintln(hash, id)
			rows += count
			return true
		}, &id, &count)
	return fmt.Sprintf("%d %.8x", t.id, hash.Sum(nil)), rows, err
}

// origin tells a column that was dropped and added again, or converted between types that Braid takes as one.
func (c column) origin() string {
	if c.typeName == "char" || c.typeName == "nchar" || c.typeName == "binary" { // these are padded to their length
		return fmt.Sprint(c.id, " ", c.typeName, " ", c.length)
	}
	return fmt.Sprint(c.id, " ", c.typeName)
}

func (s *source) describe(ctx context.Context, t table, instances []instance) (capture.Description, error) {
	part, rows, err := s.storage(ctx, t)
	d := capture.Description{Rows: rows, Parts: []string{part}, Origins: map[string]string{}, Unavailable: map[string]*problem.Error{}}
	if err != nil {
		return d, err
	}
	columns, err := s.columns(ctx, t.TableName)
	if err != nil {
		return d, err
	}
	if i := slices.IndexFunc(s.tables, func(other spec.Table) bool { return capture.NameOf(other) == t.TableName }); i >= 0 {
		for _, c := range columns {
			if row.Index(s.tables[i].Topic.Schema.Columns, c.name) >= 0 {
				d.Origins[c.name] = c.origin()
			}
		}
	}
	_, ordinals, err := s.fullest(ctx, instances, columns)
	if err != nil {
		return d, err
	}
	for _, c := range columns {
		switch {
		case c.computed:
			d.Unavailable[c.name] = problem.New("mssql.computed_column", "%s.%s is a computed column, which SQL Server does not capture", t, c.name).
				WithFix("compute it in the view from the columns it uses")
		case c.rowType().Kind == row.Null:
			d.Unavailable[c.name] = problem.New("mssql.type", "%s.%s has type %s, which Braid cannot carry exactly", t, c.name, c.typeName).
				WithFix("leave the column out, or change its type")
		case len(instances) > 0 && ordinals[c.name] == 0:
			d.Unavailable[c.name] = columnNotCaptured(t.TableName, c.name, instances)
		default:
			d.Schema.Columns = append(d.Schema.Columns, row.Column{Name: c.name, Type: c.rowType(), NotNull: !c.nullable})
		}
	}
	for _, c := range primaryKey(columns) {
		i := row.Index(d.Schema.Columns, c.name)
		if i < 0 {
			d.Schema.Key = nil
			break
		}
		d.Schema.Key = append(d.Schema.Key, d.Schema.Columns[i])
	}
	return d, nil
}
