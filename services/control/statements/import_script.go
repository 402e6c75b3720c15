package statements

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/sql/ksql"
	"braid/services/control/resolve"
)

// imported is a stream or table that a script creates.
type imported struct {
	*ksql.Create
	at    problem.Place
	topic string
	// inputs are what its query reads, in the order of FROM.
	inputs []*imported
	// source is nil if its columns depend on the registry, which an import does not read.
	source *ksql.Source
}

func (im *importer) addScript(file, text string) error {
	statements, err := ksql.Parse(text)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		at := statement.Written().Place
		at.File = file
		switch statement := statement.(type) {
		case *ksql.Create:
			err = im.create(statement, at)
		case *ksql.Drop:
			err = im.drop(statement)
		case *ksql.Set:
			if err = im.properties.set(statement); propertyName(statement.Name) == offsetReset && im.properties[offsetReset] == latest {
				im.note(at, "a pipeline's views start at the oldest record of a stream, not the latest")
			}
		case *ksql.Exit:
			return nil
		case *ksql.Insert:
			im.note(at, "INSERT is left out: a pipeline file holds no data")
		case *ksql.Terminate:
			im.note(at, "TERMINATE is left out: each query that is not dropped becomes a view")
		}
		if err != nil {
			return placed(err, at)
		}
	}
	return nil
}

func (im *importer) index(name string) int {
	return slices.IndexFunc(im.relations, func(r *imported) bool { return r.Name.Text == name })
}

func (im *importer) unknown(name ksql.Name) error {
	var known []string
	for _, r := range im.relations {
		known = append(known, r.Name.Text)
	}
	return unknownName(name, known)
}

func (im *importer) create(c *ksql.Create, at problem.Place) error {
	r := &imported{Create: c, at: at}
	if r.topic, _ = resolve.TopicOf(c); c.Query != nil {
		r.topic = im.properties.outputTopic(c)
		for _, name := range c.Query.From {
			i := im.index(name.Text)
			if i < 0 {
				return im.unknown(name)
			}
			r.inputs = append(r.inputs, im.relations[i])
		}
	}
	if err := r.check(); err != nil {
		return err
	}
	switch i := im.index(c.Name.Text); {
	case i < 0:
		im.relations = append(im.relations, r)
	case c.OrReplace:
		*im.relations[i] = *r
	case !c.IfNotExists:
		return problem.New("sql.exists", "%s was already created at %s", c.Name.Text, im.relations[i].at).
			WithFix("DROP it first, or write CREATE OR REPLACE").At(c.Name.Place)
	}
	return nil
}

// check finds the mistakes in a statement while their places are still those of the script.
func (r *imported) check() (err error) {
	if r.Query == nil {
		if r.source, err = ksql.Declare(context.Background(), r.Create, noRegistry{}); errors.Is(err, errNoRegistry) {
			return nil
		}
		return err
	}
	var sources []*ksql.Source
	for _, input := range r.inputs {
		if input.source == nil {
			return nil
		}
		sources = append(sources, input.source)
	}
	query, err := ksql.Plan(r.Create, sources)
	if err == nil {
		r.source, query.Output.Topic.Name = query.Output, r.topic
	}
	return err
}

var errNoRegistry = errors.New("an import reads no registry")

// noRegistry is a format.Catalog that tells only that it was needed.
type noRegistry struct{}

func (noRegistry) Register(context.Context, string, string) (int, error) { return 0, errNoRegistry }
func (noRegistry) Latest(context.Context, string) (int, error)           { return 0, errNoRegistry }
func (noRegistry) Schema(context.Context, int) (string, error)           { return "", errNoRegistry }

func (im *importer) drop(d *ksql.Drop) error {
	i := im.index(d.Name.Text)
	switch {
	case i < 0 && d.IfExists:
		return nil
	case i < 0:
		return im.unknown(d.Name)
	}
	for _, r := range im.relations {
		if slices.Contains(r.inputs, im.relations[i]) {
			return problem.New("sql.in_use", "%s is read by the query of %s", d.Name.Text, r.Name.Text).WithFix("DROP that first").At(d.Name.Place)
		}
	}
	im.relations = slices.Delete(im.relations, i, i+1)
	return nil
}

// views returns the file's section of that name, with each statement as it was written. It is empty if there is no query.
func (im *importer) views() string {
	var text strings.Builder
	taken := map[string]bool{}
	for _, r := range im.relations {
		if r.Query == nil {
			continue
		}
		name := safeName(r.Name.Text)
		if taken[strings.ToLower(name)] {
			name = safeName(r.Name.Text + " ") // views cannot differ only in letter case
		}
		taken[strings.ToLower(name)] = true
		fmt.Fprintf(&text, "  %s:\n    dialect: ksql\n", name)
		if usual, _ := resolve.TopicOf(r.Create); usual != r.topic {
			fmt.Fprintf(&text, "    topic: %s\n", strconv.Quote(r.topic))
		}
		text.WriteString("    sql: |\n")
		for i, statement := range append(slices.Clone(r.inputs), r) {
			if statement != r && (statement.Query != nil || slices.Index(r.inputs, statement) < i) {
				continue
			}
			for line := range strings.SplitSeq(strings.TrimSuffix(statement.SQL, ";")+";", "\n") {
				if line != "" {
					text.WriteString("      " + line)
				}
				text.WriteString("\n")
			}
		}
	}
	if text.Len() == 0 {
		return ""
	}
	return "views:\n" + text.String() + "\n"
}

// captured returns the table of a database that a relation's rows start from, if they do.
func (im *importer) captured(r *imported) (table string, found bool) {
	// Each step goes to another relation, unless the script has a circle.
	for range len(im.relations) {
		writer := slices.IndexFunc(im.relations, func(other *imported) bool { return other.Query != nil && other.topic == r.topic })
		if writer < 0 {
			break
		}
		r = im.relations[writer].inputs[0]
	}
	for _, t := range im.connectors {
		if table, found = t.Table(r.topic); found {
			break
		}
	}
	return table, found
}

// advise points out the queries that take a database's table for a stream of events.
func (im *importer) advise() {
	for _, r := range im.relations {
		if r.Query == nil || r.inputs[0].Table {
			continue
		}
		root, found := im.captured(r.inputs[0])
		if !found {
			continue
		}
		var joined []string
		for _, input := range r.inputs[1:] {
			table, found := im.captured(input)
			if !found {
				table = input.Name.Text
			}
			joined = append(joined, table)
		}
		switch {
		case len(joined) > 0:
			im.note(r.at, "%s is a stream join of table %s with %s. It joins each change once: a later change to what it joins repairs nothing, "+
				"a row that arrives before its match keeps its nulls, an update counts again and a delete not at all. Unless you want that history, "+
				"a table view is more right: in PostgreSQL's SQL, SELECT ... FROM %[2]s LEFT JOIN %[4]s ON ...",
				r.Name.Text, root, strings.Join(joined, " and "), strings.Join(joined, " ON ... LEFT JOIN "))
		case r.Table:
			im.note(r.at, "%s aggregates table %s as a stream, so an update counts again and a delete not at all. Unless you want that history, "+
				"a table view is more right: in PostgreSQL's SQL, SELECT ... FROM %[2]s GROUP BY ...", r.Name.Text, root)
		}
	}
}
