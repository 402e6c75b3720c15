package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/postgresdb"
	"braid/pkg/problem"
	"braid/services/sql-sink/table"
)

// mostRowBytes keeps a row within the gigabyte that the server can allocate.
const mostRowBytes = 512 << 20

// relation is a FROM and WHERE that find a table as c, in its schema n. Unlike a cast to regclass, it needs no grant.
func relation(name table.Name) string {
	return " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = " + syntax.Literal(name.Schema) + " AND relname = " + syntax.Literal(name.Table)
}

func (c *conn) Locate(ctx context.Context, name table.Name) (table.Name, string, error) {
	rows, err := table.Strings(ctx, c, `
		SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(`+syntax.Literal(postgresdb.Quote(name.Table))+`)),
			current_schema(), 'public'), current_database(), has_function_privilege('pg_control_system()', 'EXECUTE')`)
	if err != nil {
		return name, "", err
	}
	if name.Schema == "" {
		name.Schema = rows[0][0]
	}
	system := [][]string{{c.pg.Conn().RemoteAddr().String()}}
	if rows[0][2] == yes {
		if system, err = table.Strings(ctx, c, "SELECT system_identifier FROM pg_control_system()"); err != nil {
			return name, "", err
		}
	}
	return name, fmt.Sprintf("system %s, database %s", system[0][0], rows[0][1]), nil
}

// Sign runs in every transaction, so it is prepared.
func (c *conn) Sign(ctx context.Context, name table.Name) (signature table.Signature, err error) {
	if !c.signs {
		if _, err := c.pg.Prepare(ctx, "sign", `
			SELECT c.oid, (SELECT string_agg(concat_ws(' ', attname, atttypid, atttypmod, attcollation, attnotnull), ',' ORDER BY attnum)
				FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
				ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid AND indisunique ORDER BY 1)
			FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = $1 AND relname = $2`, nil); err != nil {
			return signature, fault(err)
		}
		c.signs = true
	}
	result := c.pg.ExecPrepared(ctx, "sign", [][]byte{[]byte(name.Schema), []byte(name.Table)}, nil, nil).Read()
	for _, r := range result.Rows {
		signature = table.Signature{Stamp: string(r[0]), Definition: table.Digest(string(r[1]) + string(r[2]))}
	}
	return signature, fault(result.Err)
}

// Each step of the recursion looks under a domain, or under the first array.
const columnsQuery = `
	WITH RECURSIVE layer(number, type, modifier, inside, depth) AS (
		SELECT attnum, atttypid, atttypmod, false, 0 FROM pg_attribute WHERE attrelid = %[1]s AND attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT number, CASE WHEN typbasetype <> 0 THEN typbasetype ELSE typelem END, CASE WHEN typbasetype <> 0 THEN typtypmod ELSE modifier END,
			inside OR typbasetype = 0, depth + 1
		FROM layer JOIN pg_type t ON t.oid = type WHERE typbasetype <> 0 OR typoutput = 'array_out'::regproc AND typdelim = ',' AND NOT inside)
	SELECT DISTINCT ON (number) attname, format_type(atttypid, atttypmod), attnotnull OR own.typnotnull,
		atthasdef OR attidentity <> '' OR own.typdefault IS NOT NULL, attgenerated <> '', attidentity = 'a',
		t.typname, modifier, t.typnamespace = 'pg_catalog'::regnamespace, t.typtype = 'e', inside,
		EXISTS (SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic),
		(SELECT min(s.oid::regclass::text) FROM pg_attrdef d JOIN pg_depend ON objid = d.oid AND classid = 'pg_attrdef'::regclass JOIN pg_class s ON s.oid = refobjid
			WHERE adrelid = attrelid AND adnum = attnum AND CASE s.relkind WHEN 'S' THEN NOT has_sequence_privilege(s.oid, 'USAGE, UPDATE') END)
	FROM layer JOIN pg_type t ON t.oid = type JOIN pg_attribute ON attrelid = %[1]s AND attnum = number JOIN pg_type own ON own.oid = atttypid
	ORDER BY number, depth DESC`

const uniquesQuery = `
	SELECT relname, indisprimary, attname
	FROM pg_index JOIN pg_class c ON c.oid = indexrelid, unnest(indkey) WITH ORDINALITY k(number, place), pg_attribute
	WHERE indrelid = %s AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL
		AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number
	ORDER BY relname, place`

