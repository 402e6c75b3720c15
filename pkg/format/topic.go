package format

import "braid/pkg/row"

// Encoding is how a key or a value is written.
type Encoding string

// The encodings.
const (
	// Avro is in Confluent's framing: a zero byte, a schema id, the body.
	Avro Encoding = "avro"
	// JSON is Kafka Connect's, without its schema.
	JSON Encoding = "json"
	// JSONSchema is Kafka Connect's {"schema": ..., "payload": ...}.
	JSONSchema Encoding = "json_schema"
	// Plain is a one-column key as Kafka's own serializers write it: UTF-8
	// text, or a big-endian integer or double.
	Plain Encoding = "plain"
	// Text is a one-column key as its text, even if it is a number, or the value of a topic that holds documents.
	Text Encoding = "text"
	// Native is the row package's encoding, for topics that only Braid reads.
	Native Encoding = "native"

	// The rest are for KSQL topics alone, whose values may also be Plain.

	// Delimited is one line of CSV.
	Delimited Encoding = "delimited"
	// FramedJSON is JSON after a zero byte and the id of a JSON Schema. It is only read, and by the topic's own columns.
	FramedJSON Encoding = "json_sr"
	// Protobuf is in Confluent's framing: a zero byte, a schema id, the message's place in that schema, the body.
	Protobuf Encoding = "protobuf"
	// BareProtobuf is the body alone, with the columns as fields 1, 2 and so on.
	BareProtobuf Encoding = "protobuf_nosr"
)

// Topic is all that is needed to write or read a topic's records.
type Topic struct {
	Name   string     `json:"name"`
	Schema row.Schema `json:"schema"`
	Key    Encoding   `json:"key_format"`
	Value  Encoding   `json:"value_format"`
	// Envelope says that values are change events in Debezium's envelope, not bare rows.
	Envelope bool `json:"envelope,omitempty"`
	// Foreign says that another program writes the topic, and that Schema was declared or inferred.
	Foreign bool `json:"foreign,omitempty"`
	// BareKey says that an Avro or JSON key is its one column's value, and not a record of it.
	BareKey bool `json:"bare_key,omitempty"`
	// Loose says that each JSON value has the columns of its own members, whatever Schema has.
	Loose bool `json:"loose,omitempty"`
	// Extended says that such a value, and a JSON key, is MongoDB's Extended JSON, so that every member is json.
	Extended bool     `json:"extended,omitempty"`
	Document Document `json:"document,omitzero"`
	// Origin names the captured table, for the envelope's source block.
	Origin Origin `json:"origin,omitzero"`
	// KSQL says that records are as ksqlDB writes and reads them: a key of one column is
	// bare, any key may be null, times have Connect's types, and values take their declared types more freely.
	KSQL bool `json:"ksql,omitempty"`
	// Options are those of a KSQL topic.
	Options Options `json:"options,omitzero"`
}

// Origin names a captured table.
type Origin struct {
	// Connector is Debezium's name for the database: "postgresql", "sqlserver", "mysql" or "mongodb".
	Connector string `json:"connector"`
	Prefix    string `json:"prefix"`
	Database  string `json:"database"`
	Schema    string `json:"schema"`
	Table     string `json:"table"`
}

// Op is the kind of a change event, by Debezium's letter.
type Op byte

// The operations.
const (
	Read   Op = 'r'
	Create Op = 'c'
	Update Op = 'u'
	Delete Op = 'd'
)

// Event is one change to a row. Before and After hold all the schema's columns, or are nil.
type Event struct {
	Op            Op
	Before, After row.Row
	Source        Source
}

// Source says where in its database's log an event comes from.
type Source struct {
	// Nanos is the commit time, or the time of a snapshot's read, since 1970.
	Nanos int64
	// TxID, LSN and CommitLSN are PostgreSQL's.
	TxID, LSN, CommitLSN int64
	// Change, Commit and Serial are SQL Server's __$seqval, __$start_lsn and event serial number.
	Change, Commit [10]byte
	Serial         int64
	// ServerID, GTID and File are MySQL's. Its pos is LSN, and its row is Serial.
	ServerID   int64
	GTID, File string
}

// Shape is the columns of the values that were written with one schema. A
// decoder returns the same pointer for all of them, so it can key a cache.
type Shape struct {
	Columns []row.Column
	foreign bool
	ksql    bool
}

// NativeTopic returns a topic of t's rows in the Native encoding, in which services pass rows to each other.
func NativeTopic(t Topic) Topic {
	return Topic{Name: t.Name, Schema: t.Schema, Key: Native, Value: Native}
}
