package row

import (
	"encoding/binary"
	"iter"
	"math"
	"time"
	"unsafe"
)

// Value is one cell. The zero Value is NULL. Two values are == when they are
// identical, which is stricter than SQL's equality (1.5 and 1.50): see Compare.
// An accessor may only be called on a value of its kind.
type Value struct {
	tag
	n int64
	s string
}

// tag is apart because the compiler keeps a struct in registers only if it has at most four fields.
type tag struct {
	kind Kind
	zone int16 // TimestampTZ: minutes east of UTC
	x    int32
}

// Row is one value for each column.
type Row []Value

// Clone returns a row that shares no memory with r.
func (r Row) Clone() Row { return Decode(nil, Append(nil, r...)) }

// Dates and timestamps use these day and second counts for their infinities.
const (
	Infinity    = math.MaxInt64
	NegInfinity = math.MinInt64
)

// Borrow returns b as a string without copying. b must not change afterwards.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Kind returns the value's kind.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is NULL.
func (v Value) IsNull() bool { return v.kind == Null }

// Size estimates the bytes that v takes in memory.
func (v Value) Size() int { return int(unsafe.Sizeof(v)) + len(v.s) }

// NewBool returns a Bool.
func NewBool(b bool) Value {
	if b {
		return Value{tag: tag{kind: Bool}, n: 1}
	}
	return Value{tag: tag{kind: Bool}}
}

// Bool returns a Bool's value. NULL gives false, as in a WHERE clause.
func (v Value) Bool() bool { return v.n != 0 }

// NewInt returns an Int16, Int32 or Int64; a Date, in days since 1970; or a
// Time, in nanoseconds since midnight.
func NewInt(k Kind, n int64) Value { return Value{tag: tag{kind: k}, n: n} }

// Int is the inverse of NewInt.
func (v Value) Int() int64 { return v.n }

// NewFloat returns a Float32 or Float64.
func NewFloat(k Kind, f float64) Value {
	if f != f {
		f = math.NaN()
	} else if k == Float32 {
		f = float64(float32(f))
	}
	return Value{tag: tag{kind: k}, n: int64(math.Float64bits(f))}
}

// Float is the inverse of NewFloat.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.n)) }

// NewString returns Text, JSON, Bytes, or a UUID from its 16 bytes in RFC order.
func NewString(k Kind, s string) Value { return Value{tag: tag{kind: k}, s: s} }

// Str is the inverse of NewString.
func (v Value) Str() string { return v.s }

// NewTimeTZ returns a time of day in a zone that lies offset seconds east of UTC.
func NewTimeTZ(nanos int64, offset int32) Value {
	return Value{tag: tag{kind: TimeTZ, x: offset}, n: nanos}
}

// TimeTZ is the inverse of NewTimeTZ.
func (v Value) TimeTZ() (nanos int64, offset int32) { return v.n, v.x }

// NewInstant returns a Timestamp or TimestampTZ from seconds since 1970 (or
// an infinity) and 0 to 999,999,999 nanoseconds.
func NewInstant(k Kind, sec int64, nanos int32) Value {
	return Value{tag: tag{kind: k, x: nanos}, n: sec}
}

// Instant is the inverse of NewInstant.
func (v Value) Instant() (sec int64, nanos int32) { return v.n, v.x }

// InZone returns a TimestampTZ that also remembers the zone it was written
// in, minutes east of UTC, as SQL Server's datetimeoffset does.
func (v Value) InZone(minutes int) Value {
	v.zone = int16(minutes)
	return v
}

// Zone is the inverse of InZone.
func (v Value) Zone() int { return int(v.zone) }

// IsInfinite reports whether a Date, Timestamp or TimestampTZ is an infinity.
func (v Value) IsInfinite() bool { return v.n == Infinity || v.n == NegInfinity }

// UTC returns a finite Date, Timestamp or TimestampTZ as a time in UTC.
func (v Value) UTC() time.Time {
	if v.kind == Date {
		return time.Unix(v.n*secondsPerDay, 0).UTC()
	}
	return time.Unix(v.n, int64(v.x)).UTC()
}

// NewInterval returns an Interval. Its three parts do not convert into each other.
func NewInterval(months, days int32, micros int64) Value {
	v := Value{tag: tag{kind: Interval, x: days}, n: micros}
	if months != 0 {
		v.s = string(binary.BigEndian.AppendUint32(nil, uint32(months)))
	}
	return v
}

// Interval is the inverse of NewInterval.
func (v Value) Interval() (months, days int32, micros int64) {
	if v.s != "" {
		months = int32(binary.BigEndian.Uint32([]byte(v.s)))
	}
	return months, v.x, v.n
}

// NewList returns an Array of the items, or an Object with one item for each field of its type.
func NewList(k Kind, items ...Value) Value { return Packed(k, len(items), Append(nil, items...)) }

// Packed is NewList for count items already encoded by Append. It keeps the slice.
func Packed(k Kind, count int, items []byte) Value {
	return Value{tag: tag{kind: k}, n: int64(count), s: Borrow(items)}
}

// Len returns the number of items in an Array or Object.
func (v Value) Len() int { return int(v.n) }

// Items ranges over an Array or Object.
func (v Value) Items() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		for i, rest := 0, v.s; rest != ""; i++ {
			var item Value
			if item, rest = next(rest); !yield(i, item) {
				return
			}
		}
	}
}

// From returns an Array whose first subscript is lower instead of 1.
func (v Value) From(lower int) Value {
	v.x = int32(lower - 1)
	return v
}

// Lower returns an Array's first subscript.
func (v Value) Lower() int { return int(v.x + 1) }
