package mysql

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/row"
	"braid/services/sql-sink/table"
)

const (
	// byBytes is the collation under which only the same text is equal. utf8mb4_bin ignores trailing spaces.
	byBytes      = "utf8mb4_0900_bin"
	microseconds = 6
	mostDigits   = 65
	mostScale    = 30
	// keyBytes is the size of InnoDB's longest key.
	keyBytes = 3072
	zeroDate = "0000-00-00"
)

func (d *dialect) TypeOf(t row.Type, keys int) string {
	precision := ""
	if t.Precision > 0 {
		precision = fmt.Sprintf("(%d)", t.Precision)
	}
	switch k := t.Kind; {
	case k <= row.Float64:
		return [...]string{row.Bool: "tinyint(1)", row.Int16: "smallint", row.Int32: "int", row.Int64: "bigint", row.Float32: "float", row.Float64: "double"}[k]
	case k == row.Decimal && t.Precision > 0 && t.Precision <= mostDigits && t.Scale >= 0 && t.Scale <= min(mostScale, t.Precision):
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case k == row.UUID:
		return "char(36)"
	case k == row.Date:
		return "date"
	case k == row.Time && t.Precision <= microseconds:
		return "time" + precision
	case (k == row.Timestamp || k == row.TimestampTZ) && t.Precision <= microseconds:
		return "datetime" + precision
	case k == row.Bytes && keys > 0:
		return fmt.Sprintf("varbinary(%d)", keyBytes/keys)
	case k == row.Bytes:
		return "longblob"
	case keys > 0:
		return fmt.Sprintf("varchar(%d) COLLATE %s", keyBytes/4/keys, byBytes)
	}
	// MySQL refuses to compare columns of two collations, so follow the user's other tables.
	if collation, _ := d.collation.Load().(string); strings.HasPrefix(collation, "utf8mb4_") {
		return "longtext COLLATE " + collation
	}
	return "longtext CHARACTER SET utf8mb4"
}

