package spec

import (
	"slices"

	"braid/pkg/row"
	"braid/pkg/secret"
)

// Sink is a target that is kept equal to a topic, or that a topic is appended to.
type Sink struct {
	Name       string            `json:"name"`
	Kind       string            `json:"kind"`
	From       string            `json:"from"`
	Connection secret.Connection `json:"connection,omitzero"`
	Database   string            `json:"database,omitempty"`
	Collection string            `json:"collection,omitempty"`
	// Adopt allows taking over a target that holds data which Braid did not write.
	Adopt bool `json:"adopt,omitempty"`
	// DropSubMilliseconds leaves out the _braid field that holds a timestamp's finer digits.
	DropSubMilliseconds bool `json:"drop_sub_milliseconds,omitempty"`
	// Verbatim says that the topic is a MongoDB collection's, whose documents are stored as they are.
	Verbatim bool `json:"verbatim,omitempty"`
	// Table is a SQL sink's, as the user wrote it.
	Table string `json:"table,omitempty"`
	// Columns are those to write, in the topic's spelling. None means all.
	Columns []string `json:"columns,omitempty"`
	// Append adds a row for each change to a keyed topic. A stream is appended without it.
	Append bool  `json:"append,omitempty"`
	Files  Files `json:"files,omitzero"`
	Sharing
}

// Sharing is how a sink writes into a target whose other rows are not its business. It is zero for any other sink.
type Sharing struct {
	// Shared allows a target that holds rows, and never sweeps it.
	Shared bool `json:"shared,omitempty"`
	// Upserts takes a stream that has a key as a table.
	Upserts bool `json:"upserts,omitempty"`
	// ValueKey, if set, is the columns of each record's value that identify its row, in place of the record's key.
	ValueKey []row.Column `json:"value_key,omitempty"`
	// KeepDeleted passes over deletes.
	KeepDeleted bool `json:"keep_deleted,omitempty"`
	// NestedID makes a document's _id a subdocument, even for a key of one column.
	NestedID bool `json:"nested_id,omitempty"`
	// Extended reads json as MongoDB's Extended JSON.
	Extended bool `json:"extended,omitempty"`
}

// Input returns a topic with the key that the sink goes by.
func (s Sink) Input(from Topic) Topic {
	if len(s.ValueKey) > 0 {
		from.Schema.Key = s.ValueKey
	}
	from.Stream = from.Stream && !s.Upserts
	return from
}

// Files are the settings of a file sink.
type Files struct {
	// Path is a folder under the service's root, with forward slashes.
	Path    string `json:"path"`
	Format  string `json:"format"`
	Folders string `json:"folders"`
	// A file is finished once its records take RollBytes, its first is RollSeconds old, or its last IdleSeconds.
	RollBytes   int64 `json:"roll_bytes"`
	RollSeconds int64 `json:"roll_seconds"`
	IdleSeconds int64 `json:"idle_seconds"`
}

// The formats of files.
const (
	JSONLines = "jsonl"
	Parquet   = "parquet"
)

// The periods that can each have a folder of files.
const (
	Monthly   = "month"
	Daily     = "day"
	Hourly    = "hour"
	NoFolders = "none"
)

// The columns that tell apart the appended changes of a keyed topic.
const (
	// DeletedColumn is true for a delete, whose row has only the key.
	DeletedColumn = "_braid_deleted"
	// OffsetColumn orders the changes of one key.
	OffsetColumn = "_braid_offset"
)

// Unit returns the unit that writes the sink.
func (s Sink) Unit() Unit {
	if s.Kind == Postgres || s.Kind == MySQL || s.Kind == StarRocks {
		return Unit{"sink." + s.Name, "sql-sink"}
	}
	return Unit{"sink." + s.Name, s.Kind + "-sink"}
}

// Target names what the sink writes, for messages.
func (s Sink) Target() string {
	switch s.Kind {
	case Mongo:
		return s.Database + "." + s.Collection
	case File:
		return "folder " + s.Files.Path
	}
	return "table " + s.Table
}

// Appends reports whether the sink adds a row for each record of its topic, and never changes one.
func (s Sink) Appends(from Topic) bool { return s.Append || !s.Input(from).Keyed() }

// Keyed reports whether the topic is a table, in which a record replaces the last with its key.
func (t Topic) Keyed() bool { return !t.Stream && len(t.Schema.Key) > 0 }

// Offered returns the columns that a sink of tables or files can take from its topic.
func (s Sink) Offered(from Topic) []row.Column {
	if from = s.Input(from); !from.Keyed() {
		return from.Schema.Columns
	}
	var unselected []row.Column
	columns := slices.Clone(from.Schema.Columns)
	for i := range columns {
		columns[i].NotNull = columns[i].NotNull && !s.Append
	}
	for _, c := range from.Schema.Key {
		if i := row.Index(columns, c.Name); i >= 0 {
			columns[i] = c
		} else {
			unselected = append(unselected, c)
		}
	}
	if s.Append {
		columns = append(columns,
			row.Column{Name: DeletedColumn, Type: row.Of(row.Bool), NotNull: true},
			row.Column{Name: OffsetColumn, Type: row.Of(row.Int64), NotNull: true})
	}
	return append(unselected, columns...)
}

// Schema returns the rows of a sink of tables or files. Its key is among its columns, and is empty if the sink appends.
func (s Sink) Schema(from Topic) row.Schema {
	var schema row.Schema
	if !s.Appends(from) {
		schema.Key = s.Input(from).Schema.Key
	}
	for _, c := range s.Offered(from) {
		if len(s.Columns) == 0 || slices.Contains(s.Columns, c.Name) || row.Index(schema.Key, c.Name) >= 0 {
			schema.Columns = append(schema.Columns, c)
		}
	}
	return schema
}
