package expr

import (
	"slices"

	"braid/pkg/row"
	"braid/pkg/sql/jsontext"
)

// addJSONEdits comes before the general forms of its operators.
func (l library) addJSONEdits() {
	l.addSpecial("||", 2, func(name string, args []*Expr) *Expr {
		if !isJSONBObject(args[0].Type) || !isJSONBObject(args[1].Type) {
			return nil
		}
		fields := slices.Concat(args[0].Type.Fields, args[1].Type.Fields)
		return keepMembers(name, args, func(i int) bool { return row.Index(fields[i+1:], fields[i].Name) < 0 })
	})
	l.addSpecial("-", 2, func(name string, args []*Expr) *Expr {
		t := args[0].Type
		if t.Flavor != row.JSONB || !args[1].untyped() && !isString(args[1].Type) {
			return nil
		}
		key := As(args[1], row.Text)
		if v, constant := key.Constant(); constant && !v.IsNull() && isJSONBObject(t) && len(t.Fields) > 1 {
			return keepMembers(name+v.Str(), args[:1], func(i int) bool { return t.Fields[i].Name != v.Str() })
		}
		return strict(name, jsonbType, func(a row.Row) row.Value { return jsonText(jsontext.Without(a[0].Str(), a[1].Str())) }, flatten(args[0]), key)
	})
	l.addSpecial("json_strip_nulls jsonb_strip_nulls", 1, func(name string, args []*Expr) *Expr {
		doc, flavor := document(args[0]), FlavorOf(name)
		if doc == nil || doc.Type.Flavor != textFlavor(flavor) {
			return nil
		}
		return Map(name, doc.Type, doc, func(v row.Value) row.Value { return finishJSON(jsontext.StripNulls(v.Str()), flavor) })
	})
}

func isJSONBObject(t row.Type) bool { return t.Kind == row.Object && t.Flavor == row.JSONB }

// keepMembers returns an object with some of the members of others, counted through them all.
func keepMembers(op string, objects []*Expr, keep func(i int) bool) *Expr {
	t := row.Type{Kind: row.Object, Flavor: row.JSONB}
	var kept []bool
	for _, o := range objects {
		for _, f := range o.Type.Fields {
			if kept = append(kept, keep(len(kept))); kept[len(kept)-1] {
				t.Fields = append(t.Fields, f)
			}
		}
	}
	return strict("members "+op, t, func(a row.Row) row.Value {
		var packed []byte
		rest := kept
		for _, o := range a {
			for i, member := range o.Items() {
				if rest[i] {
					packed = row.Append(packed, member)
				}
			}
			rest = rest[o.Len():]
		}
		return row.Packed(row.Object, len(t.Fields), packed)
	}, objects...)
}
