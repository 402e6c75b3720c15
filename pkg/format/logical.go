package format

import (
	"encoding/json"
	"strconv"
	"strings"

	"braid/pkg/row"
)

const (
	decimalName  = "org.apache.kafka.connect.data.Decimal"
	variableName = "io.debezium.data.VariableScaleDecimal"
	enumName     = "io.debezium.data.Enum"
	// textName marks a string that holds the text form of another type.
	textName = "braid.Text"

	// typeNote gives a row type in full, where the schema's own words fall short.
	typeNote = "braid.type"
	// nameNote gives the real name of a column whose name Avro forbids.
	nameNote = "braid.name"

	precisionParameter = "connect.decimal.precision"
)

// logical is a named meaning of a wire type.
type logical struct {
	name string
	wire wire
	typ  row.Type
}

func timed(k row.Kind, digits int) row.Type { return row.Type{Kind: k, Precision: digits} }

// logicals lists what Braid writes, which is the first that fits a type, and
// then what it only reads: Debezium's other modes, Connect's types and Avro's.
var logicals = []logical{
	{enumName, wireString, row.Type{Kind: row.Text, Flavor: row.Enum}},
	{"io.debezium.data.Xml", wireString, row.Type{Kind: row.Text, Flavor: row.XML}},
	{"", wireString, row.Of(row.Text)},
	{"", wireBool, row.Of(row.Bool)},
	{"", wireInt, row.Of(row.Int32)},
	{"", wireLong, row.Of(row.Int64)},
	{"", wireFloat, row.Of(row.Float32)},
	{"", wireDouble, row.Of(row.Float64)},
	{"", wireBytes, row.Of(row.Bytes)},
	{"io.debezium.data.Uuid", wireString, row.Of(row.UUID)},
	{"io.debezium.data.Json", wireString, row.Of(row.JSON)},
	{"io.debezium.time.Date", wireInt, row.Of(row.Date)},
	{"io.debezium.time.Time", wireInt, timed(row.Time, 3)},
	{"io.debezium.time.MicroTime", wireLong, timed(row.Time, 6)},
	{"io.debezium.time.NanoTime", wireLong, timed(row.Time, 9)},
	{"io.debezium.time.Timestamp", wireLong, timed(row.Timestamp, 3)},
	{"io.debezium.time.MicroTimestamp", wireLong, timed(row.Timestamp, 6)},
	{"io.debezium.time.NanoTimestamp", wireLong, timed(row.Timestamp, 9)},
	{"io.debezium.time.ZonedTime", wireString, row.Of(row.TimeTZ)},
	{"io.debezium.time.ZonedTimestamp", wireString, row.Of(row.TimestampTZ)},
	{"io.debezium.time.Interval", wireString, row.Of(row.Interval)},

	{"io.debezium.time.MicroDuration", wireLong, row.Of(row.Interval)},
	{"io.debezium.time.IsoTimestamp", wireString, row.Of(row.Timestamp)},
	{"org.apache.kafka.connect.data.Date", wireInt, row.Of(row.Date)},
	{"org.apache.kafka.connect.data.Time", wireInt, timed(row.Time, 3)},
	{"org.apache.kafka.connect.data.Timestamp", wireLong, timed(row.Timestamp, 3)},
	{"uuid", wireString, row.Of(row.UUID)},
	{"date", wireInt, row.Of(row.Date)},
	{"time-millis", wireInt, timed(row.Time, 3)},
	{"time-micros", wireLong, timed(row.Time, 6)},
	{"timestamp-millis", wireLong, timed(row.TimestampTZ, 3)},
	{"timestamp-micros", wireLong, timed(row.TimestampTZ, 6)},
	{"timestamp-nanos", wireLong, timed(row.TimestampTZ, 9)},
	{"local-timestamp-millis", wireLong, timed(row.Timestamp, 3)},
	{"local-timestamp-micros", wireLong, timed(row.Timestamp, 6)},
	{"local-timestamp-nanos", wireLong, timed(row.Timestamp, 9)},
}

// unitOf returns the nanoseconds in the coarsest unit that has so many digits of a second.
func unitOf(digits int) int64 {
	switch {
	case digits <= 3:
		return 1e6
	case digits <= 6:
		return 1e3
	}
	return 1
}

