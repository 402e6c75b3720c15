package fn

import (
	"encoding/base64"
	"math"
	"math/big"
	"strconv"
	"strings"

	"braid/pkg/format"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

// conversion changes one value that is not NULL. It gives NULL, or raises a problem, if it cannot.
type conversion func(row.Value) row.Value

// Cast returns CAST(e AS to), which is never e itself.
func Cast(e *expr.Expr, to row.Type) *expr.Expr {
	if e.Type.Kind == row.Null {
		return expr.Const(to, row.Value{})
	}
	convert := converter(e.Type, to)
	if convert == nil {
		fault.Type("go by way of STRING, or use a function such as FROM_UNIXTIME or TO_BYTES", "cannot cast %s to %s", TypeName(e.Type), TypeName(to))
	}
	return expr.Lenient("CAST", to, func(a row.Row) row.Value { return convert(a[0]) }, e)
}

// as is Cast, unless e has that type already.
func as(e *expr.Expr, to row.Type) *expr.Expr {
	if e.Type.Equal(to) {
		return e
	}
	return Cast(e, to)
}

// converter returns nil if there is no such cast.
func converter(from, to row.Type) conversion {
	switch f, t := from.Kind, to.Kind; {
	case from.Equal(to):
		return func(v row.Value) row.Value { return v }
	case f == row.Time && t == row.Text: // ksqlDB leaves out the milliseconds
		return func(v row.Value) row.Value {
			return text(row.Borrow(appendISO(nil, row.NewInt(f, v.Int()-v.Int()%1e9))))
		}
	case t == row.Text && f != row.Bytes:
		return func(v row.Value) row.Value { return text(row.Borrow(AppendText(nil, from, v))) }
	case f == row.Text:
		return parser(to)
	case isNumber(f) && isNumber(t):
		return func(v row.Value) row.Value { return toNumber(to, v) }
	case f == row.Date && t == row.Timestamp, f == row.Timestamp && isTemporal(t):
		return func(v row.Value) row.Value { return temporal(t, v.UTC()) }
	case f == row.Array && t == row.Array:
		return arrayConverter(converter(*from.Elem, *to.Elem))
	case f == row.Object && t == row.Object:
		return structConverter(from, to)
	}
	return nil
}

func (c conversion) orNull(v row.Value) row.Value {
	if v.IsNull() {
		return v
	}
	return c(v)
}

func arrayConverter(convert conversion) conversion {
	if convert == nil {
		return nil
	}
	return func(v row.Value) row.Value {
		var items []byte
		for _, item := range v.Items() {
			items = row.Append(items, convert.orNull(item))
		}
		return row.Packed(row.Array, v.Len(), items)
	}
}

// structConverter matches fields by name. One that the value lacks is NULL.
func structConverter(from, to row.Type) conversion {
	places, converters := make([]int, len(to.Fields)), make([]conversion, len(to.Fields))
	for i, f := range to.Fields {
		if places[i] = row.Index(from.Fields, f.Name); places[i] < 0 {
			continue
		}
		if converters[i] = converter(from.Fields[places[i]].Type, f.Type); converters[i] == nil {
			return nil
		}
	}
	return func(v row.Value) row.Value {
		var items []byte
		for i, place := range places {
			items = row.Append(items, converters[i].orNull(expr.Item(v, place)))
		}
		return row.Packed(row.Object, len(places), items)
	}
}

// toNumber converts as Java does: fractions are cut off, integers wrap around, and doubles stop at an integer's bounds.
func toNumber(to row.Type, v row.Value) row.Value {
	switch k := v.Kind(); {
	case k == row.Float64 && to.Kind.IsInt():
		return saturated(to.Kind, v.Float())
	case k == row.Decimal && to.Kind.IsInt():
		return wrapped(to.Kind, num.Round(v, 0, num.Truncate))
	case to.Kind.IsInt():
		return integer(to.Kind, v.Int())
	case k == row.Decimal && to.Kind == row.Float64:
		return double(num.Float(v, row.Float64))
	case to.Kind == row.Float64:
		return double(float64(v.Int()))
	case k == row.Float64:
		return parseDecimal(to, strconv.FormatFloat(v.Float(), 'e', -1, 64))
	case k.IsInt():
		v = num.Int(v.Int())
	}
	return num.Fit(v, to.Precision, to.Scale)
}

func saturated(k row.Kind, f float64) row.Value {
	most := int64(math.MaxInt64)
	if k == row.Int32 {
		most = math.MaxInt32
	}
	switch {
	case math.IsNaN(f):
		return row.NewInt(k, 0)
	case f >= float64(most):
		return row.NewInt(k, most)
	case f <= float64(-most-1):
		return row.NewInt(k, -most-1)
	}
	return row.NewInt(k, int64(f))
}

// wrapped returns the low bits of a whole decimal.
func wrapped(k row.Kind, whole row.Value) row.Value {
	if n, _, small := whole.Small(); small {
		return integer(k, n)
	}
	n, _, _ := whole.Big()
	return integer(k, int64(n.And(n, new(big.Int).SetUint64(math.MaxUint64)).Uint64()))
}

// parseDecimal rounds to t's scale, unless t has no precision.
func parseDecimal(t row.Type, s string) row.Value {
	v, err := row.Parse(&t, s)
	switch {
	case err != nil || !v.IsFinite():
		return row.Value{}
	case t.Precision == 0:
		return v
	}
	return num.Fit(v, t.Precision, t.Scale)
}

// parseBoolean takes any start of true, yes, false or no, and gives NULL for the rest.
func parseBoolean(s string) row.Value {
	s = strings.ToLower(strings.TrimSpace(s))
	for i, word := range []string{"true", "yes", "false", "no"} {
		if s != "" && strings.HasPrefix(word, s) {
			return row.NewBool(i < 2)
		}
	}
	return row.Value{}
}

func parser(to row.Type) conversion {
	switch {
	case to.Kind == row.Bool:
		return func(v row.Value) row.Value { return row.NewBool(parseBoolean(v.Str()).Bool()) }
	case to.Kind == row.Decimal:
		return func(v row.Value) row.Value { return parseDecimal(to, v.Str()) }
	case isTemporal(to.Kind):
		return func(v row.Value) row.Value { return parseISO(to.Kind, v.Str()) }
	case isNumber(to.Kind):
		return func(v row.Value) row.Value {
			parsed, _ := row.Parse(&to, v.Str()) // NULL if it fails
			return parsed
		}
	}
	return nil
}

// AppendText appends a value as ksqlDB prints it. Bytes are in base64, and NULL is "null".
func AppendText(dst []byte, t row.Type, v row.Value) []byte {
	switch v.Kind() {
	case row.Null:
		return append(dst, "null"...)
	case row.Bool:
		return strconv.AppendBool(dst, v.Bool())
	case row.Float64:
		return format.AppendJavaDouble(dst, v.Float())
	case row.Bytes:
		return base64.StdEncoding.AppendEncode(dst, []byte(v.Str()))
	case row.Date, row.Time, row.Timestamp:
		return appendISO(dst, v)
	case row.Array:
		dst = append(dst, '[')
		for i, item := range v.Items() {
			if i > 0 {
				dst = append(dst, ", "...)
			}
			dst = AppendText(dst, *t.Elem, item)
		}
		return append(dst, ']')
	case row.Object:
		dst = append(dst, "Struct{"...)
		separator := ""
		for i, item := range v.Items() {
			if f := t.Fields[i]; !item.IsNull() {
				dst, separator = AppendText(append(dst, separator+f.Name+"="...), f.Type, item), ","
			}
		}
		return append(dst, '}')
	}
	return row.AppendText(dst, v)
}
