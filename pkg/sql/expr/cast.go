package expr

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/jsontext"
	"braid/pkg/sql/num"
)

const opCast = "cast"

// conversion changes one value that is not NULL.
type conversion func(row.Value) row.Value

func unchanged(v row.Value) row.Value { return v }

// Cast converts e as CAST does. Casts to json keep a typed object or array as it is.
func Cast(e *Expr, to row.Type) *Expr {
	from := e.Type
	switch {
	case from.Equal(to):
		return e
	case e.untyped() && e.value.IsNull():
		return Const(to, row.Value{})
	case e.untyped():
		return castLiteral(e.value, to)
	case isShaped(from) && to.Kind == row.JSON && (from.Flavor != row.JSONB || to.Flavor == row.JSONB):
		return ToJSON(e, to.Flavor)
	case isShaped(from):
		return Cast(flatten(e), to)
	}
	convert := converter(from, to)
	if convert == nil {
		fault.Type("go by way of text, as in x::text::"+to.String(), "cannot cast %s to %s", typeName(from), typeName(to))
	}
	cast := Map(opCast, to, e, convert)
	if lossless(from, to) {
		cast.markLossless()
	}
	return cast
}

func castLiteral(v row.Value, to row.Type) *Expr {
	convert := converter(textType, to)
	if convert == nil || fault.Try(func() { v = convert(v) }) != nil {
		fix := "write it as PostgreSQL prints that type"
		switch {
		case to.Flavor == row.Enum:
			fix = problem.Suggest(v.Str(), to.Labels)
		case to.Kind.IsInstant():
			fix = "write a fixed moment, such as '2024-02-29 13:45:00': a view cannot depend on the current time"
		}
		fault.Raise(problem.New("sql.bad_literal", "%q is not a valid %s", v.Str(), typeName(to)).WithFix("%s", fix))
	}
	return Const(to, v)
}

func lossless(from, to row.Type) bool {
	if from.Kind.IsInt() && (to.Kind.IsInt() && to.Kind >= from.Kind || to.Kind == row.Decimal && to.Precision == 0) {
		return true
	}
	if from.Kind == row.Decimal {
		return to.Kind == row.Decimal && to.Precision == 0
	}
	return to.Equal(textType) && (from.Kind.IsInt() || from.Kind == row.Text || from.Kind == row.UUID || from.Kind == row.Date)
}

// converter returns nil if there is no such cast.
func converter(from, to row.Type) conversion {
	switch {
	case to.Kind == row.Text:
		return toText(from, to)
	case from.Kind == row.Text && to.Kind != row.Object:
		return fromText(to)
	case from.Kind.IsNumber() && to.Kind.IsNumber():
		return toNumber(to)
	case from.Kind == row.Bool && to.Kind == row.Int32:
		return func(v row.Value) row.Value { return row.NewInt(row.Int32, v.Int()) }
	case from.Kind == row.Int32 && to.Kind == row.Bool:
		return func(v row.Value) row.Value { return row.NewBool(v.Int() != 0) }
	case from.Kind == row.JSON && to.Kind == row.JSON:
		return fromText(to)
	case from.Flavor == row.JSONB && (to.Kind.IsNumber() || to.Kind == row.Bool):
		return fromJSONScalar(to)
	case from.Kind == row.Array && to.Kind == row.Array:
		return elementwise(converter(*from.Elem, *to.Elem))
	}
	return temporalConverter(from.Kind, to)
}

// elementwise applies convert to the items of an array of any dimensions.
func elementwise(convert conversion) conversion {
	if convert == nil {
		return nil
	}
	var apply conversion
	apply = func(v row.Value) row.Value {
		if v.IsNull() {
			return v
		}
		if v.Kind() != row.Array {
			return convert(v)
		}
		var items []byte
		for _, item := range v.Items() {
			items = row.Append(items, apply(item))
		}
		return row.Packed(row.Array, v.Len(), items).From(v.Lower())
	}
	return apply
}

func trimPadding(v row.Value) row.Value { return text(strings.TrimRight(v.Str(), " ")) }

func inUTC(v row.Value) row.Value { return v.InZone(0) }

// printer returns what gives a value's text, as PostgreSQL would send it to a client.
func printer(t row.Type) conversion {
	switch {
	case t.Kind == row.Text:
		return unchanged
	case t.Kind == row.Object || t.Kind == row.Array && (t.Elem.Kind == row.Object || isShaped(*t.Elem)):
		return nil
	case t.Kind == row.JSON && t.Flavor == row.JSONB:
		return func(v row.Value) row.Value { return text(jsontext.Normalize(v.Str())) }
	}
	return func(v row.Value) row.Value { return text(inUTC(v).String()) }
}

