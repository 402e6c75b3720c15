package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
	"braid/services/control/resolve"
)

// describedAtOnce bounds one question to a database that may have many thousands of tables.
const describedAtOnce = 200

// database is what has been learnt of a source.
type database struct {
	source spec.Source
	ask    Ask
	// tables are all that the user can see, and own those of the database that the URL names.
	tables, own []*table
}

type table struct {
	name    *api.TableName
	parents []foreignKey
	// These wait for describe.
	described   bool
	schema      row.Schema
	rows        int64
	unavailable map[string]*api.Problem
}

type foreignKey struct {
	*api.ForeignKey
	to *table
}

func (t *table) String() string { return t.name.Schema + "." + t.name.Name }

func (t *table) keyed() bool { return len(t.schema.Key) > 0 }

// survey lists tables and foreign keys. named is the database that a MongoDB URL names, if any.
func survey(ctx context.Context, source spec.Source, named string, ask Ask) (*database, error) {
	response, err := ask(ctx, source, nil, true)
	if err != nil {
		return nil, err
	}
	if source.Kind == spec.MySQL {
		named = response.Database
	}
	db, byName := &database{source: source, ask: ask}, map[[2]string]*table{}
	for _, name := range response.Names {
		t := &table{name: name}
		db.tables, byName[[2]string{name.Schema, name.Name}] = append(db.tables, t), t
		if (named == "" || name.Schema == named) && !reserved(name.Name) {
			db.own = append(db.own, t)
		}
	}
	for _, key := range response.ForeignKeys {
		child, parent := byName[[2]string{key.Table.Schema, key.Table.Name}], byName[[2]string{key.Parent.Schema, key.Parent.Name}]
		// A database lets the same key be declared twice.
		if child != nil && parent != nil && !slices.ContainsFunc(child.parents, func(other foreignKey) bool {
			return other.to == parent && slices.Equal(other.Columns, key.Columns) && slices.Equal(other.ParentColumns, key.ParentColumns)
		}) {
			child.parents = append(child.parents, foreignKey{key, parent})
		}
	}
	return db, nil
}

// describe fills in those of the tables that wait for it. One that has gone meanwhile has no columns.
func (db *database) describe(ctx context.Context, tables ...*table) error {
	var names []*api.TableName
	waiting := map[[2]string]*table{}
	for _, t := range tables {
		if !t.described {
			t.described, names, waiting[[2]string{t.name.Schema, t.name.Name}] = true, append(names, t.name), t
		}
	}
	if len(names) == 0 {
		return nil
	}
	response, err := db.ask(ctx, db.source, names, false)
	for _, d := range response.GetTables() {
		if t := waiting[[2]string{d.Name.GetSchema(), d.Name.GetName()}]; t != nil && err == nil {
			t.rows, t.unavailable, err = d.RowsEstimated, d.Unavailable, json.Unmarshal([]byte(d.SchemaJson), &t.schema)
		}
	}
	return err
}

// root returns the table that the user named, or else the best.
func (db *database) root(ctx context.Context, written string) (*table, error) {
	if written == "" {
		return db.best(ctx)
	}
	t, err := find(written, db.own)
	if p := problem.As(err); p != nil && p.Code == "file.unknown_name" {
		t, err = find(written, db.tables)
	}
	if err != nil {
		return nil, err
	}
	return t, db.describe(ctx, t)
}

func find(written string, tables []*table) (*table, error) {
	names := make([][]string, len(tables))
	for i, t := range tables {
		names[i] = []string{t.name.Schema, t.name.Name}
	}
	i, err := resolve.FindTable(written, names)
	if err != nil {
		return nil, err
	}
	return tables[i], nil
}

// best returns the table with a key that leads to the most others, and of those the largest.
func (db *database) best(ctx context.Context) (*table, error) {
	if len(db.own) == 0 {
		return nil, problem.New("init.no_tables", "the source has no tables that its user can see").
			WithFix("check the URL's database, and grant its user the right to read the tables")
	}
	if other := slices.IndexFunc(db.own, func(t *table) bool { return t.name.Schema != db.own[0].name.Schema }); other >= 0 && db.source.Kind == spec.Mongo {
		return nil, problem.New("init.which", "the source has several databases").
			WithFix("name a collection, as in --table %q or --table %q", db.own[0], db.own[other])
	}
	reach := map[*table]int{}
	for _, t := range db.own {
		reach[t] = len(t.ancestors())
	}
	ranked := slices.Clone(db.own)
	slices.SortStableFunc(ranked, func(a, b *table) int { return reach[b] - reach[a] })
	for some := range slices.Chunk(ranked, describedAtOnce) {
		if err := db.describe(ctx, some...); err != nil {
			return nil, err
		}
		usable := slices.DeleteFunc(slices.Clone(some), func(t *table) bool { return !t.keyed() && db.source.Kind != spec.Mongo })
		if len(usable) > 0 {
			return slices.MaxFunc(usable, func(a, b *table) int { return cmp.Or(reach[a]-reach[b], cmp.Compare(a.rows, b.rows)) }), nil
		}
	}
	return ranked[0], nil
}

// ancestors returns the table, then the nearest of those that its foreign keys lead to.
func (t *table) ancestors() []*table {
	found := []*table{t}
	for i := 0; i < len(found); i++ {
		for _, key := range found[i].parents {
			if len(found) <= mostJoins && !slices.Contains(found, key.to) {
				found = append(found, key.to)
			}
		}
	}
	return found
}
