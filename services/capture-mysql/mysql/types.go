package mysql

import (
	"fmt"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"braid/pkg/problem"
	"braid/pkg/row"
)

// The types, by their numbers in the log.
const (
	typeTiny      = gomysql.MYSQL_TYPE_TINY
	typeShort     = gomysql.MYSQL_TYPE_SHORT
	typeMedium    = gomysql.MYSQL_TYPE_INT24
	typeInt       = gomysql.MYSQL_TYPE_LONG
	typeBig       = gomysql.MYSQL_TYPE_LONGLONG
	typeYear      = gomysql.MYSQL_TYPE_YEAR
	typeFloat     = gomysql.MYSQL_TYPE_FLOAT
	typeDouble    = gomysql.MYSQL_TYPE_DOUBLE
	typeDecimal   = gomysql.MYSQL_TYPE_NEWDECIMAL
	typeBit       = gomysql.MYSQL_TYPE_BIT
	typeDate      = gomysql.MYSQL_TYPE_DATE
	typeTime      = gomysql.MYSQL_TYPE_TIME2
	typeDatetime  = gomysql.MYSQL_TYPE_DATETIME2
	typeTimestamp = gomysql.MYSQL_TYPE_TIMESTAMP2
	typeChar      = gomysql.MYSQL_TYPE_STRING
	typeVarchar   = gomysql.MYSQL_TYPE_VARCHAR
	typeBlob      = gomysql.MYSQL_TYPE_BLOB
	typeEnum      = gomysql.MYSQL_TYPE_ENUM
	typeSet       = gomysql.MYSQL_TYPE_SET
	typeJSON      = gomysql.MYSQL_TYPE_JSON
	typeGeometry  = gomysql.MYSQL_TYPE_GEOMETRY
	typeVector    = gomysql.MYSQL_TYPE_VECTOR
)

// typesByName has the catalog's names.
var typesByName = map[string]byte{
	"tinyint": typeTiny, "smallint": typeShort, "mediumint": typeMedium, "int": typeInt, "bigint": typeBig, "year": typeYear,
	"float": typeFloat, "double": typeDouble, "decimal": typeDecimal, "bit": typeBit,
	"date": typeDate, "time": typeTime, "datetime": typeDatetime, "timestamp": typeTimestamp,
	"char": typeChar, "binary": typeChar, "varchar": typeVarchar, "varbinary": typeVarchar,
	"tinytext": typeBlob, "text": typeBlob, "mediumtext": typeBlob, "longtext": typeBlob,
	"tinyblob": typeBlob, "blob": typeBlob, "mediumblob": typeBlob, "longblob": typeBlob,
	"enum": typeEnum, "set": typeSet, "json": typeJSON, "vector": typeVector,
	"geometry": typeGeometry, "point": typeGeometry, "linestring": typeGeometry, "polygon": typeGeometry, "multipoint": typeGeometry,
	"multilinestring": typeGeometry, "multipolygon": typeGeometry, "geomcollection": typeGeometry,
}

const binaryCharset = "binary"

// sqlType is a column's type, as either the catalog or the log describes it.
type sqlType struct {
	code     byte
	unsigned bool
	// size is a decimal's digits, a time's digits of a second, a BIT's bits or a CHAR's bytes.
	size, scale int
	charsetName string
	labels      []string

	// These are set once its values are to be read.
	kind    row.Kind
	charset *charset
}

func (t *sqlType) isString() bool {
	return t.code == typeChar || t.code == typeVarchar || t.code == typeBlob
}

func (t *sqlType) isLabelled() bool { return t.code == typeEnum || t.code == typeSet }

