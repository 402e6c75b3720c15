package format

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"braid/pkg/row"
)

const (
	postgres  = "postgresql"
	sqlServer = "sqlserver"
	mySQL     = "mysql"
)

var (
	commonSource = []row.Column{
		required("version", row.Text), required("connector", row.Text), required("name", row.Text), required("ts_ms", row.Int64),
		{Name: "snapshot", Type: row.Type{Kind: row.Text, Flavor: row.Enum, Labels: []string{
			"true", "first", "first_in_data_collection", "last_in_data_collection", "last", "false", "incremental",
		}}},
		required("db", row.Text), optional("sequence", row.Text), optional("ts_us", row.Int64), optional("ts_ns", row.Int64),
		required("schema", row.Text), required("table", row.Text),
	}
	connectorSource = map[string][]row.Column{
		postgres:  {optional("txId", row.Int64), optional("lsn", row.Int64), optional("xmin", row.Int64)},
		sqlServer: {optional("change_lsn", row.Text), optional("commit_lsn", row.Text), optional("event_serial_no", row.Int64)},
		mySQL: {
			required("server_id", row.Int64), optional("gtid", row.Text), required("file", row.Text), required("pos", row.Int64), required("row", row.Int32),
		},
	}
	// sourceRecord reads the source block of any connector from JSON.
	sourceRecord = dialect{}.record("", slices.Concat(commonSource, connectorSource[postgres], connectorSource[sqlServer], connectorSource[mySQL]))
)

func (o Origin) connector() string { return cmp.Or(o.Connector, "braid") }

// sourceWidth is how many values of a source block the Native encoding keeps.
const sourceWidth = 14

func sourceOf(o Origin, encoding Encoding) *node {
	name := "io.debezium.connector." + avroName(o.connector()) + ".Source"
	n := dialect{}.record(name, slices.Concat(commonSource, connectorSource[o.Connector]))
	if encoding != Avro { // there it would give every subject a new version
		n.version = 1
	}
	var sample change
	sample.set(&o, &Event{})
	for i, c := range commonSource {
		switch name := sample.records[2][i].Str(); {
		case !c.NotNull || c.Type.Kind != row.Text: // the others name the table
		case encoding == Avro:
			n.fields[i].preset = string(appendSized(nil, name))
		default:
			n.fields[i].preset = string(row.AppendJSONString(nil, name))
		}
	}
	return n
}

// envelopeOf returns Debezium's envelope around the rows of value.
func envelopeOf(namespace string, o Origin, encoding Encoding, value *node) *node {
	var d dialect
	transaction := d.record("event.block", []row.Column{
		required("id", row.Text), required("total_order", row.Int64), required("data_collection_order", row.Int64),
	})
	n := newRecord(namespace + ".Envelope")
	n.version, transaction.version = 2, 1
	add := func(name string, of *node) { n.add(name, name, of.typ, of) }
	add("before", unionOf(nullNode, value))
	add("after", unionOf(nullNode, value))
	add("source", sourceOf(o, encoding))
	add("transaction", unionOf(nullNode, transaction))
	add("op", leafOf(row.Of(row.Text)))
	for _, name := range []string{"ts_ms", "ts_us", "ts_ns"} {
		add(name, d.slot("", row.Of(row.Int64), false))
	}
	return n
}

// sourceAt is the place of the source block in an envelope, after the two rows.
const sourceAt = 2

// change holds an envelope's values in the order of its fields.
type change struct {
	records [3]row.Row   // before, after, source
	tail    [5]row.Value // transaction, op, ts_ms, ts_us, ts_ns
	text    []byte       // backs the strings among them

	// The rows of one read of a snapshot differ in nothing else. So the event
	// that all but the rows came from is kept, with those fields as trailerOf laid them out.
	op        Op
	source    Source
	trailer   []byte
	trailerOf *node
}

// keepTrailer takes the fields that follow the rows, as n has just laid them out.
func (c *change) keepTrailer(n *node, written []byte) {
	if c.op == Read {
		c.trailer, c.trailerOf = append(c.trailer[:0], written...), n
	}
}

func text(s string) row.Value { return row.NewString(row.Text, s) }
func long(i int64) row.Value  { return row.NewInt(row.Int64, i) }

