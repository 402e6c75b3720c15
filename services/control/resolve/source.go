package resolve

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"braid/pkg/api"
	"braid/pkg/format"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

// source is a source of the file, with what has been learnt about it.
type source struct {
	pipefile.Source
	// names are those of all its tables, each as {schema, table} or {topic}.
	names [][]string
	// tables are those that the file lists or reads.
	tables    []*table
	described *api.DescribeSourceResponse
	// err is why it could not be described.
	err error
}

// table is a table or topic. Until the views are planned, its schema has every column that they may use.
type table struct {
	spec.Table
	source *source
	listed pipefile.Table
	at     problem.Place
	// ready says that the topic is filled in.
	ready bool
	// fault is why a table of an applied file can no longer be captured.
	fault *problem.Error
	// hidden are the columns that views cannot use, with the reason.
	hidden map[string]*problem.Error
	used   map[string]bool
	// copied says that a MongoDB sink reads the table itself.
	copied bool
	// sharer is the shared sink whose settings say how this unlisted topic is read.
	sharer *pipefile.Sink
}

func (src *source) spec() spec.Source {
	return spec.Source{Name: src.Name.Value, Kind: src.Kind, Connection: src.Connection, Publication: src.Publication, Slot: src.Slot}
}

func (src *source) usable() bool { return !src.Unusable && src.err == nil }

func (t *table) sqlName() []string {
	if t.Schema == "" {
		return []string{t.source.Name.Value, t.Name}
	}
	return []string{t.source.Name.Value, t.Schema, t.Name}
}

func (t *table) title() string { return "table " + t.source.Name.Value + "." + t.String() }

// eachSource calls f for all usable databases at once.
func (s *resolution) eachSource(f func(*source)) {
	var calls sync.WaitGroup
	for _, src := range s.sources {
		if src.usable() && src.Kind != spec.Kafka {
			calls.Go(func() { f(src) })
		}
	}
	calls.Wait()
}

func (src *source) list(ctx context.Context, w World) {
	src.described, src.err = w.DescribeSource(ctx, src.spec(), nil)
	for _, name := range src.described.GetNames() {
		src.names = append(src.names, []string{name.Schema, name.Name})
	}
}

func (src *source) has(t *table) bool {
	return slices.ContainsFunc(src.names, func(name []string) bool { return slices.Equal(name, t.sqlName()[1:]) })
}

func (src *source) describe(ctx context.Context, w World) {
	var names []*api.TableName
	for _, t := range src.tables {
		if src.has(t) {
			names = append(names, &api.TableName{Schema: t.Schema, Name: t.Name})
		}
	}
	if len(names) > 0 {
		src.described, src.err = w.DescribeSource(ctx, src.spec(), names)
	}
}

// table returns the table with this name, which is from now on read.
func (src *source) table(name []string, at problem.Place) *table {
	for _, t := range src.tables {
		if slices.Equal(t.sqlName()[1:], name) {
			return t
		}
	}
	t := &table{source: src, at: at, used: map[string]bool{}, hidden: map[string]*problem.Error{}}
	if t.Name = name[len(name)-1]; len(name) > 1 {
		t.Schema = name[0]
	}
	src.tables = append(src.tables, t)
	return t
}

// findListed looks up the entries of a source's tables.
func (s *resolution) findListed(src *source) {
	defer s.findMatched(src)
	for _, listed := range src.Tables {
		if len(listed.Match) > 0 {
			continue
		}
		name, err := src.find(listed.Name)
		if s.report(listed.Name.Place, err); name == nil {
			continue
		}
		t := src.table(name, listed.Name.Place)
		if t.Whole {
			s.report(listed.Name.Place, problem.New("file.duplicate_table", "%s is already listed on line %d", t.title(), t.at.Line).WithFix("remove one of them"))
			continue
		}
		t.listed, t.Whole = listed, true
	}
}

