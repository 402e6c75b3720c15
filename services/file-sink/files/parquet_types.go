package files

import (
	"math"
	"math/big"
	"slices"

	"github.com/parquet-go/parquet-go"

	"braid/pkg/row"
)

// fit says how much of a value its Parquet type holds.
type fit uint8

const (
	whole fit = iota
	// partly is all but a timestamp's zone, or an array's first subscript.
	partly
	notAtAll
)

// field is a column, an array's element or an object's member, compiled.
type field struct {
	node parquet.Node
	// A leaf has value, which is not called with NULL.
	value func(row.Value) (parquet.Value, fit)
	// certain says that all values fit whole.
	certain bool
	element *field
	members []*field
	// The leaves at or under the field are the file's columns from first up to end.
	first, end int
}

// compileField numbers the type's leaves from first.
func compileField(t *row.Type, first int) *field {
	f := &field{first: first, end: first + 1}
	switch {
	case t.Kind == row.Array:
		f.element = compileField(t.Elem, first)
		f.node, f.end = parquet.List(parquet.Optional(f.element.node)), f.element.end
	case t.Kind == row.Object && distinctNames(t.Fields):
		return compileGroup(t.Fields, first)
	default:
		f.compileLeaf(t)
	}
	return f
}

func distinctNames(columns []row.Column) bool {
	names := slices.Sorted(slices.Values(row.Names(columns)))
	return len(names) > 0 && names[0] != "" && len(slices.Compact(names)) == len(columns)
}

func compileGroup(columns []row.Column, first int) *field {
	f, group := &field{first: first, end: first, certain: true}, orderedGroup{Group: parquet.Group{}}
	for i, c := range columns {
		member := compileField(&columns[i].Type, f.end)
		f.members, f.end, f.certain = append(f.members, member), member.end, f.certain && member.certain
		group.Group[c.Name] = parquet.Optional(member.node)
		group.fields = append(group.fields, parquet.Group{c.Name: group.Group[c.Name]}.Fields()...)
	}
	f.node = group
	return f
}

// orderedGroup keeps the order of its fields, which a Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (f *field) compileLeaf(t *row.Type) {
	always := func(node parquet.Node, value func(row.Value) parquet.Value) {
		f.node, f.certain, f.value = node, true, func(v row.Value) (parquet.Value, fit) { return value(v), whole }
	}
	narrow := func(v row.Value) parquet.Value { return parquet.Int32Value(int32(v.Int())) }
	text := func(v row.Value) parquet.Value { return parquet.ByteArrayValue(row.AppendText(nil, v)) }
	verbatim := func(v row.Value) parquet.Value { return parquet.ByteArrayValue(bytesOf(v.Str())) }
	unit, nanosEach := parquet.Microsecond, int64(1000)
	if t.Precision > 6 {
		unit, nanosEach = parquet.Nanosecond, 1
	}
	switch t.Kind {
	case row.Bool:
		always(parquet.Leaf(parquet.BooleanType), func(v row.Value) parquet.Value { return parquet.BooleanValue(v.Bool()) })
	case row.Int16:
		always(parquet.Int(16), narrow)
	case row.Int32:
		always(parquet.Int(32), narrow)
	case row.Int64:
		always(parquet.Int(64), func(v row.Value) parquet.Value { return parquet.Int64Value(v.Int()) })
	case row.Float32:
		always(parquet.Leaf(parquet.FloatType), func(v row.Value) parquet.Value { return parquet.FloatValue(float32(v.Float())) })
	case row.Float64:
		always(parquet.Leaf(parquet.DoubleType), func(v row.Value) parquet.Value { return parquet.DoubleValue(v.Float()) })
	case row.Text:
		always(parquet.String(), verbatim)
	case row.JSON:
		always(parquet.JSON(), verbatim)
	case row.Bytes:
		always(parquet.Leaf(parquet.ByteArrayType), verbatim)
	case row.UUID:
		always(parquet.UUID(), func(v row.Value) parquet.Value { return parquet.FixedLenByteArrayValue(bytesOf(v.Str())) })
	case row.Object:
		always(parquet.JSON(), func(v row.Value) parquet.Value { return parquet.ByteArrayValue(row.AppendJSON(nil, t, v)) })
	case row.Date:
		f.node, f.value = parquet.Date(), dateValue
	case row.Time:
		f.node, f.value = parquet.TimeAdjusted(unit, false), func(v row.Value) (parquet.Value, fit) {
			return parquet.Int64Value(v.Int() / nanosEach), fitIf(v.Int()%nanosEach == 0 && v.Int() < 24*3600e9)
		}
	case row.Timestamp, row.TimestampTZ:
		f.node = parquet.TimestampAdjusted(unit, t.Kind == row.TimestampTZ)
		f.value = func(v row.Value) (parquet.Value, fit) { return instantValue(v, nanosEach) }
	default:
		if always(parquet.String(), text); t.Kind == row.Decimal && t.Precision > 0 && t.Precision <= mostDigits && t.Scale <= t.Precision {
			f.compileDecimal(t.Precision, t.Scale)
		}
	}
}