// set fills in all but the rows.
func (c *change) set(o *Origin, e *Event) {
	if e.Op == Read && c.op == Read && e.Source == c.source {
		return
	}
	c.op, c.source, c.trailerOf = e.Op, e.Source, nil
	s, now := &e.Source, time.Now().UnixNano()
	c.text = append(c.text[:0], byte(e.Op))
	c.tail = [...]row.Value{{}, text(row.Borrow(c.text)), long(now / 1e6), long(now / 1e3), long(now)}

	var sequence row.Value
	var position [3]row.Value
	switch o.Connector {
	case postgres:
		c.text = appendSequence(appendSequence(c.text, '[', s.CommitLSN), ',', s.LSN)
		c.text = append(c.text, ']')
		sequence, position[0], position[1] = text(row.Borrow(c.text[1:])), longOrNull(s.TxID), longOrNull(s.LSN)
	case sqlServer:
		position = [...]row.Value{c.lsn(s.Change), c.lsn(s.Commit), longOrNull(s.Serial)}
	}
	c.records[2] = append(c.records[2][:0],
		text("braid"), text(o.connector()), text(o.Prefix), long(s.Nanos/1e6), text(strconv.FormatBool(e.Op == Read)),
		text(o.Database), sequence, long(s.Nanos/1e3), long(s.Nanos), text(o.Schema), text(o.Table),
		position[0], position[1], position[2])
	if o.Connector == mySQL {
		var gtid row.Value
		if s.GTID != "" {
			gtid = text(strings.ToValidUTF8(s.GTID, "?"))
		}
		c.records[2] = append(c.records[2][:len(commonSource)], long(s.ServerID), gtid, text(strings.ToValidUTF8(s.File, "?")), long(s.LSN), row.NewInt(row.Int32, int64(int32(s.Serial))))
	}
}

func longOrNull(i int64) row.Value {
	if i == 0 {
		return row.Value{}
	}
	return long(i)
}

func appendSequence(dst []byte, separator byte, lsn int64) []byte {
	if dst = append(dst, separator); lsn == 0 {
		return append(dst, "null"...)
	}
	return append(strconv.AppendInt(append(dst, '"'), lsn, 10), '"')
}

// lsn spells a SQL Server position as Debezium does: 00000027:00000758:0005.
func (c *change) lsn(b [10]byte) row.Value {
	if b == [10]byte{} {
		return row.Value{}
	}
	start := len(c.text)
	c.text = append(hex.AppendEncode(c.text, b[:4]), ':')
	c.text = append(hex.AppendEncode(c.text, b[4:8]), ':')
	c.text = hex.AppendEncode(c.text, b[8:])
	return text(row.Borrow(c.text[start:]))
}

// sourceFrom takes what it knows from the values of a source block.
func sourceFrom(n *node, values row.Row) (s Source) {
	get := func(name string) row.Value {
		if i, ok := n.byName[name]; ok {
			return values[i]
		}
		return row.Value{}
	}
	lsn := func(name string) (b [10]byte) {
		digits, _ := hex.DecodeString(strings.ReplaceAll(get(name).Str(), ":", ""))
		copy(b[:], digits)
		return b
	}
	commit, _, _ := strings.Cut(get("sequence").Str(), ",")
	s.CommitLSN, _ = strconv.ParseInt(strings.Trim(commit, `["`), 10, 64)
	s.Nanos = cmp.Or(get("ts_ns").Int(), get("ts_ms").Int()*1e6)
	s.TxID, s.LSN = get("txId").Int(), cmp.Or(get("lsn").Int(), get("pos").Int())
	s.Change, s.Commit, s.Serial = lsn("change_lsn"), lsn("commit_lsn"), cmp.Or(get("event_serial_no").Int(), get("row").Int())
	s.ServerID, s.GTID, s.File = get("server_id").Int(), get("gtid").Str(), get("file").Str()
	return s
}

// filler returns what Debezium writes in a delete's `before` for a NOT NULL
// column whose old value the log does not have.
func filler(t *row.Type) row.Value {
	switch t.Kind {
	case row.Decimal:
		return row.NewDecimal(0, max(t.Scale, 0))
	case row.UUID:
		return row.NewString(row.UUID, string(make([]byte, 16)))
	case row.JSON:
		return row.NewString(row.JSON, "{}")
	case row.Object:
		members := make(row.Row, len(t.Fields))
		for i := range members {
			members[i] = filler(&t.Fields[i].Type)
		}
		return row.NewList(row.Object, members...)
	}
	return row.NewInt(t.Kind, 0)
}

// imageOf returns the record of an envelope's rows, or nil if n is no envelope.
func imageOf(n *node) *node {
	after, hasAfter := n.byName["after"]
	op, hasOp := n.byName["op"]
	if !hasAfter || !hasOp || n.fields[op].typ.Kind != row.Text || !n.fields[after].natural().isObject() {
		return nil
	}
	return n.fields[after].natural()
}
