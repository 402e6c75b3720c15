package mssql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// Describe takes the same few queries for any number of tables.
func (s *source) Describe(ctx context.Context, names []capture.TableName) (map[capture.TableName]capture.Description, error) {
	db, err := s.database(ctx)
	if err != nil {
		return nil, err
	}
	all, err := s.userTables(ctx)
	if err != nil {
		return nil, err
	}
	var tables []table
	for _, name := range names {
		if t, ok := all[name]; ok {
			tables = append(tables, t)
		}
	}
	var instances []instance
	if db.cdc && db.readsCDC {
		if instances, err = s.instances(ctx); err != nil {
			return nil, err
		}
	}
	instances = slices.DeleteFunc(instances, func(in instance) bool { return !slices.Contains(names, in.source) })
	wanted := among(tables, func(t table) int { return t.id })
	stored, err := s.storage(ctx, wanted)
	if err != nil {
		return nil, err
	}
	columns, err := s.columnsWhere(ctx, wanted)
	if err != nil {
		return nil, err
	}
	captured, err := s.capturedColumns(ctx, instances)
	if err != nil {
		return nil, err
	}
	descriptions := map[capture.TableName]capture.Description{}
	for _, t := range tables {
		d := s.describe(t, columns[t.id], instancesOf(instances, t.TableName), captured)
		d.Rows, d.Parts = stored[t.id].rows, []string{fmt.Sprintf("%d %.8x", t.id, sha256.Sum256(stored[t.id].partitions))}
		descriptions[t.TableName] = d
	}
	return descriptions, nil
}

// storage counts a table's rows, and lists the partitions that keep them. ALTER TABLE ... SWITCH,
// which is not captured, changes that list. So does a rebuild, which cannot be told from it.
type storage struct {
	partitions []byte
	rows       int64
}

// storage returns that of each table whose object_id meets a condition.
func (s *source) storage(ctx context.Context, condition string) (map[int]storage, error) {
	var id int
	var partition, rows int64
	all := map[int]storage{}
	return all, s.each(ctx, query(`SELECT object_id, partition_id, ISNULL(rows, 0) FROM sys.partitions WHERE index_id < 2 AND object_id `).add(condition, " ORDER BY partition_id"),
		func() bool {
			all[id] = storage{fmt.Appendln(all[id].partitions, partition), all[id].rows + rows}
			return true
		}, &id, &partition, &rows)
}

// origin tells a column that was dropped and added again, or converted between types that Braid takes as one.
func (c column) origin() string {
	if c.typeName == "char" || c.typeName == "nchar" || c.typeName == "binary" { // these are padded to their length
		return fmt.Sprint(c.id, " ", c.typeName, " ", c.length)
	}
	return fmt.Sprint(c.id, " ", c.typeName)
}

func (s *source) describe(t table, columns []column, instances []instance, captured map[int][]capturedColumn) capture.Description {
	d := capture.Description{Origins: map[string]string{}, Unavailable: map[string]*problem.Error{}}
	if wanted := s.capturedTable(t.TableName); wanted != nil {
		for _, c := range columns {
			if row.Index(wanted.Topic.Schema.Columns, c.name) >= 0 {
				d.Origins[c.name] = c.origin()
			}
		}
	}
	_, ordinals := fullest(instances, captured, columns)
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
	return d
}
