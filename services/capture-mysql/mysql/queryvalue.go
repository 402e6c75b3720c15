package mysql

import (
	"database/sql/driver"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"braid/pkg/keyset"
	"braid/pkg/mysqldb"
	"braid/pkg/row"
)

// selected returns the expression that reads a column exactly. The server prints a FLOAT, or a DOUBLE with a scale, rounded.
func (c *column) selected() string {
	if c.code == typeFloat || c.code == typeDouble {
		return "CAST(" + mysqldb.Quote(c.name) + " AS DOUBLE)"
	}
	return mysqldb.Quote(c.name)
}

// fromQuery is fromLog for what the driver gives.
func (t *sqlType) fromQuery(given driver.Value, m *memory) (v row.Value, ok bool) {
	switch given := given.(type) {
	case nil:
		return row.Value{}, true
	case int64:
		if t.kind == row.Decimal {
			return row.NewDecimal(given, 0), true
		}
		if t.kind.IsInt() {
			return row.NewInt(t.kind, given), true
		}
	case float64:
		if t.kind.IsFloat() {
			return row.NewFloat(t.kind, given), true
		}
	case []byte:
		if !t.kind.IsInt() && !t.kind.IsFloat() {
			return t.fromText(given, m)
		}
	}
	// The column's type has just changed, so the table is about to be copied again.
	return row.NewString(row.Text, ""), false
}

func (t *sqlType) fromText(text []byte, m *memory) (v row.Value, ok bool) {
	switch t.kind {
	case row.Decimal:
		return parseDecimal(text)
	case row.Date, row.Timestamp, row.TimestampTZ:
		n := numbersIn(text)
		return civil{n[0], n[1], n[2], n[3], n[4], n[5], n[6]}.value(t.kind)
	case row.Interval:
		n := numbersIn(text)
		clock := civil{hour: n[0], minute: n[1], second: n[2], micros: n[6]}.clock()
		if len(text) > 0 && text[0] == '-' {
			clock = -clock
		}
		return row.NewInterval(0, 0, clock), true
	case row.JSON:
		if !utf8.Valid(text) {
			return bytesOf(text), false
		}
		return row.NewString(row.JSON, row.Borrow(text)), true
	}
	return t.fromBytes(text, m)
}

// numbersIn reads up to six numbers of a date or time, and in the last place its microseconds.
func numbersIn(text []byte) (numbers [7]int) {
	place, unit := 0, 100_000
	for i, c := range text {
		switch digit := int(c - '0'); {
		case c == '.':
			place = 6
		case digit <= 9 && place == 6:
			numbers[6], unit = numbers[6]+digit*unit, unit/10
		case digit <= 9:
			numbers[place] = numbers[place]*10 + digit
		case i > 0 && place < 5:
			place++
		}
	}
	return numbers
}

// keyColumn is a column of the key, in the order of its index.
type keyColumn struct {
	*column
	descending bool
	// at is its place among the selected columns, and inKey in a key.
	at, inKey int
	// rankAt is where an enum's or a set's number is selected, by which the server sorts it.
	rankAt int
}

// bookmark returns the value that a range keeps of a row. Text stays in the column's own bytes, which may not come back from Unicode.
func (k *keyColumn) bookmark(given []driver.Value, values row.Row) row.Value {
	raw, isBytes := given[k.at].([]byte)
	switch rank, isRank := given[k.rankAt].([]byte); {
	case k.isLabelled() && isRank:
		v, _ := parseDecimal(rank)
		return v
	case k.kind == row.Text && isBytes:
		return bytesOf(raw)
	}
	return values[k.at]
}

// mark returns the place of a bookmark, or of a key's value.
func (k *keyColumn) mark(v row.Value) keyset.Mark {
	name := mysqldb.Quote(k.name)
	m := keyset.MarkOf(name, k.literal(v), k.descending)
	if rank, _, _ := v.Small(); k.code == typeEnum && v.Kind() == row.Decimal {
		// The server seeks in an enum only for equality.
		m.Past = "FALSE"
		var later []string
		for n := range int64(len(k.labels)) + 1 {
			if n != rank && n < rank == k.descending {
				later = append(later, strconv.FormatInt(n, 10))
			}
		}
		if later != nil {
			m.Past = name + " IN (" + strings.Join(later, ", ") + ")"
		}
	}
	return m
}

// literal writes a value so that the server compares it exactly, and by the column's index.
func (c *column) literal(v row.Value) string {
	inHex := "X'" + hex.EncodeToString([]byte(v.Str())) + "'"
	switch kind := v.Kind(); {
	case kind == row.Bytes && c.code == typeBit:
		return strconv.FormatUint(bigEndian([]byte(v.Str())), 10)
	case kind == row.Bytes && c.charsetName != binaryCharset:
		return "CONVERT(" + inHex + " USING " + mysqldb.Quote(c.charsetName) + ") COLLATE " + mysqldb.Quote(c.collation)
	case kind == row.Text && c.kind == row.Text && c.charsetName != binaryCharset:
		return "CONVERT(_utf8mb4 " + inHex + " USING " + mysqldb.Quote(c.charsetName) + ") COLLATE " + mysqldb.Quote(c.collation)
	case kind == row.Bytes:
		return inHex
	case kind == row.Bool:
		return strconv.FormatBool(v.Bool())
	case kind.IsInstant():
		return mysqldb.Literal(civilOf(v).text(kind != row.Date))
	case kind == row.Interval:
		_, _, micros := v.Interval()
		return mysqldb.Literal(clockText(micros))
	case kind.IsFloat() && math.Abs(v.Float()) <= math.MaxFloat64:
		return strconv.FormatFloat(v.Float(), 'e', -1, 64)
	case kind.IsInt(), kind == row.Decimal && strings.Trim(v.String(), "-.0123456789") == "":
		return v.String()
	}
	return mysqldb.Literal(v.String())
}