func fitIf(fits bool) fit {
	if fits {
		return whole
	}
	return notAtAll
}

// The infinities are the largest number and its negative, which is how DuckDB writes and reads them.

func dateValue(v row.Value) (parquet.Value, fit) {
	days := max(-math.MaxInt32, min(v.Int(), math.MaxInt32))
	return parquet.Int32Value(int32(days)), fitIf(v.IsInfinite() || max(days, -days) < math.MaxInt32)
}

func instantValue(v row.Value, nanosEach int64) (parquet.Value, fit) {
	seconds, nanos := v.Instant()
	if v.IsInfinite() {
		return parquet.Int64Value(max(seconds, -math.MaxInt64)), whole
	}
	perSecond := 1e9 / nanosEach
	fits := fitIf(max(seconds, -seconds) < math.MaxInt64/perSecond && int64(nanos)%nanosEach == 0)
	if v.Zone() != 0 {
		fits = max(fits, partly)
	}
	return parquet.Int64Value(seconds*perSecond + int64(nanos)/nanosEach), fits
}

// mostDigits is as many as the readers of Parquet take.
const mostDigits = 38

func (f *field) compileDecimal(precision, scale int) {
	const wideBytes = 16
	typ, store := parquet.FixedLenByteArrayType(wideBytes), func(n int64) parquet.Value {
		b := make([]byte, wideBytes)
		for i := range b {
			b[wideBytes-1-i] = byte(n >> (8 * i))
		}
		return parquet.FixedLenByteArrayValue(b)
	}
	switch {
	case precision <= 9:
		typ, store = parquet.Int32Type, func(n int64) parquet.Value { return parquet.Int32Value(int32(n)) }
	case precision <= 18:
		typ, store = parquet.Int64Type, parquet.Int64Value
	}
	limit, smallLimit := row.Pow10(precision), row.Pow10(min(precision, 18)).Int64()
	f.node, f.certain = parquet.Decimal(scale, precision, typ), false
	f.value = func(v row.Value) (parquet.Value, fit) {
		if n, has, small := v.Small(); small && has == scale {
			return store(n), fitIf(max(n, -n) < smallLimit)
		}
		n, has, finite := v.Big()
		if !finite || has > scale || n.Mul(n, row.Pow10(scale-has)).CmpAbs(limit) >= 0 {
			return parquet.Value{}, notAtAll
		} else if n.IsInt64() {
			return store(n.Int64()), whole
		} else if n.Sign() < 0 {
			n.Add(n, new(big.Int).Lsh(big.NewInt(1), 8*wideBytes))
		}
		return parquet.FixedLenByteArrayValue(n.FillBytes(make([]byte, wideBytes))), whole
	}
}

// fit says how much of a value the field holds.
func (f *field) fit(v row.Value) (worst fit) {
	switch {
	case v.IsNull():
		return whole
	case (v.Kind() == row.Array) != (f.element != nil):
		return notAtAll // the array has more dimensions than its type
	case f.certain:
		return whole
	case f.value != nil:
		_, worst = f.value(v)
		return worst
	case f.element != nil && v.Lower() != 1:
		worst = partly
	}
	for i, item := range v.Items() {
		if f.element != nil {
			worst = max(worst, f.element.fit(item))
		} else {
			worst = max(worst, f.members[i].fit(item))
		}
	}
	return worst
}