func (src *source) find(written pipefile.Text) ([]string, error) {
	switch {
	case !src.usable():
		return nil, nil
	case src.Kind == spec.Kafka:
		src.names = append(src.names, []string{written.Value})
		return []string{written.Value}, nil
	}
	parts, err := splitName(written.Value)
	if err != nil {
		return nil, err
	}
	i, err := pick("table", written, parts, src.names)
	if p := problem.As(err); p != nil && p.Code == "file.unknown_name" && src.Kind == spec.Mongo {
		return nil, p.WithFix("create the collection, and give the URL's user the role read on its database; otherwise, %s", p.Fix)
	} else if err != nil {
		return nil, err
	}
	return src.names[i], nil
}

// shapeTables fills in the topics of a source's tables.
func (s *resolution) shapeTables(ctx context.Context, src *source) {
	s.Unanswered = s.Unanswered || src.err != nil
	if s.report(src.Name.Place, src.err); !src.usable() {
		return
	}
	prefix := s.prefixOf(src)
	if src.Kind != spec.Kafka {
		s.nameTopics(src, prefix)
	}
	for _, t := range src.tables {
		before := len(s.Problems)
		if t.sharer != nil {
			s.report(t.at, s.shapeShared(ctx, t))
		} else if src.Kind == spec.Kafka {
			s.shapeForeign(ctx, t)
		} else {
			t.Topic.Origin = format.Origin{
				Connector: src.described.Connector, Prefix: prefix, Database: src.described.Database, Schema: t.Schema, Table: t.Name,
			}
			if src.Kind == spec.MySQL {
				t.Topic.Origin.Database = t.Schema
			}
			if src.Kind == spec.Mongo && !s.shapeCollection(t) {
				continue
			}
			s.shapeCaptured(t)
		}
		t.ready, s.Places[t.Topic.Name] = len(s.Problems) == before, t.at
	}
}

// description returns a table's columns and primary key, and notes the columns that cannot be captured.
func (t *table) description() (schema row.Schema, rows int64, err error) {
	for _, d := range t.source.described.Tables {
		if d.Name.GetSchema() == t.Schema && d.Name.GetName() == t.Name {
			for column, why := range d.Unavailable {
				t.hidden[column] = why.Err()
			}
			if len(t.Fields) > 0 {
				return schemaOf(t.Fields), d.RowsEstimated, nil
			}
			err = json.Unmarshal([]byte(d.SchemaJson), &schema)
			return schema, d.RowsEstimated, err
		}
	}
	return schema, 0, problem.New("source.table_gone", "%s has been dropped or renamed", t.title()).
		WithFix("bring it back, or change the pipeline file to do without it and apply that")
}

func (s *resolution) shapeCaptured(t *table) {
	schema, rows, err := t.description()
	if err != nil {
		s.report(t.at, err)
		return
	}
	unavailable := slices.Sorted(maps.Keys(t.hidden))
	formats := t.listed.Formats.Or(t.source.Formats)
	if t.NamedKey = len(t.listed.Key) > 0; t.NamedKey {
		schema.Key = s.keyColumns(t, schema.Columns)
	} else if formats.Key == pipefile.NoKey && t.listed.AppendOnly {
		t.NamedKey, schema.Key = true, nil
	} else if len(schema.Key) == 0 && len(t.listed.Match) > 0 {
		t.listed.AppendOnly = true
	} else if len(schema.Key) == 0 && !t.listed.AppendOnly {
		s.report(t.at, problem.New("table.no_key", "%s has no primary key", t.title()).
			WithFix("list it under its source's tables as {name: %s, key: [COLUMN]}, or as {name: %[1]s, append_only: true} if rows are only ever inserted", t))
	}
	for _, written := range t.listed.Exclude {
		name, err := pickColumn(t.title(), written, append(row.Names(schema.Columns), unavailable...))
		if err == nil && row.Index(schema.Key, name) >= 0 {
			err = problem.New("table.excluded_key", "column %q is part of the key of %s", name, t.title()).WithFix("take it out of exclude_columns")
		}
		s.report(written.Place, err)
		t.Exclude = append(t.Exclude, name)
	}
	t.MatchColumns, t.ExceptColumns = t.listed.MatchColumns, t.listed.ExceptColumns
	t.excludeByPattern(append(row.Names(schema.Columns), unavailable...))
	if i := slices.IndexFunc(schema.Key, func(c row.Column) bool { return t.unwanted(c.Name) }); i >= 0 {
		s.report(t.at, problem.New("table.excluded_key", "column %q is part of the key of %s", schema.Key[i].Name, t.title()).WithFix("change the patterns to keep it"))
	}
	for _, name := range unavailable {
		if why := t.hidden[name]; t.Whole && !slices.Contains(t.Exclude, name) {
			s.report(t.at, why.WithFix("%s; or list the table with exclude_columns: [%s]", why.Fix, name))
		}
	}
	t.setSchema(schema)
	t.Topic.Partitions, t.Topic.Stream, s.Rows[t.Topic.Name] = s.file.Partitions, t.listed.AppendOnly, rows
	s.report(t.at, setFormats(&t.Topic, formats, true))
}

