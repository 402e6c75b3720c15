package ksql

import (
	"context"
	"slices"
	"strings"

	"braid/pkg/format"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/sql/lower"
)

// Query is a planned SELECT.
type Query struct {
	// Plan reads the topics of Inputs, and its last stage has Output's schema.
	Plan *plan.Plan
	// Inputs has each stream or table that the query reads once.
	Inputs []*Source
	// Output is what a CREATE declares. That of a bare SELECT is in JSON, has
	// no names, and has all the selected columns in its value.
	Output *Source
	// Script declares the Inputs, and then has the statement. See PlanScript.
	Script string
}

// Plan plans a *Create that has a Query, or a *Select. sources must have those that it names.
func Plan(statement Statement, sources []*Source) (*Query, error) {
	b, q := &binder{at: statement.Written().Place}, &Query{}
	err := attempt(&b.at, func() {
		create, _ := statement.(*Create)
		selected, _ := statement.(*Select)
		if create != nil {
			selected = create.Query
		}
		if selected == nil {
			refuse(b.at, "sql.syntax", "write SELECT, or CREATE ... AS SELECT", "this statement has no query")
		}
		b.from(selected.tree, sources)
		b.selection(selected.tree, create != nil)
		b.at = selected.Place
		q.Plan = lower.Plan(&b.query, nil)
		q.Output = &Source{Table: q.Plan.Output().Mode != plan.Stream}
		q.Output.Topic = format.Topic{Schema: q.Plan.Output().Schema, Key: format.JSON, Value: format.JSON, Foreign: true, KSQL: true}
		var script strings.Builder
		for _, in := range b.inputs {
			if !slices.Contains(q.Inputs, in.source) {
				q.Inputs = append(q.Inputs, in.source)
				script.WriteString(in.source.SQL() + "\n")
			}
		}
		if q.Script = script.String() + statement.Written().SQL; create != nil {
			q.declareOutput(create)
		}
		for _, c := range q.Output.columns() {
			checkDepth(b.at, c.Type, 0)
		}
	})
	if err != nil {
		return nil, err
	}
	return q, nil
}

// declareOutput names the output, and gives it the first input's formats where the statement gives none.
func (q *Query) declareOutput(c *Create) {
	out, first, with := q.Output, q.Inputs[0].Topic, settingsOf(c)
	if c.Table != out.Table {
		refuse(c.Place, "sql.result_kind", "write CREATE "+kindName(out.Table), "this query gives a %s, not a %s", strings.ToLower(kindName(out.Table)), strings.ToLower(kindName(c.Table)))
	}
	if limit := c.Query.tree.Limit; limit != nil {
		refuse(placeOf(limit.Pos), "sql.unsupported", "remove it", "a query that fills a stream or table cannot have a LIMIT")
	}
	if with.has("KEY") {
		with.at("KEY").refuse("use PARTITION BY or GROUP BY", "a query gives its own key")
	}
	t := &out.Topic
	out.Name, t.Name, t.Key, t.Value = c.Name.Text, c.Name.Text, first.Key, first.Value
	t.Options = format.Options{KeyDelimiter: first.Options.KeyDelimiter, ValueDelimiter: first.Options.ValueDelimiter}
	// A stream that keeps its key passes on a record that has none.
	t.Options.NullKeys = !out.Table && len(t.Schema.Key) > 1 && c.Query.tree.PartitionBy == nil
	if t.Key == noKey && len(t.Schema.Key) > 0 {
		t.Key = format.Plain
	}
	if t.Key == format.FramedJSON && len(t.Schema.Key) == 0 {
		t.Key = noKey
	}
	if t.Key.Holds(t.Schema.Key) != nil {
		t.Key, t.Options.KeyDelimiter = format.JSON, ""
	}
	with.apply(out)
	with.check(out)
	checkWritable(*t, func(setting string) problem.Place { return with.at(setting).Place })
	for _, in := range q.Inputs {
		if in.Topic.Name == t.Name {
			with.at("KAFKA_TOPIC").refuse("give it another KAFKA_TOPIC", "the query would write topic %s, which it reads as %s", t.Name, in.Name)
		}
	}
}

// PlanScript plans a script of declarations with one query after them, such as a Query's Script.
func PlanScript(script string) (*Query, error) {
	statements, err := Parse(script)
	if err != nil {
		return nil, err
	}
	misplaced := problem.New("sql.syntax", "the script must declare streams and tables, and then have one query").
		WithFix("write CREATE ... WITH for each input, and then CREATE ... AS SELECT")
	if len(statements) == 0 {
		return nil, misplaced.At(problem.Place{Line: 1, Column: 1})
	}
	var sources []*Source
	for _, s := range statements[:len(statements)-1] {
		c, ok := s.(*Create)
		if !ok || c.Query != nil {
			return nil, misplaced.At(s.Written().Place)
		}
		source, err := Declare(context.Background(), c, nil)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return Plan(statements[len(statements)-1], sources)
}
