package connect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"braid/pkg/problem"
	"braid/pkg/secret"
	"braid/services/control/pipefile"
)

func (t *Translation) marshal(options ...yaml.EncodeOption) string {
	file := entry("name", t.Name, "partitions", t.Partitions)
	if t.StopOnError {
		file = append(file, entry("on_error", "stop")...)
	}
	text, err := yaml.MarshalWithOptions(append(file, entry("sources", t.Sources, "sinks", t.Sinks)...), options...)
	if err != nil {
		panic(err) // it holds only strings, numbers, booleans, lists and mappings
	}
	return string(text)
}

// Parse returns the pipeline file as control reads it, with its passwords sealed. Its problems have no places.
func (t *Translation) Parse(key secret.Key) (*pipefile.File, problem.List) {
	file, problems := pipefile.Parse("", t.marshal(yaml.JSON()), key)
	for i, p := range problems {
		problems[i] = p.At(problem.Place{})
	}
	if len(problems) == 0 {
		for _, set := range t.finish {
			set(file)
		}
	}
	return file, problems
}

// HidePasswords puts a ${BRAID_SECRET_*} in place of each password in the URLs, and returns the names of those variables.
// One that ends in _URL stands for a whole URL.
func (t *Translation) HidePasswords() (variables []string) {
	for _, part := range slices.Concat(t.Sources, t.Sinks) {
		for _, setting := range part.Value.(yaml.MapSlice) {
			inner, _ := setting.Value.(yaml.MapSlice)
			if len(inner) == 0 || inner[0].Key != "url" {
				continue
			}
			url, variable := secret.Refer(inner[0].Value.(string), t.Name)
			if inner[0].Value = url; variable != "" && !slices.Contains(variables, variable) {
				variables = append(variables, variable)
			}
		}
	}
	return variables
}

// Table returns the name by which a view or a sink reads the table that a source connector writes to a topic, as
// source.schema.table. It knows the tables that the configuration names, and those whose topics are not routed.
func (t *Translation) Table(topic string) (name string, ok bool) {
	for i, n := range t.namings {
		candidates := n.literals
		template := regexp.QuoteMeta(cmp.Or(n.Topic, n.prefix+".{schema}.{table}"))
		inverse, err := regexp.Compile("^" + strings.NewReplacer(`\{schema\}`, `(?P<schema>[^.]+)`, `\{table\}`, `(?P<table>.+)`).Replace(template) + "$")
		if err == nil && inverse.MatchString(topic) {
			candidates = append([][2]string{{inverse.ReplaceAllString(topic, "${schema}"), inverse.ReplaceAllString(topic, "${table}")}}, candidates...)
		}
		for _, c := range candidates {
			if c[0] != "" && c[1] != "" && n.TopicOf(n.prefix, c[0], c[1]) == topic {
				return t.Sources[i].Key.(string) + "." + c[0] + "." + c[1], true
			}
		}
	}
	return "", false
}