// setSchema gives the table all these columns but the excluded ones.
func (t *table) setSchema(schema row.Schema) {
	t.excludeByPattern(row.Names(schema.Columns))
	for _, name := range t.Exclude {
		t.hidden[name] = problem.New("table.excluded", "column %q of %s is excluded", name, t.title()).WithFix("take it out of exclude_columns")
	}
	schema.Columns = slices.DeleteFunc(schema.Columns, func(c row.Column) bool { return t.hidden[c.Name] != nil })
	t.Topic.Schema = schema
}

// keyColumns looks up the key that the file gives a table.
func (s *resolution) keyColumns(t *table, columns []row.Column) (key []row.Column) {
	for _, written := range t.listed.Key {
		name, err := pickColumn(t.title(), written, row.Names(columns))
		if err == nil && row.Index(key, name) >= 0 {
			err = problem.New("table.key", "column %q is in the key twice", name).WithFix("remove one of them")
		}
		if s.report(written.Place, err); err == nil {
			key = append(key, columns[row.Index(columns, name)])
		}
	}
	return key
}

// setFormats applies a topic's settings.
func setFormats(t *spec.Topic, f pipefile.Formats, envelope bool) error {
	f = f.Or(pipefile.Formats{Key: format.Avro, Value: format.Avro, Envelope: &envelope})
	t.Key, t.Value, t.Envelope = f.Key, f.Value, *f.Envelope
	t.BareKey = f.BareKey != nil && *f.BareKey
	switch {
	case (t.Key == format.Plain || t.Key == format.Text) && len(t.Schema.Key) > 1:
		return problem.New("file.key_format", "key_format %s holds one column, and the key is %s", t.Key, KeyText(*t)).WithFix("use avro or json")
	case t.BareKey && len(t.Schema.Key) > 1:
		return problem.New("file.key_format", "a bare key is one column, and the key of %s is %s", t.Name, KeyText(*t)).WithFix("leave out bare_key")
	case t.Key == pipefile.NoKey && len(t.Schema.Key) > 0:
		return problem.New("file.key_format", "key_format none is for a stream, and the key is %s", KeyText(*t)).WithFix("use it with append_only, and without key")
	}
	return nil
}

// captured returns the table as it is stored: with the columns that are read,
// and a new generation if the rows in its topic lack one of them.
func (s *resolution) captured(t *table) spec.Table {
	stored := t.Table
	if stored.Topic.Foreign {
		return stored
	}
	schema := &stored.Topic.Schema
	schema.Columns = slices.DeleteFunc(slices.Clone(schema.Columns), func(c row.Column) bool {
		return !t.Whole && !t.used[c.Name] && row.Index(schema.Key, c.Name) < 0
	})
	was, found := s.previousTopic(stored.Topic.Name)
	stored.Topic.Generation = was.Generation
	if !found || s.previous.Stopped[was.Name] != nil || !SameKey(was, stored.Topic) || gained(was, stored.Topic) || s.readOtherwise(stored) {
		stored.Topic.Generation = newID()
	}
	return stored
}

// gained reports whether a topic has a column that it did not have, or had in another type.
func gained(was, now spec.Topic) bool {
	return slices.ContainsFunc(now.Schema.Columns, func(c row.Column) bool {
		return !slices.ContainsFunc(was.Schema.Columns, func(old row.Column) bool { return sameNameAndType(old, c) })
	})
}
