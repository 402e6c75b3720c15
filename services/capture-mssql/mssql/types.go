package mssql

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// column is a row of sys.columns.
type column struct {
	id        int
	name      string
	typeName  string // the system type behind any alias
	length    int    // in bytes; -1 for (max)
	precision int
	scale     int
	collation string
	nullable  bool
	computed  bool

	keyOrdinal int // from 1 in the primary key, else 0
	descending bool
}

var plainTypes = map[string]row.Type{
	"bit": {Kind: row.Bool}, "tinyint": {Kind: row.Int16}, "smallint": {Kind: row.Int16}, "int": {Kind: row.Int32}, "bigint": {Kind: row.Int64},
	"real": {Kind: row.Float32}, "float": {Kind: row.Float64},
	"money": {Kind: row.Decimal, Precision: 19, Scale: 4}, "smallmoney": {Kind: row.Decimal, Precision: 10, Scale: 4},
	"char": {Kind: row.Text, Flavor: row.Char}, "nchar": {Kind: row.Text, Flavor: row.Char},
	"varchar": {Kind: row.Text}, "nvarchar": {Kind: row.Text}, "text": {Kind: row.Text}, "ntext": {Kind: row.Text},
	"xml": {Kind: row.Text, Flavor: row.XML}, "hierarchyid": {Kind: row.Text, Flavor: row.Opaque},
	"binary": {Kind: row.Bytes}, "varbinary": {Kind: row.Bytes}, "image": {Kind: row.Bytes}, "timestamp": {Kind: row.Bytes},
	"geometry": {Kind: row.Bytes}, "geography": {Kind: row.Bytes},
	"uniqueidentifier": {Kind: row.UUID}, "date": {Kind: row.Date},
	"datetime": {Kind: row.Timestamp, Precision: 3}, "smalldatetime": {Kind: row.Timestamp},
}

// rowType has Kind Null for a type that cannot be carried.
func (c column) rowType() row.Type {
	switch c.typeName {
	case "decimal", "numeric":
		return row.Type{Kind: row.Decimal, Precision: c.precision, Scale: c.scale}
	case "time":
		return row.Type{Kind: row.Time, Precision: c.scale}
	case "datetime2":
		return row.Type{Kind: row.Timestamp, Precision: c.scale}
	case "datetimeoffset":
		return row.Type{Kind: row.TimestampTZ, Precision: c.scale}
	}
	return plainTypes[c.typeName]
}

// large reports whether the before image of an update may leave the value out.
func (c column) large() bool {
	return c.length == -1 || c.typeName == "text" || c.typeName == "ntext" || c.typeName == "image"
}

// codePage is equal for collations that are known to store text alike, and empty for Unicode and other types.
func (c column) codePage() string {
	if c.typeName != "char" && c.typeName != "varchar" && c.typeName != "text" {
		return ""
	}
	return codePageOf(c.collation)
}

const western = "1252"

func codePageOf(collation string) string {
	switch {
	case strings.HasSuffix(collation, "_UTF8"):
		return "UTF-8"
	case strings.HasPrefix(collation, "SQL_Latin1_General_CP1_"), strings.HasPrefix(collation, "Latin1_General_"):
		return western
	}
	for _, options := range []string{"_CI_", "_CS_", "_BIN"} {
		collation, _, _ = strings.Cut(collation, options)
	}
	return collation
}

// selected is the expression that reads the column. The server converts what the driver would misread.
func (c column) selected() string {
	name := "t." + quote(c.name)
	switch page := c.codePage(); {
	case c.typeName == "geometry", c.typeName == "geography":
		return "CAST(" + name + " AS varbinary(max))"
	case c.typeName == "hierarchyid", page != "" && page != western:
		return "CAST(" + name + " AS nvarchar(max))"
	}
	return name
}

// parameter binds a key value as exactly the column's type. Any other type
// could compare in another order than the index, and turn the seek into a scan.
func (c column) parameter(q *statement, v row.Value) string {
	if v.IsNull() {
		return ""
	}
	name, declared := q.bind(c.argument(v)), c.typeName
	switch c.typeName {
	case "char", "varchar":
		return fmt.Sprintf("CAST(CAST(%s AS nvarchar(4000)) COLLATE %s AS varchar(8000))", name, c.collation)
	case "nchar", "nvarchar":
		declared = "nvarchar(4000)"
	case "binary", "varbinary", "timestamp":
		declared = "varbinary(8000)"
	case "decimal", "numeric":
		declared = fmt.Sprintf("%s(%d,%d)", c.typeName, c.precision, c.scale)
	case "time", "datetime2", "datetimeoffset":
		declared = fmt.Sprintf("%s(%d)", c.typeName, c.scale)
	}
	return "CAST(" + name + " AS " + declared + ")"
}

