package format

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"braid/pkg/row"
)

var (
	decimalType = row.Of(row.Decimal)
	wholeType   = row.Type{Kind: row.Decimal, Precision: 19}
)

// convert gives v, of type from, in type to, if nothing is lost by that.
func convert(from, to *row.Type, v row.Value) (row.Value, bool) {
	switch k := v.Kind(); {
	case k == row.Null:
		return v, true
	case k == row.Array && to.Kind == row.Array:
		return convertArray(from, to, v, convert)
	case k == row.Object && to.Kind == row.Object:
		return convertObject(from, to, v, row.Index, convert)
	case k == row.Decimal && to.Kind == row.Decimal:
		return fitDecimal(to, v)
	case k == to.Kind:
		return v, true
	case k.IsInt() && to.Kind.IsInt():
		return row.NewInt(to.Kind, v.Int()), to.Kind.Fits(v.Int())
	case k.IsFloat() && to.Kind.IsFloat():
		out := row.NewFloat(to.Kind, v.Float())
		return out, row.NewFloat(k, out.Float()) == v
	case k.IsNumber() && to.Kind.IsNumber():
		return convertNumber(to, v)
	case k.IsInstant() && to.Kind.IsInstant():
		return convertInstant(to.Kind, v)
	case k == row.Text:
		out, err := parseExactly(to, v.Str())
		return out, err == nil
	case to.Kind == row.JSON:
		return jsonOf(from, v), true
	case to.Kind == row.Text && k == row.Bool:
		return row.NewString(row.Text, strconv.FormatBool(v.Bool())), true
	case to.Kind == row.Text && k != row.Object:
		return row.NewString(row.Text, v.String()), true
	}
	return v, false
}

// conversion is convert or coerce.
type conversion func(from, to *row.Type, v row.Value) (row.Value, bool)

func convertArray(from, to *row.Type, v row.Value, convert conversion) (row.Value, bool) {
	var items []byte
	for _, item := range v.Items() {
		itemFrom, itemTo := from.Elem, to.Elem
		if item.Kind() == row.Array && itemFrom.Kind != row.Array { // a further dimension
			itemFrom, itemTo = from, to
		}
		item, ok := convert(itemFrom, itemTo, item)
		if !ok {
			return v, false
		}
		items = row.Append(items, item)
	}
	return row.Packed(row.Array, v.Len(), items).From(v.Lower()), true
}

// convertObject matches members by name. One that v lacks is NULL.
func convertObject(from, to *row.Type, v row.Value, find func([]row.Column, string) int, convert conversion) (row.Value, bool) {
	members := make(row.Row, len(to.Fields))
	for i, item := range v.Items() {
		at := i
		if name := from.Fields[i].Name; i >= len(to.Fields) || to.Fields[i].Name != name {
			at = find(to.Fields, name)
		}
		if at < 0 {
			continue
		}
		var ok bool
		if members[at], ok = convert(&from.Fields[i].Type, &to.Fields[at].Type, item); !ok {
			return v, false
		}
	}
	return row.NewList(row.Object, members...), true
}

// convertNumber goes by way of the shortest digits, so the float 0.1 and the decimal 0.1 are equal.
func convertNumber(to *row.Type, v row.Value) (row.Value, bool) {
	text := v.String()
	out, err := parseExactly(to, text)
	if err != nil || to.Kind != row.Float32 && to.Kind != row.Float64 {
		return out, err == nil
	}
	return out, sameDigits(text, out)
}

func sameDigits(text string, float row.Value) bool {
	before, _ := row.Parse(&decimalType, text)
	after, _ := row.Parse(&decimalType, float.String())
	return row.Compare(before, after) == 0
}

// convertInstant takes a time without a zone as UTC, and a date as its midnight.
func convertInstant(to row.Kind, v row.Value) (row.Value, bool) {
	const day = nanosPerDay / 1e9
	seconds, nanos := v.Instant()
	switch {
	case v.IsInfinite():
		return row.NewInstant(to, seconds, 0), true
	case v.Kind() == row.Date:
		return row.NewInstant(to, seconds*day, 0), true
	case to == row.Date:
		return row.NewInt(to, seconds/day), seconds%day == 0 && nanos == 0 && v.Zone() == 0
	}
	return row.NewInstant(to, seconds, nanos), v.Zone() == 0
}

// fitDecimal gives v the scale of t, if t has one and holds v without rounding.
func fitDecimal(t *row.Type, v row.Value) (row.Value, bool) {
	if t.Precision <= 0 || !v.IsFinite() {
		return v, true
	}
	want := max(t.Scale, 0)
	n, scale, small := v.Small()
	// JSON often leaves out the zeros that end a fraction.
	for ; small && scale < want && max(n, -n) < 1e17 && want <= row.MaxScale; v = row.NewDecimal(n, scale) {
		n, scale = n*10, scale+1
	}
	if !small || scale != want {
		if want > row.MaxScale {
			return v, false
		}
		digits, scale, _ := v.Big()
		factor := row.Pow10(max(want-scale, scale-want))
		if want >= scale {
			digits.Mul(digits, factor)
		} else if _, rest := digits.QuoRem(digits, factor, new(big.Int)); rest.Sign() != 0 {
			return v, false
		}
		v = row.NewBigDecimal(digits, want)
	}
	return v, hasDigits(v, t.Precision-min(t.Scale, 0))
}

// parseExactly reads text as a value of type t. Unlike SQL's casts, it does
// not round an exact number, or drop a time of day or a zone.
func parseExactly(t *row.Type, text string) (row.Value, error) {
	v, err := fromString(t, text)
	ok := err == nil
	switch k := t.Kind; {
	case k.IsInt() && !ok: // such as 1.0 or 1e3
		if v, err = parseExactly(&wholeType, text); err == nil {
			return fromString(t, v.String())
		}
	case !ok:
	case k == row.Decimal:
		v, ok = fitDecimal(t, v)
	case k.IsFloat():
		// A fraction takes the nearest float, as it did for its writer. A whole number must fit.
		const alwaysExact = 1 << 24
		ok = math.Abs(v.Float()) < alwaysExact || strings.ContainsAny(text, ".eE") || sameDigits(text, v)
	case k == row.JSON:
		ok = jx.Valid([]byte(text))
	case k == row.Date || k == row.Timestamp:
		zoned, _ := row.Parse(&row.Type{Kind: row.TimestampTZ}, text)
		same, whole := convertInstant(k, zoned)
		ok = whole && same == v
	case k == row.Time:
		zoned, _ := row.Parse(&row.Type{Kind: row.TimeTZ}, text)
		ok = zoned == row.NewTimeTZ(v.Int(), 0)
	}
	if !ok {
		return v, notA(t)
	}
	return v, nil
}

// Convert gives a value that is no array or object in another type, if nothing is lost by that.
func Convert(to *row.Type, v row.Value) (row.Value, bool) { return convert(nil, to, v) }
