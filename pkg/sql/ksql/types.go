package ksql

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/ksql/fn"
)

var simpleTypes = map[string]row.Type{
	"BOOLEAN": fn.Boolean, "INT": fn.Int, "INTEGER": fn.Int, "BIGINT": fn.BigInt, "LONG": fn.BigInt, "DOUBLE": fn.Double,
	"STRING": fn.String, "VARCHAR": fn.String, "BYTES": fn.Bytes, "DATE": fn.Date, "TIME": fn.Time, "TIMESTAMP": fn.Timestamp,
}

// typ returns the type that is written, after checking its depth.
func (d *dataType) typ() row.Type {
	t := d.read()
	checkDepth(placeOf(d.Pos), t, 0)
	return t
}

func (d *dataType) read() row.Type {
	at := placeOf(d.Pos)
	switch simple, isSimple := simpleTypes[d.Name]; {
	case d.Fields != nil:
		t := row.Type{Kind: row.Object}
		for _, f := range d.Fields {
			t.Fields = addColumn(t.Fields, f.Name.name(), f.Type.read())
		}
		return t
	case isSimple && d.Of == nil && (d.Params == nil || d.Name == "VARCHAR" && len(d.Params) == 1):
		return simple
	case isSimple:
		refuse(at, "sql.unknown_type", "write just "+d.Name, "%s takes no parameters", d.Name)
	case d.Name == "ARRAY":
		if len(d.Of) != 1 {
			refuse(at, "sql.unknown_type", "write it like ARRAY<STRING>", "an ARRAY needs the type of its items")
		}
		return row.ArrayOf(d.Of[0].read())
	case d.Name == "MAP":
		refuse(at, "sql.unsupported", "declare it as a STRUCT of the keys that you need, or as a STRING to get its JSON", "the type MAP is not supported")
	case d.Name == "DECIMAL":
		return d.decimal()
	}
	known := append(slices.Sorted(maps.Keys(simpleTypes)), "DECIMAL", "ARRAY", "STRUCT")
	refuse(at, "sql.unknown_type", problem.Suggest(d.Name, known), "there is no type %s", d.Name)
	return row.Type{}
}

func (d *dataType) decimal() row.Type {
	if len(d.Params) == 2 {
		precision, badPrecision := strconv.Atoi(d.Params[0])
		scale, badScale := strconv.Atoi(d.Params[1])
		if badPrecision == nil && badScale == nil && precision >= 1 && precision <= fn.MaxPrecision && scale <= precision {
			return fn.Decimal(precision, scale)
		}
	}
	refuse(placeOf(d.Pos), "sql.unknown_type", "write it like DECIMAL(10, 2)",
		"a DECIMAL needs a precision from 1 to %d, and a scale that is no greater", fn.MaxPrecision)
	return row.Type{}
}

func checkDepth(at problem.Place, t row.Type, depth int) {
	if depth > MaxTypeDepth {
		refuse(at, "sql.too_complex", "declare the inner part as a STRING, to get its JSON", "arrays and structs are nested more than %d deep", MaxTypeDepth)
	}
	if t.Elem != nil {
		checkDepth(at, *t.Elem, depth+1)
	}
	for _, f := range t.Fields {
		checkDepth(at, f.Type, depth+1)
	}
}

// addColumn appends a column or a field, whose name must be new.
func addColumn(columns []row.Column, name Name, t row.Type) []row.Column {
	if row.Index(columns, name.Text) >= 0 {
		refuse(name.Place, "sql.duplicate_column", "give one of them another name", "there are two columns named %s", name.Text)
	}
	if len(columns) >= MaxColumns {
		refuse(name.Place, "sql.too_complex", "leave out those that you do not need", "there are more than %d columns", MaxColumns)
	}
	return append(columns, row.Column{Name: name.Text, Type: t})
}

// nearest returns the type that ksqlDB gives a registered schema's type. Times
// finer than milliseconds are Debezium's, which it knows only as numbers and text.
func nearest(at problem.Place, t row.Type) row.Type {
	switch k := t.Kind; {
	case k == row.Array:
		return row.ArrayOf(nearest(at, *t.Elem))
	case k == row.Object && len(t.Fields) > 0:
		return row.Type{Kind: k, Fields: nearestColumns(at, t.Fields)}
	case k == row.Int16:
		return fn.Int
	case k == row.Float32:
		return fn.Double
	case k == row.Decimal && t.Precision > 0 && t.Precision <= fn.MaxPrecision && t.Scale >= 0 && t.Scale <= t.Precision:
		return fn.Decimal(t.Precision, t.Scale)
	case (k == row.Time || k == row.Timestamp) && t.Precision > fn.Time.Precision:
		return fn.BigInt
	case k == row.Time:
		return fn.Time
	case k == row.Timestamp || k == row.TimestampTZ && t.Precision == fn.Timestamp.Precision:
		return fn.Timestamp
	case k == row.Bool || k.IsInt() || k == row.Float64 || k == row.Bytes || k == row.Date:
		return row.Of(k)
	}
	return fn.String
}

func nearestColumns(at problem.Place, found []row.Column) (columns []row.Column) {
	for _, c := range found {
		columns = addColumn(columns, Name{strings.ToUpper(c.Name), at}, nearest(at, c.Type))
	}
	return columns
}
