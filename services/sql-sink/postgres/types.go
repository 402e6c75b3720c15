package postgres

import (
	"fmt"
	"strings"

	"braid/pkg/postgresdb"
	"braid/pkg/row"
	"braid/services/sql-sink/table"
)

const (
	microseconds = 6
	mostDigits   = 1000
)

func (d dialect) TypeOf(t row.Type, keys int) string {
	switch k := t.Kind; {
	case k == row.Text, k >= row.Time && k <= row.TimestampTZ && t.Precision > microseconds:
		return "text"
	case keys > 0 && (k == row.JSON || k >= row.Array):
		// These have no index, or one in which different values are equal.
		return "text"
	case k == row.Object, k == row.Array && t.Elem.Kind >= row.Array:
		return "json"
	case k == row.Array:
		return d.TypeOf(*t.Elem, 0) + "[]"
	case k == row.Decimal && (t.Precision > mostDigits || t.Scale < 0 || t.Scale > t.Precision):
		return "numeric"
	case k >= row.Time && k <= row.TimestampTZ:
		name, zoned := strings.CutSuffix(k.String(), "tz")
		if t.Precision < microseconds {
			name += fmt.Sprintf("(%d)", t.Precision)
		}
		if zoned {
			return name + " with time zone"
		}
		return name + " without time zone"
	}
	return t.String()
}

var kinds = map[string]row.Kind{
	"bool": row.Bool, "int2": row.Int16, "int4": row.Int32, "int8": row.Int64, "oid": row.Int64, "float4": row.Float32, "float8": row.Float64,
	"numeric": row.Decimal, "text": row.Text, "varchar": row.Text, "bpchar": row.Text, "bytea": row.Bytes, "uuid": row.UUID,
	"json": row.JSON, "jsonb": row.JSON, "date": row.Date, "interval": row.Interval,
	"time": row.Time, "timetz": row.TimeTZ, "timestamp": row.Timestamp, "timestamptz": row.TimestampTZ,
}

// baseType is what lies under a column's domains, and under its array if it is one.
type baseType struct {
	name     string
	modifier int
	// builtIn says that the name is PostgreSQL's own, and collated that texts with different bytes can be equal.
	builtIn, enum, array, collated bool
}

// describeType sets how values go in and out of a column.
func describeType(c *table.Column, base baseType) {
	exact, safe := describeScalar(c, base)
	if base.array {
		element := *c
		c.Element, c.Type, c.Write, c.Read = &element, row.ArrayOf(element.Type), nil, nil
		if base.name == "bpchar" {
			// Inside an array the padding is printed, so it must be there already.
			element.Type.Flavor, safe = "", false
		}
	}
	if !exact {
		c.Exact = func(column string) string { return "format('%s', " + column + `) COLLATE "C"` }
		if c.Type.Flavor == row.Char {
			c.Exact = func(column string) string { return column + `::text COLLATE "C"` }
		}
	}
	if !safe {
		c.Echo = func(literal string) string { return literal + "::" + c.SQL }
	}
}

// describeScalar reports whether only identical values are equal, and whether the server is known to keep what Write gives.
func describeScalar(c *table.Column, base baseType) (exact, safe bool) {
	kind, known := kinds[base.name]
	if !known || !base.builtIn {
		c.Type, c.NoNUL = row.Of(row.Text), true
		return base.enum, base.enum || base.name == "citext"
	}
	c.Type = row.Of(kind)
	modified := base.modifier >= 0
	switch {
	case kind == row.Text:
		if c.NoNUL = true; base.name == "bpchar" {
			c.Type.Flavor = row.Char
		}
		if modified {
			c.MostChars = base.modifier - postgresdb.Header
		}
		return !base.collated, true
	case kind == row.Decimal && modified:
		c.Type.Precision, c.Type.Scale = postgresdb.Numeric(int32(base.modifier))
		return true, c.Type.Scale >= 0
	case base.name == "jsonb":
		c.HoldParsedJSON(writeNumber)
	case kind >= row.Time && kind <= row.TimestampTZ && modified:
		c.Type.Precision = base.modifier
	}
	return kind != row.JSON && (!c.Type.Distinguishable() || kind == row.TimestampTZ), base.name != "oid" && (kind != row.Interval || !modified)
}

var numeric = row.Of(row.Decimal)

// writeNumber writes one of JSON as jsonb prints it.
func writeNumber(dst []byte, text string) ([]byte, bool) {
	v, err := row.Parse(&numeric, text)
	return row.AppendText(dst, v), err == nil
}
