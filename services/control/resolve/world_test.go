package resolve_test

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"braid/pkg/api"
	"braid/pkg/format/formattest"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql"
)

// world is one database, which every source but "down" leads to, and a few topics.
type world struct {
	formattest.Registry
	tables map[string]*api.TableDescription
	topics map[string]string
}

// define reads "schema.table: *key type, column type", "topic NAME: policy" or "schema.table: gone".
// A column of type "unsupported" cannot be captured.
func (w *world) define(t *testing.T, line string) {
	name, definition, _ := strings.Cut(line, ": ")
	if topic, ok := strings.CutPrefix(name, "topic "); ok {
		w.topics[topic] = definition
		return
	}
	if delete(w.tables, name); definition == "gone" {
		return
	}
	d := &api.TableDescription{Name: &api.TableName{}, RowsEstimated: 10, Unavailable: map[string]*api.Problem{}}
	d.Name.Schema, d.Name.Name, _ = strings.Cut(name, ".")
	var schema row.Schema
	for written := range strings.SplitSeq(definition, ", ") {
		column, typeName, _ := strings.Cut(strings.TrimPrefix(written, "*"), " ")
		if typeName == "unsupported" {
			d.Unavailable[column] = &api.Problem{Code: "test.type", What: "column " + column + " cannot be captured", Fix: "change its type"}
			continue
		}
		typ, err := sql.ParseType(typeName)
		if err != nil {
			t.Fatal(err)
		}
		c := row.Column{Name: column, Type: typ, NotNull: written[0] == '*'}
		if schema.Columns = append(schema.Columns, c); c.NotNull {
			schema.Key = append(schema.Key, c)
		}
	}
	d.SchemaJson, w.tables[name] = asJSON(t, schema), d
}

func asJSON(t *testing.T, v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (w *world) DescribeSource(_ context.Context, source spec.Source, tables []*api.TableName) (*api.DescribeSourceResponse, error) {
	if source.Connection.URL == "down" {
		return nil, problem.New("test.down", "connection refused").WithFix("start the database")
	}
	response := &api.DescribeSourceResponse{Database: "db", Connector: "postgresql"}
	for _, name := range slices.Sorted(maps.Keys(w.tables)) {
		response.Names = append(response.Names, w.tables[name].Name)
	}
	for _, name := range tables {
		response.Tables = append(response.Tables, w.tables[name.Schema+"."+name.Name])
	}
	return response, nil
}

func (w *world) DescribeTopic(_ context.Context, name string) (int, string, error) {
	if w.topics[name] == "" {
		return 0, "", nil
	}
	return 3, w.topics[name], nil
}
