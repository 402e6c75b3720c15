package table

import (
	"math"
	"strings"
	"unicode/utf8"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// Column is a table's column, and the way values go in and out of it. Its plain form
// of a value is one text for each value that it holds, which the server reads exactly.
type Column struct {
	Name string
	// SQL is its type as the catalog spells it, and Type the nearest row type: text for any that has none.
	SQL  string
	Type row.Type
	// Defaulted says that an INSERT may leave it out, and Computed that it must.
	NotNull, Defaulted, Computed bool
	// Sequenced says that an INSERT may set it, and an UPDATE may not.
	Sequenced bool
	// DefaultNeeds is a grant without which its default fails.
	DefaultNeeds *problem.Error
	// MostChars and MostBytes bound text and bytes, unless they are 0.
	MostChars, MostBytes int
	// NoNUL says that text cannot hold that character.
	NoNUL bool
	// Least and Most bound an integer more closely than Type does, unless Most is 0.
	Least, Most int64
	// Element describes the items of an array.
	Element *Column

	// The rest may be left zero.

	Notation Notation
	// Adapt comes before a value's conversion to Type.
	Adapt func(row.Value) row.Value
	// Write appends the plain form of a value of Type, if it is not row.AppendText's, or refuses the value.
	Write func(dst []byte, v row.Value) ([]byte, bool)
	// Select is the expression that reads the column, and Read appends the plain form of what that gives.
	Select func(column string) string
	Read   func(dst, text []byte) []byte
	// Exact is set where different values can be equal. It makes an expression that equals only the value's plain form.
	Exact func(column string) string
	// Echo is set where only the server can tell whether it would change a value.
	// It makes a literal into what the column would give back, or returns "" for one that is safe.
	Echo func(literal string) string
}

// Notation is how a plain form is written in a statement.
type Notation uint8

// The notations.
const (
	Quoted Notation = iota
	// Number is bare.
	Number
	// Hex is a string of bytes, as X'00ff'.
	Hex
)

// appendPlain adds the plain form of v, which is of type from and not NULL, if the column holds it exactly.
func (c *Column) appendPlain(dst []byte, from *row.Type, v row.Value) ([]byte, bool) {
	if c.Adapt != nil {
		v = c.Adapt(v)
	}
	if c.Element != nil {
		return c.appendArray(dst, from, v)
	}
	v, ok := coerce(from, &c.Type, v)
	if !ok || !c.fits(v) {
		return dst, false
	}
	if c.Write != nil {
		return c.Write(dst, v)
	}
	return row.AppendText(dst, v), true
}

// coerce gives v as a value of type to, if nothing is lost but the zone that an instant was written in.
func coerce(from, to *row.Type, v row.Value) (row.Value, bool) {
	switch k := v.Kind(); {
	case k == row.Text && to.Flavor == row.Char:
		// Such a column drops trailing spaces, which only a value of its own kind can spare.
		trimmed := strings.TrimRight(v.Str(), " ")
		return row.NewString(k, trimmed), from.Flavor == row.Char || len(trimmed) == len(v.Str())
	case k == row.TimestampTZ && to.Kind.IsInstant():
		v = v.InZone(0)
	case k == to.Kind && k != row.Decimal:
		return v, true
	case (k == row.Array || k == row.Object) && (to.Kind == row.Text || to.Kind == row.JSON):
		return row.NewString(to.Kind, row.Borrow(asJSON(from, v))), true
	case k == row.Bool && to.Kind.IsNumber():
		v = row.NewInt(row.Int16, v.Int())
	case k.IsNumber() && to.Kind == row.Bool:
		n, ok := format.Convert(&smallint, v)
		return row.NewBool(n.Int() == 1), ok && (n.Int() == 0 || n.Int() == 1)
	case (k == row.Text || k == row.UUID) && to.Kind == row.Bytes, k == row.Bytes && to.Kind == row.UUID:
		return row.NewString(to.Kind, v.Str()), to.Kind == row.Bytes || len(v.Str()) == 16
	case k == row.Time && to.Kind == row.Interval:
		return row.NewInterval(0, 0, v.Int()/1000), v.Int()%1000 == 0
	case k == row.Interval && to.Kind == row.Time:
		const day = 24 * 3600e6
		months, days, micros := v.Interval()
		return row.NewInt(row.Time, micros*1000), months == 0 && days == 0 && micros >= 0 && micros <= day
	case k == row.JSON && to.Flavor == row.Char:
		return coerce(from, to, row.NewString(row.Text, v.Str()))
	}
	v, ok := format.Convert(to, v)
	if v.Kind() == row.TimestampTZ {
		v = v.InZone(0)
	}
	return v, ok
}

var smallint = row.Of(row.Int16)

// takes reports whether the column can hold any value of a type.
func (c *Column) takes(t *row.Type) bool {
	from, to := t.Kind, c.Type.Kind
	both := func(test func(row.Kind) bool) bool { return test(from) && test(to) }
	if from == row.Array && c.Element != nil {
		return t.Elem.Kind == row.Array || c.Element.takes(t.Elem)
	}
	return from == to || from == row.Text || to == row.Text || to == row.JSON || c.Adapt != nil || both(row.Kind.IsInstant) ||
		both(func(k row.Kind) bool { return k.IsNumber() || k == row.Bool }) ||
		both(func(k row.Kind) bool { return k == row.Bytes || k == row.UUID }) ||
		both(func(k row.Kind) bool { return k == row.Time || k == row.Interval })
}

// asJSON writes an array or an object. JSON has no subscripts, so an array that does not start at 1 is a string of its text.
func asJSON(t *row.Type, v row.Value) []byte {
	for first := v; first.Kind() == row.Array && first.Len() > 0; {
		if first.Lower() != 1 {
			return row.AppendJSONString(nil, v.String())
		}
		for _, first = range first.Items() {
			break
		}
	}
	return row.AppendJSON(nil, t, v)
}

// fits reports whether a value of the column's type is within its length and precision.
func (c *Column) fits(v row.Value) bool {
	switch v.Kind() {
	case row.Text, row.Bytes:
		return c.holdsLength(v.Str()) && (!c.NoNUL || strings.IndexByte(v.Str(), 0) < 0)
	case row.Int16, row.Int32, row.Int64:
		return c.holdsInt(v.Int())
	case row.Time, row.TimeTZ:
		return c.HoldsNanos(v.Int())
	case row.Timestamp, row.TimestampTZ:
		_, nanos := v.Instant()
		return c.HoldsNanos(int64(nanos))
	}
	return true
}

func (c *Column) holdsLength(s string) bool {
	return (c.MostBytes == 0 || len(s) <= c.MostBytes) && (c.MostChars == 0 || len(s) <= c.MostChars || utf8.RuneCountInString(s) <= c.MostChars)
}

func (c *Column) holdsInt(n int64) bool { return c.Most == 0 || n >= c.Least && n <= c.Most }

// holdsDigits reports whether a decimal has just the column's scale, and is sure to be within its precision.
func (c *Column) holdsDigits(v row.Value) bool {
	unscaled, scale, small := v.Small()
	return small && scale == c.Type.Scale && c.Type.Precision > 0 && math.Abs(float64(unscaled)) < math.Pow10(c.Type.Precision)
}

// writesDirectly reports whether the column is of this kind, and has no way of its own with values.
func (c *Column) writesDirectly(k row.Kind) bool {
	return k == c.Type.Kind && c.Adapt == nil && c.Write == nil && c.Type.Flavor == ""
}

// HoldsNanos reports whether the column has digits enough for a fraction of a second.
func (c *Column) HoldsNanos(nanos int64) bool {
	return nanos%int64(math.Pow10(9-c.Type.Precision)) == 0
}

func (c *Column) appendArray(dst []byte, from *row.Type, v row.Value) ([]byte, bool) {
	ok := true
	if v.Kind() != row.Array {
		v, ok = format.Convert(&c.Type, v)
		from = &c.Type
	}
	if ok {
		v, ok = c.Element.plainItems(from, v)
	}
	if !ok {
		return dst, false
	}
	return row.AppendText(dst, v), true
}

// plainItems returns an array with the plain form of each item, at any depth, as text.
func (c *Column) plainItems(from *row.Type, v row.Value) (row.Value, bool) {
	for from.Kind == row.Array {
		from = from.Elem
	}
	var items, text []byte
	for _, item := range v.Items() {
		ok := true
		if item.Kind() == row.Array {
			item, ok = c.plainItems(from, item)
		} else if !item.IsNull() {
			text, ok = c.appendPlain(text[:0], from, item)
			item = row.NewString(row.Text, row.Borrow(text))
		}
		if !ok {
			return v, false
		}
		items = row.Append(items, item)
	}
	return row.Packed(row.Array, v.Len(), items).From(v.Lower()), true
}

// appendRead adds, as a field, what the server gave for the column.
func (c *Column) appendRead(dst, text []byte) []byte {
	start := len(dst)
	switch {
	case text == nil:
		return append(dst, null...)
	case c.Read != nil:
		return escapeFrom(c.Read(dst, text), start)
	case c.Type.Flavor == row.Char:
		return escapeFrom(append(dst, strings.TrimRight(row.Borrow(text), " ")...), start)
	}
	return escapeFrom(append(dst, text...), start)
}