// declared is a row of information_schema.COLUMNS.
type declared struct {
	name, charset, collation                 string
	chars, bytes, precision, scale, fraction int
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

// describeType sets how values go in and out of a column.
func describeType(c *table.Column, d declared) {
	unsigned := strings.Contains(c.SQL, " unsigned")
	switch {
	case integerBits[d.name] > 0:
		describeInteger(c, integerBits[d.name], unsigned)
	case d.name == "bit":
		describeInteger(c, d.precision, true)
		c.Adapt, c.Select = bitsAsNumber, plusZero
	case d.name == "year":
		c.Type, c.Notation, c.Select = row.Of(row.Int16), table.Number, plusZero
		c.Write = func(dst []byte, v row.Value) ([]byte, bool) {
			// Any other would be taken for the last two digits of a year.
			return fmt.Appendf(dst, "%04d", v.Int()), v.Int() == 0 || v.Int() > 1900
		}
		c.Read = func(dst, text []byte) []byte { return fmt.Appendf(dst, "%04s", text) }
	case d.name == "decimal":
		c.Type, c.Notation, c.Select = row.Type{Kind: row.Decimal, Precision: d.precision, Scale: d.scale}, table.Number, plusZero
		c.Write = writeDecimal
	case d.name == "float", d.name == "double":
		describeFloat(c, d)
	case d.name == "date", d.name == "datetime", d.name == "timestamp", d.name == "time":
		describeTime(c, d)
	case d.name == "json":
		c.HoldParsedJSON(writeNumber)
		c.Echo = func(literal string) string {
			// Some releases read a fraction as the double beside the nearest.
			if strings.Contains(literal, "e+") || strings.Contains(literal, "e-") {
				return "CAST(" + literal + " AS JSON)"
			}
			return ""
		}
	case d.charset != "":
		describeText(c, d)
	default:
		c.Type, c.Notation, c.MostBytes, c.Read = row.Of(row.Bytes), table.Hex, d.bytes, hex.AppendEncode
		c.Write = func(dst []byte, v row.Value) ([]byte, bool) {
			// BINARY pads with zeros.
			return hex.AppendEncode(dst, []byte(v.Str())), d.name != "binary" || len(v.Str()) == d.bytes
		}
	}
}

// plusZero reads a number without ZEROFILL's padding.
func plusZero(column string) string { return column + " + 0" }

func describeInteger(c *table.Column, bits int, unsigned bool) {
	c.Notation, c.Type = table.Number, row.Of(row.Int64)
	least, most := int64(-1)<<(bits-1), int64(math.MaxInt64)>>(64-bits)
	switch {
	case unsigned && bits == 64:
		c.Type = row.Type{Kind: row.Decimal, Precision: 20}
		c.Write = func(dst []byte, v row.Value) ([]byte, bool) {
			out := row.AppendText(dst, v)
			_, err := strconv.ParseUint(row.Borrow(out[len(dst):]), 10, 64)
			return out, err == nil
		}
		return
	case unsigned:
		least, most = 0, 2*most+1
	case bits <= 16:
		c.Type.Kind = row.Int16
	case bits <= 32:
		c.Type.Kind = row.Int32
	}
	c.Least, c.Most = least, most
}

func bitsAsNumber(v row.Value) row.Value {
	if v.Kind() != row.Bytes || len(v.Str()) > 8 {
		return v
	}
	return row.NewBigDecimal(new(big.Int).SetBytes([]byte(v.Str())), 0)
}

// writeDecimal refuses NaN and the infinities.
func writeDecimal(dst []byte, v row.Value) ([]byte, bool) {
	return row.AppendText(dst, v), v.IsFinite()
}

// describeFloat writes and reads doubles, as MySQL prints only six digits of a FLOAT.
func describeFloat(c *table.Column, d declared) {
	c.Type, c.Notation = row.Of(row.Float64), table.Number
	if d.name == "float" {
		c.Type.Kind = row.Float32
	}
	rounds := strings.Contains(c.SQL, ",")
	c.Select = func(column string) string { return "CAST(" + column + " AS DOUBLE)" }
	c.Write = func(dst []byte, v row.Value) ([]byte, bool) {
		f := v.Float()
		if rounds {
			if kept, _ := row.Parse(&c.Type, strconv.FormatFloat(f, 'f', d.scale, 64)); kept != v {
				return dst, false
			}
		}
		return strconv.AppendFloat(dst, f, 'e', -1, 64), !math.IsNaN(f) && !math.IsInf(f, 0)
	}
	c.Read = func(dst, text []byte) []byte {
		f, _ := strconv.ParseFloat(row.Borrow(text), 64) // the server wrote it
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
}

func describeTime(c *table.Column, d declared) {
	c.Read = func(dst, text []byte) []byte {
		if bytes.IndexByte(text, '.') >= 0 {
			text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
		}
		return append(dst, text...)
	}
	if d.name == "time" {
		const longest = (838*3600 + 59*60 + 59) * 1e6
		c.Type = row.Type{Kind: row.Interval, Precision: d.fraction}
		c.Write = func(dst []byte, v row.Value) ([]byte, bool) {
			months, days, micros := v.Interval()
			return row.AppendText(dst, v), months == 0 && days == 0 && micros >= -longest && micros <= longest && c.HoldsNanos(micros*1000)
		}
		return
	}
	zero := zeroDate + " 00:00:00"
	if c.Type = (row.Type{Kind: row.Timestamp, Precision: d.fraction}); d.name == "date" {
		c.Type.Kind, zero = row.Date, zeroDate
	}
	c.Write = func(dst []byte, v row.Value) ([]byte, bool) {
		if v.IsInfinite() {
			return append(dst, zero...), v.Int() == row.NegInfinity
		}
		t := v.UTC()
		if d.name == "timestamp" {
			return row.AppendText(dst, v), t.Unix() >= 1 && t.Unix() <= math.MaxInt32
		}
		return row.AppendText(dst, v), t.Year() >= 1 && t.Year() <= 9999
	}
}

func describeText(c *table.Column, d declared) {
	c.Type = row.Of(row.Text)
	switch d.name {
	case "char":
		c.Type.Flavor, c.MostChars = row.Char, d.chars
	case "varchar":
		c.MostChars = d.chars
	case "enum", "set":
		describeLabels(c, d.name == "set")
	default:
		if c.MostChars = d.chars; strings.HasPrefix(d.charset, "utf8") {
			c.MostBytes = d.bytes
		}
	}
	if d.collation == byBytes && d.name == "varchar" {
		c.SQL += " COLLATE " + byBytes
	}
	// Even under byBytes, an index may hold only a prefix.
	c.Exact = func(column string) string { return "CAST(CONVERT(" + column + " USING utf8mb4) AS BINARY)" }
	if !slices.Contains([]string{"utf8mb4", "utf8mb3", "utf8", "latin1", "ascii"}, d.charset) {
		// Some of the others have one code for several characters.
		c.Echo = func(literal string) string { return "CONVERT(" + literal + " USING " + d.charset + ")" }
	}
}

var (
	label     = regexp.MustCompile(`'((?:[^']|'')*)'`)
	unescaper = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

// describeLabels takes only labels as they are declared, and a SET's in their order. MySQL would also take another case, or a number.
func describeLabels(c *table.Column, several bool) {
	var labels []string
	for _, m := range label.FindAllStringSubmatch(c.SQL, -1) {
		labels = append(labels, unescaper.Replace(m[1]))
	}
	c.Write = func(dst []byte, v row.Value) ([]byte, bool) {
		// The catalog has a question mark for each character of four bytes.
		chosen := []string{strings.Map(func(r rune) rune {
			if r > 0xffff {
				return '?'
			}
			return r
		}, v.Str())}
		if several && chosen[0] == "" {
			return dst, true
		} else if several {
			chosen = strings.Split(chosen[0], ",")
		}
		left := labels
		for _, one := range chosen {
			at := slices.Index(left, one)
			if at < 0 {
				return dst, false
			}
			left = left[at+1:]
		}
		return append(dst, v.Str()...), true
	}
}

var numeric = row.Of(row.Decimal)

// writeNumber writes one of JSON, which MySQL keeps as a 64-bit integer or else as a double.
func writeNumber(dst []byte, text string) ([]byte, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.AppendInt(dst, n, 10), true
	} else if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return append(dst, text...), true
	}
	f, err := strconv.ParseFloat(text, 64)
	out := strconv.AppendFloat(dst, f, 'e', -1, 64)
	kept, _ := row.Parse(&numeric, row.Borrow(out[len(dst):]))
	given, unread := row.Parse(&numeric, text)
	return out, err == nil && unread == nil && row.Compare(kept, given) == 0
}
