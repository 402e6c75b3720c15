package fn

import (
	"strconv"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/num"
)

// Text returns a STRING constant.
func Text(s string) *expr.Expr { return expr.Of(text(s)) }

// Number returns a number as it is written: a DOUBLE if it has an exponent, a
// DECIMAL if it has a point, and else the first of INT, BIGINT and DECIMAL that holds it.
func Number(written string) *expr.Expr {
	if n, err := strconv.ParseInt(written, 10, 64); err == nil {
		if row.Int32.Fits(n) {
			return expr.Of(row.NewInt(row.Int32, n))
		}
		return expr.Of(row.NewInt(row.Int64, n))
	}
	if strings.ContainsAny(written, "eE") {
		if f, err := strconv.ParseFloat(written, 64); err == nil {
			return expr.Of(double(f))
		}
	} else if v := parseDecimal(row.Of(row.Decimal), written); !v.IsNull() {
		whole, _, _ := strings.Cut(strings.TrimPrefix(v.String(), "-"), ".")
		return expr.Const(Decimal(len(whole)+num.Scale(v), num.Scale(v)), v)
	}
	badLiteral(written, "number", "write digits, as in 42, 4.2 or 4.2E1, within the range of a DOUBLE")
	return nil
}

func badLiteral(written, what, fix string) {
	fault.Raise(problem.New("sql.bad_literal", "%.40q is not a valid %s", written, what).WithFix("%s", fix))
}

// toward reads a constant as the sort of thing that t is: text as a number, a boolean or a time.
func toward(t row.Type, e *expr.Expr) *expr.Expr {
	v, constant := e.Constant()
	if !constant || v.Kind() != row.Text {
		return e
	}
	var read row.Value
	switch {
	case isNumber(t.Kind):
		return Number(strings.TrimSpace(v.Str()))
	case t.Kind == row.Bool:
		read = parseBoolean(v.Str())
	case isTemporal(t.Kind):
		read = parseISO(t.Kind, v.Str())
	default:
		return e
	}
	if read.IsNull() {
		badLiteral(v.Str(), TypeName(t), "write it like 'true', '2024-02-29', '13:45:00' or '2024-02-29T13:45:00.000'")
	}
	return expr.Const(t, read)
}

// unify converts the alternatives of a construct such as CASE to one type.
func unify(construct string, list []*expr.Expr) []*expr.Expr {
	var t row.Type
	for _, e := range list {
		wider, ok := common(t, e.Type)
		if !ok {
			fault.Type("cast one to the other's type", "%s cannot match %s with %s", construct, TypeName(t), TypeName(e.Type))
		}
		t = wider
	}
	if t.Kind == row.Null {
		fault.Type("cast one of them, as in CAST(NULL AS STRING)", "%s has only NULLs, and so no type", construct)
	}
	unified := make([]*expr.Expr, len(list))
	for i, e := range list {
		unified[i] = as(e, t)
	}
	return unified
}

// unifyLiterals is unify for IN and ARRAY, where constants follow the first item that has a type.
func unifyLiterals(construct string, list []*expr.Expr) []*expr.Expr {
	var first row.Type
	read := make([]*expr.Expr, len(list))
	for i, e := range list {
		if first.Kind == row.Null {
			first = e.Type
		}
		if _, constant := e.Constant(); constant && first.Kind == row.Text && (isNumber(e.Type.Kind) || e.Type.Kind == row.Bool) {
			e = Cast(e, String)
		}
		read[i] = toward(first, e)
	}
	return unify(construct, read)
}

// Assign returns an expression that reads no column as the value of a column of type t, or reports that t cannot hold all of it.
func Assign(t row.Type, e *expr.Expr) (row.Value, bool) {
	// A large value is not folded to a constant, and so is computed here.
	return assign(t, e.Type, e.Compile(nil)())
}

func assign(t, from row.Type, v row.Value) (row.Value, bool) {
	switch {
	case v.IsNull():
		return v, true
	case t.Kind >= row.Array && t.Kind == from.Kind:
		return assignItems(t, from, v)
	case isTemporal(t.Kind) && from.Kind == row.Text:
		return toward(t, expr.Of(v)).Constant()
	}
	wider, ok := common(t, from)
	if exact := wider.Equal(t); !ok || !exact && t.Kind != row.Decimal {
		return v, false
	}
	converted, _ := as(expr.Const(from, v), t).Constant()
	if t.Kind != row.Decimal {
		return converted, !converted.IsNull()
	}
	back, _ := as(expr.Const(t, converted), from).Constant()
	return converted, row.Compare(back, v) == 0
}

// assignItems matches a struct's fields by name. One that t lacks would be lost.
func assignItems(t, from row.Type, v row.Value) (row.Value, bool) {
	items := make(row.Row, len(t.Fields))
	if t.Kind == row.Array {
		items = make(row.Row, v.Len())
	}
	for i, item := range v.Items() {
		place, to, of := i, t.Elem, from.Elem
		if t.Kind == row.Object {
			if place = row.Index(t.Fields, from.Fields[i].Name); place < 0 {
				return v, false
			}
			to, of = &t.Fields[place].Type, &from.Fields[i].Type
		}
		var ok bool
		if items[place], ok = assign(*to, *of, item); !ok {
			return v, false
		}
	}
	return row.NewList(t.Kind, items...), true
}
