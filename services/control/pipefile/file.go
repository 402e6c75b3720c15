// Package pipefile reads the pipeline file that users write. One table of
// definitions serves both the parser and the JSON Schema for editors.
//
// Invariant: a File holds no password in clear, and no problem quotes one.
// Every problem points at a line and column, and says what to do.
package pipefile

import (
	"cmp"

	"braid/pkg/format"
	"braid/pkg/problem"
)

// File is a pipeline file, before anything is known of its databases. Its JSON
// leaves out places, so it is the same however the file is laid out.
type File struct {
	Name        Text     `json:"name"`
	Partitions  int      `json:"partitions"`
	StopOnError bool     `json:"stop_on_error,omitempty"`
	Sources     []Source `json:"sources,omitempty"`
	Views       []View   `json:"views,omitempty"`
	Sinks       []Sink   `json:"sinks,omitempty"`
	// Origin is nil for a file that a user wrote.
	Origin *Origin `json:"origin,omitempty"`
	// PartitionsAt is where Partitions is set, or else where the name is.
	PartitionsAt problem.Place `json:"-"`
}

// Formats are the settings of a topic. Those that the file leaves out are zero.
type Formats struct {
	Key      format.Encoding `json:"key_format,omitempty"`
	Value    format.Encoding `json:"value_format,omitempty"`
	Envelope *bool           `json:"envelope,omitempty"`
	BareKey  *bool           `json:"bare_key,omitempty"`
}

// Or fills in what f leaves out from defaults.
func (f Formats) Or(defaults Formats) Formats {
	return Formats{cmp.Or(f.Key, defaults.Key), cmp.Or(f.Value, defaults.Value), cmp.Or(f.Envelope, defaults.Envelope), cmp.Or(f.BareKey, defaults.BareKey)}
}

// View is a query. Its SQL is empty if a mistake was reported there.
type View struct {
	Name    Text    `json:"name"`
	SQL     Text    `json:"sql"`
	Formats Formats `json:"formats,omitzero"`
	// Dialect is empty for PostgreSQL's, and Topic if the view's topic has its usual name.
	Dialect string `json:"dialect,omitempty"`
	Topic   Text   `json:"topic,omitzero"`
	// Start is as in spec.View. Only a statement sets it.
	Start map[string]map[int32]int64 `json:"start,omitempty"`
}
