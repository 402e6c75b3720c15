// Package spec is a pipeline as the stages run it: the user's file, resolved
// against the databases, with every table, column and topic spelled out.
//
// Control alone writes specs. They are stored as JSON, so a field keeps its
// name and meaning for as long as Version stays the same.
package spec

import (
	"slices"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/secret"
)

// Version is that of the stored form.
const Version = 1

// State is what the user wants of a pipeline.
type State string

// The states.
const (
	Running  State = "running"
	Paused   State = "paused"
	Deleting State = "deleting"
)

// The kinds of source and sink.
const (
	Postgres  = "postgres"
	MSSQL     = "mssql"
	Kafka     = "kafka"
	Mongo     = "mongo"
	MySQL     = "mysql"
	StarRocks = "starrocks"
	File      = "file"
)

// Pipeline is one applied pipeline file.
type Pipeline struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	// ID tells this pipeline from a deleted one that had its name.
	ID    string `json:"id"`
	State State  `json:"state"`
	// StopOnError makes a record that cannot be carried stop its stage, instead of being parked.
	StopOnError bool `json:"stop_on_error,omitempty"`
	// Accepted counts the calls of `braid resume --accept`. A stage that stopped
	// to protect data goes on once this exceeds the count that it stopped at.
	Accepted int64    `json:"accepted,omitempty"`
	Sources  []Source `json:"sources"`
	// Views come after the views that they read.
	Views []View `json:"views,omitempty"`
	Sinks []Sink `json:"sinks,omitempty"`
}

// Topic is a topic that a pipeline reads or writes.
type Topic struct {
	format.Topic
	Partitions int `json:"partitions"`
	// Stream says that records are appended and expire. Otherwise the topic is a compacted table.
	Stream bool `json:"stream,omitempty"`
	// Generation changes when the topic's writer has to go over every row
	// again, for a new column or a changed query. See catalog.Load.
	Generation string `json:"generation,omitempty"`
}

// Sharded reports whether replicas can share a stage that has this topic as its root. For
// a table the partition must follow from the key, which only Braid's own topics promise.
func (t Topic) Sharded() bool { return t.Stream || !t.Foreign }

// Source is a database, or a set of Kafka topics that others write.
type Source struct {
	Name       string            `json:"name"`
	Kind       string            `json:"kind"`
	Connection secret.Connection `json:"connection,omitzero"`
	// Publication and Slot name PostgreSQL objects that a DBA made. Where one is empty, Braid makes its own.
	Publication string  `json:"publication,omitempty"`
	Slot        string  `json:"slot,omitempty"`
	Tables      []Table `json:"tables"`
}

// Table is a captured table, with the captured columns in its topic's schema,
// or a topic of a Kafka source, which has a Name alone.
type Table struct {
	Schema string `json:"schema,omitempty"`
	Name   string `json:"name"`
	// Whole says that every column but those in Exclude is captured, even one that is added later.
	Whole   bool     `json:"whole,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// MatchColumns and ExceptColumns are patterns of "schema.table.column". They add to Exclude as columns come.
	MatchColumns  []string `json:"match_columns,omitempty"`
	ExceptColumns []string `json:"except_columns,omitempty"`
	// NamedKey says that the file, and not the primary key, gives the table's key.
	NamedKey bool  `json:"named_key,omitempty"`
	Topic    Topic `json:"topic"`
	Documents
}

// Documents says how a MongoDB collection becomes a table. It is zero for any other.
type Documents struct {
	// Fields are all the columns that could be captured. The first is the key, which is the _id.
	Fields []Field `json:"fields,omitempty"`
	// Declared says that the file lists them.
	Declared bool `json:"declared,omitempty"`
	// Pipeline is an array of aggregation stages in Extended JSON, or empty.
	Pipeline string `json:"pipeline,omitempty"`
}

// Field is a column that is taken from a document.
type Field struct {
	Name string   `json:"name"`
	Type row.Type `json:"type"`
	// Path leads down to the value. It is empty for the whole document.
	Path []string `json:"path,omitempty"`
}

// The columns, beside _id, of a collection that declares none.
const (
	// DocumentColumn holds each document as Extended JSON.
	DocumentColumn = "document"
	// BSONColumn holds its own bytes, if a MongoDB sink copies the collection.
	BSONColumn = "bson"
)

// String gives "schema.table".
func (t Table) String() string {
	if t.Schema == "" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

// KSQL is the dialect of a view whose SQL is ksqlDB's: the declarations of what it reads, and then its query.
const KSQL = "ksql"

// View is a query that is kept current in a topic.
type View struct {
	Name string `json:"name"`
	SQL  string `json:"sql"`
	// Dialect is empty for PostgreSQL's.
	Dialect string `json:"dialect,omitempty"`
	// Reads are the topics that a ksql view declares. It reads them as declared, whoever writes them.
	Reads []Topic `json:"reads,omitempty"`
	// Keeps names those of them that Braid writes as streams and the view reads as tables. Their records must not expire.
	Keeps []string `json:"keeps,omitempty"`
	// Start has, by a topic's id and then by partition, where to start reading a stream, if not at its oldest record.
	Start map[string]map[int32]int64 `json:"start,omitempty"`
	// Stages are those of the view's plan. The last one writes the view's topic.
	Stages []Stage `json:"stages"`
	// Broken says why the SQL no longer fits the tables. Such a view stands still.
	Broken *problem.Error `json:"broken,omitempty"`
}

// Topic returns the topic that holds the view.
func (v View) Topic() Topic { return v.Stages[len(v.Stages)-1].Output }

// Declared returns a topic as the view declares it, if it does.
func (v View) Declared(name string) (Topic, bool) {
	if i := slices.IndexFunc(v.Reads, func(t Topic) bool { return t.Name == name }); i >= 0 {
		return v.Reads[i], true
	}
	return Topic{}, false
}

// Input returns a topic as one of the pipeline's views reads it.
func (p *Pipeline) Input(v View, name string) Topic {
	if t, declared := v.Declared(name); declared {
		return t
	}
	return p.Topic(name)
}

// Stage is one stage of a view's plan.
type Stage struct {
	// Inputs name the topic of each of the stage's inputs.
	Inputs []string `json:"inputs"`
	// Output's Generation is the stage's fingerprint.
	Output Topic `json:"output"`
}

// Topics returns every topic of the pipeline's tables and views.
func (p *Pipeline) Topics() []Topic {
	var topics []Topic
	for _, s := range p.Sources {
		for _, t := range s.Tables {
			topics = append(topics, t.Topic)
		}
	}
	for _, v := range p.Views {
		for _, s := range v.Stages {
			topics = append(topics, s.Output)
		}
	}
	return topics
}

// Topic returns the topic with this name, which the pipeline must have.
func (p *Pipeline) Topic(name string) Topic {
	topics := p.Topics()
	return topics[slices.IndexFunc(topics, func(t Topic) bool { return t.Name == name })]
}
