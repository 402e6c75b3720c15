package expr

import "braid/pkg/row"

// Order is one term of an ORDER BY.
type Order struct {
	// By is the result of Sortable, or of Equatable where any order will do.
	By                     *Expr
	Descending, NullsFirst bool
}

// SortKey returns bytes that sort as the terms do. No key is a prefix of another.
func SortKey(terms []Order) *Expr {
	name, args := "order", make([]*Expr, len(terms))
	for i, term := range terms {
		args[i] = term.By
		name += map[bool]string{false: "_asc", true: "_desc"}[term.Descending] + map[bool]string{true: "_nulls_first"}[term.NullsFirst]
	}
	return node(name, row.Of(row.Bytes), args, func(evals []Eval) Eval {
		var key []byte
		return func() row.Value {
			key = key[:0]
			for i, term := range terms {
				key = term.append(key, evals[i]())
			}
			return row.NewString(row.Bytes, row.Borrow(key))
		}
	})
}

func (o Order) append(key []byte, v row.Value) []byte {
	// A value's key starts with 0x01, which is 0xfe when inverted.
	switch {
	case v.IsNull() && o.NullsFirst:
		return append(key, 0x00)
	case v.IsNull():
		return append(key, 0xff)
	}
	start := len(key)
	key = row.AppendKey(key, v)
	for i := start; o.Descending && i < len(key); i++ {
		key[i] = ^key[i]
	}
	return key
}
