// Package fn holds ksqlDB's types, operators, functions and aggregates, as
// expressions of package expr. It knows no syntax.
//
// Invariant: no expression fails for a row. Where ksqlDB logs an error and
// gives NULL, as for a division by zero, the result here is NULL too. An
// expression is not finished until it is settled: see Settled.Settle.
package fn

import (
	"fmt"
	"slices"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// The types without parameters.
var (
	Boolean   = row.Of(row.Bool)
	Int       = row.Of(row.Int32)
	BigInt    = row.Of(row.Int64)
	Double    = row.Of(row.Float64)
	String    = row.Of(row.Text)
	Bytes     = row.Of(row.Bytes)
	Date      = row.Of(row.Date)
	Time      = row.Type{Kind: row.Time, Precision: 3}
	Timestamp = row.Type{Kind: row.Timestamp, Precision: 3}
)

// MaxPrecision bounds the digits of a DECIMAL, declared or computed.
const MaxPrecision = 1000

var typeNames = map[row.Kind]string{
	row.Null: "NULL", row.Bool: "BOOLEAN", row.Int32: "INTEGER", row.Int64: "BIGINT", row.Float64: "DOUBLE", row.Text: "STRING", row.Bytes: "BYTES",
	row.Date: "DATE", row.Time: "TIME", row.Timestamp: "TIMESTAMP", row.Decimal: "DECIMAL", row.Array: "ARRAY", row.Object: "STRUCT",
}

// Decimal returns the type DECIMAL(precision, scale).
func Decimal(precision, scale int) row.Type {
	if precision > MaxPrecision {
		fault.Type("cast the operands to a DECIMAL with fewer digits, or to DOUBLE", "a DECIMAL may have at most %d digits, not %d", MaxPrecision, precision)
	}
	return row.Type{Kind: row.Decimal, Precision: precision, Scale: scale}
}

// Quote returns a name in backticks.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// TypeName spells a type as a statement would.
func TypeName(t row.Type) string {
	switch t.Kind {
	case row.Decimal:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case row.Array:
		return "ARRAY<" + TypeName(*t.Elem) + ">"
	case row.Object:
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = Quote(f.Name) + " " + TypeName(f.Type)
		}
		return "STRUCT<" + strings.Join(fields, ", ") + ">"
	}
	return typeNames[t.Kind]
}

// numbers lists the kinds of number. Each converts unasked to those after it.
var numbers = []row.Kind{row.Int32, row.Int64, row.Decimal, row.Float64}

func isNumber(k row.Kind) bool   { return slices.Contains(numbers, k) }
func isTemporal(k row.Kind) bool { return k == row.Date || k == row.Time || k == row.Timestamp }

func widens(from, to row.Kind) bool {
	return isNumber(from) && slices.Index(numbers, from) < slices.Index(numbers, to)
}

// asDecimal returns the DECIMAL that holds an integer type's values, or else t.
func asDecimal(t row.Type) row.Type {
	switch t.Kind {
	case row.Int32:
		return Decimal(10, 0)
	case row.Int64:
		return Decimal(19, 0)
	}
	return t
}

// common returns the type that values of both types convert to unasked.
func common(a, b row.Type) (row.Type, bool) {
	if a.Kind == row.Null || widens(a.Kind, b.Kind) || a.Kind == row.Date && b.Kind == row.Timestamp {
		a, b = b, a
	}
	switch {
	case b.Kind == row.Null || a.Equal(b):
		return a, true
	case a.Kind == row.Decimal && isNumber(b.Kind):
		b = asDecimal(b)
		scale := max(a.Scale, b.Scale)
		return Decimal(max(a.Precision-a.Scale, b.Precision-b.Scale)+scale, scale), true
	case a.Kind == row.Array && b.Kind == row.Array:
		elem, ok := common(*a.Elem, *b.Elem)
		return row.ArrayOf(elem), ok
	case a.Kind == row.Object && b.Kind == row.Object:
		a.Fields = slices.Clone(a.Fields)
		for _, f := range b.Fields {
			var ok bool
			if i := row.Index(a.Fields, f.Name); i < 0 {
				a.Fields = append(a.Fields, f)
			} else if a.Fields[i].Type, ok = common(a.Fields[i].Type, f.Type); !ok {
				return a, false
			}
		}
		return a, true
	}
	return a, widens(b.Kind, a.Kind) || a.Kind == row.Timestamp && b.Kind == row.Date
}

func text(s string) row.Value    { return row.NewString(row.Text, s) }
func double(f float64) row.Value { return row.NewFloat(row.Float64, f) }

// integer returns n as an INT or a BIGINT, wrapping around as Java does.
func integer(k row.Kind, n int64) row.Value {
	if k == row.Int32 {
		n = int64(int32(n))
	}
	return row.NewInt(k, n)
}
