package starter

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"braid/pkg/api"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql"
	"braid/services/control/pipefile"
	"braid/services/control/resolve"
)

// catalog answers as a capture service does.
type catalog struct {
	tables    []*api.TableDescription
	relations []plan.Relation
	keys      []*api.ForeignKey
}

func (c *catalog) ask(_ context.Context, _ spec.Source, wanted []*api.TableName, _ bool) (*api.DescribeSourceResponse, error) {
	response := &api.DescribeSourceResponse{Database: "shop", ForeignKeys: c.keys}
	for _, t := range c.tables {
		if response.Names = append(response.Names, t.Name); slices.Contains(wanted, t.Name) {
			response.Tables = append(response.Tables, t)
		}
	}
	return response, nil
}

func (c *catalog) add(t require.TestingT, name *api.TableName, schema row.Schema) *api.TableDescription {
	text, err := json.Marshal(schema)
	require.NoError(t, err)
	d := &api.TableDescription{Name: name, SchemaJson: string(text), RowsEstimated: int64(len(name.Name))}
	c.tables = append(c.tables, d)
	c.relations = append(c.relations, plan.Relation{Name: []string{sourceName, name.Schema, name.Name}, Topic: fmt.Sprint("t", len(c.tables)), Schema: schema, Stream: len(schema.Key) == 0})
	return d
}

func nameOf(written string) *api.TableName {
	schema, name, _ := strings.Cut(written, ".")
	return &api.TableName{Schema: schema, Name: name}
}

// define reads "schema.table: *key, column, column:type, !unavailable" or "schema.table(a,b) -> schema.parent(x,y)".
// A table has a row for each letter of its name.
func (c *catalog) define(t *testing.T, line string) {
	if from, to, isKey := strings.Cut(strings.ReplaceAll(line, ")", ""), " -> "); isKey {
		child, columns, _ := strings.Cut(from, "(")
		parent, referenced, _ := strings.Cut(to, "(")
		c.keys = append(c.keys, &api.ForeignKey{Table: nameOf(child), Columns: strings.Split(columns, ","), Parent: nameOf(parent), ParentColumns: strings.Split(referenced, ",")})
		return
	}
	name, columns, _ := strings.Cut(line, ": ")
	var schema row.Schema
	unavailable := map[string]*api.Problem{}
	for written := range strings.SplitSeq(columns, ", ") {
		column, typeName, typed := strings.Cut(strings.TrimLeft(written, "*!"), ":")
		made := row.Column{Name: column, Type: row.Of(row.Int32), NotNull: strings.HasPrefix(written, "*")}
		if strings.HasPrefix(written, "!") {
			unavailable[column] = &api.Problem{What: column + " is computed"}
			continue
		} else if typed {
			var err error
			made.Type, err = sql.ParseType(typeName)
			require.NoError(t, err)
		}
		if schema.Columns = append(schema.Columns, made); made.NotNull {
			schema.Key = append(schema.Key, made)
		}
	}
	c.add(t, nameOf(name), schema).Unavailable = unavailable
}

// write also tests that the file can be read with no key, so has no password, and that its view plans.
func (c *catalog) write(t require.TestingT, request *api.DraftRequest) (string, []string, error) {
	text, notes, err := Write(context.Background(), request, "key", c.ask)
	if err != nil {
		return "", nil, err
	}
	file, problems := pipefile.Parse("p.yaml", text, "")
	require.NoError(t, problems.Err(), text)
	for _, v := range file.Views {
		_, err := sql.Plan(v.SQL.Value, c.relations)
		require.NoError(t, err, text)
	}
	var names [][]string
	for _, r := range c.relations {
		names = append(names, r.Name[1:])
	}
	for _, listed := range file.Sources[0].Tables {
		_, err := resolve.FindTable(listed.Name.Value, names)
		require.NoError(t, err, text)
	}
	return text, notes, nil
}

