package mssql

import (
	"context"

	"braid/pkg/capture"
)

// References implements capture.Referrer. The catalog's "parent" is the table that has the key.
func (s *source) References(ctx context.Context) (all []capture.Reference, err error) {
	var r capture.Reference
	err = s.each(ctx, query(`
		SELECT k.constraint_object_id, ts.name, t.name, tc.name, ps.name, p.name, pc.name
		FROM sys.foreign_key_columns k
		JOIN sys.tables t ON t.object_id = k.parent_object_id JOIN sys.schemas ts ON ts.schema_id = t.schema_id
		JOIN sys.tables p ON p.object_id = k.referenced_object_id JOIN sys.schemas ps ON ps.schema_id = p.schema_id
		JOIN sys.columns tc ON tc.object_id = k.parent_object_id AND tc.column_id = k.parent_column_id
		JOIN sys.columns pc ON pc.object_id = k.referenced_object_id AND pc.column_id = k.referenced_column_id
		ORDER BY k.constraint_object_id, k.constraint_column_id`),
		func() bool { all = append(all, r); return true }, &r.Key, &r.Table.Schema, &r.Table.Name, &r.Column, &r.Parent.Schema, &r.Parent.Name, &r.ParentColumn)
	return all, err
}
