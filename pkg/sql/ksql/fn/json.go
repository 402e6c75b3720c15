package fn

import (
	"math"
	"regexp"

	"braid/pkg/row"
	"braid/pkg/sql/expr"
	"braid/pkg/sql/jsontext"
)

var (
	jsonPath = regexp.MustCompile(`^\$(?:\.[^.\[\]]+|\[\d+\])*$`)
	jsonStep = regexp.MustCompile(`[^.\[\]]+`)
)

func isJSON(v row.Value, kind string) bool {
	return jsontext.TypeOf(v.Str()) == kind && jsontext.Valid(v.Str())
}

// ofJSON builds a function that is NULL unless its argument is JSON of one kind.
func ofJSON(kind string, t row.Type, f func(s string) row.Value) builder {
	return gives(t, func(a row.Row) row.Value {
		if !isJSON(a[0], kind) {
			return row.Value{}
		}
		return f(a[0].Str())
	})
}

func (l library) addJSON() {
	const str = row.Text
	l.add("EXTRACTJSONFIELD", takes(str, str), func(name string, args []*expr.Expr) *expr.Expr {
		path := expr.ConstantText(args[1], "a JSON path")
		if !jsonPath.MatchString(path) {
			badLiteral(path, "JSON path", "write it like '$.order.lines[0].sku'")
		}
		steps := expr.Const(row.ArrayOf(String), texts(jsonStep.FindAllString(path[1:], -1)))
		return expr.OrNull(name, func(a []*expr.Expr) *expr.Expr { return expr.Call("#>>", expr.Cast(a[0], row.Of(row.JSON)), a[1]) }, args[0], steps)
	})
	l.add("IS_JSON_STRING", takes(str), givesAlways(Boolean, func(a row.Row) row.Value { return row.NewBool(jsontext.Valid(a[0].Str())) }))
	l.add("JSON_ARRAY_LENGTH", takes(str), ofJSON("array", Int, func(s string) row.Value { return integer(row.Int32, int64(jsontext.Len(s))) }))
	l.add("JSON_KEYS", takes(str), ofJSON("object", row.ArrayOf(String), func(s string) row.Value {
		var keys row.Row
		for key := range jsontext.Members(s) {
			keys = append(keys, text(key))
		}
		return distinct(keys, everything)
	}))
	l.add("JSON_ARRAY_CONTAINS", takes(str, anything), func(name string, args []*expr.Expr) *expr.Expr {
		t := args[1].Type
		if t.Kind >= row.Array {
			noForm(name, args, name+" with a value that is no array or struct")
		}
		return givesAlways(Boolean, func(a row.Row) row.Value {
			return row.NewBool(isJSON(a[0], "array") && jsontext.Contains(a[0].Str(), "["+string(appendJSON(nil, t, a[1]))+"]"))
		})(name, args)
	})
	l.add("TO_JSON_STRING", takes(anything), func(name string, args []*expr.Expr) *expr.Expr {
		t := args[0].Type
		return givesAlways(String, func(a row.Row) row.Value { return text(row.Borrow(appendJSON(nil, t, a[0]))) })(name, args)
	})
}

// appendJSON writes times, bytes and doubles that are not finite as strings.
func appendJSON(dst []byte, t row.Type, v row.Value) []byte {
	switch k := v.Kind(); {
	case k >= row.Array:
		brackets := "[]"
		if k == row.Object {
			brackets = "{}"
		}
		dst = append(dst, brackets[0])
		for i, item := range v.Items() {
			if i > 0 {
				dst = append(dst, ',')
			}
			of := t.Elem
			if k == row.Object {
				dst, of = append(row.AppendJSONString(dst, t.Fields[i].Name), ':'), &t.Fields[i].Type
			}
			dst = appendJSON(dst, *of, item)
		}
		return append(dst, brackets[1])
	case k >= row.Text || k == row.Float64 && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return row.AppendJSONString(dst, row.Borrow(AppendText(nil, t, v)))
	}
	return AppendText(dst, t, v)
}