// A case starts with its flags, one to a line.
func TestWrite(t *testing.T) {
	datadriven.RunTest(t, "testdata/drafts", func(t *testing.T, d *datadriven.TestData) string {
		c, flags := &catalog{}, map[string]string{"name": "shop", "source": "postgres://db/shop"}
		for line := range strings.SplitSeq(d.Input, "\n") {
			if flag, value, _ := strings.Cut(line, " "); strings.HasPrefix(flag, "--") {
				flags[flag[2:]] = value
			} else if line != "" {
				c.define(t, line)
			}
		}
		request := &api.DraftRequest{Name: flags["name"], Table: flags["table"], Source: &api.Database{Kind: flags["source-kind"], Url: flags["source"]}}
		if flags["sink"] != "" {
			request.Sink = &api.Database{Kind: flags["sink-kind"], Url: flags["sink"]}
		}
		text, notes, err := c.write(t, request)
		if p := problem.As(err); p != nil {
			text = fmt.Sprintf("%s [%s]\n  %s\n", p.What, p.Code, p.Fix)
		}
		for _, note := range notes {
			text += "note: " + note + "\n"
		}
		assert.NotContains(t, text, "hunter")
		return strings.ReplaceAll(text, "\n\n", "\n")
	})
}

func TestAnyNamesAndKeys(t *testing.T) {
	long := strings.Repeat("é", 40)
	awkward := rapid.SampledFrom([]string{
		"id", "ID", "_id", "a", "A", "a_id", "a_a", "a b", " a ", `"`, `a"'b`, "a.b", "select", "user", "end", "name", "null", "true", "db", "7", "$a", "#a: [b]", `\`,
		"_braid_x", "价格", "😀", "a\nb", "a\n\n b", "a\r\tb", "\u2028", "\u00a0", long + "1", long + "2", "${A}", "%s", "--", "/*",
	})
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		require.NoError(t, flag.Set(name, value))
	}
	rapid.Check(t, func(t *rapid.T) {
		c := &catalog{}
		for _, name := range rapid.SliceOfNDistinct(awkward, 1, 5, rapid.ID).Draw(t, "tables") {
			var schema row.Schema
			for _, column := range rapid.SliceOfNDistinct(awkward, 2, 6, rapid.ID).Draw(t, "columns") {
				schema.Columns = append(schema.Columns, row.Column{Name: column, Type: row.Of(row.Int32), NotNull: true})
			}
			schema.Key = schema.Columns[:rapid.IntRange(0, 2).Draw(t, "key")]
			c.add(t, &api.TableName{Schema: awkward.Draw(t, "schema"), Name: name}, schema)
		}
		anyTable := rapid.IntRange(0, len(c.tables)-1)
		for range rapid.IntRange(0, 8).Draw(t, "foreign keys") {
			child, parent := anyTable.Draw(t, "child"), anyTable.Draw(t, "parent")
			if key := row.Names(c.relations[parent].Schema.Key); len(key) > 0 {
				columns := rapid.Permutation(row.Names(c.relations[child].Schema.Columns)).Draw(t, "referring")[:len(key)]
				c.keys = append(c.keys, &api.ForeignKey{Table: c.tables[child].Name, Columns: columns, Parent: c.tables[parent].Name, ParentColumns: key})
			}
		}
		text, _, err := c.write(t, &api.DraftRequest{Name: "no", Source: &api.Database{Url: "postgres://db/shop"}})
		require.NoError(t, err)
		assert.Equal(t, strings.Count(text, "is not joined"), strings.Count(text, ": it has no other columns"), text)
	})
}

func TestDenseSchemaGivesASmallView(t *testing.T) {
	c := &catalog{}
	const tables, parents = 300, 40
	for i := range tables {
		columns := "*id"
		for j := range parents {
			columns += fmt.Sprintf(", p%d_id", j)
			c.define(t, fmt.Sprintf("s.t%d(p%d_id) -> s.t%d(id)", i, j, (i+j)%tables))
		}
		c.define(t, fmt.Sprintf("s.t%d: %s", i, columns))
	}
	text, _, err := c.write(t, &api.DraftRequest{Name: "p", Source: &api.Database{Url: "postgres://db/shop"}})
	require.NoError(t, err)
	assert.Equal(t, mostColumns/parents-2, strings.Count(text, "LEFT JOIN"))
	assert.Contains(t, text, "to keep the view small")
}
