package chaos

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/stdlib"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"braid/test/harness"
	"braid/test/stack"
)

// The sources, which have the same tables and different rows.
const store, crm, till, docs = "store", "crm", "till", "docs"

var columnsOf = map[string][]string{parents: {"id", "v", "note"}, children: {"id", "v", "parent", "amount"}}

// database is where a source's tables are.
type database struct {
	// kind and tables are as in a pipeline file.
	kind, tables        string
	server, url, schema string
	// transact runs statements in one transaction, and committed returns the number of the last one.
	transact  func(context.Context, []statement) error
	committed func(context.Context) (int64, error)
	// rows returns a table's columnsOf.
	rows func(ctx context.Context, table string) ([][]any, error)
}

func tables(textType string) string {
	return `CREATE TABLE parents (id int PRIMARY KEY, v bigint NOT NULL, note ` + textType + `);
		CREATE TABLE children (id int PRIMARY KEY, v bigint NOT NULL, parent int, amount int);
		CREATE TABLE progress (id int PRIMARY KEY, v bigint); INSERT INTO progress VALUES (1, 0)`
}

func postgresSource(db *harness.PostgresDB) database {
	db.Exec(tables("text"))
	d := sqlSource(stdlib.OpenDBFromPool(db.Pool), "%s", " FOR UPDATE")
	d.kind, d.server, d.url, d.schema = "postgres", stack.Postgres, db.URL, "public"
	return d
}

func mssqlSource(db *harness.MSSQLDB) database {
	db.Exec(tables("varchar(max)"))
	d := sqlSource(db.DB, "SET XACT_ABORT ON; BEGIN TRANSACTION; %s; COMMIT", "")
	d.kind, d.server, d.url, d.schema = "mssql", stack.MSSQL, db.URL, "dbo"
	return d
}

func mysqlSource(db *harness.MySQLDB) database {
	db.Exec(tables("text"))
	d := sqlSource(db.Pool, "BEGIN; %s; COMMIT", " FOR UPDATE")
	d.kind, d.server, d.url, d.schema = "mysql", stack.MySQL, db.URL, db.Name
	return d
}

// sqlSource takes the form of a transaction, and the clause that waits for one under way.
func sqlSource(db *sql.DB, transaction, lock string) database {
	return database{
		tables: "[parents, children]",
		transact: func(ctx context.Context, statements []statement) error {
			var texts []string
			for _, s := range statements {
				texts = append(texts, s.sql())
			}
			_, err := db.ExecContext(ctx, fmt.Sprintf(transaction, strings.Join(texts, "; ")))
			return err
		},
		committed: func(ctx context.Context) (n int64, err error) {
			err = db.QueryRowContext(ctx, "SELECT v FROM progress"+lock).Scan(&n)
			return n, err
		},
		rows: func(ctx context.Context, table string) ([][]any, error) {
			return queryRows(ctx, db, "SELECT "+strings.Join(columnsOf[table], ", ")+" FROM "+table)
		},
	}
}

// queryRows gives every value as a string, or nil.
func queryRows(ctx context.Context, db *sql.DB, query string) (all [][]any, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		values := make([]any, len(columns))
		for i := range values {
			values[i] = new(sql.NullString)
		}
		err = rows.Scan(values...)
		for i, v := range values {
			values[i], _ = v.(*sql.NullString).Value()
		}
		all = append(all, values)
	}
	return all, cmp.Or(err, rows.Err())
}

func (s statement) sql() string {
	var values, assignments []string
	for _, e := range s.set {
		value := fmt.Sprint(e.Value)
		if e.Key == "note" {
			value = "'" + value + "'"
		}
		values, assignments = append(values, value), append(assignments, e.Key+" = "+value)
	}
	if s.bump {
		assignments = append(assignments, "amount = amount + 1")
	}
	switch s.op {
	case "c":
		return fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", s.table, s.first, strings.Join(values, ", "))
	case "d":
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d", s.table, s.first)
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE id BETWEEN %d AND %d", s.table, strings.Join(assignments, ", "), s.first, s.last)
}

func mongoSource(ctx context.Context, db *harness.MongoDB) (database, error) {
	_, err := db.DB.Collection(progress).InsertOne(ctx, bson.M{"_id": 1, "v": int64(0)})
	return database{
		kind: "mongo", server: stack.Mongo, schema: db.Name, url: direct(db),
		tables: fmt.Sprintf(`[{name: %[1]s.parents, columns: {_id: integer, v: bigint, note: text}},
    {name: %[1]s.children, columns: {_id: integer, v: bigint, parent: integer, amount: integer}}]`, db.Name),
		transact: func(ctx context.Context, statements []statement) error {
			return db.DB.Client().UseSession(ctx, func(ctx context.Context) error {
				session := mongo.SessionFromContext(ctx)
				err := session.StartTransaction(options.Transaction().SetWriteConcern(writeconcern.Majority()))
				for i := 0; i < len(statements) && err == nil; i++ {
					err = statements[i].runOn(ctx, db.DB.Collection(statements[i].table))
				}
				if err != nil {
					return err
				}
				return session.CommitTransaction(ctx)
			})
		},
		committed: func(ctx context.Context) (int64, error) {
			var last struct{ V int64 }
			err := db.DB.Collection(progress).FindOneAndUpdate(ctx, bson.M{}, bson.M{"$inc": bson.M{"asked": 1}}).Decode(&last)
			return last.V, err
		},
		rows: func(_ context.Context, table string) (all [][]any, _ error) {
			for _, doc := range db.Docs(table) {
				var values []any
				for _, column := range append([]string{"_id"}, columnsOf[table][1:]...) {
					if text, ok := doc.Lookup(column).StringValueOK(); ok {
						values = append(values, text)
					} else {
						values = append(values, fmt.Sprint(doc.Lookup(column).AsInt64()))
					}
				}
				all = append(all, values)
			}
			return all, nil
		},
	}, cmp.Or(err, db.DB.CreateCollection(ctx, parents), db.DB.CreateCollection(ctx, children))
}

// direct returns a URL that a proxy can stand in: a replica set would send its clients past it.
func direct(db *harness.MongoDB) string {
	address, _, _ := strings.Cut(db.URL, "?")
	return address + "?directConnection=true"
}

func (s statement) runOn(ctx context.Context, c *mongo.Collection) (err error) {
	filter := bson.M{"_id": bson.M{"$gte": s.first, "$lte": s.last}}
	switch {
	case s.op == "c":
		_, err = c.InsertOne(ctx, append(bson.D{set("_id", s.first)}, s.set...))
	case s.op == "d":
		_, err = c.DeleteOne(ctx, filter)
	case s.set[0].Key == "id":
		var doc bson.D
		if err = c.FindOneAndDelete(ctx, filter).Decode(&doc); err == nil {
			doc = slices.DeleteFunc(doc, func(e bson.E) bool { return e.Key == "_id" || e.Key == "v" })
			_, err = c.InsertOne(ctx, append(doc, set("_id", s.set[0].Value), s.set[1]))
		}
	case s.bump:
		_, err = c.UpdateMany(ctx, filter, bson.M{"$set": s.set, "$inc": bson.M{"amount": 1}})
	default:
		_, err = c.UpdateMany(ctx, filter, bson.M{"$set": s.set})
	}
	return err
}
