package sqltest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"braid/pkg/join/jointest"
	"braid/pkg/plan"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// casesPerSchema spares PostgreSQL making tables for each case.
const casesPerSchema = 20

// The generator cannot always avoid these refusals. Such a case is skipped.
var (
	fairRefusal = regexp.MustCompile(`needs more than \d+ stages|^nothing that the view selects|is not joined by an equality|has no table to take its rows from`)
	errRefused  = errors.New("the query is refused")
)

func TestViews(t *testing.T) {
	t.Parallel()
	o := newOracle(t)
	first, count := setting(t, "SQLTEST_SEED", 1), setting(t, "SQLTEST_CASES", 600)
	var tables []*table
	var schema string
	var stats statistics
	for seed := first; seed < first+count && stats.failures < 5; seed++ {
		if seed == first || seed%casesPerSchema == 0 {
			tables, schema = newSchema(newDice(seed/casesPerSchema, 0), o.database), ""
			for _, table := range tables {
				schema += table.definition()
			}
			o.must("DROP TABLE IF EXISTS t0, t1, t2, t3, t4;" + schema)
		}
		c := &testCase{oracle: o, generator: generator{dice: newDice(seed, 1)}, tables: tables, stats: &stats}
		switch err := c.run(seed); {
		case errors.Is(err, errRefused):
			stats.skipped++
		case err != nil:
			stats.failures++
			t.Errorf("SQLTEST_SEED=%d SQLTEST_CASES=1: %v\n%s%s", seed, err, schema, strings.Join(c.log, "\n"))
		}
	}
	if t.Logf("%d cases: %+v", count, stats); stats.skipped > count/10+1 {
		t.Errorf("%d cases were skipped", stats.skipped)
	}
}

type statistics struct{ failures, skipped, stages, changes, comparisons, rows int }

type view struct {
	name, sql string
	schema    row.Schema
}

// testCase is one or two views, and a history.
type testCase struct {
	*oracle
	generator
	tables []*table
	stats  *statistics
	world  *jointest.World
	views  []view
	log    []string
	// misfit is set when a stage emits a record that its schema does not describe.
	misfit error
}

func (c *testCase) run(seed int) error {
	var catalog []plan.Relation
	for _, t := range c.tables {
		if t.rows, catalog = nil, append(catalog, t.Relation); !t.Stream {
			c.relations = append(c.relations, t.relation)
		}
	}
	c.world = jointest.New(uint64(seed), catalog...)
	defer c.world.Close()
	tables, stream := c.tables[:len(c.tables)-1], c.tables[len(c.tables)-1]
	if c.chance(50) { // the view is made over tables that already have rows
		if err := c.history(tables, 40); err != nil {
			return err
		}
	}
	if c.chance(15) {
		base := c.view(nil)
		if err := c.define("base", base.sql, catalog); err != nil {
			return err
		}
		catalog = append(catalog, plan.Relation{Name: []string{"base"}, Topic: "base", Schema: c.views[0].schema})
		base.sql = "base"
		c.relations = append(c.relations, base, base, base)
	}
	var root *relation
	if c.chance(12) {
		root = &stream.relation
	}
	if err := c.define("result", c.view(root).sql, catalog); err != nil {
		return err
	}
	for round := range 3 {
		// A stream meets the tables as they are at the time, so those then keep still.
		if root != nil && round > 0 {
			tables = []*table{stream}
		}
		if err := c.history(tables, 1+c.IntN(50)); err != nil {
			return err
		}
		if err := c.check(); err != nil {
			return err
		}
	}
	return nil
}

func (c *testCase) define(name, text string, catalog []plan.Relation) error {
	c.log = append(c.log, "CREATE VIEW "+name+" AS "+text+";")
	p, err := sql.Plan(text, catalog)
	if refusal := problem.As(err); refusal != nil && fairRefusal.MatchString(refusal.What) {
		return errRefused
	} else if err != nil {
		return err
	}
	again, err := sql.Plan(text, narrowed(catalog, p))
	if err != nil || again.Output().Fingerprint != p.Output().Fingerprint {
		return errors.Join(errors.New("planning from just the columns read gives another plan"), err)
	}
	for _, s := range p.Stages {
		newRenderer := s.NewRenderer
		s.NewRenderer = func() plan.Renderer { return checkedRenderer{newRenderer(), s.Schema, &c.misfit} }
	}
	c.stats.stages += len(p.Stages)
	c.views = append(c.views, view{name, text, p.Output().Schema})
	c.world.SetView(name, p)
	return nil
}

