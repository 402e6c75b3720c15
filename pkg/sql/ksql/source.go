package ksql

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql/fault"
)

// Source is a declared stream or table. It is stored as JSON.
type Source struct {
	Name  string `json:"name"`
	Table bool   `json:"table,omitempty"`
	// Topic is foreign and KSQL. No column is in both its key and its value.
	Topic format.Topic `json:"topic"`
	// Partitions is 0 unless the statement gave it.
	Partitions int `json:"partitions,omitempty"`
	// Timestamp names the column that ROWTIME comes from, if any. TimestampFormat is its pattern, if it is text.
	Timestamp       string `json:"timestamp,omitempty"`
	TimestampFormat string `json:"timestamp_format,omitempty"`
}

// columns returns the key's columns and then the value's.
func (s *Source) columns() []row.Column {
	return slices.Concat(s.Topic.Schema.Key, s.Topic.Schema.Columns)
}

func kindName(table bool) string {
	if table {
		return "TABLE"
	}
	return "STREAM"
}

// Formats returns the names that statements give the key's and the value's formats.
func (s *Source) Formats() (key, value string) {
	return formatName(s.Topic.Key), formatName(s.Topic.Value)
}

// SQL returns a statement that declares the same Source again.
func (s *Source) SQL() string {
	t, marker := &s.Topic, " KEY"
	if s.Table {
		marker = " PRIMARY KEY"
	}
	var columns, with []string
	for i, c := range s.columns() {
		if i == len(t.Schema.Key) {
			marker = ""
		}
		columns = append(columns, Quote(c.Name)+" "+TypeName(c.Type)+marker)
	}
	set := func(name, value string) {
		if value != "" {
			with = append(with, name+"='"+strings.ReplaceAll(value, "'", "''")+"'")
		}
	}
	set("KAFKA_TOPIC", t.Name)
	set("KEY_FORMAT", formatName(t.Key))
	set("VALUE_FORMAT", formatName(t.Value))
	set("KEY_DELIMITER", t.Options.KeyDelimiter)
	set("VALUE_DELIMITER", t.Options.ValueDelimiter)
	if s.Timestamp != "" {
		set("TIMESTAMP", Quote(s.Timestamp))
	}
	set("TIMESTAMP_FORMAT", s.TimestampFormat)
	if t.Options.BareValue {
		with = append(with, "WRAP_SINGLE_VALUE=FALSE")
	}
	if s.Partitions > 0 {
		with = append(with, "PARTITIONS="+strconv.Itoa(s.Partitions))
	}
	return "CREATE " + kindName(s.Table) + " " + Quote(s.Name) + " (" + strings.Join(columns, ", ") + ") WITH (" + strings.Join(with, ", ") + ");"
}

// Declare returns the stream or table of a CREATE that has no query. The registry,
// which may be nil, supplies the columns that the statement leaves out. An error
// that is no problem.Error comes from reaching it.
func Declare(ctx context.Context, c *Create, registry format.Catalog) (*Source, error) {
	s := &Source{Name: c.Name.Text, Table: c.Table, Topic: format.Topic{Key: format.Plain, Foreign: true, KSQL: true}}
	var unreachable error
	err := attempt(&c.Name.Place, func() {
		with := settingsOf(c)
		for _, name := range []string{"KAFKA_TOPIC", "VALUE_FORMAT"} {
			if !with.has(name) {
				with.at(name).refuse("add it, as in WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON')", "%s needs the setting %s", s.Name, name)
			}
		}
		with.apply(s)
		s.declareColumns(c)
		if schema := s.Topic.Schema; s.Topic.Value == format.FramedJSON && len(schema.Columns) == 0 || s.Topic.Key == format.FramedJSON && len(schema.Key) == 0 && !with.has("KEY") {
			refuse(c.Name.Place, "sql.unsupported", "list them, as in (id BIGINT KEY, name STRING); for no key, write KEY_FORMAT='NONE'", "the columns of JSON_SR cannot come from the registry")
		}
		if registry != nil {
			if unreachable = s.infer(ctx, c.Name.Place, registry); unreachable != nil {
				return
			}
		}
		s.settleKey(with)
		with.check(s)
	})
	if err = cmp.Or(err, unreachable); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Source) declareColumns(c *Create) {
	schema := &s.Topic.Schema
	var all []row.Column
	for _, d := range c.columns {
		name := d.Field.Name.name()
		refusePseudoColumn(name)
		all = addColumn(all, name, d.Field.Type.typ())
		switch column := all[len(all)-1]; {
		case d.Header:
			refuse(name.Place, "sql.unsupported", "remove the column", "columns that hold headers are not supported")
		case d.Primary && !s.Table:
			refuse(name.Place, "sql.bad_key", "write KEY", "only a table has a PRIMARY KEY")
		case d.Key && s.Table:
			refuse(name.Place, "sql.bad_key", "write PRIMARY KEY", "a table has a PRIMARY KEY, not a KEY")
		case d.Primary || d.Key:
			schema.Key = append(schema.Key, column)
		default:
			schema.Columns = append(schema.Columns, column)
		}
	}
}

