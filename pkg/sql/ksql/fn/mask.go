package fn

import (
	"unicode"
	"unicode/utf8"

	"braid/pkg/row"
)

// maskedPart returns the bounds of the characters to hide, given a function's count and how many there are.
type maskedPart func(count, size int) (from, to int)

func (l library) addMasks() {
	const str = row.Text
	whole := givesAlways(String, func(a row.Row) row.Value {
		return mask(a[0], a[1:], 0, func(_, size int) (int, int) { return 0, size })
	})
	l.add("MASK", takes(str), whole)
	l.add("MASK", takes(str, str, str, str, str), whole)
	for name, part := range map[string]maskedPart{
		"MASK_LEFT":       func(count, _ int) (int, int) { return 0, count },
		"MASK_RIGHT":      func(count, size int) (int, int) { return size - count, size },
		"MASK_KEEP_LEFT":  func(count, size int) (int, int) { return count, size },
		"MASK_KEEP_RIGHT": func(count, size int) (int, int) { return 0, size - count },
	} {
		build := givesAlways(String, func(a row.Row) row.Value {
			if a[1].IsNull() || a[1].Int() < 0 {
				return row.Value{}
			}
			return mask(a[0], a[2:], int(a[1].Int()), part)
		})
		l.add(name, takes(str, row.Int32), build)
		l.add(name, takes(str, row.Int32, str, str, str, str), build)
	}
}

// mask replaces capitals, small letters, digits and other characters. A kind whose replacement is NULL or empty stays.
func mask(v row.Value, replacements row.Row, count int, part maskedPart) row.Value {
	if v.IsNull() {
		return v
	}
	with := [...]string{"X", "x", "n", "-"}
	for i, r := range replacements {
		with[i] = r.Str()
	}
	chars := []rune(v.Str())
	from, to := part(min(count, len(chars)), len(chars))
	for i := from; i < to; i++ {
		replacement := with[3]
		switch {
		case unicode.IsUpper(chars[i]):
			replacement = with[0]
		case unicode.IsLower(chars[i]):
			replacement = with[1]
		case unicode.IsDigit(chars[i]):
			replacement = with[2]
		}
		if replacement != "" {
			chars[i], _ = utf8.DecodeRuneInString(replacement)
		}
	}
	return text(string(chars))
}