// leafOf returns the node that Braid writes for a type that is not a list.
func leafOf(t row.Type) *node {
	n := &node{typ: t, unit: unitOf(t.Precision)}
	switch {
	case t.Kind == row.Int16:
		n.wire = wireInt
		return n
	case t.Kind == row.Decimal && t.Precision > 0:
		// PostgreSQL allows a scale below zero or above the precision. Avro does not.
		n.wire, n.name, n.version = wireBytes, decimalName, 1
		n.precision, n.scale = max(t.Precision-min(t.Scale, 0), t.Scale), max(t.Scale, 0)
		return n
	case t.Kind == row.Decimal:
		n = dialect{}.record(variableName, []row.Column{required("scale", row.Int32), required("value", row.Bytes)})
		n.typ, n.version = t, 1
		return n
	}
	for _, l := range logicals {
		counted := l.wire != wireString && l.typ.Precision > 0
		if l.typ.Kind == t.Kind && (l.typ.Flavor == "" || l.typ.Flavor == t.Flavor) && (!counted || unitOf(l.typ.Precision) == n.unit) {
			if n.wire, n.name = l.wire, l.name; l.name != "" {
				n.version = 1
			}
			break
		}
	}
	return n
}

func required(name string, k row.Kind) row.Column {
	return row.Column{Name: name, Type: row.Of(k), NotNull: true}
}

func optional(name string, k row.Kind) row.Column { return row.Column{Name: name, Type: row.Of(k)} }

// parameters returns the Connect parameters of a node that Braid writes.
func (n *node) parameters() map[string]string {
	switch {
	case n.name == decimalName:
		return map[string]string{"scale": strconv.Itoa(n.scale), precisionParameter: strconv.Itoa(n.precision)}
	case n.name == enumName && len(n.typ.Labels) > 0:
		return map[string]string{"allowed": strings.Join(n.typ.Labels, ",")}
	}
	return nil
}

// namedLeaf returns the node for what a schema says of a simple type. A name
// that it does not know leaves the wire type's plain meaning.
func namedLeaf(w wire, name string, parameters map[string]string) *node {
	n := &node{wire: w, name: name}
	if name == decimalName && w == wireBytes {
		n.scale, _ = strconv.Atoi(parameters["scale"])
		n.precision, _ = strconv.Atoi(parameters[precisionParameter])
		if n.typ.Kind = row.Decimal; n.precision > 0 {
			n.typ.Precision, n.typ.Scale = n.precision, n.scale
		}
		return n
	}
	for _, l := range logicals {
		if l.wire == w && (l.name == name || l.name == "" && n.typ.Kind == row.Null) {
			n.typ, n.unit = l.typ, unitOf(l.typ.Precision)
		}
	}
	if allowed := parameters["allowed"]; n.typ.Flavor == row.Enum && allowed != "" {
		n.typ.Labels = strings.Split(allowed, ",")
	}
	return n
}

// needsNote reports whether a reader of n's schema would take it for another type than n's own.
func (n *node) needsNote() bool {
	switch n = n.natural(); {
	case n.wire == wireArray:
		return n.elem.needsNote()
	case n.wire == wireRecord || n.typ.Kind == row.Int16:
		return false
	}
	return !namedLeaf(n.wire, n.name, n.parameters()).typ.Equal(n.typ)
}

// parseNote returns the type in a note, if there is one and it is well formed.
func parseNote(note string) (t row.Type, ok bool) {
	ok = json.Unmarshal([]byte(note), &t) == nil && wellFormed(&t, 0)
	return t, ok
}

func wellFormed(t *row.Type, depth int) bool {
	for i := range t.Fields {
		if !wellFormed(&t.Fields[i].Type, depth+1) {
			return false
		}
	}
	return t.Kind != row.Null && depth < maxDepth && (t.Kind != row.Array || t.Elem != nil && wellFormed(t.Elem, depth+1))
}

// noted returns the type in a note if that only adds detail to t, and else t.
func noted(t row.Type, note string) row.Type {
	if u, ok := parseNote(note); ok && sameKinds(&u, &t) {
		return u
	}
	return t
}

// finishRecord recognizes the record that Debezium uses for a decimal with its own scale.
func (n *node) finishRecord() *node {
	if n.name == variableName && len(n.fields) == 2 && n.fields[0].wire == wireInt && n.fields[1].wire == wireBytes {
		n.typ = row.Of(row.Decimal)
	}
	return n
}

// marshal is for the package's own schema structs, which always have a JSON form.
func marshal(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}
