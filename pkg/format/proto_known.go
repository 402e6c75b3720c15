package format

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"braid/pkg/row"
)

// knownMessage is a message that every registry knows, and that stands for a single value.
type knownMessage struct {
	name, file string
	typ        row.Type
	// scalars are the types of fields 1, 2 and so on.
	scalars []string
	join    func(members row.Row) (row.Value, bool)
	// split is nil for those that Braid only reads.
	split func(t row.Type, v row.Value) row.Row
}

func int32s(numbers ...int64) row.Row {
	r := make(row.Row, len(numbers))
	for i, n := range numbers {
		r[i] = row.NewInt(row.Int32, n)
	}
	return r
}

var knownMessages = append([]*knownMessage{
	{
		"google.protobuf.Timestamp", "google/protobuf/timestamp.proto", timed(row.Timestamp, 3), []string{"int64", "int32"},
		func(m row.Row) (row.Value, bool) {
			seconds, nanos := m[0].Int(), m[1].Int()
			return row.NewInstant(row.Timestamp, seconds, int32(nanos)), seconds > -mostSeconds && seconds < mostSeconds && nanos >= 0 && nanos < 1e9
		},
		func(_ row.Type, v row.Value) row.Row {
			seconds, nanos := v.Instant()
			return row.Row{row.NewInt(row.Int64, seconds), row.NewInt(row.Int32, int64(nanos))}
		},
	},
	{
		"google.type.Date", "google/type/date.proto", row.Of(row.Date), []string{"int32", "int32", "int32"},
		func(m row.Row) (row.Value, bool) {
			t := time.Date(int(m[0].Int()), time.Month(m[1].Int()), int(m[2].Int()), 0, 0, 0, 0, time.UTC)
			days := t.Unix() / (nanosPerDay / 1e9)
			return row.NewInt(row.Date, days), int64(t.Month()) == m[1].Int() && int64(t.Day()) == m[2].Int() && row.Int32.Fits(days)
		},
		func(_ row.Type, v row.Value) row.Row {
			year, month, day := v.UTC().Date()
			return int32s(int64(year), int64(month), int64(day))
		},
	},
	{
		"google.type.TimeOfDay", "google/type/timeofday.proto", timed(row.Time, 3), []string{"int32", "int32", "int32", "int32"},
		func(m row.Row) (row.Value, bool) {
			seconds, nanos := m[0].Int()*3600+m[1].Int()*60+m[2].Int(), m[3].Int()
			return row.NewInt(row.Time, seconds*1e9+nanos), seconds >= 0 && seconds < nanosPerDay/1e9 && nanos >= 0 && nanos < 1e9
		},
		func(_ row.Type, v row.Value) row.Row {
			seconds := v.Int() / 1e9
			return int32s(seconds/3600, seconds/60%60, seconds%60, v.Int()%1e9)
		},
	},
	{
		"confluent.type.Decimal", "confluent/type/decimal.proto", row.Of(row.Decimal), []string{"bytes", "uint32", "int32"},
		func(m row.Row) (row.Value, bool) { return decimalFrom([]byte(m[0].Str()), m[2].Int()) },
		func(t row.Type, v row.Value) row.Row {
			digits, scale, _ := new(speller).toBytes(&node{}, v)
			return append(row.Row{row.NewString(row.Bytes, row.Borrow(digits))}, int32s(int64(t.Precision), int64(scale))...)
		},
	},
}, wrapperMessages()...)

func wrapperMessages() (list []*knownMessage) {
	for name, scalar := range map[string]string{
		"Bool": "bool", "Int32": "int32", "Int64": "int64", "UInt32": "uint32", "UInt64": "uint64",
		"Float": "float", "Double": "double", "String": "string", "Bytes": "bytes",
	} {
		list = append(list, &knownMessage{
			name: "google.protobuf." + name + "Value", typ: row.Of(scalarNamed(scalar).kind), scalars: []string{scalar},
			join: func(m row.Row) (row.Value, bool) { return m[0], true },
		})
	}
	return list
}

// findKnown returns the first well-known message that passes the test, or nil.
func findKnown(is func(*knownMessage) bool) *protoMessage {
	for _, k := range knownMessages {
		if !is(k) {
			continue
		}
		m := newProtoMessage()
		for i, name := range k.scalars {
			s := scalarNamed(name)
			m.add(protoField{name: name, number: protowire.Number(i + 1), scalar: s, typ: row.Of(s.kind)})
		}
		m.known = k
		return m
	}
	return nil
}
