package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/problem"
	"braid/services/control/pipefile"
	"braid/test/manual"
	"braid/test/stack"
)

var (
	committedSchema = filepath.Join(stack.Root(), "cmd", "braid", "pipeline.schema.json")
	modeline        = regexp.MustCompile(`^# yaml-language-server: \$schema=(\S+)\n`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

// validator returns a test of a YAML text against a schema's file.
func validator(t *testing.T, name string) func(text string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(name)
	require.NoError(t, err)
	return func(text string) error {
		converted, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err, text)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(converted))
		require.NoError(t, err, text)
		return schema.Validate(value)
	}
}

// validateAsEditor tests a file against the schema that its first line points to.
func validateAsEditor(t *testing.T, name string) {
	t.Helper()
	text := read(t, name)
	pointer := modeline.FindStringSubmatch(text)
	require.NotNil(t, pointer, "%s points editors at no schema", name)
	schema := filepath.Join(filepath.Dir(name), pointer[1])
	assert.Equal(t, read(t, committedSchema), read(t, schema))
	assert.NoError(t, validator(t, schema)(text), text)
}

func TestSchemaAcceptsExamples(t *testing.T) {
	examples, err := filepath.Glob(filepath.Join(stack.Root(), "examples", "*", "pipeline.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, name := range examples {
		validateAsEditor(t, name)
	}
}

func TestSchemaAcceptsTheManual(t *testing.T) {
	// What goes before a fragment, by how it starts. Other YAML, such as that for Kubernetes, is no pipeline.
	completions := []struct{ start, before, indent string }{
		{`name:.*\n(?s:.*)(sources|views|sinks):`, "", ""},
		{`(sources|views|sinks):`, "name: p\n", ""},
		{`tables:`, "name: p\nsources:\n  s:\n    postgres: {url: u}\n", "    "},
		{`    (postgres|mssql|mysql|mongo):`, "name: p\nsources:\n  s:\n", ""},
	}
	validate, found := validator(t, committedSchema), 0
	for _, page := range manual.Pages(t) {
		for _, b := range manual.Blocks(t, page, "yaml") {
			for _, c := range completions {
				if regexp.MustCompile(`^(#.*\n|\n)*` + c.start).MatchString(b.Text) {
					text := c.before + c.indent + strings.ReplaceAll(b.Text, "\n", "\n"+c.indent)
					_, problems := pipefile.Parse(page, text, "key")
					assert.NoError(t, problems.Err(), "%s:%d", page, b.Line)
					assert.NoError(t, validate(text), "%s:%d", page, b.Line)
					found++
				}
			}
		}
	}
	assert.GreaterOrEqual(t, found, 18)
}

func TestSchemaRefusesMistakes(t *testing.T) {
	validate := validator(t, committedSchema)
	for _, text := range []string{
		`[name]`, `{views: {v: SELECT 1}}`, `{name: a.b}`, `{name: p, source: {}}`, `{name: p, partitions: 257}`, `{name: p, on_error: skip}`,
		`{name: p, sources: {"a b": {kafka: {}}}}`,
		`{name: p, sources: {s: {url: u}}}`,
		`{name: p, sources: {s: {postgres: {}}}}`,
		`{name: p, sources: {s: {postgres: null}}}`,
		`{name: p, sources: {s: {postgres: u}}}`,
		`{name: p, sources: {s: {postgres: {url: u}, mysql: {url: u}}}}`,
		`{name: p, sources: {s: {mysql: {url: u, slot: x}}}}`,
		`{name: p, sources: {s: {mysql: {url: u}, tables: [{key: id}]}}}`,
		`{name: p, sources: {s: {mysql: {url: u}, tables: [{name: t, match: t}]}}}`,
		`{name: p, sources: {s: {mysql: {url: u}, tables: [{name: t, columns: {a: text}}]}}}`,
		`{name: p, sources: {s: {mongo: {url: u}, tables: [{name: t, pipeline: [{$group: {}}]}]}}}`,
		`{name: p, views: {v: {topic: t}}}`,
		`{name: p, sinks: {k: {mongo: {url: u, database: d, collection: c}}}}`,
		`{name: p, sinks: {k: {from: v, mongo: {url: u, database: d}}}}`,
		`{name: p, sinks: {k: {from: v, file: {path: p, roll_size: big}}}}`,
		`{name: p, sinks: {k: {from: v, file: {path: p, roll_age: 5}}}}`,
	} {
		_, problems := pipefile.Parse("p.yaml", text, "key")
		assert.NotEmpty(t, problems, text)
		assert.Error(t, validate(text), text)
	}
}

// Every key is tried in every sort of mapping, with values of every form.
func TestSchemaAgreesWithTheParser(t *testing.T) {
	var schema struct {
		Definitions map[string]struct {
			Description string
			AnyOf       []struct{ Enum []string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, committedSchema)), &schema))
	choices := map[string][]string{"misspelt": nil}
	for name, d := range schema.Definitions {
		key := strings.Split(name, ".")[1]
		assert.NotEmpty(t, d.Description, name)
		if choices[key] = nil; len(d.AnyOf) > 0 {
			for _, word := range d.AnyOf[0].Enum {
				choices[key] = append(choices[key], word, strings.ToUpper(word))
			}
		}
	}
	values := []string{`word`, `" "`, `7`, `"7"`, `true`, `"False"`, `null`, `1h30m`, `2 MiB`, `[a]`, `[[a]]`, `{a: text}`, `{a: {type: text}}`, `[{match: a, to: b}]`}

	// Each place has the settings that it needs, by which it is valid as it stands.
	places := map[string]string{
		`{%s}`:                        "name: p",
		`{name: p, views: {v: {%s}}}`: "sql: q",
		`{name: p, sources: {s: {mysql: {url: u}, routes: [{%s}]}}}`:                          "match: a, to: b",
		`{name: p, sources: {s: {mongo: {url: u}, tables: [{name: t, columns: {c: {%s}}}]}}}`: "type: text",
	}
	for kind, needs := range map[string]string{"postgres": "url: u", "mssql": "url: u", "mysql": "url: u", "mongo": "url: u", "kafka": "envelope: true"} {
		places[`{name: p, sources: {s: {`+kind+`: {%s}}}}`] = needs
		places[`{name: p, sources: {s: {`+kind+`: {`+needs+`}, tables: [{%s}]}}}`] = "name: t"
	}
	const table = "url: u, table: t, shared: true"
	for kind, needs := range map[string]string{"mongo": "url: u, database: d, collection: c, shared: true", "postgres": table, "mysql": table, "starrocks": table, "file": "path: p"} {
		places[`{name: p, sinks: {k: {`+kind+`: null, %s}}}`] = "from: v, " + needs
	}

	validate := validator(t, committedSchema)
	for place, needs := range places {
		require.NoError(t, validate(fmt.Sprintf(place, needs)))
		for _, key := range slices.Sorted(maps.Keys(choices)) {
			others := slices.DeleteFunc(strings.Split(needs, ", "), func(s string) bool { return strings.HasPrefix(s, key+":") })
			for _, value := range slices.Concat(values, choices[key]) {
				text := fmt.Sprintf(place, strings.Join(append(slices.Clone(others), key+": "+value), ", "))
				_, problems := pipefile.Parse("p.yaml", text, "key")
				has := func(code string) bool {
					return slices.ContainsFunc(problems, func(p *problem.Error) bool { return p.Code == code })
				}
				switch err := validate(text); {
				case len(problems) == 0:
					assert.NoError(t, err, text)
				case has("file.unknown_key") || has("file.missing") || has("file.kind") || has("file.type") && key != "pipeline" || strings.HasPrefix(problems[0].Fix, "use one of"):
					assert.Error(t, err, "%s: %v", text, problems)
				}
				if value == values[0] && has("file.unknown_key") {
					break
				}
			}
		}
	}
}
