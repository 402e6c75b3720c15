package sqltest

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"braid/pkg/row"
	"braid/pkg/sql"
	"braid/pkg/sql/jsontext"
	"braid/test/harness"
)

var ctx = context.Background()

var moods = []string{"sad", "ok", "happy"}

// oracle is a connection to a database that orders text by code point and knows Unicode's letter cases.
type oracle struct {
	*pgconn.PgConn
	t        *testing.T
	database string
	// typeNames goes by type id.
	typeNames map[uint32]string
}

func newOracle(t *testing.T) *oracle {
	db := harness.Postgres(t)
	o := &oracle{t: t, database: db.Name + "_c", typeNames: map[uint32]string{}}
	db.AdminExec("CREATE DATABASE " + o.database + " TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C' LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'")
	t.Cleanup(func() { db.AdminExec("DROP DATABASE " + o.database + " WITH (FORCE)") })
	config, err := pgconn.ParseConfig(db.AdminURL)
	if err != nil {
		t.Fatal(err)
	}
	config.Database = o.database
	if o.PgConn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { o.Close(ctx) })
	o.must(`SET TimeZone = 'UTC'; SET jit = off; SET synchronous_commit = off; SET log_min_messages = fatal;
		CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy')`)
	for _, r := range o.must("SELECT oid, format_type(oid, -1) FROM pg_type").Rows {
		id, _ := strconv.ParseUint(string(r[0]), 10, 32)
		o.typeNames[uint32(id)] = string(r[1])
	}
	return o
}

// must returns the result of the last statement.
func (o *oracle) must(statements string) *pgconn.Result {
	o.t.Helper()
	results, err := o.Exec(ctx, statements).ReadAll()
	if err != nil {
		o.t.Fatalf("%v\n%s", err, statements)
	}
	return results[len(results)-1]
}

func setting(t *testing.T, name string, fallback int) int {
	text, set := os.LookupEnv(name)
	n, err := strconv.Atoi(text)
	if !set {
		return fallback
	} else if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func parseType(name string) (row.Type, error) {
	enum := row.Type{Kind: row.Text, Flavor: row.Enum, Labels: moods}
	switch name {
	case "mood":
		return enum, nil
	case "mood[]":
		return row.ArrayOf(enum), nil
	}
	return sql.ParseType(name)
}

func mustType(name string) row.Type {
	t, err := parseType(name)
	if err != nil {
		panic(err)
	}
	return t
}

func isShaped(t row.Type) bool { return t.Kind >= row.Array && t.Flavor != "" }

// family names a type as far as PostgreSQL's description of a result does.
func family(t row.Type) string {
	switch {
	case t.Flavor != "":
		return string(t.Flavor)
	case t.Kind == row.Array:
		return family(*t.Elem) + "[]"
	}
	return t.Kind.String()
}

// checkColumn compares a column's name and type with PostgreSQL's.
func (o *oracle) checkColumn(c row.Column, field pgconn.FieldDescription) error {
	name := o.typeNames[field.DataTypeOID]
	if want, err := parseType(name); err != nil || family(want) != family(c.Type) || c.Name != field.Name {
		return fmt.Errorf("the column is %s %s, but in PostgreSQL %s %s", c.Name, c.Type, field.Name, name)
	}
	return nil
}

// ours and theirs give a value in forms that can be compared: its text, or for JSON its text as jsonb.
func ours(t row.Type, v row.Value) string {
	switch {
	case v.IsNull():
		return "<null>"
	case isShaped(t) || t.Kind == row.JSON:
		return jsontext.Normalize(string(row.AppendJSON(nil, &t, v)))
	}
	return v.String()
}

func theirs(t row.Type, text []byte) string {
	switch {
	case text == nil:
		return "<null>"
	case isShaped(t) || t.Kind == row.JSON:
		return jsontext.Normalize(string(text))
	}
	return string(text)
}

// conforms reports whether a value keeps the promises that its column makes to encoders.
func conforms(c row.Column, v row.Value) bool {
	t := c.Type
	switch {
	case v.IsNull():
		return !c.NotNull
	case v.Kind() != t.Kind:
		return false
	case t.Kind == row.Decimal && t.Precision > 0:
		_, scale, finite := v.Big()
		return !finite || scale == t.Scale
	case t.Kind >= row.Array:
		for i, item := range v.Items() {
			var member row.Column
			switch {
			case t.Kind == row.Object:
				member = t.Fields[i]
			case item.Kind() == row.Array && !isShaped(t):
				member.Type = t
			default:
				member.Type = *t.Elem
			}
			if !conforms(member, item) {
				return false
			}
		}
	}
	return true
}