// argument is a value in a form that the server converts exactly, whatever the login's language.
func (c column) argument(v row.Value) any {
	switch v.Kind() {
	case row.Bool, row.Int16, row.Int32, row.Int64:
		return v.Int()
	case row.Float32, row.Float64:
		return v.Float()
	case row.Bytes:
		return []byte(v.Str())
	case row.UUID:
		return swapGUID([]byte(v.Str()))
	case row.Timestamp:
		return v.UTC().Format("2006-01-02T15:04:05.9999999")
	case row.TimestampTZ:
		return v.UTC().Format("2006-01-02T15:04:05.9999999-07:00")
	}
	return string(row.AppendText(nil, v))
}

// swapGUID converts between SQL Server's byte order and the RFC's.
func swapGUID(b []byte) []byte {
	return append(append(make([]byte, 0, 16), b[3], b[2], b[1], b[0], b[5], b[4], b[7], b[6]), b[8:]...)
}

// cell takes a value from the driver without the copy that scanning into *any makes.
type cell struct{ value any }

// Scan implements sql.Scanner.
func (c *cell) Scan(v any) error {
	c.value = v
	return nil
}

// decoder reads the columns of one table or change table, for both snapshot and log.
type decoder struct {
	table  string
	wanted []row.Column
	fields []field
}

// field is one selected column.
type field struct {
	cell
	column column
	typ    row.Type
	index  int  // in the row
	exact  bool // the column has the wanted type
}

func (d *decoder) add(index int, c column) {
	typ := c.rowType()
	d.fields = append(d.fields, field{column: c, typ: typ, index: index, exact: typ.Equal(d.wanted[index].Type)})
}

func (d *decoder) selectList() string {
	list := make([]string, len(d.fields))
	for i, f := range d.fields {
		list[i] = f.column.selected()
	}
	return strings.Join(list, ", ")
}

// targets lists what to scan into: first, then the fields.
func (d *decoder) targets(first ...any) []any {
	for i := range d.fields {
		first = append(first, &d.fields[i].cell)
	}
	return first
}

// decode stores the scanned values in r.
func (d *decoder) decode(r row.Row) (bad *problem.Error) {
	for i := range d.fields {
		f := &d.fields[i]
		v, ok := decodeValue(&f.typ, f.value)
		if ok && !f.exact && !v.IsNull() {
			v, ok = capture.Retype(v, &d.wanted[f.index].Type)
		}
		if r[f.index] = v; !ok {
			bad = cmp.Or(bad, problem.New("mssql.value", "%s: a value of column %s (%s) cannot be read as %s", d.table, f.column.name, f.column.typeName, d.wanted[f.index].Type).
				WithFix("if the column's type changed, apply the pipeline again; if it is encrypted, leave it out"))
		}
	}
	return bad
}

// decodeValue converts what the driver gave, or returns it as Text or Bytes.
func decodeValue(t *row.Type, value any) (row.Value, bool) {
	switch v := value.(type) {
	case nil:
		return row.Value{}, true
	case int64:
		if t.Kind.IsInt() && t.Kind.Fits(v) {
			return row.NewInt(t.Kind, v), true
		}
	case string:
		return row.NewString(row.Text, v), t.Kind == row.Text
	case bool:
		if t.Kind == row.Bool {
			return row.NewBool(v), true
		}
	case float64:
		if t.Kind.IsFloat() {
			return row.NewFloat(t.Kind, v), true
		}
	case time.Time:
		if out, ok := decodeTime(t.Kind, v); ok {
			return out, true
		}
	case []byte:
		return decodeBytes(t, v)
	}
	return row.NewString(row.Text, fmt.Sprint(value)), false
}

func decodeBytes(t *row.Type, b []byte) (row.Value, bool) {
	switch {
	case t.Kind == row.UUID && len(b) == 16:
		return row.NewString(row.UUID, row.Borrow(swapGUID(b))), true
	case t.Kind == row.Decimal:
		if v, err := row.Parse(t, row.Borrow(b)); err == nil {
			return v, true
		}
	}
	return row.NewString(row.Bytes, string(b)), t.Kind == row.Bytes
}

func decodeTime(k row.Kind, t time.Time) (row.Value, bool) {
	days, seconds := row.FloorDiv(t.Unix(), 24*60*60)
	switch k {
	case row.Date:
		return row.NewInt(k, days), true
	case row.Time:
		return row.NewInt(k, seconds*1e9+int64(t.Nanosecond())), true
	case row.Timestamp:
		return row.NewInstant(k, t.Unix(), int32(t.Nanosecond())), true
	case row.TimestampTZ:
		_, offset := t.Zone()
		return row.NewInstant(k, t.Unix(), int32(t.Nanosecond())).InZone(offset / 60), true
	}
	return row.Value{}, false
}