// rowType returns the narrowest type that holds all the values, or one of kind Null.
func (t *sqlType) rowType() row.Type {
	switch t.code {
	case typeTiny, typeShort, typeMedium, typeInt, typeBig, typeYear:
		return t.integerType()
	case typeFloat:
		return row.Of(row.Float32)
	case typeDouble:
		return row.Of(row.Float64)
	case typeDecimal:
		return row.Type{Kind: row.Decimal, Precision: t.size, Scale: t.scale}
	case typeDate:
		return row.Of(row.Date)
	case typeTime: // it runs from -838 to 838 hours
		return row.Of(row.Interval)
	case typeDatetime:
		return row.Type{Kind: row.Timestamp, Precision: t.size}
	case typeTimestamp:
		return row.Type{Kind: row.TimestampTZ, Precision: t.size}
	case typeJSON:
		return row.Of(row.JSON)
	case typeVector:
		return row.ArrayOf(row.Of(row.Float32))
	}
	switch {
	case t.code == typeBit && t.size == 1:
		return row.Of(row.Bool)
	case t.code == typeBit, t.code == typeGeometry, t.isString() && t.charsetName == binaryCharset:
		return row.Of(row.Bytes)
	// The catalog has a question mark for any character of a label that takes four bytes.
	case t.code == typeEnum && !slices.ContainsFunc(t.labels, func(label string) bool { return strings.Contains(label, "?") }):
		return row.Type{Kind: row.Text, Flavor: row.Enum, Labels: t.labels}
	case t.isString(), t.isLabelled():
		return row.Of(row.Text)
	}
	return row.Type{}
}

func (t *sqlType) integerType() row.Type {
	switch {
	case t.code == typeTiny, t.code == typeShort && !t.unsigned:
		return row.Of(row.Int16)
	case t.code == typeBig && t.unsigned:
		return row.Type{Kind: row.Decimal, Precision: 20}
	case t.code == typeBig, t.code == typeInt && t.unsigned:
		return row.Of(row.Int64)
	}
	return row.Of(row.Int32)
}

// civil is a date and time as MySQL holds them, whether or not the calendar has that day.
type civil struct{ year, month, day, hour, minute, second, micros int }

// value returns a Date, Timestamp or TimestampTZ. The zero date sorts before all others, so it is -infinity.
func (c civil) value(kind row.Kind) (v row.Value, ok bool) {
	at := time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, c.second, 0, time.UTC)
	switch {
	case c == civil{}:
		return row.NewInt(kind, row.NegInfinity), true
	case c.month == 0 || c.day == 0 || c.day > 28 && at.Day() != c.day:
		return row.NewString(row.Text, c.text(kind != row.Date)), false
	case kind == row.Date:
		return row.NewInt(kind, at.Unix()/(24*60*60)), true
	}
	return row.NewInstant(kind, at.Unix(), int32(c.micros*1000)), true
}

func civilOf(v row.Value) civil {
	if v.IsInfinite() {
		return civil{}
	}
	at := v.UTC()
	return civil{at.Year(), int(at.Month()), at.Day(), at.Hour(), at.Minute(), at.Second(), at.Nanosecond() / 1000}
}

func (c civil) text(withClock bool) string {
	date := fmt.Sprintf("%04d-%02d-%02d", c.year, c.month, c.day)
	if !withClock {
		return date
	}
	return date + " " + clockText(c.clock())
}

// clock returns the time of day, in microseconds.
func (c civil) clock() int64 { return int64((c.hour*60+c.minute)*60+c.second)*1e6 + int64(c.micros) }

func clockText(micros int64) string {
	sign := ""
	if micros < 0 {
		sign, micros = "-", -micros
	}
	return fmt.Sprintf("%s%02d:%02d:%02d.%06d", sign, micros/3600e6, micros/60e6%60, micros/1e6%60, micros%1e6)
}

// badValue says why a column's value has no form in its row type.
func (t *sqlType) badValue(column string) *problem.Error {
	const code = "mysql.bad_value"
	switch t.kind {
	case row.Date, row.Timestamp, row.TimestampTZ:
		return problem.New(code, "column %s holds a day that the calendar lacks, such as one with a zero month", column).
			WithFix("update the row to a real date, to 0000-00-00 or to NULL")
	case row.Text:
		return problem.New(code, "column %s holds bytes that are no character of %s in Unicode", column, t.charsetName).
			WithFix("update the row, or make the column binary")
	}
	return problem.New(code, "column %s holds a value that cannot be read as %s", column, t.kind).WithFix("update the row")
}

// memory holds the text that decoding makes, in blocks that are never reused.
type memory struct{ free []byte }

// start returns room to append to, which keep then takes.
func (m *memory) start() []byte {
	if cap(m.free) < 1<<10 {
		m.free = make([]byte, 0, 32<<10)
	}
	return m.free
}

func (m *memory) keep(b []byte) string {
	if len(b) <= cap(m.free) {
		m.free = m.free[len(b):len(b)]
	}
	return row.Borrow(b)
}
