package resolve

import (
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql"
	"braid/services/control/pipefile"
)

const (
	idField = "_id"
	// wholeDocument is the path of the document itself, as in an aggregation.
	wholeDocument = "$$ROOT"
)

// shapeCollection gives a MongoDB collection its columns, and reports whether it could.
func (s *resolution) shapeCollection(t *table) bool {
	before := len(s.Problems)
	t.Topic.Origin.Database, t.Topic.Document = t.Schema, t.listed.Document
	t.Documents = spec.Documents{Declared: len(t.listed.Columns) > 0, Pipeline: t.listed.Pipeline.Value}
	key, keyAt := spec.Field{Name: idField, Type: row.Of(row.Text), Path: []string{idField}}, t.at
	named := slices.ContainsFunc(t.listed.Columns, func(c pipefile.Column) bool { return c.Name.Value == idField })
	found := false
	for _, c := range t.listed.Columns {
		f := s.field(c)
		switch isID := slices.Equal(f.Path, key.Path); {
		case f.Name == idField && !isID:
			s.report(c.Path.Place, problem.New("table.key", "column _id is the document's own _id").WithFix("give this column another name"))
		case isID && !found && (f.Name == idField || !named):
			key, keyAt, found = f, c.Type.Place, true
		default:
			t.Fields = append(t.Fields, f)
		}
	}
	if k := key.Type; !k.Equal(row.Of(row.Text)) && !k.Kind.IsInt() && k.Kind != row.UUID && k.Kind != row.Null {
		s.report(keyAt, problem.New("table.key", "the _id of a collection cannot be declared %s, in which two could become one", k).
			WithFix("declare _id as text, which holds any, or as integer, bigint or uuid; another column can have {path: _id, type: %s}", k))
	}
	if !t.Declared {
		t.Fields = append(t.Fields, spec.Field{Name: spec.DocumentColumn, Type: row.Of(row.JSON)})
		if t.copied && !t.listed.AppendOnly {
			t.Fields = append(t.Fields, spec.Field{Name: spec.BSONColumn, Type: row.Of(row.Bytes)})
		}
	}
	t.Fields = slices.Insert(t.Fields, 0, key)
	if written := t.listed.Key; len(written) > 1 || len(written) == 1 && written[0].Value != key.Name {
		s.report(written[0].Place, problem.New("table.key", "the key of a collection is its _id, which is all that a delete tells of its document").WithFix("remove key"))
	}
	t.listed.Key = nil
	if t.listed.AppendOnly && t.Pipeline != "" {
		s.report(t.listed.Pipeline.Place, problem.New("file.pipeline", "an append-only collection cannot have a pipeline, which needs each document still to be there").
			WithFix("filter and reshape its rows in a view"))
	}
	return len(s.Problems) == before
}

func (s *resolution) field(c pipefile.Column) spec.Field {
	typ, err := sql.ParseType(c.Type.Value)
	s.report(c.Type.Place, err)
	f, path := spec.Field{Name: c.Name.Value, Type: typ}, c.Name
	if c.Path.Value != "" {
		path = c.Path
	}
	if path.Value == wholeDocument {
		if err == nil && typ.Kind != row.JSON && typ.Kind != row.Text && typ.Kind != row.Bytes {
			s.report(c.Type.Place, problem.New("table.column", "a whole document cannot be of type %s", typ).WithFix("use json, jsonb, text, or bytea for its BSON"))
		}
		return f
	}
	parts, err := splitName(path.Value)
	for _, part := range parts {
		f.Path = append(f.Path, part.Text)
	}
	if err != nil || path.Value[0] == '$' || strings.ContainsRune(path.Value, 0) || slices.ContainsFunc(parts, isSubscript) {
		s.report(path.Place, problem.New("table.column", "%s is not a path in a document", path.Quoted()).
			WithFix(`write it as address.city or items.0.price, with a name that has a dot, a bracket or a leading $ in double quotes: '"a.b"'`))
	}
	return f
}

func isSubscript(part sql.Name) bool { return !part.Quoted && strings.HasSuffix(part.Text, "]") }

// schemaOf returns a collection's schema.
func schemaOf(fields []spec.Field) (schema row.Schema) {
	for i, f := range fields {
		schema.Columns = append(schema.Columns, row.Column{Name: f.Name, Type: f.Type, NotNull: i == 0})
	}
	schema.Key = slices.Clone(schema.Columns[:1])
	return schema
}

// readOtherwise reports whether the rows in a collection's topic were made from its documents in another way.
func (s *resolution) readOtherwise(now spec.Table) bool {
	for _, src := range s.previous.Pipeline.Sources {
		for _, was := range src.Tables {
			if was.Topic.Name != now.Topic.Name {
				continue
			}
			return was.Pipeline != now.Pipeline || was.Declared != now.Declared || slices.ContainsFunc(now.Fields, func(f spec.Field) bool {
				return slices.ContainsFunc(was.Fields, func(old spec.Field) bool { return old.Name == f.Name && !slices.Equal(old.Path, f.Path) })
			})
		}
	}
	return false
}

// verbatim reports whether the table's rows have their documents' own bytes.
func (t *table) verbatim() bool {
	return len(t.Fields) > 0 && !t.Declared && row.Index(t.Topic.Schema.Columns, spec.BSONColumn) >= 0
}