// infer takes the key's or the value's columns from the registry, where none are declared and the format has schemas.
func (s *Source) infer(ctx context.Context, at problem.Place, registry format.Catalog) error {
	t := &s.Topic
	for _, side := range []struct {
		encoding format.Encoding
		columns  *[]row.Column
		bareName string
	}{{t.Key, &t.Schema.Key, "ROWKEY"}, {t.Value, &t.Schema.Columns, "ROWVAL"}} {
		if len(*side.columns) > 0 || side.encoding != format.Avro && side.encoding != format.Protobuf {
			continue
		}
		found, err := format.Registered(ctx, *t, side.columns == &t.Schema.Key, registry)
		if p := problem.As(err); p != nil {
			fault.Raise(p)
		} else if err != nil {
			return err
		}
		if len(found) == 1 && found[0].Name == "" {
			found[0].Name = side.bareName
			t.Options.BareValue = t.Options.BareValue || side.columns == &t.Schema.Columns
		}
		// A captured row repeats its key, which is read from the record's key alone.
		declared := s.columns()
		*side.columns = slices.DeleteFunc(nearestColumns(at, found), func(c row.Column) bool {
			return slices.ContainsFunc(declared, func(d row.Column) bool { return strings.EqualFold(d.Name, c.Name) })
		})
	}
	return nil
}

// settleKey applies the older setting KEY, which names a table's key among its
// columns. For a stream it was only a hint that a column repeats the key.
func (s *Source) settleKey(with settings) {
	schema := &s.Topic.Schema
	if i := with.column("KEY", s.columns()); i >= 0 && s.Table && len(schema.Key) == 0 {
		schema.Key = []row.Column{schema.Columns[i]}
		schema.Columns = slices.Delete(schema.Columns, i, i+1)
	}
	if len(schema.Columns) == 0 {
		fix := "list them, as in (id BIGINT KEY, name STRING)"
		if s.Topic.Value == format.Avro || s.Topic.Value == format.Protobuf {
			fix += ", or first produce a record so that the registry has the subject " + s.Topic.Name + "-value"
		}
		refuse(with.name.Place, "sql.no_values", fix, "%s has no value columns", s.Name)
	}
	if s.Table && len(schema.Key) == 0 {
		refuse(with.name.Place, "sql.no_key", "mark the column that the records' keys hold, as in (id BIGINT PRIMARY KEY, ...)", "the table %s has no PRIMARY KEY", s.Name)
	}
}

func refusePseudoColumn(name Name) {
	switch name.Text {
	case rowTime:
		refuse(name.Place, "sql.unsupported", "use a column of another name, as in ROWTIME AS written_at", "the pseudocolumn ROWTIME cannot be written")
	case "ROWPARTITION", "ROWOFFSET":
		refuse(name.Place, "sql.unsupported", "use a column of the record's key or value", "the pseudocolumn %s is not supported", name.Text)
	case "WINDOWSTART", "WINDOWEND":
		refuseWindow(name.Place, name.Text)
	}
}
