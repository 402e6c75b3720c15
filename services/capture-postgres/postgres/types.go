package postgres

import (
	"context"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"braid/pkg/postgresdb"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// pgType is a row of pg_type.
type pgType struct {
	OID  uint32
	Name string
	// SQL names it in a cast.
	SQL string
	// Base and Modifier are a domain's, and Element is an array's.
	Base     uint32
	Modifier int32
	Element  uint32
	IsEnum   bool
	Labels   []string
}

// types holds some types and all that they are made of.
type types map[uint32]pgType

func (s *source) loadTypes(ctx context.Context, oids []uint32) (types, error) {
	// Arrays of boxes have another delimiter, and the vector types another syntax: both stay opaque.
	list, err := collect(ctx, s, pgx.RowToStructByPos[pgType], `
		WITH RECURSIVE wanted(oid) AS (
			SELECT unnest($1::oid[])
			UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM wanted JOIN pg_type USING (oid))
		SELECT oid, typname, format_type(oid, -1), typbasetype, typtypmod,
			CASE WHEN typoutput = 'array_out'::regproc AND typdelim = ',' THEN typelem ELSE 0 END, typtype = 'e',
			ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
		FROM wanted JOIN pg_type t USING (oid)`, oids)
	all := types{}
	for _, t := range list {
		all[t.OID] = t
	}
	return all, err
}

var (
	opaque     = row.Type{Kind: row.Text, Flavor: row.Opaque}
	plainTypes = map[uint32]row.Type{
		pgtype.BoolOID: row.Of(row.Bool), pgtype.Int2OID: row.Of(row.Int16), pgtype.Int4OID: row.Of(row.Int32),
		pgtype.Int8OID: row.Of(row.Int64), pgtype.OIDOID: row.Of(row.Int64),
		pgtype.Float4OID: row.Of(row.Float32), pgtype.Float8OID: row.Of(row.Float64),
		pgtype.TextOID: row.Of(row.Text), pgtype.VarcharOID: row.Of(row.Text), pgtype.NameOID: row.Of(row.Text),
		pgtype.BPCharOID: {Kind: row.Text, Flavor: row.Char}, pgtype.XMLOID: {Kind: row.Text, Flavor: row.XML},
		pgtype.ByteaOID: row.Of(row.Bytes), pgtype.UUIDOID: row.Of(row.UUID),
		pgtype.JSONOID: row.Of(row.JSON), pgtype.JSONBOID: {Kind: row.JSON, Flavor: row.JSONB},
		pgtype.DateOID: row.Of(row.Date), pgtype.IntervalOID: row.Of(row.Interval),
	}
	timeKinds = map[uint32]row.Kind{
		pgtype.TimeOID: row.Time, pgtype.TimetzOID: row.TimeTZ, pgtype.TimestampOID: row.Timestamp, pgtype.TimestamptzOID: row.TimestampTZ,
	}
)

// base returns the type under any domains.
func (all types) base(oid uint32) pgType {
	for all[oid].Base != 0 {
		oid = all[oid].Base
	}
	return all[oid]
}

// rowType returns the type of a column's values.
func (all types) rowType(oid uint32, modifier int32) row.Type {
	if plain, is := plainTypes[oid]; is {
		return plain
	}
	if kind, is := timeKinds[oid]; is {
		t := row.Of(kind)
		if modifier >= 0 {
			t.Precision = int(modifier)
		}
		return t
	}
	switch t := all[oid]; {
	case oid == pgtype.NumericOID:
		return decimalType(modifier)
	case t.Base != 0:
		return all.rowType(t.Base, t.Modifier)
	case t.IsEnum:
		return row.Type{Kind: row.Text, Flavor: row.Enum, Labels: t.Labels}
	case t.Name == "citext":
		return row.Type{Kind: row.Text, Flavor: row.CIText}
	case t.Element != 0:
		if element := all.rowType(t.Element, modifier); element.Kind != row.Array {
			return row.ArrayOf(element)
		}
	}
	return opaque
}

// decimalType widens a scale that is negative, or above the precision, to the digits that PostgreSQL prints.
func decimalType(modifier int32) row.Type {
	if modifier < postgresdb.Header {
		return row.Of(row.Decimal)
	}
	precision, scale := postgresdb.Numeric(modifier)
	return row.Type{Kind: row.Decimal, Precision: max(precision, precision-scale, scale), Scale: max(scale, 0)}
}

// parse reads a value from its text form. One that cannot be read is returned as it came, beside the problem.
func parse(c *row.Column, text []byte) (row.Value, *problem.Error) {
	v, err := row.Parse(&c.Type, row.Borrow(text))
	if err == nil {
		return v, nil
	}
	kind := row.Text
	if !utf8.Valid(text) {
		kind = row.Bytes
	}
	return row.NewString(kind, row.Borrow(text)),
		problem.New("postgres.bad_value", "column %s: %v", c.Name, err).WithFix("change the value, or leave the column out")
}
