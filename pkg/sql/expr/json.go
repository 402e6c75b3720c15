package expr

import (
	"slices"
	"strconv"
	"strings"

	"braid/pkg/row"
	"braid/pkg/sql/fault"
	"braid/pkg/sql/jsontext"
)

// JSON is the flavor of an Object or Array whose SQL type is json. With
// row.JSONB it marks "shaped" JSON, whose members keep their own types. An Array
// with no flavor is a SQL array, and an Object with none is a whole row.
const JSON row.Flavor = "json"

func isShaped(t row.Type) bool {
	return (t.Kind == row.Object || t.Kind == row.Array) && t.Flavor != ""
}
func isJSON(t row.Type) bool  { return t.Kind == row.JSON || isShaped(t) }
func isArray(t row.Type) bool { return t.Kind == row.Array && t.Flavor == "" }

// FlavorOf returns the flavor that a function such as jsonb_agg is named for.
func FlavorOf(function string) row.Flavor {
	if strings.Contains(function, "jsonb") {
		return row.JSONB
	}
	return JSON
}

// textFlavor returns the flavor that JSON text has for the same SQL type.
func textFlavor(f row.Flavor) row.Flavor {
	if f == row.JSONB {
		return f
	}
	return ""
}

// flatten turns shaped JSON into JSON text, and leaves other types alone.
func flatten(e *Expr) *Expr {
	if !isShaped(e.Type) {
		return e
	}
	flavor := e.Type.Flavor
	if e.Op == "to_json" && e.Ref == nil {
		e = e.Args[0] // a whole row prints without spaces
	}
	return serialize(e, flavor)
}

func serialize(e *Expr, flavor row.Flavor) *Expr {
	t := e.Type
	return Map("json_text", row.Type{Kind: row.JSON, Flavor: textFlavor(flavor)}, e, func(v row.Value) row.Value {
		return finishJSON(appendJSON(nil, &t, v), flavor)
	})
}

func finishJSON(s []byte, flavor row.Flavor) row.Value {
	if flavor == row.JSONB {
		return jsonText(jsontext.Normalize(row.Borrow(s)))
	}
	return jsonText(row.Borrow(s))
}

// appendJSON is row.AppendJSON with the spacing of PostgreSQL's JSON builders.
func appendJSON(dst []byte, t *row.Type, v row.Value) []byte {
	switch {
	case v.IsNull() || t.Kind != row.Object && !isShaped(*t):
		return row.AppendJSON(dst, t, inUTC(v))
	case t.Flavor == row.JSONB:
		return append(dst, jsontext.Normalize(row.Borrow(row.AppendJSON(nil, t, v)))...)
	}
	brackets, comma, colon := "{}", ", ", " : "
	if t.Kind == row.Array {
		brackets = "[]"
	} else if t.Flavor == "" {
		comma, colon = ",", ":"
	}
	dst = append(dst, brackets[0])
	for i, item := range v.Items() {
		if i > 0 {
			dst = append(dst, comma...)
		}
		itemType := t.Elem
		if t.Kind == row.Object {
			dst, itemType = append(row.AppendJSONString(dst, t.Fields[i].Name), colon...), &t.Fields[i].Type
		}
		dst = appendJSON(dst, itemType, item)
	}
	return append(dst, brackets[1])
}

// ToJSON returns to_json or to_jsonb of e. Objects and arrays keep their members' types.
func ToJSON(e *Expr, flavor row.Flavor) *Expr {
	e = Typed(e)
	t := e.Type
	if t.Kind != row.Object && !isShaped(t) {
		return serialize(e, flavor)
	}
	if t.Flavor = JSON; flavor == row.JSONB {
		t.Flavor = flavor
	}
	if t.Flavor == e.Type.Flavor {
		return e
	}
	return relabel("to_json", t, e)
}

// Member prepares e to be part of a JSON value of this flavor.
func Member(e *Expr, flavor row.Flavor) *Expr {
	if e = Typed(e); e.Type.Kind == row.JSON && flavor == row.JSONB {
		return Cast(e, row.Type{Kind: row.JSON, Flavor: flavor})
	}
	return e
}

// pack returns an Object or Array of the items.
func pack(op string, t row.Type, items []*Expr) *Expr {
	return node(op, t, items, func(evals []Eval) Eval {
		var packed []byte
		return func() row.Value {
			packed = packed[:0]
			for _, eval := range evals {
				packed = row.Append(packed, eval())
			}
			return row.Packed(t.Kind, len(evals), packed)
		}
	})
}

