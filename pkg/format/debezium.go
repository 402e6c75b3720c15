package format

import (
	"errors"

	"github.com/go-faster/jx"

	"braid/pkg/problem"
	"braid/pkg/row"
)

// Debezium's counts of days for the infinite dates. Both lie outside PostgreSQL's range.
const (
	debeziumLastDay  = 2146033979
	debeziumFirstDay = -2147472691
)

// What Debezium writes for a large value that an update left unchanged.
const (
	unavailable       = "__debezium_unavailable_value"
	unavailableHstore = `{"` + unavailable + `":"` + unavailable + `"}`
	// unavailableUUID is the UUID of version 3 that is named after it.
	unavailableUUID = "\xb6\x8a\x35\xa7\x17\xad\x35\xb3\xaf\x2a\xae\x46\xed\xb4\x54\x5a"
)

var errUnavailable = errors.New("the update left its large value unchanged, and Debezium left that out")

func (t *Topic) unavailable(cause error) error {
	return problem.New("format.unavailable_value", "topic %s: %v", t.Name, cause).
		WithFix("set REPLICA IDENTITY FULL on the table, or have Debezium reselect the column")
}

// isUnavailable also knows the stand-ins for arrays: one such item, or else a number for each byte of the text.
func isUnavailable(t *row.Type, v row.Value) bool {
	if v.Kind() != row.Array {
		return v.Str() == unavailable || v.Str() == unavailableHstore
	} else if v.Len() != 1 && v.Len() != len(unavailable) {
		return false
	}
	for i, item := range v.Items() {
		if v.Len() == 1 {
			return item.Str() == unavailable || item.Kind() == row.UUID && item.Str() == unavailableUUID
		} else if !isCount(t.Elem, item, int64(unavailable[i])) {
			return false
		}
	}
	return true
}

// isCount reports whether v is what the number i stands for in type t.
func isCount(t *row.Type, v row.Value, i int64) bool {
	switch v.Kind() {
	case row.Null:
		return false
	case row.Float32, row.Float64:
		return v.Float() == float64(i)
	case row.Decimal:
		return row.Compare(v, row.NewDecimal(i, 0)) == 0
	}
	n := node{typ: *t, unit: unitOf(t.Precision)}
	same, _ := n.fromLong(i)
	return v == same
}

// settleForeign deals with values that fit their schema but are not what the
// row holds: it puts the infinite dates right, and refuses the others.
func (d *Decoder) settleForeign(shape *Shape, r row.Row) error {
	for i, v := range r {
		switch c := &shape.Columns[i]; {
		case isUnavailable(&c.Type, v):
			return d.topic.unavailable(inColumn(c.Name, errUnavailable))
		case v.Kind() == row.JSON && d.topic.Value == Avro && !jx.Valid([]byte(v.Str())):
			return d.topic.undecodable(valuePart, inColumn(c.Name, errNotJSON))
		case v == row.NewInt(row.Date, debeziumLastDay):
			r[i] = row.NewInt(row.Date, row.Infinity)
		case v == row.NewInt(row.Date, debeziumFirstDay):
			r[i] = row.NewInt(row.Date, row.NegInfinity)
		}
	}
	return nil
}
