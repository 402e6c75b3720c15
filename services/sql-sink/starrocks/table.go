package starrocks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"braid/pkg/bus"
	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// oldest is the first release whose DATETIME keeps microseconds.
const oldest = 3_03_05

// table is one that exists.
type table struct {
	// These are three of the kinds of table.
	primary, aggregate, duplicate bool
	columns                       []column
}

// find goes by StarRocks' rule that letter case does not count in a column's name.
func (t *table) find(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

// fitsHeader reports whether a name arrives unchanged in an HTTP header.
func fitsHeader(name string) bool {
	return name != "" && name == strings.TrimSpace(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// identify returns nothing if there is no table. Ids repeat between clusters, so the time goes with it.
func (t *target) identify(ctx context.Context) (id, model string, err error) {
	const where = " WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?"
	config, err := t.ask(ctx, "SELECT TABLE_ID, TABLE_MODEL FROM information_schema.tables_config"+where, t.sql.DBName, t.name)
	if err != nil || len(config) == 0 {
		return "", "", err
	}
	made, err := t.ask(ctx, "SELECT CREATE_TIME FROM information_schema.tables"+where, t.sql.DBName, t.name)
	if err != nil || len(made) == 0 {
		return "", "", err
	}
	return config[0][0] + " " + made[0][0], config[0][1], nil
}

// describe returns nil if there is no table.
func (t *target) describe(ctx context.Context) (*table, error) {
	id, model, err := t.identify(ctx)
	if id == "" {
		return nil, err
	}
	described, err := t.ask(ctx, "DESC "+mysqldb.Quote(t.name))
	found := &table{primary: strings.HasPrefix(model, "PRI"), aggregate: strings.HasPrefix(model, "AGG"), duplicate: strings.HasPrefix(model, "DUP")}
	for _, d := range described {
		if len(d) < 6 {
			return nil, fmt.Errorf("DESC %s gives %d columns", t.Name(), len(d))
		}
		c := parseColumn(d[0], d[1])
		c.notNull, c.key = strings.EqualFold(d[2], "no"), d[3] == "true"
		c.filled = !c.notNull || d[4] != "" || d[5] != ""
		c.merge, _, _ = strings.Cut(d[5], ",")
		found.columns = append(found.columns, c)
	}
	return found, err
}

func (t *target) Check(ctx context.Context, schema row.Schema) (string, error) {
	version, err := t.ask(ctx, "SELECT current_version()")
	if mysqldb.Number(err) != 0 || err == nil && len(version) == 0 {
		return "", problem.New("starrocks.version", "the server at %s does not answer as StarRocks", t.sql.Addr).WithFix("give a frontend's query port, or use the sink kind mysql")
	} else if err != nil {
		return "", err
	}
	// Nothing that a user may read tells one cluster from another.
	claim := "StarRocks table " + t.Name()
	var problems problem.List
	if release := mysqldb.Release(version[0][0]); release > 0 && release < oldest {
		problems = append(problems, problem.New("starrocks.version", "StarRocks %s would drop the fractions of seconds", version[0][0]).WithFix("upgrade it to 3.3.5 or later"))
	}
	problems = append(problems, checkNames(schema.Columns)...)
	found, err := t.describe(ctx)
	if err != nil {
		return claim, err
	}
	if found == nil {
		_, err = t.state(ctx, newLabel())
	} else {
		problems, err = append(problems, t.checkTable(found)...), t.probe(ctx, t.name)
	}
	if err != nil && problem.As(err) == nil && len(problems) == 0 {
		return claim, err // it may pass
	}
	return claim, append(problems, problem.All(err, "sink.unchecked")...).Err()
}

func checkNames(columns []row.Column) (problems problem.List) {
	seen := map[string]bool{}
	for _, c := range columns {
		folded := strings.ToLower(c.Name)
		if !fitsHeader(c.Name) || strings.ContainsAny(c.Name, "=<>!*") || folded == "__op" || folded == "__row" || seen[folded] {
			problems = append(problems, problem.New("starrocks.name", "%q cannot name a StarRocks column", c.Name).
				WithFix("rename it in a view: names differ in more than letter case, are not __op or __row, and have none of =<>!*"))
		}
		seen[folded] = true
	}
	return problems
}

func (t *target) checkTable(found *table) (problems problem.List) {
	report := func(fix, format string, args ...any) {
		problems = append(problems, problem.New("starrocks.table", "table %s "+format, append([]any{t.Name()}, args...)...).WithFix("%s", fix))
	}
	given, keyed := make([]bool, len(found.columns)), make([]bool, len(found.columns))
	sameKey := found.primary
	for _, c := range t.Schema.Columns {
		i, inKey := found.find(c.Name), row.Index(t.Schema.Key, c.Name) >= 0
		if i < 0 {
			if sameKey = sameKey && !inKey; found.aggregate {
				report("add it with the function that merges its values, or leave it out of the sink's `columns`", "aggregates, and has no column %q", c.Name)
			}
			continue
		}
		if given[i], keyed[i] = true, inKey; !found.columns[i].takes(c.Type.Kind) {
			report("cast it in a view, or alter the column", "has column %q as %s, which cannot hold %s", c.Name, found.columns[i].declared, c.Type)
		}
	}
	for i, c := range found.columns {
		if sameKey = sameKey && c.key == keyed[i]; !given[i] && !c.filled {
			report("give the column a default, or select it in a view", "needs a value for column %q", c.name)
		}
	}
	if !t.Appends && !sameKey {
		report("make it again with that PRIMARY KEY, or drop it for the sink to make; `mode: append` adds a row for each change instead",
			"does not have the primary key (%s), so rows cannot be replaced and deleted", mysqldb.QuoteAll(row.Names(t.Schema.Key)))
	}
	return problems
}

func (t *target) Prepare(ctx context.Context) error {
	if id, _, err := t.identify(ctx); id != "" || err != nil {
		return err
	}
	columns := slices.Concat(t.Schema.Key, slices.DeleteFunc(slices.Clone(t.Schema.Columns), func(c row.Column) bool { return row.Index(t.Schema.Key, c.Name) >= 0 }))
	// A table with no key is sorted by its first column, which cannot be a float.
	if i := slices.IndexFunc(columns, func(c row.Column) bool { return !c.Type.Kind.IsFloat() }); i > 0 && t.Appends {
		columns = slices.Concat(columns[i:i+1], columns[:i], columns[i+1:])
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = definition(c, i < len(t.Schema.Key))
	}
	return t.create(ctx, t.name, definitions, row.Names(t.Schema.Key))
}

func (t *target) create(ctx context.Context, name string, definitions, key []string) error {
	statement := "CREATE TABLE IF NOT EXISTS " + mysqldb.Quote(name) + " (" + strings.Join(definitions, ", ") + ")"
	if len(key) > 0 {
		statement += fmt.Sprintf(" PRIMARY KEY (%[1]s) DISTRIBUTED BY HASH (%[1]s)", mysqldb.QuoteAll(key))
	}
	if t.replicas > 0 {
		statement += fmt.Sprintf(` PROPERTIES ("replication_num" = "%d")`, t.replicas)
	}
	_, err := t.ask(ctx, statement)
	return err
}

// Bind adds the columns that the table lacks, and waits for them, as StarRocks adds them in the background.
func (t *target) Bind(ctx context.Context, alter bool) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	for asked := false; ; asked = true {
		found, err := t.describe(ctx)
		if found == nil || err != nil {
			return cmp.Or(err, fmt.Errorf("there is no table %s", t.Name()))
		}
		var missing []string
		for _, c := range t.Schema.Columns {
			if found.find(c.Name) < 0 {
				missing = append(missing, definition(c, false))
			}
		}
		switch {
		case len(missing) == 0:
			t.mapping.Store(newMapping(t.name, found, t.Schema))
			return nil
		case !alter:
			err = fmt.Errorf("table %s has yet to get the columns %s", t.Name(), strings.Join(missing, ", "))
		case !asked:
			_, err = t.ask(ctx, "ALTER TABLE "+mysqldb.Quote(t.name)+" ADD COLUMN ("+strings.Join(missing, ", ")+")")
		default:
			err = bus.Sleep(ctx, 10*askEvery)
		}
		if err != nil {
			return err
		}
	}
}