// Object returns a whole row, or with a flavor a JSON object. Repeated names,
// which only JSON text can hold, are refused.
func Object(names []string, values []*Expr, flavor row.Flavor) *Expr {
	t := row.Type{Kind: row.Object, Flavor: flavor}
	values = each(values, func(e *Expr) *Expr { return Member(e, flavor) })
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			fault.Unsupported("give each member its own name", "an object has two members named %q", name)
		}
		t.Fields = append(t.Fields, row.Column{Name: name, Type: values[i].Type})
	}
	return pack("object", t, values)
}

func buildObject(name string, args []*Expr) *Expr {
	if len(args)%2 != 0 {
		fault.Type("give a name and a value for each member", "%s needs an even number of arguments", name)
	}
	var names []string
	var values []*Expr
	for pair := range slices.Chunk(args, 2) {
		key, constant := pair[0].Constant()
		if !constant || key.Kind() != row.Text || slices.Contains(names, key.Str()) {
			break
		}
		names, values = append(names, key.Str()), append(values, pair[1])
	}
	if len(names) > 0 && 2*len(names) == len(args) {
		return Object(names, values, FlavorOf(name))
	}
	return writeJSON(name, "{}", args)
}

func buildArray(name string, args []*Expr) *Expr {
	args = each(args, func(e *Expr) *Expr { return Member(e, FlavorOf(name)) })
	if len(args) == 0 {
		return writeJSON(name, "[]", args)
	}
	elem := args[0].Type
	for _, e := range args[1:] {
		var ok bool
		if elem, ok = sameShape(elem, e.Type); !ok {
			return writeJSON(name, "[]", args)
		}
	}
	return pack("array", row.Type{Kind: row.Array, Flavor: FlavorOf(name), Elem: &elem}, args)
}

// writeJSON builds, as text, an array of args or an object of their pairs.
func writeJSON(name, brackets string, args []*Expr) *Expr {
	flavor := FlavorOf(name)
	args = each(args, Typed)
	return node(name, row.Type{Kind: row.JSON, Flavor: textFlavor(flavor)}, args, func(evals []Eval) Eval {
		return func() row.Value {
			out := []byte(brackets[:1])
			for i, eval := range evals {
				isKey := brackets == "{}" && i%2 == 0
				if i > 0 && (isKey || brackets == "[]") {
					out = append(out, ", "...)
				}
				if isKey {
					out = appendKey(out, eval())
				} else {
					out = appendJSON(out, &args[i].Type, eval())
				}
			}
			return finishJSON(append(out, brackets[1]), flavor)
		}
	})
}

func appendKey(dst []byte, key row.Value) []byte {
	if k := key.Kind(); k == row.Null || k == row.JSON || k >= row.Array {
		fault.Value("a JSON object's key must be a scalar other than NULL")
	}
	return append(row.AppendJSONString(dst, jsontext.Unquote(string(row.AppendJSON(nil, nil, inUTC(key))))), " : "...)
}

// ObjectOfPairs returns a JSON object from a list of two-member objects: key and value.
func ObjectOfPairs(list *Expr, flavor row.Flavor) *Expr {
	valueType := &list.Type.Elem.Fields[1].Type
	return Map("object_of_pairs", row.Type{Kind: row.JSON, Flavor: textFlavor(flavor)}, list, func(v row.Value) row.Value {
		out := []byte("{ ")
		for i, pair := range v.Items() {
			if i > 0 {
				out = append(out, ", "...)
			}
			for j, part := range pair.Items() {
				if j == 0 {
					out = appendKey(out, part)
				} else {
					out = appendJSON(out, valueType, part)
				}
			}
		}
		return finishJSON(append(out, " }"...), flavor)
	})
}

// document returns e as JSON text, or nil if it is not JSON.
func document(e *Expr) *Expr {
	if !isJSON(e.Type) {
		return nil
	}
	return flatten(e)
}

var jsonbType = row.Type{Kind: row.JSON, Flavor: row.JSONB}

