package starter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/pkg/sql"
)

const (
	// A view joins up to mostJoins of its root's own parents, and goes on to theirs while it has fewer than fewJoins.
	mostJoins = 30
	fewJoins  = 12
	// mostColumns is within what every SQL target takes.
	mostColumns = 1000
	lineWidth   = 110
)

// view is a root table and its parents.
type view struct {
	// joins start with the root, and each comes after the one that refers to it.
	joins []*join
	// remarks say what was left out, and what the reader may not expect.
	remarks []string
}

// join is one use of a table.
type join struct {
	table *table
	alias string
	// child has the key that leads here. It is nil for the root.
	child *join
	key   foreignKey
}

// repeats reports whether the way from the root has passed the table before, as in a cycle.
func (j *join) repeats() bool {
	for before := j.child; before != nil; before = before.child {
		if before.table == j.table {
			return true
		}
	}
	return false
}

// buildView follows foreign keys breadth first. A table that closes a cycle is joined, and its own keys are not.
func buildView(ctx context.Context, db *database, root *table) (*view, error) {
	aliases := names{}
	v := &view{joins: []*join{{table: root, alias: aliases.claim(word(root.name.Name))}}}
	if len(root.schema.Columns) == 0 {
		return nil, problem.New("init.no_columns", "%s has no column that can be captured", root).WithFix("choose another table with --table")
	}
	if err := v.plan(); err != nil {
		return nil, problem.New("init.view", "no view can be made of %s: %s", root, problem.From(err, "").What).WithFix("choose another table with --table")
	}
	if err := db.describe(ctx, root.ancestors()...); err != nil {
		return nil, err
	}
	beyond := 0
	for i := 0; i < len(v.joins); i++ {
		child := v.joins[i]
		if child.repeats() {
			continue
		}
		for _, key := range child.table.orderedParents() {
			if len(v.joins) > mostJoins || i > 0 && len(v.joins) > fewJoins {
				beyond++
				continue
			}
			if err := db.describe(ctx, key.to); err != nil {
				return nil, err
			}
			j := &join{table: key.to, child: child, key: key}
			j.alias = aliases.claim(j.role())
			if why := v.add(j); why != "" {
				v.remark("%s is not joined by %s of %s: %s", key.to, strings.Join(key.Columns, ", "), child.table, why)
			}
		}
	}
	if beyond > 0 {
		v.remark("further foreign keys are not followed, to keep the view small: %d of them", beyond)
	}
	v.explain(db.source.Kind)
	return v, nil
}

// orderedParents returns the foreign keys in the order of their columns.
func (t *table) orderedParents() []foreignKey {
	return slices.SortedStableFunc(slices.Values(t.parents), func(a, b foreignKey) int {
		return row.Index(t.schema.Columns, a.Columns[0]) - row.Index(t.schema.Columns, b.Columns[0])
	})
}

func (v *view) remark(format string, args ...any) {
	if remark := fmt.Sprintf(format, args...); !slices.Contains(v.remarks, remark) {
		v.remarks = append(v.remarks, remark)
	}
}

// add makes a join, or says why it cannot.
func (v *view) add(j *join) (why string) {
	if !j.table.keyed() {
		return "it has no primary key"
	}
	if len(j.columns()) == 0 {
		return "it has no other columns"
	}
	v.joins = append(v.joins, j)
	if len(v.outputs()) > mostColumns {
		why = fmt.Sprintf("the view would have over %d columns", mostColumns)
	} else if err := v.plan(); err != nil {
		why = problem.From(err, "").What
	}
	if why != "" {
		v.joins = v.joins[:len(v.joins)-1]
	}
	return why
}

func (v *view) explain(kind string) {
	for _, j := range v.joins {
		for _, column := range slices.Sorted(maps.Keys(j.table.unavailable)) {
			v.remark("left out: %s", j.table.unavailable[column].What)
		}
		if j.child == nil {
			continue
		}
		if slices.ContainsFunc(j.table.schema.Key, func(c row.Column) bool { return !slices.Contains(j.key.ParentColumns, c.Name) }) {
			v.remark("%s is not joined on its primary key, which therefore becomes part of the view's", j.table)
		}
		isText := func(c row.Column) bool {
			return c.Type.Kind == row.Text && slices.Contains(j.key.ParentColumns, c.Name)
		}
		if kind != spec.Postgres && slices.ContainsFunc(j.table.schema.Columns, isText) {
			v.remark("%s is joined on text, which must match exactly here, even if the database ignores letter case", j.table)
		}
	}
}

func (v *view) plan() error {
	var relations []plan.Relation
	seen := map[*table]bool{}
	for _, j := range v.joins {
		if t := j.table; !seen[t] {
			seen[t] = true
			relations = append(relations, plan.Relation{
				Name: []string{sourceName, t.name.Schema, t.name.Name}, Topic: fmt.Sprint("t", len(seen)), Schema: t.schema, Stream: !t.keyed(),
			})
		}
	}
	_, err := sql.Plan(v.sql(), relations)
	return err
}

// columns leaves out those that the child has already, as its foreign key.
func (j *join) columns() []string {
	return slices.DeleteFunc(row.Names(j.table.schema.Columns), func(name string) bool { return slices.Contains(j.key.GetParentColumns(), name) })
}

// output is a selected column.
type output struct {
	from         *join
	column, name string
}

// outputs gives the root's columns their own names where every sink takes those, and the others their table's alias first.
func (v *view) outputs() (outputs []output) {
	taken := names{}
	for _, j := range v.joins {
		for _, column := range j.columns() {
			o := output{from: j, column: column}
			if j.child == nil && portable(column) && taken.free(column) {
				o.name = taken.claim(column)
			}
			outputs = append(outputs, o)
		}
	}
	for i, o := range outputs {
		if o.name == "" {
			outputs[i].name = taken.claim(o.from.alias + "_" + word(o.column))
		}
	}
	return outputs
}

func (v *view) sql() string {
	var text strings.Builder
	line, outputs := "SELECT ", v.outputs()
	for i, o := range outputs {
		item := quote(o.from.alias, o.column)
		if o.name != o.column {
			item += " AS " + quote(o.name)
		}
		if i > 0 && (o.from != outputs[i-1].from || len(line)+len(item) > lineWidth) {
			text.WriteString(line + ",\n")
			line = "       "
		} else if i > 0 {
			line += ", "
		}
		line += item
	}
	text.WriteString(line + "\n")
	for _, j := range v.joins {
		from := quote(sourceName, j.table.name.Schema, j.table.name.Name)
		if j.alias != j.table.name.Name {
			from += " " + quote(j.alias)
		}
		if j.child == nil {
			text.WriteString("FROM " + from + "\n")
			continue
		}
		equalities := make([]string, len(j.key.Columns))
		for i, column := range j.key.Columns {
			equalities[i] = quote(j.alias, j.key.ParentColumns[i]) + " = " + quote(j.child.alias, column)
		}
		text.WriteString("LEFT JOIN " + from + " ON " + strings.Join(equalities, " AND ") + "\n")
	}
	return text.String()
}
