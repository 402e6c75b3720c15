package mysql

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// table is a table as the catalog has it.
type table struct {
	engine  string
	rows    int64
	columns []column
	// key is the primary key, in the order of its index.
	key []keyPart
}

type column struct {
	sqlType
	name, typeName, collation string
	nullable, generated       bool
	// definition is its type as SQL writes it.
	definition string
}

type keyPart struct {
	name       string
	descending bool
}

func (t *table) column(name string) *column {
	if i := slices.IndexFunc(t.columns, func(c column) bool { return c.name == name }); i >= 0 {
		return &t.columns[i]
	}
	return nil
}

func (c *column) rowColumn() row.Column {
	return row.Column{Name: c.name, Type: c.rowType(), NotNull: !c.nullable}
}

// List implements capture.Source. A table's schema is its database.
func (s *source) List(ctx context.Context) (names []capture.TableName, err error) {
	var name capture.TableName
	err = eachRow(ctx, s.db, `
		SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('mysql', 'performance_schema', 'sys') ORDER BY 1, 2`,
		func() { names = append(names, name) }, &name.Schema, &name.Name)
	return names, err
}

// eachOf runs a query of the catalog for the tables of each database, which it then need not scan. The query has %s for their condition.
func (s *source) eachOf(ctx context.Context, names []capture.TableName, schemaColumn, query string, f func(), dest ...any) error {
	bySchema := map[string][]string{}
	for _, name := range names {
		bySchema[name.Schema] = append(bySchema[name.Schema], mysqldb.Literal(name.Name))
	}
	for _, schema := range slices.Sorted(maps.Keys(bySchema)) {
		condition := schemaColumn + " = " + mysqldb.Literal(schema) + " AND table_name IN (" + strings.Join(bySchema[schema], ", ") + ")"
		if err := eachRow(ctx, s.db, fmt.Sprintf(query, condition), f, dest...); err != nil {
			return fmt.Errorf("describe the tables of %s: %w", schema, err)
		}
	}
	return nil
}

// loadTables returns those of the tables that exist, and in which the user has any privilege.
func (s *source) loadTables(ctx context.Context, names []capture.TableName) (map[capture.TableName]*table, error) {
	found := map[capture.TableName]*table{}
	var name capture.TableName
	var t table
	err := s.eachOf(ctx, names, "table_schema", `
		SELECT table_schema, table_name, COALESCE(engine, ''), COALESCE(table_rows, 0) FROM information_schema.tables WHERE %s AND table_type = 'BASE TABLE'`,
		func() { found[name] = new(t) }, &name.Schema, &name.Name, &t.engine, &t.rows)
	if err != nil {
		return nil, err
	}
	var c column
	err = s.eachOf(ctx, names, "table_schema", `
		SELECT table_schema, table_name, column_name, data_type, column_type, is_nullable = 'YES', generation_expression <> '',
			COALESCE(character_set_name, 'binary'), COALESCE(collation_name, 'binary'), COALESCE(datetime_precision, numeric_precision, 0), COALESCE(numeric_scale, 0)
		FROM information_schema.columns WHERE %s ORDER BY ordinal_position`,
		func() {
			if t := found[name]; t != nil {
				t.columns = append(t.columns, c.parsed())
			}
		}, &name.Schema, &name.Name, &c.name, &c.typeName, &c.definition, &c.nullable, &c.generated, &c.charsetName, &c.collation, &c.size, &c.scale)
	if err != nil {
		return nil, err
	}
	var part keyPart
	err = s.eachOf(ctx, names, "table_schema", `
		SELECT table_schema, table_name, column_name, collation <=> 'D' FROM information_schema.statistics WHERE %s AND index_name = 'PRIMARY' ORDER BY seq_in_index`,
		func() {
			if t := found[name]; t != nil {
				t.key = append(t.key, part)
			}
		}, &name.Schema, &name.Name, &part.name, &part.descending)
	return found, err
}

// parsed fills in what the catalog has only in the column's definition.
func (c column) parsed() column {
	if c.code = typesByName[c.typeName]; c.isLabelled() {
		c.labels = parseLabels(c.definition)
	} else {
		c.unsigned = strings.Contains(c.definition, " unsigned")
	}
	return c
}

// parseLabels reads the list of an enum or a set, in which a quote is doubled and a backslash escapes.
func parseLabels(definition string) (labels []string) {
	var label []byte
	for i, inside := 0, false; i < len(definition); i++ {
		switch c, more := definition[i], i+1 < len(definition); {
		case !inside:
			inside = c == '\''
		case c == '\\' && more:
			i++
			label = append(label, cmp.Or(map[byte]string{'0': "\x00", 'n': "\n", 'r': "\r"}[definition[i]], definition[i:i+1])...)
		case c != '\'':
			label = append(label, c)
		case more && definition[i+1] == '\'':
			label, i = append(label, c), i+1
		default:
			labels, label, inside = append(labels, string(label)), nil, false
		}
	}
	return labels
}

// Describe implements capture.Source. It gives no parts, origins or stamp, since all DDL is in the log.
func (s *source) Describe(ctx context.Context, names []capture.TableName) (map[capture.TableName]capture.Description, error) {
	found, err := s.loadTables(ctx, names)
	described := map[capture.TableName]capture.Description{}
	for name, t := range found {
		d := capture.Description{Rows: t.rows, Unavailable: map[string]*problem.Error{}}
		for _, c := range t.columns {
			if c.rowType().Kind == row.Null {
				d.Unavailable[c.name] = problem.New("mysql.type", "%s.%s has type %s, which Braid cannot read", name, c.name, c.typeName).
					WithFix("leave the column out, or change its type")
			} else {
				d.Schema.Columns = append(d.Schema.Columns, c.rowColumn())
			}
		}
		for _, part := range t.key {
			if c := t.column(part.name); c != nil {
				d.Schema.Key = append(d.Schema.Key, c.rowColumn())
			}
		}
		described[name] = d
	}
	return described, err
}

// cascade is a foreign key that changes its own table's rows when their parents change.
type cascade struct {
	name          string
	child, parent capture.TableName
}

// loadCascades returns those that lead to the tables, at any remove.
func (s *source) loadCascades(ctx context.Context, names []capture.TableName) (all []cascade, err error) {
	seen := slices.Clone(names)
	for len(names) > 0 && err == nil {
		var c cascade
		var parents []capture.TableName
		err = s.eachOf(ctx, names, "constraint_schema", `
			SELECT constraint_name, constraint_schema, table_name, unique_constraint_schema, referenced_table_name FROM information_schema.referential_constraints
			WHERE %s AND (delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR update_rule NOT IN ('RESTRICT', 'NO ACTION'))`,
			func() {
				if all = append(all, c); !slices.Contains(seen, c.parent) {
					seen, parents = append(seen, c.parent), append(parents, c.parent)
				}
			}, &c.name, &c.child.Schema, &c.child.Name, &c.parent.Schema, &c.parent.Name)
		names = parents
	}
	return all, err
}

// ancestors returns the tables whose changes cascade to one, which may be among them.
func ancestors(cascades []cascade, name capture.TableName) (found []capture.TableName) {
	for queue := []capture.TableName{name}; len(queue) > 0; queue = queue[1:] {
		for _, c := range cascades {
			if c.child == queue[0] && !slices.Contains(found, c.parent) {
				found, queue = append(found, c.parent), append(queue, c.parent)
			}
		}
	}
	return found
}