func (l library) addJSON() {
	l.addSpecial("json_build_object jsonb_build_object", -1, buildObject)
	l.addSpecial("json_build_array jsonb_build_array", -1, buildArray)
	l.addSpecial("to_json to_jsonb row_to_json array_to_json", 1, func(name string, args []*Expr) *Expr { return ToJSON(args[0], FlavorOf(name)) })
	l.addSpecial("-> ->> #> #>>", 2, func(name string, args []*Expr) *Expr {
		path := args[1]
		switch {
		case name[0] == '#':
			path = Cast(path, row.ArrayOf(textType))
		case path.Type.Kind.IsInt():
			path = As(path, row.Int32)
		default:
			path = As(path, row.Text)
		}
		return extractJSON(name, document(args[0]), path, strings.HasSuffix(name, ">>"))
	})
	l.addSpecial("json_extract_path jsonb_extract_path json_extract_path_text jsonb_extract_path_text", -1, func(name string, args []*Expr) *Expr {
		if len(args) < 2 {
			return nil
		}
		path := NewArray(each(args[1:], func(e *Expr) *Expr { return As(e, row.Text) }))
		return extractJSON(name, document(args[0]), path, strings.HasSuffix(name, "_text"))
	})
	inspect := func(names string, t row.Type, f func(s string) row.Value) {
		l.addSpecial(names, 1, func(name string, args []*Expr) *Expr {
			if !isJSON(args[0].Type) {
				return nil
			}
			return Map(name, t, flatten(args[0]), func(v row.Value) row.Value { return f(v.Str()) })
		})
	}
	inspect("json_typeof jsonb_typeof", textType, func(s string) row.Value { return text(jsontext.TypeOf(s)) })
	inspect("json_array_length jsonb_array_length", intType, func(s string) row.Value {
		if jsontext.TypeOf(s) != "array" {
			fault.Value("cannot get the array length of a JSON %s", jsontext.TypeOf(s))
		}
		return integer(jsontext.Len(s))
	})
	binary := func(name string, right, result row.Type, f func(a, b string) row.Value) {
		l.addSpecial(name, 2, func(name string, args []*Expr) *Expr {
			a, b := flatten(args[0]), flatten(args[1])
			if !a.Type.Equal(jsonbType) && (!a.untyped() || !b.Type.Equal(jsonbType)) || !b.untyped() && !b.Type.Equal(right) {
				return nil
			}
			return strict(name, result, func(v row.Row) row.Value { return f(v[0].Str(), v[1].Str()) }, Cast(a, jsonbType), Cast(b, right))
		})
	}
	contains := func(a, b string) row.Value {
		return row.NewBool(jsontext.Contains(jsontext.Canonical(a), jsontext.Canonical(b)))
	}
	binary("@>", jsonbType, boolType, contains)
	binary("<@", jsonbType, boolType, func(a, b string) row.Value { return contains(b, a) })
	binary("?", textType, boolType, func(a, b string) row.Value { return row.NewBool(jsontext.Has(a, b)) })
	binary("||", jsonbType, jsonbType, func(a, b string) row.Value { return jsonText(jsontext.Concat(a, b)) })
}

// extractJSON follows a key, an index or an array of either into a document.
func extractJSON(name string, doc, path *Expr, asText bool) *Expr {
	if doc == nil {
		return nil
	}
	t, binary := doc.Type, doc.Type.Flavor == row.JSONB
	if asText {
		t = textType
	}
	return strict(name, t, func(a row.Row) row.Value {
		s, found := follow(strings.TrimSpace(a[0].Str()), a[1], binary)
		if !found || asText && s == "null" {
			return row.Value{}
		}
		if binary && !strings.HasPrefix(s, `"`) {
			s = jsontext.Normalize(s)
		}
		if asText {
			return text(jsontext.Unquote(s))
		}
		return jsonText(s)
	}, doc, path)
}

func follow(s string, path row.Value, binary bool) (string, bool) {
	switch kind := jsontext.TypeOf(s); {
	case path.Kind() == row.Text:
		return jsontext.Field(s, path.Str())
	case path.Kind() == row.Int32 && binary && kind != "array" && kind != "object":
		return s, path.Int() == 0 || path.Int() == -1 // jsonb holds a scalar as an array of one
	case path.Kind() == row.Int32:
		return jsontext.Element(s, int(path.Int()))
	}
	for step := range elements(path) {
		next, found := jsontext.Field(s, step.Str())
		if i, err := strconv.Atoi(step.Str()); err == nil && !found {
			next, found = jsontext.Element(s, i)
		}
		if s = next; !found || step.IsNull() {
			return "", false
		}
	}
	return s, true
}
