// Package row is the typed row model that sits between every database and
// every wire format.
//
// Invariant: a Value holds exactly what the source held. Its text form is
// PostgreSQL's (AppendText, Parse) and round-trips, so a format whose natural
// type cannot hold a value can always carry that instead.
//
// Values are immutable, but those made by Borrow or by a decoder share memory
// with their input, which must not be reused while they are.
package row

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Kind is the family of a type or value. The numbers are stored: only append.
type Kind uint8

// The kinds. Only a value can be Null.
const (
	Null Kind = iota
	Bool
	Int16
	Int32
	Int64
	Float32
	Float64
	Decimal // exact, with its own scale; also NaN and the infinities
	Text    // valid UTF-8
	Bytes
	UUID
	JSON // JSON text, as the source gave it
	Date
	Time
	TimeTZ
	Timestamp
	TimestampTZ
	Interval
	Array
	Object // named members in a fixed order
)

var kindNames = [...]string{
	"null", "boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "text", "bytea",
	"uuid", "json", "date", "time", "timetz", "timestamp", "timestamptz", "interval", "array", "object",
}

// String gives PostgreSQL's name for the kind.
func (k Kind) String() string { return kindNames[k] }

// MarshalText stores a kind by name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (k *Kind) UnmarshalText(name []byte) error {
	i := slices.Index(kindNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("unknown type %q", name)
	}
	*k = Kind(i)
	return nil
}

// IsInt reports whether k is one of the integer kinds.
func (k Kind) IsInt() bool { return k >= Int16 && k <= Int64 }

// IsFloat reports whether k is Float32 or Float64.
func (k Kind) IsFloat() bool { return k == Float32 || k == Float64 }

// IsNumber reports whether k is an integer, a float or a Decimal.
func (k Kind) IsNumber() bool { return k >= Int16 && k <= Decimal }

// IsInstant reports whether k is a Date or either kind of timestamp.
func (k Kind) IsInstant() bool { return k == Date || k == Timestamp || k == TimestampTZ }

// Fits reports whether an integer kind holds n.
func (k Kind) Fits(n int64) bool {
	return k == Int64 || k == Int32 && n == int64(int32(n)) || n == int64(int16(n))
}

// Flavor refines Text and JSON where comparison or a wire format tells them apart.
type Flavor string

// The flavors.
const (
	Char   Flavor = "char"   // blank-padded: trailing spaces do not count in comparisons
	CIText Flavor = "citext" // compared without regard to case
	Enum   Flavor = "enum"   // ordered by Type.Labels
	XML    Flavor = "xml"
	Opaque Flavor = "opaque" // the text form of a type that Braid carries but cannot order, such as inet or a range
	JSONB  Flavor = "jsonb"
)

// Type describes the values of a column.
type Type struct {
	Kind Kind `json:"kind"`
	// Precision is a Decimal's digits, 0 meaning that each value has its own
	// scale. For times and timestamps it is the digits of a second, 0 to 9.
	Precision int      `json:"precision,omitempty"`
	Scale     int      `json:"scale,omitempty"`
	Flavor    Flavor   `json:"flavor,omitempty"`
	Labels    []string `json:"labels,omitempty"`
	// Elem is an Array's element type. A value may have more dimensions, as
	// PostgreSQL allows: its elements are then arrays themselves.
	Elem   *Type    `json:"elem,omitempty"`
	Fields []Column `json:"fields,omitempty"`
}

// Of returns the plain type of a kind; times get microseconds.
func Of(k Kind) Type {
	if k >= Time && k <= TimestampTZ {
		return Type{Kind: k, Precision: 6}
	}
	return Type{Kind: k}
}

// ArrayOf returns the type of arrays of elem.
func ArrayOf(elem Type) Type { return Type{Kind: Array, Elem: &elem} }

// Equal reports whether two types are the same in every detail.
func (t Type) Equal(u Type) bool {
	return t.Kind == u.Kind && t.Precision == u.Precision && t.Scale == u.Scale && t.Flavor == u.Flavor &&
		slices.Equal(t.Labels, u.Labels) && (t.Kind != Array || t.Elem.Equal(*u.Elem)) &&
		slices.EqualFunc(t.Fields, u.Fields, Column.Equal)
}

// String gives the type as SQL would write it.
func (t Type) String() string {
	switch {
	case t.Kind == Array:
		return t.Elem.String() + "[]"
	case t.Kind == Object:
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = f.Name + " " + f.Type.String()
		}
		return "object(" + strings.Join(fields, ", ") + ")"
	case t.Flavor != "":
		return string(t.Flavor)
	case t.Kind == Decimal && t.Precision > 0:
		return fmt.Sprintf("numeric(%d,%d)", t.Precision, t.Scale)
	case t.Precision != Of(t.Kind).Precision:
		return t.Kind.String() + "(" + strconv.Itoa(t.Precision) + ")"
	}
	return t.Kind.String()
}

// Column is a named, typed member of a row or object.
type Column struct {
	Name    string `json:"name"`
	Type    Type   `json:"type"`
	NotNull bool   `json:"not_null,omitempty"`
}

// Equal reports whether two columns are the same in every detail.
func (c Column) Equal(d Column) bool {
	return c.Name == d.Name && c.NotNull == d.NotNull && c.Type.Equal(d.Type)
}

// Index returns the position of the column with exactly this name, or -1.
func Index(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
}

// Names returns the columns' names.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// Schema describes the records of a table, view or topic. Key and Columns are
// separate lists: a table's key columns are in both, while a view's key need
// not be among the columns it selects. A stream may have no key.
type Schema struct {
	Key     []Column `json:"key,omitempty"`
	Columns []Column `json:"columns"`
}

// KeyPlaces returns the position among Columns of each column of Key, or -1 for one that is not there.
func (s Schema) KeyPlaces() (places []int) {
	for _, c := range s.Key {
		places = append(places, Index(s.Columns, c.Name))
	}
	return places
}

// Equal reports whether two schemas are the same in every detail.
func (s Schema) Equal(t Schema) bool {
	return slices.EqualFunc(s.Key, t.Key, Column.Equal) && slices.EqualFunc(s.Columns, t.Columns, Column.Equal)
}
