package starrocks

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"braid/pkg/mysqldb"
	"braid/pkg/row"
)

// StarRocks rounds, cuts or zeroes many a value that does not fit, even in strict mode, so each is converted here.

// class is a family of StarRocks types.
type class uint8

const (
	// unsupported is BITMAP, HLL, VARBINARY and the like, which JSON cannot fill.
	unsupported class = iota
	boolean
	integer
	decimal
	float
	text
	date
	datetime
	// nested is JSON, ARRAY, MAP and STRUCT.
	nested
)

const (
	longestText = 1 << 20
	mostDigits  = 38
)

// column is one of a table's.
type column struct {
	name, declared string
	class          class
	// size is an integer's or a float's bits, a decimal's digits, or a text's bytes.
	size, scale  int
	notNull, key bool
	// filled says that StarRocks has a value for it when a load has none.
	filled bool
	// merge is an aggregate table's function for the column.
	merge string
}

var typeForm = regexp.MustCompile(`^([a-z]*)\w*(?:\((\d+)(?:, ?(\d+))?\))?`)

func parseColumn(name, declared string) column {
	c := column{name: name, declared: strings.ToUpper(declared)}
	m := typeForm.FindStringSubmatch(strings.ToLower(declared))
	c.size, _ = strconv.Atoi(m[2])
	c.scale, _ = strconv.Atoi(m[3])
	switch base := m[1]; base {
	case "boolean":
		c.class = boolean
	case "tinyint", "smallint", "int", "bigint", "largeint":
		c.class, c.size = integer, map[string]int{"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64, "largeint": 128}[base]
	case "float", "double":
		c.class, c.size = float, map[string]int{"float": 32, "double": 64}[base]
	case "decimal", "decimalv":
		c.class = decimal
	case "char", "varchar", "string":
		if c.class = text; c.size == 0 {
			c.size = 65533
		}
	case "date":
		c.class = date
	case "datetime":
		c.class = datetime
	case "json", "array", "map", "struct":
		c.class = nested
	}
	return c
}

// definition declares a column that holds all values of a type that StarRocks can. Floats and decimals cannot be in a primary key.
func definition(c row.Column, inKey bool) string {
	declared := fmt.Sprintf("VARCHAR(%d)", longestText)
	switch t := c.Type; {
	case t.Kind == row.Bool, t.Kind.IsInt(), t.Kind == row.Date, t.Kind.IsFloat() && !inKey:
		declared = map[row.Kind]string{
			row.Bool: "BOOLEAN", row.Int16: "SMALLINT", row.Int32: "INT", row.Int64: "BIGINT", row.Date: "DATE", row.Float32: "FLOAT", row.Float64: "DOUBLE",
		}[t.Kind]
	case t.Kind == row.Decimal && t.Precision > 0 && t.Precision <= mostDigits && t.Scale <= t.Precision && !inKey:
		declared = fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case (t.Kind == row.Timestamp || t.Kind == row.TimestampTZ) && t.Precision <= 6:
		declared = "DATETIME"
	case t.Kind == row.UUID:
		declared = "VARCHAR(36)"
	case inKey:
		declared = "VARCHAR(65533)"
	}
	if inKey {
		declared += " NOT NULL"
	}
	return mysqldb.Quote(c.Name) + " " + declared
}

// takes reports whether some values of a kind fit the column.
func (c *column) takes(k row.Kind) bool {
	switch c.class {
	case boolean, integer, decimal, float:
		return k >= row.Bool && k <= row.Text
	case date, datetime:
		return k == row.Text || k.IsInstant()
	case nested:
		return k == row.JSON || k == row.Array || k == row.Object
	}
	return c.class == text
}

// blank is JSON for a value that the column accepts.
func (c *column) blank() string {
	switch {
	case !c.notNull:
		return "null"
	case c.class == text:
		return `""`
	case c.class == date, c.class == datetime:
		return `"1970-01-01"`
	case c.class == nested && strings.HasPrefix(c.declared, "ARRAY"):
		return "[]"
	case c.class == nested:
		return "{}"
	}
	return "0"
}

// fromText returns a value that append writes as it would the one that StarRocks printed.
func (c *column) fromText(printed []byte) row.Value {
	switch {
	case printed == nil:
		return row.Value{}
	case c.class == nested:
		return row.NewString(row.JSON, row.Borrow(printed))
	}
	return row.NewString(row.Text, row.Borrow(printed))
}

const inexact = "does not convert exactly"

// append adds a value as a JSON member, or says why the column cannot hold it. Equal values give equal bytes.
func (f *field) append(dst []byte, v row.Value) (_ []byte, why string) {
	dst = append(dst, f.member...)
	fits := true
	switch {
	case v.IsNull() && f.notNull:
		return dst, "is NULL, which it does not allow"
	case v.IsNull():
		return append(dst, "null"...), ""
	case f.class == text:
		s := f.textOf(v)
		if len(s) > f.size {
			return dst, "has too many bytes"
		}
		return row.AppendJSONString(dst, s), ""
	case f.class == nested:
		dst, fits = row.AppendJSON(dst, f.from, v), v.Kind() != row.Array || v.Lower() == 1
	case f.class == boolean:
		if v.Kind() != row.Bool {
			v, fits = reread(row.Bool, v)
		}
		dst = strconv.AppendBool(dst, v.Bool())
	case f.class == date, f.class == datetime:
		dst, fits = f.appendTime(dst, v)
	case f.class == float:
		dst, fits = f.appendFloat(dst, asNumber(v))
	default:
		dst, fits = f.appendExact(dst, asNumber(v))
	}
	if !fits {
		return dst, inexact
	}
	return dst, ""
}

func (f *field) textOf(v row.Value) string {
	switch k := v.Kind(); {
	case k == row.Text, k == row.JSON:
		return v.Str()
	case k == row.Bytes:
		return base64.StdEncoding.EncodeToString([]byte(v.Str()))
	case k == row.Bool, k == row.Object, k == row.Array && v.Lower() == 1:
		return row.Borrow(row.AppendJSON(nil, f.from, v))
	}
	return v.String()
}

// reread converts a value by way of its text.
func reread(to row.Kind, v row.Value) (row.Value, bool) {
	t := row.Of(to)
	v, err := row.Parse(&t, v.String())
	return v, err == nil
}

func asNumber(v row.Value) row.Value {
	if v.Kind() == row.Bool {
		return row.NewInt(row.Int16, v.Int())
	}
	return v
}

func (c *column) appendTime(dst []byte, v row.Value) (_ []byte, fits bool) {
	if v.Kind() == row.Text {
		if v, fits = reread(row.TimestampTZ, v); !fits {
			return dst, false
		}
	}
	if v.IsInfinite() {
		return dst, false
	}
	at, layout, step := v.UTC(), `"2006-01-02 15:04:05.999999"`, time.Microsecond
	if c.class == date {
		layout, step = `"2006-01-02"`, 24*time.Hour
	}
	return at.AppendFormat(dst, layout), at.Year() >= 0 && at.Year() <= 9999 && at.Truncate(step).Equal(at)
}

// appendFloat takes a number whose digits are those that the nearest float is printed with.
func (c *column) appendFloat(dst []byte, v row.Value) (_ []byte, fits bool) {
	var f float64
	if v.Kind() == row.Float32 && c.size == 32 || v.Kind() == row.Float64 && c.size == 64 {
		f, fits = v.Float(), true
	} else if given, isNumber := reread(row.Decimal, v); isNumber {
		f, _ = strconv.ParseFloat(given.String(), c.size) // too large a number gives an infinity
		printed, _ := reread(row.Decimal, row.NewString(row.Text, strconv.FormatFloat(f, 'g', -1, c.size)))
		fits = row.Compare(given, printed) == 0
	}
	return strconv.AppendFloat(dst, f, 'g', -1, c.size), fits && !math.IsNaN(f) && !math.IsInf(f, 0)
}

// appendExact writes what a 64-bit integer cannot hold as a string, since StarRocks may read such a JSON number as a double.
func (c *column) appendExact(dst []byte, v row.Value) (_ []byte, fits bool) {
	if c.class == integer && c.size <= 64 && v.Kind().IsInt() {
		n := v.Int()
		return strconv.AppendInt(dst, n, 10), n>>(c.size-1) == n>>63
	}
	if v.Kind() != row.Decimal {
		if v, fits = reread(row.Decimal, v); !fits {
			return dst, false
		}
	}
	if n, scale, small := v.Small(); small && c.class == decimal && scale == c.scale {
		return append(row.AppendText(append(dst, '"'), v), '"'), c.size >= 18 || max(n, -n) < int64(math.Pow10(c.size))
	}
	n, scale, finite := v.Big()
	if !finite {
		return dst, false
	}
	if _, rest := n.QuoRem(n.Mul(n, row.Pow10(c.scale)), row.Pow10(scale), new(big.Int)); rest.Sign() != 0 {
		return dst, false
	}
	if c.class == integer && c.size <= 64 {
		dst, fits = c.appendExact(dst, row.NewInt(row.Int64, n.Int64()))
		return dst, fits && n.IsInt64()
	}
	fits = c.class == integer && n.BitLen() < c.size || c.class == decimal && n.CmpAbs(row.Pow10(c.size)) < 0
	return append(row.AppendText(append(dst, '"'), row.NewBigDecimal(n, c.scale)), '"'), fits
}
