package format_test

import (
	"flag"
	"math"
	"math/big"
	"os"
	"testing"

	"pgregory.net/rapid"

	"braid/pkg/row"
)

// TestMain seeds the properties. -rapid.seed still overrides that.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var awkwardNames = []string{"id", "ID", "a b", "a_b", "a-b", "a_b_2", "1st", "", "größe", "名前", "string", "x.y", `q"\`, "before", "after", "op"}

func genColumns(t *rapid.T, least, depth int) []row.Column {
	names := rapid.SliceOfNDistinct(rapid.SampledFrom(awkwardNames), least, 5, rapid.ID).Draw(t, "names")
	columns := make([]row.Column, len(names))
	for i, name := range names {
		columns[i] = row.Column{Name: name, Type: genType(t, depth), NotNull: rapid.Bool().Draw(t, "not null")}
	}
	return columns
}

func genType(t *rapid.T, depth int) row.Type {
	var kinds []row.Kind
	for k := row.Bool; k < row.Array || k <= row.Object && depth < 3; k++ {
		kinds = append(kinds, k)
	}
	typ := row.Type{Kind: rapid.SampledFrom(rapid.Permutation(kinds).Draw(t, "kinds")).Draw(t, "kind")}
	switch typ.Kind {
	case row.Decimal:
		if typ.Precision = rapid.IntRange(0, 40).Draw(t, "precision"); typ.Precision > 0 {
			typ.Scale = rapid.IntRange(-3, 20).Draw(t, "scale")
		}
	case row.Text:
		typ.Flavor = rapid.SampledFrom([]row.Flavor{"", row.Char, row.CIText, row.Enum, row.XML, row.Opaque}).Draw(t, "flavor")
		if typ.Flavor == row.Enum {
			typ.Labels = rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b,c", "", "é"}), 0, 3).Draw(t, "labels")
		}
	case row.JSON:
		typ.Flavor = rapid.SampledFrom([]row.Flavor{"", row.JSONB}).Draw(t, "flavor")
	case row.Time, row.TimeTZ, row.Timestamp, row.TimestampTZ:
		typ.Precision = rapid.IntRange(0, 9).Draw(t, "digits")
	case row.Array:
		return row.ArrayOf(genType(t, depth+1))
	case row.Object:
		typ.Fields = genColumns(t, 0, depth+1)
	}
	return typ
}

func genRow(t *rapid.T, columns []row.Column, nulls bool) row.Row {
	r := make(row.Row, len(columns))
	for i := range columns {
		if !nulls && columns[i].NotNull || !rarely(t) {
			r[i] = genValue(t, &columns[i].Type)
		}
	}
	return r
}

func rarely(t *rapid.T) bool { return rapid.IntRange(0, 7).Draw(t, "rarely") == 3 }

func between(t *rapid.T, least, most int64) int64 { return rapid.Int64Range(least, most).Draw(t, "n") }

func genValue(t *rapid.T, typ *row.Type) row.Value {
	special := func(texts ...string) row.Value { return parse(t, *typ, rapid.SampledFrom(texts).Draw(t, "special")) }
	// nanos is below limit, and usually has no more digits than the type.
	nanos := func(limit int64) int64 {
		n := between(t, 0, limit)
		if rarely(t) {
			return n
		}
		return n - n%int64(math.Pow10(9-typ.Precision))
	}
	switch k := typ.Kind; k {
	case row.Bool:
		return row.NewBool(rapid.Bool().Draw(t, "bool"))
	case row.Int16, row.Int32, row.Int64:
		most := int64(math.MaxInt64) >> (64 - 16<<(k-row.Int16))
		return row.NewInt(k, between(t, -most-1, most))
	case row.Float32, row.Float64:
		if rarely(t) {
			return special("NaN", "Infinity", "-Infinity", "-0")
		}
		return row.NewFloat(k, rapid.Float64().Draw(t, "float"))
	case row.Decimal:
		if rarely(t) {
			return special("NaN", "Infinity", "-Infinity", "-128", "1.28", "-9223372036854775808", "1e40")
		}
		digits, _ := new(big.Int).SetString(rapid.StringMatching(`-?[0-9]{1,45}`).Draw(t, "digits"), 10)
		if typ.Precision == 0 {
			return row.NewBigDecimal(digits, int(between(t, 0, 30)))
		}
		return row.NewBigDecimal(digits.Rem(digits, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(typ.Precision)), nil)), typ.Scale)
	case row.Text:
		return row.NewString(k, rapid.String().Draw(t, "text"))
	case row.JSON:
		return special(`null`, `"x"`, `{"a": [1.50, 2],  "a": "\u00e9"}`, ` 1`)
	case row.Bytes:
		return row.NewString(k, string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
	case row.UUID:
		return row.NewString(k, string(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "uuid")))
	case row.Date:
		if rarely(t) {
			return special("infinity", "-infinity", "4713-01-01 BC", "5874897-12-31", "9000000-01-01")
		}
		return row.NewInt(k, between(t, -1e6, 1e7))
	case row.Time:
		return row.NewInt(k, nanos(86400e9))
	case row.TimeTZ:
		return row.NewTimeTZ(nanos(86400e9), int32(between(t, -57599, 57599)))
	case row.Timestamp, row.TimestampTZ:
		if rarely(t) {
			return special("infinity", "-infinity", "4713-01-01 00:00:00 BC", "294276-12-31 23:59:59.999999", "9999-12-31 23:59:59.9999999", "294247-01-10 04:00:25.2")
		}
		v := row.NewInstant(k, between(t, -1e11, 3e11), int32(nanos(1e9-1)))
		if k == row.TimestampTZ {
			v = v.InZone(int(between(t, -840, 840)))
		}
		return v
	case row.Interval:
		if rarely(t) {
			return special("infinity", "-infinity", "-0.5 seconds", "1 mon -1 day")
		}
		return row.NewInterval(rapid.Int32().Draw(t, "months"), rapid.Int32().Draw(t, "days"), between(t, -1e18, 1e18))
	case row.Object:
		return row.NewList(k, genRow(t, typ.Fields, false)...)
	}
	return genArray(t, typ.Elem)
}

func genArray(t *rapid.T, elem *row.Type) row.Value {
	size := int(between(t, 0, 3))
	line := func() row.Value {
		columns := make([]row.Column, size)
		for i := range columns {
			columns[i].Type = *elem
		}
		return row.NewList(row.Array, genRow(t, columns, true)...)
	}
	v := line()
	if elem.Kind < row.Array && size > 0 {
		if rarely(t) {
			v = row.NewList(row.Array, v, line())
		}
		if rarely(t) {
			v = v.From(int(between(t, -5, 5)))
		}
	}
	return v
}
