package mysql

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/services/sql-sink/table"
)

func (c *conn) Locate(_ context.Context, name table.Name) (table.Name, string, error) {
	if name.Schema = cmp.Or(name.Schema, c.database); c.foldsTables {
		name = table.Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
	}
	return name, "server " + c.server, nil
}

// about selects from a view of information_schema what it has on a table.
func (c *conn) about(ctx context.Context, name table.Name, list, view, rest string) ([][]string, error) {
	return table.Strings(ctx, c, "SELECT "+list+" FROM information_schema."+view+
		" WHERE table_schema = "+syntax.Literal(name.Schema)+" AND table_name = "+syntax.Literal(name.Table)+rest)
}

var nextID = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

// Sign has only the time of the last CREATE or ALTER to go by, as InnoDB's own ids need the PROCESS privilege.
func (c *conn) Sign(ctx context.Context, name table.Name) (table.Signature, error) {
	created, err := c.about(ctx, name, "create_time", "tables", "")
	if len(created) == 0 {
		return table.Signature{}, err
	}
	signature := table.Signature{Stamp: "at " + created[0][0], Drifts: true}
	definition, err := table.Strings(ctx, c, "SHOW CREATE TABLE "+mysqldb.Quote(name.Schema, name.Table))
	if f, answered := errors.AsType[*table.Fault](err); answered && f.Cause == table.NoTable {
		return table.Signature{}, nil
	} else if answered && f.Cause == table.Denied {
		return signature, nil // a view, or a table that check finds a grant missing for
	} else if err == nil {
		signature.Definition = table.Digest(nextID.ReplaceAllString(definition[0][1], ""))
	}
	return signature, err
}

func (c *conn) Describe(ctx context.Context, name table.Name) (*table.Table, error) {
	kind, err := c.about(ctx, name, "engine", "tables", "")
	if len(kind) == 0 {
		return nil, err
	}
	t, quoted := &table.Table{}, mysqldb.Quote(name.Schema, name.Table)
	if engine := kind[0][0]; engine == "" {
		t.Unfit = append(t.Unfit, problem.New(table.CodeTable, "%s is a view", quoted).WithFix("name a table"))
	} else if engine != "InnoDB" {
		t.Unfit = append(t.Unfit, problem.New(table.CodeTable, "%s is stored by %s, so its rows cannot commit with their checkpoint", quoted, engine).
			WithFix("ALTER TABLE %s ENGINE = InnoDB;", quoted))
	}
	columns, err := c.about(ctx, name, `column_name, column_type, is_nullable, column_default IS NOT NULL OR extra LIKE '%auto_increment%', generation_expression,
		data_type, character_set_name, collation_name, character_maximum_length, character_octet_length, numeric_precision, numeric_scale, datetime_precision`,
		"columns", " ORDER BY ordinal_position")
	if err != nil {
		return nil, err
	}
	for _, r := range columns {
		number := func(i int) int {
			n, _ := strconv.Atoi(r[i]) // NULL is 0
			return n
		}
		column := &table.Column{Name: r[0], SQL: r[1], NotNull: r[2] == "NO", Defaulted: r[3] == "1", Computed: r[4] != ""}
		describeType(column, declared{r[5], r[6], r[7], number(8), number(9), number(10), number(11), number(12)})
		t.Columns = append(t.Columns, column)
	}
	// The rest of a statement is mostly the columns' names, a few times over.
	t.MostRowBytes = c.packetBytes - 1024*(len(columns)+4)
	uniques, err := c.about(ctx, name, "index_name, column_name", "statistics", " AND non_unique = 0 ORDER BY index_name, seq_in_index")
	for _, r := range uniques {
		t.AddUnique(r[0], r[0] == "PRIMARY", r[1])
	}
	return t, err
}

const quotedName = "(\\*|`(?:[^`]|``)+`)"

// SHOW GRANTS has the rights of the active roles too, which information_schema lacks.
var (
	grantLine  = regexp.MustCompile(`^(GRANT|REVOKE) (.+?) ON ` + quotedName + `\.` + quotedName + ` (?:TO|FROM) `)
	columnList = regexp.MustCompile(`\w+ \([^)]*\)`)
	wildcard   = regexp.MustCompile(`\\.|.`)
)

// covers reports whether the object of a grant is, or holds, a table. Only a grant on a whole database has wildcards.
func covers(database, object string, name table.Name) bool {
	if object != "*" {
		return database+"."+object == mysqldb.Quote(name.Schema, name.Table)
	}
	pattern := wildcard.ReplaceAllStringFunc(database, func(s string) string {
		return cmp.Or(map[string]string{"%": ".*", "_": "."}[s], regexp.QuoteMeta(strings.TrimPrefix(s, `\`)))
	})
	matched, _ := regexp.MatchString("^"+pattern+"$", mysqldb.Quote(name.Schema))
	return database == "*" || matched
}

func (c *conn) Lacks(ctx context.Context, name table.Name, rights []string) (problems problem.List, err error) {
	grants, err := table.Strings(ctx, c, "SHOW GRANTS")
	if err != nil {
		return nil, err
	}
	// A REVOKE takes away, in one database, what was granted in all.
	var everywhere, here, revoked []string
	for _, line := range grants {
		if m := grantLine.FindStringSubmatch(line[0]); m != nil && covers(m[3], m[4], name) {
			listed := strings.Split(columnList.ReplaceAllString(m[2], ""), ", ")
			if m[2] == "ALL PRIVILEGES" {
				listed = rights
			}
			switch {
			case m[1] == "REVOKE":
				revoked = append(revoked, listed...)
			case m[3] == "*":
				everywhere = append(everywhere, listed...)
			default:
				here = append(here, listed...)
			}
		}
	}
	missing := strings.Join(slices.DeleteFunc(slices.Clone(rights), func(right string) bool {
		return slices.Contains(here, right) || slices.Contains(everywhere, right) && !slices.Contains(revoked, right)
	}), ", ")
	facts, err := table.Strings(ctx, c, "SELECT current_user(), EXISTS (SELECT 1 FROM information_schema.schemata WHERE schema_name = "+syntax.Literal(name.Schema)+")")
	if err != nil {
		return nil, err
	}
	at := strings.LastIndex(facts[0][0], "@")
	user, quoted := mysqldb.Literal(facts[0][0][:at])+"@"+mysqldb.Literal(facts[0][0][at+1:]), mysqldb.Quote(name.Schema, name.Table)
	if missing != "" {
		problems = append(problems, problem.New(table.CodePrivilege, "user %s lacks %s on %s", user, missing, quoted).WithFix("GRANT %s ON %s TO %s;", missing, quoted, user))
	} else if facts[0][1] != "1" {
		problems = append(problems, problem.New(table.CodeTable, "there is no database %s", mysqldb.Quote(name.Schema)).WithFix("CREATE DATABASE %s;", mysqldb.Quote(name.Schema)))
	}
	return problems, nil
}
