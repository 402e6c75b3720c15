package mysql

import (
	"context"

	"braid/pkg/capture"
)

// References implements capture.Referrer.
func (s *source) References(ctx context.Context) (all []capture.Reference, err error) {
	var r capture.Reference
	err = eachRow(ctx, s.db, `
		SELECT constraint_name, table_schema, table_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL ORDER BY 2, 3, 1, ordinal_position`,
		func() { all = append(all, r) }, &r.Key, &r.Table.Schema, &r.Table.Name, &r.Column, &r.Parent.Schema, &r.Parent.Name, &r.ParentColumn)
	return all, err
}