func (c *conn) Describe(ctx context.Context, name table.Name) (*table.Table, error) {
	t := &table.Table{MostRowBytes: mostRowBytes}
	found, err := table.Strings(ctx, c, "SELECT c.oid, relkind, relpersistence, row_security_active(c.oid), current_user, pg_is_in_recovery()"+relation(name))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	oid, role, quoted := found[0][0], postgresdb.Quote(found[0][4]), postgresdb.Quote(name.Schema, name.Table)
	switch r := found[0]; {
	case r[5] == yes:
		t.Unfit = append(t.Unfit, problem.New(table.CodeTable, "the server is a standby").WithFix("connect to the primary"))
	case r[1] != "r" && r[1] != "p":
		t.Unfit = append(t.Unfit, problem.New(table.CodeTable, "%s is a view, a foreign table or something else that is not a table", quoted).WithFix("name a table"))
	case r[2] != "p":
		t.Unfit = append(t.Unfit, problem.New(table.CodeTable, "%s is unlogged, so a crash would empty it and leave its checkpoints", quoted).
			WithFix("ALTER TABLE %s SET LOGGED;", quoted))
	case r[3] == yes:
		t.Unfit = append(t.Unfit, problem.New(table.CodePrivilege, "row-level security could hide rows of %s from role %s", quoted, role).
			WithFix("ALTER ROLE %s BYPASSRLS;", role))
	}
	columns, err := table.Strings(ctx, c, fmt.Sprintf(columnsQuery, oid))
	if err != nil {
		return nil, err
	}
	for _, r := range columns {
		column := &table.Column{Name: r[0], SQL: r[1], NotNull: r[2] == yes, Defaulted: r[3] == yes, Computed: r[4] == yes, Sequenced: r[5] == yes}
		modifier, _ := strconv.Atoi(r[7]) // the column is an integer
		describeType(column, baseType{name: r[6], modifier: modifier, builtIn: r[8] == yes, enum: r[9] == yes, array: r[10] == yes, collated: r[11] == yes})
		if sequence := r[12]; sequence != "" {
			column.DefaultNeeds = problem.New(table.CodePrivilege, "role %s may not use sequence %s, which fills column %q", role, sequence, column.Name).
				WithFix("GRANT USAGE ON SEQUENCE %s TO %s;", sequence, role)
		}
		t.Columns = append(t.Columns, column)
	}
	uniques, err := table.Strings(ctx, c, fmt.Sprintf(uniquesQuery, oid))
	for _, r := range uniques {
		t.AddUnique(r[0], r[1] == yes, r[2])
	}
	return t, err
}

func (c *conn) Lacks(ctx context.Context, name table.Name, rights []string) (problems problem.List, err error) {
	found, err := table.Strings(ctx, c, "SELECT current_user, has_schema_privilege(oid, 'USAGE'), has_schema_privilege(oid, 'CREATE') "+
		"FROM (SELECT) AS one LEFT JOIN pg_namespace ON nspname = "+syntax.Literal(name.Schema))
	if err != nil {
		return nil, err
	}
	role, schema, quoted := postgresdb.Quote(found[0][0]), postgresdb.Quote(name.Schema), postgresdb.Quote(name.Schema, name.Table)
	lacks := func(what, fix string) {
		problems = append(problems, problem.New(table.CodePrivilege, "role %s %s", role, what).WithFix("%s;", fix))
	}
	switch usage := found[0][1]; {
	case usage == "":
		return problem.List{problem.New(table.CodeTable, "there is no schema %s", schema).WithFix("CREATE SCHEMA %s AUTHORIZATION %s;", schema, role)}, nil
	case usage != yes && rights[0] != "ALTER":
		lacks("may not use schema "+schema, "GRANT USAGE ON SCHEMA "+schema+" TO "+role)
	}
	if slices.Contains(rights, "CREATE") {
		if found[0][2] != yes {
			lacks("may not create tables in schema "+schema, "GRANT CREATE ON SCHEMA "+schema+" TO "+role)
		}
		return problems, nil
	}
	tests := make([]string, len(rights))
	for i, right := range rights {
		if tests[i] = "has_table_privilege(c.oid, '" + right + "')"; right == "ALTER" {
			tests[i] = "pg_has_role(relowner, 'USAGE')"
		}
	}
	if found, err = table.Strings(ctx, c, "SELECT "+strings.Join(tests, ", ")+relation(name)); len(found) == 0 {
		return problems, err
	}
	var missing []string
	for i, right := range rights {
		if found[0][i] != yes && right == "ALTER" {
			lacks("must own "+quoted+" to alter it", "ALTER TABLE "+quoted+" OWNER TO "+role)
		} else if found[0][i] != yes {
			missing = append(missing, right)
		}
	}
	if list := strings.Join(missing, ", "); list != "" {
		lacks("lacks "+list+" on "+quoted, "GRANT "+list+" ON "+quoted+" TO "+role)
	}
	return problems, nil
}