func toText(from, to row.Type) conversion {
	switch {
	case to.Flavor == row.Enum:
		return func(v row.Value) row.Value {
			if v.Kind() != row.Text || !slices.Contains(to.Labels, v.Str()) {
				fault.Value("a value is not one of the enum's labels")
			}
			return v
		}
	case from.Flavor == row.Char && to.Flavor != row.Char:
		return trimPadding
	case from.Kind == row.Bool:
		return func(v row.Value) row.Value { return text(string(row.AppendJSON(nil, nil, v))) }
	}
	return printer(from)
}

func fromText(to row.Type) conversion {
	finish := unchanged
	switch {
	case to.Kind == row.JSON:
		finish = func(v row.Value) row.Value {
			if !jsontext.Valid(v.Str()) {
				fault.Value("a value is not valid JSON")
			}
			if to.Flavor == row.JSONB {
				return jsonText(jsontext.Normalize(v.Str()))
			}
			return v
		}
	case to.Kind == row.Array && (to.Elem.Kind == row.JSON || to.Elem.Kind == row.Text):
		finish = elementwise(converter(textType, *to.Elem))
	case to.Kind == row.Array:
		if finish = elementwise(converter(*to.Elem, *to.Elem)); finish == nil {
			finish = unchanged
		}
	case to.Kind == row.Decimal || to.Kind >= row.Date && to.Kind <= row.TimestampTZ:
		finish = converter(to, to)
	}
	return func(v row.Value) row.Value {
		parsed, err := row.Parse(&to, v.Str())
		if err != nil {
			fault.Value("a value is not a valid %s", to)
		}
		if to.Kind.IsFloat() && parsed.Float() == 0 {
			if digits, _, _ := strings.Cut(strings.ToLower(v.Str()), "e"); strings.ContainsAny(digits, "123456789") {
				fault.Range(to)
			}
		}
		return finish(parsed)
	}
}

func fromJSONScalar(to row.Type) conversion {
	want, read := "boolean", fromText(to)
	if to.Kind != row.Bool {
		parse, convert := fromText(row.Of(row.Decimal)), toNumber(to)
		want, read = "number", func(v row.Value) row.Value { return convert(parse(v)) }
	}
	return func(v row.Value) row.Value {
		switch got := jsontext.TypeOf(v.Str()); got {
		case "null":
			return row.Value{}
		case want:
		default:
			fault.Value("cannot cast a jsonb %s to %s", got, to)
		}
		return read(v)
	}
}

func checkedInt(k row.Kind, n int64, ok bool) row.Value {
	if !ok || !k.Fits(n) {
		fault.Range(k)
	}
	return row.NewInt(k, n)
}

func toNumber(to row.Type) conversion {
	k := to.Kind
	switch {
	case k.IsInt():
		return func(v row.Value) row.Value {
			switch {
			case v.Kind() == row.Decimal:
				n, ok := num.ToInt(v)
				return checkedInt(k, n, ok)
			case v.Kind().IsFloat():
				f := math.RoundToEven(v.Float())
				return checkedInt(k, int64(f), f >= math.MinInt64 && f < math.MaxInt64)
			}
			return checkedInt(k, v.Int(), true)
		}
	case k.IsFloat():
		return func(v row.Value) row.Value {
			switch {
			case v.Kind() == row.Decimal:
				return row.NewFloat(k, num.Float(v, k))
			case v.Kind().IsFloat():
				return checkedFloat(k, v.Float(), math.IsInf(v.Float(), 0), v.Float() == 0)
			}
			return row.NewFloat(k, float64(v.Int()))
		}
	}
	return func(v row.Value) row.Value {
		if v.Kind().IsInt() {
			v = num.Int(v.Int())
		} else if v.Kind().IsFloat() {
			v = num.FromFloat(v.Float(), v.Kind())
		}
		if to.Precision > 0 {
			return num.Fit(v, to.Precision, to.Scale)
		}
		return v
	}
}

// Truncate cuts text, or each text in an array, to the length of a varchar(n),
// and pads a char(n) to it.
func Truncate(e *Expr, length int) *Expr {
	pad := e.Type.Flavor == row.Char || e.Type.Kind == row.Array && e.Type.Elem.Flavor == row.Char
	return Map(fmt.Sprintf("length_%d", length), e.Type, e, elementwise(func(v row.Value) row.Value {
		s := v.Str()[:offset(v.Str(), int64(length))]
		if pad {
			s += strings.Repeat(" ", length-utf8.RuneCountInString(s))
		}
		return text(s)
	}))
}

func typeName(t row.Type) string {
	switch {
	case t.Kind == row.Null:
		return "unknown"
	case isShaped(t):
		return string(t.Flavor)
	case t.Kind == row.Object:
		return "record"
	}
	return t.String()
}
