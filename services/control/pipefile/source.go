package pipefile

import (
	"regexp"

	"braid/pkg/format"
	"braid/pkg/secret"
	"braid/pkg/spec"
)

var validPrefix = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,128}$`)

// IsPrefix reports whether text can be a source's topic_prefix.
func IsPrefix(text string) bool { return validPrefix.MatchString(text) }

// Source is a database, or topics that others write.
type Source struct {
	Name        Text              `json:"name"`
	Kind        string            `json:"kind"`
	Connection  secret.Connection `json:"connection,omitzero"`
	TopicPrefix string            `json:"topic_prefix,omitempty"`
	Publication string            `json:"publication,omitempty"`
	Slot        string            `json:"slot,omitempty"`
	Formats     Formats           `json:"formats,omitzero"`
	Tables      []Table           `json:"tables,omitempty"`
	Naming
	// Unusable says that a mistake was reported which leaves only the name to go by.
	Unusable bool `json:"-"`
}

// Table is a listed table or topic.
type Table struct {
	Name       Text     `json:"name"`
	Key        []Text   `json:"key,omitempty"`
	AppendOnly bool     `json:"append_only,omitempty"`
	Exclude    []Text   `json:"exclude_columns,omitempty"`
	Columns    []Column `json:"columns,omitempty"`
	Formats    Formats  `json:"formats,omitzero"`
	// Pipeline is a collection's aggregation stages, as JSON.
	Pipeline Text `json:"pipeline,omitzero"`
	// Document is set only by a connector.
	Document format.Document `json:"document,omitzero"`
	// Selection is set for an entry that stands for all the tables which it matches. Its Name is then its first pattern.
	Selection
}

// Column is a declared column of a topic or collection.
type Column struct {
	Name Text `json:"name"`
	Type Text `json:"type"`
	// Path is where a document has the value, if that is not the name.
	Path Text `json:"path,omitzero"`
}

func (r *reader) source(e entry) Source {
	kind, s := r.open(e, "source", sourceKinds, sourceSettings)
	source := Source{
		Name: e.key, Kind: kind, Formats: s.formats(), Unusable: kind == "",
		Publication: s.text("publication").Value, Slot: s.text("slot").Value, Naming: s.naming(),
	}
	if kind != "" && kind != spec.Kafka {
		var usable bool
		source.Connection, usable = s.connection()
		source.Unusable = !usable
	}
	if prefix := s.text("topic_prefix"); IsPrefix(prefix.Value) {
		source.TopicPrefix = prefix.Value
	} else if prefix.Value != "" {
		r.report(prefix.Place, "file.name", prefix.Quoted()+" cannot start a topic's name", "start with a letter or digit, and use up to 129 of A-Z, a-z, 0-9, dots, _ and -")
	}
	if tables := s.values["tables"]; r.expect(tables, list, "tables", "tables: [public.orders, public.customers]") {
		for _, item := range tables.items {
			if t := r.table(item, kind); t.Name.Value != "" {
				source.Tables = append(source.Tables, t)
			}
		}
	}
	return source
}

func (r *reader) table(n *node, sourceKind string) Table {
	if n.kind != mapping {
		return Table{Name: r.scalar(n, "an entry of tables", "public.orders, or as {name: public.orders, key: [id]}")}
	}
	known := tableSettings.of(sourceKind)
	describesItself := known.find("columns").key == ""
	if describesItself {
		known = append(known, definition{key: "columns"}) // refused below, with the reason
	}
	s := r.settings(n, "a table", n.Place, known)
	t := Table{
		Key: s.names("key"), AppendOnly: s.flag("append_only"),
		Exclude: s.names("exclude_columns"), Formats: s.formats(), Pipeline: r.aggregation(s.values["pipeline"]),
	}
	t.Name, t.Selection = s.selection()
	switch columns := s.values["columns"]; {
	case columns != nil && describesItself:
		r.report(columns.Place, "file.unknown_key", "columns are declared only for a topic or a collection: this database describes its own",
			"remove columns, and use exclude_columns to leave some out")
	case r.expect(columns, mapping, "columns", "columns: {id: bigint, name: text}"):
		for _, c := range columns.entries {
			if column := r.column(c, sourceKind); column.Type.Value != "" {
				t.Columns = append(t.Columns, column)
			}
		}
	}
	return t
}

func (r *reader) column(e entry, sourceKind string) Column {
	if e.value.kind != mapping || sourceKind != spec.Mongo {
		return Column{Name: e.key, Type: r.scalar(e.value, "a column's type", `name: text, or in quotes if it has a comma: "numeric(9,2)"`)}
	}
	s := r.settings(e.value, "column "+e.key.Quoted(), e.key.Place, columnSettings)
	if s.values["type"] == nil {
		r.report(e.key.Place, "file.missing", "column "+e.key.Quoted()+" has no type", "declare a nested field as city: {path: address.city, type: text}")
		return Column{Name: e.key}
	}
	return Column{Name: e.key, Type: s.text("type"), Path: s.text("path")}
}