// narrowed cuts each table down to its key and the columns that p reads.
func narrowed(catalog []plan.Relation, p *plan.Plan) []plan.Relation {
	catalog = slices.Clone(catalog)
	for i, r := range catalog {
		read := slices.Clone(r.Schema.Key)
		for _, s := range p.Stages {
			for _, in := range s.Inputs {
				if in.Topic == r.Topic {
					read = append(read, in.Columns...)
				}
			}
		}
		catalog[i].Schema.Columns = slices.DeleteFunc(slices.Clone(r.Schema.Columns), func(c row.Column) bool { return row.Index(read, c.Name) < 0 })
	}
	return catalog
}

type checkedRenderer struct {
	plan.Renderer
	schema row.Schema
	misfit *error
}

func (r checkedRenderer) Render(root row.Row, reader plan.Reader, emit func(key, value row.Row)) error {
	return r.Renderer.Render(root, reader, func(key, value row.Row) {
		if !slices.EqualFunc(r.schema.Key, key, conforms) || !slices.EqualFunc(r.schema.Columns, value, conforms) {
			*r.misfit = fmt.Errorf("%s %s does not fit %v", key, value, r.schema)
		}
		emit(key, value)
	})
}

func (c *testCase) history(tables []*table, changes int) error {
	for range changes {
		t := pick(c.dice, tables...)
		before, after := t.change(c.dice)
		if before == nil && after == nil {
			continue
		}
		c.stats.changes++
		c.log = append(c.log, fmt.Sprintf("%s: %v -> %v", t.Topic, before, after))
		width := len(t.Schema.Key)
		if before != nil && (after == nil || !slices.Equal(before[:width], after[:width])) {
			c.world.Delete(t.Topic, t.values(before[:width]))
		}
		if after != nil {
			c.world.Put(t.Topic, t.values(after[:width]), t.values(after))
		}
		if len(c.views) > 0 && c.chance(40) {
			if err := c.world.Churn(); err != nil {
				return err
			}
		}
	}
	return nil
}

var defaultOrder = regexp.MustCompile(regexp.QuoteMeta(onlyInPostgres) + `(.*?) \*/`)

func (c *testCase) check() error {
	c.log = append(c.log, "compare")
	if err := errors.Join(c.world.Settle(), c.misfit); err != nil {
		return err
	}
	load, with := "", ""
	for _, t := range c.tables {
		load += t.load()
	}
	c.must(load)
	for _, v := range c.views {
		text := defaultOrder.ReplaceAllString(v.sql, "$1")
		query := text
		if with != "" {
			query = with + "SELECT * FROM (" + text + ") v"
		}
		if err := c.compare(v, query); err != nil {
			return fmt.Errorf("%s: %w", v.name, err)
		}
		with = "WITH " + v.name + " AS MATERIALIZED (" + text + ") "
	}
	return nil
}

func (c *testCase) compare(v view, query string) error {
	result := c.ExecParams(ctx, query, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return fmt.Errorf("PostgreSQL says: %w", result.Err)
	}
	columns := v.schema.Columns
	for i, field := range result.FieldDescriptions {
		if err := c.checkColumn(columns[i], field); err != nil {
			return err
		}
	}
	line := func(cell func(i int) string) (text string) {
		for i := range columns {
			text += " | " + cell(i)
		}
		return text
	}
	var got, want []string
	records := c.world.Rows(v.name)
	if err := checkAvro(v.schema, records); err != nil {
		return err
	}
	for _, r := range records {
		got = append(got, line(func(i int) string { return ours(columns[i].Type, r.Value[i]) }))
	}
	for _, r := range result.Rows {
		want = append(want, line(func(i int) string { return theirs(columns[i].Type, r[i]) }))
	}
	slices.Sort(got)
	slices.Sort(want)
	c.stats.comparisons, c.stats.rows = c.stats.comparisons+1, c.stats.rows+len(want)
	if !slices.Equal(got, want) {
		return fmt.Errorf("got\n%s\nbut PostgreSQL has\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return nil
}
