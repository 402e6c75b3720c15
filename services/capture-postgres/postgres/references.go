package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"braid/pkg/capture"
)

// References implements capture.Referrer. It leaves out the copies of a key that the server makes for partitions.
func (s *source) References(ctx context.Context) ([]capture.Reference, error) {
	return collect(ctx, s, func(row pgx.CollectableRow) (r capture.Reference, err error) {
		err = row.Scan(&r.Key, &r.Table.Schema, &r.Table.Name, &r.Column, &r.Parent.Schema, &r.Parent.Name, &r.ParentColumn)
		return r, err
	}, `
		SELECT conname, tn.nspname, t.relname, ta.attname, pn.nspname, p.relname, pa.attname
		FROM pg_constraint CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY k (own, referenced, place)
		JOIN pg_class t ON t.oid = conrelid JOIN pg_namespace tn ON tn.oid = t.relnamespace
		JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
		JOIN pg_attribute ta ON ta.attrelid = conrelid AND ta.attnum = own
		JOIN pg_attribute pa ON pa.attrelid = confrelid AND pa.attnum = referenced
		WHERE contype = 'f' AND conparentid = 0 ORDER BY conrelid, conname, place`)
}
